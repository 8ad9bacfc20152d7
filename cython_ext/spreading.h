// The passes over all rows that turn a blend into scores, and those into probabilities.
#pragma once
#include "simd.h"

struct Steps {
    const int64_t* indptr;
    const int32_t* indices;
    const double* chances;
};

// One row of rest x + (1 - rest) P x, in runs of W columns whose sums are held in registers. The
// last run overlaps the one before, so that none is left over.
template <int W, int B>
static INLINE void step_row(const Steps& p, int64_t i, const float* x, int64_t width, float rest,
                            float* out) {
    typedef Pack<float, W, B> Run;
    for (int64_t next = 0; next < width; next += W) {
        const int64_t k = std::min(next, width - W);
        Run sum = {};
        for (int64_t e = p.indptr[i], stop = p.indptr[i + 1]; e < stop; e++) {
            const float* run = x + p.indices[e] * width + k;
            // The processor does not foresee the next run of so many rows at once.
            if (W == 64 && k + W < width)
                for (int line = 0; line < W; line += 16) __builtin_prefetch(run + W + line);
            sum = sum + Run::load(run) * float(p.chances[e]);
        }
        (Run::load(x + i * width + k) * rest + sum * (1 - rest)).store(out + i * width + k);
    }
}

static void step_rows(const Steps p, const float* x, int64_t width, float rest, float* out,
                      int64_t start, int64_t stop) {
    dispatch([&](auto bytes) INLINED {
        constexpr int B = decltype(bytes)::value;
        FlushSubnormals flush;
        for (int64_t i = start; i < stop; i++) {
            // The next row's neighbours lie anywhere in memory.
            for (int64_t e = p.indptr[i + 1]; i + 1 < stop && e < p.indptr[i + 2]; e++)
                for (int64_t k = 0; k < std::min<int64_t>(width, 64); k += 16)
                    __builtin_prefetch(x + p.indices[e] * width + k);
            if (width >= 64) step_row<64, B>(p, i, x, width, rest, out);
            else if (width >= 16) step_row<16, B>(p, i, x, width, rest, out);
            else if (width >= 8) step_row<8, B>(p, i, x, width, rest, out);
            else if (width >= 4) step_row<4, B>(p, i, x, width, rest, out);
            else step_row<1, B>(p, i, x, width, rest, out);
        }
    });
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

// exp(x) of a register's worth, with x first brought between `floor` and 0. The floor must be above
// -87, where the result would be subnormal. It is right to about two units in the last place.
template <int B> static INLINE void exp_register(float* x, float floor) {
    typedef typename Simd<float, B>::vector Floats;
    typedef typename Simd<uint32_t, B>::vector Bits;
    const Floats zero = {};
    Floats value = *(Floats*)x;
    value = value > floor ? value : zero + floor;
    value = value < 0 ? value : zero;
    // exp(x) = 2^twos exp(rest). Adding 1.5 × 2^23 rounds twos, and leaves it in the lowest bits.
    const Floats shifted = value * 1.44269504f + 12582912.f, twos = shifted - 12582912.f;
    // log 2 is taken in two pieces, so that the rest is exact.
    const Floats rest = value - twos * 0.693359375f + twos * 2.12194440e-4f;
    const float taylor[] = {1 / 720.f, 1 / 120.f, 1 / 24.f, 1 / 6.f, 0.5f, 1, 1};
    Floats series = zero + 1 / 5040.f;
    UNROLLED for (int k = 0; k < 7; k++) series = series * rest + taylor[k];
    *(Floats*)x = (Floats)((Bits)series + ((Bits)shifted << 23));
}

static void exp_values(float* x, int64_t count, float floor) {
    dispatch([&](auto bytes) INLINED {
        constexpr int B = decltype(bytes)::value, lanes = B / sizeof(float);
        const int64_t whole = count - count % lanes;
        for (int64_t k = 0; k < whole; k += lanes) exp_register<B>(x + k, floor);
        float last[lanes] = {0};
        std::copy(x + whole, x + count, last);
        exp_register<B>(last, floor);
        std::copy(last, last + (count - whole), x + whole);
    });
}
