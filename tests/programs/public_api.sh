#!/usr/bin/env bash
# public_api.sh: examples and benchmarks must name neither the library's private namespace nor its macros.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."

macros=$(grep -rhoE '^# *define POSENC_\w+' include | grep -oE 'POSENC_\w+' | grep -v '^POSENC_VERSION' | sort -u)
if grep -rnwE --include='*.[ch]' --include='*.[ch]pp' --include='*.cu*' "detail *::\w+|(posenc::|namespace )detail|${macros//$'\n'/|}" \
  examples benchmarks; then
  echo "these lines use what is private to the library" >&2
  exit 1
fi
