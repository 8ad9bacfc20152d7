// The inner loop of every dense search: a register tile of dot products with the top-k fused in.
// It works on words of 32 bits: one float32, or two int16 at twice the speed.
#pragma once
#include "lanes.h"

static const int GROUP = 6;
static const int panel_rows = register_bytes / 2;
// NEON has no dot product of int16, and multiplies no more of them at once than of float32.
static const bool can_quantize = register_bytes > 16;
typedef int32_t __attribute__((may_alias)) Word;

static inline int64_t words_in_row(int64_t m, bool quantized) {
    return quantized ? (m + 1) / 2 : m;
}

// Writes a row's words, then the unit that they count in, then half its squared length.
// Rows of int16 have length 32767, so no dot product overflows.
CLONED void encode_row(const float* __restrict row, int64_t m, bool quantized, Word* out) {
    float squares = 0;
#pragma omp simd reduction(+ : squares)
    for (int64_t d = 0; d < m; d++) squares += row[d] * row[d];
    const float tail[2] = {std::max(std::sqrt(squares), 1e-15f) / 32767, squares / 2};
    if (quantized) {
        typedef int16_t __attribute__((may_alias)) Half;
        // Adding 1.5 x 2^23 rounds to an integer, and leaves it in the low bits.
        const float gain = 1 / tail[0], rounder = 12582912.f;
        out[(m - 1) / 2] = 0;
        for (int64_t d = 0; d < m; d++) {
            const float rounded = row[d] * gain + rounder;
            int32_t bits;
            std::memcpy(&bits, &rounded, 4);
            ((Half*)out)[d] = (int16_t)bits;
        }
    } else {
        std::memcpy(out, row, m * sizeof(float));
    }
    std::memcpy(out + words_in_row(m, quantized), tail, sizeof tail);
}

// Lays `count` encoded rows out as a panel, word by word. The rest of it lies infinitely far away.
static inline void pack_panel(const Word* rows, int count, int64_t words, Word* panel) {
    dispatch([=](auto bytes) INLINED {
        constexpr int PANEL = decltype(bytes)::value / 2;
        for (int first = 0; first < PANEL; first += 8)
            for (int64_t d = 0; d < words + 2; d++)
                UNROLLED for (int k = first; k < first + 8; k++)
                    panel[d * PANEL + k] = rows[k * (words + 2) + d];
        for (int k = count; k < PANEL; k++) ((float*)panel)[(words + 1) * PANEL + k] = INFINITY;
    });
}

struct Batch {
    const Word *panels, *queries;
    const int32_t *point_ids, *asking;
    int64_t n_panels, n_asking, words;
    float* scores;
    int32_t* ids;
    int keep;
};

// The score |x|^2 / 2 - q.x of each point of a panel, for each query of a group.
template <int B, bool quantized, class Sums>
static INLINE void score_panel(const Word* panel, const Word* const* query, int64_t words,
                               Floats<B> (&scores)[GROUP][2]) {
    typedef float __attribute__((may_alias)) Float;
    const Floats<B>* tail = (const Floats<B>*)panel + 2 * words;
    if constexpr (quantized) {
        Ints<B> sums[GROUP][2] = {};
        _Pragma("GCC unroll 4") for (int64_t d = 0; d < words; d++) {
            const Ints<B> low = ((const Ints<B>*)panel)[2 * d];
            const Ints<B> high = ((const Ints<B>*)panel)[2 * d + 1];
            UNROLLED for (int g = 0; g < GROUP; g++) {
                Sums::add_pairs(sums[g][0], low, query[g][d]);
                Sums::add_pairs(sums[g][1], high, query[g][d]);
            }
        }
        UNROLLED for (int g = 0; g < GROUP; g++)
            UNROLLED for (int k = 0; k < 2; k++) {
                Floats<B> product;
                convert_lanes(sums[g][k], product);
                scores[g][k] = tail[2 + k] - product * tail[k] * ((const Float*)query[g])[words];
            }
    } else {
        UNROLLED for (int g = 0; g < GROUP; g++) scores[g][0] = tail[2], scores[g][1] = tail[3];
        int64_t d = 0;
#ifdef __aarch64__
        // NEON multiplies by any one lane of a register, so one load of a query serves four words.
        for (; d + 4 <= words; d += 4) {
            const Floats<B>* points = (const Floats<B>*)panel + 2 * d;
            UNROLLED for (int g = 0; g < GROUP; g++) {
                const Floats<B> four = *(const Floats<B>*)(query[g] + d);
                UNROLLED for (int k = 0; k < 2; k++) subtract_products(scores[g][k], points + k, four);
            }
        }
#endif
        _Pragma("GCC unroll 2") for (; d < words; d++) {
            const Floats<B> low = ((const Floats<B>*)panel)[2 * d];
            const Floats<B> high = ((const Floats<B>*)panel)[2 * d + 1];
            UNROLLED for (int g = 0; g < GROUP; g++) {
                scores[g][0] -= low * ((const Float*)query[g])[d];
                scores[g][1] -= high * ((const Float*)query[g])[d];
            }
        }
    }
}

