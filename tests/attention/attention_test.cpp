// Attention on inputs whose answer is known, or that are built to catch one kind of fault.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <posenc/posenc.hpp>
#include <vector>

#include "support/attend.hpp"

namespace posenc::test {
namespace {

AnyEncoding<float> no_encoding() { return NoPE<float>{}; }

/// All scores are equal and v is the identity, so each output row is that query's weights.
oracle::Problem equal_scores(Index queries, Index keys) {
  oracle::Problem p = {.q = Grid({1, 1, queries, 2}), .k = Grid({1, 1, keys, 2}), .v = Grid({1, 1, keys, keys})};
  for (Index j = 0; j < keys; ++j) p.v(0, 0, j, j) = 1;
  return p;
}

void fill_token(Grid& x, Index token, double value) {
  for_each_index({x.extent(0), x.extent(1), 1, x.extent(3)},
                 [&](Index b, Index h, Index, Index c) { x(b, h, token, c) = value; });
}

bool all_nan(const Grid& x) { return std::all_of(x.cells().begin(), x.cells().end(), is_nan); }

/// Runs each test on attention and on reference_attention.
class BothAttentions : public testing::TestWithParam<bool> {
 protected:
  static Route route() { return {.reference = GetParam(), .memory = awkward}; }

  static oracle::Answer run(const oracle::Problem& problem, const AnyEncoding<float>& encoding = no_encoding()) {
    return attend(encoding, problem, route());
  }

