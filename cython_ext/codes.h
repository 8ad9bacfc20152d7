// Rows as one byte a column, and the steps on them that differ with the width of the registers.
//
// A code is some words of four signed bytes, followed by a Tail. The row is `step` times the bytes.
// The first two bytes of all words form one half of the row, and the last two the other. Each half
// has a squared length of at most 32767, so by Cauchy-Schwarz the dot product of two halves fits
// in 16 bits. It can then be summed in 16 bits throughout, however the partial sums wrap around.
#pragma once
#include "lanes.h"

struct __attribute__((may_alias)) Tail {
    int16_t sum[2];  // of the bytes of each half, with which CODE_LIMIT is cancelled
    float step, squared_length;
};
static const int tail_words = sizeof(Tail) / 4;

// x86 multiplies unsigned by signed bytes, and saturates the sum of two products. One side is made
// unsigned by adding this limit, and 90 is the largest for which 2 * (2 * 90) * 90 < 32768.
static const int CODE_LIMIT = 90;
static const int HALF_LIMIT = 32767;

// Codes are transposed four words at a time, so they have at least four.
static inline int64_t words_in_code(int64_t m) { return std::max<int64_t>(4, (m + 3) / 4); }

// Rounds up to four significant bits. Two such steps times a dot product of 16 bits are exact in
// float32, so a distance has the same bits from either end, and with or without fused multiply-add.
static INLINE float round_step(float step) {
    uint32_t bits;
    std::memcpy(&bits, &step, 4);
    bits = (bits + 0xfffff) & ~0xfffffu;
    std::memcpy(&step, &bits, 4);
    return step;
}

// Encodes 4 * words values, with the finest step that keeps to both limits. False if one is NaN or
// so large that a squared distance could overflow.
CLONED bool encode_code(const float* __restrict row, int64_t words, int32_t* __restrict code) {
    int8_t* bytes = (int8_t*)code;
    int32_t largest_bits = 0;
    for (int64_t d = 0; d < 4 * words; d++) {
        int32_t bits;
        std::memcpy(&bits, row + d, 4);
        largest_bits = std::max(largest_bits, bits & 0x7fffffff);
    }
    float largest;
    std::memcpy(&largest, &largest_bits, 4);
    if (!(largest <= 1e16f)) return false;
    // The floor keeps the square of a step a normal number.
    float step = round_step(std::max(largest / CODE_LIMIT, 1e-15f));
    for (;;) {
        // Adding 1.5 x 2^23 rounds to an integer, and leaves it in the low bits. Unlike a product,
        // a quotient cannot be fused with the addition, so all processors round alike.
        for (int64_t d = 0; d < 4 * words; d++) {
            const float rounded = row[d] / step + 12582912.f;
            int32_t bits;
            std::memcpy(&bits, &rounded, 4);
            bytes[d] = (int8_t)bits;
        }
        int32_t low_sum = 0, high_sum = 0, low_squares = 0, high_squares = 0;
        for (int64_t w = 0; w < words; w++) {
            const uint32_t word = code[w];
            const int32_t a = (int32_t)(word << 24) >> 24, b = (int32_t)(word << 16) >> 24;
            const int32_t c = (int32_t)(word << 8) >> 24, d = (int32_t)word >> 24;
            low_sum += a + b, low_squares += a * a + b * b;
            high_sum += c + d, high_squares += c * c + d * d;
        }
        const int32_t longer = std::max(low_squares, high_squares);
        if (longer <= HALF_LIMIT) {
            const Tail tail = {{int16_t(low_sum), int16_t(high_sum)}, step,
                               step * step * (low_squares + high_squares)};
            std::memcpy(code + words, &tail, sizeof tail);
            return true;
        }
        step = round_step(step * std::sqrt(float(longer) / HALF_LIMIT));
    }
}

// sums += the row that a code stands for.
CLONED void add_decoded(const int32_t* __restrict code, int64_t words, float* __restrict sums) {
    const float step = ((const Tail*)(code + words))->step;
    for (int64_t d = 0; d < 4 * words; d++) sums[d] += step * ((const int8_t*)code)[d];
}

