# shellcheck shell=bash disable=SC2154
# Installs what is missing on Debian and Ubuntu, and names it elsewhere. Prints to stderr only. Needs source_dir.

say() { echo "posenc: $*" >&2; }
fail() { say "$@"; exit 1; }
has_command() { command -v "$1" > /dev/null; }

# install_packages PACKAGE...
install_packages() {
  has_command apt-get || fail "please install your system's equivalent of these Debian packages: $*"
  local as_root=(env DEBIAN_FRONTEND=noninteractive)
  if ((EUID != 0)); then
    has_command sudo || fail "please run as root: apt-get install $*"
    as_root=(sudo "${as_root[@]}")
  fi
  # apt-get update does not wait for another, and CI's steps run side by side. This file serves as the lock.
  flock 9
  say "installing with apt-get: $*"
  # One broken source makes the update fail, though the install may not need it.
  "${as_root[@]}" apt-get update -qq >&2 || say "apt-get update failed; trying the package lists at hand"
  "${as_root[@]}" apt-get install -qq -y --no-install-recommends -o DPkg::Lock::Timeout=120 "$@" > /dev/null ||
    fail "apt-get could not install: $*"
} 9< "$source_dir/.setup/packages.sh"

# require NEED...
# A need is COMMAND:PACKAGE, or a PACKAGE that has no command. Without dpkg the latter is left for the build to report.
require() {
  local need missing=()
  for need in "$@"; do
    if [[ $need == *:* ]]; then
      has_command "${need%:*}" || missing+=("${need##*:}")
    elif has_command dpkg-query && [[ $(dpkg-query -W -f '${db:Status-Status}' "$need" 2> /dev/null) != installed* ]]; then
      missing+=("$need")
    fi
  done
  ((${#missing[@]} == 0)) || install_packages "${missing[@]}"
}
