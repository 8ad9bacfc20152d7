// The passes over all rows that turn a blend into scores, and those into probabilities.
#pragma once
#include "simd.h"

struct Steps {
    const int64_t* indptr;
    const int32_t* indices;
    const double* chances;
};

// W adjacent columns of one row of rest x + (1 - rest) P x, with the sums held in registers.
template <int W>
static INLINE void step_columns(const Steps& p, int64_t i, const float* x, int64_t width, float rest,
                                float* out) {
    float sum[W] = {0};
    for (int64_t e = p.indptr[i], stop = p.indptr[i + 1]; e < stop; e++) {
        const float* row = x + p.indices[e] * width;
        const float chance = float(p.chances[e]);
#pragma omp simd
        for (int k = 0; k < W; k++) sum[k] += chance * row[k];
    }
    for (int k = 0; k < W; k++) out[k] = rest * x[i * width + k] + (1 - rest) * sum[k];
}

// Runs of W columns. The last one overlaps the one before, so that none is left over.
template <int W>
static INLINE void step_row(const Steps& p, int64_t i, const float* x, int64_t width, float rest,
                            float* out) {
    for (int64_t next = 0; next < width; next += W) {
        const int64_t k = std::min(next, width - W);
        step_columns<W>(p, i, x + k, width, rest, out + i * width + k);
    }
}

CLONED void step_rows(const Steps p, const float* x, int64_t width, float rest, float* out,
                      int64_t start, int64_t stop) {
    FlushSubnormals flush;
    for (int64_t i = start; i < stop; i++) {
        // The next row's neighbours lie anywhere in memory.
        for (int64_t e = p.indptr[i + 1]; i + 1 < stop && e < p.indptr[i + 2]; e++)
            for (int64_t k = 0; k < std::min<int64_t>(width, 64); k += 16)
                __builtin_prefetch(x + p.indices[e] * width + k);
        if (width >= 64) step_row<64>(p, i, x, width, rest, out);
        else if (width >= 16) step_row<16>(p, i, x, width, rest, out);
        else if (width >= 8) step_row<8>(p, i, x, width, rest, out);
        else if (width >= 4) step_row<4>(p, i, x, width, rest, out);
        else step_row<1>(p, i, x, width, rest, out);
    }
}

// Each row less its largest value, but no lower than `floor`.
CLONED void lower_rows(float* x, int64_t width, float floor, int64_t n) {
    for (float* row = x; row < x + n * width; row += width) {
        float top = row[0];
#pragma omp simd reduction(max : top)
        for (int64_t k = 1; k < width; k++) top = row[k] > top ? row[k] : top;
#pragma omp simd
        for (int64_t k = 0; k < width; k++) row[k] = row[k] - top < floor ? floor : row[k] - top;
    }
}
