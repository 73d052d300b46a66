// What the library takes from the heap. This file replaces operator new, so it is a program of its own.
#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <functional>
#include <new>
#include <posenc/encodings/resize_grid.hpp>
#include <posenc/posenc.hpp>
#include <thread>
#include <utility>
#include <vector>

#include "support/buffer.hpp"
#include "support/counted_heap.inl"
#include "support/dense.hpp"

namespace posenc::test {
namespace {
struct IdlePool;
}
}  // namespace posenc::test

template <>
inline constexpr bool posenc::detail::is_eager<posenc::test::IdlePool> = true;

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
  const AnyEncoding<float> t5 = T5Bias<float>({.heads = 1}), shaw = RelativeKeys<float>({.head_dim = 8, .left = 9});
  for (const AnyEncoding<float>* encoding : {&t5, &shaw}) {
    const std::size_t for_1024 = attention_bytes(*encoding, 1024, false, true),
                      for_4096 = attention_bytes(*encoding, 4096, false, true);
    EXPECT_LE(for_4096, 4 * for_1024);
    EXPECT_LT(for_4096, 4096U * 4096U / 2) << "that is a byte for each visible pair of tokens";
  }
}

TEST(Allocation, ATablesGradientTakesNoMoreMemoryForMoreSequences) {
  const RelativeKeys<float> shaw({.head_dim = 8, .left = 1 << 16});
  std::vector<float> d_weights(static_cast<std::size_t>(8 * shaw.weights().extent(0)));
  const auto bytes_for = [&](Index sequences) {
    Dense x({1, 1, sequences, 8}), out(x.shape);
    Dense<double> log_sum_exp({1, 1, 1, sequences});
    std::vector<std::int32_t> starts;
    for (std::int32_t start = 0; start <= sequences; ++start) starts.push_back(start);
    const AttentionOptions options = {.log_sum_exp = log_sum_exp.rows(),
                                      .sequence_starts = {starts.data(), {sequences + 1}}};
    const View<float, 2> to(d_weights.data(), {shaw.weights().extent(0), 8});
    return bytes_requested_by([&] {
      attention_backward(shaw, x.view(), x.view(), x.view(), out.view(), x.view(), {.weights = to}, options);
    });
  };
  EXPECT_LT(bytes_for(40), bytes_for(10) * 3 / 2);
}

TEST(Allocation, PackedSequencesAndRangesTakeMemoryLinearInLength) {
  const auto bytes_for = [](Index tokens, std::int32_t length, bool as_ranges) {
    Dense x({1, 1, tokens, 8}), out(x.shape);
    std::vector<std::int32_t> starts, ranges;
    for (std::int32_t start = 0; start <= tokens; start += length) starts.push_back(start);
    for (std::int32_t query = 0; query < tokens; ++query)
      ranges.insert(ranges.end(), {query / length * length, query + 1});
    const AttentionOptions packed{.sequence_starts = {starts.data(), {std::ssize(starts)}}};
    const AttentionOptions ranged{.key_ranges = {ranges.data(), {1, tokens, 2}}};
    return bytes_requested_by(
        [&] { attention(NoPE(), x.view(), x.view(), x.view(), out.view(), as_ranges ? ranged : packed); });
  };
  for (const bool as_ranges : {false, true}) {
    for (const std::int32_t length : {16, 128}) {
      EXPECT_LE(bytes_for(1 << 15, length, as_ranges), 4 * bytes_for(1 << 13, length, as_ranges));
    }
  }
}

TEST(Allocation, SequencesThatSharePagesDoNotEachTabulateTheirBias) {
  constexpr Index sequences = 48, heads = 32, keys = 1 << 13;
  Dense q({sequences, heads, 4, 1}), out(q.shape), pool({1, heads, keys, 1});
  const std::vector<std::int32_t> pages(sequences), lengths(sequences, keys);
  const PagedKv<float> paged{pool.view(), pool.view(), {pages.data(), {sequences, 1}}, {lengths.data(), {sequences}}};
  const Alibi<float> alibi({.heads = heads});
  EXPECT_LT(bytes_requested_by([&] { attention(alibi, q.view(), paged, out.view()); }),
            sequences * heads * keys * sizeof(float) / 4);
}

