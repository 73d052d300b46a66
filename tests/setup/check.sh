#!/usr/bin/env bash
# check.sh CHECKOUT CASE: runs one case on the set-up scripts of that checkout. Nothing is installed.
# shellcheck disable=SC2016,SC2317 # Quoted code runs in another shell, and the cases are called by name.
set -euo pipefail
command -v flock > /dev/null || exit 77 # skipped, as on macOS
export checkout=$1
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
mkdir bin
export PATH=$scratch/bin:$PATH XDG_CACHE_HOME=$scratch/cache POSENC_BUILD_DIR=$scratch/build scratch
unset CMAKE_PREFIX_PATH Eigen3_DIR Eigen3_ROOT PKG_CONFIG_PATH PKG_CONFIG_LIBDIR POSENC_EIGEN5

# mock COMMAND CODE
mock() { printf '#!/usr/bin/env bash\nset -eu\n%s\n' "$2" > "bin/$1" && chmod +x "bin/$1"; }
# as_script CODE: runs it as a run script would.
as_script() { bash -euo pipefail -c 'source "$checkout/.setup/build.sh"; '"$1"; }

# A machine with none of Debian's packages, whose user may install nothing.
mock dpkg-query 'exit 1'
mock apt-get 'exit 1'
mock sudo 'exit 1'

# names_only PACKAGES COMMAND...: the command must fail, and ask for just those.
names_only() {
  if "${@:2}" 2> log || ! grep -qx "posenc: apt-get could not install: $1" log; then
    cat log
    echo "It should have asked for: $1"
    exit 1
  fi
}

# Writes own/, an install with no real header, as nothing is compiled against it.
write_own_libraries() {
  mkdir -p own/include/eigen3 own/share/{eigen3/cmake,pkgconfig}
  printf 'Name: Eigen3\nDescription:\nVersion: 3.4.1\nCflags: -I%s\n' "$scratch/own/include/eigen3" \
    > own/share/pkgconfig/eigen3.pc
  printf 'Name: nlohmann_json\nDescription:\nVersion: 3.11.2\n' > own/share/pkgconfig/nlohmann_json.pc
  cat > own/share/eigen3/cmake/Eigen3Config.cmake << END
set(Eigen3_VERSION 3.4.1)
add_library(Eigen3::Eigen INTERFACE IMPORTED)
target_include_directories(Eigen3::Eigen INTERFACE "$scratch/own/include/eigen3")
END
}

# Configures the library alone, blind to the system's packages, and writes its include path to build/includes.
configure_library() {
  echo 'file(GENERATE OUTPUT includes CONTENT "$<TARGET_PROPERTY:posenc,INTERFACE_INCLUDE_DIRECTORIES>")' > report.cmake
  as_script 'configure . -DPOSENC_BUILD_{TESTS,EXAMPLES,BENCHMARKS}=OFF -DCMAKE_CXX_COMPILER_WORKS=ON \
    -DCMAKE_FIND_ROOT_PATH="$scratch;$source_dir" -DCMAKE_FIND_ROOT_PATH_MODE_PACKAGE=ONLY \
    -DCMAKE_PROJECT_posenc_INCLUDE="$scratch/report.cmake"'
}

uses_own_eigen() { configure_library && grep -qF "$scratch/own/include/eigen3" build/includes; }

own_eigen_by_prefix() { write_own_libraries && CMAKE_PREFIX_PATH=$scratch/own uses_own_eigen; }
own_eigen_by_dir() { write_own_libraries && Eigen3_DIR=$scratch/own/share/eigen3/cmake uses_own_eigen; }
own_eigen_by_pkg_config() {
  write_own_libraries && rm -r own/share/eigen3 && PKG_CONFIG_PATH=$scratch/own/share/pkgconfig uses_own_eigen
}
no_eigen() { names_only libeigen3-dev configure_library; }

own_headers() {
  write_own_libraries
  export PKG_CONFIG_LIBDIR=$scratch/nowhere CMAKE_PREFIX_PATH=$scratch/own
  as_script 'require libeigen3-dev nlohmann-json3-dev'
  rm own/share/pkgconfig/nlohmann_json.pc
  names_only nlohmann-json3-dev as_script 'require libeigen3-dev nlohmann-json3-dev'
}

only_venv_missing() {
  mock python3 'exit 1'
  names_only python3-venv as_script 'use_python name /dev/null'
}

# A mock's slow work, which fails if another is at it.
alone='mkdir "$scratch/busy"; sleep 1; rmdir "$scratch/busy"; echo >> "$scratch/calls"'

# twice_at_once CODE CALLS: both runs must pass, and do the slow work so many times between them.
twice_at_once() {
  local first status=0
  as_script "$1" &
  first=$!
  as_script "$1" || status=$?
  wait "$first"
  ((status == 0 && $(wc -l < calls) == $2))
}

one_python_environment() {
  mock python3 '[[ $2 == venv ]] || exit 0; '"$alone"'; mkdir -p "${!#}/bin"; cp "$0" "${!#}/bin/python"'
  twice_at_once 'use_python name /dev/null; [[ $(command -v python) == "$scratch"/cache/* ]]' 1
}

one_conda_environment() {
  mock micromamba "$alone"'; mkdir -p "$5/include/eigen3/Eigen"; touch "$5/include/eigen3/Eigen/Version"'
  twice_at_once 'eigen5_prefix' 1
}

one_build_folder() {
  mock cmake "$alone"
  twice_at_once 'configure tests; build posenc_tests' 4
}

"$2"
