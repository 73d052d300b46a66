// Positions::grid, GridBias and RelativeKeys: their tables' layouts, add_bias, and what they refuse.
#include <gtest/gtest.h>

#include <numeric>
#include <posenc/posenc.hpp>

#include "support/attend.hpp"
#include "support/expect_error.hpp"
#include "support/tile_encodings.hpp"

namespace posenc::test {
namespace {

/// Writes a token's position on each axis into that channel.
struct ShowsPositions {
  using Scalar = double;
  static constexpr Stages stages = Stages::embedding;

  Limits limits() const { return {.axes = 0}; }
  void encode_embeddings(View<double, 3> x, const Tokens& tokens) const {
    for_each_index({1, x.extent(0), x.extent(1), x.extent(2)},
                   [&](Index, Index b, Index t, Index axis) { x(b, t, axis) = tokens.position(t, axis); });
  }
};

TEST(GridPositions, GoRowByRow) {
  EXPECT_TRUE(identical(embedded(ShowsPositions(), Grid({1, 1, 6, 2}), Positions::grid({2, 3})),
                        Grid({1, 1, 6, 2}, {0, 0, 0, 1, 0, 2, 1, 0, 1, 1, 1, 2})));
  EXPECT_TRUE(identical(embedded(ShowsPositions(), Grid({1, 1, 4, 3}), Positions::grid({2, 1, 2})),
                        Grid({1, 1, 4, 3}, {0, 0, 0, 0, 0, 1, 1, 0, 0, 1, 0, 1})));
  EXPECT_TRUE(embedded(ShowsPositions(), Grid({1, 1, 0, 2}), Positions::grid({3, 0})).empty());
}

TEST(GridPositions, RefuseWhatIsNoGrid) {
  POSENC_EXPECT_ERROR(Positions::grid({4}), "Positions::grid", "two or three extents, got 1");
  POSENC_EXPECT_ERROR(Positions::grid({1, 2, 3, 4}), "two or three extents, got 4");
  POSENC_EXPECT_ERROR(Positions::grid({3, -1}), "extent", "got -1");
  POSENC_EXPECT_ERROR(Positions::grid({1 << 22, 1 << 22, 1 << 22}), "cells", "[4194304, 4194304, 4194304]");
}

TEST(GridPositions, AxesThatWereTakenForABatchAreNamed) {
  const Rope<float> rope({.head_dim = 6, .pair_axes = {0, 1, 2}});
  POSENC_EXPECT_ERROR(encoded_keys(rope, Grid({1, 1, 2, 6}), Positions::of({{0, 1}, {0, 1}, {0, 1}})),
                      "write [3, 1, tokens]");
}

TEST(GridPositions, RopesOnSlicesOfTheHeadEachTakeTheirAxis) {
  const auto slice = [](Index first, std::vector<Index> axes) {
    return Rope<float>({.head_dim = 12, .rotary_dim = 4, .rotary_offset = first, .pair_axes = std::move(axes)});
  };
  const Chain axial(Chain(slice(0, {0, 0}), slice(4, {1, 1})), slice(8, {2, 2}));
  const Grid x = noise({1, 2, 3, 12}, 1);
  const oracle::Places places = {.ids = Grid({1, 3, 1, 3}, {1, 2, 3, 40, 50, 60, 7, 8, 0})};
  Grid expected = x;
  for (const Index axis : {0, 1, 2}) {
    const oracle::Rotation own = {.frequencies = oracle::frequencies(4), .offset = 4 * axis, .pair_axes = {axis, axis}};
    expected = oracle::transformed(oracle::rope(own).key, expected, places);
  }
  EXPECT_TRUE(near(encoded_keys(axial, x, positions_of(places)), expected, 12 * epsilon<float>));
  EXPECT_TRUE(axial.limits().relative);
  POSENC_EXPECT_ERROR(encoded_keys(Chain(slice(0, {}), slice(4, {})), x, positions_of(places)), "pair_axes");
}

GridBias<float> numbered_grid_bias() {
  GridBias<float> swin({.heads = 2, .rows = 2, .columns = 3});
  std::iota(swin.weights().data(), swin.weights().data() + 30, 0.0F);
  return swin;
}

TEST(GridBias, HasSwinsIndex) {
  const Grid rows({1, 1, 6, 6}, {7,  6,  5,  2, 1, 0, 8,  7,  6,  3, 2, 1, 9,  8,  7,  4, 3, 2,
                                 12, 11, 10, 7, 6, 5, 13, 12, 11, 8, 7, 6, 14, 13, 12, 9, 8, 7});
  Grid expected({1, 2, 6, 6});
  for_each_index(expected.shape(), [&](Index, Index h, Index i, Index j) {
    expected(0, h, i, j) = 0.5 + 2 * rows(0, 0, i, j) + static_cast<double>(h);
  });
  const Positions grid = Positions::grid({2, 3});
  EXPECT_TRUE(identical(with_bias(numbered_grid_bias(), Grid({1, 2, 6, 6}, 0.5), grid, grid), expected));
  EXPECT_TRUE(identical(with_bias<Eigen::half>(numbered_grid_bias(), Grid({1, 2, 6, 6}, 0.5), grid, grid), expected));
}

TEST(GridBias, AddBiasAndItsGradientTakeLongRowsAndChains) {
  GridBias<double> swin({.heads = 2, .rows = 20, .columns = 15});
  const Grid table = noise({1, 1, Index{39} * 29, 2}, 1), scores = noise({2, 2, 3, 300}, 2);
  load(swin.weights(), table);
  const oracle::Places queries = {.ids = Grid({1, 2, 2, 3}, {0, 19, 4, 5, 6, 7, 14, 0, 3, 2, 1, 9})};
  oracle::Places keys = {.ids = Grid({1, 2, 1, 300})};
  for_each_index({1, 1, 20, 15}, [&](Index, Index, Index r, Index c) {
    keys.ids(0, 0, 0, 15 * r + c) = static_cast<double>(r), keys.ids(0, 1, 0, 15 * r + c) = static_cast<double>(c);
  });
  const Chain all(Chain(Slant<double>(), swin), Alibi<double>({.slopes = {1, 0.5}}));
  const oracle::Formula formula = oracle::chain(Slant<double>::formula(), oracle::grid_bias(table, 20, 15));
  const Grid expected = oracle::biased(oracle::alibi({1, 0.5}).bias,
                                       oracle::biased(formula.tile_bias, scores, queries, keys), queries, keys);
  EXPECT_TRUE(near(with_bias(all, scores, positions_of(queries), Positions::grid({20, 15})), expected, 0));

  // The bias is linear in the table, so the table times its gradient is the bias times the scores' gradient.
  Buffer<double> d_scores(scores), d_table{Grid(table.shape())};
  add_bias_backward(all, d_scores.view(), d_table.matrix(), positions_of(queries), Positions::grid({20, 15}));
  const Grid bias = oracle::biased(oracle::grid_bias(table, 20, 15).tile_bias, Grid(scores.shape()), queries, keys);
  const auto dot = [](const Grid& a, const Grid& b) {
    return std::inner_product(a.cells().begin(), a.cells().end(), b.cells().begin(), 0.0);
  };
  EXPECT_NEAR(dot(table, d_table.grid()), dot(bias, scores), 4 * 3600 * epsilon<double>);
}

TEST(GridBias, RefusesPositionsOutsideItsGrid) {
  const auto with = [swin = numbered_grid_bias()](Shape shape, const Positions& positions) {
    oracle::Problem p = oracle::problem(shape, 1, shape[2]);
    Staged<float> call(p, {});
    attention(swin, call.q.view(), call.k.view(), call.v.view(), call.out.view(), {.key_positions = positions});
  };
  with({1, 2, 2, 4}, Positions::grid({1, 2}));
  POSENC_EXPECT_ERROR(with({1, 2, 2, 4}, {}), "attention", "2 axes, got 1", "Positions::grid");
  POSENC_EXPECT_ERROR(with({1, 2, 2, 4}, Positions::grid({1, 1, 2})), "2 axes, got 3");
  POSENC_EXPECT_ERROR(with({1, 2, 6, 4}, Positions::grid({3, 2})), "extent 2 on axis 0, got 2 for token 4");
  POSENC_EXPECT_ERROR(with({1, 2, 4, 4}, Positions::grid({1, 4})), "extent 3 on axis 1, got 3");
  POSENC_EXPECT_ERROR(with({1, 2, 1, 4}, Positions::of({{{0}}, {{-1}}})), "axis 1, got -1");
  POSENC_EXPECT_ERROR(with({1, 2, 1, 4}, Positions::of({{{0.5}}, {{0.0}}})), "whole", "0.5");
  POSENC_EXPECT_ERROR(with({1, 3, 6, 4}, Positions::grid({2, 3})), "heads", "2", "3");
  POSENC_EXPECT_ERROR(with_bias(numbered_grid_bias(), Grid({1, 2, 1, 1}), Positions::grid({1, 1}), {}), "add_bias",
                      "key positions", "2 axes");
}

TEST(GridBias, AChainKeepsItsLimits) {
  const GridBias<float> tall({.heads = 2, .rows = 9, .columns = 2});
  const Limits limits = Chain(Chain(Rope<float>({.head_dim = 4}), tall), numbered_grid_bias()).limits();
  EXPECT_TRUE(limits.exact_axes);
  EXPECT_EQ(limits.extents, (std::array<Index, 3>{2, 2, 0}));
  POSENC_EXPECT_ERROR(Chain(tall, Rope<float>({.head_dim = 4, .pair_axes = {0, 2}})), "Chain", "axes", "2 and 3");
}

TEST(GridBias, RejectsBadOptions) {
  POSENC_EXPECT_ERROR(GridBias<float>({.rows = 2, .columns = 2}), "GridBias", "heads", "got 0");
  POSENC_EXPECT_ERROR(GridBias<float>({.heads = 1, .columns = 2}), "GridBias", "rows", "got 0");
  POSENC_EXPECT_ERROR(GridBias<float>({.heads = 1, .rows = 2, .columns = -2}), "GridBias", "columns", "got -2");
  POSENC_EXPECT_ERROR(GridBias<float>({.heads = 1 << 20, .rows = 1 << 20, .columns = 1 << 20}), "overflow");
}

TEST(RelativeKeys, RejectsBadOptionsAndInput) {
  POSENC_EXPECT_ERROR(RelativeKeys<float>({.left = 1}), "RelativeKeys", "head_dim", "got 0");
  POSENC_EXPECT_ERROR(RelativeKeys<float>({.head_dim = 4, .left = -1}), "RelativeKeys", "left", "got -1");
  POSENC_EXPECT_ERROR(RelativeKeys<float>({.head_dim = 4, .right = -1}), "RelativeKeys", "right", "got -1");
  POSENC_EXPECT_ERROR(RelativeKeys<float>({.head_dim = 1 << 20, .left = 1 << 20}), "overflow");

  const AnyEncoding<float> shaw = RelativeKeys<float>({.head_dim = 4, .left = 2, .right = 1});
  POSENC_EXPECT_ERROR(attend(shaw, oracle::problem({1, 1, 2, 6}, 1, 2)), "head_dim", "4", "6");
  oracle::Problem p = oracle::problem({1, 1, 1, 4}, 1, 1);
  p.key_positions = {.ids = Grid({1, 1, 1, 1}, 0.5)};
  POSENC_EXPECT_ERROR(attend(shaw, p), "whole", "0.5");
}

TEST(RelativeKeys, IsRefusedWhereThereIsNoQuery) {
  const RelativeKeys<float> shaw({.head_dim = 4});
  const Chain chain(Alibi<float>({.heads = 1}), shaw);
  Buffer<float> scores(Grid({1, 1, 2, 2}));
  POSENC_EXPECT_ERROR(add_bias(shaw, scores.view(), {}, {}), "add_bias", "no q or k");
  POSENC_EXPECT_ERROR(add_bias(chain, scores.view(), {}, {}), "add_bias", "no q or k");
  POSENC_EXPECT_ERROR(add_bias_backward(shaw, scores.view(), {}, {}, {}), "add_bias_backward", "no q or k");
  POSENC_EXPECT_ERROR(chain.bias(0, 1), "tile stage");
  POSENC_EXPECT_ERROR(chain.second().bias_backward(0, 1, 1, {}), "bias_backward", "tile stage");
  EXPECT_TRUE(identical(scores.grid(), Grid({1, 1, 2, 2})));
}

TEST(RelativeKeys, IsNotRelativeBesideARotation) {
  const RelativeKeys<float> shaw({.head_dim = 4});
  const Rope<float> rope({.head_dim = 4});
  EXPECT_TRUE(Chain(shaw, Alibi<float>({.heads = 1})).limits().relative);
  EXPECT_FALSE(Chain(rope, shaw).limits().relative);
  EXPECT_FALSE(Chain(Chain(NoPE(), shaw), Chain(rope, NoPE())).limits().relative);
}

template <Stages Declared, class Tile>
struct TakesATile {
  using Scalar = float;
  static constexpr Stages stages = Declared;
  Limits limits() const { return {}; }
  void encode_tile(const Tile& /*tile*/) const {}
};
static_assert(PositionalEncoding<TakesATile<Stages::tile, BiasTile<float>>>);
static_assert(!PositionalEncoding<TakesATile<Stages::none, BiasTile<float>>>);
static_assert(!PositionalEncoding<TakesATile<Stages::none, ProductTile<float>>>);
static_assert(!PositionalEncoding<TakesATile<Stages::tile, BiasTile<double>>>);
static_assert(PositionalEncoding<TakesATile<Stages::none, int>>, "as in 0.1.0");
static_assert(!DifferentiableEncoding<TakesATile<Stages::tile, BiasTile<float>>>);

struct TakesAnyTile : TakesATile<Stages::tile, int> {
  void encode_tile(const auto& /*tile*/) const {}
};
static_assert(!PositionalEncoding<TakesAnyTile>);

}  // namespace
}  // namespace posenc::test
