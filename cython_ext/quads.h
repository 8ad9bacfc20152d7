// A level's entries as flat lists of four. Rows are short and uneven, so a loop over each would
// end in a mispredicted branch that costs as much as the row; a list of quads has no such branch.
#pragma once
#include <type_traits>
#include <vector>

#include "parts.h"
#include "submatrix.h"

// All the work on a tile of rows is done while they are in the first-level cache.
static const int64_t TILE = 64;
// How many quads ahead rows are fetched: about as many as are summed while one read waits for memory.
static const int64_t AHEAD = 40;
// A column within a block is held in 16 bits, which bounds the rows of a block.
static const int64_t MOST_BLOCK_ROWS = 1 << 16;

// Entries by where their column lies: earlier in the row's block, later in it, or outside it.
enum Part { EARLIER, LATER, OUTSIDE };

// The quads are most of the solver's memory and of its reads, so they have no padding. The row
// counts from the start of its tile, and the columns from `origin`.
template <class T, Part part> struct __attribute__((packed)) Quad {
    T value[4];
    std::conditional_t<part == OUTSIDE, int32_t, uint16_t> column[4];
    uint8_t row;

    static INLINE int64_t origin(int64_t top) {
        return part == OUTSIDE ? 0 : part == LATER ? top : top + TILE - MOST_BLOCK_ROWS;
    }
};

struct Quads {
    void* list[3];
    int64_t* starts;  // 3 per tile, and 3 more for the ends
};

// The entries of one tile in each part, with each row's padded to a multiple of four.
template <class T> struct TileEntries {
    struct Entry {
        int32_t row, column;
        T value;
    };
    std::vector<Entry> entries[3];
    int64_t used[3];

    // Reads the tile at `top`, in the block of the rows from `first` to `stop`.
    void read(const Submatrix& a, int64_t top, int64_t first, int64_t stop) {
        std::fill_n(used, 3, 0);
        for (int64_t i = top; i < std::min(stop, top + TILE); i++) {
            fetch_ahead(a, i);
            fetch_at_columns(a, i, a.position);
            const int64_t start = a.indptr[a.order[i]], end = a.indptr[a.order[i] + 1];
            Entry* next[3];
            for (int part = 0; part < 3; part++) {
                const size_t needed = used[part] + end - start + 3;
                if (entries[part].size() < needed) entries[part].resize(2 * needed);
                next[part] = entries[part].data() + used[part];
            }
            for (int64_t e = start; e < end; e++) {
                const int32_t j = a.position[a.indices[e]];
                const int far = (uint64_t)(j - first) >= (uint64_t)(stop - first), after = j > i;
                const Entry entry = {int32_t(i - top), j, T(a.damping * a.values[e])};
                // Every part gets the entry and one keeps it, which needs no branch.
                *next[EARLIER] = *next[LATER] = *next[OUTSIDE] = entry;
                next[EARLIER] += !far & !after, next[LATER] += !far & after;
                next[OUTSIDE] += far & (j != a.n);
            }
            for (int part = 0; part < 3; part++) {
                // Padding reads a row that its sweep has long finished, so it adds no dependency.
                std::fill_n(next[part], 3, Entry{0, int32_t(part == LATER ? stop - 1 : first), 0});
                used[part] = (next[part] - entries[part].data() + 3) & ~3;
            }
        }
    }

    // Writes one part from the quad at `starts`.
    template <Part part> void write(const Quads& quads, const int64_t* starts, int64_t top) const {
        auto* quad = (Quad<T, part>*)quads.list[part] + starts[part];
        const Entry* four = entries[part].data();
        for (int64_t k = 0; k < used[part]; k += 4, four += 4, quad++) {
            quad->row = four->row;
            UNROLLED for (int slot = 0; slot < 4; slot++) {
                quad->value[slot] = four[slot].value;
                quad->column[slot] = four[slot].column - quad->origin(top);
            }
        }
    }
};

// Each list needs room for nnz / 4 + n + AHEAD + 1 quads. A block is a whole number of tiles.
template <class T>
static void fill_quads(const Quads quads, const Submatrix a, int64_t block_rows, int n_threads) {
    typedef TileEntries<T> Tile;
    auto starts_of = [=](int64_t top) { return quads.starts + 3 * ((top + TILE - 1) / TILE); };
    auto read = [=](Tile& tile, int64_t top, int64_t) {
        const int64_t first = top / block_rows * block_rows;
        tile.read(a, top, first, std::min(a.n, first + block_rows));
    };
    auto place = [=](const Tile& tile, int64_t top, int64_t next) {
        for (int part = 0; part < 3; part++)
            starts_of(next)[part] = starts_of(top)[part] + tile.used[part] / 4;
    };
    std::fill_n(quads.starts, 3, 0);
    in_waves<Tile>(a.n, TILE, n_threads, read, place, [=](const Tile& tile, int64_t top, int64_t) {
        tile.template write<EARLIER>(quads, starts_of(top), top);
        tile.template write<LATER>(quads, starts_of(top), top);
        tile.template write<OUTSIDE>(quads, starts_of(top), top);
    });
    auto* end = (Quad<T, OUTSIDE>*)quads.list[OUTSIDE] + starts_of(a.n)[OUTSIDE];
    std::fill_n(end, AHEAD, Quad<T, OUTSIDE>{});
}

// The rows of a vector, or of one that is constant on aggregates and holds a row for each.
template <class T, int W> struct OwnRows {
    const void* x;
    INLINE const T* operator[](int64_t i) const { return (const T*)x + i * W; }
};

template <class T, int W> struct GroupedRows {
    const void* x;
    const int32_t* group;
    INLINE const T* operator[](int64_t i) const { return (const T*)x + (int64_t)group[i] * W; }
};

// out += (one part of P) x over the tile that starts at row `top`, where `out` points.
// With `out` inside x this is a Gauss-Seidel sweep. A `backward` pass takes the last quad first.
//
// The processor fetches ahead only within one loop, and a tile's loops are short. So the tiles of
// other vectors that are needed `soon` are asked for here, where waiting for them costs nothing.
template <class T, int W, int B, bool backward, Part part, class Rows, class... Tiles>
static INLINE void add_product(const Quads& quads, int64_t top, Rows x, T* out, Tiles... soon) {
    const int64_t* starts = quads.starts + 3 * (top / TILE) + part;
    const int64_t count = starts[3] - starts[0], next = backward ? -1 : 1;
    const auto* quad = (const Quad<T, part>*)quads.list[part] + (backward ? starts[3] - 1 : starts[0]);
    const int64_t origin = Quad<T, part>::origin(top);
    for (int64_t k = 0; k < count; k++, quad += next) {
        __builtin_prefetch(quad + next * 3 * AHEAD);
        (__builtin_prefetch(soon + quad->row * W), ...);
        // Rows outside the block are the ones that wait for memory.
        if (part == OUTSIDE && !backward)
            UNROLLED for (int slot = 0; slot < 4; slot++) __builtin_prefetch(x[quad[AHEAD].column[slot]]);
#define TERM(slot) Pack<T, W, B>::load(x[origin + quad->column[slot]]) * quad->value[slot]
        const auto sum = (TERM(0) + TERM(1)) + (TERM(2) + TERM(3));
#undef TERM
        T* row = out + quad->row * W;
        (Pack<T, W, B>::load(row) + sum).store(row);
    }
}
