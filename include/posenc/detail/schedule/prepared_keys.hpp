// PreparedKeys: for many queries, tiles of keys and values as rows of Scalars, with their bounds.
//
// Rows that are fit for use are read where they lie. Others are encoded, converted and copied: once, ahead of the
// blocks of queries, where several read a tile, and otherwise by each worker as it needs the tile.
//
// A value that is not finite, and that no query may see, is copied as zeros. Padding then costs no more time for
// holding NaN: it neither spoils the bounds nor calls for a NaN-safe pass.
#pragma once

#include "choices.hpp"
#include "covered_keys.hpp"
#include "key_tiles.hpp"

namespace posenc::detail {

template <class Scalar>
class PreparedKeys {
 public:
  /// Whether a call's tiles take any work.
  static bool need_preparing(const AttentionCall<Scalar>& p) {
    return key_stride(p) + value_stride(p) > 0 || p.hooks.add_bias;
  }

  /// With room for the needed keys of `heads` KV heads that are prepared ahead, or with 0 for a tile for each worker.
  PreparedKeys(const AttentionCall<Scalar>& call, Scratch& scratch, Index workers, Index heads)
      : p_(call),
        needed_(call.needed()),
        key_stride_(key_stride(call)),
        value_stride_(value_stride(call)),
        pairs_(scores_by_pairs(call) ? call.head_dim / 2 : 0),
        first_tile_(needed_.first / panel_keys),
        tiles_(needed_.empty() ? 0 : divide_up(needed_.last, panel_keys) - first_tile_),
        heads_(heads),
        data_(scratch, heads > 0 ? heads * tiles_ : workers, panel_keys * (key_stride_ + value_stride_ + pairs_)),
        bounds_(scratch.take<TileBounds<Scalar>>(heads > 0 ? heads * tiles_ : workers)),
        covered_(call, scratch, heads > 0) {}

  Index tiles() const { return tiles_; }

  /// Before the first tile is prepared.
  void start() const { covered_.find(); }

  /// The index counts from the first tile that is needed.
  POSENC_NOINLINE void prepare(KvHead head, Index index, Index worker) const {
    const Span keys = keys_of(index);
    if (!covered_.any(head.batch, keys)) return;
    const Index slot = slot_of(head, index, worker);
    const auto [k, v] = rows_of(head, keys, slot);
    if (key_stride_ > 0) p_.source.load_keys(head, keys, k.data);
    if (value_stride_ > 0) p_.source.load_values(head, keys, v.data, v.stride);
    if (pairs_ > 0) p_.source.copy_keys(head, keys, pairs_of(slot));
    bounds_[slot] = {};
    if (!p_.hooks.add_bias && !may_hide(p_)) return;

    std::array<Scalar, panel_keys> sizes;
    kernels<RowKernels<Scalar>>().magnitudes(v, sizes.data());
    const Extremes magnitudes = inspect(head, keys, sizes.data(), may_hide(p_) ? &v : nullptr);
    if (!p_.hooks.add_bias) return;
    kernels<TileKernels<Scalar>>().squared_norms(k, sizes.data());
    const Extremes squares = inspect(head, keys, sizes.data(), nullptr);
    const auto log = [](Scalar value) { return std::log(max_of(value, least_normal<Scalar>)); };
    bounds_[slot] = {squares.finite && magnitudes.finite, norm_bound(squares.most, p_.head_dim), log(magnitudes.least),
                     log(magnitudes.most)};
  }

  /// The one that holds a key, for panels of queries.
  KeyTile<Scalar> tile(KvHead head, Index key, Index worker) const {
    const Index index = key / panel_keys - first_tile_, slot = slot_of(head, index, worker);
    if (heads_ == 0) prepare(head, index, worker);
    const auto [k, v] = rows_of(head, keys_of(index), slot);
    return {keys_of(index),
            TileOperand<Scalar>::rows(nullptr, k),
            TileOperand<Scalar>::rows(kernels<ProductKernels<Scalar>>().multiply, v),
            bounds_[slot],
            {},
            pairs_ > 0 ? pairs_of(slot) : nullptr};
  }

