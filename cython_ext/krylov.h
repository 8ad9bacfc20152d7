// The passes of the block conjugate gradient and its multilevel cycle, over one block of rows.
// Vectors hold W = 4, 8 or 16 columns side by side, so one pass over the matrix serves them all.
#pragma once
#include "quads.h"

struct Grid {
    int64_t n, block_rows, n_blocks;
    Submatrix matrix;
    const void* mass;
    Quads quads;
    // Each row's aggregate in the next grid, ascending; rows in none come last, past its end.
    const int32_t* group;
    const void* restriction;
    const void* inverse;  // dense, on the last grid only
    void *residual, *guess, *image, *direction, *direction_image;
    void* solution;  // null on the first grid, whose steps go straight to `Exact`
    double* sums;  // 3 x 16 per block
};

// What is solved, in float64, while the grids work on its correction.
struct Exact {
    const double* rhs;
    const int32_t* rhs_rows;  // the row of `rhs` that each row has, or null if each has its own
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
#define GUESS (OwnRows<T, W>{g.guess})
#define ADD(part, ...) add_product<T, W, B, false, part>(g.quads, top, __VA_ARGS__)
#define ADD_BACKWARD(part, ...) add_product<T, W, B, true, part>(g.quads, top, __VA_ARGS__)
#define NEXT(vector) ROW(vector, top + TILE)
#define PREVIOUS(vector) ROW(vector, top - TILE)

// Row i of (I - P) x as a sum of differences, which stays accurate where x is nearly constant.
// x has a last row of zeros, which stands for all the rows that the grid leaves out.
template <class T, int W, int B>
static INLINE PACK apply_row(const Grid& g, const void* x, int64_t i) {
    const Submatrix& a = g.matrix;
    const int64_t row = a.order[i];
    const auto own = AT(x, i);
    PACK sum = {};
    fetch_ahead(a, i);
    fetch_at_columns(a, i, a.position);
    for (int64_t e = a.indptr[row], stop = a.indptr[row + 1]; e < stop; e++)
        sum = sum + (own - AT(x, a.position[a.indices[e]])) * (T)a.values[e];
    return own * (T)row_sum(a.damping, a.leak[row]) + sum * (T)a.damping;
}

PASS add_lanes(const PACK& sum, double* total) {
    T lane[W];
    sum.store(lane);
    for (int k = 0; k < W; k++) total[k] += lane[k];
}

// The cycle splits P into E + L + O: the entries earlier in a row's block, later in it, and outside.
// One forward Gauss-Seidel sweep from zero, within the block: guess = residual + E guess.
PASS presmooth(const Grid g, int64_t block) {
    BLOCK_ROWS;
    EACH_TILE {
        EACH_ROW AT(g.residual, i).store(ROW(g.guess, i));
        ADD(EARLIER, GUESS, ROW(g.guess, top), NEXT(g.residual), NEXT(g.guess));
    }
}

// The residual that the sweep left is (L + O) guess. It is summed into the coarse residual, and a
// block takes the aggregates that start in it. On the way, image = residual + (E + O) guess.
PASS restrict_remainder(const Grid g, const Grid* coarse, int64_t block) {
    BLOCK_ROWS;
    const int64_t first = coarse && start ? g.group[start - 1] + 1 : 0;
    const int64_t last = coarse ? std::min<int64_t>(g.group[stop - 1] + 1, coarse->n) : 0;
    const bool has_aggregates = first < last;
    void* const sums = has_aggregates ? coarse->residual : nullptr;
    if (has_aggregates) std::memset(ROW(sums, first), 0, (last - first) * W * sizeof(T));
    alignas(64) T left[TILE * W];
    for (int64_t top = start; top < g.n; top += TILE) {
        const bool restricts = has_aggregates && g.group[top] < last;
        if (top >= stop && !restricts) break;
        std::memset(left, 0, sizeof(left));
        ADD(OUTSIDE, GUESS, left);
        if (top < stop) EACH_ROW (AT(g.guess, i) + AT(left, i - top)).store(ROW(g.image, i));
        if (!restricts) continue;
        ADD(LATER, GUESS, left, NEXT(g.image), ROW(g.guess, top + 16 * TILE));
        EACH_ROW {
            const int64_t group = g.group[i];
            const auto share = AT(left, i - top) * SCALAR(g.restriction, i);
            if (first <= group && group < last) (AT(sums, group) + share).store(ROW(sums, group));
        }
    }
}

// One backward sweep from the guess plus the coarse solution, which is read where it lies. No block
// reads another's new rows, so the thread count changes nothing. After it, guess = image + L guess.
PASS postsmooth(const Grid g, const Grid* coarse, int64_t block) {
    BLOCK_ROWS;
    for (int64_t top = (stop - 1) / TILE * TILE; top >= start; top -= TILE) {
        if (coarse) {
            const GroupedRows<T, W> correction = {coarse->solution, g.group};
            ADD_BACKWARD(EARLIER, correction, ROW(g.image, top), PREVIOUS(g.guess));
            ADD_BACKWARD(OUTSIDE, correction, ROW(g.image, top));
        }
        EACH_ROW AT(g.image, i).store(ROW(g.guess, i));
        ADD_BACKWARD(LATER, GUESS, ROW(g.guess, top), PREVIOUS(g.image));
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
// If the guess was `swept` by `postsmooth`, the image holds (I - L) guess already.
PASS measure(const Grid g, bool swept, bool fresh, int64_t block) {
    BLOCK_ROWS;
    double* sums = (double*)std::memset(g.sums + 48 * block, 0, 48 * sizeof(double));
    alignas(64) T rest[TILE * W];
    EACH_TILE {
        if (swept) {
            std::memset(rest, 0, sizeof(rest));
            ADD(EARLIER, GUESS, rest, NEXT(g.guess), NEXT(g.image), NEXT(g.residual),
                NEXT(g.direction_image));
            ADD(OUTSIDE, GUESS, rest);
            EACH_ROW (AT(g.image, i) - AT(rest, i - top)).store(ROW(g.image, i));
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

// Turns the direction, steps along it, and sums the squares of the new residual. The step is added
// to the grid's own solution, or `scale` times it to `exact`, or to neither if both are null.
PASS advance(const Grid g, bool fresh, const double* turn, const double* length, double* exact,
             double scale, int64_t block) {
    BLOCK_ROWS;
    T narrowed[2][W];
    double exact_length[W];
    for (int k = 0; k < W; k++) {
        narrowed[0][k] = turn[k], narrowed[1][k] = length[k];
        exact_length[k] = scale * narrowed[1][k];
    }
    const auto beta = AT(narrowed, 0), alpha = AT(narrowed, 1);
    double* sums = (double*)std::memset(g.sums + 48 * block, 0, 16 * sizeof(double));
    EACH_TILE {
        PACK squares = {};
        EACH_ROW {
            auto direction = AT(g.guess, i), image = AT(g.image, i);
            if (!fresh) {
                direction = direction + AT(g.direction, i) * beta;
                image = image + AT(g.direction_image, i) * beta;
            }
            const auto residual = AT(g.residual, i) - image * alpha;
            direction.store(ROW(g.direction, i));
            image.store(ROW(g.direction_image, i));
            residual.store(ROW(g.residual, i));
            squares = squares + residual * residual;
            if (g.solution)
                ((fresh ? PACK{} : AT(g.solution, i)) + direction * alpha).store(ROW(g.solution, i));
            if (exact) {
#pragma omp simd
                for (int k = 0; k < W; k++) exact[i * W + k] += exact_length[k] * ROW(g.direction, i)[k];
            }
        }
        add_lanes(squares, sums);
    }
}

// The true residual in float64, its squares, and `gain` times it as the next right-hand side.
// `at_zero` sets the solution to zero first.
PASS refresh(const Grid g, const Exact exact, bool at_zero, double gain, int64_t block) {
    BLOCK_ROWS;
    Pack<double, W, B> squares = {};
    for (int64_t i = start; i < stop; i++) {
        const int64_t source = exact.rhs_rows ? exact.rhs_rows[i] : i;
        auto residual = Pack<double, W, B>::load(exact.rhs + source * W);
        if (at_zero) Pack<double, W, B>{}.store(exact.solution + i * W);
        else residual = residual - apply_row<double, W, B>(g, exact.solution, i);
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

// A layout is the number of columns, negated for float64.
#define BY_LAYOUT(name)                                                        \
    template <class... Arguments>                                              \
    static void name##_rows(int layout, const Grid* g, Arguments... rest) {    \
        FlushSubnormals flush;                                                 \
        run_pass([=](auto bytes) INLINED {                                     \
            constexpr int B = decltype(bytes)::value;                          \
            if (layout == 4) name<float, 4, B>(*g, rest...);                   \
            else if (layout == 8) name<float, 8, B>(*g, rest...);              \
            else if (layout == 16) name<float, 16, B>(*g, rest...);            \
            else if (layout == -8) name<double, 8, B>(*g, rest...);            \
            else name<double, 16, B>(*g, rest...);                             \
        });                                                                    \
    }
BY_LAYOUT(presmooth)
BY_LAYOUT(restrict_remainder)
BY_LAYOUT(postsmooth)
BY_LAYOUT(invert)
BY_LAYOUT(measure)
BY_LAYOUT(advance)
BY_LAYOUT(refresh)
