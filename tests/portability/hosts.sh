# shellcheck shell=bash disable=SC2154,SC2034 # Part of `run`, with which it shares variables.
# The README's program and host_program.cpp, with the toolchains that have no GoogleTest at hand.

mingw=x86_64-w64-mingw32-g++-posix

check_nvcc() {
  printf '#include "%s"\n' "$here/standard_headers.hpp" readme_program.hpp posenc/{hf.hpp,gguf.hpp,cuda.cuh} \
    "$here/host_program.cpp" > "$work/program.cu"
  # Eigen's Tensor gives the warnings 20012, 20014 and 20015 by itself.
  "$(nvcc13_command)" -std=c++20 -Werror all-warnings -diag-suppress 20012,20014,20015 -Xcompiler -Wall,-Wextra,-Werror \
    "${includes[@]}" -isystem "$eigen3" "$work/program.cu" -o "$work/program"
  "$work/program"
}

check_windows() {
  local flags=("${includes[@]}" -isystem "$eigen3" -include "$here/windows_first.hpp" -include readme_program.hpp)
  "$source_dir/tests/packaging/no_warnings.sh" "$mingw" "${flags[@]}" -fsyntax-only
  "$mingw" -std=c++20 -O1 -Wall -Wextra -Werror -static "${flags[@]}" "$here/host_program.cpp" -o "$work/program.exe"

  export WINEPREFIX=$work/wine WINEDEBUG=-all WINEDLLOVERRIDES='mscoree,mshtml,winemenubuilder.exe='
  local status=0
  if timeout 600 wine cmd /c exit; then
    timeout 600 wine "$work/program.exe" || status=$?
    wineserver --wait # it writes to the prefix as it ends
  else
    skipped="compiled but not run: Wine does not start here"
  fi
  return "$status"
}