// A key orders a list by distance and then by row. It holds the bits of a float32 squared distance,
// the row, and last a bit that says the entry is new. Keys compare alike as integers and as doubles.
typedef uint64_t Key;
// An infinite distance, to the row -1, which is not new.
static const Key empty_key = 0x7f800000fffffffe;

static INLINE Key make_key(float distance, int32_t row) {
    // Rounding can leave a distance below zero, and a key must be a normal, positive double.
    constexpr int32_t LEAST = 0x00800000;
    int32_t bits;
    std::memcpy(&bits, &distance, 4);
    return Key(std::max(bits, LEAST)) << 32 | uint32_t(row) << 1 | 1;
}

static INLINE float distance_in(Key key) {
    const uint32_t bits = key >> 32;
    float distance;
    std::memcpy(&distance, &bits, 4);
    return distance;
}

template <int B> using Halves = typename Simd<uint16_t, B>::vector;
template <int B> using Words = typename Simd<int32_t, B>::vector;
template <int B> using Distances = typename Simd<float, B>::vector;

// spread: one value in every lane. GCC would build a wide register from narrow stores, and stall.
// transpose: words [at, at + 4) of B / 4 codes, as four registers of unsigned bytes.
// start: the sums to begin with, from the first word of a guest's Tail.
// add_products: sums += the products of each lane's unsigned bytes with the signed ones of `word`.
// total: each lane's dot product, from its sums.
// at_most: a bit for each lane that is not above its bar.
// holds: whether a list of `keep` keys, a multiple of 8, has this one, as new or as old.
// insert: into an ascending list, whose last key drops out, unless the key `is_held`. A branch on
// that would often be mispredicted. Returns the distance that is now last, from a register, since
// loading it back would wait for the store.
template <int B> struct CodeLanes {
    static INLINE void spread(int32_t value, Words<B>& out) { out = Words<B>{} + value; }
    static INLINE void spread(float value, Distances<B>& out) { out = value - Distances<B>{}; }
    static INLINE void transpose(const int32_t* const* codes, int64_t at, Words<B>* out) {
        typedef typename Simd<uint8_t, B>::vector Unsigned;
        for (int w = 0; w < 4; w++) {
            Words<B> column;
            for (int k = 0; k < B / 4; k++) column[k] = codes[k][at + w];
            out[w] = (Words<B>)((Unsigned)column + CODE_LIMIT);
        }
    }
    static INLINE void start(int32_t byte_sums, Halves<B>& out) {
        out = (Halves<B>)(Words<B>{} + byte_sums) * uint16_t(-CODE_LIMIT);
    }
    static INLINE void add_products(Halves<B>& sums, const Words<B>& panel, int32_t word) {
        typedef typename Simd<int16_t, B>::vector Signed;
        const Halves<B> ours = (Halves<B>)panel, theirs = (Halves<B>)(Words<B>{} + word);
        sums += (ours & 255) * (Halves<B>)((Signed)(theirs << 8) >> 8) +
                (ours >> 8) * (Halves<B>)((Signed)theirs >> 8);
    }
    static INLINE void total(const Halves<B>& sums, Words<B>& out) {
        typedef typename Simd<uint32_t, B>::vector Unsigned;
        out = ((Words<B>)((Unsigned)sums << 16) >> 16) + ((Words<B>)sums >> 16);
    }
    static INLINE uint32_t at_most(const Distances<B>& values, const Distances<B>& bars) {
        uint32_t bits = 0;
        UNROLLED for (int k = 0; k < B / 4; k++) bits |= uint32_t(values[k] <= bars[k]) << k;
        return bits;
    }
    static INLINE bool holds(const Key* list, int keep, Key key) {
        return std::any_of(list, list + keep, [=](Key held) { return (held | 1) == key; });
    }
    static INLINE float insert(Key* list, int keep, Key key, bool is_held) {
        int at = keep - 1;
        if (!is_held && key < list[at]) {
            for (; at > 0 && list[at - 1] > key; at--) list[at] = list[at - 1];
            list[at] = key;
        }
        return distance_in(list[keep - 1]);
    }
};

