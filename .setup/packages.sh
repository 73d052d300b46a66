# shellcheck shell=bash disable=SC2154
# Installs what is missing on Debian and Ubuntu, and names it elsewhere. Prints to stderr only. Needs source_dir.

gtest_sources=${POSENC_GTEST_SOURCES:-/usr/src/googletest/googletest}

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

# is_present NEED: asks for the thing itself, which need not have come from Debian's package.
is_present() {
  case $1 in
    *:*) has_command "${1%:*}" ;;
    libeigen3-dev) pkg-config --exists 'eigen3 >= 3.4' ;;
    nlohmann-json3-dev) pkg-config --exists nlohmann_json ;;
    googletest) [[ -f $gtest_sources/src/gtest-all.cc ]] ;;
    libclang-rt-dev) compgen -G "$(clang++ -print-runtime-dir)/libclang_rt.?san*" ;;
    libclang-rt-14-dev) compgen -G "$(clang++-14 -print-runtime-dir)/libclang_rt.?san*" ;;
    libomp-14-dev) compgen -G '/usr/lib/llvm-14/lib/clang/*/include/omp.h' ;;
    python3-venv) python3 -c 'import ensurepip' ;;
    *) fail "there is no test for the package $1 in .setup/packages.sh" 2>&3 ;;
  esac 3>&2 &> /dev/null
}

# require NEED...: a need is COMMAND:PACKAGE, or a PACKAGE that is_present knows.
require() {
  local need missing=()
  for need in "$@"; do is_present "$need" || missing+=("${need##*:}"); done
  ((${#missing[@]} == 0)) || install_packages "${missing[@]}"
}

# locked FILE COMMAND...: runs COMMAND once no other run holds FILE. Without flock, as on macOS, runs do not take turns.
locked() {
  mkdir -p "$(dirname "$1")"
  {
    if has_command flock && ! flock --nonblock 8; then
      say "waiting for another run, which holds $1"
      flock 8
    fi
    "${@:2}" 8>&-
  } 8>> "$1"
}
