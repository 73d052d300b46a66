// Which instruction sets a file's compiler can build, and which of them this process uses.
#pragma once

#include <Eigen/Core>
#include <cstdlib>

#include "../base/check.hpp"

#if defined(__x86_64__) || (defined(_M_X64) && !defined(_M_ARM64EC))
#define POSENC_X86_64
#endif

// Windows does not dispatch: MinGW does not align the stack for AVX, and MSVC has no `target` regions.
// The last macro lets a test build that way elsewhere.
#if defined(POSENC_X86_64) && defined(__GNUC__) && !defined(_WIN32) && !defined(__CYGWIN__) && \
    !defined(POSENC_TEST_NO_DISPATCH)
#define POSENC_DISPATCH
#endif

#if !defined(POSENC_X86_64) && defined(EIGEN_VECTORIZE_NEON)
#define POSENC_LEAST_SET neon
#define POSENC_LEAST_SET_FILE "sets/eigen.inl"
#elif !defined(POSENC_X86_64)
#define POSENC_LEAST_SET scalar
#define POSENC_LEAST_SET_FILE "sets/eigen.inl"
#elif !defined(POSENC_DISPATCH) && defined(__AVX512DQ__) && defined(__AVX512BW__)
#define POSENC_LEAST_SET avx512
#define POSENC_LEAST_SET_FILE "sets/avx512.inl"
// MSVC has no macro for FMA or F16C, and /arch:AVX2 allows both.
#elif !defined(POSENC_DISPATCH) && defined(__AVX2__) && \
    ((defined(__FMA__) && defined(__F16C__)) || (defined(_MSC_VER) && !defined(__clang__)))
#define POSENC_LEAST_SET avx2
#define POSENC_LEAST_SET_FILE "sets/avx2.inl"
#else
#define POSENC_LEAST_SET sse2
#define POSENC_LEAST_SET_FILE "sets/sse2.inl"
#endif

namespace posenc::detail {

#if defined(POSENC_DISPATCH)
struct CpuId {
  unsigned eax, ebx = 0, ecx, edx = 0;

  CpuId(unsigned leaf, unsigned subleaf) : eax(leaf), ecx(subleaf) {
    __asm__ volatile("cpuid" : "+a"(eax), "=b"(ebx), "+c"(ecx), "=d"(edx));
  }
};
#endif

/// For a CPU with AVX-512. AMD's do these products twice as fast as floats', and Intel's latest half as fast.
inline bool has_quick_bfloat16_products() {
#if defined(POSENC_DISPATCH)
  static const bool quick = __builtin_cpu_is("amd") && CpuId(7, 0).eax >= 1 && (CpuId(7, 1).eax >> 5 & 1) == 1;
  return quick;
#else
  return false;
#endif
}

/// 0 for the least set, 1 for AVX2 and 2 for AVX-512. The compiler's tests ask the operating system too.
inline std::size_t supported_level() {
#if defined(POSENC_DISPATCH)
  __builtin_cpu_init();                                // a static constructor may come before the one that does this
  const bool f16c = (CpuId(1, 0).ecx >> 29 & 1) == 1;  // which clang 14 has no name for
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !f16c) return 0;
  const bool wide = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                    __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw");
  return wide ? 2 : 1;
#else
  return 0;
#endif
}

inline std::size_t allowed_level() {
  const char* const given = std::getenv("POSENC_MAX_ISA");
  const std::string_view most = given == nullptr ? "" : given;
  if (most.empty() || most == "avx512") return 2;
  if (most == "avx2") return 1;
  Check("instruction_set")(most == "sse2" || most == "neon" || most == "scalar",
                           "POSENC_MAX_ISA must be avx512, avx2, sse2, neon or scalar, got \"{}\"", most);
  return 0;
}

POSENC_NOINLINE inline std::size_t chosen_level() {
  static const std::size_t level = min_of(supported_level(), allowed_level());
  return level;
}

}  // namespace posenc::detail
