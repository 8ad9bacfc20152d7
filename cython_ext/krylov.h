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
    void *solution, *residual, *smoothed, *guess, *lag, *image, *direction, *direction_image;
    double* sums;  // 3 x 16 per block
};

// What is solved, in float64, while the grids work on its correction.
struct Exact {
    const double* rhs;
    double* solution;
};

#define PASS template <class T, int W, int B> static INLINE void
#define PACK Pack<T, W, B>
#define ROW(vector, i) ((T*)(vector) + (int64_t)(i) * W)
#define AT(vector, i) PACK::load(ROW(vector, i))
#define SCALAR(array, i) (((const T*)(array))[i])
#define BLOCK_ROWS \
    const int64_t start = block * g.block_rows, stop = std::min(g.n, start + g.block_rows)
#define EACH_TILE for (int64_t top = start; top < stop; top += TILE)
#define EACH_ROW for (int64_t i = top, end = std::min(g.n, top + TILE); i < end; i++)
#define ADD(part, x, out) add_product<T, W, B>(g.quads, part, top, (const T*)(x), out)

// Row i of (I - P) x as a sum of differences, which stays accurate where x is nearly constant.
template <class T, int W, int B>
static INLINE PACK apply_row(const Grid& g, const void* x, int64_t i) {
    const auto own = AT(x, i);
    auto sum = own * (T)g.leak[i];
    for (int64_t e = g.indptr[i], stop = g.indptr[i + 1]; e < stop; e++)
        sum = sum + (own - AT(x, g.indices[e])) * (T)g.values[e];
    return sum;
}

PASS add_lanes(const PACK& sum, double* total) {
    T lane[W];
    sum.store(lane);
    for (int k = 0; k < W; k++) total[k] += lane[k];
}

// One forward Gauss-Seidel sweep from zero, within the block.
PASS presmooth(const Grid g, int64_t block) {
    BLOCK_ROWS;
    EACH_TILE {
        EACH_ROW AT(g.residual, i).store(ROW(g.smoothed, i));
        ADD(EARLIER, g.smoothed, ROW(g.smoothed, top));
    }
}

// The residual that the sweep left is exactly the entries that it skipped. It is summed into the
// coarse residual; a block takes the aggregates that start in it.
PASS restrict_remainder(const Grid g, const Grid* coarse, int64_t block) {
    BLOCK_ROWS;
    const int64_t first = start ? g.group[start - 1] + 1 : 0;
    const int64_t last = std::min<int64_t>(g.group[stop - 1] + 1, coarse->n);
    if (first >= last) return;
    void* const sums = coarse->residual;
    std::memset(ROW(sums, first), 0, (last - first) * W * sizeof(T));
    alignas(64) T left[TILE * W] = {};
    for (int64_t top = start; top < g.n && g.group[top] < last; top += TILE) {
        ADD(LATER, g.smoothed, left);
        ADD(OUTSIDE, g.smoothed, left);
        EACH_ROW {
            const int64_t group = g.group[i];
            const auto share = AT(left, i - top) * SCALAR(g.restriction, i);
            if (first <= group && group < last) (AT(sums, group) + share).store(ROW(sums, group));
            PACK{}.store(ROW(left, i - top));
        }
    }
}

PASS prolong(const Grid g, const Grid* coarse, int64_t block) {
    BLOCK_ROWS;
    for (int64_t i = start; i < stop && g.group[i] < coarse->n; i++)
        (AT(g.smoothed, i) + AT(coarse->solution, g.group[i])).store(ROW(g.smoothed, i));
}

// One backward sweep. Other blocks are read as they were, so the thread count changes nothing.
// After it, A guess = residual + (the entries read as they were) lag.
PASS postsmooth(const Grid g, int64_t block) {
    BLOCK_ROWS;
    for (int64_t top = (stop - 1) / TILE * TILE; top >= start; top -= TILE) {
        EACH_ROW AT(g.residual, i).store(ROW(g.guess, i));
        ADD(EARLIER, g.smoothed, ROW(g.guess, top));
        ADD(OUTSIDE, g.smoothed, ROW(g.guess, top));
        add_product<T, W, B, true>(g.quads, LATER, top, (const T*)g.guess, ROW(g.guess, top));
        EACH_ROW (AT(g.smoothed, i) - AT(g.guess, i)).store(ROW(g.lag, i));
    }
}

