# shellcheck shell=bash
# What pip and micromamba install. It is kept outside the source tree, for all checkouts. Needs packages.sh.

environments=${XDG_CACHE_HOME:-$HOME/.cache}/posenc

# make_once FOLDER FILE COMMAND...: unless FOLDER is complete and has FILE, empties it and lets COMMAND fill it.
make_once() { is_complete "$1" "$2" || locked "$1.lock" make_unless_complete "$@"; }
is_complete() { [[ -f $1/complete && -e $1/$2 ]]; }
make_unless_complete() {
  ! is_complete "$1" "$2" || return 0
  rm -rf "$1"
  "${@:3}" >&2 || fail "could not install into $1"
  touch "$1/complete"
}

# pip_install FOLDER REQUIREMENTS_FILE [PIP_ARG...]
pip_install() {
  require python3:python3
  require python3-venv
  say "installing with pip into $1: $(grep -v '^#' "$2" | xargs)"
  local install=("$1/bin/python" -m pip install --quiet)
  python3 -m venv "$1" || return
  ! grep -q -- --config-settings "$2" || "${install[@]}" 'pip>=23.1' || return # Debian 12's is too old for that
  "${install[@]}" --requirement "$2" "${@:3}"
}

# The CPU's model and features, as far as the system tells them.
describe_cpu() {
  uname -m
  grep -sE '^(model name|flags|Features|CPU part|isa)\b' /proc/cpuinfo | sort -u | grep . ||
    sysctl -n machdep.cpu.brand_string 2> /dev/null || uname -n
}

# use_python NAME REQUIREMENTS_FILE: puts an environment with those packages first on PATH, making it if need be.
use_python() {
  local environment options=()
  environment=$environments/$1-$(cksum < "$2" | cut -d' ' -f1)
  # What is built from source may suit only this CPU. Another must not get it, from here or from pip's cache of wheels.
  if grep -q '^--no-binary' "$2"; then
    environment+=-$(describe_cpu | cksum | cut -d' ' -f1)
    options=(--no-cache-dir)
  fi
  make_once "$environment" bin/python pip_install "$environment" "$2" ${options[@]+"${options[@]}"}
  PATH=$environment/bin:$PATH
}

# conda_install FOLDER VARIABLE PACKAGE...: VARIABLE is how a user names a copy of their own.
conda_install() {
  has_command micromamba || fail "please install micromamba, or set $2 to your own copy of: ${*:3}"
  say "installing with micromamba into $1: ${*:3}"
  micromamba create --yes --quiet --prefix "$1" --override-channels --channel conda-forge "${@:3}"
}

# from_conda VARIABLE NAME FILE PACKAGE...: prints the path of FILE in an environment of those packages.
from_conda() {
  make_once "$environments/$2" "$3" conda_install "$environments/$2" "$1" "${@:4}"
  echo "$environments/$2/$3"
}
