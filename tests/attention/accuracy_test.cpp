// Inputs on which plain float arithmetic goes wrong: huge scores, far keys, huge values and long sums.
// Each has an answer in closed form.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <posenc/posenc.hpp>
#include <utility>
#include <valarray>
#include <vector>

#include "support/buffer.hpp"
#include "support/dense.hpp"

namespace posenc::test {
namespace {

constexpr double float_rounding = epsilon<float> / 2;

/// The weights of a query sum to 1, so with d_out all 1, d_v sums over the keys to the number of queries.
TEST(Accuracy, TheBackwardPassScoresAsTheForwardPassDid) {
  Random random(1);
  for (const Index queries : {1, 5, 13, 14, 27, 28, 64, 65}) {
    for (const Index width : {64, 37}) {
      const Index keys = 203;
      Dense q({1, 1, queries, width}, random, 5000), k({1, 1, keys, width}, random, 5000), v(k.shape, random);
      Dense out(q.shape), d_out(q.shape, 1.0F), d_v(v.shape);
      Dense<double> log_sum_exp({1, 1, 1, queries});
      const AttentionOptions options{.log_sum_exp = log_sum_exp.rows()};
      attention(NoPE(), q.view(), k.view(), v.view(), out.view(), options);
      attention_backward(NoPE(), q.view(), k.view(), v.view(), out.view(), d_out.view(), {.v = d_v.view()}, options);
      double sum = 0;
      for (Index key = 0; key < keys; ++key) sum += d_v(0, 0, key, 0);
      const auto expected = static_cast<double>(queries);
      EXPECT_NEAR(sum, expected, 16 * float_rounding * expected) << queries << " queries of width " << width;
    }
  }
}

/// With v the identity, the result is the weights. The keys are so alike that rounding alone ranks them.
TEST(Accuracy, AttentionWeightsAreThoseThatMadeTheResult) {
  Random random(2);
  for (const Index queries : {3, 30, 70}) {
    const Index keys = 21, width = 64;
    Dense q({1, 1, queries, width}, random, 3000), k({1, 1, keys, width}, random, 1e-3), v({1, 1, keys, keys});
    for (float& cell : k.cells) cell += 3000;
    for (Index key = 0; key < keys; ++key) v(0, 0, key, key) = 1;
    Dense out({1, 1, queries, keys}), weights(out.shape);
    attention(NoPE(), q.view(), k.view(), v.view(), out.view(), {.attention_weights = weights.view()});
    for (std::size_t i = 0; i < out.cells.size(); ++i) ASSERT_NEAR(weights.cells[i], out.cells[i], 8 * float_rounding);
  }
}

/// The first key scores 16 above the rest, each of which alone is lost in rounding beside it.
TEST(Accuracy, TheErrorDoesNotGrowWithTheNumberOfKeys) {
  const auto error = [](Index queries, Index keys) {
    Dense q({1, 1, queries, 1}, 1.0F), k({1, 1, keys, 1}), v(k.shape, 1.0F), out(q.shape);
    k.cells[0] = 16;
    attention(NoPE(), q.view(), k.view(), v.view(), out.view(), {.query_offset = 0});
    return std::abs(out.cells[0] - 1.0);
  };
  EXPECT_LE(error(1, 1 << 20), 1e-6);
  // Many queries go by tiles of 128 keys. One such sum, and one of 32 tiles, are all that can be lost.
  for (const Index queries : {28, 65}) EXPECT_LE(error(queries, 1 << 18), (128 + 32) * float_rounding);
}

/// Each tile raises the maximum by less than a float's rounding of 1. Scores rise evenly, and v turns from -1 to 1.
TEST(Accuracy, ASlowRiseOfTheScoresIsNotLost) {
  const Index keys = 1 << 18, heads = 16;  // with so many heads, the keys are not cut into parts
  const double rise = 1e-4;
  Dense q({1, heads, 1, 1}, 1.0F), k({1, 1, keys, 1}), v(k.shape, 1.0F), out(q.shape);
  for (Index key = 0; key < keys; ++key) k(0, 0, key, 0) = static_cast<float>(rise * static_cast<double>(key) / keys);
  std::fill_n(v.cells.begin(), keys / 2, -1.0F);
  const auto for_all_heads = [&](Dense<float>& x) {
    return View<float, 4>(x.cells.data(), {1, heads, keys, 1}, {0, 0, 1, 1});
  };
  attention(NoPE(), q.view(), for_all_heads(k), for_all_heads(v), out.view());
  EXPECT_NEAR(out.cells[0], std::tanh(rise / 4), (64 + 9) * float_rounding);
}

/// Each key is heavier than the last by the same factor, so the values' mean is that of a geometric series. The running
/// maximum rises within some tiles and not others, and across the points where sums move from float to double.
TEST(Accuracy, ManyQueriesFollowARiseOfTheScoresAtAnyPace) {
  const Index keys = 3 << 12, queries = 70;
  Dense q({1, 1, queries, 1}), k({1, 1, keys, 1}), v(k.shape), out(q.shape);
  Dense<double> log_sum_exp({1, 1, 1, queries});
  for (Index key = 0; key < keys; ++key) k(0, 0, key, 0) = static_cast<float>(key - keys);
  std::fill_n(v.cells.begin(), 2 * keys / 3, 1.0F);
  for (Index query = 0; query < queries; ++query)
    q(0, 0, query, 0) = std::ldexp(1.0F, -static_cast<int>(5 + query % 20));
  attention(NoPE(), q.view(), k.view(), v.view(), out.view(), {.query_offset = 0, .log_sum_exp = log_sum_exp.rows()});
  for (Index query = 0; query < queries; ++query) {
    const double rate = q(0, 0, query, 0), all = -std::expm1(-rate * keys);
    const double first_two_thirds = std::exp(-rate * keys / 3) - std::exp(-rate * keys);
    EXPECT_NEAR(out(0, 0, query, 0), first_two_thirds / all, (128 + 32) * float_rounding) << rate;
    EXPECT_NEAR(log_sum_exp(0, 0, 0, query), std::log(all / std::expm1(rate)), (128 + 32) * float_rounding) << rate;
  }
}

TEST(Accuracy, HugeValuesDoNotOverflowOnTheirWayToTheMean) {
  for (const float value : {1e35F, -3e38F}) {
    for (const Index queries : {1, 65}) {
      Dense q({1, 1, queries, 1}), k({1, 1, 10'000, 1}), v(k.shape, value), out(q.shape);
      attention(NoPE(), q.view(), k.view(), v.view(), out.view());
      EXPECT_NEAR(out.cells.back() / value, 1, (512 + 9) * float_rounding) << queries << " queries";
    }
  }
}

/// A user's own ALiBi, whose bias is a double and, unlike Alibi's, rises for later keys.
struct DoubleSlope {
  using Scalar = float;
  static constexpr Stages stages = Stages::score;
  double slope = 0.3;

  Limits limits() const { return {}; }
  double bias(Index /*head*/, double distance) const { return slope * distance; }
  void bias_backward(Index /*head*/, double /*distance*/, float /*d_score*/, View<float, 2> /*d_weights*/) const {}
};

/// Queries near 10^8 see keys at 0 and 1, with v = 0 and 1. A third key, beside them, is masked.
TEST(Accuracy, ABiasKeepsItsDifferencesWhenAllKeysAreFarAway) {
  const Alibi<float> alibi({.slopes = {0.3}});
  const std::vector<AnyEncoding<float>> encodings = {
      alibi, DoubleSlope(), Chain(Alibi<float>({.slopes = {0.1}}), Alibi<float>({.slopes = {0.2}}))};
  const double expected = 1 / (1 + std::exp(-0.3 - 0.25)), tolerance = 8 * float_rounding;
  const bool shown[] = {true, true, false};
  for (const AnyEncoding<float>& encoding : encodings) {
    for (const Index queries : {1, 70}) {
      Dense q({1, 1, queries, 1}, 1.0F), k({1, 1, 3, 1}), v(k.shape), out(q.shape), d_v(k.shape);
      Dense weights({1, 1, queries, 3});
      Dense<double> log_sum_exp({1, 1, 1, queries});
      k.cells[1] = 0.25, v.cells[1] = 1;
      const AttentionOptions options{.query_positions = Positions::from(100'000'000),
                                     .key_positions = Positions::of({0, 1, 100'000'000}),
                                     .mask = View<const bool, 4>(shown, {1, 1, 1, 3}),
                                     .log_sum_exp = log_sum_exp.rows(),
                                     .attention_weights = weights.view()};
      reference_attention(encoding, q.view(), k.view(), v.view(), out.view(), options);
      EXPECT_NEAR(out.cells[0], expected, tolerance);
      attention(encoding, q.view(), k.view(), v.view(), out.view(), options);
      EXPECT_NEAR(out.cells.back(), expected, tolerance);
      EXPECT_NEAR(weights.cells[1], expected, tolerance);
      EXPECT_NEAR(log_sum_exp.cells[0], -0.3e8 + std::log1p(std::exp(0.55)), tolerance);
      attention_backward(encoding, q.view(), k.view(), v.view(), out.view(), q.view(), {.v = d_v.view()}, options);
      const auto terms = static_cast<double>(queries);
      EXPECT_NEAR(d_v.cells[1] / terms, expected, tolerance + terms * float_rounding);
    }
  }
}

/// As above, with the third key behind an additive mask, and with the query far before the keys too.
TEST(Accuracy, ABiasOfEitherSignKeepsItsDifferencesBesideAnAdditiveMask) {
  Dense q({1, 1, 1, 1}), k({1, 1, 3, 1}), v(k.shape), out(q.shape), mask({1, 1, 1, 3});
  v.cells[1] = 1, mask.cells[2] = -1e9F;
  for (const int position : {100'000'000, -100'000'000}) {
    attention(DoubleSlope(), q.view(), k.view(), v.view(), out.view(),
              {.query_positions = Positions::from(position),
               .key_positions = Positions::of({0, 1, position}),
               .bias = mask.view()});
    EXPECT_NEAR(out.cells[0], 1 / (1 + std::exp(-0.3)), 8 * float_rounding) << position;
  }
}

/// Such a log_sum_exp cannot give the weights back, but they must stay at most 1.
TEST(Accuracy, ABiasTooLargeToShiftLeavesTheGradientsBounded) {
  Dense q({1, 1, 1, 1}, 10.0F), k(q.shape, 5.0F), out(q.shape), d_out(q.shape, 1.0F), d_v(q.shape);
  Dense<double> log_sum_exp(q.shape);
  const AttentionOptions options{.query_offset = 1, .log_sum_exp = log_sum_exp.rows()};
  const DoubleSlope steep{.slope = 1e30};
  attention(steep, q.view(), k.view(), k.view(), out.view(), options);
  attention_backward(steep, q.view(), k.view(), k.view(), out.view(), d_out.view(), {.v = d_v.view()}, options);
  EXPECT_EQ(d_v.cells[0], 1);
}

constexpr Index many_terms = 1'000'000;
constexpr double sum_of_tenths = many_terms * static_cast<double>(0.1F);

TEST(Accuracy, TheGradientOfABucketSumsAMillionScores) {
  const T5Bias<float> t5({.heads = 1});
  for (const Index queries : {1, 1000}) {
    Dense d_scores({1, 1, queries, many_terms / queries}, 0.1F), d_weights({1, 1, 32, 1});
    add_bias_backward(t5, d_scores.view(), d_weights.matrix(), Positions::from(2 * many_terms), {});
    EXPECT_NEAR(d_weights.cells[15], sum_of_tenths, 1e-5 * sum_of_tenths) << queries << " queries";
  }
}

TEST(Accuracy, TheGradientOfALearnedRowSumsAMillionTokens) {
  const Learnable<float> table({.d_model = 1, .max_length = 2});
  Dense d_x({1, many_terms, 1, 1}, 0.1F), d_weights({1, 1, 2, 1});
  encode_embeddings_backward(table, d_x.rows(), d_weights.matrix());
  EXPECT_NEAR(d_weights.cells[0], sum_of_tenths, 1e-5 * sum_of_tenths);
}

/// Every query weighs two keys alike, one far before it and one far after. Their values are 0 and 1.
TEST(Accuracy, AttentionSumsTheGradientsOfManyQueries) {
  const Index queries = 1 << 18;
  T5Bias<float> t5({.heads = 1});
  std::fill_n(t5.weights().data(), 32, 0.0F);
  Dense q({1, 1, queries, 1}), k({1, 1, 2, 1}), v(k.shape), out(q.shape), d_out(q.shape, 0.1F);
  Dense d_v(k.shape), d_weights({1, 1, 32, 1});
  Dense<double> log_sum_exp({1, 1, 1, queries});
  v.cells[1] = 1;
  const AttentionOptions options{.query_positions = Positions::from(1000),
                                 .key_positions = Positions::of({0, 1 << 20}),
                                 .log_sum_exp = log_sum_exp.rows()};
  attention(t5, q.view(), k.view(), v.view(), out.view(), options);
  attention_backward(t5, q.view(), k.view(), v.view(), out.view(), d_out.view(),
                     {.v = d_v.view(), .weights = d_weights.matrix()}, options);
  const double sum = queries * static_cast<double>(0.1F);
  EXPECT_NEAR(d_v.cells[1], sum / 2, 1e-5 * sum / 2);
  EXPECT_NEAR(d_weights.cells[31], sum / 4, 1e-5 * sum / 4);
}

/// Half of the keys have k = v = 0 and half k = 0.3 and v = 1. With q = 0, d_q is their covariance.
TEST(Accuracy, AttentionSumsTheGradientOverManyKeys) {
  const Index keys = 1 << 20;
  Dense q({1, 1, 1, 1}), k({1, 1, keys, 1}), v(k.shape), out(q.shape), d_out(q.shape, 1.0F), d_q(q.shape);
  Dense<double> log_sum_exp({1, 1, 1, 1});
  std::fill_n(k.cells.begin(), keys / 2, 0.3F);
  std::fill_n(v.cells.begin(), keys / 2, 1.0F);
  const AttentionOptions options{.log_sum_exp = log_sum_exp.rows()};
  attention(NoPE(), q.view(), k.view(), v.view(), out.view(), options);
  attention_backward(NoPE(), q.view(), k.view(), v.view(), out.view(), d_out.view(), {.q = d_q.view()}, options);
  EXPECT_NEAR(d_q.cells[0], 0.075, 1e-5 * 0.075);
}

/// Each token attends to itself alone, through weights of 1.
TEST(Accuracy, TheLayerSumsTheGradientsOfAMillionTokens) {
  MultiHeadAttention<float> layer({.d_model = 1, .heads = 1, .biases = true}), sums = layer;
  sums.set_zero();
  layer.value().weight(0, 0) = 1;
  Dense x({1, many_terms / 16, 16, 1}, 1.0F), d_out(x.shape, 0.1F);
  layer.backward(NoPE(), x.rows(), d_out.rows(), {.output = sums.output()}, {.window = 1});
  EXPECT_NEAR(sums.output().weight(0, 0), sum_of_tenths, 1e-5 * sum_of_tenths);
  EXPECT_NEAR(sums.output().bias(0), sum_of_tenths, 1e-5 * sum_of_tenths);
}

/// ALiBi that counts. At fractional positions it is asked for each score, and so again in a second pass.
struct CountedBias {
  using Scalar = float;
  static constexpr Stages stages = Stages::score;
  Index* count;

  Limits limits() const { return {}; }
  float bias(Index head, double distance) const {
    ++*count;
    return static_cast<float>(-std::abs(distance) / (head == 0 ? 16 : 256));
  }
};

TEST(Accuracy, NanInPaddingCostsNoSecondPassAndChangesNoBit) {
  Random random(3);
  const Index keys = 1100;
  std::vector<double> halves(keys);
  for (std::size_t key = 0; key < halves.size(); ++key) halves[key] = 0.5 * static_cast<double>(key);
  for (const Index queries : {1, 4, 20, 200}) {
    for (const auto& [by_mask, whole] : {std::pair(true, true), {true, false}, {false, true}, {false, false}}) {
      Dense q({1, 2, queries, 8}, random), k({1, 1, keys, 8}, random), v(k.shape, random), bias({1, 1, queries, keys});
      std::valarray<bool> shown(true, keys);
      for (Index key = 7; key < keys; key += 50) {
        shown[static_cast<std::size_t>(key)] = false;
        for (Index query = 0; query < queries; ++query) bias(0, 0, query, key) = std::numeric_limits<float>::lowest();
      }
      AttentionOptions options{.causal = true};
      if (!whole) options.key_positions = Positions::of(View<const double, 1>(halves.data(), {keys}));
      if (by_mask) options.mask = View<const bool, 4>(&shown[0], {1, 1, 1, keys});
      if (!by_mask) options.bias = bias.view();
      const auto run = [&] {
        Index count = 0;
        Dense out(q.shape);
        attention(CountedBias{&count}, q.view(), k.view(), v.view(), out.view(), options);
        return std::pair(count, out.cells);
      };
      const auto clean = run();
      for (Index key = 7; key < keys; key += 50) k(0, 0, key, 1) = v(0, 0, key, 2) = static_cast<float>(not_a_number());
      const auto spoilt = run();
      EXPECT_EQ(spoilt.first, clean.first) << queries << " queries";
      EXPECT_TRUE(spoilt.second == clean.second) << queries << " queries";
    }
  }
}

}  // namespace
}  // namespace posenc::test
