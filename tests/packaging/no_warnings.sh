#!/usr/bin/env bash
# no_warnings.sh COMPILER [FLAG...]: a user who instantiates everything must see no warning from posenc's headers.
# They are included with -I, as FetchContent includes them; the dependencies are system headers, as in CMake.
set -euo pipefail
here=$(dirname "${BASH_SOURCE[0]}")
read -ra dependencies <<< "$(pkg-config --cflags-only-I eigen3 nlohmann_json)"
[[ $* == *-fsyntax-only* ]] || set -- "$@" -c -o /dev/null

"$1" -std=c++20 "${@:2}" -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Werror \
  -I "$here/../../include" "${dependencies[@]/#-I/-isystem}" "$here/everything.cpp"
