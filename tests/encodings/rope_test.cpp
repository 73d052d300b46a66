// The rotation: which channels pair, by what angle, and how accurately.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <posenc/posenc.hpp>
#include <set>
#include <vector>

#include "support/buffer.hpp"
#include "support/expect_error.hpp"

namespace posenc::test {
namespace {

/// One head that holds 1, 2, 3..., encoded at position 1.
Grid counting_head(const RopeOptions& options) {
  Grid x({1, 1, 1, options.head_dim});
  std::iota(x.cells().begin(), x.cells().end(), 1.0);
  return encoded_keys(Rope<double>(options), x, Positions::from(1));
}

/// Half-split heads whose pairs are all (1, 0), and so turn into (cos, sin).
Grid unit_pairs(Index tokens, Index head_dim) {
  Grid x({1, 1, tokens, head_dim});
  for_each_index(x.shape(), [&](Index, Index, Index t, Index c) { x(0, 0, t, c) = c < head_dim / 2 ? 1 : 0; });
  return x;
}

TEST(Rope, PairingIsNotWrong) {
  EXPECT_TRUE(near(counting_head({.head_dim = 4}), row_of({-1.984111, 1.959901, 2.462378, 4.019800}), six_decimals));
  EXPECT_TRUE(near(counting_head({.head_dim = 4, .layout = PairLayout::interleaved}),
                   row_of({-1.142640, 1.922076, 2.959851, 4.029800}), six_decimals));
}

TEST(Rope, PartialRotationDoesNotTakeItsExponentFromTheHead) {
  const Grid x = counting_head({.head_dim = 8, .rotary_dim = 4});
  EXPECT_TRUE(near(x.slice(3, 0, 4), row_of({-1.984111, 1.959901, 2.462378, 4.019800}), six_decimals));
  EXPECT_TRUE(identical(x.slice(3, 4, 4), row_of({5, 6, 7, 8})));
}

TEST(Rope, TheTurnedSliceMayEndTheHead) {
  const Grid x = counting_head({.head_dim = 8,
                                .layout = PairLayout::interleaved,
                                .scaling = Frequencies{{1, 0.01}, 0.5},
                                .rotary_dim = 4,
                                .rotary_offset = 4});
  EXPECT_TRUE(identical(x.slice(3, 0, 4), row_of({1, 2, 3, 4})));
  EXPECT_TRUE(near(x.slice(3, 4, 4), row_of({-1.173657, 3.724584, 3.459826, 4.034799}), six_decimals));
}

TEST(Rope, OneTokenPathServesEveryBatchRow) {
  const Rope<float> rope({.head_dim = 128});
  const Grid x = noise({2, 4, 1, 128}, 1);
  const Grid both = encoded_queries(rope, x, positions_of({.ids = Grid({1, 1, 2, 1}, {5, 9})}));
  EXPECT_TRUE(identical(both.slice(0, 0, 1), encoded_queries(rope, x.slice(0, 0, 1), Positions::from(5))));
  EXPECT_TRUE(identical(both.slice(0, 1, 1), encoded_queries(rope, x.slice(0, 1, 1), Positions::from(9))));
}

TEST(Rope, MultiAxisOrderIsTimeHeightWidth) {
  const Rope<float> rope({.head_dim = 8, .scaling = Frequencies{{1, 1, 1, 0.5}}, .pair_axes = {0, 1, 2, 1}});
  const Grid x = encoded_keys(rope, unit_pairs(1, 8), positions_of({.ids = Grid({1, 3, 1, 1}, {1, 2, 3})}));
  EXPECT_TRUE(near(x, row_of({0.540302, -0.416147, -0.989992, 0.540302, 0.841471, 0.909297, 0.141120, 0.841471}),
                   six_decimals));
  EXPECT_EQ(rope.limits().axes, 3);
}

TEST(Rope, MultiAxisOnTextIsPlainRope) {
  const Rope<float> multi({.head_dim = 12, .pair_axes = {0, 0, 1, 1, 2, 2}});
  const Grid x = noise({2, 3, 1, 12}, 1);
  const Grid plain = encoded_keys(Rope<float>({.head_dim = 12}), x, Positions::from(5));
  EXPECT_TRUE(identical(encoded_keys(multi, x, positions_of({.ids = Grid({1, 3, 1, 1}, 5)})), plain));
  EXPECT_TRUE(identical(encoded_keys(multi, x, Positions::of({5})), plain));
  EXPECT_TRUE(identical(encoded_keys(multi, x, Positions::from(5)), plain));
}

TEST(Rope, PositionAndAngleAreNotHeldIn16Bits) {
  const Grid x = encoded_keys<Eigen::bfloat16>(Rope<float>({.head_dim = 2}), unit_pairs(2, 2), Positions::from(256));
  EXPECT_TRUE(identical(x.slice(3, 0, 1), rounded_to<Eigen::bfloat16>(Grid({1, 1, 2, 1}, {-0.039791, 0.819306}))));
}

TEST(Rope, CosAndSinStayAccurateToTwoToThe31) {
  constexpr Index head_dim = 128;
  constexpr Index tokens = 5;
  for (const long double theta : {1e4L, 5e5L}) {
    const Rope<float> rope({.head_dim = head_dim, .theta = static_cast<double>(theta)});
    for (int power = 0; power <= 31; ++power) {
      for (const Index first : {(Index{1} << power) - tokens + 1, -(Index{1} << power)}) {
        Grid expected({1, 1, tokens, head_dim});
        for_each_index({1, 1, tokens, head_dim / 2}, [&](Index, Index, Index t, Index i) {
          const long double frequency = std::pow(theta, -2 * static_cast<long double>(i) / head_dim);
          const long double angle = static_cast<long double>(first + t) * frequency;
          expected(0, 0, t, i) = static_cast<double>(std::cos(angle));
          expected(0, 0, t, i + head_dim / 2) = static_cast<double>(std::sin(angle));
        });
        EXPECT_TRUE(near(encoded_keys(rope, unit_pairs(tokens, head_dim), Positions::from(first)), expected, 1e-6))
            << "from position " << first;
      }
    }
  }
}

template <class Scalar>
void check_random_rotation(std::uint64_t seed) {
  Random random(seed);
  const Index width = 2 * random.pick({1, 2, 3, 4, 7, 8, 9, 16, 20, 33, 64, 130});
  const Index head_dim = width + random.pick({0, 0, 1, 6});
  const Shape shape = {random.whole(1, 2), random.whole(1, 3), random.pick({1, 2, 7, 33, 140}), head_dim};
  oracle::Rotation rotation = {
      .interleaved = random.chance(0.5), .offset = random.whole(0, head_dim - width), .gain = random.real(0.5, 1.5)};
  const Index axes = std::min(random.pick({1, 1, 2, 3}), width / 2);
  for (Index pair = 0; pair < width / 2; ++pair) {
    rotation.frequencies.push_back(random.chance(0.1) ? 0 : random.real(-1, 1));
    if (axes > 1) rotation.pair_axes.push_back(pair % axes);
  }
  constexpr Index farthest = 1000;
  oracle::Places places = {.first = random.whole(-farthest, farthest - shape[2])};
  if (random.chance(0.5)) {
    places.ids = Grid({1, axes, random.chance(0.5) ? shape[0] : 1, shape[2]});
    for (double& id : places.ids.cells()) id = random.real(-farthest, farthest);
  }

  const Rope<Scalar> rope = rope_of<Scalar>(head_dim, rotation);
  const Grid x = noise(shape, random);
  Buffer<Scalar> buffer(x, {random.chance(0.5), random.chance(0.3), random.whole(0, 2), random.whole(0, 3)});
  encode_queries(rope, buffer.view(), positions_of(places));

  // Two terms of at most 2 x 1.5, each with the error of a sine, a product and an angle in double.
  const double tolerance = 6 * (3 * epsilon<Scalar> + farthest * epsilon<double>);
  EXPECT_TRUE(near(buffer.grid(), oracle::transformed(oracle::rope(rotation).query, x, places), tolerance))
      << "seed " << seed;
}

TEST(Rope, MatchesTheOracleOnRandomShapesAndMemory) {
  for (std::uint64_t seed = 0; seed < 150; ++seed) check_random_rotation<float>(seed);
  for (std::uint64_t seed = 150; seed < 220; ++seed) check_random_rotation<double>(seed);
}

TEST(Rope, KeepsTheNormOfEveryPair) {
  const Grid x = noise({1, 2, 300, 64}, 1);
  const Grid turned = encoded_keys(Rope<float>({.head_dim = 64}), x, Positions::from(1'000'000));
  const auto pair_norms = [](const Grid& heads) {
    Grid norms({1, 2, 300, 32});
    for_each_index(norms.shape(), [&](Index b, Index h, Index t, Index i) {
      norms(b, h, t, i) = std::hypot(heads(b, h, t, i), heads(b, h, t, i + 32));
    });
    return norms;
  };
  EXPECT_TRUE(near(pair_norms(turned), pair_norms(x), std::hypot(2, 2) * 4 * epsilon<float>));
}

TEST(Rope, FingerprintDiffersWhenKeysWould) {
  const std::vector<RopeOptions> variants = {
      {.head_dim = 8},
      {.head_dim = 8, .theta = 5e5},
      {.head_dim = 8, .layout = PairLayout::interleaved},
      {.head_dim = 8, .scaling = PositionInterpolation{2}},
      {.head_dim = 8, .scaling = Frequencies{{1, 2, 3, 4}}},
      {.head_dim = 8, .scaling = Frequencies{{2, 1, 3, 4}}},
      {.head_dim = 8, .scaling = Frequencies{{1, 2, 3, 4}, 2}},
      {.head_dim = 8, .rotary_dim = 4},
      {.head_dim = 8, .rotary_dim = 4, .rotary_offset = 4},
      {.head_dim = 8, .pair_axes = {0, 0, 1, 1}},
      {.head_dim = 8, .pair_axes = {0, 1, 0, 1}},
  };
  std::set<std::uint64_t> seen;
  for (const RopeOptions& options : variants) {
    const std::uint64_t fingerprint = Rope<float>(options).limits().fingerprint;
    EXPECT_EQ(fingerprint, Rope<float>(options).limits().fingerprint);
    EXPECT_TRUE(seen.insert(fingerprint).second) << "variant " << seen.size();
  }
}

TEST(Rope, RejectsBadOptions) {
  POSENC_EXPECT_ERROR(Rope<float>({.head_dim = 0}), "Rope", "head_dim", "got 0");
  POSENC_EXPECT_ERROR(Rope<float>({.head_dim = -4}), "Rope", "head_dim", "-4");
  POSENC_EXPECT_ERROR(Rope<float>({.head_dim = Index{1} << 40}), "Rope", "head_dim", "1099511627776");
  POSENC_EXPECT_ERROR(Rope<float>({.head_dim = 7}), "Rope", "even", "7");
  POSENC_EXPECT_ERROR(Rope<float>({.head_dim = 8, .theta = -3}), "Rope", "theta", "-3");
  POSENC_EXPECT_ERROR(Rope<float>({.head_dim = 8, .theta = not_a_number()}), "Rope", "theta", "nan");
  POSENC_EXPECT_ERROR(Rope<float>({.head_dim = 8, .theta = infinity()}), "Rope", "theta", "inf");
  POSENC_EXPECT_ERROR(Rope<float>({.head_dim = 8, .rotary_dim = 5}), "Rope", "even", "5");
  POSENC_EXPECT_ERROR(Rope<float>({.head_dim = 8, .rotary_dim = 10}), "Rope", "rotary_dim", "10");
  POSENC_EXPECT_ERROR(Rope<float>({.head_dim = 8, .rotary_dim = 4, .rotary_offset = 5}), "Rope", "rotary_offset", "5");
  POSENC_EXPECT_ERROR(Rope<float>({.head_dim = 8, .rotary_dim = 4, .rotary_offset = -1}), "Rope", "rotary_offset",
                      "-1");
  POSENC_EXPECT_ERROR(Rope<float>({.head_dim = 8, .rotary_dim = 4, .rotary_offset = std::numeric_limits<Index>::max()}),
                      "Rope", "rotary_offset", "9223372036854775807");
  POSENC_EXPECT_ERROR(Rope<float>({.head_dim = 8, .pair_axes = {0, 1, 2}}), "Rope", "pair_axes", "3");
  POSENC_EXPECT_ERROR(Rope<float>({.head_dim = 4, .pair_axes = {0, -1}}), "Rope", "pair_axes", "-1");
}

}  // namespace
}  // namespace posenc::test