PASS invert(const Grid g, void* out) {
    for (int64_t i = 0; i < g.n; i++) {
        PACK sum = {};
        for (int64_t j = 0; j < g.n; j++)
            sum = sum + AT(g.residual, j) * SCALAR(g.inverse, i * g.n + j);
        sum.store(ROW(out, i));
    }
}

// image = A guess, and the guess's products with it, the residual and the last direction's image.
PASS measure(const Grid g, bool lagged, bool fresh, int64_t block) {
    BLOCK_ROWS;
    double* sums = (double*)std::memset(g.sums + 48 * block, 0, 48 * sizeof(double));
    EACH_TILE {
        if (lagged) {
            EACH_ROW AT(g.residual, i).store(ROW(g.image, i));
            ADD(EARLIER, g.lag, ROW(g.image, top));
            ADD(OUTSIDE, g.lag, ROW(g.image, top));
        } else {
            EACH_ROW apply_row<T, W, B>(g, g.guess, i).store(ROW(g.image, i));
        }
        PACK energy = {}, gain = {}, overlap = {};
        EACH_ROW {
            const auto weighted = AT(g.guess, i) * SCALAR(g.mass, i);
            energy = energy + weighted * AT(g.image, i);
            gain = gain + weighted * AT(g.residual, i);
            if (!fresh) overlap = overlap + weighted * AT(g.direction_image, i);
        }
        add_lanes(energy, sums), add_lanes(gain, sums + 16), add_lanes(overlap, sums + 32);
    }
}

// Turns the direction, steps along it, and sums the squares of the new residual.
PASS advance(const Grid g, bool fresh, const double* turn, const double* length, int64_t block) {
    BLOCK_ROWS;
    T narrowed[2][W];
    for (int k = 0; k < W; k++) narrowed[0][k] = turn[k], narrowed[1][k] = length[k];
    const auto beta = AT(narrowed, 0), alpha = AT(narrowed, 1);
    double* sums = (double*)std::memset(g.sums + 48 * block, 0, 16 * sizeof(double));
    EACH_TILE {
        PACK squares = {};
        EACH_ROW {
            auto direction = AT(g.guess, i), image = AT(g.image, i);
            PACK solution = {};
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
        }
        add_lanes(squares, sums);
    }
}

PASS accept(const Grid g, const Exact exact, double scale, int64_t block) {
    BLOCK_ROWS;
    for (int64_t at = start * W; at < stop * W; at++)
        exact.solution[at] += scale * SCALAR(g.solution, at);
}

// The true residual in float64, its squares, and `gain` times it as the next right-hand side.
PASS refresh(const Grid g, const Exact exact, bool at_zero, double gain, int64_t block) {
    BLOCK_ROWS;
    Pack<double, W, B> squares = {};
    for (int64_t i = start; i < stop; i++) {
        auto residual = Pack<double, W, B>::load(exact.rhs + i * W);
        if (!at_zero) residual = residual - apply_row<double, W, B>(g, exact.solution, i);
        squares = squares + residual * residual;
        double lane[W];
        (residual * gain).store(lane);
        for (int k = 0; k < W; k++) ROW(g.residual, i)[k] = (T)lane[k];
    }
    squares.store(g.sums + 48 * block);
}

// A pass touches the same memory at every width, and sanitizers take minutes to compile them all.
template <class Work> static inline void run_pass(Work work) {
#ifdef __SANITIZE_ADDRESS__
    work(Bytes<64>());
#else
    dispatch(work);
#endif
}

// Bit 0 of a layout is "16 columns"; bit 1 is "float64".
#define BY_LAYOUT(name)                                                        \
    template <class... Arguments>                                              \
    static void name##_rows(int layout, const Grid* g, Arguments... rest) {    \
        FlushSubnormals flush;                                                 \
        run_pass([=](auto bytes) INLINED {                                     \
            constexpr int B = decltype(bytes)::value;                          \
            if (layout == 0) name<float, 8, B>(*g, rest...);                   \
            else if (layout == 1) name<float, 16, B>(*g, rest...);             \
            else if (layout == 2) name<double, 8, B>(*g, rest...);             \
            else name<double, 16, B>(*g, rest...);                             \
        });                                                                    \
    }
BY_LAYOUT(presmooth)
BY_LAYOUT(restrict_remainder)
BY_LAYOUT(prolong)
BY_LAYOUT(postsmooth)
BY_LAYOUT(invert)
BY_LAYOUT(measure)
BY_LAYOUT(advance)
BY_LAYOUT(accept)
BY_LAYOUT(refresh)
