#!/usr/bin/env bash
# link.sh WAY KIND: links the programs of linker/ to libposenc as a user would, and runs them. WAY is add_subdirectory
# or installed, and KIND is static or shared. CMake sets CC, CXX and LIBRARY_OBJECT, which reuse_object.sh needs.
set -euo pipefail
way=$1 kind=$2
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
source_dir=$here/../..
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset CMAKE_BUILD_TYPE CFLAGS CXXFLAGS
export LIBRARY_COMMAND=$work/library_command CMAKE_CXX_COMPILER_LAUNCHER=$here/reuse_object.sh
shared=-DBUILD_SHARED_LIBS=$([[ $kind == shared ]] && echo ON || echo OFF)

# with_cmake LANGUAGE PROGRAMS [CMAKE_ARG...]: in a project of that one language, built in the folder LANGUAGE.
with_cmake() {
  local program
  cmake -S "$here/linker" -B "$1" -DLANGUAGE="$1" "${@:3}"
  for program in $2; do
    cmake --build "$1" --target "$program"
    "$1/$program"
  done
}

# with_pkg_config OPTIONS_AND_PACKAGE COMPILER ARG...
with_pkg_config() {
  local flags
  # shellcheck disable=SC2086 # It may be several words.
  read -ra flags <<< "$(pkg-config --cflags --libs $1)"
  "${@:2}" "${flags[@]}" -o program
  LD_LIBRARY_PATH=$work/moved/lib ./program
}

# expect_command PATTERN [FORBIDDEN_PATTERN]: of the command that would have compiled the library.
expect_command() {
  grep -qE -- "$1" library_command && ! grep -qE -- "${2:--march}" library_command && return
  echo "The library's command must match '$1' and not '${2:--march}', got: $(< library_command)"
  exit 1
}

# expect_library FOLDER
expect_library() {
  if [[ $kind == shared ]]; then test -e "$1/libposenc.so.0"; else test -e "$1/libposenc.a"; fi
}

case $way in
  add_subdirectory)
    with_cmake C c99 -DSOURCES="$source_dir" "$shared" -DCMAKE_CXX_VISIBILITY_PRESET=hidden
    expect_library C/posenc
    expect_command ' -O2 .*-fPIC| -fPIC .*-O2' '-march|visibility=hidden'

    rm library_command
    cmake -S "$here/linker" -B CXX -DLANGUAGE=CXX -DSOURCES="$source_dir" "$shared" \
      "-DCMAKE_CXX_FLAGS=-O0 -fno-exceptions"
    cmake --build CXX
    [[ ! -e library_command ]] || { echo "The library was built although nothing links it." && exit 1; }
    with_cmake CXX "cxx17 $([[ $kind == static ]] && echo cxx20 || echo cxx20_paths)"
    expect_command ' -O0 -fno-exceptions .*-fexceptions' ' -O2 '
    ;;
  installed)
    cmake -S "$source_dir" -B library "$shared" -DCMAKE_INSTALL_LIBDIR=lib \
      -DPOSENC_BUILD_{TESTS,EXAMPLES,BENCHMARKS}=OFF
    cmake --build library
    cmake --install library --prefix "$work/installed" > /dev/null
    mv installed moved
    rm -r library
    expect_library moved/lib
    expect_command ' -O2 '

    with_cmake C c99 -DLOCATION="$work/moved" -DCOMPONENTS=c -DCMAKE_DISABLE_FIND_PACKAGE_Eigen3=ON
    with_cmake CXX cxx17 -DLOCATION="$work/moved" -DCOMPONENTS=c -DCMAKE_DISABLE_FIND_PACKAGE_Eigen3=ON
    with_cmake CXX "$([[ $kind == shared ]] && echo cxx20 || echo cxx20_paths)" -DCOMPONENTS=compiled \
      -DCMAKE_DISABLE_FIND_PACKAGE_Eigen3=OFF

    # PKG_CONFIG_LIBDIR hides Eigen.
    for options in '' --static; do
      PKG_CONFIG_LIBDIR=$work/moved/lib/pkgconfig PKG_CONFIG_PATH='' \
        with_pkg_config "$options posenc-c" "$CC" -std=c99 "$here/linker/c99.c"
    done
    PKG_CONFIG_PATH=$work/moved/lib/pkgconfig:$work/moved/share/pkgconfig:${PKG_CONFIG_PATH:-} \
      with_pkg_config posenc-compiled "$CXX" -std=c++20 "$here/linker/cxx20_paths.cpp"
    ;;
  *)
    echo "Unknown way: $way"
    exit 1
    ;;
esac
