// StreamedKeys: for few queries, as in decoding, tiles are read where they lie, in their own element type.
#pragma once

#include "choices.hpp"
#include "paged_tiles.hpp"

namespace posenc::detail {

/// Whether memory is [tokens, heads, width], with the same gap between all rows.
template <class Scalar>
bool heads_lie_together(const KeyValues<Scalar>& kv) {
  const auto together = [](const Region& x) { return x.strides[2] == x.extents[1] * x.strides[1]; };
  return kv.k.extents[1] > 1 && together(kv.k) && together(kv.v);
}

/// One worker's.
template <class Scalar>
class StreamedKeys {
 public:
  /// That many neighbouring `heads` take each tile in turn. If they are `side_by_side` they are all, and lie together.
  StreamedKeys(const AttentionCall<Scalar>& call, Scratch& scratch, Index heads, bool side_by_side)
      : p_(call),
        kv_(call.source.memory),
        side_by_side_(side_by_side),
        tile_size_(fitting_tile_size()),
        copies_keys_(call.source.has_raw_keys() || !keys_are_fit_),
        value_stride_(is_fit(kv_.v) ? 0 : spread_stride<Scalar>(call.value_dim)),
        keys_(scratch.take<Scalar>(copies_keys_ ? tile_size() * call.head_dim : 0)),
        values_(scratch.take<Scalar>(tile_size() * value_stride_)),
        pages_(call, scratch, heads, side_by_side) {}

  Index tile_size() const { return tile_size_; }
  Index key_bytes() const { return p_.head_dim * kv_.k.element_size + p_.value_dim * kv_.v.element_size; }

  /// It starts at the first of `keys` that is in any query's range.
  Span first_tile(KvHead head, Span keys) const {
    if (p_.visible.has_ranges()) keys = p_.visible.reach(head.batch, {0, p_.queries}, keys);
    return p_.source.is_paged() ? keys.piece(0, tile_size()) : p_.source.run(head, keys.piece(0, tile_size())).keys;
  }

  /// While it is used, it fetches the `next` keys of a head. In pages, that must be its own.
  POSENC_NOINLINE KeyTile<Scalar> tile(KvHead head, Span keys, KvHead next_head, Span next) {
    const bool paged = p_.source.is_paged();
    const KeyRun run = paged ? KeyRun() : p_.source.run(head, keys);
    KeyTile<Scalar> tile = paged ? pages_.tile(head.head, keys, next) : in_runs(run, p_.source.run(next_head, next));
    tile.ahead.spread_over(keys.size() * work_per_key_);
    if (run.needs_encoding || !keys_are_fit_) {
      p_.source.load_keys(head, keys, keys_);
      tile.k = TileOperand<Scalar>::rows(products_.dot, {keys_, 0, p_.head_dim, p_.head_dim});
    }
    if (value_stride_ > 0) {
      p_.source.load_values(head, keys, values_, value_stride_);
      tile.v = TileOperand<Scalar>::rows(products_.multiply, {values_, 0, p_.value_dim, value_stride_});
    }
    return tile;
  }

 private:
  /// Each tile costs some bookkeeping for each row, but panels want it in the first-level cache, and heads side by side
  /// want all of theirs in the second. Rows with other heads between them crowd into a few sets of either.
  Index fitting_tile_size() const {
    const Index bytes = side_by_side_ ? 32 << 10 : by_dot_ ? 128 << 10 : 64 << 10;
    Index keys = heads_lie_together(kv_) ? 64 : by_dot_ ? most_tile_keys : panel_keys;
    while (keys > 16 && keys * key_bytes() > bytes) keys /= 2;
    return keys;
  }

  /// Whether the products can read it where it lies.
  bool is_fit(const KeyTensor<Scalar>& x) const {
    return by_dot_ ? x.dot != nullptr : suits_panels(x) && !p_.source.is_paged();
  }

  KeyTile<Scalar> in_runs(const KeyRun& now, const KeyRun& next) const {
    const auto own = [&](Product<Scalar> product, const Region& x) {
      const Index stride = x.strides[2] >> std::countr_zero(to_size(x.element_size));
      return TileOperand<Scalar>{product, {x.row(now.batch, now.head, now.row), 0, x.width(), stride}, x.strides[2]};
    };
    // Side by side, a head fetches its share of all heads' rows, in the order of memory.
    const auto ahead = [&](const Region& x) -> ReadAhead::Rows {
      const Index count = next.keys.size(), share = next.head * (side_by_side_ ? count : 1) * x.strides[1];
      return {x.row(next.batch, 0, next.row) + share, count, x.width() * x.element_size,
              x.strides[side_by_side_ ? 1 : 2]};
    };
    return {now.keys, own(kv_.k.dot, kv_.k), own(kv_.v.multiply, kv_.v), {}, {ahead(kv_.k), ahead(kv_.v)}};
  }

  const AttentionCall<Scalar>& p_;
  const KeyValues<Scalar>& kv_;
  const ProductKernels<Scalar>& products_ = kernels<ProductKernels<Scalar>>();
  Index work_per_key_ = p_.group() * p_.queries * (p_.head_dim + p_.value_dim);
  bool by_dot_ = scores_by_dot(p_), side_by_side_;
  // An encoding that reads keys takes them as one matrix of Scalars.
  bool keys_are_fit_ = is_fit(kv_.k) && (!p_.hooks.tile_products || (kv_.k.holds_scalars() && !p_.source.is_paged()));
  Index tile_size_;
  bool copies_keys_;
  Index value_stride_;  // of the copies; 0 where none are made
  Scalar *keys_, *values_;
  PagedTiles<Scalar> pages_;
};

}  // namespace posenc::detail
