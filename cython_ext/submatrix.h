// Some rows and columns of a CSR matrix, in an order of their own, read where the matrix lies.
#pragma once
#include "parts.h"
#include "simd.h"

// A number for each of so many rows fits in the second-level cache, and need not be fetched ahead.
static const int64_t CACHED_ROWS = 1 << 18;

struct Submatrix {
    int64_t n;
    const int64_t* indptr;
    const int32_t* indices;
    const double* values;
    const double* leak;       // what each row's values lack of summing to 1
    double damping;           // multiplies every value
    const int32_t* order;     // row i is the matrix's row order[i]
    const int32_t* position;  // the inverse of `order`, with n for a row that is left out
};

// Writes the inverse of an order of n out of n_stored rows. False if a row is amiss or repeated.
static inline bool invert_order(const int32_t* order, int64_t n, int64_t n_stored, int32_t* position,
                                int n_threads) {
    if (!all_within(order, n, 0, n_stored, n_threads)) return false;
    std::atomic<bool> is_inverse(true);
    const int64_t size = 4096;
    in_parts(n_stored, size, n_threads, [=](int64_t start, int64_t stop) {
        std::fill(position + start, position + stop, n);
    });
    in_parts(n, size, n_threads, [=](int64_t start, int64_t stop) {
        for (int64_t i = start; i < stop; i++) __atomic_store_n(position + order[i], i, __ATOMIC_RELAXED);
    });
    in_parts(n, size, n_threads, [&](int64_t start, int64_t stop) {
        for (int64_t i = start; i < stop; i++)
            if (position[order[i]] != i) is_inverse = false;
    });
    return is_inverse;
}

// A row's sum in I - damping P, with no subtraction that could lose a tiny leak.
static INLINE double row_sum(double damping, double leak) { return (1 - damping) + damping * leak; }

// Rows lie anywhere in memory, so those that come soon after row i are asked for now: first their
// offsets, and later their entries, of which a row of a graph of 10 neighbours has about 16.
static INLINE void fetch_ahead(const Submatrix& a, int64_t i) {
    if (i + 16 >= a.n) return;
    __builtin_prefetch(a.indptr + a.order[i + 16]);
    __builtin_prefetch(a.leak + a.order[i + 16]);
    const int64_t e = a.indptr[a.order[i + 9]];
    for (int at : {0, 15}) __builtin_prefetch(a.indices + e + at);
    for (int at : {0, 8, 15}) __builtin_prefetch(a.values + e + at);
}

// Once a row's entries have come, what `by_column` holds for the first 16 is asked for as well.
static INLINE void fetch_at_columns(const Submatrix& a, int64_t i, const int32_t* by_column) {
    if (i + 3 >= a.n) return;
    const int64_t first = a.indptr[a.order[i + 3]], last = a.indptr[a.order[i + 3] + 1] - 1;
    if (last < first || a.n < CACHED_ROWS) return;
    UNROLLED for (int k = 0; k < 16; k++)
        __builtin_prefetch(by_column + a.indices[std::min(first + k, last)]);
}
