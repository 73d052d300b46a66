# shellcheck shell=bash disable=SC2154
# Builds the project's own CUDA programs. CMake knows nothing of them, so no other build looks for CUDA. Needs
# toolchains.sh.
#
#   CUDACXX             the nvcc to use; else the one on PATH, or conda-forge's
#   NVCC_APPEND_FLAGS   more flags, which nvcc reads itself

nvcc_command() {
  command -v "${CUDACXX:-nvcc}" && return
  [[ -z ${CUDACXX:-} ]] || fail "CUDACXX names no command: $CUDACXX"
  nvcc13_command
}

# compile_cuda OUTPUT ARG...: for sm_80 and sm_90, with PTX for later GPUs.
compile_cuda() {
  local nvcc eigen_flags
  require g++:g++ pkg-config:pkg-config
  require libeigen3-dev
  nvcc=$(nvcc_command)
  read -ra eigen_flags <<< "$(pkg-config --cflags-only-I eigen3)"
  mkdir -p "$(dirname "$1")"
  say "compiling $1 with $nvcc"
  "$nvcc" -std=c++20 -DEIGEN_NO_CUDA -gencode arch=compute_80,code=sm_80 -gencode 'arch=compute_90,code=[sm_90,compute_90]' \
    --threads "$jobs" -Xcompiler -Wall,-Wextra -I "$source_dir/include" -I "$source_dir" "${eigen_flags[@]/#-I/-isystem=}" \
    -o "$@" >&2
}

# build_cuda KIND NAME: a folder's .cu files make a program, or a module if the folder has a main.py.
build_cuda() {
  local folder=$source_dir/$1/$2 flags=(-O2)
  [[ ! -f $folder/main.py ]] || flags+=(--shared -Xcompiler -fPIC)
  locked "$build_dir/cuda.lock" compile_cuda "$build_dir/$1/$2" "${flags[@]}" "$folder"/*.cu
}
