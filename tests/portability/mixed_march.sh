#!/usr/bin/env bash
# mixed_march.sh FOLDER EIGEN: builds mixed_march.cpp there for baseline x86-64 and AVX2, and links them in every way.
set -euo pipefail
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
cd "$1"
eigen=$2
export LC_ALL=C
ulimit -c 0

# compile SIDE ARCH LEVEL
compile() {
  g++ -std=c++20 "-march=$2" "-$3" "-DPOSENC_SIDE_${1^^}" -I "$here/../../include" -isystem "$eigen" \
    -c "$here/mixed_march.cpp" -o "$1_$3.o"
}

# inline_functions OBJECT: those of which the linker keeps one copy.
inline_functions() { nm --defined-only "$1" | awk '$2 == "W" { print $3 }' | sort; }

# shared_calls OBJECT: "caller callee" for each caller in the file `shared`. Each has a section named after it.
shared_calls() {
  objdump --reloc "$1" | awk '
    FILENAME == "shared" { shared["[.text." $1 "]:"] = $1; next }
    /^RELOCATION RECORDS/ { caller = $4 in shared ? shared[$4] : "" }
    caller != "" && $3 ~ /^_Z/ { sub(/[-+]0x.*/, "", $3); print caller, $3 }' shared - | sort -u
}

compile baseline x86-64 O0
compile wide x86-64-v3 O0

# A function that both files define must call the same functions in both. Otherwise the link order would choose a file's
# kernels, or join code that disagrees on the width of a packet. At -O0 nothing is inlined, so every call shows.
comm -12 <(inline_functions baseline_O0.o) <(inline_functions wide_O0.o) > shared
shared_calls baseline_O0.o > baseline_calls
shared_calls wide_O0.o > wide_calls
grep -q '^_ZN6posenc' wide_calls
comm -3 baseline_calls wide_calls | awk '{ print $1 }' | sort -u | c++filt > unlike
# SSE2's kernels have one width under any flags, and run_reference only picks a function that is named after Eigen's.
# Eigen's sums name its allocator, but need it only inside a larger expression, where posenc has no sum over a tensor.
if grep -Ev '^(void )?posenc::detail::(sse2::|run_reference<)|^Eigen::internal::aligned_(malloc|free)\(' unlike; then
  echo "The functions above have one name for both instruction sets, but depend on which it is."
  exit 1
fi

compile baseline x86-64 O2
compile wide x86-64-v3 O2
without_avx=(qemu-x86_64 -cpu qemu64)
for baseline in baseline_O{0,2}.o; do
  for wide in wide_O{0,2}.o; do
    echo "$wide, $baseline"
    g++ "$wide" "$baseline" -o mixed
    ./mixed
    echo "$baseline, $wide"
    g++ "$baseline" "$wide" -o mixed
    ./mixed
    "${without_avx[@]}" mixed baseline
  done
done

status=0
"${without_avx[@]}" mixed wide || status=$?
((status == 128 + $(kill -l ILL))) || { echo "The emulated CPU did not refuse AVX, so it proves nothing." && exit 1; }

# Where the compiler cannot dispatch, as on Windows, each file has one set. One that uses only some of the kernels must
# not lend them to a file with packs of another width.
without_dispatch() { g++ -std=c++20 -DPOSENC_TEST_NO_DISPATCH -I "$here/../../include" -isystem "$eigen" -c "$@"; }
without_dispatch -O0 -march=x86-64 "$here/some_kernels.cpp" -o some.o
without_dispatch -O0 -march=x86-64-v3 "$here/../dispatch/program.cpp" -o all.o
g++ all.o some.o -o mixed
[[ $(./mixed) == avx2 ]]
g++ some.o all.o -o mixed
./mixed