TEST(Allocation, DecodingOverPagesOrAtPositionsAllocatesNothingPerToken) {
  const Rope<float> rope({.head_dim = 16});
  Dense x({1, 2, 1, 16}), out(x.shape), pool({1, 2, 4, 16});
  KvCache<float> cache({.kv_heads = 2, .head_dim = 16, .capacity = 40, .sinks = 0});
  const std::vector<std::int32_t> pages(50);
  const auto decode = [&](std::int32_t length) {
    attention(rope, x.view(), PagedKv<float>{pool.view(), pool.view(), {pages.data(), {1, 50}}, {&length, {1}}},
              out.view());
    cache.append(rope, x.view(), x.view(), Positions::from(3 * length));
    attention(rope, x.view(), cache, out.view());
  };
  decode(1);
  const std::size_t before = requested_bytes;
  for (std::int32_t length = 2; length <= 200; ++length) decode(length);
  EXPECT_EQ(requested_bytes - before, 0U);
}

/// Its jobs never start, so the caller does all the work, in the memory that so many threads would need.
struct IdlePool {
  int threads;

  int NumThreads() const { return threads; }
  void Schedule(const std::function<void()>& /*job*/) const {}
};

TEST(Allocation, APoolGetsMemoryOnlyForTheTasksThatThereAre) {
  Dense q({1, 1, 16, 16}), k({1, 1, 1 << 14, 16}), out(q.shape), d_k(k.shape), weights({1, 1, 16, 1 << 14});
  Dense<double> log_sum_exp({1, 1, 1, 16});
  const std::size_t key_bytes = k.cells.size() * sizeof(float);
  const auto backward_bytes = [&](IdlePool pool) {
    const AttentionOptions options{
        .log_sum_exp = log_sum_exp.rows(), .threads = pool, .attention_weights = weights.view()};
    EXPECT_LT(bytes_requested_by([&] { attention(NoPE(), q.view(), k.view(), k.view(), out.view(), options); }),
              key_bytes);
    return bytes_requested_by([&] {
      attention_backward(NoPE(), q.view(), k.view(), k.view(), out.view(), q.view(), {.k = d_k.view()}, options);
    });
  };
  EXPECT_EQ(backward_bytes({64}), backward_bytes({1}));
}

TEST(Allocation, FewQueriesDoNotUnpackACache) {
  const Index heads = 1, keys = 1 << 15, width = 64, tile_bytes = 512 * 2 * width * 4;
  Dense<Eigen::half> k({1, heads, keys, width});
  KvCache<Eigen::half> cache({.kv_heads = heads, .head_dim = width, .capacity = keys});
  cache.append(NoPE(), k.view(), k.view());
  IdlePool pool{2};
  for (const Index queries : {9, 25}) {  // one block for each KV head, and two
    Dense q({1, 8 * heads, queries, width}), out(q.shape);
    const std::size_t bytes =
        bytes_requested_by([&] { attention(NoPE(), q.view(), cache, out.view(), {.threads = pool}); });
    EXPECT_LT(bytes, static_cast<std::size_t>(4 * pool.threads * tile_bytes)) << queries << " queries";
  }
}

/// Lets memory run out at each request of a call in turn. `fresh()` makes the state, and `seen(state)` is all that a
/// user can tell of it. The call must either throw and change nothing, or do all its work.
template <class Fresh, class Call, class Seen>
void expect_all_or_nothing(const Fresh& fresh, const Call& call, const Seen& seen) {
  auto done = fresh();
  const auto before = seen(done);
  call(done);
  const auto after = seen(done);
  ASSERT_NE(before, after);
  long allowed = 0;
  for (bool ran_out = true; ran_out; ++allowed) {
    auto state = fresh();
    bool threw = false;
    std::thread([&] {
      requests_until_failure = allowed;
      try {
        call(state);
      } catch (const std::bad_alloc&) {
        threw = true;
      }
      ran_out = std::exchange(requests_until_failure, -1) == 0;
    }).join();
    ASSERT_TRUE(seen(state) == (threw ? before : after)) << "after " << allowed << " requests";
  }
  EXPECT_GT(allowed, 2) << "the call takes no memory";
}

