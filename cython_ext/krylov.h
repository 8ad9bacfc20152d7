// The passes of the block conjugate gradient and its multilevel cycle, over one block of rows.
// Vectors hold W = 8 or 16 columns side by side, so one pass over the matrix serves them all.
#pragma once
#include "simd.h"

struct Grid {
    int64_t n, block_rows, n_blocks;
    const int64_t *indptr, *split;
    const int32_t* indices;
    const void *values, *leak, *mass;
    // Aggregate g of the next grid is the rows starts[g] .. starts[g + 1] of this one.
    const int64_t* starts;
    const void* restriction;
    const void* inverse;  // dense, on the last grid only
    void *solution, *residual, *smoothed, *guess, *image, *direction, *direction_image;
    double* sums;  // 3 x 16 per block
};

// What is solved, in float64, while the grids work on its correction.
struct Exact {
    const double *values, *leak, *rhs;
    double* solution;
};

#define ROW(vector, i) ((T*)(vector) + (int64_t)(i) * W)
#define AT(vector, i) Pack<T, W>::load(ROW(vector, i))
#define SCALAR(array, i) (((const T*)(array))[i])
#define PASS template <class T, int W> CLONED void

template <class T, int W>
static INLINE Pack<T, W> gather(const Grid& g, int64_t e, int64_t stop, const void* x, Pack<T, W> sum) {
    for (; e < stop; e++) sum = sum + AT(x, g.indices[e]) * SCALAR(g.values, e);
    return sum;
}

// Row i of (I - P) x as a sum of differences, which stays accurate where x is nearly constant.
template <class T, int W>
static INLINE Pack<T, W> apply_row(const Grid& g, const void* values, const void* leak, const void* x,
                                   int64_t i) {
    const auto own = AT(x, i);
    auto sum = own * SCALAR(leak, i);
    for (int64_t e = g.indptr[i], stop = g.indptr[i + 1]; e < stop; e++)
        sum = sum + (own - AT(x, g.indices[e])) * SCALAR(values, e);
    return sum;
}

template <class T, int W> static INLINE void drain(Pack<T, W>& sum, double* total) {
    T lane[W];
    sum.store(lane);
    for (int k = 0; k < W; k++) total[k] += lane[k];
    sum = {};
}

// One forward Gauss-Seidel sweep from zero.
PASS presmooth_as(const Grid g, int64_t start, int64_t stop) {
    FlushSubnormals flush;
    for (int64_t i = start; i < stop; i++)
        gather<T, W>(g, g.indptr[i], g.split[i], g.smoothed, AT(g.residual, i)).store(ROW(g.smoothed, i));
}

// What that sweep left is exactly the entries it skipped; their sum is the coarse residual.
PASS restrict_as(const Grid g, void* coarse_residual, int64_t start, int64_t stop) {
    FlushSubnormals flush;
    for (int64_t group = start; group < stop; group++) {
        Pack<T, W> sum = {};
        for (int64_t i = g.starts[group]; i < g.starts[group + 1]; i++)
            sum = sum + gather<T, W>(g, g.split[i], g.indptr[i + 1], g.smoothed, {}) * SCALAR(g.restriction, i);
        sum.store(ROW(coarse_residual, group));
    }
}

PASS prolong_as(const Grid g, const void* coarse_solution, int64_t start, int64_t stop) {
    for (int64_t group = start; group < stop; group++) {
        const auto correction = AT(coarse_solution, group);
        for (int64_t i = g.starts[group]; i < g.starts[group + 1]; i++)
            (AT(g.smoothed, i) + correction).store(ROW(g.smoothed, i));
    }
}

// One backward sweep. Other blocks are read as they were, so the thread count changes nothing.
PASS postsmooth_as(const Grid g, int64_t start, int64_t stop) {
    FlushSubnormals flush;
    for (int64_t i = stop - 1; i >= start; i--) {
        auto sum = AT(g.residual, i);
        for (int64_t e = g.indptr[i + 1] - 1, first = g.indptr[i]; e >= first; e--) {
            const int64_t j = g.indices[e];
            const bool swept = (uint64_t)(j - i - 1) < (uint64_t)(stop - i - 1);
            sum = sum + AT(swept ? g.guess : g.smoothed, j) * SCALAR(g.values, e);
        }
        sum.store(ROW(g.guess, i));
    }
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
PASS measure_as(const Grid g, bool fresh, double* sums, int64_t start, int64_t stop) {
    FlushSubnormals flush;
    Pack<T, W> energy = {}, gain = {}, overlap = {};
    std::memset(sums, 0, 48 * sizeof(double));
    for (int64_t i = start; i < stop; i++) {
        const auto image = apply_row<T, W>(g, g.values, g.leak, g.guess, i);
        image.store(ROW(g.image, i));
        const auto weighted = AT(g.guess, i) * SCALAR(g.mass, i);
        energy = energy + weighted * image;
        gain = gain + weighted * AT(g.residual, i);
        if (!fresh) overlap = overlap + weighted * AT(g.direction_image, i);
        if (i % 64 == 63 || i == stop - 1) drain(energy, sums), drain(gain, sums + 16), drain(overlap, sums + 32);
    }
}

// Turns the direction, steps along it, and sums the squares of the new residual.
PASS advance_as(const Grid g, bool fresh, const double* turn, const double* length, double* sums,
                int64_t start, int64_t stop) {
    FlushSubnormals flush;
    T narrowed[2][W];
    for (int k = 0; k < W; k++) narrowed[0][k] = turn[k], narrowed[1][k] = length[k];
    const auto beta = AT(narrowed, 0), alpha = AT(narrowed, 1);
    Pack<T, W> squares = {};
    std::memset(sums, 0, 16 * sizeof(double));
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

PASS accept_as(const Grid g, const Exact exact, double scale, int64_t start, int64_t stop) {
    for (int64_t at = start * W; at < stop * W; at++) exact.solution[at] += scale * SCALAR(g.solution, at);
}

// The true residual in float64, its squares, and `gain` times it as the next right-hand side.
PASS refresh_as(const Grid g, const Exact exact, bool at_zero, double gain, double* sums,
                int64_t start, int64_t stop) {
    Pack<double, W> squares = {};
    for (int64_t i = start; i < stop; i++) {
        auto residual = Pack<double, W>::load(exact.rhs + i * W);
        if (!at_zero) residual = residual - apply_row<double, W>(g, exact.values, exact.leak, exact.solution, i);
        squares = squares + residual * residual;
        double lane[W];
        (residual * gain).store(lane);
        for (int k = 0; k < W; k++) ROW(g.residual, i)[k] = (T)lane[k];
    }
    squares.store(sums);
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
BY_LAYOUT(restrict)
BY_LAYOUT(prolong)
BY_LAYOUT(postsmooth)
BY_LAYOUT(invert)
BY_LAYOUT(measure)
BY_LAYOUT(advance)
BY_LAYOUT(accept)
BY_LAYOUT(refresh)
