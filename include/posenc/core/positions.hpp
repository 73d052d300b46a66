// Positions: where each token of a call stands.
//
//   Positions{}                  0, 1, 2...
//   Positions::from(4096)        4096, 4097, 4098...
//   Positions::of(ids)           [tokens], [batch, tokens] or [axes, batch, tokens]; a batch of 1 serves every row
//   Positions::grid({2, 3})      rows 0 0 0 1 1 1 on axis 0, and columns 0 1 2 0 1 2 on axis 1
#pragma once

#include <initializer_list>
#include <memory>

#include "../detail/base/position_ids.hpp"

namespace posenc {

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

  /// The cells of {rows, columns} or {frames, rows, columns}, row by row. Axis a holds the index along extent a.
  static Positions grid(std::initializer_list<Index> extents) {
    Positions positions;
    positions.ids_ =
        std::make_shared<const detail::PositionIds>(detail::Check("Positions::grid"), detail::Grid{extents});
    return positions;
  }

 private:
  friend class detail::CallPositions;

  double first_ = 0;
  std::shared_ptr<const detail::PositionIds> ids_;
};

}  // namespace posenc
