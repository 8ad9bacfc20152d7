// The passes of the block conjugate gradient and its multilevel cycle, over one block of rows.
// Vectors hold W = 8 or 16 columns side by side, so one pass over the matrix serves them all.
#pragma once
#include "quads.h"

struct Grid {
    int64_t n, block_rows, n_blocks;
    const int64_t* indptr;
    const int32_t* indices;
    const double *values, *leak;
    const void* mass;
    Quads quads;
    // Each row's aggregate in the next grid, ascending; rows in none come last, past its end.
    const int32_t* group;
    const void* restriction;
    const void* inverse;  // dense, on the last grid only
    void *solution, *residual, *smoothed, *guess, *image, *direction, *direction_image;
    double* sums;  // 3 x 16 per block
};

// What is solved, in float64, while the grids work on its correction.
struct Exact {
    const double* rhs;
    double* solution;
};

#define ROW(vector, i) ((T*)(vector) + (int64_t)(i) * W)
#define AT(vector, i) Pack<T, W>::load(ROW(vector, i))
#define SCALAR(array, i) (((const T*)(array))[i])
#define PASS template <class T, int W> CLONED void

#define BLOCK_ROWS const int64_t start = block * g.block_rows, stop = std::min(g.n, start + g.block_rows)
#define ADD(part, x, out) add_product<T, W>(g.quads, part, block, (const T*)(x), (T*)(out))
#define COPY(from, to) std::memcpy(ROW(to, start), ROW(from, start), (stop - start) * W * sizeof(T))

// Row i of (I - P) x as a sum of differences, which stays accurate where x is nearly constant.
template <class T, int W> static INLINE Pack<T, W> apply_row(const Grid& g, const void* x, int64_t i) {
    const auto own = AT(x, i);
    auto sum = own * (T)g.leak[i];
    for (int64_t e = g.indptr[i], stop = g.indptr[i + 1]; e < stop; e++)
        sum = sum + (own - AT(x, g.indices[e])) * (T)g.values[e];
    return sum;
}

template <class T, int W> static INLINE void drain(Pack<T, W>& sum, double* total) {
    T lane[W];
    sum.store(lane);
    for (int k = 0; k < W; k++) total[k] += lane[k];
    sum = {};
}

// One forward Gauss-Seidel sweep from zero, within the block.
PASS presmooth_as(const Grid g, int64_t block) {
    FlushSubnormals flush;
    BLOCK_ROWS;
    COPY(g.residual, g.smoothed);
    ADD(EARLIER, g.smoothed, g.smoothed);
}

// The residual that the sweep left is exactly the entries that it skipped.
PASS remainder_as(const Grid g, int64_t block) {
    FlushSubnormals flush;
    BLOCK_ROWS;
    std::memset(ROW(g.image, start), 0, (stop - start) * W * sizeof(T));
    ADD(LATER, g.smoothed, g.image);
    ADD(OUTSIDE, g.smoothed, g.image);
}

// Sums it into the coarse residual. A block takes the aggregates that start in it.
PASS restrict_as(const Grid g, const Grid* coarse, int64_t block) {
    FlushSubnormals flush;
    BLOCK_ROWS;
    const int64_t first = start ? g.group[start - 1] + 1 : 0, last = std::min<int64_t>(g.group[stop - 1] + 1, coarse->n);
    if (first >= last) return;
    std::memset(ROW(coarse->residual, first), 0, (last - first) * W * sizeof(T));
    for (int64_t i = start; i < g.n && g.group[i] < last; i++)
        if (g.group[i] >= first)
            (AT(coarse->residual, g.group[i]) + AT(g.image, i) * SCALAR(g.restriction, i))
                .store(ROW(coarse->residual, g.group[i]));
}

PASS prolong_as(const Grid g, const Grid* coarse, int64_t block) {
    BLOCK_ROWS;
    for (int64_t i = start; i < stop && g.group[i] < coarse->n; i++)
        (AT(g.smoothed, i) + AT(coarse->solution, g.group[i])).store(ROW(g.smoothed, i));
}

// One backward sweep. Other blocks are read as they were, so the thread count changes nothing.
PASS postsmooth_as(const Grid g, int64_t block) {
    FlushSubnormals flush;
    BLOCK_ROWS;
    COPY(g.residual, g.guess);
    ADD(EARLIER, g.smoothed, g.guess);
    ADD(OUTSIDE, g.smoothed, g.guess);
    add_product<T, W, true>(g.quads, LATER, block, (const T*)g.guess, (T*)g.guess);
}

// After that sweep, A guess = residual + (the entries read as they were) (smoothed - guess).
PASS lag_as(const Grid g, int64_t block) {
    BLOCK_ROWS;
    for (int64_t i = start; i < stop; i++) (AT(g.smoothed, i) - AT(g.guess, i)).store(ROW(g.smoothed, i));
}

