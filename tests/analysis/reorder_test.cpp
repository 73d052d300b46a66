#include <gtest/gtest.h>

#include <cmath>
#include <cstdint>
#include <limits>
#include <numeric>
#include <posenc/encodings/reorder_pairs.hpp>
#include <unsupported/Eigen/CXX11/Tensor>
#include <vector>

#include "analysis/planted_kernel.hpp"
#include "support/expect_error.hpp"

namespace posenc::test {
namespace reorder {

constexpr ReorderOptions to_half_split{.head_dim = 8, .from = PairLayout::interleaved, .to = PairLayout::half_split};
constexpr ReorderOptions to_interleaved{.head_dim = 8, .from = PairLayout::half_split, .to = PairLayout::interleaved};

// Llama's checkpoints are converted by seeing the rows as [heads, pairs, 2] and exchanging the last two axes.
TEST(ReorderPairs, IsLlamasPermutationAndComesBack) {
  constexpr int heads = 3, pairs = 4, in = 5;
  Eigen::Tensor<std::int8_t, 2, Eigen::RowMajor> weight(heads * pairs * 2, in), out(heads * pairs * 2, in);
  std::iota(weight.data(), weight.data() + weight.size(), std::int8_t{0});
  reorder_pairs(weight, out, to_half_split);
  const View<const std::int8_t, 4> before(weight.data(), {heads, pairs, 2, in}),
      after(out.data(), {heads, 2, pairs, in});
  for (int cell = 0; cell < weight.size(); ++cell) {
    const int column = cell % in, side = cell / in % 2, pair = cell / in / 2 % pairs, head = cell / in / 2 / pairs;
    EXPECT_EQ(after(head, side, pair, column), before(head, pair, side, column));
  }
  reorder_pairs(out, to_interleaved);
  EXPECT_TRUE(std::equal(out.data(), out.data() + out.size(), weight.data()));
}

TEST(ReorderPairs, LeavesUnturnedChannelsAndPadding) {
  std::vector<int> cells = {0, -1, 1, -1, 2, -1, 3, -1, 4, -1, 5, -1, 6, -1, 7, -1};
  ReorderOptions options = to_half_split;
  options.rotary_dim = 6;
  options.rotary_offset = 1;
  reorder_pairs(View<int, 2>(cells.data(), {8, 1}, {2, 1}), options);
  EXPECT_EQ(cells, (std::vector{0, -1, 1, -1, 3, -1, 5, -1, 2, -1, 4, -1, 6, -1, 7, -1}));
  reorder_pairs(View<int, 2>(nullptr, {8, 0}), options);
}

/// Heads of 12 channels, of which 2 to 9 turn: norm x (weight x input + bias), and then RoPE.
struct Projection {
  static constexpr Index head_dim = 12, in = 3;
  Index heads;
  std::vector<float> weight = waves(heads * head_dim * in), bias = waves(heads * head_dim), norm = waves(head_dim);

  static std::vector<float> waves(Index count) {
    std::vector<float> values;
    for (Index i = 0; i < count; ++i) values.push_back(std::sin(static_cast<float>(count + i * i)));
    return values;
  }

  void reorder(const ReorderOptions& options) {
    reorder_pairs(View<float, 2>(weight.data(), {heads * head_dim, in}), options);
    reorder_pairs(View<float, 1>(bias.data(), {heads * head_dim}), options);
    reorder_pairs(View<float, 1>(norm.data(), {head_dim}), options);
  }

  std::vector<float> head(Index index, Index position, bool interleaved) const {
    std::vector<float> values;
    for (Index channel = 0, row = index * head_dim; channel < head_dim; ++channel, ++row) {
      const float* const w = weight.data() + row * in;
      values.push_back(norm.data()[channel] * (w[0] / 2 - w[1] / 4 + w[2] / 8 + bias.data()[row]));
    }
    diagnose::PlantedKernel({.start = 2, .width = 8, .interleaved = interleaved, .theta = 10})(values.data(), position);
    return values;
  }
};

TEST(ReorderPairs, KeepsTheScoresOfGroupedHeads) {
  Projection query{4}, key{2};
  const auto scores = [&](bool interleaved) {
    std::vector<double> all;
    for (Index head = 0; head < query.heads; ++head) {
      const std::vector<float> q = query.head(head, 9, interleaved), k = key.head(head / 2, 2, interleaved);
      all.push_back(std::inner_product(q.begin(), q.end(), k.begin(), 0.0));
    }
    return all;
  };
  const std::vector<double> before = scores(true), unconverted = scores(false);
  for (Projection* projection : {&query, &key}) {
    projection->reorder({12, PairLayout::interleaved, PairLayout::half_split, 8, 2});
  }
  const std::vector<double> after = scores(false);
  const double tolerance = 12 * 8 * std::numeric_limits<float>::epsilon();  // 12 products, each under 8
  for (std::size_t head = 0; head < before.size(); ++head) {
    EXPECT_NEAR(after[head], before[head], tolerance);
    EXPECT_GT(std::abs(unconverted[head] - before[head]), tolerance);
  }
}

TEST(ReorderPairs, RefusesMisuseAndWritesNothing) {
  std::vector<int> cells(24);
  std::iota(cells.begin(), cells.end(), 0);
  const View<int, 1> all(cells.data(), {24}), head = all.slice(0, 0, 8);
  constexpr PairLayout a = PairLayout::half_split, b = PairLayout::interleaved;
  POSENC_EXPECT_ERROR(reorder_pairs(head, {.head_dim = 8, .to = b}), "reorder_pairs", "got no from");
  POSENC_EXPECT_ERROR(reorder_pairs(head, {0, a, b}), "head_dim", "got 0");
  POSENC_EXPECT_ERROR(reorder_pairs(head, {8, a, b, 3}), "rotary_dim must be even", "got 3");
  POSENC_EXPECT_ERROR(reorder_pairs(head, {8, a, b, 4, 5}), "rotary_offset", "got 5");
  POSENC_EXPECT_ERROR(reorder_pairs(all.slice(0, 0, 12), to_half_split), "multiple of head_dim (8)", "got 12");
  POSENC_EXPECT_ERROR(reorder_pairs(head, all.slice(0, 8, 16), to_half_split), "shape", "got [16");
  POSENC_EXPECT_ERROR(reorder_pairs(head, all.slice(0, 4, 8), to_half_split), "out must not overlap weight");
  EXPECT_TRUE(std::is_sorted(cells.begin(), cells.end()));
}

}  // namespace reorder
}  // namespace posenc::test
