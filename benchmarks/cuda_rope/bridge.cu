// RoPE on the GPU behind a C interface, so that main.py can time it in turn with PyTorch, on the same memory.
// A call that fails prints why, and returns null or false.
#include <cstdint>
#include <posenc/cuda.cuh>

#include "benchmarks/peers/tensor.hpp"
#include "benchmarks/support/report_errors.hpp"

namespace {

template <class T>
void turn(const posenc::cuda::Encoding& rope, const Tensor& q, const Tensor& k,
          const posenc::cuda::Positions& positions, cudaStream_t stream) {
  const auto view = [](const Tensor& x) {
    return posenc::cuda::View<T, 4>(static_cast<T*>(x.data), x.extents, x.strides);
  };
  posenc::cuda::encode_queries_and_keys(rope, view(q), view(k), positions, stream);
}

}  // namespace

extern "C" {

posenc::cuda::Encoding* open_rope(int head_dim, bool interleaved) {
  const auto layout = interleaved ? posenc::PairLayout::interleaved : posenc::PairLayout::half_split;
  return or_report(
      [&] { return new posenc::cuda::Encoding(posenc::Rope<float>({.head_dim = head_dim, .layout = layout})); });
}

void close_rope(const posenc::cuda::Encoding* rope) { delete rope; }

/// `ids` has a position for each token, or is null.
bool run_rope(const posenc::cuda::Encoding* rope, const Tensor* q, const Tensor* k, const std::int64_t* ids,
              cudaStream_t stream) {
  return or_report([&] {
    posenc::cuda::Positions positions;
    if (ids != nullptr)
      positions = posenc::cuda::Positions::of(posenc::cuda::View<const std::int64_t, 1>(ids, {q->extents[2]}));
    if (q->element == Tensor::float32) turn<float>(*rope, *q, *k, positions, stream);
    if (q->element == Tensor::float16) turn<__half>(*rope, *q, *k, positions, stream);
    if (q->element == Tensor::bfloat16) turn<__nv_bfloat16>(*rope, *q, *k, positions, stream);
    return true;
  });
}

}  // extern "C"
