// Portable vector types, and the two ways in which a hot loop is compiled per processor family.
#pragma once
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#ifdef __x86_64__
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#ifdef __linux__
#include <sys/auxv.h>
#endif
#endif

// For a loop that is the same on every processor. The body of a prange is not cloned, so each hot
// loop is a function over a block of rows.
#ifdef LABELGRAPH_CLONES
#define CLONED __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default"))) static
#else
#define CLONED static
#endif
// Only always_inline crosses into code for another processor.
#define INLINED __attribute__((always_inline))
#define INLINE INLINED inline
#define UNROLLED _Pragma("GCC unroll 16")

// For a loop that depends on the registers' width: dispatch(work) calls work(Bytes<width>()).
template <int width> struct Bytes {
    static constexpr int value = width;
};

#ifdef __x86_64__
#define AVX2_FEATURES "avx2,fma,bmi,bmi2"
#define WITH_AVX2 __attribute__((target(AVX2_FEATURES)))
// VNNI is left out, so that the compiler never uses it. Its two instructions are written by hand.
#define WITH_AVX512 __attribute__((target(AVX2_FEATURES ",avx512f,avx512bw,avx512dq,avx512vl")))

// The cap lets one machine test the code of others: 128, 256, or 512bw for AVX-512 without VNNI.
static const char* vector_cap() {
    const char* cap = std::getenv("LABELGRAPH_VECTOR_BITS");
    return cap ? cap : "512";
}

static int widest_registers() {
    __builtin_cpu_init();
#define HAS(feature) __builtin_cpu_supports(feature)
    const bool avx2 = HAS("avx2") && HAS("fma") && HAS("bmi") && HAS("bmi2");
    const bool avx512 = HAS("avx512bw") && HAS("avx512dq") && HAS("avx512vl");
#undef HAS
    const int bits = std::atoi(vector_cap());
    return avx2 && avx512 && bits >= 512 ? 64 : avx2 && bits >= 256 ? 32 : 16;
}
static const int register_bytes = widest_registers();
static const bool has_vnni =
    register_bytes == 64 && __builtin_cpu_supports("avx512vnni") && std::strcmp(vector_cap(), "512bw");

#define FLAT template <class Work> __attribute__((flatten))
FLAT WITH_AVX2 static auto with_avx2(Work work) { return work(Bytes<32>()); }
FLAT WITH_AVX512 static auto with_avx512(Work work) { return work(Bytes<64>()); }
#undef FLAT

template <class Work> static inline auto dispatch(Work work) {
    if (register_bytes == 64) return with_avx512(work);
    return register_bytes == 32 ? with_avx2(work) : work(Bytes<16>());
}
#else
static const int register_bytes = 16;
static const bool has_vnni = false;

template <class Work> static inline auto dispatch(Work work) { return work(Bytes<16>()); }
#endif

// Whether NEON has SDOT, the dot product of bytes. Apple's compilers know that it does.
#ifdef __ARM_FEATURE_DOTPROD
static const bool has_sdot = true;
#elif defined(__aarch64__) && defined(HWCAP_ASIMDDP)
static const bool has_sdot = getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
#else
static const bool has_sdot = false;
#endif

template <class T, int bytes = 32> struct Simd {
    typedef T vector __attribute__((vector_size(bytes), aligned(sizeof(T)), may_alias));
    static constexpr int lanes = bytes / sizeof(T);
};

// Each lane of `from`, as the type of the lanes of `to`. GCC 8 lacks the builtin for it.
template <class From, class To> static INLINE void convert_lanes(const From& from, To& to) {
#if defined(__clang__) || __GNUC__ >= 9
    to = __builtin_convertvector(from, To);
#else
    UNROLLED for (size_t k = 0; k < sizeof to / sizeof to[0]; k++) to[k] = from[k];
#endif
}

// W adjacent values of one row, held in registers of at most B bytes.
template <class T, int W, int B> struct Pack {
    typedef Simd<T, std::min<int>(B, W * sizeof(T))> Register;
    typedef typename Register::vector vector;
    static constexpr int lanes = Register::lanes, parts = W / lanes;
    vector part[parts];

    static INLINE Pack load(const T* from) {
        Pack out;
        UNROLLED for (int k = 0; k < parts; k++) out.part[k] = *(const vector*)(from + k * lanes);
        return out;
    }
    INLINE void store(T* to) const {
        UNROLLED for (int k = 0; k < parts; k++) *(vector*)(to + k * lanes) = part[k];
    }
#define PACK_OPERATOR(op, Operand, value)                                      \
    INLINE Pack operator op(Operand other) const {                             \
        Pack out;                                                              \
        UNROLLED for (int k = 0; k < parts; k++) out.part[k] = part[k] op value; \
        return out;                                                            \
    }
    PACK_OPERATOR(+, const Pack&, other.part[k])
    PACK_OPERATOR(-, const Pack&, other.part[k])
    PACK_OPERATOR(*, const Pack&, other.part[k])
    PACK_OPERATOR(*, T, other)
#undef PACK_OPERATOR
};

// Scores decay through the subnormal range, where some processors are a hundred times slower.
struct FlushSubnormals {
#ifdef __x86_64__
    unsigned saved;
    INLINE FlushSubnormals() : saved(__builtin_ia32_stmxcsr()) {
        __builtin_ia32_ldmxcsr(saved | _MM_FLUSH_ZERO_ON);
    }
    INLINE ~FlushSubnormals() { __builtin_ia32_ldmxcsr(saved); }
#endif
};

static inline const char* vector_instructions() {
#if defined(__x86_64__)
    if (has_vnni) return "AVX-512 with VNNI";
    return register_bytes == 64 ? "AVX-512" : register_bytes == 32 ? "AVX2 and FMA" : "SSE2";
#elif defined(__ARM_NEON)
    return has_sdot ? "NEON with dot products" : "NEON";
#else
    return "none";
#endif
}

#ifdef _OPENMP
static const bool has_openmp = true;
#else
static const bool has_openmp = false;
#endif
