// KeyPacker: lays keys and values out in panels for `multiply`, for the backward pass and the attention weights.
//
//   transposed   [panel of keys][width][key in the panel]      to be scored: lanes run along the keys
//   by key       [panel of channels][key][channel in the panel]   to be weighted: lanes run along the channels
#pragma once

#include "key_tiles.hpp"

namespace posenc::detail {

template <class Scalar>
class KeyPacker {
 public:
  static constexpr Index piece_keys = most_panel_columns;

  const TileKernels<Scalar>& tiles = kernels<TileKernels<Scalar>>();

  explicit KeyPacker(const AttentionCall<Scalar>& call) : p_(call) {}

  Index buffer_size() const { return piece_keys * max_of(p_.head_dim, p_.value_dim); }

  /// A piece's keys or values, in whole panels, with zeros for those that no query needs.
  Matrix<Scalar> load_keys(KvHead head, Span piece, Scalar* buffer) const {
    const Span real = piece.within(needed_);
    p_.source.load_keys(head, real, buffer + (real.first - piece.first) * p_.head_dim);
    return padded(buffer, real.shifted(-piece.first), p_.head_dim);
  }
  Matrix<Scalar> load_values(KvHead head, Span piece, Scalar* buffer) const {
    const Span real = piece.within(needed_);
    p_.source.load_values(head, real, buffer + (real.first - piece.first) * p_.value_dim, p_.value_dim);
    return padded(buffer, real.shifted(-piece.first), p_.value_dim);
  }

  /// Each writes a piece that starts at key `first` of the layout at `to`.
  void write_transposed(const Matrix<const Scalar>& piece, Index first, Scalar* to) const {
    for (Index key = 0; key < piece.rows; key += tiles.panel_columns) {
      const Index keys = min_of(tiles.panel_columns, piece.rows - key);
      Scalar* const panel = to + (first + key) * piece.columns;
      if (keys < tiles.panel_columns) std::fill_n(panel, tiles.panel_columns * piece.columns, Scalar{0});
      tiles.transpose({piece[key], keys, piece.columns, piece.stride}, panel, tiles.panel_columns);
    }
  }
  void write_by_key(const Matrix<Scalar>& piece, Index first, Scalar* to, Index keys) const {
    tiles.to_panels(piece, to + first * tiles.panel_columns, keys * tiles.panel_columns);
  }

  /// Each reads such a layout from key `first` on.
  TileOperand<Scalar> transposed(const Scalar* data, Index first, Index width) const {
    return {multiply_,
            {data + first * width, width, 0, tiles.panel_columns, width * tiles.panel_columns},
            width * bytes,
            true};
  }
  TileOperand<Scalar> by_key(const Scalar* data, Index first, Index width, Index keys) const {
    return {multiply_,
            {data + first * tiles.panel_columns, 0, align_up(width, tiles.pack), tiles.panel_columns,
             keys * tiles.panel_columns},
            tiles.panel_columns * bytes,
            true};
  }

 private:
  static constexpr Index bytes = sizeof(Scalar);

  POSENC_NOINLINE Matrix<Scalar> padded(Scalar* buffer, Span real, Index width) const {
    const Matrix<Scalar> piece{buffer, align_up(real.last, tiles.panel_columns), width, width};
    std::fill(piece[0], piece[real.first], Scalar{0});
    std::fill(piece[real.last], piece[piece.rows], Scalar{0});
    return piece;
  }

  const AttentionCall<Scalar>& p_;
  Span needed_ = p_.needed();
  Product<Scalar> multiply_ = kernels<ProductKernels<Scalar>>().multiply;
};

}  // namespace posenc::detail
