#!/usr/bin/env bash
# old_standard.sh COMMAND...: as C++17, each header must give one error, which says what to do.
set -euo pipefail

for header in posenc.hpp hf.hpp encodings/rope.hpp; do
  output=$(LC_ALL=C "$@" -std=c++17 -fsyntax-only -x c++ - <<< "#include <posenc/$header>" 2>&1) || true
  errors=$(grep -F 'error: ' <<< "$output") || true
  if [[ $errors == *$'\n'* || $errors != *-std=c++20* ]]; then
    head -n 20 <<< "$errors"
    echo "$header must give one error, which names -std=c++20."
    exit 1
  fi
done