using Floats = std::vector<float>;

/// What each of two queries makes of a cache, and its size.
Floats contents_of(const KvCache<float>& cache) {
  Dense q({1, 1, 2, 8}, 1.0F), out(q.shape);
  attention(NoPE(), q.view(), cache, out.view(), {.causal = true});
  out.cells.push_back(static_cast<float>(cache.size()));
  return out.cells;
}

struct OutOfMemory : testing::Test {
  static constexpr Index tokens = 100;
  Random random{1};
  Dense<float> x{{1, 1, tokens, 8}, random};
  IdlePool pool{2};
  T5Bias<float> t5{{.heads = 1}};
  MultiHeadAttention<float> layer{{.d_model = 8, .heads = 1}};

  KvCache<float> filled_cache(Index capacity) {
    KvCache<float> cache({.kv_heads = 1, .head_dim = 8, .capacity = capacity, .sinks = 1});
    cache.append(NoPE(), x.view().slice(2, capacity % 7, 9), x.view().slice(2, 0, 9));
    return cache;
  }

  /// For a call whose outputs all lie in one array.
  template <class Call>
  void expect_all_or_nothing_written(Index size, const Call& call) {
    expect_all_or_nothing([&] { return Floats(static_cast<std::size_t>(size), 1.0F); },
                          [&](Floats& cells) { call(cells.data()); }, std::identity());
  }
};

TEST_F(OutOfMemory, NoCellOfAResizedGridIsWritten) {
  expect_all_or_nothing_written(3 * 5 * 8, [&](float* to) { resize_grid(x.rows(), View<float, 3>(to, {3, 5, 8})); });
}

TEST_F(OutOfMemory, ALayerLeavesItsCache) {
  Dense out(x.shape);
  expect_all_or_nothing(
      [&] { return filled_cache(2 * tokens); },
      [&](KvCache<float>& cache) { layer.forward(t5, x.rows(), cache, out.rows(), {.threads = pool}); }, contents_of);
}

TEST_F(OutOfMemory, AttentionWritesNeitherResultNorWeights) {
  expect_all_or_nothing_written(tokens * (8 + tokens), [&](float* to) {
    attention(t5, x.view(), x.view(), x.view(), View<float, 4>(to, x.shape),
              {.threads = pool, .attention_weights = {to + tokens * 8, {1, 1, tokens, tokens}}});
  });
}

TEST_F(OutOfMemory, NoSequenceOfAPackedCallIsWritten) {
  const std::vector<std::int32_t> starts = {0, 3, 30, tokens};
  Dense out(x.shape);
  Dense<double> log_sum_exp({1, 1, 1, tokens});
  const AttentionOptions options{
      .log_sum_exp = log_sum_exp.rows(), .threads = pool, .sequence_starts = {starts.data(), {4}}};
  expect_all_or_nothing_written(tokens * 8, [&](float* to) {
    attention(t5, x.view(), x.view(), x.view(), View<float, 4>(to, x.shape), options);
  });
  expect_all_or_nothing_written(32 + tokens * 8, [&](float* to) {
    attention_backward(t5, x.view(), x.view(), x.view(), out.view(), x.view(),
                       {.k = {to + 32, x.shape}, .weights = {to, {32, 1}}}, options);
  });
}

TEST_F(OutOfMemory, ACacheThatIsGivenItsFirstPositionsStaysAsItWas) {
  const auto fresh = [&] {
    KvCache<float> cache({.kv_heads = 1, .head_dim = 8, .capacity = tokens});
    cache.append(NoPE(), x.view().slice(2, 0, 9), x.view().slice(2, 9, 9));
    return cache;
  };
  const View<float, 4> more = x.view().slice(2, 20, 2);
  expect_all_or_nothing(
      fresh, [&](KvCache<float>& cache) { cache.append(NoPE(), more, more, Positions::from(50)); }, contents_of);
}

