#!/usr/bin/env bash
# reuse_object.sh COMPILER ARG...: a compiler launcher. The library takes a minute to compile, so its command is only
# written to LIBRARY_COMMAND, and its object is copied from LIBRARY_OBJECT. Any other file is compiled.
set -euo pipefail
[[ ${!#} == */src/posenc.cpp ]] || exec "$@"

echo "$*" > "$LIBRARY_COMMAND"
while [[ $1 != -o ]]; do shift; done
cp "$LIBRARY_OBJECT" "$2"
