# shellcheck shell=bash
# Sets up and builds for the run scripts. Prints to stderr only, so that a program's output can be piped.
#
#   POSENC_BUILD_DIR            the build folder; build/ in the checkout by default
#   CMAKE_BUILD_PARALLEL_LEVEL  the number of jobs; one per core by default
#   POSENC_RANKS                the number of local MPI ranks, for a program that uses MPI; 2 by default
#   CXX, CXXFLAGS               the compiler and extra flags, read when the build folder is first made
#   CC, CFLAGS                  likewise for the C files of an example
#   CMAKE_PREFIX_PATH, Eigen3_DIR, PKG_CONFIG_PATH   where the user's own libraries are

source_dir=$(CDPATH='' cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build_dir=${POSENC_BUILD_DIR:-$source_dir/build}
jobs=${CMAKE_BUILD_PARALLEL_LEVEL:-$(getconf _NPROCESSORS_ONLN)}

# shellcheck source=.setup/packages.sh
source "$source_dir/.setup/packages.sh"
# shellcheck source=.setup/environments.sh
source "$source_dir/.setup/environments.sh"
# shellcheck source=.setup/search_paths.sh
source "$source_dir/.setup/search_paths.sh"
# shellcheck source=.setup/toolchains.sh
source "$source_dir/.setup/toolchains.sh"
# shellcheck source=.setup/cuda.sh
source "$source_dir/.setup/cuda.sh"

# run_cmake [CMAKE_ARG...]: configures, and shows CMake's output only if that fails. Installs Eigen if CMake finds none.
run_cmake() {
  local output command=(cmake -S "$source_dir" -B "$build_dir" "$@")
  output=$("${command[@]}" 2>&1) && return
  if [[ $output == *'posenc needs Eigen'* ]]; then
    say "found no Eigen 3.4 or later; to use your own, set CMAKE_PREFIX_PATH, Eigen3_DIR or PKG_CONFIG_PATH"
    install_packages libeigen3-dev
    output=$("${command[@]}" 2>&1) && return
  fi
  fail "CMake failed:"$'\n'"$output"
}

# missing_packages PART: the Debian packages that CMake did not find for PART.
missing_packages() {
  local part=$build_dir/missing/$1
  [[ ! -e $part ]] || find "$part" -type f -exec cat {} + | tr ' ' '\n' | sort -u | xargs
}

# configure PART [CMAKE_ARG...]
# Configures the build folder and installs what PART lacks: tests, examples, examples/NAME and so on, or . for all.
configure() {
  local needs=(cmake:cmake)
  [[ -n ${CXX:-} ]] || needs+=(c++:g++)
  if has_command ninja; then
    export CMAKE_GENERATOR=${CMAKE_GENERATOR:-Ninja}
  else
    needs+=(make:make)
  fi
  if has_command ccache; then
    export CMAKE_CXX_COMPILER_LAUNCHER=${CMAKE_CXX_COMPILER_LAUNCHER-ccache}
  fi
  require "${needs[@]}"
  locked "$build_dir/build.lock" configure_part "$@"
}

configure_part() {
  local part=$1 packages
  shift
  run_cmake "$@"
  read -ra packages <<< "$(missing_packages "$part")"
  ((${#packages[@]} > 0)) || return 0
  install_packages "${packages[@]}"
  run_cmake "$@"
  [[ -z $(missing_packages "$part") ]] || fail "CMake still cannot find: $(missing_packages "$part")"
}

# build TARGET
build() { locked "$build_dir/build.lock" cmake --build "$build_dir" --parallel "$jobs" --target "$1" >&2; }

# program_names KIND: the programs in examples/ or benchmarks/, one a line.
program_names() {
  (cd "$source_dir/$1" && find . -maxdepth 2 \( -name '*.cpp' -o -name main.c -o -name main.cu -o -name main.py \)) |
    cut -d/ -f2 | grep -vx support | sed 's/\.cpp$//' | sort -u
}

# run_program KIND NAME [ARG...]: builds one program and becomes it, in the caller's directory.
# Where its folder has a main.py, that runs instead, with the folder's requirements.txt and the build in POSENC_PROGRAM.
run_program() {
  local kind=$1 name=$2 names usage
  shift 2
  names=$(program_names "$kind")
  usage="usage: $kind/run NAME [ARGS], where NAME is one of"$'\n  '${names//$'\n'/$'\n  '}
  if [[ $name == -h || $name == --help ]]; then
    echo "$usage"
    exit 0
  fi
  [[ -n $name ]] || fail "$usage"
  grep -qxF -- "$name" <<< "$names" || fail "$kind/ has no program '$name'"$'\n'"$usage"

  local folder=$source_dir/$kind/$name program=$build_dir/$kind/$name
  if [[ $name == cuda_* ]]; then
    build_cuda "$kind" "$name"
  else
    configure "$kind/$name"
    build "${kind}_$name"
  fi
  if grep -qs '^#include <mpi.h>' "$folder.cpp"; then
    require mpirun:openmpi-bin
    # mpirun hides a failed write, and cat reports it.
    mpirun --allow-run-as-root --oversubscribe -n "${POSENC_RANKS:-2}" "$program" "$@" | cat
    exit
  fi
  [[ -f $folder/main.py ]] || exec "$program" "$@"
  use_python "$name" "$folder/requirements.txt"
  POSENC_PROGRAM=$(realpath "$program") PYTHONPATH=$source_dir exec python -B "$folder/main.py" "$@"
}
