#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <cstddef>
#include <functional>
#include <limits>

#include "support/grid.hpp"

namespace posenc::test {

/// Whether `gradient` is that of d_y . f(x), by a central difference along a random direction, in which an error in any
/// one cell shows. A step of epsilon^(1/3) leaves epsilon^(2/3) times f's third derivative in each cell of f, so
/// sqrt(epsilon) for each leaves room for derivatives of several hundred.
inline testing::AssertionResult is_gradient(const Grid& gradient, const std::function<Grid(const Grid&)>& f,
                                            const Grid& x, const Grid& d_y) {
  constexpr double epsilon = std::numeric_limits<double>::epsilon();
  const double step = std::cbrt(epsilon);
  const Grid direction = noise(x.shape(), 77);
  Grid ahead = x, behind = x;
  double claimed = 0, measured = 0, tolerance = 0;
  for (std::size_t i = 0; i < x.cells().size(); ++i) {
    ahead.cells()[i] += step * direction.cells()[i];
    behind.cells()[i] -= step * direction.cells()[i];
    claimed += gradient.cells()[i] * direction.cells()[i];
  }
  const Grid more = f(ahead), less = f(behind);
  for (std::size_t i = 0; i < d_y.cells().size(); ++i) {
    measured += d_y.cells()[i] * (more.cells()[i] - less.cells()[i]) / (2 * step);
    tolerance += std::sqrt(epsilon) * std::abs(d_y.cells()[i]);
  }
  return near(row_of({claimed}), row_of({measured}), tolerance);
}

}  // namespace posenc::test
