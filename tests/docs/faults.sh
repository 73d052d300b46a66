#!/usr/bin/env bash
# faults.sh COMPILER: the checks of the manual must pass a sound page, and name the line of each fault planted in it.
# shellcheck disable=SC2016 # The backquotes are Markdown's.
set -euo pipefail
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
compiler=$1
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
cd "$scratch"
mkdir docs
touch prelude.hpp # found before the real one, which takes seconds to compile
printf '%s\n' '# A title' '```cpp' 'int main() {}' '```' > README.md

# check LINE...: both checks, on a page of those lines.
check() {
  printf '%s\n' "$@" > docs/page.md
  bash "$here/links.sh" . && bash "$here/code.sh" "$compiler" -I.
}

# refused NUMBER LINE...: the page must fail, at the line of that number.
refused() {
  local output
  if output=$(check "${@:2}" 2>&1) || [[ $output != *"docs/page.md:$1:"* ]]; then
    printf '%s\n' "No fault was found at line $1 of:" "${@:2}" "$output"
    exit 1
  fi
}

check '[a link](../README.md#a-title)' '```cpp' 'struct A {' '  static constexpr int a = 1;' '};' 'A a;' '```'
refused 1 '![a picture](missing.png)'
refused 1 '[a link](../README.md#another-title)'
refused 6 '```cpp' 'int a = 1;' '```' '```cpp' '++a;' '++b;' '```'
refused 3 '```cpp' 'struct A {' '  B b;' '};' '```'
refused 1 '```c++' '```'
refused 1 '  ```cpp' '  ```'
refused 1 '```' '```'
refused 2 '```cpp' 'int a = 1;'
