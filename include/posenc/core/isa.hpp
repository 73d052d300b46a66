// Keeps code for different instruction sets apart, so that files built with different -march flags link together.
//
// Whatever depends on the packet width lives in `inline namespace POSENC_ISA`. Public classes hold no packet and no
// Eigen storage; a member of theirs that calls a kernel carries POSENC_ISA_TAG, which gives each file its own copy.
#pragma once

#include <Eigen/Core>

#include "standard.hpp"

#if defined(EIGEN_VECTORIZE_AVX512DQ)
#define POSENC_ISA_BASE avx512dq
#elif defined(EIGEN_VECTORIZE_AVX512)
#define POSENC_ISA_BASE avx512
#elif defined(EIGEN_VECTORIZE_AVX2)
#define POSENC_ISA_BASE avx2
#elif defined(EIGEN_VECTORIZE_AVX)
#define POSENC_ISA_BASE avx
#elif defined(EIGEN_VECTORIZE_SSE4_1)
#define POSENC_ISA_BASE sse4
#elif defined(EIGEN_VECTORIZE_SSE2)
#define POSENC_ISA_BASE sse2
#elif defined(EIGEN_VECTORIZE_NEON)
#define POSENC_ISA_BASE neon
#elif defined(EIGEN_VECTORIZE)
#define POSENC_ISA_BASE simd
#else
#define POSENC_ISA_BASE scalar
#endif

// MSVC has no macro or switch for either extension: /arch:AVX2 allows both. clang-cl defines the usual macros.
#if defined(_MSC_VER) && !defined(__clang__) && defined(__AVX2__)
#define POSENC_HAS_FMA
#define POSENC_HAS_F16C
#else
#if defined(__FMA__)
#define POSENC_HAS_FMA
#endif
#if defined(__F16C__)
#define POSENC_HAS_F16C
#endif
#endif

#if defined(POSENC_HAS_FMA) && defined(POSENC_HAS_F16C)
#define POSENC_ISA_EXTRAS _fma_f16c
#elif defined(POSENC_HAS_FMA)
#define POSENC_ISA_EXTRAS _fma
#elif defined(POSENC_HAS_F16C)
#define POSENC_ISA_EXTRAS _f16c
#else
#define POSENC_ISA_EXTRAS _plain
#endif

#define POSENC_PASTE_TOKENS(a, b) a##b
#define POSENC_PASTE(a, b) POSENC_PASTE_TOKENS(a, b)
#define POSENC_QUOTE_TOKENS(a) #a
#define POSENC_QUOTE(a) POSENC_QUOTE_TOKENS(a)
#define POSENC_ISA POSENC_PASTE(POSENC_ISA_BASE, POSENC_ISA_EXTRAS)

#if defined(__GNUC__)
#define POSENC_INLINE [[gnu::always_inline]] inline
#else
#define POSENC_INLINE inline
#endif

// nvcc warns of these. Eigen is scalar under it, and the lack of a tag keeps its members apart from all others.
#if defined(__GNUC__) && !defined(__NVCC__)
#define POSENC_ISA_TAG [[gnu::abi_tag(POSENC_QUOTE(POSENC_ISA))]]
#define POSENC_UNROLL _Pragma("GCC unroll 24")  // a register tile stays in registers at -O2 only when unrolled
#define POSENC_UNROLL_BY_4 _Pragma("GCC unroll 4")
#else
#define POSENC_ISA_TAG
#define POSENC_UNROLL
#define POSENC_UNROLL_BY_4
#endif

// g++ 12 takes its own AVX-512 intrinsics for reads of uninitialised values, wherever they are inlined.
#if defined(EIGEN_VECTORIZE_AVX512) && defined(__GNUC__) && !defined(__clang__) && __GNUC__ == 12
#define POSENC_BEGIN_INTRINSICS                                                        \
  _Pragma("GCC diagnostic push") _Pragma("GCC diagnostic ignored \"-Wuninitialized\"") \
      _Pragma("GCC diagnostic ignored \"-Wmaybe-uninitialized\"")
#define POSENC_END_INTRINSICS _Pragma("GCC diagnostic pop")
#else
#define POSENC_BEGIN_INTRINSICS
#define POSENC_END_INTRINSICS
#endif
