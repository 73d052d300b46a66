// CallPositions: Positions that have been matched with a tensor. It hands out Tokens, and checks Limits.
#pragma once

#include "../../core/encoding.hpp"
#include "../../core/positions.hpp"

namespace posenc::detail {

struct PositionRange {
  double least = 0, most = 0;
  double fraction = 0;  // some position that is not whole, or 0 if all are

  bool whole() const { return fraction == 0; }
};

/// Positions as they lie in memory, [axes, batch, tokens]. If they are consecutive, only each row's first is read.
struct PositionRows {
  const double* ids;
  Index axes = 1, batch = 1, axis_stride = 0, batch_stride = 0;
  bool consecutive = true;
};

/// Ids of the shape [axes, batch, tokens], for a tensor of `batch` rows of `count` tokens.
inline void check_id_shape(const Check& check, std::string_view name, const std::array<Index, 3>& shape, Index batch,
                           Index count) {
  const auto [axes, rows, tokens] = shape;
  check(tokens == count, "{} must have one position for each of {} tokens, got {}", name, count, tokens);
  check(rows == 1 || rows == batch || axes != 1,
        "{} must have a batch of 1 or {}, got {}; if those are axes, write [{}, 1, tokens]", name, batch, rows, rows);
  check(rows == 1 || rows == batch, "{} must have a batch of 1 or {}, got {}", name, batch, rows);
  check(axes >= 1, "{} must have at least one axis, got {}", name, axes);
}

inline void check_axes(const Check& check, std::string_view name, Index axes, Index count, const Limits& limits) {
  if (limits.axes == 0 || axes == limits.axes) return;
  check(!limits.exact_axes || count == 0,
        "{} must have the encoding's {} axes, got {}; give Positions::grid, or ids of [{}, batch, tokens]", name,
        limits.axes, axes, limits.axes);
  check(axes == 1, "{} must have one axis or the encoding's {} axes, got {}{}", name, limits.axes, axes,
        limits.axes == 1 ? " (to give a Rope more, set its pair_axes)" : "");
}

/// Refers to its positions, which must outlive it.
class CallPositions {
 public:
  POSENC_NOINLINE CallPositions(const Check& check, std::string_view name, const Positions& positions, Index batch,
                                Index count)
      : name_(name), rows_{&positions.first_}, count_(count) {
    if (const PositionIds* ids = positions.ids_.get()) {
      const auto [axes, rows, tokens] = ids->extents;
      check_id_shape(check, name, ids->extents, batch, count);
      if (!ids->values.empty()) rows_ = {ids->values.data(), axes, rows, rows * count, count, ids->consecutive};
    }
    check_ends(check);
  }

  /// Of positions that have been checked.
  CallPositions(std::string_view name, const PositionRows& rows, Index count)
      : name_(name), rows_(rows), count_(count) {}

  /// first, first + 1, first + 2..., which refer to `first`.
  static Tokens counting_from(const double& first) { return {&first, 0, 0, true, 0}; }

  static Tokens skip(const Tokens& tokens, Index count, Index heads = 0) {
    return {tokens.ids_, tokens.axis_stride_, tokens.first_ + count, tokens.consecutive_, tokens.head(heads)};
  }

  /// The positions of `count` queries whose first stands at index `offset` of these keys.
  CallPositions aligned(const Check& check, Index offset, Index count) const {
    check(consecutive() || count == 0 || (offset >= 0 && offset + count <= count_),
          "query_positions must be given where queries lie outside keys that are not consecutive, got {} queries from "
          "index {} of {} keys",
          count, offset, count_);
    CallPositions queries = *this;
    queries.name_ = "query_positions";
    queries.first_ += offset;
    queries.count_ = count;
    queries.check_ends(check);
    return queries;
  }

  /// Some tokens of one batch row.
  CallPositions part(Index row, Span some) const {
    CallPositions own = *this;
    own.rows_.ids = ids_of(row), own.rows_.batch = 1;
    own.first_ += some.first, own.count_ = some.size();
    return own;
  }

  Index axes() const { return rows_.axes; }
  Index batch() const { return rows_.batch; }
  bool consecutive() const { return rows_.consecutive; }

  /// The tokens of one batch row, from token `first` on, in the heads from `head` on.
  Tokens tokens(Index row, Index first, Index head = 0) const {
    return {ids_of(row), axes() == 1 ? 0 : rows_.axis_stride, first_ + first, consecutive(), head};
  }

