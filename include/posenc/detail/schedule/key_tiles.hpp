// KeyTile: some keys and values, ready for the two products. For few queries, as in decoding, StreamedKeys makes tiles
// of them where they lie, in their own element type. Many queries go by PackedKeys. The scorer treats both alike.
#pragma once

#include "../call/key_source.hpp"

namespace posenc::detail {

inline constexpr Index most_tile_keys = 512;

/// What bounds a tile's share of the result. Known only for packed keys, and only where all is finite.
template <class Scalar>
struct TileBounds {
  bool known = false;
  Scalar key_norm = 0;  // the longest key
  // The logarithms of the least and the largest size of a key's value, which is its largest |element|.
  Scalar log_least_value = 0, log_most_value = 0;
};

/// One side of a tile: the B of a product.
template <class Scalar>
struct TileOperand {
  Product<Scalar> product;
  MatrixB b;
  Index key_bytes;  // from one key to the next, or on average in a panel
  bool is_packed = false;

  /// Dense rows of Scalars.
  static TileOperand rows(Product<Scalar> product, const Scalar* data, Index width) {
    return {product, {data, 0, width, width}, width * Index{sizeof(Scalar)}};
  }

  MatrixB from_key(Index key, ReadAhead& ahead) const {
    return {static_cast<const std::byte*>(b.data) + key * key_bytes,
            b.rows,
            b.columns,
            b.stride,
            b.panel_stride,
            ahead.active() ? &ahead : nullptr};
  }
};

/// Column j of the scores and weights belongs to key `keys.first + j`.
template <class Scalar>
struct KeyTile {
  Span keys;
  TileOperand<Scalar> k, v;
  TileBounds<Scalar> bounds = {};
  ReadAhead ahead = {};

  bool is_packed() const { return k.is_packed; }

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
};

template <class Scalar>
class StreamedKeys {
 public:
  /// `side_by_side`: all heads take each tile in turn. It needs heads_lie_together.
  StreamedKeys(const AttentionCall<Scalar>& call, Scratch& scratch, Index workers, bool side_by_side)
      : p_(call),
        kv_(call.source.memory),
        side_by_side_(side_by_side),
        keys_(scratch, workers, stages_keys(call.source.run({0, 0}, {0, 1})) ? tile_size() * call.head_dim : 0),
        values_(scratch, workers, kv_.v.multiply == nullptr ? tile_size() * call.value_dim : 0) {}

  /// Whether memory is [tokens, heads, width], with the same gap between all rows.
  static bool heads_lie_together(const KeyValues<Scalar>& kv) {
    const auto together = [](const Region& x) { return x.strides[2] == x.extents[1] * x.strides[1]; };
    return kv.k.extents[1] > 1 && together(kv.k) && together(kv.v);
  }

  Index tile_size() const { return side_by_side_ ? 16 : 64; }
  Span first_tile(KvHead head, Span keys) const { return p_.source.run(head, keys.piece(0, tile_size())).keys; }

  /// While it is used, it fetches the `next` keys: the head's own, or side by side its share of all heads' in the
  /// order of memory.
  POSENC_NOINLINE KeyTile<Scalar> tile(KvHead head, Span keys, Span next, Index worker) const {
    const KeyRun run = p_.source.run(head, keys), later = p_.source.run(head, next);
    const auto in_place = [&](Product<Scalar> product, const Region& x) {
      const Index stride = x.strides[2] >> std::countr_zero(to_size(x.element_size));
      return TileOperand<Scalar>{product, {x.row(run.batch, run.head, run.row), 0, x.width(), stride}, x.strides[2]};
    };
    const auto rows = [&](const Region& x) {
      return ReadAhead::Rows{x.row(later.batch, later.head * (side_by_side_ ? next.size() : 1), later.row),
                             x.width() * x.element_size, x.strides[side_by_side_ ? 1 : 2]};
    };
    KeyTile<Scalar> tile{keys,
                         in_place(kv_.k.dot, kv_.k),
                         in_place(kv_.v.multiply, kv_.v),
                         {},
                         {rows(kv_.k), rows(kv_.v), next.size(), work_per_key_}};
    if (stages_keys(run)) {
      p_.source.load_keys(head, keys, keys_[worker]);
      tile.k = TileOperand<Scalar>::rows(products_.dot, keys_[worker], p_.head_dim);
    }
    if (kv_.v.multiply == nullptr) {
      p_.source.load_values(head, keys, values_[worker]);
      tile.v = TileOperand<Scalar>::rows(products_.multiply, values_[worker], p_.value_dim);
    }
    return tile;
  }

 private:
  bool stages_keys(const KeyRun& run) const { return run.needs_encoding || kv_.k.dot == nullptr; }

  const AttentionCall<Scalar>& p_;
  const KeyValues<Scalar>& kv_;
  const ProductKernels<Scalar>& products_ = kernels<ProductKernels<Scalar>>();
  Index work_per_key_ = p_.group() * p_.queries * (p_.head_dim + p_.value_dim);
  bool side_by_side_;
  Slots<Scalar> keys_, values_;
};

}  // namespace posenc::detail
