// Angles past 2^31, where the rounding of a frequency to a double begins to show.
#include <gtest/gtest.h>

#include <cmath>
#include <posenc/posenc.hpp>

#include "support/buffer.hpp"
#include "support/dense.hpp"

namespace posenc::test {
namespace {

/// The second pair of this head turns by exactly 1/100 of a radian a position, which no double holds.
Dense<double> turned_unit_vectors(Index position) {
  Dense<double> k({1, 1, 1, 4});
  k.cells[1] = 1;
  encode_keys(Rope<double>({.head_dim = 4}), k.view(), Positions::from(position));
  return k;
}

TEST(FarPositions, AnAngleIsOffByAtMostTheRoundingOfItsFrequency) {
  for (const int bits : {24, 33, 40, 46}) {
    const auto angle = std::ldexp(1.0, bits), position = 100 * angle;
    const Dense<double> k = turned_unit_vectors(static_cast<Index>(position));
    EXPECT_NEAR(k.cells[1], std::cos(angle), std::ldexp(position / 100, -52));
    EXPECT_NEAR(k.cells[3], std::sin(angle), std::ldexp(position / 100, -52));
  }
}

TEST(FarPositions, DistancesStayExact) {
  const Index last = Index{1} << 53;
  const Dense<double> q = turned_unit_vectors(last), k = turned_unit_vectors(last - 100);
  EXPECT_NEAR(q.cells[1] * k.cells[1] + q.cells[3] * k.cells[3], std::cos(1.0), 16 * epsilon<double>);
}

}  // namespace
}  // namespace posenc::test
