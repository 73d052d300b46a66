// An ordinary compiler may hold an encoding of the device, but it cannot make a kernel.
#include <cuda_runtime.h>
#undef POSENC_CUDA_ON_HOST

#include <posenc/cuda.cuh>

posenc::cuda::Encoding set_up([[maybe_unused]] const posenc::cuda::View<float, 4>& k) {
  const posenc::cuda::Encoding rope(posenc::Rope<float>({.head_dim = 2}));
#ifdef POSENC_MISTAKE
  posenc::cuda::encode_keys(rope, k, {}, nullptr);
#endif
  return rope;
}
