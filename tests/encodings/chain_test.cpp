// QueryScale, and Chain, which joins it to a rotation.
#include <gtest/gtest.h>

#include <cmath>
#include <posenc/posenc.hpp>

#include "support/attend.hpp"
#include "support/expect_error.hpp"

namespace posenc::test {
namespace {

TEST(QueryScale, StepsWhereLlama4AndMinistral3Do) {
  const Grid ones({1, 1, 5, 1}, 1);
  const Positions edges = Positions::of({-9000, 8190, 8191, 8192, 16384});
  const Grid llama4 = encoded_queries(QueryScale<double>({.interval = 8192, .offset = 1}), ones, edges);
  const Grid ministral3 = encoded_queries(QueryScale<double>({.interval = 8192}), ones, edges);
  EXPECT_TRUE(near(llama4, Grid({1, 1, 5, 1}, {1, 1, 1.069315, 1.069315, 1.109861}), six_decimals));
  EXPECT_TRUE(near(ministral3, Grid({1, 1, 5, 1}, {1, 1, 1, 1.069315, 1.109861}), six_decimals));
}

TEST(QueryScale, RejectsBadOptions) {
  POSENC_EXPECT_ERROR(QueryScale<float>({.beta = 0.1}), "QueryScale", "interval", "0");
  POSENC_EXPECT_ERROR(QueryScale<float>({.beta = -1, .interval = 8}), "QueryScale", "beta", "-1");
  POSENC_EXPECT_ERROR(QueryScale<float>({.beta = not_a_number(), .interval = 8}), "QueryScale", "beta", "nan");
}

TEST(Chain, ActsAsBothEncodingsInAttention) {
  const Chain rotary(Rope<float>({.head_dim = 16}), QueryScale<float>({.beta = 0.5, .interval = 10}));
  const Chain biases(Alibi<float>({.slopes = {0.5, 0.25}}), Alibi<float>({.slopes = {0.125, 0}}));
  oracle::Formula formula = oracle::rope({oracle::frequencies(16)});
  formula.bias = oracle::alibi({0.625, 0.25}).bias;
  formula.query = [turn = formula.query](std::span<double> channels, const oracle::Point& at) {
    turn(channels, at);
    for (double& channel : channels) channel *= 1 + 0.5 * std::log(1 + std::floor(at[0] / 10));
  };
  for (const Index queries : {1, 70}) {
    EXPECT_TRUE(matches_oracle<float>(Chain(rotary, biases), formula, oracle::problem({2, 2, queries, 16}, 1, 90)));
  }
}

TEST(Chain, HasTheStagesAndLimitsOfBoth) {
  const Rope<float> rope(
      {.head_dim = 4, .scaling = DynamicNtk{.factor = 2, .original_length = 8}, .pair_axes = {0, 2}});
  const AnyEncoding<float> chain = Chain(rope, QueryScale<float>({.interval = 8}));
  EXPECT_EQ(stages_of(chain), Stages::query | Stages::key);
  EXPECT_EQ(stages_of(Chain(NoPE<float>(), NoPE<float>())), Stages::none);
  EXPECT_EQ(chain.limits().head_dim, 4);
  EXPECT_EQ(chain.limits().axes, 3);
  EXPECT_FALSE(chain.limits().relative);
  EXPECT_EQ(chain.at_length(20).limits().max_length, 20);
  EXPECT_NE(chain.at_length(20).limits().fingerprint, chain.limits().fingerprint);
  POSENC_EXPECT_ERROR(encoded_keys(chain, Grid({1, 1, 9, 4})), "encode_keys", "at_length", "8");
  POSENC_EXPECT_ERROR(Chain(rope, Rope<float>({.head_dim = 6})), "Chain", "head_dim", "4 and 6");
}

TEST(Chain, IsRelativeOnlyIfItsRotationsCommute) {
  const Chain chain(Rope<float>({.head_dim = 4}), Rope<float>({.head_dim = 4, .layout = PairLayout::interleaved}));
  const oracle::Formula formula =
      oracle::chain(oracle::rope({oracle::frequencies(4)}), oracle::rope({oracle::frequencies(4), true}));
  oracle::Problem p = oracle::problem({1, 1, 1, 4}, 1, 2);
  const oracle::Solution unshifted = oracle::attention(formula, p, epsilon<float>);
  p.key_positions = {.first = 1};
  ASSERT_FALSE(agrees(oracle::attention(formula, p, 0).exact, unshifted));
  EXPECT_FALSE(chain.limits().relative);
  EXPECT_FALSE(Chain(Chain(NoPE(), chain.first()), Chain(chain.second(), NoPE())).limits().relative);

  const Rope<float> front({.head_dim = 4, .rotary_dim = 2}), back({.head_dim = 4, .rotary_dim = 2, .rotary_offset = 2});
  EXPECT_TRUE(Chain(Chain(front, back), chain.second()).limits().relative);
}

TEST(Chain, ShowsTheWeightsOfTheOneThatHasThem) {
  const Learnable<float> table({.d_model = 4, .max_length = 3});
  AnyEncoding<float> chain = Chain(Rope<float>({.head_dim = 4}), table);
  const Grid rows = noise({1, 1, 3, 4}, 1);
  load(chain.weights(), rows);
  EXPECT_TRUE(identical(embedded(chain, Grid({1, 1, 3, 4})), rows));
  POSENC_EXPECT_ERROR(embedded(chain, rows, Positions::from(-1)), "encode_embeddings", "max_length", "-1");
  POSENC_EXPECT_ERROR(Chain(table, T5Bias<float>({.heads = 2})).weights(), "Chain::weights", "[3, 4]", "[32, 2]");
}

}  // namespace
}  // namespace posenc::test
