#!/usr/bin/env bash
# snippets.sh: a list of attention's options that takes a hf::Layer's scale must take its window and softcap too.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."

lists=$(grep -rhIzoE '\{[^{}]*\.scale = layer\.scale[^{}]*\}' README.md docs include examples | tr '\n\0' ' \n')
status=0
for option in window softcap; do
  if grep -vF ".$option = layer.$option" <<< "$lists"; then
    echo "these options drop the layer's $option" >&2
    status=1
  fi
done
exit "$status"
