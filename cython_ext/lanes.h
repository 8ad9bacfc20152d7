// The few steps of the scan that portable vectors cannot express, for each width of register.
// Vectors go by reference: how one goes by value depends on the processor compiled for.
#pragma once
#include "simd.h"

template <int B> using Floats = typename Simd<float, B>::vector;
template <int B> using Ints = typename Simd<int32_t, B>::vector;

// below: a bit for each lane under the bar.
// add_pairs: sum += the dot product of each lane's two int16 with those of `pair`.
// insert: into an ascending list of `keep` slots, a multiple of 8, whose last slot drops out.
template <int B> struct Lanes {
    static INLINE uint32_t below(const Floats<B>& scores, float bar) {
        uint32_t bits = 0;
        UNROLLED for (int k = 0; k < B / 4; k++) bits |= uint32_t(scores[k] < bar) << k;
        return bits;
    }
    static INLINE void insert(float* scores, int32_t* ids, int keep, float score, int32_t id) {
        if (!(score < scores[--keep])) return;
        for (; keep > 0 && scores[keep - 1] > score; keep--)
            scores[keep] = scores[keep - 1], ids[keep] = ids[keep - 1];
        scores[keep] = score, ids[keep] = id;
    }
};

// The same sums in one instruction, where the processor has it.
template <int B> struct VnniLanes : Lanes<B> {};

#ifdef __x86_64__
template <> struct Lanes<32> {
    WITH_AVX2 static uint32_t below(const Floats<32>& scores, float bar) {
        return _mm256_movemask_ps(_mm256_cmp_ps(scores, _mm256_set1_ps(bar), _CMP_LT_OQ));
    }
    WITH_AVX2 static void add_pairs(Ints<32>& sum, const Ints<32>& pairs, int32_t pair) {
        sum += (Ints<32>)_mm256_madd_epi16((__m256i)pairs, _mm256_set1_epi32(pair));
    }
    WITH_AVX2 static void insert(float* scores, int32_t* ids, int keep, float score, int32_t id) {
        const __m256i turn = _mm256_setr_epi32(7, 0, 1, 2, 3, 4, 5, 6);
        const __m256 offer = _mm256_set1_ps(score);
        const __m256 offer_id = _mm256_castsi256_ps(_mm256_set1_epi32(id));
        __m256 carry = offer, carry_id = offer_id;
        for (int at = 0; at < keep; at += 8) {
            float* const id_at = (float*)(ids + at);
            const __m256 here = _mm256_loadu_ps(scores + at), here_id = _mm256_loadu_ps(id_at);
            const __m256 turned = _mm256_permutevar8x32_ps(here, turn);
            const __m256 turned_id = _mm256_permutevar8x32_ps(here_id, turn);
            const __m256 before = _mm256_blend_ps(turned, carry, 1);
            const __m256 entering_id =
                _mm256_blendv_ps(offer_id, _mm256_blend_ps(turned_id, carry_id, 1),
                                 _mm256_cmp_ps(before, offer, _CMP_GT_OQ));
            const __m256 leaves = _mm256_cmp_ps(here, offer, _CMP_GT_OQ);
            _mm256_storeu_ps(scores + at, _mm256_min_ps(here, _mm256_max_ps(before, offer)));
            _mm256_storeu_ps(id_at, _mm256_blendv_ps(here_id, entering_id, leaves));
            carry = turned, carry_id = turned_id;
        }
    }
};

template <> struct Lanes<64> {
    WITH_AVX512 static uint32_t below(const Floats<64>& scores, float bar) {
        return _mm512_cmp_ps_mask(scores, _mm512_set1_ps(bar), _CMP_LT_OQ);
    }
    WITH_AVX512 static void add_pairs(Ints<64>& sum, const Ints<64>& pairs, int32_t pair) {
        // GCC copies every sum twice a step with an intrinsic, and stores it without `held`.
        auto held = sum;
        asm("vpaddd %1, %0, %0"
            : "+v"(held)
            : "v"(_mm512_madd_epi16((__m512i)pairs, _mm512_set1_epi32(pair))));
        sum = held;
    }
    WITH_AVX512 static void insert(float* scores, int32_t* ids, int keep, float score, int32_t id) {
        if (keep % 16) return Lanes<32>::insert(scores, ids, keep, score, id);
        const __m512 offer = _mm512_set1_ps(score);
        const __m512i offer_id = _mm512_set1_epi32(id);
        __m512i carry = (__m512i)offer, carry_id = offer_id;
        for (int at = 0; at < keep; at += 16) {
            const __m512 here = _mm512_loadu_ps(scores + at);
            const __m512i here_id = _mm512_loadu_si512(ids + at);
            const __m512 before = (__m512)_mm512_alignr_epi32((__m512i)here, carry, 15);
            const __m512i entering_id = _mm512_mask_alignr_epi32(
                offer_id, _mm512_cmp_ps_mask(before, offer, _CMP_GT_OQ), here_id, carry_id, 15);
            const __mmask16 leaves = _mm512_cmp_ps_mask(here, offer, _CMP_GT_OQ);
            _mm512_storeu_ps(scores + at, _mm512_mask_max_ps(here, leaves, before, offer));
            _mm512_storeu_si512(ids + at, _mm512_mask_mov_epi32(here_id, leaves, entering_id));
            carry = (__m512i)here, carry_id = here_id;
        }
    }
};

template <> struct VnniLanes<64> {
    WITH_AVX512 static void add_pairs(Ints<64>& sum, const Ints<64>& pairs, int32_t pair) {
        auto held = sum;
        asm("vpdpwssd %2, %1, %0" : "+v"(held) : "v"(pairs), "v"(_mm512_set1_epi32(pair)));
        sum = held;
    }
};
#elif defined(__aarch64__)
// NEON has no instruction that gathers a bit from each lane.
static INLINE uint32_t bits_of(uint32x4_t mask) { return vaddvq_u32(mask & uint32x4_t{1, 2, 4, 8}); }

// sum -= points[0], [2], [4] and [6], each times its lane of `four`. GCC would first copy each lane
// into a register of its own.
static INLINE void subtract_products(Floats<16>& sum, const Floats<16>* points, const Floats<16>& four) {
    auto held = sum;
#define STEP(lane) asm("fmls %0.4s, %1.4s, %2.s[" #lane "]" : "+w"(held) : "w"(points[2 * lane]), "w"(four));
    STEP(0) STEP(1) STEP(2) STEP(3)
#undef STEP
    sum = held;
}

template <> struct Lanes<16> {
    static INLINE uint32_t below(const Floats<16>& scores, float bar) {
        return bits_of(vcltq_f32(scores, vdupq_n_f32(bar)));
    }
    static INLINE void insert(float* scores, int32_t* ids, int keep, float score, int32_t id) {
        const float32x4_t offer = vdupq_n_f32(score);
        const int32x4_t offer_id = vdupq_n_s32(id);
        float32x4_t carry = offer;
        int32x4_t carry_id = offer_id;
        for (int at = 0; at < keep; at += 4) {
            const float32x4_t here = vld1q_f32(scores + at), before = vextq_f32(carry, here, 3);
            const int32x4_t here_id = vld1q_s32(ids + at);
            const int32x4_t entering_id =
                vbslq_s32(vcgtq_f32(before, offer), vextq_s32(carry_id, here_id, 3), offer_id);
            vst1q_f32(scores + at, vminq_f32(here, vmaxq_f32(before, offer)));
            vst1q_s32(ids + at, vbslq_s32(vcgtq_f32(here, offer), entering_id, here_id));
            carry = here, carry_id = here_id;
        }
    }
};
#endif