// The same dot products in half the instructions, where the processor has VNNI.
template <int B> struct VnniCodeLanes : CodeLanes<B> {};

#ifdef __x86_64__
#define QUAD(k) _mm_loadu_si128((const __m128i*)(codes[k] + at))
// Transposes the 4 x 4 words in each 16 bytes of four registers. `mm` is the intrinsics' prefix.
#define TRANSPOSE_QUADS(mm, B, rows, out)                                                       \
    UNROLLED for (auto& row : rows) row = mm##_add_epi8(row, mm##_set1_epi8(CODE_LIMIT));       \
    const auto a = mm##_unpacklo_epi32(rows[0], rows[1]), b = mm##_unpacklo_epi32(rows[2], rows[3]); \
    const auto c = mm##_unpackhi_epi32(rows[0], rows[1]), d = mm##_unpackhi_epi32(rows[2], rows[3]); \
    out[0] = (Words<B>)mm##_unpacklo_epi64(a, b), out[1] = (Words<B>)mm##_unpackhi_epi64(a, b); \
    out[2] = (Words<B>)mm##_unpacklo_epi64(c, d), out[3] = (Words<B>)mm##_unpackhi_epi64(c, d);

template <> struct CodeLanes<32> {
    WITH_AVX2 static void spread(int32_t value, Words<32>& out) {
        out = (Words<32>)_mm256_set1_epi32(value);
    }
    WITH_AVX2 static void spread(float value, Distances<32>& out) { out = _mm256_set1_ps(value); }
    WITH_AVX2 static void transpose(const int32_t* const* codes, int64_t at, Words<32>* out) {
        __m256i rows[4];
        UNROLLED for (int k = 0; k < 4; k++) rows[k] = _mm256_set_m128i(QUAD(k + 4), QUAD(k));
        TRANSPOSE_QUADS(_mm256, 32, rows, out)
    }
    WITH_AVX2 static void start(int32_t byte_sums, Halves<32>& out) {
        out = (Halves<32>)_mm256_set1_epi32(byte_sums) * uint16_t(-CODE_LIMIT);
    }
    WITH_AVX2 static void add_products(Halves<32>& sums, const Words<32>& panel, int32_t word) {
        // Left to itself, GCC copies every sum once a step.
        auto held = sums;
        asm("vpaddw %1, %0, %0"
            : "+x"(held)
            : "x"(_mm256_maddubs_epi16((__m256i)panel, _mm256_set1_epi32(word))));
        sums = held;
    }
    WITH_AVX2 static void total(const Halves<32>& sums, Words<32>& out) {
        out = (Words<32>)_mm256_madd_epi16((__m256i)sums, _mm256_set1_epi16(1));
    }
    WITH_AVX2 static uint32_t at_most(const Distances<32>& values, const Distances<32>& bars) {
        return _mm256_movemask_ps(_mm256_cmp_ps(values, bars, _CMP_LE_OQ));
    }
    WITH_AVX2 static bool holds(const Key* list, int keep, Key key) {
        typedef Simd<Key, 32>::vector Keys;
        Keys same = {};
        for (int at = 0; at < keep; at += 4) same |= (Keys)((*(const Keys*)(list + at) | 1) == key);
        return _mm256_movemask_pd((__m256d)same);
    }
    WITH_AVX2 static float insert(Key* list, int keep, Key key, bool is_held) {
        key ^= -Key(is_held) & (key ^ empty_key);
        const __m256d offer = _mm256_castsi256_pd(_mm256_set1_epi64x(key));
        __m256d carry = offer, kept = offer;
        for (int at = 0; at < keep; at += 4) {
            const __m256d here = _mm256_loadu_pd((const double*)(list + at));
            const __m256d turned = _mm256_permute4x64_pd(here, _MM_SHUFFLE(2, 1, 0, 3));
            const __m256d entering = _mm256_max_pd(_mm256_blend_pd(turned, carry, 1), offer);
            _mm256_storeu_pd((double*)(list + at), kept = _mm256_min_pd(here, entering));
            carry = turned;
        }
        return ((__m256)kept)[7];
    }
};

