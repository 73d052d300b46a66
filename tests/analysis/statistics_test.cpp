// Attended distance and Jensen-Shannon divergence, on weights that are small enough to work through.
#include <gtest/gtest.h>

#include <limits>
#include <posenc/analysis/attention_statistics.hpp>
#include <utility>
#include <vector>

#include "support/buffer.hpp"
#include "support/expect_error.hpp"

namespace posenc::test {
namespace statistics {

/// Sixteenths are exact in every element type.
template <class T = float>
Buffer<T> sixteenths(Shape shape, std::vector<double> cells) {
  for (double& cell : cells) cell /= 16;
  return Buffer<T>(Grid(shape, std::move(cells)), awkward);
}

TEST(AttendedDistances, FollowsTheRowsInOrder) {
  auto weights = sixteenths<Eigen::half>({2, 2, 2, 4}, {9, 4, 3,  0, 1, 2,  3, 10,   // keys 0 and 3
                                                        1, 9, 6,  0, 7, 1,  2, 6,    // 1 and 0
                                                        0, 0, 16, 0, 0, 15, 1, 0,    // 2 and 1
                                                        0, 0, 0,  0, 2, 2,  6, 6});  // none, and the first of 2 and 3
  EXPECT_EQ(attended_distances(weights.view()), (std::vector{2.0 / 3, 0.0, 1.0 / 3, 0.75, 0.0, 0.5, 0.25}));
}

TEST(AttendedDistances, PlacesTheQueriesAtTheOffset) {
  auto weights = sixteenths({1, 1, 2, 4}, {1, 2, 13, 0, 9, 7, 0, 0});
  EXPECT_EQ(attended_distances(weights.view(), 0), (std::vector{-2.0, 0.5}));
  EXPECT_EQ(attended_distances(weights.view(), 6), (std::vector{4.0 / 7, 0.875}));
  EXPECT_EQ(attended_distances(weights.view().slice(2, 1, 1).slice(3, 0, 2)), std::vector{0.5});
}

TEST(AttendedDistances, LeavesOutQueriesThatSeeNoKey) {
  Eigen::Tensor<double, 4, Eigen::RowMajor> weights(1, 1, 3, 2);
  weights.setValues({{{{0, 0}, {1, 0}, {0.75, 0.25}}}});
  EXPECT_EQ(attended_distances(weights), (std::vector{0.0, 0.5}));
  EXPECT_TRUE(attended_distances(View<float, 4>(nullptr, {1, 2, 3, 0})).empty());
  EXPECT_TRUE(attended_distances(View<float, 4>(nullptr, {1, 2, 0, 3})).empty());
}

TEST(AttendedDistances, RejectsBadInput) {
  const auto of_row = [](double second) { return attended_distances(sixteenths({1, 1, 1, 2}, {8, second}).view()); };
  POSENC_EXPECT_ERROR(of_row(-4), "attended_distances", "not negative", "-0.25 at [0, 0, 0, 1]");
  POSENC_EXPECT_ERROR(of_row(not_a_number()), "attended_distances", "must be finite", "[0, 0, 0, 1]");
  POSENC_EXPECT_ERROR(of_row(infinity()), "attended_distances", "must be finite", "[0, 0, 0, 1]");
  POSENC_EXPECT_ERROR(of_row(12), "attended_distances", "sum to at most 1", "1.25 at [0, 0, 0]");

  auto weights = sixteenths({1, 1, 2, 1}, {16, 16});
  POSENC_EXPECT_ERROR(attended_distances(weights.view()), "before key 0", "query 0 with query_offset -1");
  POSENC_EXPECT_ERROR(attended_distances(weights.view(), std::numeric_limits<Index>::max()), "query_offset must be");
}

TEST(HeadDivergences, AgreesWithTheEntropyFormula) {
  auto a = sixteenths<Eigen::bfloat16>({1, 2, 2, 3}, {12, 4, 0, 2, 6, 8, 1, 15, 0, 8, 4, 4});
  auto b = sixteenths<double>({1, 3, 2, 3}, {8, 8, 0, 0, 0, 16, 2, 14, 0, 9, 3, 4, 16, 0, 0, 5, 10, 1});
  // H((p + q) / 2) - (H(p) + H(q)) / 2, in 30 digits with Python's decimal module.
  const Grid expected({1, 1, 2, 3}, {0.180036532577265698, 0.236754135554976770, 0.165179674238973304,
                                     0.368649172407631620, 0.006497675649319633, 0.473808240671518718});
  constexpr double tolerance = 12 * epsilon<double>;  // a mean of 12 terms, none above 1

  const std::vector<std::vector<double>> divergences = head_divergences(a.view(), b.view());
  ASSERT_EQ(divergences.size(), 2U);
  EXPECT_TRUE(near(row_of(divergences[0]), expected.slice(2, 0, 1), tolerance));
  EXPECT_TRUE(near(row_of(divergences[1]), expected.slice(2, 1, 1), tolerance));
  EXPECT_NEAR(layer_divergence(a.view(), b.view()), expected(0, 0, 1, 1), tolerance);
  EXPECT_NEAR(layer_divergence(b.view(), a.view()), expected(0, 0, 1, 1), tolerance);
}

TEST(HeadDivergences, AveragesOverTheRowsThatBothHeadsHave) {
  // Equal but for their sums: 0 bits. No key in common: 1. Half in common: 1/2. Then a row that one head lacks.
  auto a = sixteenths({2, 1, 2, 3}, {12, 4, 0, 16, 0, 0, 8, 8, 0, 16, 0, 0});
  auto b = sixteenths({2, 1, 2, 3}, {3, 1, 0, 0, 8, 8, 0, 8, 8, 0, 0, 0});
  EXPECT_NEAR(layer_divergence(a.view(), b.view()), 0.5, epsilon<double>);
  EXPECT_NEAR(layer_divergence(a.view().slice(0, 0, 1).slice(2, 1, 1), b.view().slice(0, 0, 1).slice(2, 1, 1)), 1,
              epsilon<double>);
  EXPECT_NEAR(layer_divergence(a.view(), a.view()), 0, epsilon<double>);
}

TEST(HeadDivergences, RejectsBadInput) {
  auto good = sixteenths({2, 1, 2, 2}, {16, 0, 8, 8, 16, 0, 8, 8});
  for (const int axis : {0, 2, 3}) {
    POSENC_EXPECT_ERROR(head_divergences(good.view(), good.view().slice(axis, 0, 1)), "head_divergences",
                        "the same batch, queries and keys", "[2, 1, 2, 2]");
  }
  POSENC_EXPECT_ERROR(layer_divergence(good.view(), good.view().slice(1, 0, 0)), "layer_divergence",
                      "heads of weights_b", "got 0");

  auto negative = sixteenths({2, 1, 2, 2}, {16, 0, 8, 8, 16, 0, -8, 8});
  auto hidden = sixteenths({2, 1, 2, 2}, std::vector<double>(8));
  POSENC_EXPECT_ERROR(layer_divergence(negative.view(), good.view()), "weights_a", "-0.5 at [1, 0, 1, 0]");
  POSENC_EXPECT_ERROR(layer_divergence(hidden.view(), negative.view()), "weights_b", "-0.5 at [1, 0, 1, 0]");
  POSENC_EXPECT_ERROR(layer_divergence(good.view(), hidden.view()), "must see a key in both heads", "head 0");
}

}  // namespace statistics
}  // namespace posenc::test
