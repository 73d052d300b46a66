// A file of the same program that is compiled as by nvcc --default-stream per-thread.
#include <posenc/cuda.cuh>

namespace posenc::test {

void encode_keys_in_a_per_thread_file(const cuda::Encoding& rope, const cuda::View<float, 4>& k, cudaStream_t stream) {
  cuda::encode_keys(rope, k, {}, stream);
}

}  // namespace posenc::test
