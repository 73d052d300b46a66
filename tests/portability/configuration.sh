# shellcheck shell=bash disable=SC2154,SC2034 # Part of `run`, with which it shares variables.
# The README's program and the core tests, after every standard header and with no warning allowed. The words:
#
#   compiler         gcc12, gcc14, clang14, clang20 (with libc++), or the system's gcc or clang
#   standard         cxx20, which is the default, or cxx23
#   Eigen            eigen3 or eigen5
#   instruction set  sse2, avx2, avx512 or neon, for the compiler's flags; the tests run the kernels of every set
#   any of           ofast, noexcept (no exceptions and no RTTI), tsan, and api, which only compiles, but the whole API

prepare_configuration() {
  [[ $1 == *api* ]] || require googletest
  [[ $1 != *eigen5* ]] || eigen5_prefix
  [[ $1 != *neon* ]] || require qemu-aarch64:qemu-user
  case -$1- in
    *gcc12*neon*) require aarch64-linux-gnu-g++-12:g++-12-aarch64-linux-gnu ;;
    *neon*) require aarch64-linux-gnu-g++:g++-aarch64-linux-gnu ;;
  esac
  case -$1- in
    *-gcc12-*) require g++-12:g++-12 ;;
    *-gcc14-*) gcc14_command ;;
    *-clang14-*) require clang++-14:clang-14 && { [[ $1 != *tsan* ]] || require libclang-rt-14-dev; } ;;
    *-clang20-*) clang20_command ;;
    *-clang-*) require clang++:clang && { [[ $1 != *tsan* ]] || require libclang-rt-dev; } ;;
  esac
}

# check_configuration WORD-WORD-...
check_configuration() {
  local word compiler=g++ standard=c++20 flags=() level=(-O1) link=() launcher=() feature=sse2 support
  for word in ${1//-/ }; do
    flags+=("-DPOSENC_CLAIMS_${word^^}")
    case $word in
      gcc | cxx20 | api) ;;
      gcc12) compiler=g++-12 ;;
      gcc14) compiler=$(gcc14_command) ;;
      clang) compiler=clang++ ;;
      clang14) compiler=clang++-14 ;;
      clang20) compiler=$(clang20_command) flags+=(-stdlib=libc++) ;;
      cxx23) standard=c++2b ;; # clang 14 knows no other name for it
      eigen3) flags+=(-isystem "$eigen3") ;;
      eigen5) flags+=(-isystem "$(eigen5_prefix)/include/eigen3") ;;
      sse2) flags+=(-march=x86-64) ;;
      avx2) flags+=(-march=x86-64-v3) feature=avx2 ;;
      avx512) flags+=(-march=x86-64-v4) feature=avx512vl ;;
      neon)
        if [[ $1 == *clang* ]]; then flags+=(--target=aarch64-linux-gnu); else compiler=aarch64-linux-gnu-$compiler; fi
        link=(-static) launcher=(qemu-aarch64)
        ;;
      ofast) if [[ $1 == *clang* ]]; then level=(-O3 -ffast-math); else level=(-Ofast); fi ;; # clang retires -Ofast
      noexcept) flags+=(-fno-exceptions -fno-rtti) ;;
      # Older ThreadSanitizers cannot start where addresses are as random as recent kernels make them.
      tsan) flags+=(-fsanitize=thread -g1) && if setarch -R true; then launcher=(setarch -R); fi ;;
      *) fail "'$word' names no check and no part of a configuration; see the head of $here/configuration.sh" ;;
    esac
  done
  # g++ 12.1 and 12.2 report their own AVX-512 intrinsics inside Eigen's functions, as in .setup/programs.cmake.
  [[ $feature != avx512vl || $("$compiler" -dumpfullversion 2>&1) != 12.[12].* ]] || flags+=(-Wno-init-self)
  flags+=("-std=$standard" "${includes[@]}")
  local first=(-include "$here/standard_headers.hpp" -include readme_program.hpp -include "$here/claims.hpp")
  if [[ $1 == *api* ]]; then
    "$source_dir/tests/packaging/no_warnings.sh" "$compiler" "${flags[@]}" "${first[@]}" -fsyntax-only
    return
  fi

  # An installed GoogleTest would suit only one processor and one standard library.
  flags+=(-pthread -isystem "$gtest_sources/include")
  "$compiler" "${flags[@]}" -w -I "$gtest_sources" -include src/gtest-all.cc -c "$gtest_sources/src/gtest_main.cc" \
    -o "$work/gtest.o"
  # One unit, as parsing the headers is much of the cost.
  for support in attend expect_error grid oracle; do first+=(-include "support/$support.cpp"); done
  "$compiler" "${flags[@]}" "${level[@]}" -Wall -Wextra -Werror -I "$source_dir/tests" "${first[@]}" \
    -c "$here/core.cpp" -o "$work/core.o"
  "$compiler" "${flags[@]}" "${level[@]}" "${link[@]}" "$work/core.o" "$work/gtest.o" -o "$work/core"
  host_has "$feature" || { skipped="compiled but not run: this CPU lacks $feature" && return; }
  local set sets=(avx512 avx2 sse2)
  [[ $1 != *neon* && $1 != *tsan* ]] || sets=(avx512) # the best alone: Arm has one set, and threads do not depend on it
  for set in "${sets[@]}"; do POSENC_MAX_ISA=$set timeout 900 "${launcher[@]}" "$work/core"; done
}
