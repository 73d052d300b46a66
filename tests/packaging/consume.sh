#!/usr/bin/env bash
# consume.sh WAY: builds and runs a program of consumer/ the way that a user would. CMake sets CXX and EIGEN_INCLUDE.
# Eigen3_DIR, if set, is the Eigen that find_package must accept.
# Each way compiles one: hf.cpp, main.cpp where nlohmann/json is hidden, or paths.cpp where only the route differs.
set -euo pipefail
way=$1
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
source_dir=$here/../..
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset CMAKE_BUILD_TYPE

# found_given_eigen BUILD_FOLDER: CMake goes on to the system's Eigen if the given one refuses the request.
found_given_eigen() { [[ -z ${Eigen3_DIR:-} || $(sed -n 's/^Eigen3_DIR:PATH=//p' "$1/CMakeCache.txt") -ef $Eigen3_DIR ]]; }

# Installs with nothing but Eigen to be found and without building, then moves the install to moved/.
install_and_move() {
  cmake -S "$source_dir" -B library -DCMAKE_INSTALL_PREFIX="$work/installed" \
    -DCMAKE_DISABLE_FIND_PACKAGE_{GTest,benchmark,nlohmann_json,CLI11}=ON | tee configure.log
  grep -q "skipping tests, for lack of .*libgtest-dev" configure.log
  found_given_eigen library
  cmake --install library > /dev/null
  mv installed moved
  rm -r library
}

# Commits the working tree, so that the test needs no history and sees uncommitted changes.
make_repository() {
  # A git hook that runs the tests sets these to the real repository.
  unset GIT_DIR GIT_INDEX_FILE GIT_WORK_TREE
  export GIT_CONFIG_GLOBAL=/dev/null
  git init -q -b main repository
  cp -R "$source_dir"/{CMakeLists.txt,LICENSE,.setup,include,src,tests,examples,benchmarks} repository
  git -C repository add .
  git -C repository -c user.name=test -c user.email=test@example.invalid commit -qm "The library"
}

# configure LOCATION [CMAKE_ARG...]
configure() { cmake -S "$here/consumer" -B build -DWAY="$way" -DLOCATION="$1" "${@:2}" 2>&1 | tee consumer.log; }

# with_cmake PROGRAM LOCATION [CMAKE_ARG...]
with_cmake() {
  configure "${@:2}"
  cmake --build build --target "$1"
  "build/$1"

  cmake --install build --prefix "$work/user_prefix"
  if [[ -e user_prefix || -n $(find build -name CTestTestfile.cmake) ]]; then
    echo "posenc added its install rules or its tests to the user's project."
    exit 1
  fi
}

# with_compiler PROGRAM FLAG...
with_compiler() {
  "$CXX" -std=c++20 "${@:2}" "$here/consumer/$1.cpp" -o consumer
  ./consumer
}

# The version that the installed header states, as a C compiler reads it.
header_version() {
  "$CXX" -x c -std=c99 -pedantic-errors -Werror=undef -E -P -I moved/include "$here/consumer/version.in" | xargs | tr ' ' .
}

# expect_version SOURCE VERSION
expect_version() {
  local stated
  stated=$(header_version)
  [[ $2 == "$stated" ]] && return
  echo "version.hpp says $stated, but $1 says '$2'."
  exit 1
}

case $way in
  find_package)
    install_and_move
    with_cmake hf "$work/moved"
    found_given_eigen build
    expect_version "the CMake package" "$(sed -n 's/^-- Found posenc //p' consumer.log)"
    configure "$work/moved" -DCOMPONENTS=hf -DOWN_JSON=ON
    IFS=. read -r major minor _ <<< "$(header_version)"
    if configure "$work/moved" -DWANTED="$major.$((minor + 1))"; then exit 1; fi
    grep -q "requested version" consumer.log
    ;;
  find_package_without_json)
    install_and_move
    with_cmake main "$work/moved" -DCMAKE_FIND_ROOT_PATH="$work/nowhere" -DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY
    grep -q "skipping posenc::hf" consumer.log
    if configure "$work/moved" -DCOMPONENTS=hf; then exit 1; fi
    grep -q "There is no posenc::hf" consumer.log
    if configure "$work/moved" -DCOMPONENTS=c; then exit 1; fi
    grep -q "Only posenc's headers are installed" consumer.log
    ;;
  fetch_content)
    make_repository
    with_cmake paths "file://$work/repository"
    ;;
  add_subdirectory)
    with_cmake paths "$source_dir"
    ;;
  parent_eigen)
    with_cmake main "$source_dir" -DCMAKE_DISABLE_FIND_PACKAGE_nlohmann_json=ON
    grep -q "skipping posenc::hf" consumer.log
    ;;
  pkg_config)
    install_and_move
    export PKG_CONFIG_PATH=$work/moved/share/pkgconfig:${PKG_CONFIG_PATH:-}
    [[ $(pkg-config --print-requires posenc | cut -d' ' -f1) == eigen3 ]]
    for package in posenc posenc-hf; do expect_version "$package.pc" "$(pkg-config --modversion "$package")"; done
    flags=$(pkg-config --cflags posenc-hf)
    # shellcheck disable=SC2086 # pkg-config prints several flags.
    with_compiler paths $flags
    ;;
  copied_headers)
    cp -R "$source_dir/include" vendored
    mkdir vendored/nlohmann
    echo '#error The core must need only Eigen.' | tee vendored/nlohmann/json{,_fwd}.hpp > /dev/null
    with_compiler main -I vendored -isystem "$EIGEN_INCLUDE"
    ;;
  *)
    echo "Unknown way: $way"
    exit 1
    ;;
esac