  /// Over some tokens, at least one, of every batch row and axis.
  POSENC_NOINLINE PositionRange range(Span span) const {
    const double start = tokens(0, 0).position(span.first);
    PositionRange range{start, start};
    const Index step = consecutive() ? max_of<Index>(span.size() - 1, 1) : 1;
    for (Index line = 0; line < batch() * axes(); ++line) {
      const Tokens row = tokens(line % batch(), 0);
      for (Index token = span.first; token < span.last; token += step) {
        const double position = row.position(token, line / batch());
        range = {min_of(range.least, position), max_of(range.most, position),
                 is_whole(position) ? range.fraction : position};
      }
    }
    return range;
  }

  POSENC_NOINLINE void check_limits(const Check& check, const Limits& limits) const {
    check_axes(check, name_, axes(), count_, limits);
    check_extents(check, limits);
    if (count_ == 0 || (limits.max_length == 0 && !limits.whole_positions)) return;
    const PositionRange seen = range({0, count_});
    check(seen.whole() || !limits.whole_positions, "{} must be whole for this encoding, got {}", name_, seen.fraction);
    if (limits.max_length == 0) return;
    const bool inside = seen.most < static_cast<double>(limits.max_length);
    if (limits.extensible) {
      check(inside, "{} must be below the context length {}, got {}; use at_length(n) for a longer context", name_,
            limits.max_length, seen.most);
    } else {
      check(inside && seen.least >= 0, "{} must be at least 0 and below the encoding's max_length {}, got {}", name_,
            limits.max_length, seen.least < 0 ? seen.least : seen.most);
    }
  }

 private:
  const double* ids_of(Index row) const { return rows_.ids + (batch() == 1 ? 0 : row * rows_.batch_stride); }

  void check_extents(const Check& check, const Limits& limits) const {
    for (Index axis = 0; axis < std::ssize(limits.extents) && (axes() == 1 || axis < axes()); ++axis) {
      const Index extent = limits.extents[to_size(axis)];
      for (Index row = 0; extent != 0 && row < batch(); ++row) {
        const Tokens own = tokens(row, 0);
        for (Index token = 0; token < count_; ++token) {
          const double position = own.position(token, axis);
          check(position >= 0 && position < static_cast<double>(extent),
                "{} must be at least 0 and below the encoding's extent {} on axis {}, got {} for token {}", name_,
                extent, axis, position, token);
        }
      }
    }
  }

  // Counting on must not pass 2^53, where neighbouring positions would become equal. Explicit ids are checked already.
  POSENC_NOINLINE void check_ends(const Check& check) const {
    if (count_ == 0 || !consecutive()) return;
    for (Index line = 0; line < batch() * axes(); ++line) {
      const auto start = static_cast<Index>(tokens(line % batch(), -first_).position(0, line / batch())) + first_;
      check(start >= -max_position && start + count_ - 1 <= max_position,
            "{} must lie within 2^53 of 0, got {} tokens from {}", name_, count_, start);
    }
  }

  std::string_view name_;
  PositionRows rows_;
  Index first_ = 0, count_;
};

/// The distances, key - query, for a table of biases. There are none unless positions are whole, the table is linear in
/// the length, and each of its entries is read several times.
struct Distances : Span {
  Distances() = default;

  /// Of some keys and `count` queries, at least one of each, in each of `batch` rows.
  Distances(const CallPositions& key_positions, Span some, const CallPositions& query_positions, Index count,
            Index batch) {
    const PositionRange keys = key_positions.range(some), queries = query_positions.range({0, count});
    const double least = keys.least - queries.most, most = keys.most - queries.least;
    const double scores = static_cast<double>(batch * count) * static_cast<double>(some.size());
    const bool worthwhile = most - least < min_of(16 * static_cast<double>(count + some.size()), scores / 2);
    const bool exact = keys.whole() && queries.whole() && max_of(-least, most) < static_cast<double>(max_position);
    if (worthwhile && exact) first = static_cast<Index>(least), last = static_cast<Index>(most) + 1;
  }

  /// In a row of the table. Consecutive keys have consecutive entries.
  Index entry(double query, double key) const { return static_cast<Index>(key) - static_cast<Index>(query) - first; }

  template <class Scalar, class AddBias>
  void fill(const AddBias& add_bias, Index head, Scalar* row) const {
    const auto least = static_cast<double>(first);
    std::fill_n(row, size(), Scalar{0});
    add_bias(head, 0, CallPositions::counting_from(least), size(), row);
  }
};

}  // namespace posenc::detail
