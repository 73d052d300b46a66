// KvCache on inputs that are built to catch one kind of fault. cache_model_test.cpp has the random ones.
#include <gtest/gtest.h>

#include <cmath>
#include <optional>
#include <posenc/posenc.hpp>
#include <vector>

#include "support/cache_pair.hpp"
#include "support/expect_error.hpp"

namespace posenc::test {
namespace caches {

constexpr Index batch = 2, heads = 4, kv_heads = 2, head_dim = 16, value_dim = 5;

KvCacheOptions shape_with(Index capacity, std::optional<Index> sinks) {
  return {batch, kv_heads, head_dim, capacity, value_dim, sinks};
}

/// Random tokens, and causal queries.
struct Stream : CachePair<float> {
  Random random{7};

  Stream(const AnyEncoding<float>& with, Index capacity, std::optional<Index> sinks)
      : CachePair(with, shape_with(capacity, sinks)) {}

  void append(Index tokens) { append_noise(tokens, random); }
  oracle::Problem queries(Index count) { return {.q = noise({batch, heads, count, head_dim}, random), .causal = true}; }
};

const Rope<float> plain_rope({.head_dim = head_dim});
const oracle::Formula plain_formula = oracle::rope({oracle::frequencies(head_dim)});

TEST(KvCache, TheCountOfRowsIsNotTakenForThePosition) {
  // Equal scores but for ALiBi: kept tokens 0 | 8 9 stand at distances 2, 1 and 0, so weigh 1/4, 1/2 and 1.
  const Alibi<float> alibi({.slopes = {std::log(2.0)}});
  KvCache<float> cache({.kv_heads = 1, .head_dim = 1, .capacity = 3, .sinks = 1});
  Buffer<float> zero(Grid({1, 1, 1, 1})), out(Shape{1, 1, 1, 1});
  for (int token = 0; token < 10; ++token)
    cache.append(alibi, zero.view(), Buffer<float>(row_of({1.0 * token})).view());
  attention(alibi, zero.view(), cache, out.view(), {.causal = true});
  EXPECT_TRUE(near(out.grid(), row_of({(8 * 0.5 + 9) / 1.75}), 8 * 4 * epsilon<float>));
}

// The oldest keys outlive two thousand evictions, a million tokens into the stream. Each query sees one of them or a
// sink, and nothing else, so its log-sum-exp is that key's score and no average hides a drift.
template <class T>
void expect_no_drift() {
  constexpr Index capacity = 2048, sinks = 4, width = 8, probes = 32, gone = 1'000'000;
  const Rope<float> rope({.head_dim = width, .scaling = Yarn{.factor = 4, .original_length = 16}});
  const auto formula = oracle::rope({.frequencies = rope.frequencies(), .gain = 1 + 0.1 * std::log(4.0)});
  oracle::Problem p = oracle::problem({1, 1, probes, width}, 1, capacity);
  p.v = rounded_to<T>(p.v);
  p.mask = Grid({1, 1, probes, capacity});
  for (Index i = 0; i < probes; ++i) p.mask(0, 0, i, i) = 1;
  const oracle::Solution solution =
      oracle::attention(formula, p, epsilon<float>, storage_error<float, T> + 2 * gone * epsilon<double>);

  Staged<float> call(p, {});
  KvCache<T> cache({.kv_heads = 1, .head_dim = width, .capacity = capacity, .sinks = sinks});
  const View<float, 4> filler(call.k.view().data(), {1, 1, gone, width}, {0, 0, 0, 1});
  for (Index token = 0; token < capacity; ++token) {
    if (token == sinks) cache.append(rope, filler, filler);
    cache.append(rope, call.k.view().slice(2, token, 1), call.v.view().slice(2, token, 1));
  }
  attention(rope, call.q.view(), cache, call.out.view(), call.options);
  EXPECT_TRUE(agrees(call.answer(), solution));

  // A twin that turns its stored keys back by one place at each eviction, must break that bound.
  const Rope<float> turn({.head_dim = width, .scaling = Frequencies{rope.frequencies()}});
  Grid oldest = encoded_keys<T>(rope, p.k.slice(2, sinks, probes - sinks), Positions::from(capacity));
  const Positions back = Positions::of(std::vector<int>(probes - sinks, -1));
  for (Index eviction = 0; eviction < capacity - sinks; ++eviction) oldest = encoded_keys<T>(turn, oldest, back);
  p.k = oracle::transformed(formula.key, p.k);
  p.keys_encoded = true;
  for_each_index(oldest.shape(), [&](Index, Index, Index t, Index c) { p.k(0, 0, sinks + t, c) = oldest(0, 0, t, c); });
  EXPECT_FALSE(agrees(oracle::attention(formula, p, 0).exact, solution));
}

TEST(KvCache, StoredKeysAreNeverRotatedAgain) {
  expect_no_drift<float>();
  expect_no_drift<Eigen::half>();
}

TEST(KvCache, SixteenBitKeysAreRoundedOnceAfterEncoding) {
  const auto check = []<class T>(T /*element*/) {
    const Grid k = noise({batch, kv_heads, 90, head_dim}, 1), v = noise({batch, kv_heads, 90, value_dim}, 2);
    const Grid q = noise({batch, heads, 1, head_dim}, 3);
    KvCache<T> cache(shape_with(100, {}));
    cache.append(plain_rope, Buffer<float>(k).view(), Buffer<float>(v).view());
    const oracle::Problem p = {
        .q = q, .k = rounded_to<T>(encoded_keys(plain_rope, k)), .v = rounded_to<T>(v), .keys_encoded = true};
    Staged<float> call(p, {});
    attention(plain_rope, call.q.view(), cache, call.out.view(), call.options);
    EXPECT_TRUE(agrees(call.answer(), oracle::attention(plain_formula, p, epsilon<float>)));
  };
  check(Eigen::half());
  check(Eigen::bfloat16());
}

TEST(KvCache, AFullCacheWithoutSinksLosesNothing) {
  Stream stream(plain_rope, 8, {});
  stream.append(6);
  POSENC_EXPECT_ERROR(stream.append(3), "KvCache::append", "capacity of 8", "3 on top of 6", "sinks");
  EXPECT_TRUE(stream.matches(plain_formula, stream.queries(6)));
  stream.append(2);
  EXPECT_TRUE(stream.matches(plain_formula, stream.queries(2)));
}

TEST(KvCache, OldKeysDoNotCrossTheBoundaryOfAScaling) {
  const std::vector<double> ones(head_dim / 2, 1), twos(head_dim / 2, 2);
  for (const RopeScaling& scaling :
       {RopeScaling(DynamicNtk{.factor = 2, .original_length = 8}), RopeScaling(LongRope{4, 8, ones, twos})}) {
    const Rope<float> rope({.head_dim = head_dim, .scaling = scaling}), longer = rope.at_length(12);
    Stream stream(rope, 12, 2);
    stream.append(8);
    POSENC_EXPECT_ERROR(stream.append(1), "KvCache::append", "at_length", "8");
    stream.encoding = longer;
    POSENC_EXPECT_ERROR(stream.append(1), "KvCache::append", "stale", "clear()");
    POSENC_EXPECT_ERROR(stream.attend(stream.queries(1)), "attention", "stale", "clear()");

    // At the longest length from the start it is right, and streams on past it.
    stream.truncate(0);
    for (int step = 0; step < 30; ++step) {
      stream.append(1);
      ASSERT_TRUE(stream.matches(oracle::rope({.frequencies = longer.frequencies(), .gain = longer.attention_factor()}),
                                 stream.queries(1)));
    }
  }
}

TEST(KvCache, AnAbsoluteEncodingCannotStream) {
  const QueryScale<float> scale({.interval = 4});
  for (const AnyEncoding<float>& absolute :
       {AnyEncoding<float>(Sinusoidal<float>({.d_model = 4})), AnyEncoding<float>(Chain(plain_rope, scale))}) {
    Stream stream(absolute, 8, 2);
    stream.append(8);
    POSENC_EXPECT_ERROR(stream.append(1), "KvCache::append", "absolute position", "capacity");
    EXPECT_EQ(stream.cache.size(), 8);
  }
  Stream stream(NoPE<float>(), 8, 2);
  stream.append(9);
  stream.encoding = scale;
  POSENC_EXPECT_ERROR(stream.attend(stream.queries(1)), "attention", "absolute position");
}

TEST(KvCache, RejectsBadInput) {
  POSENC_EXPECT_ERROR(KvCache<float>({.kv_heads = 1, .head_dim = 4}), "KvCache", "capacity", "0");
  POSENC_EXPECT_ERROR(KvCache<float>({.kv_heads = 1, .head_dim = 4, .capacity = 4, .sinks = 4}), "KvCache", "sinks",
                      "4");
  POSENC_EXPECT_ERROR(KvCache<float>({.kv_heads = 999, .head_dim = 4, .capacity = Index{1} << 53}), "KvCache",
                      "overflow");
  Stream stream(plain_rope, 8, 2);
  stream.append(9);
  Buffer<float> k(Grid({batch, kv_heads, 1, head_dim})), wide(Grid({batch, heads, 1, head_dim}));
  oracle::Problem placed = stream.queries(1);
  placed.key_positions = {.first = 3};
  POSENC_EXPECT_ERROR(stream.cache.append(plain_rope, wide.view(), k.view()), "KvCache::append", "k must",
                      "[2, 4, 1, 16]");
  POSENC_EXPECT_ERROR(stream.cache.append(plain_rope, k.view(), k.view()), "KvCache::append", "v must",
                      "[2, 2, 1, 16]");
  POSENC_EXPECT_ERROR(stream.cache.truncate(9), "KvCache::truncate", "count", "9");
  POSENC_EXPECT_ERROR(stream.attend(placed), "attention", "own positions");
  POSENC_EXPECT_ERROR(stream.attend(stream.queries(7)), "attention", "evicted", "7");
  EXPECT_TRUE(stream.matches(plain_formula, stream.queries(6)));
}

TEST(KvCache, ALayerDecodesThroughItAsItPrefills) {
  constexpr Index d_model = heads * head_dim, tokens = 12;
  const MultiHeadAttention<float> layer({.d_model = d_model, .heads = heads, .kv_heads = kv_heads});
  KvCache<float> cache({.batch = batch, .kv_heads = kv_heads, .head_dim = head_dim, .capacity = tokens});
  Buffer<float> x(noise({batch, 1, tokens, d_model}, 1)), whole(Shape{batch, 1, tokens, d_model}),
      steps(Shape{batch, 1, tokens, d_model});
  const auto forward = [&](Index first, Index count, const AttentionOptions& options) {
    layer.forward(plain_rope, x.rows().slice(1, first, count), cache, steps.rows().slice(1, first, count), options);
  };
  layer.forward(plain_rope, x.rows(), whole.rows(), {.causal = true});
  POSENC_EXPECT_ERROR(layer.forward(plain_rope, x.rows(), whole.rows(), {.keys_encoded = true}), "forward",
                      "keys_encoded");
  forward(0, 5, {.causal = true});
  POSENC_EXPECT_ERROR(forward(5, 1, {.window = 0}), "MultiHeadAttention::forward", "window", "0");
  EXPECT_EQ(cache.size(), 5);
  for (Index token = 5; token < tokens; ++token) forward(token, 1, {.causal = true});
  EXPECT_TRUE(near(steps.grid(), whole.grid(), 4 * d_model * epsilon<float>));
}

TEST(KvCache, GivesAttentionWeightsInTheOrderOfTheKeptTokens) {
  Stream stream(plain_rope, 9, 2);
  stream.append(14);
  EXPECT_TRUE(stream.weights_match(plain_formula, stream.queries(3)));
}

}  // namespace caches
}  // namespace posenc::test
