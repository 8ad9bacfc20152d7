// A level's entries as flat lists of four. Rows are short and uneven, so a loop over each would
// end in a mispredicted branch that costs as much as the row; a list of quads has no such branch.
#pragma once
#include "simd.h"

template <class T> struct Quad {
    int32_t row, column[4];
    T value[4];
};

// Entries by where their column lies: earlier in the row's block, later in it, or outside it.
enum Part { EARLIER, LATER, OUTSIDE };

struct Quads {
    void* list[3];
    int64_t* starts;  // 3 per block, and 3 more for the ends
};

// Each list needs room for nnz / 4 + n + 2 quads.
template <class T>
static void fill_quads(const Quads& quads, int64_t n, int64_t block_rows, const int64_t* indptr,
                       const int32_t* indices, const double* values) {
    int64_t used[3] = {0, 0, 0}, *starts = quads.starts;
    auto write = [&](int part, int64_t slot, int32_t column, T value) {
        Quad<T>& quad = ((Quad<T>*)quads.list[part])[slot >> 2];
        quad.column[slot & 3] = column, quad.value[slot & 3] = value;
        return &quad;
    };
    for (int64_t first = 0; first < n; first += block_rows) {
        const int64_t stop = std::min(n, first + block_rows);
        for (int part = 0; part < 3; part++) *starts++ = used[part] / 4;
        for (int64_t i = first; i < stop; i++) {
            int64_t earlier = used[EARLIER], later = used[LATER], outside = used[OUTSIDE];
            for (int64_t e = indptr[i]; e < indptr[i + 1]; e++) {
                const int64_t j = indices[e], far = (uint64_t)(j - first) >= (uint64_t)(stop - first);
                const int64_t after = (1 - far) & (j > i), before = 1 - far - after;
                write(after + 2 * far, before * earlier + after * later + far * outside, j, values[e])->row = i;
                earlier += before, later += after, outside += far;
            }
            used[EARLIER] = earlier, used[LATER] = later, used[OUTSIDE] = outside;
            // Padding reads a row that its sweep has long finished, so it adds no dependency.
            for (int part = 0; part < 3; part++) {
                for (int k = 0; k < 3; k++) write(part, used[part] + k, part == LATER ? stop - 1 : first, 0);
                used[part] = (used[part] + 3) & ~3;
            }
        }
    }
    for (int part = 0; part < 3; part++) *starts++ = used[part] / 4;
}

// out += (one part of P) x over a block. With out == x this is a Gauss-Seidel sweep.
template <class T, int W, bool backward = false>
static INLINE void add_product(const Quads& quads, Part part, int64_t block, const T* x, T* out) {
    const int64_t first = quads.starts[3 * block + part], count = quads.starts[3 * block + 3 + part] - first;
    const Quad<T>* list = (const Quad<T>*)quads.list[part] + first;
    for (int64_t k = 0; k < count; k++) {
        const Quad<T>& quad = list[backward ? count - 1 - k : k];
#define TERM(slot) Pack<T, W>::load(x + (int64_t)quad.column[slot] * W) * quad.value[slot]
        const auto sum = (TERM(0) + TERM(1)) + (TERM(2) + TERM(3));
#undef TERM
        T* row = out + (int64_t)quad.row * W;
        (Pack<T, W>::load(row) + sum).store(row);
    }
}
