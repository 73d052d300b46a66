#!/usr/bin/env bash
# older_cpus.sh FOLDER FLAG...: builds tests/dispatch/program.cpp there with no -march, and runs it on emulated CPUs.
# That they refuse the instructions that they lack is shown by mixed_march.sh.
set -euo pipefail
program=$1/program source=$(dirname "${BASH_SOURCE[0]}")/../dispatch/program.cpp
unset POSENC_MAX_ISA

# expect SET CPU
expect() {
  local found
  found=$(qemu-x86_64 -cpu "$2" "$program")
  [[ $found == "$1" ]] || { echo "On $2: expected $1, found '$found'." && exit 1; }
}

# At -O0 every inline function has a copy that all sets share.
for compiler in 'g++ -O2' 'g++ -O0' 'clang++-14 -O2'; do
  echo "$compiler"
  $compiler -std=c++20 "${@:2}" "$source" -o "$program"
  expect sse2 qemu64
  expect sse2 SandyBridge # AVX, but not AVX2
  expect sse2 Haswell,-fma
  expect sse2 Haswell,-f16c
  expect sse2 Haswell,-xsave # as under a system that does not save AVX registers
  expect avx2 Haswell
done
