// Positions: where each token of a call stands.
//
//   Positions{}                  0, 1, 2...
//   Positions::from(4096)        4096, 4097, 4098...
//   Positions::of(ids)           [tokens], [batch, tokens] or [axes, batch, tokens]; a batch of 1 serves every row
#pragma once

#include <array>
#include <initializer_list>
#include <iterator>
#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

#include "error.hpp"
#include "numbers.hpp"
#include "view.hpp"

namespace posenc {

namespace detail {

class Timeline;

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

}  // namespace detail

class Positions {
 public:
  Positions() = default;

  /// A move copies, which is as cheap. Otherwise the ids left behind would silently become 0, 1, 2...
  Positions(const Positions&) = default;
  Positions& operator=(const Positions&) = default;

  /// first, first + 1, first + 2... It never allocates.
  template <detail::PositionNumber Number>
  static Positions from(Number first) {
    Positions positions;
    positions.first_ = detail::to_position(detail::Check("Positions::from"), first);
    return positions;
  }

  /// Copies whole or real ids from a range, a range of ranges, a row-major tensor or a View.
  template <class Ids>
    requires(detail::TensorLike<Ids> || detail::Iterable<Ids>)
  static Positions of(const Ids& ids) {
    const detail::Check check("Positions::of");
    Positions positions;
    if constexpr (detail::TensorLike<Ids>) {
      positions.ids_ = std::make_shared<const detail::PositionIds>(check, View(ids));
    } else {
      positions.ids_ = std::make_shared<const detail::PositionIds>(check, ids);
    }
    return positions;
  }

  template <detail::PositionNumber Number>
  static Positions of(std::initializer_list<Number> ids) {
    return of<std::initializer_list<Number>>(ids);
  }

  template <detail::PositionNumber Number>
  static Positions of(std::initializer_list<std::initializer_list<Number>> rows) {
    return of<std::initializer_list<std::initializer_list<Number>>>(rows);
  }

  template <detail::PositionNumber Number>
  static Positions of(std::initializer_list<std::initializer_list<std::initializer_list<Number>>> axes) {
    return of<decltype(axes)>(axes);
  }

 private:
  friend class detail::Timeline;

  double first_ = 0;
  std::shared_ptr<const detail::PositionIds> ids_;
};

}  // namespace posenc
