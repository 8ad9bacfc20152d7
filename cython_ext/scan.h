// The inner loop of every dense search: a register tile of dot products with the top-k fused in.
#pragma once
#include "table.h"

static const int PANEL = 16, GROUP = 6, GUARD = 8;
typedef Simd<float>::vector floats;
typedef Simd<int32_t>::vector ints;

// Lays points out as panels of 16: m rows of coordinates, then one of half squared lengths.
CLONED void pack_panel(const float* __restrict rows, int count, int64_t m, float* __restrict panel) {
    for (int64_t d = 0; d < m; d++)
        UNROLLED for (int k = 0; k < PANEL; k++) panel[d * PANEL + k] = rows[k * m + d];
    Pack<float, PANEL> length = {};
    for (int64_t d = 0; d < m; d++) {
        auto value = Pack<float, PANEL>::load(panel + d * PANEL);
        length = length + value * value;
    }
    (length * 0.5f).store(panel + m * PANEL);
    for (int k = count; k < PANEL; k++) panel[m * PANEL + k] = INFINITY;
}

// Inserts into an ascending list, 8 slots at a time. GUARD slots of -inf precede the list.
static INLINE void insert(float* scores, int32_t* ids, int keep, float score, int32_t id) {
    for (int at = keep - 8; at >= 0; at -= 8) {
        floats here = *(floats*)(scores + at), before = *(floats*)(scores + at - 1);
        ints id_here = *(ints*)(ids + at), id_before = *(ints*)(ids + at - 1);
        auto stays = here <= score;
        auto shifts = before > score;
        *(floats*)(scores + at) = stays ? here : (shifts ? before : score - floats{});
        *(ints*)(ids + at) = stays ? id_here : (shifts ? id_before : id - ints{});
    }
}

static INLINE uint32_t join_lanes(ints bits) {
    typedef uint64_t quads __attribute__((vector_size(32)));
    quads wide = (quads)bits;
    uint64_t joined = (wide[0] | wide[2]) | (wide[1] | wide[3]);
    return (uint32_t)(joined | joined >> 32);
}

// Offers packed points to the lists of some queries. The score is |x|^2 / 2 - q.x.
CLONED void scan_panels(const float* panels, const int32_t* point_ids, int64_t n_panels, int64_t m,
                        const float* queries, const int32_t* asking, int64_t n_asking,
                        float* scores, int32_t* ids, int keep) {
    const int64_t stride = keep + GUARD;
    const ints low_bits = {1, 2, 4, 8, 16, 32, 64, 128}, high_bits = low_bits << 8;
    for (int64_t first = 0; first < n_asking; first += GROUP) {
        const int count = n_asking - first < GROUP ? n_asking - first : GROUP;
        const float* query[GROUP];
        int64_t list[GROUP];
        for (int g = 0; g < GROUP; g++) {
            const int64_t q = asking[first + (g < count ? g : 0)];
            query[g] = queries + q * m;
            list[g] = q * stride + GUARD;
        }
        for (int64_t p = 0; p < n_panels; p++) {
            const float* panel = panels + p * (m + 1) * PANEL;
            floats low[GROUP], high[GROUP];
            UNROLLED for (int g = 0; g < GROUP; g++) {
                low[g] = *(const floats*)(panel + m * PANEL);
                high[g] = *(const floats*)(panel + m * PANEL + 8);
            }
            _Pragma("GCC unroll 2") for (int64_t d = 0; d < m; d++) {
                const floats left = *(const floats*)(panel + d * PANEL);
                const floats right = *(const floats*)(panel + d * PANEL + 8);
                UNROLLED for (int g = 0; g < GROUP; g++) {
                    low[g] -= left * query[g][d];
                    high[g] -= right * query[g][d];
                }
            }
            float tile[GROUP][PANEL];
            ints better[GROUP], any = {};
            UNROLLED for (int g = 0; g < GROUP; g++) {
                const float worst = scores[list[g] + keep - 1];
                *(floats*)tile[g] = low[g];
                *(floats*)(tile[g] + 8) = high[g];
                better[g] = ((low[g] < worst) & low_bits) | ((high[g] < worst) & high_bits);
                any |= better[g];
            }
            if (!join_lanes(any)) continue;
            // Three queries to a word, so that one loop, not six, ends unpredictably.
            for (int base = 0; base < count; base += 3) {
                uint64_t hits = join_lanes(better[base]) | (uint64_t)join_lanes(better[base + 1]) << 16 |
                                (uint64_t)join_lanes(better[base + 2]) << 32;
                if (count - base < 3) hits &= (1ull << 16 * (count - base)) - 1;
                for (; hits; hits &= hits - 1) {
                    const int bit = __builtin_ctzll(hits), g = base + bit / PANEL, k = bit % PANEL;
                    insert(scores + list[g], ids + list[g], keep, tile[g][k], point_ids[p * PANEL + k]);
                }
            }
        }
    }
}
