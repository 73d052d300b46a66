// PositionIds: a user's positions, from any tensor or nest of ranges, checked and copied as doubles.
#pragma once

#include <iterator>
#include <vector>

#include "../../core/view.hpp"

namespace posenc::detail {

class CallPositions;

/// Not the 16-bit floating types: bfloat16 cannot tell 257 from 256.
template <class T>
concept PositionNumber = std::is_arithmetic_v<T> && !std::is_same_v<std::remove_cv_t<T>, bool>;

template <class T>
concept Iterable = requires(const T& range) { std::begin(range) != std::end(range); };

template <PositionNumber Number>
double to_position(const Check& check, Number number) {
  const auto position = static_cast<double>(number);
  check.finite("a position", position);
  bool in_range = std::abs(position) <= static_cast<double>(max_position);
  if constexpr (std::is_integral_v<Number>) in_range = in_range && static_cast<Number>(position) == number;
  check(in_range, "a position must lie within 2^53 of 0, got {}", number);
  return position;
}

POSENC_COMPILED_FUNCTION(to_position);
POSENC_COMPILED(double to_position(const Check&, int));
POSENC_COMPILED(double to_position(const Check&, long));

struct Grid {
  std::span<const Index> extents;

  static constexpr Index most_cells = Index{1} << 26;
};

/// Explicit positions, [axes, batch, tokens].
struct PositionIds {
  std::array<Index, 3> extents = {1, 1, 1};
  std::vector<double> values;
  bool consecutive = true;  // in every row

  template <class T, int Rank>
  PositionIds(const Check& check, const View<T, Rank>& ids) {
    static_assert(Rank <= 3, "positions are [tokens], [batch, tokens] or [axes, batch, tokens]");
    static_assert(PositionNumber<T>, "positions are integers, floats or doubles");
    std::array<Index, 3> strides = {};
    for (int axis = 0; axis < Rank; ++axis) {
      extents[to_size(3 - Rank + axis)] = ids.extent(axis);
      strides[to_size(3 - Rank + axis)] = ids.stride(axis);
    }
    for (Index row = 0; row < extents[0] * extents[1]; ++row) {
      const Index start = row / extents[1] * strides[0] + row % extents[1] * strides[1];
      for (Index token = 0; token < extents[2]; ++token) push(token, to_position(check, ids.data()[start + token]));
    }
  }

  template <Iterable Range>
  PositionIds(const Check& check, const Range& ids) {
    constexpr std::size_t rank = depth<Range>();
    static_assert(rank <= 3, "positions are [tokens], [batch, tokens] or [axes, batch, tokens]");
    std::fill(extents.end() - rank, extents.end(), unseen);
    read<3 - rank>(check, ids);
    std::replace(extents.begin(), extents.end(), unseen, Index{0});
  }

  PositionIds(const Check& check, const Grid& grid) {
    const Index axes = std::ssize(grid.extents);
    check(axes == 2 || axes == 3, "a grid must have two or three extents, got {}", axes);
    Index cells = 1;
    for (const Index extent : grid.extents) {
      check.between("an extent", extent, 0, Grid::most_cells);
      cells = capped_product(cells, extent);
    }
    check(cells <= Grid::most_cells, "a grid must have at most {} cells, got {}", Grid::most_cells, grid.extents);
    extents = {axes, 1, cells};
    values.reserve(to_size(axes * cells));
    Index step = cells;
    for (const Index extent : grid.extents) {
      step /= max_of<Index>(extent, 1);
      for (Index cell = 0, index = 0; cell < cells; ++cell, index = cell / step % extent)
        push(cell, static_cast<double>(index));
    }
  }

 private:
  static constexpr Index unseen = -1;

  template <class T>
  static constexpr std::size_t depth() {
    if constexpr (Iterable<T>) {
      return 1 + depth<std::remove_cvref_t<decltype(*std::begin(std::declval<const T&>()))>>();
    } else {
      static_assert(PositionNumber<T>, "positions are integers, floats or doubles");
      return 0;
    }
  }

  template <std::size_t Axis, class Range>
  void read(const Check& check, const Range& range) {
    Index count = 0;
    for (const auto& item : range) {
      if constexpr (Axis == 2) {
        push(count, to_position(check, item));
      } else {
        read<Axis + 1>(check, item);
      }
      ++count;
    }
    if (extents[Axis] == unseen) extents[Axis] = count;
    check(count == extents[Axis], "rows must have one length, got {} after {}", count, extents[Axis]);
  }

  // The same sum as Tokens::position makes, so that the shortcut cannot change a real position.
  void push(Index token, double position) {
    if (token > 0 && position != *(values.end() - token) + static_cast<double>(token)) consecutive = false;
    values.push_back(position);
  }
};

}  // namespace posenc::detail
