// The rotation has several paths, by element type, number of heads, order of memory and runs of positions. All must
// give the same bits.
#include <gtest/gtest.h>

#include <cmath>
#include <cstdint>
#include <posenc/posenc.hpp>
#include <vector>

#include "support/buffer.hpp"
#include "support/dense.hpp"

namespace posenc::test {
namespace {

constexpr PairLayout pair_layouts[] = {PairLayout::half_split, PairLayout::interleaved};

TEST(RopePaths, NarrowElementsAreRoundedOnce) {
  for (const PairLayout layout : pair_layouts) {
    for (const Index pairs : {3, 12, 17, 64, 260}) {
      const Rope<float> rope(
          {.head_dim = 2 * pairs + 4, .layout = layout, .rotary_dim = 2 * pairs, .rotary_offset = 1});
      for (const Index heads : {1, 5}) {
        const Grid x = rounded_to<Eigen::half>(rounded_to<Eigen::bfloat16>(noise({2, heads, 40, 2 * pairs + 4}, 1)));
        const Grid wide = encoded_keys(rope, x);
        EXPECT_TRUE(identical(encoded_keys<Eigen::half>(rope, x), rounded_to<Eigen::half>(wide)));
        EXPECT_TRUE(identical(encoded_queries<Eigen::bfloat16>(rope, x), rounded_to<Eigen::bfloat16>(wide)));
      }
    }
  }
}

/// At position 0 the rotation only multiplies by its gain. Every 16-bit value goes through both channels of a pair.
template <class T>
void expect_products_rounded_as_eigens(PairLayout layout, float gain) {
  constexpr Index pairs = 32, heads = 2 * 65536 / pairs;
  const Rope<float> rope(
      {.head_dim = 2 * pairs, .layout = layout, .scaling = Frequencies{std::vector(pairs, 1.0), gain}});
  Dense<T> x({1, heads, 1, 2 * pairs}, T(0.0F));
  const auto cell = [&](Index n) -> T& {
    const Index pair = n % pairs, side = n >> 16;
    return x(0, n / pairs, 0, layout == PairLayout::interleaved ? 2 * pair + side : pair + side * pairs);
  };
  const auto value = [](Index n) { return Eigen::numext::bit_cast<T>(static_cast<std::uint16_t>(n)); };
  for (Index n = 0; n < heads * pairs; ++n) cell(n) = value(n);
  encode_keys(rope, x.view());
  for (Index n = 0; n < heads * pairs; ++n) {
    const auto actual = static_cast<float>(cell(n)),
               expected = static_cast<float>(T(static_cast<float>(value(n)) * gain));
    ASSERT_TRUE(is_nan(expected) ? is_nan(actual) : actual == expected) << "bits " << n << ", gain " << gain;
  }
}

TEST(RopePaths, SixteenBitsRoundToNearestWithTiesToEvenAndKeepNan) {
  for (const PairLayout layout : pair_layouts) {
    for (const float gain :
         {1.5F, std::nextafter(1.5F, 2.0F), std::nextafter(1.5F, 1.0F), std::nextafter(1.0F, 0.0F)}) {
      expect_products_rounded_as_eigens<Eigen::half>(layout, gain);
      expect_products_rounded_as_eigens<Eigen::bfloat16>(layout, gain);
    }
  }
}

/// A Rope whose keys stay as they are.
struct QueriesOnlyRope : Rope<float> {
  using Rope::Rope;
  void encode_keys(View<float, 3> /*k*/, const Tokens& /*tokens*/) const {}
};

TEST(RopePaths, ADerivedTypeKeepsItsOwnStagesIn16Bits) {
  const Grid x = rounded_to<Eigen::half>(noise({1, 2, 5, 32}, 1));
  EXPECT_TRUE(identical(encoded_keys<Eigen::half>(QueriesOnlyRope({.head_dim = 32}), x), x));
}

TEST(RopePaths, EveryOrderOfMemoryAndNumberOfHeadsGivesTheSameBits) {
  const Grid x = noise({1, 31, 70, 140}, 5);
  for (const PairLayout layout : pair_layouts) {
    const Rope<float> rope({.head_dim = 140, .layout = layout});
    const Grid by_head = encoded_queries(rope, x, Positions::from(77));
    for (const Index heads : {1, 7, 13, 31}) {  // a token's heads fill under 4 KB, under 8 KB, and more
      EXPECT_TRUE(identical(encoded_keys(rope, x.slice(1, 0, heads), Positions::from(77)), by_head.slice(1, 0, heads)));
    }
  }
}

TEST(RopePaths, ATokenInARunGetsTheBitsThatItGetsAlone) {
  const std::vector<std::vector<double>> lists = {
      {29, 30, 31, 32, 33, 0, 1, 2, 2, 3, 5, 6, 6.5, 7.5, -2, -1, 0, 1},  // runs that end in every way
      {-2.5, -1.5, -0.5, 0.5, 1.5},
      {0.1, 1.1, 2.1, 3.1},
  };
  const Rope<float> rope({.head_dim = 64});
  for (const std::vector<double>& ids : lists) {
    for (const Index heads : {1, 2}) {
      const Grid x = noise({1, heads, std::ssize(ids), 64}, 1), together = encoded_keys(rope, x, Positions::of(ids));
      for (Index t = 0; t < std::ssize(ids); ++t) {
        const Positions own = Positions::of({ids[static_cast<std::size_t>(t)]});
        EXPECT_TRUE(identical(encoded_keys(rope, x.slice(2, t, 1), own), together.slice(2, t, 1))) << "token " << t;
      }
    }
  }
}

}  // namespace
}  // namespace posenc::test
