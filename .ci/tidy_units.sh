#!/usr/bin/env bash
# tidy_units.sh FOLDER SOURCE...: joins the C++ sources into few files in FOLDER, and prints the files to lint.
# clang-tidy spends most of its time on Eigen and the standard library, and so walks them once for many sources.
set -euo pipefail
folder=$1
shift
rm -rf "$folder"
mkdir -p "$folder"

include() { echo "#include \"$PWD/$1\"  // NOLINT"; }

# includes_of SOURCE: its #include lines, in a form that works from any folder.
includes_of() {
  local line
  grep '^#include ' "$1" | while read -r line; do
    if [[ $line =~ \"(.*)\" && -f ${1%/*}/${BASH_REMATCH[1]} ]]; then include "${1%/*}/${BASH_REMATCH[1]}"; else echo "$line"; fi
  done
}

alone=() programs=()
for source in "$@"; do
  if grep -qE '^void\* operator new|counted_heap' "$source"; then
    alone+=("$source") # it replaces a global function
  elif [[ $source == tests/fuzz/* ]]; then
    alone+=("$source") # each defines libFuzzer's entry point
  elif [[ $source == src/* ]]; then
    alone+=("$source") # it sets a macro before its headers
  elif [[ $source == tests/*/*_test.cpp ]]; then
    # A folder at a time, as they are compiled.
    include "$source" >> "$folder/$(cut -d/ -f2 <<< "$source")_tests.cpp"
  elif [[ $source == tests/* ]] && grep -q '^namespace posenc' "$source"; then
    include "$source" >> "$folder/support.cpp"
  elif grep -Eq '^(namespace \w|template class)' "$source" || [[ -f ${source%.cpp}.h ]]; then
    alone+=("$source") # it adds to what a header declares
  else
    programs+=("$source")
  fi
done

# Each program gets a namespace. Its headers come first, outside, and their guards keep them from coming again.
{
  for source in "${programs[@]}"; do includes_of "$source"; done
  for i in "${!programs[@]}"; do printf 'namespace program_%d {\n%s\n}\n' "$i" "$(include "${programs[i]}")"; done
} > "$folder/all_programs.cpp"

printf '%s\n' "$folder"/*.cpp "${alone[@]}"
