// What the library asks of the compiler: where templates are compiled, what is inlined and what is unrolled.
#pragma once

#include "standard.hpp"

// POSENC_COMPILED(an instance of a template) leaves it to the implementation file, where the user has one.
// A plain function is declared `template <class = void>` for that purpose.
#if defined(POSENC_IMPLEMENTATION)
#define POSENC_COMPILED(...) template __VA_ARGS__
#elif defined(POSENC_SEPARATE_COMPILATION)
#define POSENC_COMPILED(...) extern template __VA_ARGS__
#else
#define POSENC_COMPILED(...) static_assert(true)
#endif

#if defined(POSENC_IMPLEMENTATION) || !defined(POSENC_SEPARATE_COMPILATION)
#define POSENC_NEEDS_DEFINITIONS  // of what is compiled so, and too long to be read in vain
#endif

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a template's name
#define POSENC_COMPILED_FUNCTION(name)                \
  POSENC_COMPILED(decltype(name<float>) name<float>); \
  POSENC_COMPILED(decltype(name<double>) name<double>)
// NOLINTEND(bugprone-macro-parentheses)

#if defined(__GNUC__)
#define POSENC_INLINE [[gnu::always_inline]] inline
#define POSENC_NOINLINE [[gnu::noinline]]  // on what many places call, where each copy would only add compile time
#define POSENC_COLD [[gnu::cold, gnu::noinline]]  // on checks and set-up, which are quicker to compile for size
#else
#define POSENC_INLINE inline
#define POSENC_NOINLINE
#define POSENC_COLD
#endif

#define POSENC_PRAGMA(...) _Pragma(#__VA_ARGS__)
#if defined(__GNUC__) && !defined(__NVCC__)  // nvcc warns of these
#define POSENC_UNROLL_BY(count) POSENC_PRAGMA(GCC unroll count)
#else
#define POSENC_UNROLL_BY(count)
#endif
#define POSENC_UNROLL POSENC_UNROLL_BY(24)  // a register tile stays in registers at -O2 only when unrolled

// g++ 12 takes its own AVX-512 intrinsics for reads of uninitialised values, wherever they are inlined.
#if defined(__GNUC__) && !defined(__clang__) && __GNUC__ == 12
#define POSENC_BEGIN_INTRINSICS                                                        \
  _Pragma("GCC diagnostic push") _Pragma("GCC diagnostic ignored \"-Wuninitialized\"") \
      _Pragma("GCC diagnostic ignored \"-Wmaybe-uninitialized\"")
#define POSENC_END_INTRINSICS _Pragma("GCC diagnostic pop")
#else
#define POSENC_BEGIN_INTRINSICS
#define POSENC_END_INTRINSICS
#endif