template <> struct CodeLanes<64> {
    WITH_AVX512 static void spread(int32_t value, Words<64>& out) {
        out = (Words<64>)_mm512_set1_epi32(value);
    }
    WITH_AVX512 static void spread(float value, Distances<64>& out) {
        out = _mm512_set1_ps(value);
    }
    WITH_AVX512 static void transpose(const int32_t* const* codes, int64_t at, Words<64>* out) {
        __m512i rows[4];
        UNROLLED for (int k = 0; k < 4; k++) {
            rows[k] = _mm512_inserti32x4(_mm512_castsi128_si512(QUAD(k)), QUAD(k + 4), 1);
            rows[k] = _mm512_inserti32x4(rows[k], QUAD(k + 8), 2);
            rows[k] = _mm512_inserti32x4(rows[k], QUAD(k + 12), 3);
        }
        TRANSPOSE_QUADS(_mm512, 64, rows, out)
    }
    WITH_AVX512 static void start(int32_t byte_sums, Halves<64>& out) {
        out = (Halves<64>)_mm512_set1_epi32(byte_sums) * uint16_t(-CODE_LIMIT);
    }
    WITH_AVX512 static void add_products(Halves<64>& sums, const Words<64>& panel, int32_t word) {
        auto held = sums;
        asm("vpaddw %1, %0, %0"
            : "+v"(held)
            : "v"(_mm512_maddubs_epi16((__m512i)panel, _mm512_set1_epi32(word))));
        sums = held;
    }
    WITH_AVX512 static void total(const Halves<64>& sums, Words<64>& out) {
        out = (Words<64>)_mm512_madd_epi16((__m512i)sums, _mm512_set1_epi16(1));
    }
    WITH_AVX512 static uint32_t at_most(const Distances<64>& values,
                                              const Distances<64>& bars) {
        return _mm512_cmp_ps_mask(values, bars, _CMP_LE_OQ);
    }
    WITH_AVX512 static bool holds(const Key* list, int keep, Key key) {
        const __m512i offer = _mm512_set1_epi64(key), flag = _mm512_set1_epi64(1);
        unsigned same = 0;
        for (int at = 0; at < keep; at += 8)
            same |= _mm512_cmpeq_epi64_mask(_mm512_loadu_si512(list + at) | flag, offer);
        return same;
    }
    WITH_AVX512 static float insert(Key* list, int keep, Key key, bool is_held) {
        const __m512i offer = _mm512_set1_epi64(key);
        const __mmask8 changes = is_held - 1;
        __m512i carry = offer;
        __m512d kept = (__m512d)offer;
        for (int at = 0; at < keep; at += 8) {
            const __m512i here = _mm512_loadu_si512(list + at);
            const __m512d before = (__m512d)_mm512_alignr_epi64(here, carry, 7);
            const __m512d entering = _mm512_max_pd(before, (__m512d)offer);
            kept = _mm512_mask_min_pd((__m512d)here, changes, (__m512d)here, entering);
            _mm512_storeu_pd(list + at, kept);
            carry = here;
        }
        return ((__m512)_mm512_alignr_epi32((__m512i)kept, (__m512i)kept, 15))[0];
    }
};

