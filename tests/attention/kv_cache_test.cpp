// A cache must equal attention over its kept tokens, side by side and raw, however they got there.
#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <numeric>
#include <posenc/posenc.hpp>
#include <vector>

#include "support/buffer.hpp"
#include "support/expect_error.hpp"

namespace posenc::test {
namespace caches {

constexpr Index batch = 2, heads = 4, kv_heads = 2, head_dim = 16, value_dim = 5;

/// A cache, and beside it a plain list of the tokens that it should hold.
template <class T = float>
class Stream {
 public:
  Stream(AnyEncoding<float> with, Index capacity, std::optional<Index> sinks)
      : encoding(std::move(with)),
        cache({.batch = batch,
               .kv_heads = kv_heads,
               .head_dim = head_dim,
               .capacity = capacity,
               .value_dim = value_dim,
               .sinks = sinks}),
        sinks_(sinks.value_or(0)) {}

  void append(Index tokens) {
    const Grid k = rounded_to<T>(noise({batch, kv_heads, tokens, head_dim}, random_));
    const Grid v = rounded_to<T>(noise({batch, kv_heads, tokens, value_dim}, random_));
    cache.append(encoding, Buffer<float>(k, awkward).view(), Buffer<float>(v).view());
    for (Index t = 0; t < tokens; ++t) {
      kept_.push_back({k.slice(2, t, 1), v.slice(2, t, 1)});
      if (std::ssize(kept_) > cache.capacity()) kept_.erase(kept_.begin() + sinks_);
    }
  }

  void truncate(Index count) {
    cache.truncate(count);
    kept_.resize(static_cast<std::size_t>(count));
  }

  Grid attend(const Grid& q, const AttentionOptions& options = {.causal = true}) const {
    Buffer<float> out(Shape{batch, heads, q.extent(2), value_dim});
    attention(encoding, Buffer<float>(q).view(), cache, out.view(), options);
    return out.grid();
  }

  testing::AssertionResult matches(const oracle::Formula& formula, Index queries, std::optional<Index> window = {}) {
    const oracle::Problem p = {.q = noise({batch, heads, queries, head_dim}, random_),
                               .k = joined(&Token::k, head_dim),
                               .v = joined(&Token::v, value_dim),
                               .causal = true,
                               .window = window};
    oracle::Solution solution = oracle::attention(formula, p, epsilon<float>);
    // Storing a key moves each channel by half of T's epsilon. Channels of q, k and v are under 2, or 2 sqrt(2) once
    // turned, so a scaled score moves by at most 8 head_dim / sqrt(head_dim) times that, and an output by twice 2 more.
    for (double& cell : solution.tolerance.out.cells()) cell += 4 * 8 * std::sqrt(head_dim) * epsilon<T> / 2;
    if (cache.size() != std::ssize(kept_)) return testing::AssertionFailure() << "the size is " << cache.size();
    return near(attend(p.q, {.causal = true, .window = window}), solution.exact.out, solution.tolerance.out);
  }

  oracle::Solution weights(const oracle::Formula& formula, const Grid& q) const {
    return oracle::weights(formula, {.q = q, .k = joined(&Token::k, head_dim), .causal = true}, epsilon<float>);
  }

  AnyEncoding<float> encoding;
  KvCache<T> cache;

 private:
  struct Token {
    Grid k, v;
  };

  Grid joined(Grid Token::*part, Index width) const {
    Grid all({batch, kv_heads, std::ssize(kept_), width});
    for_each_index(all.shape(), [&](Index b, Index h, Index t, Index c) {
      all(b, h, t, c) = (kept_[static_cast<std::size_t>(t)].*part)(b, h, 0, c);
    });
    return all;
  }