template <int B, bool quantized, class Sums = Lanes<B>> static INLINE void scan_as(const Batch b) {
    constexpr int PANEL = B / 2, SHARING = B == 64 ? 2 : 3;
    const int64_t stride = b.words + 2;
    for (int64_t first = 0; first < b.n_asking; first += GROUP) {
        const int count = std::min<int64_t>(GROUP, b.n_asking - first);
        const Word* query[GROUP];
        int64_t list[GROUP];
        for (int g = 0; g < GROUP; g++) {
            const int64_t q = b.asking[first + (g < count ? g : 0)];
            query[g] = b.queries + q * stride, list[g] = q * b.keep;
            const int64_t next = b.asking[std::min(first + GROUP + g, b.n_asking - 1)];
            for (int64_t at = 0; at < std::min<int64_t>(stride, 80); at += 16)
                __builtin_prefetch(b.queries + next * stride + at);
            __builtin_prefetch(b.scores + (next + 1) * b.keep - 1);
        }
        for (int64_t p = 0; p < b.n_panels; p++) {
            Floats<B> scores[GROUP][2];
            score_panel<B, quantized, Sums>(b.panels + p * stride * PANEL, query, b.words, scores);
            // Queries share words of hits, so that fewer loops end unpredictably.
            float tile[GROUP * PANEL];
            uint64_t hits[GROUP / SHARING] = {};
            UNROLLED for (int g = 0; g < GROUP; g++) {
                const float worst = g < count ? b.scores[list[g] + b.keep - 1] : -INFINITY;
                UNROLLED for (int k = 0; k < 2; k++) {
                    const int at = g * PANEL + k * PANEL / 2;
                    *(Floats<B>*)(tile + at) = scores[g][k];
                    hits[g / SHARING] |= (uint64_t)Lanes<B>::below(scores[g][k], worst)
                                         << at % (SHARING * PANEL);
                }
            }
            UNROLLED for (int word = 0; word < GROUP / SHARING; word++)
                for (uint64_t left = hits[word]; left; left &= left - 1) {
                    const unsigned at = word * SHARING * PANEL + __builtin_ctzll(left);
                    Lanes<B>::insert(b.scores + list[at / PANEL], b.ids + list[at / PANEL], b.keep,
                                     tile[at], b.point_ids[p * PANEL + at % PANEL]);
                }
        }
    }
}

// Offers packed points to the lists of the queries that are asking.
static inline void scan_panels(const Batch batch, bool quantized) {
    dispatch([=](auto bytes) INLINED {
        constexpr int B = decltype(bytes)::value;
        if (quantized && B == 64 && has_vnni) scan_as<B, (B > 16), VnniLanes<B>>(batch);
        else if (quantized) scan_as<B, (B > 16)>(batch);
        else scan_as<B, false>(batch);
    });
}
