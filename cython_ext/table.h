// Reads the caller's table where it lies: any dtype, any strides, dense or CSR.
#pragma once
#include "simd.h"

enum Dtype { FLOAT32, FLOAT64, UINT8, INT8, UINT16, INT16, UINT32, INT32, UINT64, INT64 };

struct Table {
    const char* data;
    int dtype;
    int64_t n_rows, n_columns, row_stride, column_stride;
    const int64_t* indptr;    // CSR only, else null
    const int32_t* indices;
    const int64_t* take;      // the stored rows that this table consists of, or null for all
    const double* row_scale;  // by stored row, or null
    const double* scale;      // by column
    bool uniform;             // whether all columns have one scale
};

#define FOR_DTYPE(table, call)                                 \
    switch ((table)->dtype) {                                  \
        case FLOAT32: { typedef float S; call; break; }        \
        case FLOAT64: { typedef double S; call; break; }       \
        case UINT8: { typedef uint8_t S; call; break; }        \
        case INT8: { typedef int8_t S; call; break; }          \
        case UINT16: { typedef uint16_t S; call; break; }      \
        case INT16: { typedef int16_t S; call; break; }        \
        case UINT32: { typedef uint32_t S; call; break; }      \
        case INT32: { typedef int32_t S; call; break; }        \
        case UINT64: { typedef uint64_t S; call; break; }      \
        default: { typedef int64_t S; call; }                  \
    }

static INLINE int64_t stored_row(const Table* t, int64_t i) { return t->take ? t->take[i] : i; }

static INLINE double row_factor(const Table* t, int64_t stored) {
    return t->row_scale ? t->row_scale[stored] : 1.0;
}

// Narrow integers pass through int32, the only integer that converts in vector registers.
template <class S> static INLINE double widen(S value) {
    if constexpr (sizeof(S) < 4) return (double)(int32_t)value;
    else return (double)value;
}

template <class S>
CLONED void read_typed(const Table* t, int64_t stored, double* __restrict out) {
    const int64_t m = t->n_columns;
    const double factor = row_factor(t, stored);
    if (t->indptr) {
        const S* values = (const S*)t->data;
        std::memset(out, 0, m * sizeof(double));
        for (int64_t e = t->indptr[stored]; e < t->indptr[stored + 1]; e++)
            out[t->indices[e]] = widen(values[e]) * factor;
        return;
    }
    const char* row = t->data + stored * t->row_stride;
    if (t->column_stride == sizeof(S))
        for (int64_t d = 0; d < m; d++) out[d] = widen(((const S*)row)[d]) * factor;
    else
        for (int64_t d = 0; d < m; d++)
            out[d] = widen(*(const S*)(row + d * t->column_stride)) * factor;
}

// Row i, before the scale of the columns: differences are taken first, so offsets cost nothing.
static inline void read_row(const Table* t, int64_t i, double* out) {
    FOR_DTYPE(t, read_typed<S>(t, stored_row(t, i), out))
}

// The clamp keeps a wild outlier's square finite.
template <class S>
CLONED void narrow_values(const S* __restrict row, double factor, const double* __restrict center,
                          const double* __restrict gain, int64_t m, float* __restrict out) {
    for (int64_t d = 0; d < m; d++) {
        float value = (float)((widen(row[d]) * factor - center[d]) * gain[d]);
        value = value > 1e15f ? 1e15f : value;
        out[d] = value < -1e15f ? -1e15f : value;
    }
}

static INLINE bool streams(const Table* t, size_t item) {
    return !t->indptr && t->column_stride == (int64_t)item;
}

template <class S>
static inline void narrow_typed(const Table* t, int64_t i, const double* center, const double* gain,
                                double* scratch, float* out) {
    if (streams(t, sizeof(S))) {
        const S* row = (const S*)(t->data + i * t->row_stride);
        return narrow_values(row, row_factor(t, i), center, gain, t->n_columns, out);
    }
    read_typed<S>(t, i, scratch);
    narrow_values(scratch, 1.0, center, gain, t->n_columns, out);
}

// Row i as the float32 scan sees it.
static inline void narrow_row(const Table* t, int64_t i, const double* center, const double* gain,
                              double* scratch, float* out) {
    FOR_DTYPE(t, narrow_typed<S>(t, stored_row(t, i), center, gain, scratch, out))
}

template <int B> using Doubles = typename Simd<double, B>::vector;

// A register's worth of adjacent values, as doubles.
template <int B, class S> struct Widened {
    static INLINE void load(const S* at, Doubles<B>& out) {
        UNROLLED for (int k = 0; k < B / 8; k++) out[k] = widen(at[k]);
    }
};

