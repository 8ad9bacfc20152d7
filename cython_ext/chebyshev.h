// One step of Chebyshev's recurrence on a sparse matrix, for 16 columns of float32 at once.
#pragma once
#include "simd.h"

static const int panel_width = 16;

// earlier = gain * S @ latest - earlier, and total += coefficient * earlier.
static inline void recur_rows(const int64_t* indptr, const int32_t* indices, const float* values,
                              int64_t n, const float* latest, float* earlier, float gain,
                              float* total, float coefficient) {
    FlushSubnormals flush;
    dispatch([=](auto bytes) INLINED {
        typedef Pack<float, panel_width, decltype(bytes)::value> Row;
        auto term = [=](int64_t e) INLINED {
            return Row::load(latest + (int64_t)indices[e] * panel_width) * values[e];
        };
        for (int64_t i = 0; i < n; i++) {
            // Two sums, so that each addition need not wait for the last.
            Row even = {}, odd = {};
            int64_t e = indptr[i];
            for (; e + 1 < indptr[i + 1]; e += 2) even = even + term(e), odd = odd + term(e + 1);
            if (e < indptr[i + 1]) even = even + term(e);
            const Row next = (even + odd) * gain - Row::load(earlier + i * panel_width);
            next.store(earlier + i * panel_width);
            (Row::load(total + i * panel_width) + next * coefficient).store(total + i * panel_width);
        }
    });
}
