// What the library takes from the heap. This file replaces operator new, so it is a program of its own.
#include <gtest/gtest.h>

#include <atomic>
#include <cstddef>
#include <cstdlib>
#include <new>
#include <posenc/posenc.hpp>
#include <thread>
#include <vector>

#include "support/buffer.hpp"

namespace {

std::atomic<std::size_t> requested_bytes = 0;

void* counted_allocation(std::size_t bytes, std::align_val_t alignment = std::align_val_t{alignof(std::max_align_t)}) {
  requested_bytes += bytes;
  const auto unit = static_cast<std::size_t>(alignment);
  void* memory = std::aligned_alloc(unit, (bytes / unit + 1) * unit);
  if (memory == nullptr) std::abort();
  return memory;
}

// Inlined, this looks to g++ like a call of free on the result of new.
[[gnu::noinline]] void release(void* memory) { std::free(memory); }

}  // namespace

// The array forms are here because a sanitizer's own would bypass the count.
void* operator new(std::size_t bytes) { return counted_allocation(bytes); }
void* operator new[](std::size_t bytes) { return counted_allocation(bytes); }
void* operator new(std::size_t bytes, const std::nothrow_t&) noexcept { return counted_allocation(bytes); }
void* operator new(std::size_t bytes, std::align_val_t alignment) { return counted_allocation(bytes, alignment); }
void* operator new[](std::size_t bytes, std::align_val_t alignment) { return counted_allocation(bytes, alignment); }
void operator delete(void* memory) noexcept { release(memory); }
void operator delete[](void* memory) noexcept { release(memory); }
void operator delete(void* memory, std::size_t) noexcept { release(memory); }
void operator delete[](void* memory, std::size_t) noexcept { release(memory); }
void operator delete(void* memory, std::align_val_t) noexcept { release(memory); }
void operator delete[](void* memory, std::align_val_t) noexcept { release(memory); }
void operator delete(void* memory, std::size_t, std::align_val_t) noexcept { release(memory); }
void operator delete[](void* memory, std::size_t, std::align_val_t) noexcept { release(memory); }

namespace posenc::test {
namespace {

/// The sum of all requests, which bounds the peak. The call gets a new thread, as a thread keeps scratch memory.
template <class Call>
std::size_t bytes_requested_by(const Call& call) {
  std::size_t bytes = 0;
  std::thread([&] {
    const std::size_t before = requested_bytes;
    call();
    bytes = requested_bytes - before;
  }).join();
  return bytes;
}

TEST(Allocation, RopeOnFloatTensorsAllocatesNothing) {
  for (const Index head_dim : {6, 128, 1030}) {
    const Rope<float> half_split({.head_dim = head_dim, .scaling = Yarn{.factor = 4, .original_length = 64}});
    const AnyEncoding<float> interleaved = Rope<float>({.head_dim = head_dim, .layout = PairLayout::interleaved});
    Buffer<float> x(noise({2, 2, 140, head_dim}, 1), awkward);
    const Positions ids = positions_of({.ids = noise({1, 1, 2, 140}, 2)});

    const std::size_t bytes = bytes_requested_by([&] {
      encode_queries(half_split, x.view());
      encode_keys(half_split, x.view(), ids);
      encode_keys(interleaved, x.view(), Positions::from(1'000'000));
    });
    EXPECT_EQ(bytes, 0U) << "head_dim " << head_dim;
  }
}

TEST(Allocation, OnlyExplicitPositionsAllocate) {
  AttentionOptions options;
  EXPECT_EQ(bytes_requested_by([&] { options.key_positions = Positions::from(4096); }), 0U);

  const std::vector<int> ids = {3, 1, 4, 1, 5, 9, 2, 6};
  EXPECT_GT(bytes_requested_by([&] { options.key_positions = Positions::of(ids); }), 0U);
}

TEST(Allocation, DecodingThroughACacheAllocatesNothingPerToken) {
  const Rope<float> rope({.head_dim = 16});
  KvCache<float> cache({.kv_heads = 2, .head_dim = 16, .capacity = 40, .sinks = 4});
  Buffer<float> x(noise({1, 2, 1, 16}, 1)), out(Shape{1, 2, 1, 16});
  const auto decode = [&](int tokens) {
    for (int token = 0; token < tokens; ++token) {
      cache.append(rope, x.view(), x.view());
      attention(rope, x.view(), cache, out.view(), {.causal = true});
    }
  };
  decode(41);  // the thread's working memory grows until the cache has wrapped
  const std::size_t before = requested_bytes;
  decode(200);
  EXPECT_EQ(requested_bytes - before, 0U);
}

std::size_t attention_bytes(const AnyEncoding<float>& encoding, Index tokens, bool explicit_ids, bool backward) {
  Buffer<float> x(noise({1, 1, tokens, 8}, 1));
  Buffer<float> out(Shape{1, 1, tokens, 8});
  Buffer<float> bias(noise({1, 1, 1, tokens}, 2));
  Buffer<double> log_sum_exp(Shape{1, 1, 1, tokens});
  AttentionOptions options = {.causal = true, .bias = bias.view(), .log_sum_exp = log_sum_exp.rows()};
  if (explicit_ids) {
    Grid ids({1, 1, 1, tokens});
    for (Index t = 0; t < tokens; ++t) ids(0, 0, 0, t) = static_cast<double>(3 * t);
    options.key_positions = positions_of({.ids = ids});
  }
  const View<float, 4> qkv = x.view();
  const std::size_t forward = bytes_requested_by([&] { attention(encoding, qkv, qkv, qkv, out.view(), options); });
  if (!backward) return forward;
  Buffer<float> d_k(Shape{1, 1, tokens, 8}), d_weights(grid_of(encoding.weights()));
  const AttentionGradients<float> to = {.k = d_k.view(), .weights = d_weights.matrix()};
  return bytes_requested_by([&] { attention_backward(encoding, qkv, qkv, qkv, out.view(), qkv, to, options); });
}

TEST(Allocation, AttentionTakesMemoryLinearInLength) {
  for (const char* type : {"none", "rope", "alibi", "t5"}) {
    const AnyEncoding<float> encoding = make_encoding({.type = type, .d_model = 8, .heads = 1});
    for (const bool explicit_ids : {false, true}) {
      SCOPED_TRACE(testing::Message() << type << (explicit_ids ? " with explicit ids" : ""));
      const std::size_t for_512 = attention_bytes(encoding, 512, explicit_ids, false);
      const std::size_t for_2048 = attention_bytes(encoding, 2048, explicit_ids, false);
      EXPECT_GT(for_512, 0U) << "the scratch memory escapes the count";
      EXPECT_LE(for_2048, 4 * for_512);
      EXPECT_LT(for_2048, 2048U * 2048U / 2) << "that is a byte for each visible pair of tokens";
    }
  }
}

TEST(Allocation, TheBackwardPassTakesMemoryLinearInLength) {
  const AnyEncoding<float> t5 = T5Bias<float>({.heads = 1});
  const std::size_t for_1024 = attention_bytes(t5, 1024, false, true),
                    for_4096 = attention_bytes(t5, 4096, false, true);
  EXPECT_LE(for_4096, 4 * for_1024);
  EXPECT_LT(for_4096, 4096U * 4096U / 2) << "that is a byte for each visible pair of tokens";
}

}  // namespace
}  // namespace posenc::test
