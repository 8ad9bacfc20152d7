// Portable vector types, and the attribute that compiles a hot loop once per processor family.
#pragma once
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#ifdef __SSE2__
#include <xmmintrin.h>
#endif

// The body of a prange is not cloned, so each hot loop is a function over a block of rows.
#ifdef LABELGRAPH_CLONES
#define CLONED __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default"))) static
#else
#define CLONED static
#endif
// Only always_inline crosses into a clone.
#define INLINE __attribute__((always_inline)) inline
#define UNROLLED _Pragma("GCC unroll 16")

template <class T> struct Simd {
    typedef T vector __attribute__((vector_size(32), aligned(sizeof(T)), may_alias));
    static constexpr int lanes = 32 / sizeof(T);
};

// W adjacent values of one row, held in registers.
template <class T, int W> struct Pack {
    typedef typename Simd<T>::vector vector;
    static constexpr int lanes = Simd<T>::lanes, parts = W / lanes;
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
#ifdef __SSE2__
    unsigned saved;
    INLINE FlushSubnormals() : saved(__builtin_ia32_stmxcsr()) {
        __builtin_ia32_ldmxcsr(saved | _MM_FLUSH_ZERO_ON);
    }
    INLINE ~FlushSubnormals() { __builtin_ia32_ldmxcsr(saved); }
#endif
};

static inline const char* vector_instructions() {
#if defined(LABELGRAPH_CLONES)
    if (__builtin_cpu_supports("x86-64-v4")) return "AVX-512";
    if (__builtin_cpu_supports("x86-64-v3")) return "AVX2 and FMA";
    return "SSE2";
#elif defined(__AVX2__)
    return "AVX2";
#elif defined(__SSE2__)
    return "SSE2";
#elif defined(__ARM_NEON)
    return "NEON";
#else
    return "none";
#endif
}

#ifdef _OPENMP
static const bool has_openmp = true;
#else
static const bool has_openmp = false;
#endif
