// What the random problems leave out of the tile stage: positions in a grid, terms that hide, and refusals.
#include <gtest/gtest.h>

#include <posenc/posenc.hpp>

#include "backward_pass.hpp"
#include "support/cache_pair.hpp"
#include "support/expect_error.hpp"
#include "support/watched_pool.hpp"

namespace posenc::test {
namespace {

template <class Scalar>
Subject<Scalar> draw_grid_bias(Random& random, Index heads, Index rows, Index columns) {
  const Grid table = noise({1, 1, (2 * rows - 1) * (2 * columns - 1), heads}, random);
  GridBias<Scalar> swin({.heads = heads, .rows = rows, .columns = columns});
  load(swin.weights(), table);
  const auto formula = [=](const Grid& weights) { return oracle::grid_bias(weights, rows, columns); };
  return {swin, formula(table), 2, true, table, formula};
}

/// Cells in their order from some first one, or else scattered.
oracle::Places draw_cells(Random& random, Index batch, Index tokens, Index rows, Index columns) {
  oracle::Places places = {.ids = Grid({1, 2, random.chance(0.5) ? 1 : batch, tokens})};
  const bool in_order = random.chance(0.7);
  const Index first = random.whole(0, rows * columns - 1);
  for_each_index({1, 1, places.ids.extent(2), tokens}, [&](Index, Index, Index b, Index t) {
    const Index cell = in_order ? (first + b + t) % (rows * columns) : random.whole(0, rows * columns - 1);
    const Index row = cell / columns;
    places.ids(0, 0, b, t) = static_cast<double>(row), places.ids(0, 1, b, t) = static_cast<double>(cell % columns);
  });
  return places;
}

template <class Scalar>
Trial<Scalar> draw_grid_trial(const Regime& regime, std::uint64_t seed) {
  Trial<Scalar> trial = draw_trial<Scalar>(regime, seed);
  oracle::Problem& p = trial.problem;
  Random random(seed);
  const Index rows = random.pick({1, 5, 24}), columns = random.pick({1, 7, 24, 50}), heads = p.q.extent(1);
  trial.subject = draw_grid_bias<Scalar>(random, heads, rows, columns);
  if (random.chance(0.3)) trial.subject = chained(draw_alibi<Scalar>(random, heads), trial.subject);
  p.key_positions = draw_cells(random, p.q.extent(0), p.k.extent(2), rows, columns);
  p.query_positions = draw_cells(random, p.q.extent(0), p.q.extent(2), rows, columns);
  return trial;
}

class RandomGrids : public testing::TestWithParam<Regime> {};

TEST_P(RandomGrids, MatchTheOracleOnAnyThreads) {
  WatchedPool pool(3);
  for (std::uint64_t seed = 0; seed < GetParam().problems / 4; ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    const auto [subject, problem, memory] = draw_grid_trial<float>(GetParam(), seed);
    const Route route = {.reference = seed % 4 == 3, .memory = memory, .only_output = seed % 4 == 2};
    EXPECT_TRUE(matches_oracle<float>(subject.encoding, subject.formula, problem, route));
    EXPECT_TRUE(identical(attend(subject.encoding, problem, {.threads = pool}), attend(subject.encoding, problem)));
  }
}

TEST_P(RandomGrids, HaveTheGradientsOfFiniteDifferences) {
  for (std::uint64_t seed = 0; seed < GetParam().problems / 12; ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    const auto [subject, problem, memory] = draw_grid_trial<double>(GetParam(), seed);
    expect_finite_differences(Pass<double>(subject.encoding, problem, {.memory = memory}).backward(), subject, problem);
  }
}

INSTANTIATE_TEST_SUITE_P(Sizes, RandomGrids, testing::Values(tiny, decode, threshold, prefill),
                         testing::PrintToStringParamName());

TEST(TileStage, ACacheKeepsAGridsPositions) {
  Random random(1);
  const Subject<float> swin = draw_grid_bias<float>(random, 4, 5, 7);
  CachePair<float> pair(swin.encoding, {.batch = 2, .kv_heads = 2, .head_dim = 8, .capacity = 60, .sinks = 0});
  for (const Index tokens : {35, 1, 40}) {
    pair.append_noise(tokens, random, draw_cells(random, 2, tokens, 5, 7));
    EXPECT_TRUE(pair.matches(swin.formula, {.q = noise({2, 4, tokens, 8}, random), .causal = true}));
  }
  POSENC_EXPECT_ERROR(pair.append_noise(1, random), "KvCache::append", "2 axes, got 1");
  POSENC_EXPECT_ERROR(pair.append_noise(1, random, {.ids = Grid({1, 2, 1, 1}, {4, 7})}), "extent 7 on axis 1, got 7");
  EXPECT_TRUE(pair.matches(swin.formula, {.q = noise({2, 4, 1, 8}, random)}));
}

TEST(TileStage, PagesHaveNoPositionsForAGridOrForOtherQueries) {
  Staged<float> call(oracle::problem({1, 2, 1, 4}, 2, 4), {});
  const std::int32_t page = 0, length = 4;
  const PagedKv<float> kv = {call.k.view(), call.v.view(), {&page, {1, 1}}, {&length, {1}}};
  const GridBias<float> swin({.heads = 2, .rows = 4, .columns = 4});
  POSENC_EXPECT_ERROR(attention(swin, call.q.view(), kv, call.out.view()), "PagedKv", "one axis", "need 2");
  POSENC_EXPECT_ERROR(attention(RelativeKeys<float>({.head_dim = 4}), call.q.view(), kv, call.out.view(),
                                {.query_positions = Positions::from(9)}),
                      "query_positions", "tile stage");
}

/// Gives every third key one term.
struct EveryThirdKey {
  using Scalar = float;
  static constexpr Stages stages = Stages::tile;
  float term;

