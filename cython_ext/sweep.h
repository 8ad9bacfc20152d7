// Float64 products of a CSR matrix with any number of adjacent columns.
#pragma once
#include "simd.h"

struct Csr {
    const int64_t* indptr;
    const int32_t* indices;
    const double* values;
};

template <int W>
static INLINE void gather_columns(const Csr& a, int64_t i, const double* x, int64_t width, double* out) {
    double sum[W] = {0};
    for (int64_t e = a.indptr[i], stop = a.indptr[i + 1]; e < stop; e++) {
        const double* row = x + a.indices[e] * width;
        const double value = a.values[e];
#pragma omp simd
        for (int k = 0; k < W; k++) sum[k] += value * row[k];
    }
    for (int k = 0; k < W; k++) out[k] = sum[k];
}

// out = row i of A x, with the sums held in registers.
static INLINE void gather_row(const Csr& a, int64_t i, const double* x, int64_t width, double* out) {
    int64_t k = 0;
    for (; k + 16 <= width; k += 16) gather_columns<16>(a, i, x + k, width, out + k);
    switch (width - k) {
#define REST(W) case W: gather_columns<W>(a, i, x + k, width, out + k); break;
        REST(1) REST(2) REST(3) REST(4) REST(5) REST(6) REST(7) REST(8)
        REST(9) REST(10) REST(11) REST(12) REST(13) REST(14) REST(15)
#undef REST
    }
}

CLONED void multiply_rows(const Csr a, const double* x, int64_t width, double* out, int64_t start,
                          int64_t stop) {
    for (int64_t i = start; i < stop; i++) gather_row(a, i, x, width, out + i * width);
}

// next = rhs + A x. Adds the squared change of each column to `squares`, and returns the largest
// change of a row relative to that row's size.
CLONED double neumann_rows(const Csr a, const double* rhs, const double* x, int64_t width,
                           double* __restrict next, double* __restrict squares, int64_t start,
                           int64_t stop) {
    FlushSubnormals flush;
    double worst = 0;
    for (int64_t i = start; i < stop; i++) {
        double* row = next + i * width;
        gather_row(a, i, x, width, row);
        double moved = 0, size = 0;
#pragma omp simd reduction(+ : moved, size)
        for (int64_t k = 0; k < width; k++) {
            row[k] += rhs[i * width + k];
            const double change = row[k] - x[i * width + k];
            squares[k] += change * change;
            moved += __builtin_fabs(change);
            size += __builtin_fabs(row[k]);
        }
        if (size > 1e-280 && moved > worst * size) worst = moved / size;
    }
    return worst;
}

// out_ij += p_ij a_i . (right_j - (P right)_i), taken as differences from right_i, where
// a_i = row_scale_i * left_i * column_scale. Scratch holds a_i, and a value for each entry of a row.
CLONED void sensitivity_rows(const Csr p, const double* left, const double* row_scale,
                             const double* column_scale, const double* right, int64_t width,
                             double* out, double* scratch, int64_t start, int64_t stop) {
    double* __restrict adjoint = scratch;
    scratch += width;
    for (int64_t i = start; i < stop; i++) {
        const int64_t first = p.indptr[i], count = p.indptr[i + 1] - first;
        const double* own = right + i * width;
        for (int64_t k = 0; k < width; k++)
            adjoint[k] = row_scale[i] * (left[i * width + k] * column_scale[k]);
        double mean = 0;
        // Four entries at a time share the reads of row i, and their sums do not wait for each other.
        for (int64_t e = 0; e < count; e += 4) {
            const double* other[4];
            for (int slot = 0; slot < 4; slot++) {
                other[slot] = right + p.indices[first + std::min(e + slot, count - 1)] * width;
                const int64_t ahead = std::min(first + e + slot + 8, p.indptr[stop] - 1);
                __builtin_prefetch(right + p.indices[ahead] * width);
                __builtin_prefetch(right + p.indices[ahead] * width + 8);
            }
            typedef Simd<double>::vector doubles;
            doubles sums[4] = {};
            int64_t k = 0;
            for (; k + 4 <= width; k += 4)
                UNROLLED for (int slot = 0; slot < 4; slot++)
                    sums[slot] += *(const doubles*)(adjoint + k) *
                                  (*(const doubles*)(other[slot] + k) - *(const doubles*)(own + k));
            double dots[4];
            UNROLLED for (int slot = 0; slot < 4; slot++)
                dots[slot] = (sums[slot][0] + sums[slot][1]) + (sums[slot][2] + sums[slot][3]);
            for (; k < width; k++)
                UNROLLED for (int slot = 0; slot < 4; slot++)
                    dots[slot] += adjoint[k] * (other[slot][k] - own[k]);
            std::memcpy(scratch + e, dots, sizeof(dots));
        }
        for (int64_t e = 0; e < count; e++) mean += p.values[first + e] * scratch[e];
        for (int64_t e = 0; e < count; e++) out[first + e] += p.values[first + e] * (scratch[e] - mean);
    }
}