template <> struct VnniCodeLanes<64> {
    // VNNI sums all four products in 32 bits, so here a lane holds one sum instead of two.
    WITH_AVX512 static void start(int32_t byte_sums, Halves<64>& out) {
        out = (Halves<64>)_mm512_madd_epi16(_mm512_set1_epi32(byte_sums), _mm512_set1_epi16(-CODE_LIMIT));
    }
    WITH_AVX512 static void add_products(Halves<64>& sums, const Words<64>& panel, int32_t word) {
        auto held = sums;
        asm("vpdpbusd %2, %1, %0" : "+v"(held) : "v"(panel), "v"(_mm512_set1_epi32(word)));
        sums = held;
    }
    WITH_AVX512 static void total(const Halves<64>& sums, Words<64>& out) {
        out = (Words<64>)sums;
    }
};
#undef QUAD
#undef TRANSPOSE_QUADS
#elif defined(__aarch64__)
// NEON multiplies signed by signed bytes, so its panels stay signed, and a lane holds one sum.
template <> struct CodeLanes<16> {
    static INLINE void spread(float value, Distances<16>& out) { out = vdupq_n_f32(value); }
    static INLINE void transpose(const int32_t* const* codes, int64_t at, Words<16>* out) {
        int32x4x4_t rows;
        UNROLLED for (int k = 0; k < 4; k++) rows.val[k] = vld1q_s32(codes[k] + at);
        vst4q_s32((int32_t*)out, rows);
    }
    static INLINE void start(int32_t, Halves<16>& out) { out = Halves<16>{}; }
    static INLINE void add_products(Halves<16>& sums, const Words<16>& panel, int32_t word) {
        const int8x16_t ours = (int8x16_t)panel, theirs = (int8x16_t)vdupq_n_s32(word);
        const int16x8_t low = vmull_s8(vget_low_s8(ours), vget_low_s8(theirs));
        // With an intrinsic, GCC copies every sum twice a step.
        auto held = sums;
        asm("sadalp %0.4s, %1.8h" : "+w"(held) : "w"(vpaddq_s16(low, vmull_high_s8(ours, theirs))));
        sums = held;
    }
    static INLINE void total(const Halves<16>& sums, Words<16>& out) { out = (Words<16>)sums; }
    static INLINE uint32_t at_most(const Distances<16>& values, const Distances<16>& bars) {
        return bits_of(vcleq_f32(values, bars));
    }
    static INLINE bool holds(const Key* list, int keep, Key key) {
        uint64x2_t same = {};
        for (int at = 0; at < keep; at += 2) same |= vceqq_u64(vld1q_u64(list + at) | 1, vdupq_n_u64(key));
        return vmaxvq_u32((uint32x4_t)same);
    }
    static INLINE float insert(Key* list, int keep, Key key, bool is_held) {
        const float64x2_t offer = (float64x2_t)vdupq_n_u64(is_held ? empty_key : key);
        float64x2_t carry = offer, kept = offer;
        for (int at = 0; at < keep; at += 2) {
            const float64x2_t here = (float64x2_t)vld1q_u64(list + at);
            kept = vminq_f64(here, vmaxq_f64(vextq_f64(carry, here, 1), offer));
            vst1q_u64(list + at, (uint64x2_t)kept);
            carry = here;
        }
        return ((float32x4_t)kept)[3];
    }
};

// SDOT is written by hand, so that the compiler uses nothing else that older processors lack. The
// assembler must then be told to accept it, beside all that it may have accepted before.
#ifdef __ARM_FEATURE_DOTPROD
#define SDOT "sdot"
#else
#define SDOT ".arch armv8.2-a+dotprod+fp16+rcpc+crypto+sve\n sdot"
#endif
// `add_products`, with one of the words of a register.
template <int lane>
static INLINE void add_sdot(Halves<16>& sums, const Words<16>& panel, const Words<16>& words) {
    auto held = sums;
    asm(SDOT " %0.4s, %1.16b, %2.4b[%3]" : "+w"(held) : "w"(panel), "w"(words), "i"(lane));
    sums = held;
}
#undef SDOT

// `add_products` for all the words of a panel and of each guest, if the processor `has_sdot`.
template <int n_guests>
static INLINE void add_all_by_sdot(Halves<16>* sums, const Words<16>* panel,
                                   const int32_t* const* guests, int64_t words) {
    int64_t w = 0;
    for (; w + 4 <= words; w += 4)
        UNROLLED for (int t = 0; t < n_guests; t++) {
            const Words<16> four = vld1q_s32(guests[t] + w);
            add_sdot<0>(sums[t], panel[w], four), add_sdot<1>(sums[t], panel[w + 1], four);
            add_sdot<2>(sums[t], panel[w + 2], four), add_sdot<3>(sums[t], panel[w + 3], four);
        }
    for (; w < words; w++)
        UNROLLED for (int t = 0; t < n_guests; t++) add_sdot<0>(sums[t], panel[w], vdupq_n_s32(guests[t][w]));
}
#endif
