// Stores one step's keys in a paged cache on the GPU, with RoPE fused in, and compares the pages with the CPU's keys.
#include <cmath>
#include <cstdio>
#include <memory>
#include <posenc/core/calls.hpp>
#include <stdexcept>
#include <vector>

#include "../support/output.h"
#include "store_keys.cuh"

namespace {

using posenc::Index;

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

template <class T>
std::shared_ptr<T> to_device(const std::vector<T>& values) {
  T* memory = nullptr;
  check(cudaMalloc(&memory, values.size() * sizeof(T)));
  check(cudaMemcpy(memory, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice));
  return {memory, [](T* own) { cudaFree(own); }};
}

}  // namespace

int main() try {
  check_output_at_exit();
  constexpr Index tokens = 5, kv_heads = 2, head_dim = 192, page_count = 3, page_size = 4;
  const posenc::Rope<float> rope(
      {.head_dim = head_dim, .scaling = posenc::Yarn{.factor = 4, .original_length = 8192}, .rotary_dim = 160});
  const posenc::cuda::Encoding on_device(rope);

  // Three tokens of a prompt that cross into another page, one of a sequence far along, and one of padding.
  const std::vector<std::int32_t> positions = {2, 3, 4, 2'000'000'001, 0}, slots = {10, 11, 0, 5, -1};
  std::vector<__half> keys, pages(page_count * kv_heads * page_size * head_dim, __float2half_rn(0));
  std::vector<float> expected;
  for (int i = 0; i < tokens * kv_heads * head_dim; ++i) {
    keys.push_back(__float2half_rn(std::sin(static_cast<float>(i))));
    expected.push_back(__half2float(keys.back()));
  }

  const auto device_keys = to_device(keys), device_pages = to_device(pages);
  const auto device_positions = to_device(positions), device_slots = to_device(slots);
  using posenc::cuda::View;
  const example::NewKeys step = {View<const __half, 3>(device_keys.get(), {tokens, kv_heads, head_dim}),
                                 View<const std::int32_t, 1>(device_positions.get(), {tokens}),
                                 View<const std::int32_t, 1>(device_slots.get(), {tokens}),
                                 View<__half, 4>(device_pages.get(), {page_count, kv_heads, page_size, head_dim})};
  check(example::store_keys(on_device, step, nullptr));
  check(cudaMemcpy(pages.data(), device_pages.get(), pages.size() * sizeof(__half), cudaMemcpyDeviceToHost));

  const auto turned = posenc::View<float, 4>(expected.data(), {1, tokens, kv_heads, head_dim}).transpose(1, 2);
  posenc::encode_keys(rope, turned, posenc::Positions::of(positions));
  const posenc::View<__half, 4> stored(pages.data(), {page_count, kv_heads, page_size, head_dim});
  constexpr float tolerance = 0x1p-11F + 1e-5F;  // half's rounding of a value below 2, and both sides' angles
  bool all_right = true;
  for (std::size_t token = 0; slots[token] >= 0; ++token) {
    const Index page = slots[token] / page_size, place = slots[token] % page_size;
    int right = 0;
    for (Index i = 0; i < kv_heads * head_dim; ++i) {
      const Index head = i / head_dim, channel = i % head_dim;
      right +=
          std::abs(__half2float(stored(page, head, place, channel)) - turned(0, head, token, channel)) <= tolerance;
    }
    std::printf("position %10d went to page %td, place %td: %d of %td channels are the CPU's, rounded to half\n",
                positions[token], page, place, right, kv_heads * head_dim);
    all_right = all_right && right == kv_heads * head_dim;
  }
  return all_right ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
