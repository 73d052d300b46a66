#!/usr/bin/env bash
# code.sh COMPILER [FLAG...]: compiles the code of README.md and docs/*.md in the current folder, and runs its program.
set -euo pipefail
here=$(dirname "${BASH_SOURCE[0]}")
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT

awk -f "$here/extract.awk" README.md docs/*.md > "$scratch/manual.cpp"
"$@" -std=c++20 -pthread -I"$here" -I"$here/../cuda/on_host" -I. "$scratch/manual.cpp" -o "$scratch/manual"
"$scratch/manual"