TEST_F(OutOfMemory, TheBackwardPassWritesNoGradient) {
  Dense q({2, 1, 8 * tokens, 8}, random), k({2, 1, 10, 8}, random), out(q.shape);
  Dense<double> log_sum_exp({1, 2, 1, 8 * tokens});
  const AttentionOptions options{.log_sum_exp = log_sum_exp.rows(), .threads = pool};
  attention(t5, q.view(), k.view(), k.view(), out.view(), options);
  expect_all_or_nothing_written(32 + std::ssize(q.cells), [&](float* to) {
    attention_backward(t5, q.view(), k.view(), k.view(), out.view(), q.view(),
                       {.q = {to + 32, q.shape}, .weights = {to, {32, 1}}}, options);
  });
}

TEST_F(OutOfMemory, ALayerAddsToNoGradient) {
  expect_all_or_nothing_written(64 + 64 + 32, [&](float* to) {
    layer.backward(t5, x.rows(), x.rows(),
                   {.query = {{to, {8, 8}}, {}}, .output = {{to + 64, {8, 8}}, {}}, .weights = {to + 128, {32, 1}}},
                   {.threads = pool});
  });
}

template <class T, class Seen>
void expect_whole_assignment(const T& old, const T& larger, const Seen& seen) {
  expect_all_or_nothing([&] { return old; }, [&](T& state) { state = larger; }, seen);
}

TEST_F(OutOfMemory, AnAssignmentChangesNothing) {
  expect_whole_assignment(filled_cache(10), filled_cache(20), contents_of);
  expect_whole_assignment(layer, MultiHeadAttention<float>({.d_model = 16, .heads = 1}), [](const auto& held) {
    return Floats{held.query().weight(1, 1), held.output().weight(1, 1)};
  });
  const auto effects = [](const AnyEncoding<float>& encoding) {
    const Limits limits = encoding.limits();
    Dense cells({1, std::max<Index>(limits.heads, 1), 2, std::max({limits.d_model, limits.head_dim, Index{2}})}, 1.0F);
    encode_embeddings(encoding, cells.rows());
    encode_keys(encoding, cells.view());
    add_bias(encoding, cells.view(), {}, {});
    return cells.cells;
  };
  const Rope<float> rope({.head_dim = 2}), wider({.head_dim = 64});
  expect_whole_assignment(rope, wider, effects);
  expect_whole_assignment(Chain(rope, rope), Chain(wider, wider), effects);
  expect_whole_assignment(Sinusoidal<float>({.d_model = 2}), Sinusoidal<float>({.d_model = 64}), effects);
  expect_whole_assignment(t5, T5Bias<float>({.heads = 4, .max_distance = 256}), effects);
  expect_whole_assignment(Alibi<float>({.heads = 1}), Alibi<float>({.heads = 4}), effects);
  expect_whole_assignment(Learnable<float>({.d_model = 2, .max_length = 2}),
                          Learnable<float>({.d_model = 8, .max_length = 2}), effects);
}

TEST_F(OutOfMemory, AnAssignmentOfTheSameSizesNeedsNoneAndKeepsViewsGood) {
  const MultiHeadAttention<float> other_layer({.d_model = 8, .heads = 1, .seed = 1});
  const T5Bias<float> other_t5({.heads = 1, .seed = 1});
  const View<float, 2> weights = layer.key().weight, table = t5.weights();
  EXPECT_EQ(bytes_requested_by([&] { layer = other_layer, t5 = other_t5; }), 0U);
  EXPECT_EQ(weights(1, 1), other_layer.key().weight(1, 1));
  EXPECT_EQ(table(1, 0), other_t5.weights()(1, 0));
}

}  // namespace
}  // namespace posenc::test
