#!/usr/bin/env bash
# lesser_set.sh PROGRAM SET COMMAND...: runs COMMAND with the kernels of SET. PROGRAM says which set is in use.
# It is skipped where the CPU has no better set, as it would then repeat the other tests or miss SET.
set -euo pipefail
best=$("$1")
export POSENC_MAX_ISA=$2
chosen=$("$1")
[[ $chosen == "$2" && $chosen != "$best" ]] || exit 77
exec "${@:3}"