  /// Fetches what tile() will read for a key.
  ReadAhead ahead(KvHead head, Index key) const {
    const Index index = key / panel_keys - first_tile_;
    const Span keys = keys_of(index);
    auto [k, v] = rows_of(head, keys, slot_of(head, index, 0));
    if (pairs_ > 0) k = {pairs_of(slot_of(head, index, 0)), k.rows, pairs_, pairs_};
    const KeyRun run = p_.source.run(head, keys);
    const auto fetch = [&](const Matrix<Scalar>& rows, const Region& x) -> ReadAhead::Rows {
      if (heads_ == 0)
        return {x.row(run.batch, run.head, run.row), run.keys.size(), x.width() * x.element_size, x.strides[2]};
      return {reinterpret_cast<const std::byte*>(rows.data), rows.rows, rows.columns * bytes, rows.stride * bytes};
    };
    return {fetch(k, p_.source.memory.k), fetch(v, p_.source.memory.v)};
  }

 private:
  static constexpr Index bytes = sizeof(Scalar);

  struct Extremes {
    Scalar least = largest<Scalar>, most = 0;
    bool finite = true;
  };

  static bool may_hide(const Problem& p) { return p.visible.has_masks() || p.visible.has_ranges(); }

  // Of the copies; 0 where none are made.
  static Index key_stride(const AttentionCall<Scalar>& p) {
    return is_fit(p, p.source.memory.k) && !p.source.has_raw_keys() ? 0 : p.head_dim;
  }
  static Index value_stride(const AttentionCall<Scalar>& p) {
    // A column of rows that lie a multiple of 512 bytes apart falls into few sets of the cache.
    const bool repays_copy = p.group() * p.queries >= 1024 && p.source.memory.v.strides[2] % 512 == 0;
    return is_fit(p, p.source.memory.v) && !may_hide(p) && !repays_copy ? 0 : spread_stride<Scalar>(p.value_dim);
  }

  static bool is_fit(const AttentionCall<Scalar>& p, const Operand<Scalar>& x) {
    return suits_panels(x) && !p.source.is_paged() && p.source.memory.layout.order.evicted == 0;
  }

  Span keys_of(Index index) const {
    return Span{0, panel_keys}.shifted((first_tile_ + index) * panel_keys).within(needed_);
  }

  Index slot_of(KvHead head, Index index, Index worker) const {
    return heads_ == 0 ? worker : (head.batch * p_.kv_heads + head.head) % heads_ * tiles_ + index;
  }

  Scalar* pairs_of(Index slot) const { return data_[slot] + panel_keys * (key_stride_ + value_stride_); }

  std::array<Matrix<Scalar>, 2> rows_of(KvHead head, Span keys, Index slot) const {
    const auto rows = [&](const Operand<Scalar>& x, Scalar* copy, Index stride) -> Matrix<Scalar> {
      if (stride > 0) return {copy, keys.size(), x.width(), stride};
      return x.in_place(head.batch, head.head, p_.origin.key + keys.first, keys.size());
    };
    return {rows(p_.source.memory.k, data_[slot], key_stride_),
            rows(p_.source.memory.v, data_[slot] + panel_keys * key_stride_, value_stride_)};
  }

  /// Gathers the sizes of some keys. Of those that are neither finite nor seen, it clears the `rows`, if given.
  POSENC_NOINLINE Extremes inspect(KvHead head, Span keys, const Scalar* sizes, const Matrix<Scalar>* rows) const {
    Extremes all;
    for (Index i = 0; i < keys.size(); ++i) {
      if (is_finite(sizes[i]) && sizes[i] >= 0) {
        all = {min_of(all.least, sizes[i]), max_of(all.most, sizes[i]), all.finite};
      } else if (covered_.any(head.batch, keys.piece(i, 1)) &&
                 p_.visible.is_seen(head.batch, p_.heads_of(head), keys.first + i)) {
        all.finite = false;
      } else if (rows != nullptr) {
        std::fill_n((*rows)[i], rows->columns, Scalar{0});
      }
    }
    return all;
  }

  const AttentionCall<Scalar>& p_;
  Span needed_;
  Index key_stride_, value_stride_, pairs_, first_tile_, tiles_, heads_;
  Slots<Scalar> data_;
  TileBounds<Scalar>* bounds_;
  CoveredKeys covered_;
};

}  // namespace posenc::detail