  Limits limits() const { return {}; }
  void encode_tile(const BiasTile<float>& tile) const {
    for (Index key = 0; key < tile.key_count(); ++key) {
      if (static_cast<Index>(tile.keys().position(key)) % 3 != 0) continue;
      for (Index query = 0; query < tile.query_count(); ++query) tile.add(query, key, term);
    }
  }
  void encode_tile_backward(const BiasTile<float>& /*tile*/, const TileGradients<float>& /*gradients*/) const {}
};

TEST(TileStage, ABiasOfMinusInfinityHidesAKeyAsAMaskDoes) {
  for (const Index queries : {1, 100}) {
    oracle::Problem p = oracle::problem({1, 2, queries, 8}, 1, 100);
    p.causal = true, p.softcap = 3;
    p.k(0, 0, 30, 2) = p.v(0, 0, 33, 1) = not_a_number();
    oracle::Problem masked = p;
    masked.mask = Grid({1, 1, 1, 100}, 1);
    for (Index key = 0; key < 100; key += 3) masked.mask(0, 0, 0, key) = 0;
    const oracle::Solution solution = oracle::attention({}, masked, epsilon<float>);
    const AnyEncoding<double> nope = NoPE<double>();
    const Gradients exact = Pass<double>(nope, masked).backward();
    for (const float term : {static_cast<float>(minus_infinity()), std::numeric_limits<float>::lowest()}) {
      const AnyEncoding<float> hides = EveryThirdKey{term};
      EXPECT_TRUE(agrees(attend(hides, p), solution));
      EXPECT_TRUE(agrees(attend(hides, p, {.reference = true}), solution));
      expect_within_rounding(Pass<float>(hides, p).backward(), exact, {}, masked);
    }
  }
}

TEST(TileStage, ItsTermsAreNeverTakenForNegligible) {
  const oracle::Problem p = oracle::problem({1, 1, 100, 8}, 1, 900);
  const Alibi<float> steep({.slopes = {1}});
  oracle::Formula formula = oracle::alibi({1});
  formula.tile_bias = [](const oracle::Pair& pair) { return oracle::Added{pair.key[0] < 3 ? 2000.0 : 0.0, 2000}; };
  struct FirstKeys : EveryThirdKey {
    void encode_tile(const BiasTile<float>& tile) const {
      for (Index i = 0; i < tile.query_count() * tile.key_count(); ++i) {
        if (tile.keys().position(i % tile.key_count()) < 3) tile.add(i / tile.key_count(), i % tile.key_count(), term);
      }
    }
  };
  EXPECT_TRUE(matches_oracle<float>(Chain(steep, FirstKeys{{2000}}), formula, p));
  EXPECT_TRUE(is_nan(attend<float>(Chain(steep, FirstKeys{{static_cast<float>(not_a_number())}}), p).out(0, 0, 99, 0)));
}

TEST(TileStage, AHiddenKeyOrQueryOfNaNReachesNoGradient) {
  Random random(2);
  const Subject<double> weave = draw_weave<double>(random, 2, 8);
  oracle::Problem clean = oracle::problem({1, 2, 20, 8}, 1, 30);
  clean.mask = Grid({1, 1, 20, 30}, 1);
  for_each_index(clean.mask.shape(),
                 [&](Index, Index, Index i, Index j) { clean.mask(0, 0, i, j) = i != 4 && j != 9; });
  oracle::Problem spoilt = clean;
  spoilt.q(0, 1, 4, 0) = spoilt.k(0, 0, 9, 7) = not_a_number();
  expect_finite_differences(Pass<double>(weave.encoding, spoilt).backward(), weave, clean);
}

TEST(TileStage, GivesAnyOneGradientAlone) {
  Random random(3);
  const Subject<double> weave = chained(draw_weave<double>(random, 2, 4), {Slant<double>{}});
  const oracle::Problem problem = oracle::problem({1, 2, 9, 4}, 1, 11);
  const Gradients all = Pass<double>(weave.encoding, problem).backward();
  for (const std::size_t wanted : {0U, 1U, 3U}) {
    Pass<double> pass(weave.encoding, problem);
    const AttentionGradients<double> to = std::exchange(pass.to, {});
    if (wanted == 0) pass.to.q = to.q;
    if (wanted == 1) pass.to.k = to.k;
    if (wanted == 3) pass.to.weights = to.weights;
    EXPECT_TRUE(identical(pass.backward()[wanted], all[wanted])) << "gradient " << wanted;
  }
}

TEST(TileStage, AProductsTermsNeedNotHaveTheScale) {
  struct Unscaled : RelativeKeys<float> {
    using RelativeKeys::RelativeKeys;
    void encode_tile(const ProductTile<float>& tile) const {
      add_relative_products(tile, weights(), [](Index distance) { return distance < 0 ? 0 : 1; }, {.scaled = false});
    }
  };
  static_assert(!DifferentiableEncoding<Unscaled>, "its base's backward member is not its own");
  Unscaled encoding({.head_dim = 8, .left = 1});
  const Grid table = noise({1, 1, 2, 8}, 4);
  load(encoding.weights(), table);
  const oracle::Formula formula = {.tile_product = [&](const oracle::Pair& pair) {
    return oracle::product_of(pair.q, table.row(0, 0, pair.key[0] < pair.query[0] ? 0 : 1), 1);
  }};
  for (const Index queries : {2, 70}) {
    oracle::Problem p = oracle::problem({1, 1, queries, 8}, 1, 70);
    p.scale = 0;
    EXPECT_TRUE(matches_oracle<float>(encoding, formula, p));
  }
}

TEST(TileStage, AnEncodingMayTakeBothKindsOfTile) {
  struct Both : Weave<double>, Slant<double> {
    using Scalar = double;
    using Slant::encode_tile, Slant::encode_tile_backward, Weave::encode_tile, Weave::encode_tile_backward;
    using Weave::limits, Weave::stages, Weave::Weave;
  };
  Both both(2, 4, 1);
  const Grid table = noise({1, 1, Weave<double>::rows, 8}, 1);
  load(both.weights(), table);
  const auto formula = [](const Grid& own) {
    return oracle::chain(Weave<double>::formula(own, 1), Slant<double>::formula());
  };
  const Subject<double> subject = {both, formula(table), 1, true, table, formula};
  oracle::Problem p = oracle::problem({1, 2, 9, 4}, 1, 11);
  p.softcap = 2;
  EXPECT_TRUE(matches_oracle<double>(subject.encoding, subject.formula, p));
  expect_finite_differences(Pass<double>(subject.encoding, p).backward(), subject, p);
}

TEST(TileStage, WeightsSumToOneHoweverLargeTheScores) {
  Random random(6);
  const Subject<float> biases =
      chained(chained(draw_alibi<float>(random, 1), draw_grid_bias<float>(random, 1, 10, 10)), {Slant<float>{}});
  for (const Subject<float>& subject : {biases, chained(biases, draw_relative_keys<float>(random, 16))}) {
    oracle::Problem p = oracle::problem({1, 1, 100, 16}, 1, 100);
    p.scale = 1e6, p.key_positions = draw_cells(random, 1, 100, 10, 10);
    Buffer<float> weights(Shape{1, 1, 100, 100});
    attend(subject.encoding, p, {.weights = weights.view()});
    const Grid rows = weights.grid();
    Grid sums({1, 1, 100, 1});
    for_each_index(rows.shape(), [&](Index, Index, Index i, Index j) { sums(0, 0, i, 0) += rows(0, 0, i, j); });
    EXPECT_TRUE(near(sums, Grid(sums.shape(), 1), 16 * epsilon<float>));
  }
}

TEST(TileStage, ALargeTablesGradientIsSummedOverWavesOfSequences) {
  constexpr Index sequences = 14, reach = Index{1} << 16;
  RelativeKeys<double> large({.head_dim = 8, .left = reach, .right = 2}), small({.head_dim = 8, .left = 2, .right = 2});
  load(large.weights().slice(0, reach - 2, 5), grid_of(small.weights()));
  std::vector<std::int32_t> starts;
  for (std::int32_t i = 0; i <= sequences; ++i) starts.push_back(3 * i);
  const oracle::Problem p = oracle::problem({1, 1, 3 * sequences, 8}, 1, 3 * sequences);
  const auto gradient = [&](const AnyEncoding<double>& encoding) {
    return Pass<double>(encoding, p, {}, {starts.data(), {sequences + 1}}).backward()[3];
  };
  EXPECT_TRUE(identical(gradient(large).slice(2, reach - 2, 5), gradient(small)));
}

TEST(TileStage, RelativeKeysAreExactAtAnyPosition) {
  Random random(5);
  const Subject<float> shaw = draw_relative_keys<float>(random, 8);
  oracle::Problem p = oracle::problem({1, 2, 70, 8}, 2, 70);
  const oracle::Answer at_zero = attend(shaw.encoding, p);
  p.key_positions = {.first = (Index{1} << 53) - 70};
  EXPECT_TRUE(identical(attend(shaw.encoding, p), at_zero));

  p.key_positions->ids = Grid({1, 1, 1, 70});
  for (Index t = 0; t < 70; ++t) p.key_positions->ids(0, 0, 0, t) = t % 2 == 0 ? 0x1p53 : -0x1p53;
  const Grid far = attend(shaw.encoding, p).out;
  for (Index t = 0; t < 70; ++t) p.key_positions->ids(0, 0, 0, t) = t % 2 == 0 ? 1000 : 0;
  EXPECT_TRUE(identical(attend(shaw.encoding, p).out, far));
}

}  // namespace
}  // namespace posenc::test
