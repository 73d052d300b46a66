#!/usr/bin/env bash
# msvc_macros.sh COMPILER INCLUDE_FOLDER: a compiler that cannot dispatch must use the set that its flags give. MSVC has
# no macro for FMA or F16C. Only the preprocessor runs, with no predefined macro but the given ones and empty includes.
set -euo pipefail
compiler=$1 include=$2
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
mkdir "$scratch"/{Eigen,base,kernels}
touch "$scratch"/{Eigen/Core,base/check.hpp,cstdlib}
cp "$include/posenc/detail/kernels/choice.hpp" "$scratch/kernels"

# expect SETS MACRO...
expect() {
  local macros=("${@:2}" __cpp_concepts=202002L) found
  found=$(
    "$compiler" -std=c++20 -w -undef -E -P -I "$scratch" "${macros[@]/#/-D}" -x c++ - << 'END' | tail -n 1 | xargs
#include <kernels/choice.hpp>
#ifdef POSENC_DISPATCH
POSENC_LEAST_SET or better
#else
POSENC_LEAST_SET
#endif
END
  )
  [[ $found == "$1" ]] || { echo "With ${macros[*]}: expected '$1', found '$found'." && exit 1; }
}

msvc=(_MSC_VER=1940 _WIN32 _M_X64) mingw=(__GNUC__=12 _WIN32 __x86_64__)
expect sse2 "${msvc[@]}"
expect sse2 "${msvc[@]}" __AVX__
expect avx2 "${msvc[@]}" __AVX__ __AVX2__
expect avx512 "${msvc[@]}" __AVX__ __AVX2__ __AVX512F__ __AVX512DQ__ __AVX512BW__
expect sse2 "${msvc[@]}" __clang__ __AVX__ __AVX2__
expect neon "${msvc[@]}" _M_ARM64EC EIGEN_VECTORIZE_NEON
expect sse2 "${mingw[@]}" __AVX__ __AVX2__ __FMA__
expect avx2 "${mingw[@]}" __AVX__ __AVX2__ __FMA__ __F16C__
expect 'sse2 or better' __GNUC__=12 __x86_64__ __AVX__ __AVX2__ __FMA__ __F16C__
expect scalar __GNUC__=12