  static testing::AssertionResult gives(const oracle::Problem& problem, const std::vector<double>& cells) {
    const Grid out = run(problem).out;
    return near(out, Grid(out.shape(), cells), 4 * epsilon<float>);
  }
};

TEST_P(BothAttentions, CausalMaskIsNotAnchoredTopLeft) {
  oracle::Problem p = equal_scores(2, 5);
  p.v = Grid({1, 1, 5, 1}, {0, 1, 2, 3, 4});
  p.causal = true;
  EXPECT_TRUE(gives(p, {1.5, 2}));

  p.query_offset = 0;
  EXPECT_TRUE(gives(p, {0, 0.5}));
}

TEST_P(BothAttentions, WindowIsNotOffByOne) {
  oracle::Problem p = equal_scores(1, 9);
  p.query_offset = 5;
  p.window = 3;
  EXPECT_TRUE(gives(p, {0, 0, 0, 0.2, 0.2, 0.2, 0.2, 0.2, 0}));

  p.causal = true;
  EXPECT_TRUE(gives(p, {0, 0, 0, 1. / 3, 1. / 3, 1. / 3, 0, 0, 0}));
}

TEST_P(BothAttentions, TheWidestWindowHidesNothing) {
  oracle::Problem p = equal_scores(2, 2);
  p.window = std::numeric_limits<Index>::max();
  EXPECT_TRUE(gives(p, {0.5, 0.5, 0.5, 0.5}));
}

TEST_P(BothAttentions, MasksGoByIndexNotByPosition) {
  oracle::Problem p = equal_scores(3, 3);
  p.key_positions = {.ids = row_of({90, 50, 10})};
  p.causal = true;
  p.window = 2;
  EXPECT_TRUE(gives(p, {1, 0, 0, 0.5, 0.5, 0, 0, 0.5, 0.5}));
}

TEST_P(BothAttentions, OrderIsScaleThenSoftcapThenBias) {
  const oracle::Problem p = {
      .q = row_of({2}), .k = Grid({1, 1, 1, 1}, 3), .v = row_of({1}), .scale = 0.5, .softcap = 2, .bias = row_of({10})};
  const double score = 2 * std::tanh(1.5) + 10;
  EXPECT_NEAR(run(p).log_sum_exp(0, 0, 0, 0), score, 4 * epsilon<float> * score);
}

TEST_P(BothAttentions, AScaleOfZeroAveragesTheValues) {
  oracle::Problem p = equal_scores(1, 4);
  p.q = noise(p.q.shape(), 1);
  p.k = noise(p.k.shape(), 2);
  p.scale = 0;
  EXPECT_TRUE(gives(p, {0.25, 0.25, 0.25, 0.25}));
}

TEST_P(BothAttentions, BiasDoesNotIgnoreTheCacheOffset) {
  T5Bias<float> t5({.heads = 1, .bidirectional = false});
  // Bucket b gets a weight proportional to b + 1.
  for (Index b = 0; b < 32; ++b) t5.weights()(b, 0) = std::log(static_cast<float>(b + 1));
  oracle::Problem p = equal_scores(1, 4);
  p.causal = true;
  EXPECT_TRUE(near(run(p, t5).out, row_of({0.4, 0.3, 0.2, 0.1}), 4 * epsilon<float>));
}

TEST_P(BothAttentions, AlibiTakesNoKeyOnlyShortcut) {
  const Grid weights = run(equal_scores(3, 3), Alibi<float>({.heads = 1, .slopes = {0.5}})).out;
  const double side = std::exp(-0.5);
  const double sum = 1 + 2 * side;
  EXPECT_TRUE(near(weights.slice(2, 1, 1), row_of({side / sum, 1 / sum, side / sum}), 4 * epsilon<float>));
}

TEST_P(BothAttentions, EmbeddingsAreNeitherAddedNorChecked) {
  const oracle::Problem p = oracle::problem({2, 4, 9, 8}, 2, 9);
  const Learnable<float> too_short({.d_model = 5, .max_length = 2});
  EXPECT_TRUE(identical(run(p, too_short).out, run(p).out));
}

TEST_P(BothAttentions, QueryPositionsContinuePastBothEndsOfTheKeys) {
  oracle::Problem p = oracle::problem({2, 4, 12, 8}, 2, 5);
  p.key_positions = {.first = 1};
  p.query_offset = -4;
  const AnyEncoding<float> rope = Rope<float>({.head_dim = 8});
  const Grid implied = run(p, rope).out;

  p.query_positions = {.first = -3};
  EXPECT_TRUE(identical(implied, run(p, rope).out));
  EXPECT_TRUE(matches_oracle(rope, oracle::rope({oracle::frequencies(8)}), p, route()));
}

TEST_P(BothAttentions, FullyMaskedRowGivesZeros) {
  for (const Index queries : {3, 100}) {
    oracle::Problem p = oracle::problem({2, 4, queries, 8}, 2, 600);
    p.mask = Grid({1, 1, queries, 1}, 1);
    p.mask(0, 0, 1, 0) = 0;
    const oracle::Answer answer = run(p);
    EXPECT_TRUE(near(answer.out.slice(2, 1, 1), Grid({2, 4, 1, 8}), 0));
    EXPECT_TRUE(
        identical(answer.log_sum_exp.slice(2, 1, 1), Grid({2, 4, 1, 1}, std::numeric_limits<double>::lowest())));
  }
}

TEST_P(BothAttentions, FullyMaskedFirstOrLastTileLeavesTheRestRight) {
  for (const Index queries : {1, 70}) {
    oracle::Problem p = oracle::problem({2, 2, queries, 8}, 1, 700);
    p.mask = Grid({2, 1, 1, 700});
    for (Index j = 0; j < 20; ++j) p.mask(0, 0, 0, 699 - j) = p.mask(1, 0, 0, j) = 1;
    EXPECT_TRUE(matches_oracle(no_encoding(), {}, p, route()));
  }
}

TEST_P(BothAttentions, NanInUnusedCacheSlotsIsIgnored) {
  for (const Index queries : {1, 70}) {
    oracle::Problem p = oracle::problem({2, 4, queries, 8}, 2, 600);
    p.mask = Grid({1, 1, 1, 600}, 1);
    for (Index j = 0; j < 600; ++j) {
      if (j % 7 != 3 && j < 290) continue;
      p.mask(0, 0, 0, j) = 0;
      fill_token(p.k, j, not_a_number());
      fill_token(p.v, j, not_a_number());
    }
    EXPECT_TRUE(
        matches_oracle<float>(Rope<float>({.head_dim = 8}), oracle::rope({oracle::frequencies(8)}), p, route()));
  }
}

TEST_P(BothAttentions, NanInAQueryOrAVisibleKeyIsNotHidden) {
  for (const Index queries : {2, 20, 70}) {
    const oracle::Problem clean = oracle::problem({1, 2, queries, 8}, 1, 600);
    oracle::Problem p = clean;
    fill_token(p.q, 1, not_a_number());
    const Grid out = run(p).out;
    EXPECT_TRUE(all_nan(out.slice(2, 1, 1)));
    EXPECT_TRUE(identical(out.slice(2, 0, 1), run(clean).out.slice(2, 0, 1)));

    p = clean;
    fill_token(p.k, 301, not_a_number());
    EXPECT_TRUE(all_nan(run(p).out));
  }
}

TEST_P(BothAttentions, ScoresFarFromZeroNeitherOverflowNorVanish) {
  for (const Index queries : {2, 70}) {
    for (const double shift : {-3000.0, 3000.0}) {
      oracle::Problem p = oracle::problem({1, 2, queries, 8}, 1, 600);
      p.bias = Grid({1, 1, 1, 1}, shift);
      EXPECT_TRUE(matches_oracle(no_encoding(), {}, p, route())) << shift;
    }
  }
}

TEST_P(BothAttentions, NoKeysGiveZeros) {
  const oracle::Answer answer = run(oracle::problem({2, 4, 3, 8}, 2, 0), Rope<float>({.head_dim = 8}));
  EXPECT_TRUE(near(answer.out, Grid({2, 4, 3, 8}), 0));
  EXPECT_TRUE(identical(answer.log_sum_exp, Grid({2, 4, 3, 1}, std::numeric_limits<double>::lowest())));
}

INSTANTIATE_TEST_SUITE_P(Calls, BothAttentions, testing::Bool(),
                         [](const auto& reference) { return reference.param ? "Reference" : "Fused"; });

/// The parameter is the number of queries: few read the keys in place, and many pack them.
class FusedAttention : public testing::TestWithParam<Index> {
 protected:
  static constexpr Index far_keys = 1800;

