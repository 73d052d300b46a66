// What the models' stored outputs in tests/reference/grids_test.cpp do not show of the templates for vision towers.
#include <gtest/gtest.h>

#include <cmath>
#include <numeric>
#include <posenc/posenc.hpp>
#include <span>
#include <vector>

#include "examples/vision_towers/axial_ropes.hpp"
#include "examples/vision_towers/channel_rope.hpp"
#include "examples/vision_towers/patch_positions.hpp"
#include "support/attend.hpp"
#include "support/expect_error.hpp"

namespace posenc::test {
namespace vision_towers {

using Channels = example::ChannelRope<float>;

/// For 8 channels, of which the first four follow axis 0.
void by_halves(std::span<double> x, const oracle::Point& point) {
  const std::vector<double> before(x.begin(), x.end()), frequencies = oracle::frequencies(8);
  for (std::size_t c = 0; c < 8; ++c) {
    const double angle = point[c / 4] * frequencies[c % 4];
    x[c] = before[c] * std::cos(angle) + (c < 4 ? -before[c + 4] : before[c - 4]) * std::sin(angle);
  }
}

TEST(ChannelRope, AttendsAsItsFormula) {
  oracle::Problem p = oracle::problem({2, 4, 6, 8}, 2, 6);
  p.key_positions = oracle::Places{.ids = Grid({1, 2, 1, 6}, {0, 0, 0, 1, 1, 1, 0, 1, 2, 0, 1, 2})};
  const oracle::Solution solution = oracle::attention({.query = by_halves, .key = by_halves}, p, epsilon<float>);
  const AnyEncoding<float> encoding = Channels({.head_dim = 8, .sections = {4, 4}});
  EXPECT_TRUE(near(attend(encoding, p).out, solution.exact.out, solution.tolerance.out));
}

// The adjoint of f is the map g with f(x) . y = x . g(y).
TEST(ChannelRope, HasItsAdjointAsItsBackwardPass) {
  const Channels encoding({.head_dim = 8, .sections = {4, 4}});
  const Positions positions = Positions::grid({2, 3});
  const Grid x = noise({1, 2, 6, 8}, 1), y = noise(x.shape(), 2);
  const auto dot = [](const Grid& a, const Grid& b) {
    return std::inner_product(a.cells().begin(), a.cells().end(), b.cells().begin(), 0.0);
  };
  Buffer<float> d_q(y), d_k(y);
  encode_queries_backward(encoding, d_q.view(), positions);
  encode_keys_backward(encoding, d_k.view(), positions);
  const double expected = dot(encoded_queries(encoding, x, positions), y);
  const double tolerance = 96 * 8 * epsilon<float>;  // products below 8, each side rounded once
  EXPECT_NEAR(dot(x, d_q.grid()), expected, tolerance);
  EXPECT_NEAR(dot(x, d_k.grid()), expected, tolerance);
}

TEST(ChannelRope, IsRopeOnText) {
  const Grid k = noise({1, 2, 5, 8}, 3);
  EXPECT_TRUE(near(encoded_keys(Channels({.head_dim = 8, .sections = {3, 5}}), k),
                   oracle::transformed(oracle::rope({oracle::frequencies(8)}).key, k), 4 * epsilon<float>));
}

TEST(ChannelRope, TellsACacheWhatItIsAndRefusesWhatDoesNotFit) {
  const Channels halves({.head_dim = 8, .sections = {4, 4}});
  EXPECT_FALSE(halves.limits().relative);
  EXPECT_NE(halves.limits().fingerprint, Channels({.head_dim = 8, .sections = {2, 6}}).limits().fingerprint);
  POSENC_EXPECT_ERROR(encoded_keys(halves, Grid({1, 1, 2, 8}), Positions::grid({1, 1, 2})), "2 axes", "got 3");
  POSENC_EXPECT_ERROR(Channels({.head_dim = 8, .sections = {2, 2}}), "ChannelRope", "head_dim (8)", "got 4");
  POSENC_EXPECT_ERROR(Channels({.head_dim = 8, .sections = {4, 6}}), "ChannelRope", "got 6 after 4");
  POSENC_EXPECT_ERROR(Channels({.head_dim = 8, .sections = {0, 8}}), "ChannelRope", "got 0 after 0");
}

TEST(VisionTowers, RefuseHeadsAndImagesThatDoNotFit) {
  POSENC_EXPECT_ERROR(example::qwen2_vl_rope(6), "multiple of 4", "got 6");
  POSENC_EXPECT_ERROR(example::axial_rope({{0, 4}, {1, 3}}, 100, PairLayout::half_split), "axial_rope", "got 3");
  POSENC_EXPECT_ERROR(example::qwen2_vl_positions({4, 3}), "merge must divide", "4 x 3", "got 2");
  POSENC_EXPECT_ERROR(example::qwen2_vl_positions({4, 4}, 0), "merge must divide", "got 0");
  POSENC_EXPECT_ERROR(example::llama4_positions({0, 3}), "rows", "got 0");
  POSENC_EXPECT_ERROR(example::flux_positions({3, Index{1} << 40}, 0), "columns", "between 1 and 16384");
  POSENC_EXPECT_ERROR(example::dinov3_positions({3, 3}, -1), "other tokens", "got -1");
  POSENC_EXPECT_ERROR(example::detr_positions({4, 6}, {{4, 6}, {5, 6}}), "to 4 x 6 patches", "got 5 x 6");
}

}  // namespace vision_towers
}  // namespace posenc::test
