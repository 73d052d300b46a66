#!/usr/bin/env bash
# msvc_macros.sh COMPILER INCLUDE_FOLDER: FMA and F16C must be used under MSVC's /arch:AVX2, which has no macro for them.
# Only the preprocessor runs, with no predefined macro but the given ones and with an empty Eigen.
set -euo pipefail
compiler=$1 include=$2
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
mkdir "$scratch/Eigen"
touch "$scratch/Eigen/Core"

# expect FEATURES MACRO...
expect() {
  local macros=("${@:2}" __cpp_concepts=202002L) found
  found=$(
    "$compiler" -std=c++20 -w -undef -E -P -I "$scratch" -I "$include" "${macros[@]/#/-D}" -x c++ - << 'END' | xargs
#include <posenc/core/isa.hpp>
#ifdef POSENC_HAS_FMA
fma
#endif
#ifdef POSENC_HAS_F16C
f16c
#endif
END
  )
  [[ $found == "$1" ]] || { echo "With ${macros[*]}: expected '$1', found '$found'." && exit 1; }
}

msvc=(_MSC_VER=1940 _MSVC_LANG=202002L)
expect 'fma f16c' "${msvc[@]}" __AVX__ __AVX2__
expect '' "${msvc[@]}" __AVX__
expect '' __AVX__ __AVX2__
expect fma __AVX__ __AVX2__ __FMA__
expect f16c __AVX__ __F16C__

if grep -rnE --exclude=isa.hpp '__(FMA|F16C)__' "$include"; then
  echo "MSVC defines neither macro. Ask POSENC_HAS_FMA or POSENC_HAS_F16C."
  exit 1
fi
