// KeyTile: some keys and values, ready for the two products. StreamedKeys makes tiles for few queries,
// PreparedKeys for many, and BackwardKeys for the backward pass. The scorer treats all alike.
#pragma once

#include "../call/attention_call.hpp"

namespace posenc::detail {

/// The most keys that a panel of queries takes at a time. Their scores stay in the first-level cache.
inline constexpr Index panel_keys = 128;

/// What bounds a tile's share of the result. Known only for prepared keys under a bias, and only where all is finite.
template <class Scalar>
struct TileBounds {
  bool known = false;
  Scalar key_norm = 0;  // the longest key
  // The logarithms of the least and the largest size of a key's value, which is its largest |element|.
  Scalar log_least_value = 0, log_most_value = 0;
};

/// At least the norm of a row whose squared norm is `square`, with room for underflow and for rounding in both that sum
/// and a later dot product.
template <class Scalar>
Scalar norm_bound(Scalar square, Index count) {
  const auto terms = static_cast<Scalar>(count + 2);
  return std::sqrt(square + terms * least_normal<Scalar>) * (1 + terms * std::numeric_limits<Scalar>::epsilon());
}

/// Whether panels of queries can read keys or values where they lie. Rows far apart crowd into a few sets of the cache.
template <class Scalar>
bool suits_panels(const Operand<Scalar>& x) {
  return x.holds_scalars() && std::abs(x.strides[2]) <= 512;
}

/// For a copy of rows, so that a column of them is spread over all sets of the cache: an odd number of lines.
template <class Scalar>
Index spread_stride(Index width) {
  constexpr Index line = alignment / Index{sizeof(Scalar)};
  return (divide_up(width, line) | 1) * line;
}

/// One side of a tile: the B of a product.
template <class Scalar>
struct TileOperand {
  Product<Scalar> product;
  MatrixB b;
  Index key_bytes;  // from one key to the next, or on average in a panel; 0 if B has offsets
  bool is_packed = false;

  static TileOperand rows(Product<Scalar> product, const Matrix<const Scalar>& x) {
    return {product, {x.data, 0, x.columns, x.stride}, x.stride * Index{sizeof(Scalar)}};
  }

  MatrixB from_key(Index key, ReadAhead& ahead) const {
    return {static_cast<const std::byte*>(b.data) + key * key_bytes,
            b.rows,
            b.columns,
            b.stride,
            b.panel_stride,
            ahead.active() ? &ahead : nullptr,
            b.offsets != nullptr ? b.offsets + key : nullptr};
  }
};

/// Column j of the scores and weights belongs to key `keys.first + j`.
template <class Scalar>
struct KeyTile {
  Span keys;
  TileOperand<Scalar> k, v;
  TileBounds<Scalar> bounds = {};
  ReadAhead ahead = {};
  const Scalar* pairs = nullptr;       // if given, the keys again, densely, as bfloat16
  Matrix<const Scalar> unpacked = {};  // where k is packed: its rows, for an encoding that reads them

  bool is_packed() const { return k.is_packed; }

  /// Some keys' rows of k or v, where those are Scalars with no offsets.
  Matrix<const Scalar> rows(const TileOperand<Scalar>& x, Span some) const {
    return {static_cast<const Scalar*>(x.b.data) + (some.first - keys.first) * x.b.stride, some.size(), x.b.columns,
            x.b.stride};
  }

  /// The encoded keys of some columns, in a call whose encoding reads them.
  Matrix<const Scalar> key_rows(Span columns) const {
    if (unpacked.data == nullptr) return rows(k, columns.shifted(keys.first));
    return {unpacked[columns.first], columns.size(), unpacked.columns, unpacked.stride};
  }

  /// C = A k^T. Packed keys are scored from the start of a panel, and up to a whole pack.
  void score(RowPanel<Scalar> panel, Span columns, Index pack) {
    if (is_packed()) columns = {align_down(columns.first, k.b.stride), align_up(columns.last, pack)};
    MatrixB b = k.from_key(columns.first, ahead);
    (is_packed() ? b.columns : b.rows) = columns.size();
    panel.c += columns.first;
    k.product(panel, b);
  }

  /// C = beta C + A v
  void add_values(RowPanel<Scalar> panel, Span columns) {
    MatrixB b = v.from_key(columns.first, ahead);
    b.rows = columns.size();
    panel.a += columns.first;
    v.product(panel, b);
  }

  /// Likewise in short sums, which lose less in rounding and whose values stay in the first-level cache.
  POSENC_NOINLINE void add_values_in_runs(RowPanel<Scalar> panel, Span columns) {
    constexpr Index run = 64;
    do {
      add_values(panel, columns.piece(0, run));
      panel.beta = accumulate<Scalar>.data();
    } while ((columns.first += run) < columns.last);
  }
};

}  // namespace posenc::detail
