// One KV head in the backward pass: its keys and values in the layouts that the products read, and their gradients.
// Column j is key needed.first + j.
#pragma once

#include "choices.hpp"
#include "key_packer.hpp"

namespace posenc::detail {

template <class Scalar>
class BackwardKeys {
 public:
  static Index columns(const Problem& p) {
    return align_up(p.needed().size(), kernels<TileKernels<Scalar>>().panel_columns);
  }

  /// Of the plain rows of keys, and of their gradient, that are kept only for an encoding that reads keys.
  static Index row_width(const AttentionCall<Scalar>& p) { return p.hooks.tile_products ? p.head_dim : 0; }

  /// Of the memory that it takes, in Scalars.
  static Index size(const AttentionCall<Scalar>& p) {
    const KeyPacker<Scalar> packer(p);
    return columns(p) * (p.head_dim + p.value_dim + align_up(p.head_dim, packer.tiles.panel_columns) + row_width(p)) +
           packer.buffer_size();
  }

  /// Encodes and packs the head's needed keys.
  BackwardKeys(const AttentionCall<Scalar>& p, KvHead head, Scalar* memory)
      : p_(p),
        packer_(p),
        columns_(columns(p)),
        k_to_score_(memory),
        v_transposed_(memory + columns_ * p.head_dim),
        k_by_key_(v_transposed_ + columns_ * p.value_dim),
        k_rows_(k_by_key_ + columns_ * align_up(p.head_dim, packer_.tiles.panel_columns)) {
    constexpr Index piece_keys = KeyPacker<Scalar>::piece_keys;
    Scalar* const buffer = k_rows_ + columns_ * row_width(p);
    for (Index first = 0; first < p.needed().size(); first += piece_keys) {
      const Span piece = p.needed().piece(first / piece_keys, piece_keys);
      const Matrix<Scalar> keys = packer_.load_keys(head, piece, buffer);
      if (scores_by_dot(p)) {
        std::copy(keys[0], keys[keys.rows], k_to_score_ + first * p.head_dim);
      } else {
        packer_.write_transposed(keys, first, k_to_score_);
      }
      // A key that is not finite becomes zero for d_q, or its weight of 0 would carry NaN into the queries that it is
      // hidden from. Those that see it get NaN through their scores.
      std::array<Scalar, piece_keys> magnitudes;
      kernels<RowKernels<Scalar>>().magnitudes(keys, magnitudes.data());
      for (Index key = 0; key < keys.rows; ++key) {
        if (magnitudes[to_size(key)] >= 0) continue;
        all_finite_ = false;
        std::fill_n(keys[key], p.head_dim, Scalar{0});
      }
      std::copy_n(keys.data, keys.rows * row_width(p), k_rows_ + first * row_width(p));
      packer_.write_by_key(keys, first, k_by_key_, columns_);
      packer_.write_transposed(packer_.load_values(head, piece, buffer), first, v_transposed_);
    }
  }

  bool all_finite() const { return all_finite_; }

  /// From a column at the start of a panel. It scores q k^T, by the product that the forward pass used, and adds d_s k.
  KeyTile<Scalar> keys(Index first) const {
    const Index width = p_.head_dim;
    const auto as_rows = TileOperand<Scalar>::rows(kernels<ProductKernels<Scalar>>().dot,
                                                   {k_to_score_ + first * width, 0, width, width});
    return {{},
            scores_by_dot(p_) ? as_rows : packer_.transposed(k_to_score_, first, width),
            packer_.by_key(k_by_key_, first, width, columns_),
            {},
            {},
            nullptr,
            {k_rows_ + first * row_width(p_), 0, width, width}};
  }

  /// Likewise. It scores d_out v^T.
  KeyTile<Scalar> values(Index first) const { return {{}, packer_.transposed(v_transposed_, first, p_.value_dim), {}}; }

 private:
  const AttentionCall<Scalar>& p_;
  KeyPacker<Scalar> packer_;
  Index columns_;
  Scalar *k_to_score_, *v_transposed_, *k_by_key_, *k_rows_;
  bool all_finite_ = true;
};

/// The gradient of a head's keys or values, transposed in panels. A null `data` means that it is not wanted.
template <class Scalar>
struct KeyGradient {
  Scalar* data;
  Index width;
  Scalar* rows = nullptr;  // if given, more of it, [columns, width]: what the tile stage adds
  Index panel = kernels<TileKernels<Scalar>>().panel_columns;

  /// Adds a^T b, from a^T, [width, count], and b, [count, columns] `stride` apart. The columns are whole panels.
  void add(const Scalar* a_transposed, Index count, const Scalar* b, Index stride, Span columns) const {
    const Product<Scalar> multiply = kernels<ProductKernels<Scalar>>().multiply;
    for (Index column = columns.first; data != nullptr && column < columns.last; column += panel, b += panel) {
      for (Index i = 0; i < width; i += panel_rows) {
        multiply({min_of(panel_rows, width - i), a_transposed + i * count, count, data + column * width + i * panel,
                  panel, accumulate<Scalar>.data()},
                 {b, count, panel, stride});
      }
    }
  }

  /// Writes the head of `to`, through the `adjoint` if there is one, with zeros for keys that are not needed. `buffer`
  /// holds a panel.
  POSENC_NOINLINE void store(const Problem& p, KvHead head, const Encode<Scalar>& adjoint, Scalar* buffer,
                             const Operand<Scalar>& to) const {
    const Span needed = p.needed();
    std::fill_n(buffer, width, Scalar{0});
    for (Index key = 0; key < p.keys; ++key) {
      if (key < needed.first || key >= needed.last) to.store(head.batch, head.head, p.origin.key + key, buffer);
    }
    for (Index column = 0; column < needed.size(); column += panel) {
      const Span keys = needed.piece(column / panel, panel);
      kernels<TileKernels<Scalar>>().transpose({data + column * width, width, panel, panel}, buffer, width);
      if (rows != nullptr)
        kernels<RowKernels<Scalar>>().add({rows + column * width, keys.size(), width, width}, buffer, width);
      if (adjoint)
        adjoint({buffer, {1, keys.size(), width}}, p.key_positions.tokens(head.batch, keys.first, head.head));
      to.store(head.batch, head.head, p.origin.key + keys.first, buffer, keys.size());
    }
  }
};

}  // namespace posenc::detail
