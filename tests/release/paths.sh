#!/usr/bin/env bash
# paths.sh COMPILER [FLAG...]: each path in paths.txt must give its names when it is included alone.
#
# Eigen takes seconds to parse, so the paths first share one unit, each after those that it includes. A name that is
# unknown before an #include and known after it came from that path. A path for which this proves nothing, as when an
# earlier header declares one of its classes ahead, is then compiled alone, and that decides.
set -euo pipefail
compiler=("$@" -w -x c++)
table=$(grep -v '^#' "$(dirname "${BASH_SOURCE[0]}")/paths.txt")
mapfile -t paths < <(cut -d' ' -f1 <<< "$table" | uniq)
status=0

fail() {
  echo "$*"
  status=1
}

# included_files PATH [FLAG...]: all that the path includes, and itself, one a line.
included_files() { "${compiler[@]}" -M "${@:2}" - <<< "#include <posenc/$1>" | tr -s ' \\\n' '\n' | tail -n +2; }

# rows PATH: its kinds and names.
rows() { awk -v path="$1" '$1 == path { $1 = ""; print }' <<< "$table"; }

# unknown PATH: code that compiles only while posenc has none of the path's names, which would make ours ambiguous.
unknown() {
  local kind what name space
  while read -r kind what; do
    [[ $kind != code ]] || continue
    name=${what%%<*} space=posenc
    [[ $name != hf::* ]] || name=${name#hf::} space=posenc::hf
    echo "namespace $space {} namespace ours_$name { constexpr bool $name = true; }"
    echo "namespace before_$name { using namespace $space; using namespace ours_$name; static_assert($name); }"
  done < <(rows "$1")
}

# known PATH: code that includes the path and uses its names.
known() {
  local kind what
  echo "#include <posenc/$1>"
  echo "namespace posenc::after_${1//[^a-z0-9]/_} {"
  while read -r kind what; do
    case $kind in
      type) echo "static_assert(sizeof(::posenc::$what) > 0);" ;;
      name) echo "using ::posenc::$what;" ;;
      *) echo "$what" ;;
    esac
  done < <(rows "$1")
  echo "}"
}

# A header includes more files than any that it includes. The order only saves time, so a rough count will do.
shared_unit() {
  local path
  for path in "${paths[@]}"; do
    echo "$(included_files "$path" -MG -nostdinc 2> /dev/null | sort -u | wc -l) $path"
  done | sort -n | while read -r _ path; do
    echo "#line 1 \"probe of $path\""
    unknown "$path"
    known "$path"
  done
}

if ! errors=$(shared_unit | "${compiler[@]}" -fsyntax-only - 2>&1); then
  mapfile -t unproved < <(sed -n 's/^probe of \([^:]*\):[0-9:]* error: .*/\1/p' <<< "$errors" | sort -u)
  # Any other error, or the compiler's giving up, may hide those of later paths.
  others=$(sed -n '/^probe of [^:]*:[0-9:]* error: /d; /error: /p' <<< "$errors")
  if [[ -n $others || ${#unproved[@]} == 0 ]]; then
    echo "$errors"
    echo "The released paths do not compile together."
    exit 1
  fi
  for path in "${unproved[@]}"; do
    echo "Compiling <posenc/$path> alone."
    known "$path" | "${compiler[@]}" -fsyntax-only - || fail "<posenc/$path> does not give its released names."
  done
fi

core=$(included_files posenc.hpp | xargs realpath -m)
reader=$(included_files hf.hpp | xargs realpath -m)
for path in "${paths[@]}"; do
  whole=posenc.hpp files=$core
  [[ $path != hf* ]] || whole=hf.hpp files=$reader
  grep -q "/posenc/$path\$" <<< "$files" || fail "<posenc/$whole> does not include <posenc/$path>."
done
exit $status
