// Some rows and columns of a CSR matrix, in an order of their own, read where the matrix lies.
#pragma once
#include "simd.h"

struct Submatrix {
    int64_t n;
    const int64_t* indptr;
    const int32_t* indices;
    const double *values, *leak;
    double damping;           // multiplies every value
    const int32_t* order;     // row i is the matrix's row order[i]
    const int32_t* position;  // the inverse of `order`, with n for a row that is left out
};

// Rows lie anywhere in memory, so those that come soon after row i are asked for now: first their
// offsets, and later their entries, of which a row of a graph of 10 neighbours has about 16.
static INLINE void fetch_ahead(const Submatrix& a, int64_t i) {
    if (i + 12 >= a.n) return;
    __builtin_prefetch(a.indptr + a.order[i + 12]);
    __builtin_prefetch(a.leak + a.order[i + 12]);
    const int64_t e = a.indptr[a.order[i + 6]];
    for (int at : {0, 15}) __builtin_prefetch(a.indices + e + at);
    for (int at : {0, 8, 15}) __builtin_prefetch(a.values + e + at);
}
