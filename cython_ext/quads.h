// A level's entries as flat lists of four. Rows are short and uneven, so a loop over each would
// end in a mispredicted branch that costs as much as the row; a list of quads has no such branch.
#pragma once
#include "submatrix.h"

// All the work on a tile of rows is done while they are in the first-level cache.
static const int64_t TILE = 64;
// How many quads ahead rows are fetched: about as many as are summed while one read waits for memory.
static const int64_t AHEAD = 40;

template <class T> struct Quad {
    int32_t row, column[4];  // the row counts from the start of its tile
    T value[4];
};

// Entries by where their column lies: earlier in the row's block, later in it, or outside it.
enum Part { EARLIER, LATER, OUTSIDE };

struct Quads {
    void* list[3];
    int64_t* starts;  // 3 per tile, and 3 more for the ends
};

// Each list needs room for nnz / 4 + n + AHEAD + 1 quads. A block is a whole number of tiles.
template <class T>
static void fill_quads(const Quads& quads, const Submatrix a, int64_t block_rows) {
    const int64_t n = a.n;
    int64_t used[3] = {0, 0, 0}, *starts = quads.starts;
    auto write = [&](int part, int64_t slot, int32_t column, T value) {
        Quad<T>& quad = ((Quad<T>*)quads.list[part])[slot >> 2];
        quad.column[slot & 3] = column, quad.value[slot & 3] = value;
        return &quad;
    };
    for (int64_t first = 0; first < n; first += block_rows) {
        const int64_t stop = std::min(n, first + block_rows);
        for (int64_t i = first; i < stop; i++) {
            if (i % TILE == 0)
                for (int part = 0; part < 3; part++) *starts++ = used[part] / 4;
            int64_t earlier = used[EARLIER], later = used[LATER], outside = used[OUTSIDE];
            fetch_ahead(a, i);
            for (int64_t e = a.indptr[a.order[i]], end = a.indptr[a.order[i] + 1]; e < end; e++) {
                const int64_t j = a.position[a.indices[e]];
                if (j == n) continue;
                const int64_t far = (uint64_t)(j - first) >= (uint64_t)(stop - first);
                const int64_t after = (1 - far) & (j > i), before = 1 - far - after;
                const int64_t slot = before * earlier + after * later + far * outside;
                write(after + 2 * far, slot, j, a.damping * a.values[e])->row = i % TILE;
                earlier += before, later += after, outside += far;
            }
            used[EARLIER] = earlier, used[LATER] = later, used[OUTSIDE] = outside;
            // Padding reads a row that its sweep has long finished, so it adds no dependency.
            for (int part = 0; part < 3; part++) {
                const int32_t finished = part == LATER ? stop - 1 : first;
                for (int k = 0; k < 3; k++) write(part, used[part] + k, finished, 0);
                used[part] = (used[part] + 3) & ~3;
            }
        }
    }
    for (int part = 0; part < 3; part++) *starts++ = used[part] / 4;
    for (int64_t k = 0; k < 4 * AHEAD; k++) write(OUTSIDE, used[OUTSIDE] + k, 0, 0);
}

// The rows of a vector, or of one that is constant on aggregates and holds a row for each.
template <class T, int W> struct OwnRows {
    const void* x;
    INLINE const T* operator[](int32_t i) const { return (const T*)x + (int64_t)i * W; }
};

template <class T, int W> struct GroupedRows {
    const void* x;
    const int32_t* group;
    INLINE const T* operator[](int32_t i) const { return (const T*)x + (int64_t)group[i] * W; }
};

// out += (one part of P) x over the tile that starts at row `top`, where `out` points.
// With `out` inside x this is a Gauss-Seidel sweep. A `backward` pass takes the last quad first.
//
// The processor fetches ahead only within one loop, and a tile's loops are short. So the tiles of
// other vectors that are needed `soon` are asked for here, where waiting for them costs nothing.
template <class T, int W, int B, bool backward, class Rows, class... Tiles>
static INLINE void add_product(const Quads& quads, Part part, int64_t top, Rows x, T* out,
                               Tiles... soon) {
    const int64_t* starts = quads.starts + 3 * (top / TILE) + part;
    const int64_t count = starts[3] - starts[0], next = backward ? -1 : 1;
    const Quad<T>* quad = (const Quad<T>*)quads.list[part] + (backward ? starts[3] - 1 : starts[0]);
    for (int64_t k = 0; k < count; k++, quad += next) {
        __builtin_prefetch(quad + next * 3 * AHEAD);
        (__builtin_prefetch(soon + quad->row * W), ...);
        // Rows outside the block are the ones that wait for memory.
        if (part == OUTSIDE && !backward)
            UNROLLED for (int slot = 0; slot < 4; slot++) __builtin_prefetch(x[quad[AHEAD].column[slot]]);
#define TERM(slot) Pack<T, W, B>::load(x[quad->column[slot]]) * quad->value[slot]
        const auto sum = (TERM(0) + TERM(1)) + (TERM(2) + TERM(3));
#undef TERM
        T* row = out + quad->row * W;
        (Pack<T, W, B>::load(row) + sum).store(row);
    }
}
