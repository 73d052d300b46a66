#!/usr/bin/env bash
# choice.sh PROGRAM: it must use the best set that Linux reports for this x86-64 CPU, and that POSENC_MAX_ISA allows.
set -euo pipefail
program=$1
unset POSENC_MAX_ISA

has() { for feature in "$@"; do grep -qw "$feature" /proc/cpuinfo || return; done; }
up_to_avx2=sse2
! has avx2 fma f16c || up_to_avx2=avx2
best=$up_to_avx2
! has avx512f avx512dq avx512vl avx512bw || best=avx512

# expect OUTPUT [VARIABLE=VALUE]
expect() {
  local found
  found=$(env "${@:2}" "$program" | sort -u) || true
  # shellcheck disable=SC2053 # It is a pattern.
  [[ $found == $1 && $found != *something* ]] || { echo "With '${2:-}': expected '$1', found '$found'." && exit 1; }
}

expect "$best"
expect "$best" POSENC_MAX_ISA=
expect "$best" POSENC_MAX_ISA=avx512
expect "$up_to_avx2" POSENC_MAX_ISA=avx2
for least in sse2 neon scalar; do expect sse2 "POSENC_MAX_ISA=$least"; done
for wrong in AVX2 avx 'avx2 '; do
  expect "*POSENC_MAX_ISA must be*\"$wrong\"; nothing written" "POSENC_MAX_ISA=$wrong"
done