PASS invert_as(const Grid g, void* out) {
    FlushSubnormals flush;
    for (int64_t i = 0; i < g.n; i++) {
        Pack<T, W> sum = {};
        for (int64_t j = 0; j < g.n; j++) sum = sum + AT(g.residual, j) * SCALAR(g.inverse, i * g.n + j);
        sum.store(ROW(out, i));
    }
}

// image = A guess, and the guess's products with it, the residual and the last direction's image.
PASS measure_as(const Grid g, bool lagged, bool fresh, int64_t block) {
    FlushSubnormals flush;
    BLOCK_ROWS;
    if (lagged) {
        COPY(g.residual, g.image);
        ADD(EARLIER, g.smoothed, g.image);
        ADD(OUTSIDE, g.smoothed, g.image);
    }
    Pack<T, W> energy = {}, gain = {}, overlap = {};
    double* sums = (double*)std::memset(g.sums + 48 * block, 0, 48 * sizeof(double));
    for (int64_t i = start; i < stop; i++) {
        if (!lagged) apply_row<T, W>(g, g.guess, i).store(ROW(g.image, i));
        const auto image = AT(g.image, i);
        const auto weighted = AT(g.guess, i) * SCALAR(g.mass, i);
        energy = energy + weighted * image;
        gain = gain + weighted * AT(g.residual, i);
        if (!fresh) overlap = overlap + weighted * AT(g.direction_image, i);
        if (i % 64 == 63 || i == stop - 1) drain(energy, sums), drain(gain, sums + 16), drain(overlap, sums + 32);
    }
}

// Turns the direction, steps along it, and sums the squares of the new residual.
PASS advance_as(const Grid g, bool fresh, const double* turn, const double* length, int64_t block) {
    FlushSubnormals flush;
    BLOCK_ROWS;
    T narrowed[2][W];
    for (int k = 0; k < W; k++) narrowed[0][k] = turn[k], narrowed[1][k] = length[k];
    const auto beta = AT(narrowed, 0), alpha = AT(narrowed, 1);
    Pack<T, W> squares = {};
    double* sums = (double*)std::memset(g.sums + 48 * block, 0, 16 * sizeof(double));
    for (int64_t i = start; i < stop; i++) {
        auto direction = AT(g.guess, i), image = AT(g.image, i);
        Pack<T, W> solution = {};
        if (!fresh) {
            direction = direction + AT(g.direction, i) * beta;
            image = image + AT(g.direction_image, i) * beta;
            solution = AT(g.solution, i);
        }
        const auto residual = AT(g.residual, i) - image * alpha;
        direction.store(ROW(g.direction, i));
        image.store(ROW(g.direction_image, i));
        (solution + direction * alpha).store(ROW(g.solution, i));
        residual.store(ROW(g.residual, i));
        squares = squares + residual * residual;
        if (i % 64 == 63 || i == stop - 1) drain(squares, sums);
    }
}

PASS accept_as(const Grid g, const Exact exact, double scale, int64_t block) {
    BLOCK_ROWS;
    for (int64_t at = start * W; at < stop * W; at++) exact.solution[at] += scale * SCALAR(g.solution, at);
}

// The true residual in float64, its squares, and `gain` times it as the next right-hand side.
PASS refresh_as(const Grid g, const Exact exact, bool at_zero, double gain, int64_t block) {
    BLOCK_ROWS;
    Pack<double, W> squares = {};
    for (int64_t i = start; i < stop; i++) {
        auto residual = Pack<double, W>::load(exact.rhs + i * W);
        if (!at_zero) residual = residual - apply_row<double, W>(g, exact.solution, i);
        squares = squares + residual * residual;
        double lane[W];
        (residual * gain).store(lane);
        for (int k = 0; k < W; k++) ROW(g.residual, i)[k] = (T)lane[k];
    }
    squares.store(g.sums + 48 * block);
}

// Bit 0 of a layout is "16 columns"; bit 1 is "float64".
#define BY_LAYOUT(name)                                                        \
    template <class... Arguments> static inline void name##_rows(int layout, const Grid* g, Arguments... rest) { \
        if (layout == 0) name##_as<float, 8>(*g, rest...);                     \
        else if (layout == 1) name##_as<float, 16>(*g, rest...);               \
        else if (layout == 2) name##_as<double, 8>(*g, rest...);               \
        else name##_as<double, 16>(*g, rest...);                               \
    }
BY_LAYOUT(presmooth)
BY_LAYOUT(remainder)
BY_LAYOUT(restrict)
BY_LAYOUT(prolong)
BY_LAYOUT(postsmooth)
BY_LAYOUT(lag)
BY_LAYOUT(invert)
BY_LAYOUT(measure)
BY_LAYOUT(advance)
BY_LAYOUT(accept)
BY_LAYOUT(refresh)
