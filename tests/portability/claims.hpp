// A configuration must be what its name claims. `run` defines POSENC_CLAIMS_<WORD> for each word of the name, and a
// word must be there exactly when it is true.
#pragma once

#include <Eigen/Core>

#if defined(__SANITIZE_THREAD__)
#define POSENC_HAS_TSAN
#elif defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define POSENC_HAS_TSAN
#endif
#endif

#if (defined(POSENC_CLAIMS_CLANG) || defined(POSENC_CLAIMS_CLANG14) || defined(POSENC_CLAIMS_CLANG20)) != \
    defined(__clang__)
#error "The compiler is not the one claimed."
#endif

#if (defined(POSENC_CLAIMS_GCC12) && __GNUC__ != 12) || (defined(POSENC_CLAIMS_GCC14) && __GNUC__ != 14) || \
    (defined(POSENC_CLAIMS_CLANG14) && __clang_major__ != 14) ||                                            \
    (defined(POSENC_CLAIMS_CLANG20) && __clang_major__ != 20)
#error "The compiler's version is not the one claimed."
#endif

#if defined(POSENC_CLAIMS_CLANG20) != defined(_LIBCPP_VERSION)
#error "The standard library is not the one claimed."
#endif

#if defined(POSENC_CLAIMS_CXX23) != (__cplusplus > 202002L)
#error "The standard is not the one claimed."
#endif

// Eigen 3.4 has a world version of 3 and a major version of 4.
#if defined(POSENC_CLAIMS_EIGEN3) != (EIGEN_MAJOR_VERSION == 4) || \
    defined(POSENC_CLAIMS_EIGEN5) != (EIGEN_MAJOR_VERSION == 5)
#error "Eigen's version is not the one claimed."
#endif

#if defined(POSENC_CLAIMS_SSE2) != (defined(EIGEN_VECTORIZE_SSE2) && !defined(EIGEN_VECTORIZE_SSE3)) ||   \
    defined(POSENC_CLAIMS_AVX2) != (defined(EIGEN_VECTORIZE_AVX2) && !defined(EIGEN_VECTORIZE_AVX512)) || \
    defined(POSENC_CLAIMS_AVX512) != defined(EIGEN_VECTORIZE_AVX512) ||                                   \
    defined(POSENC_CLAIMS_NEON) != (defined(EIGEN_VECTORIZE_NEON) && defined(__aarch64__))
#error "The instruction set is not the one claimed."
#endif

#if defined(POSENC_CLAIMS_OFAST) != defined(__FAST_MATH__)
#error "-Ofast is not as claimed."
#endif

#if defined(POSENC_CLAIMS_NOEXCEPT) == defined(__cpp_exceptions) || \
    defined(POSENC_CLAIMS_NOEXCEPT) == defined(__cpp_rtti)
#error "Exceptions and RTTI are not as claimed."
#endif

#if defined(POSENC_CLAIMS_TSAN) != defined(POSENC_HAS_TSAN)
#error "ThreadSanitizer is not as claimed."
#endif
