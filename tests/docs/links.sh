#!/usr/bin/env bash
# links.sh PATH...: every relative link and picture in the Markdown files there must name a file, and a heading if any.
set -euo pipefail

# prose PAGE: the page with its code blocks blank, so that lines keep their numbers.
prose() { awk '/^ *```/ { code = !code } { print code ? "" : $0 }' "$1"; }

# anchors PAGE: the anchor that GitHub gives each heading.
anchors() { prose "$1" | sed -nE 's/^#+ +//p' | tr 'A-Z ' 'a-z-' | tr -cd 'a-z0-9_\n-'; }

# links PAGE: LINE:TARGET for each link without a scheme.
links() {
  # shellcheck disable=SC2016 # The backquotes are Markdown's.
  prose "$1" | sed 's/`[^`]*`//g' | grep -noE '\]\([^):]+\)' | sed -E 's/\]\((.*)\)/\1/'
}

resolves() {
  local page=$1 target=$2 file
  file=$(dirname "$page")/${target%%#*}
  [[ $target != \#* ]] || file=$page
  [[ -e $file ]] && { [[ $target != *\#* ]] || grep -qxF -- "${target#*#}" <<< "$(anchors "$file")"; }
}

pages=$(find "$@" -name '*.md')
failed=0
while read -r page; do
  while IFS=: read -r line target; do
    resolves "$page" "$target" || { echo "$page:$line: $target leads nowhere" && failed=1; }
  done < <(links "$page")
done <<< "$pages"
exit "$failed"