#ifdef __x86_64__
// GCC would convert floats by way of a shuffle, which is slower.
template <> struct Widened<32, float> {
    WITH_AVX2 static void load(const float* at, Doubles<32>& out) {
        out = _mm256_cvtps_pd(_mm_loadu_ps(at));
    }
};
template <> struct Widened<64, float> {
    WITH_AVX512 static void load(const float* at, Doubles<64>& out) {
        out = _mm512_cvtps_pd(_mm256_loadu_ps(at));
    }
};
#elif defined(__aarch64__)
// GCC would convert them one at a time.
template <> struct Widened<16, float> {
    static INLINE void load(const float* at, Doubles<16>& out) { out = vcvt_f64_f32(vld1_f32(at)); }
};
#endif

// There are 32 sums, which keep the widest registers busy, and their order is the same in all.
// `plain` is the usual case, of no factor and one scale for all columns, which saves a load in three.
template <int B, bool plain, class S>
static INLINE double sum_squares(const double* query, const S* row, const S* soon, double factor,
                                 const double* scale, int64_t m) {
    constexpr int LANES = B / 8, EIGHT = 8 / LANES;
    Doubles<B> sums[4 * EIGHT] = {};
    auto add = [&](int64_t d, int k) INLINED {
        Doubles<B> other;
        Widened<B, S>::load(row + d, other);
        const Doubles<B> own = *(const Doubles<B>*)(query + d);
        const Doubles<B> gap =
            plain ? own - other : (own - other * factor) * *(const Doubles<B>*)(scale + d);
        sums[k] += gap * gap;
    };
    int64_t d = 0;
    for (; d + 32 <= m; d += 32) {
        UNROLLED for (size_t at = 0; at < 32 * sizeof(S); at += 64)
            __builtin_prefetch((const char*)(soon + d) + at);
        UNROLLED for (int k = 0; k < 4 * EIGHT; k++) add(d + k * LANES, k);
    }
    for (; d + 8 <= m; d += 8) {
        __builtin_prefetch(soon + d);
        UNROLLED for (int k = 0; k < EIGHT; k++) add(d + k * LANES, k);
    }
    __builtin_prefetch(soon + m - 1);
    UNROLLED for (int k = 0; k < EIGHT; k++)
        sums[k] = (sums[k] + sums[k + EIGHT]) + (sums[k + 2 * EIGHT] + sums[k + 3 * EIGHT]);
    auto two = [&](int k) INLINED {
        return sums[k / LANES][k % LANES] + sums[(k + 4) / LANES][(k + 4) % LANES];
    };
    double total = (two(0) + two(2)) + (two(1) + two(3));
    for (; d < m; d++) {
        const double gap = (query[d] - widen(row[d]) * factor) * (plain ? 1 : scale[d]);
        total += gap * gap;
    }
    return plain ? total * scale[0] * scale[0] : total;
}

template <class S>
static inline double dense_distance(const double* query, const S* row, const S* soon, double factor,
                                    const Table* t) {
    return dispatch([&](auto bytes) INLINED {
        constexpr int B = decltype(bytes)::value;
        const int64_t m = t->n_columns;
        if (t->uniform && factor == 1) return sum_squares<B, true>(query, row, soon, 1, t->scale, m);
        return sum_squares<B, false>(query, row, soon, factor, t->scale, m);
    });
}

template <class S>
CLONED void dense_gaps(const double* __restrict query, const S* __restrict row, const S* soon,
                       double factor, double coefficient, int64_t m, double* __restrict sums) {
    auto add = [=](int64_t d) INLINED {
        const double gap = query[d] - widen(row[d]) * factor;
        sums[d] += coefficient * gap * gap;
    };
    constexpr int RUN = 32;
    int64_t d = 0;
    for (; d + RUN <= m; d += RUN) {
        UNROLLED for (size_t at = 0; at < RUN * sizeof(S); at += 64)
            __builtin_prefetch((const char*)(soon + d) + at);
#pragma omp simd
        for (int k = 0; k < RUN; k++) add(d + k);
    }
    __builtin_prefetch(soon + d), __builtin_prefetch(soon + m - 1);
#pragma omp simd
    for (int64_t rest = d; rest < m; rest++) add(rest);
}

