// Carries grids into and out of the library, through memory that exposes stray reads and writes.
#pragma once

#include <cstring>
#include <limits>
#include <posenc/posenc.hpp>
#include <type_traits>
#include <valarray>

#include "support/grid.hpp"
#include "support/oracle.hpp"

namespace posenc::test {

/// From the digits, as Eigen 3.4 reports an epsilon for half that is eight times too small.
template <class T>
inline constexpr double epsilon = 2.0 / static_cast<double>(Index{1} << std::numeric_limits<T>::digits);

/// The relative error of storing a Scalar as T, beyond that of the arithmetic which made it.
template <class Scalar, class T>
inline constexpr double storage_error = epsilon<T> > epsilon<Scalar> ? epsilon<T> / 2 : 0;

/// How a [batch, heads, tokens, width] array is laid out.
struct Memory {
  bool tokens_before_heads = false;
  bool tokens_backwards = false;
  Index row_padding = 0;
  Index misalignment = 0;
};

inline constexpr Memory awkward = {.tokens_before_heads = true, .row_padding = 3, .misalignment = 1};

/// An array of T. Every cell before, between and after its rows is a guard that holds NaN, or the least integer.
template <class T>
class Buffer {
 public:
  /// All NaN, so that an output which is not written, or is added to, shows.
  explicit Buffer(Shape shape, Memory memory = {}) : shape_(shape) {
    const auto [batch, heads, tokens, width] = shape;
    const Index row = width + memory.row_padding;
    strides_ = memory.tokens_before_heads ? Shape{tokens * heads * row, row, heads * row, 1}
                                          : Shape{heads * tokens * row, tokens * row, row, 1};
    origin_ = margin + memory.misalignment;
    cells_.resize(static_cast<std::size_t>(origin_ + batch * strides_[0] + margin), poison());
    if (memory.tokens_backwards && tokens > 0) {
      origin_ += (tokens - 1) * strides_[2];
      strides_[2] = -strides_[2];
    }
  }

  explicit Buffer(const Grid& grid, Memory memory = {}) : Buffer(grid.shape(), memory) {
    const double* cell = grid.cells().data();
    for_each_offset([&](std::size_t at) { cells_[at] = narrow(*cell++); });
  }

  View<T, 4> view() {
    return {&cells_[offset(0, 0, 0, 0)],
            {shape_[0], shape_[1], shape_[2], shape_[3]},
            {strides_[0], strides_[1], strides_[2], 1}};
  }

  /// [batch, 1, tokens, width] as [batch, tokens, width].
  View<T, 3> rows() { return {view().data(), {shape_[0], shape_[2], shape_[3]}, {strides_[0], strides_[2], 1}}; }

  /// [1, 1, rows, columns] as [rows, columns]. With no rows it is a view that is not given.
  View<T, 2> matrix() {
    if (shape_[2] == 0) return {};
    return {view().data(), {shape_[2], shape_[3]}, {strides_[2], 1}};
  }

  /// [1, 1, 1, size] as [size]. With no cells it is a view that is not given.
  View<T, 1> vector() {
    if (shape_[3] == 0) return {};
    return {view().data(), {shape_[3]}};
  }

  /// With the guards.
  std::span<T> all_cells() { return {&cells_[0], cells_.size()}; }

  /// Also checks the guards.
  Grid grid() const {
    Grid grid(shape_);
    std::valarray<T> rest = cells_;
    const T guard = poison();
    double* cell = grid.cells().data();
    for_each_offset([&](std::size_t at) {
      *cell++ = static_cast<double>(cells_[at]);
      rest[at] = guard;
    });
    const std::valarray<T> guards(guard, rest.size());
    EXPECT_EQ(std::memcmp(&rest[0], &guards[0], rest.size() * sizeof(T)), 0) << "a guard was written";
    return grid;
  }

 private:
  static constexpr Index margin = 32;

