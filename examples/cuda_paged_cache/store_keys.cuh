// RoPE fused into the write to a paged cache: each new key is read once, turned in registers, and written once.
#pragma once

#include <cstdint>
#include <posenc/cuda.cuh>

namespace example {

/// One step's new tokens, of all sequences. Nothing checks these shapes, or that a slot lies inside the pages.
struct NewKeys {
  posenc::cuda::View<const __half, 3> keys;             ///< [tokens, kv_heads, head_dim], as the projection left them
  posenc::cuda::View<const std::int32_t, 1> positions;  ///< [tokens]
  posenc::cuda::View<const std::int32_t, 1> slots;      ///< [tokens]: page x page_size + place, or -1 for padding
  posenc::cuda::View<__half, 4> pages;                  ///< [pages, kv_heads, page_size, head_dim]
};

inline constexpr int threads_per_key = 64;

__device__ inline void store_key(const posenc::cuda::RopeView& rope, const NewKeys& step, unsigned token, unsigned head,
                                 int thread) {
  const posenc::Index slot = step.slots(token), page_size = step.pages.extent(2);
  if (slot < 0) return;
  const __half* const from = &step.keys(token, head, 0);
  __half* const to = &step.pages(slot / page_size, head, slot % page_size, 0);

  for (int pair = thread; pair < rope.pairs(); pair += threads_per_key) {
    const int a = rope.first_channel(pair), b = rope.second_channel(pair);
    float first = __half2float(from[a]), second = __half2float(from[b]);
    rope.cos_sin(pair, step.positions(token)).turn(first, second);
    to[a] = __float2half_rn(first);
    to[b] = __float2half_rn(second);
  }
  for (int channel = thread; channel < step.keys.extent(2); channel += threads_per_key) {
    if (!rope.rotates(channel)) to[channel] = from[channel];
  }
}

static __global__ void store_keys_kernel(posenc::cuda::RopeView rope, NewKeys step) {
  store_key(rope, step, blockIdx.x, blockIdx.y, static_cast<int>(threadIdx.x));
}

/// For any Rope with one axis of positions. A layer that has none gets a plain copy.
static inline cudaError_t store_keys(const posenc::cuda::Encoding& encoding, const NewKeys& step, cudaStream_t stream) {
  if (step.keys.extent(0) == 0) return cudaSuccess;
  cudaLaunchConfig_t launch = {};
  launch.gridDim = dim3(static_cast<unsigned>(step.keys.extent(0)), static_cast<unsigned>(step.keys.extent(1)));
  launch.blockDim = dim3(threads_per_key);
  launch.stream = stream;
  return cudaLaunchKernelEx(&launch, store_keys_kernel, encoding.rope_view(), step);
}

}  // namespace example