  /// ALiBi so steep that distant tiles are negligible, unless something in them is huge.
  static testing::AssertionResult matches_under_alibi(const oracle::Problem& p, double slope) {
    return matches_oracle<float>(Alibi<float>({.heads = 2, .slopes = {slope, slope}}), oracle::alibi({slope, slope}),
                                 p);
  }

  static oracle::Problem long_problem() {
    oracle::Problem p = oracle::problem({1, 2, GetParam(), 16}, 1, far_keys);
    p.causal = true;
    return p;
  }
};

TEST_P(FusedAttention, FindsAFarKeyWithAHugeScore) {
  oracle::Problem p = long_problem();
  for (double& cell : p.q.cells()) cell = 1 + std::abs(cell);
  fill_token(p.k, 5, 400);
  EXPECT_TRUE(matches_under_alibi(p, 0.5));
  const Grid exact = oracle::attention(oracle::alibi({0.5, 0.5}), p, 0).exact.out;
  EXPECT_TRUE(near(exact.slice(1, 0, 1).slice(2, 0, 1), p.v.slice(2, 5, 1), epsilon<float>))
      << "the far key should take all the weight";

  fill_token(p.k, 5, -400);
  p.scale = -0.25;
  EXPECT_TRUE(matches_under_alibi(p, 0.5));
}

TEST_P(FusedAttention, FindsAFarKeyWithAHugeDenseBias) {
  oracle::Problem p = long_problem();
  p.bias = Grid({1, 1, 1, far_keys});
  p.bias(0, 0, 0, 5) = 1000;
  EXPECT_TRUE(matches_under_alibi(p, 0.5));
}

TEST_P(FusedAttention, FindsAFarKeyWhenTheNearOnesAreMasked) {
  oracle::Problem p = long_problem();
  p.mask = Grid({1, 1, 1, far_keys});
  p.mask(0, 0, 0, 5) = 1;
  EXPECT_TRUE(matches_under_alibi(p, 0.5));
}

TEST_P(FusedAttention, FindsAKeyThatIsFarByIndexButNearByPosition) {
  oracle::Problem p = long_problem();
  Grid ids({1, 1, 1, far_keys});
  std::iota(ids.cells().begin(), ids.cells().end(), 0.0);
  ids(0, 0, 0, 5) = far_keys - 1;
  p.key_positions = {.ids = ids};
  EXPECT_TRUE(matches_under_alibi(p, 0.5));
}

TEST_P(FusedAttention, KeepsAHugeFarValueOfTinyWeight) {
  oracle::Problem p = long_problem();
  for (double& cell : p.k.cells()) cell /= 64;
  fill_token(p.v, 120, 1e12);
  // The first 128 keys all weigh less than exp(-25), yet this one, at exp(-30) / 56, adds over 0.001.
  EXPECT_TRUE(matches_under_alibi(p, 1. / 56));
}

TEST_P(FusedAttention, AHugeHiddenValueDoesNotExcuseOthers) {
  oracle::Problem p = long_problem();
  for (double& cell : p.k.cells()) cell /= 64;
  p.mask = Grid({1, 1, 1, far_keys}, 1);
  p.mask(0, 0, 0, far_keys - 2) = 0;
  fill_token(p.v, 120, 1e12);
  const Alibi<float> alibi({.slopes = {1. / 56, 1. / 56}});
  const oracle::Solution solution = oracle::attention(oracle::alibi(alibi.slopes()), p, epsilon<float>);
  fill_token(p.v, far_keys - 2, 1e30);
  EXPECT_TRUE(near(attend<float>(alibi, p).out, solution.exact.out, solution.tolerance.out));
}

TEST_P(FusedAttention, NanInAVisibleValueOfNoWeightIsNotHidden) {
  oracle::Problem p = long_problem();
  fill_token(p.v, 0, not_a_number());
  const Grid out = attend<float>(Alibi<float>({.slopes = {0.5, 0.5}}), p).out;
  EXPECT_TRUE(std::all_of(out.cells().begin(), out.cells().end(), is_nan));
}

/// Steep, and NaN at one distance.
struct SpoiltSlope {
  using Scalar = float;
  static constexpr Stages stages = Stages::score;
  double spoilt;
  Limits limits() const { return {}; }
  float bias(Index /*head*/, double distance) const {
    return static_cast<float>(distance == spoilt ? not_a_number() : distance / 2);
  }
};

TEST_P(FusedAttention, NanInABiasAmongKeysOfNoWeightIsNotHidden) {
  oracle::Problem p = long_problem();
  for (const double spacing : {1.0, 1.5}) {  // with a table of biases, and without
    Grid ids({1, 1, 1, far_keys});
    for (Index key = 0; key < far_keys; ++key) ids(0, 0, 0, key) = spacing * static_cast<double>(key);
    p.key_positions = {.ids = ids};
    for (const double keys_back : {400, 437, 470}) {
      EXPECT_TRUE(all_nan(attend<float>(SpoiltSlope{-keys_back * spacing}, p).out)) << spacing << ", " << keys_back;
    }
  }
}

struct WindowByBias {
  using Scalar = float;
  static constexpr Stages stages = Stages::score;
  Limits limits() const { return {}; }
  float bias(Index /*head*/, double distance) const {
    return distance < -200 ? static_cast<float>(minus_infinity()) : 0;
  }
};

TEST_P(FusedAttention, AnEncodingsBiasOfMinusInfinityHidesNan) {
  oracle::Problem p = long_problem(), windowed = p;
  windowed.window = 201;
  const oracle::Solution solution = oracle::attention({}, windowed, epsilon<float>);
  fill_token(p.k, 7, not_a_number());
  fill_token(p.v, 9, not_a_number());
  EXPECT_TRUE(near(attend<float>(WindowByBias(), p).out, solution.exact.out, solution.tolerance.out));
}

TEST_P(FusedAttention, NanInAKeyReachesOnlyTheQueriesThatSeeIt) {
  const Index queries = GetParam();
  const Index keys = 600;
  const oracle::Problem clean = oracle::problem({1, 2, queries, 8}, 1, keys);

  // Each of these shows `key` to one query alone.
  const auto expect_contained = [&](oracle::Problem p, Index key, Index seer) {
    fill_token(p.k, key, not_a_number());
    fill_token(p.v, key, not_a_number());
    const Grid out = attend(no_encoding(), p).out;
    const oracle::Solution solution = oracle::attention({}, p, epsilon<float>);
    const auto others = [&](const Grid& x) { return x.slice(2, seer == 0 ? 1 : 0, queries - 1); };
    EXPECT_TRUE(all_nan(out.slice(2, seer, 1)));
    EXPECT_TRUE(near(others(out), others(solution.exact.out), others(solution.tolerance.out)));
  };
  const auto hiding_key_300 = [&](double visible, double hidden) {
    Grid grid({1, 1, queries, keys}, visible);
    for (Index i = 1; i < queries; ++i) grid(0, 0, i, 300) = hidden;
    return grid;
  };

  oracle::Problem p = clean;
  p.causal = true;
  expect_contained(p, keys - 1, queries - 1);
  p.window = 50;
  expect_contained(p, keys - queries - 49, 0);
  p = clean;
  p.mask = hiding_key_300(1, 0);
  expect_contained(p, 300, 0);
  p = clean;
  p.bias = hiding_key_300(0, minus_infinity());
  expect_contained(p, 300, 0);
  p.bias = hiding_key_300(0, std::numeric_limits<float>::lowest());
  expect_contained(p, 300, 0);
}

TEST_P(FusedAttention, SumsAreWiderThanBfloat16) {
  const oracle::Problem p = {
      .q = Grid({1, 1, GetParam(), 2}), .k = Grid({1, 1, 8192, 2}), .v = Grid({1, 1, 8192, 2}, 1)};
  EXPECT_TRUE((matches_oracle<float, Eigen::bfloat16>(no_encoding(), {}, p)));
}

TEST_P(FusedAttention, HandlesWideHeads) {
  for (const Index head_dim : {96, 128, 256, 515}) {
    EXPECT_TRUE(matches_oracle(no_encoding(), {}, oracle::problem({1, 1, GetParam(), head_dim}, 1, 140))) << head_dim;
  }
}

INSTANTIATE_TEST_SUITE_P(Queries, FusedAttention, testing::Values(3, 100), testing::PrintToStringParamName());

}  // namespace
}  // namespace posenc::test
