#!/usr/bin/env bash
# full_output.sh BUILD_DIR KIND: each program built in BUILD_DIR/KIND, for examples or benchmarks, must fail with a
# message when it cannot write its output.
set -euo pipefail
built=$1/$2
sources=$(dirname "${BASH_SOURCE[0]}")/../../$2
status=0

# expect_failure OUTPUT PROGRAM [ARG...]
expect_failure() {
  local message
  if message=$("${@:2}" 2>&1 > "$1") || [[ $message != *"cannot write"* ]]; then
    echo "'${*:2} > $1' must fail and say that it cannot write, got '$message'" >&2
    status=1
  fi
}

# Lists and help are output too, and take no time.
for source in "$sources"/*.cpp "$sources"/*/main.c*; do
  [[ $source != *.cu ]] || continue # it needs a GPU
  name=${source#"$sources"/}
  program=$built/${name%%[./]*}
  if grep -q '^#include <benchmark/' "$source"; then
    expect_failure /dev/full "$program" --benchmark_list_tests=true
  elif grep -q '^#include <CLI/' "$source"; then
    expect_failure /dev/full "$program" --help
  else
    expect_failure /dev/full "$program"
  fi
done

if [[ $2 == examples ]]; then
  expect_failure /dev/full "$built/inspect"
  expect_failure /dev/null "$built/inspect" --csv /dev/full
else
  for format in json csv console; do
    expect_failure /dev/null "$built/growth" --benchmark_filter=peak_memory/rope/2048/ \
      --benchmark_out=/dev/full --benchmark_out_format="$format"
  done
fi
exit "$status"
