// A plain tensor, for inputs that are too large for a Grid and its guards.
#pragma once

#include <posenc/posenc.hpp>
#include <vector>

#include "support/grid.hpp"

namespace posenc::test {

template <class T = float>
struct Dense {
  Shape shape;
  std::vector<T> cells;

  explicit Dense(Shape extents, T value = T())
      : shape(extents), cells(static_cast<std::size_t>(extents[0] * extents[1] * extents[2] * extents[3]), value) {}

  /// Uniform within `size` of 0.
  Dense(Shape extents, Random& random, double size = 1) : Dense(extents) {
    for (T& cell : cells) cell = static_cast<T>(random.real(-size, size));
  }

  View<T, 4> view() { return {cells.data(), shape}; }
  /// Without the first axis, which must be 1.
  View<T, 3> rows() { return {cells.data(), {shape[1], shape[2], shape[3]}}; }
  View<T, 2> matrix() { return {cells.data(), {shape[2], shape[3]}}; }
  T& operator()(Index a, Index b, Index c, Index d) { return view()(a, b, c, d); }
};

}  // namespace posenc::test
