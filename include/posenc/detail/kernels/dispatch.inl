// Compiles the kernels once for each instruction set, in a namespace named after it, and chooses a set at run time.
//
// Inside a `target` region the compiler may use that set, whatever the file's flags. So every header comes first, and
// the other .inl files include none: a shared inline function that was compiled in a region would break a lesser CPU.
#include <bit>
#include <complex>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "choice.hpp"

#if defined(POSENC_X86_64)
#include <immintrin.h>
#endif

#if defined(__clang__)
#define POSENC_BEGIN_TARGET(features) \
  POSENC_PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define POSENC_END_TARGET POSENC_PRAGMA(clang attribute pop)
#else
#define POSENC_BEGIN_TARGET(features) POSENC_PRAGMA(GCC push_options) POSENC_PRAGMA(GCC target(features))
#define POSENC_END_TARGET POSENC_PRAGMA(GCC pop_options)
#endif

namespace posenc::detail {
POSENC_BEGIN_INTRINSICS

// In each set, `narrower` is one that rounds alike and has shorter packs, or else the set itself.
namespace POSENC_LEAST_SET {
namespace narrower = POSENC_LEAST_SET;
#include POSENC_LEAST_SET_FILE
}  // namespace POSENC_LEAST_SET

#if defined(POSENC_DISPATCH)
POSENC_BEGIN_TARGET("avx2,fma,f16c")
namespace avx2 {
namespace narrower = avx2;
#include "sets/avx2.inl"
}  // namespace avx2
POSENC_END_TARGET

POSENC_BEGIN_TARGET("avx2,fma,f16c,avx512f,avx512dq,avx512vl,avx512bw")
namespace avx512 {
namespace narrower = avx2;
#include "sets/avx512.inl"
}  // namespace avx512
POSENC_END_TARGET
#endif

POSENC_END_INTRINSICS

#if defined(POSENC_DISPATCH)
template <class Table, int Version>
const Table& kernels() {
  // Made by the compiler, so no code of a set runs before that set is chosen.
  static constexpr Table tables[] = {sse2::table_of<Table>(), avx2::table_of<Table>(), avx512::table_of<Table>()};
  return tables[chosen_level()];
}
#else
// A file with other flags has another set under these names, and the linker keeps either. So tables that must agree on
// the width of a pack are one object. It is not const, or each file would read its own at compile time.
template <class Scalar>
struct PackedKernels : TileKernels<Scalar>, ProductKernels<Scalar>, ColumnKernels<Scalar>, GradientKernels<Scalar> {};

template <class Whole, class... Parts>
inline constinit Whole linked{POSENC_LEAST_SET::table_of<Parts>()...};

template <class Table, int Version>
const Table& kernels() {
  chosen_level();  // a wrong POSENC_MAX_ISA is an Error here too
  using Scalar = std::conditional_t<std::is_base_of_v<Table, PackedKernels<float>>, float, double>;
  if constexpr (std::is_base_of_v<Table, PackedKernels<Scalar>>) {
    return linked<PackedKernels<Scalar>, TileKernels<Scalar>, ProductKernels<Scalar>, ColumnKernels<Scalar>,
                  GradientKernels<Scalar>>;
  } else {
    return linked<Table, Table>;
  }
}
#endif

}  // namespace posenc::detail