  Index sinks_;
  Random random_{7};
  std::deque<Token> kept_;
};

const Rope<float> plain_rope({.head_dim = head_dim});
const oracle::Formula plain_formula = oracle::rope({oracle::frequencies(head_dim)});

TEST(KvCache, FollowsAnySequenceOfAppendsAndTruncations) {
  T5Bias<float> t5({.heads = heads, .bidirectional = false});
  const Grid table = noise({1, 1, 32, heads}, 3);
  load(t5.weights(), table);
  const std::vector<std::pair<AnyEncoding<float>, oracle::Formula>> encodings = {
      {plain_rope, plain_formula},
      {NoPE<float>(), {}},
      {Alibi<float>({.heads = heads}), oracle::alibi({1. / 4, 1. / 16, 1. / 64, 1. / 256})},
      {t5, oracle::t5(table, 128, false)}};
  Random random(1);
  for (std::size_t round = 0; round < 24; ++round) {
    const auto& [encoding, formula] = encodings[round % encodings.size()];
    const Index capacity = random.pick({1, 9, 70, 150, 600}),
                sinks = std::min(random.pick({0, 1, 4, 67}), capacity - 1);
    Stream stream(encoding, capacity, sinks);
    for (int step = 0; step < 8; ++step) {
      SCOPED_TRACE(testing::Message() << "round " << round << ", step " << step);
      if (random.chance(0.3)) stream.truncate(random.whole(0, stream.cache.size()));
      const Index tokens = random.pick({1, 1, 3, 40, capacity, 2 * capacity + 1});
      stream.append(tokens);
      const auto window = random.chance(0.2) ? std::optional<Index>(20) : std::nullopt;
      ASSERT_TRUE(stream.matches(formula, std::min({tokens, capacity - sinks, Index{40}}), window));
    }
  }
}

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

template <class T>
void expect_no_drift(Index tokens) {
  constexpr Index capacity = 32, sinks = 4, width = 8, pool = 1009;
  const Rope<float> rope({.head_dim = width, .scaling = Yarn{.factor = 4, .original_length = 16}});
  const Grid rows = rounded_to<T>(noise({1, 1, pool, width}, 1));
  Buffer<float> source(rows), out(Shape{1, 1, 1, width});
  KvCache<T> cache({.kv_heads = 1, .head_dim = width, .capacity = capacity, .sinks = sinks});
  for (Index token = 0; token < tokens; ++token) {
    const View<float, 4> row = source.view().slice(2, token % pool, 1);
    cache.append(rope, row, row);
  }
  oracle::Problem p = {.q = noise({1, 1, 1, width}, 2), .k = Grid({1, 1, capacity, width})};
  for_each_index(p.k.shape(), [&](Index, Index, Index t, Index c) {
    p.k(0, 0, t, c) = rows(0, 0, (t < sinks ? t : tokens - capacity + t) % pool, c);
  });
  p.v = p.k;
  attention(rope, Buffer<float>(p.q).view(), cache, out.view());
  const auto formula = oracle::rope({.frequencies = rope.frequencies(), .gain = 1 + 0.1 * std::log(4.0)});
  const oracle::Solution solution = oracle::attention(formula, p, epsilon<float>);
  // One rounding of each key: the bound of Stream::matches, with the gain on both q and k.
  const double stored = 4 * 8 * 1.3 * std::sqrt(width) * epsilon<T> / 2;
  EXPECT_TRUE(near(out.grid(), solution.exact.out, solution.tolerance.out(0, 0, 0, 0) + stored));
}

TEST(KvCache, StoredKeysAreNeverRotatedAgain) {
  expect_no_drift<float>(1'000'000);
  expect_no_drift<Eigen::half>(1'000'000);
}

TEST(KvCache, SixteenBitKeysAreRoundedOnceAfterEncoding) {
  const auto check = []<class T>(T /*element*/) {
    const Grid k = noise({batch, kv_heads, 90, head_dim}, 1), v = noise({batch, kv_heads, 90, value_dim}, 2);
    const Grid q = noise({batch, heads, 1, head_dim}, 3);
    Stream<T> stream(plain_rope, 100, {});
    stream.cache.append(plain_rope, Buffer<float>(k).view(), Buffer<float>(v).view());
    const oracle::Problem p = {
        .q = q, .k = rounded_to<T>(encoded_keys(plain_rope, k)), .v = rounded_to<T>(v), .keys_encoded = true};
    const oracle::Solution solution = oracle::attention(plain_formula, p, epsilon<float>);
    EXPECT_TRUE(near(stream.attend(q), solution.exact.out, solution.tolerance.out));
  };
  check(Eigen::half());
  check(Eigen::bfloat16());
}

TEST(KvCache, AFullCacheWithoutSinksLosesNothing) {
  Stream stream(plain_rope, 8, {});
  stream.append(6);
  POSENC_EXPECT_ERROR(stream.append(3), "KvCache::append", "capacity of 8", "3 on top of 6", "sinks");
  EXPECT_TRUE(stream.matches(plain_formula, 6));
  stream.append(2);
  EXPECT_TRUE(stream.matches(plain_formula, 2));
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
    POSENC_EXPECT_ERROR(stream.attend(Grid({batch, heads, 1, head_dim})), "attention", "stale", "clear()");

    // At the longest length from the start it is right, and streams on past it.
    stream.truncate(0);
    for (int step = 0; step < 30; ++step) {
      stream.append(1);
      ASSERT_TRUE(
          stream.matches(oracle::rope({.frequencies = longer.frequencies(), .gain = longer.attention_factor()}), 1));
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
  POSENC_EXPECT_ERROR(stream.attend(Grid({batch, heads, 1, head_dim})), "attention", "absolute position");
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
  const Grid q({batch, heads, 1, head_dim});
  POSENC_EXPECT_ERROR(stream.cache.append(plain_rope, wide.view(), k.view()), "KvCache::append", "k must",
                      "[2, 4, 1, 16]");
  POSENC_EXPECT_ERROR(stream.cache.append(plain_rope, k.view(), k.view()), "KvCache::append", "v must",
                      "[2, 2, 1, 16]");
  POSENC_EXPECT_ERROR(stream.cache.truncate(9), "KvCache::truncate", "count", "9");
  POSENC_EXPECT_ERROR(stream.attend(q, {.key_positions = Positions::from(3)}), "attention", "own positions");
  POSENC_EXPECT_ERROR(stream.attend(Grid({batch, heads, 7, head_dim})), "attention", "evicted", "7");
  EXPECT_TRUE(stream.matches(plain_formula, 6));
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
  const Grid q = noise({batch, heads, 3, head_dim}, 5);
  Buffer<float> weights(Shape{batch, heads, 3, 9});
  stream.attend(q, {.causal = true, .attention_weights = weights.view()});
  const oracle::Solution solution = stream.weights(plain_formula, q);
  EXPECT_TRUE(near(weights.grid(), solution.exact.out, solution.tolerance.out));
}

}  // namespace caches
}  // namespace posenc::test