// Calls visit(column, difference) for each column stored in either of two sorted CSR rows.
template <class S, class Visit>
static inline void merge_rows(const Table* a, int64_t i, const Table* b, int64_t j, Visit visit) {
    const S *left = (const S*)a->data, *right = (const S*)b->data;
    const double left_factor = row_factor(a, i), right_factor = row_factor(b, j);
    int64_t e = a->indptr[i], f = b->indptr[j];
    const int64_t e_stop = a->indptr[i + 1], f_stop = b->indptr[j + 1];
    while (e < e_stop && f < f_stop) {
        const int32_t c = a->indices[e], d = b->indices[f];
        visit(std::min(c, d), (c <= d) * left[e] * left_factor - (d <= c) * right[f] * right_factor);
        e += c <= d;
        f += d <= c;
    }
    for (; e < e_stop; e++) visit(a->indices[e], left[e] * left_factor);
    for (; f < f_stop; f++) visit(b->indices[f], right[f] * right_factor);
}

static INLINE bool both_sparse(const Table* a, const Table* b) {
    return a->indptr && b->indptr && a->dtype == b->dtype;
}

// Readies row i of `a` for comparisons with rows of `b`. Scratch holds two rows.
static inline void hold_row(const Table* a, int64_t i, const Table* b, double* scratch) {
    if (!both_sparse(a, b)) read_row(a, i, scratch);
}

template <class S>
static inline double typed_distance(const Table* a, int64_t i, const Table* b, int64_t j,
                                    int64_t soon, double* scratch) {
    const int64_t m = b->n_columns;
    if (both_sparse(a, b)) {
        double total = 0;
        merge_rows<S>(a, i, b, j, [&](int32_t d, double gap) {
            total += (gap * b->scale[d]) * (gap * b->scale[d]);
        });
        return total;
    }
    auto row = [=](int64_t stored) { return (const S*)(b->data + stored * b->row_stride); };
    if (streams(b, sizeof(S))) return dense_distance(scratch, row(j), row(soon), row_factor(b, j), b);
    read_typed<S>(b, j, scratch + m);
    return dense_distance(scratch, scratch + m, scratch, 1.0, b);
}

// Squared distance from the held row i of `a` to row j of `b`. The row `soon` of `b` is fetched
// meanwhile, a line at a time, since the sum is quicker than memory.
static inline double distance_to_held(const Table* a, int64_t i, const Table* b, int64_t j,
                                      int64_t soon, double* scratch) {
    double total;
    i = stored_row(a, i), j = stored_row(b, j);
    FOR_DTYPE(b, total = typed_distance<S>(a, i, b, j, stored_row(b, soon), scratch))
    if (!b->row_scale) return total;
    // Among unit rows an empty one is orthogonal to all; left at the origin it would be a hub.
    if ((row_factor(a, i) == 0) != (row_factor(b, j) == 0)) return 2 * total;
    // Parallel rows differ by the rounding of their lengths alone.
    return total < 1e-28 * b->scale[0] * b->scale[0] ? 0 : total;
}

template <class S>
static inline void typed_gaps(const Table* t, int64_t i, int64_t j, int64_t soon, double coefficient,
                              double* scratch, double* sums) {
    const int64_t m = t->n_columns;
    auto row = [=](int64_t stored) { return (const S*)(t->data + stored * t->row_stride); };
    if (t->indptr) {
        merge_rows<S>(t, i, t, j, [&](int32_t d, double gap) { sums[d] += coefficient * gap * gap; });
    } else if (streams(t, sizeof(S))) {
        dense_gaps(scratch, row(j), row(soon), row_factor(t, j), coefficient, m, sums);
    } else {
        read_typed<S>(t, j, scratch + m);
        dense_gaps(scratch, scratch + m, scratch, 1.0, coefficient, m, sums);
    }
}

// sums[d] += coefficient * (x_id - x_jd)^2 for the held row i, before the scale of the columns.
// The row `soon` is fetched meanwhile.
static inline void add_gaps_to_held(const Table* t, int64_t i, int64_t j, int64_t soon,
                                    double coefficient, double* scratch, double* sums) {
    i = stored_row(t, i), j = stored_row(t, j);
    if ((row_factor(t, i) == 0) != (row_factor(t, j) == 0)) coefficient *= 2;
    FOR_DTYPE(t, typed_gaps<S>(t, i, j, stored_row(t, soon), coefficient, scratch, sums))
}

static INLINE void prefetch_row(const Table* t, int64_t j) {
    if (t->indptr) return;
    const char* row = t->data + stored_row(t, j) * t->row_stride;
    const int64_t bytes = std::min<int64_t>(t->n_columns * t->column_stride, 768);
    // A row seldom starts where a cache line does, so it reaches into one more.
    for (int64_t at = 0; at < bytes + 63; at += 64) __builtin_prefetch(row + at);
}