  static T narrow(double x) {
    if constexpr (std::is_arithmetic_v<T>) {
      return static_cast<T>(x);
    } else {
      return T(static_cast<float>(x));
    }
  }
  static T poison() {
    if constexpr (std::is_same_v<T, std::int32_t>) return std::numeric_limits<T>::min();
    return narrow(not_a_number());
  }

  std::size_t offset(Index a, Index b, Index c, Index d) const {
    return static_cast<std::size_t>(origin_ + a * strides_[0] + b * strides_[1] + c * strides_[2] + d);
  }

  /// In the order of a grid's cells.
  template <class Visit>
  void for_each_offset(const Visit& visit) const {
    for_each_index({shape_[0], shape_[1], shape_[2], 1}, [&](Index a, Index b, Index c, Index) {
      for (std::size_t at = offset(a, b, c, 0), end = offset(a, b, c, shape_[3]); at < end; ++at) visit(at);
    });
  }

  Shape shape_;
  Shape strides_ = {};
  Index origin_ = 0;
  std::valarray<T> cells_;
};

template <class T>
Grid rounded_to(const Grid& grid) {
  return Buffer<T>(grid).grid();
}

/// A copy of a table of weights, as [1, 1, rows, columns].
template <class T>
Grid grid_of(View<T, 2> table) {
  Grid grid({1, 1, table.extent(0), table.extent(1)});
  for_each_index(grid.shape(),
                 [&](Index, Index, Index i, Index j) { grid(0, 0, i, j) = static_cast<double>(table(i, j)); });
  return grid;
}

template <class T>
void load(View<T, 2> table, const Grid& grid) {
  for_each_index(grid.shape(), [&](Index, Index, Index i, Index j) { table(i, j) = static_cast<T>(grid(0, 0, i, j)); });
}

inline Positions positions_of(const oracle::Places& places) {
  const Grid& ids = places.ids;
  if (ids.empty()) return Positions::from(places.first);
  return Positions::of(View<const double, 3>(ids.cells().data(), {ids.extent(1), ids.extent(2), ids.extent(3)}));
}

template <class Scalar>
Rope<Scalar> rope_of(Index head_dim, const oracle::Rotation& rotation) {
  return Rope<Scalar>({.head_dim = head_dim,
                       .layout = rotation.interleaved ? PairLayout::interleaved : PairLayout::half_split,
                       .scaling = Frequencies{rotation.frequencies, rotation.gain},
                       .rotary_dim = 2 * std::ssize(rotation.frequencies),
                       .rotary_offset = rotation.offset,
                       .pair_axes = rotation.pair_axes});
}

// The four calls as functions of grids. The elements are T, or else the encoding's own scalar.

template <class T, class Encoding>
using BufferFor = Buffer<std::conditional_t<std::is_void_v<T>, typename Encoding::Scalar, T>>;

/// x is [batch, 1, tokens, d_model].
template <class T = void, class Encoding>
Grid embedded(const Encoding& encoding, const Grid& x, const Positions& positions = {}, Threads threads = {}) {
  BufferFor<T, Encoding> buffer(x, awkward);
  encode_embeddings(encoding, buffer.rows(), positions, threads);
  return buffer.grid();
}

template <class T = void, class Encoding>
Grid encoded_queries(const Encoding& encoding, const Grid& q, const Positions& positions = {}, Threads threads = {}) {
  BufferFor<T, Encoding> buffer(q);
  encode_queries(encoding, buffer.view(), positions, threads);
  return buffer.grid();
}

template <class T = void, class Encoding>
Grid encoded_keys(const Encoding& encoding, const Grid& k, const Positions& positions = {}, Threads threads = {}) {
  BufferFor<T, Encoding> buffer(k, awkward);
  encode_keys(encoding, buffer.view(), positions, threads);
  return buffer.grid();
}

template <class T = void, class Encoding>
Grid with_bias(const Encoding& encoding, const Grid& scores, const Positions& queries = {},
               const Positions& keys = {}) {
  BufferFor<T, Encoding> buffer(scores, awkward);
  add_bias(encoding, buffer.view(), queries, keys);
  return buffer.grid();
}

}  // namespace posenc::test
