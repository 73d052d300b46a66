// PackedKeys: for many queries, keys and values are encoded, converted and laid out in panels. Where several blocks
// of queries read a tile it is packed once, ahead of them. Otherwise each worker packs the tile that it is about to
// use.
//
// A key or value that is not finite, and that no query may see, is packed as zeros. Padding then costs no more time
// for holding NaN: it neither spoils the bounds nor calls for a wary pass.
#pragma once

#include <algorithm>
#include <cmath>
#include <utility>

#include "../core/memory.hpp"
#include "key_tiles.hpp"

namespace posenc::detail {
inline namespace POSENC_ISA {

/// A tile holds its keys transposed, [panel][head_dim][panel_width], then its values, [panel][key][panel_width].
template <class Scalar>
class PackedKeys : KeyReader<Scalar> {
  using P = Pack<Scalar>;
  static constexpr Index panel = panel_width<Scalar>;

 public:
  /// As many keys as keep a tile within about 256 KB, beside the queries in a core's second-level cache.
  static Index tile_size(const Problem& p) {
    return (p.head_dim + p.value_dim) * Index{sizeof(Scalar)} <= 768 ? most_tile_keys : most_tile_keys / 2;
  }
  static Index bytes_per_key(const Problem& p) {
    return (p.head_dim + round_up(p.value_dim, panel)) * Index{sizeof(Scalar)};
  }

  /// With room for the `needed` keys of `heads` KV heads that are packed ahead, or with 0 for one tile for each worker.
  PackedKeys(const KeyReader<Scalar>& reader, Scratch& scratch, Index workers, Span needed, Index heads)
      : KeyReader<Scalar>(reader),
        needed_(needed),
        size_(tile_size(this->p_)),
        first_tile_(needed.first / size_),
        tiles_(needed.empty() ? 0 : divide_up(needed.last, size_) - first_tile_),
        heads_(heads),
        data_(scratch, heads > 0 ? heads * tiles_ : workers, size_ * bytes_per_key(this->p_) / Index{sizeof(Scalar)}),
        bounds_(scratch.take<TileBounds<Scalar>>(heads > 0 ? heads * tiles_ : workers)),
        stages_(scratch, workers, max_of(stage_keys * this->p_.head_dim, round_up(this->p_.value_dim, panel))) {}

  Index tile_size() const { return size_; }
  Index tiles() const { return tiles_; }

  /// The index counts from the first tile that is needed.
  void pack(KvHead head, Index index, Index worker) const {
    const Span keys = Span{0, size_}.shifted((first_tile_ + index) * size_);
    const Index slot = slot_of(head, keys, worker);
    const Scalar key_norm = pack_keys(head, keys, stages_[worker], data_[slot]);
    const auto [least, most] = pack_values(head, keys, stages_[worker], data_[slot] + size_ * this->p_.head_dim);
    const auto log = [](Scalar value) { return std::log(max_of(value, least_normal<Scalar>)); };
    bounds_[slot] = {key_norm >= 0 && most >= 0, key_norm, log(least), log(most)};
  }

  /// The one that holds keys index x tile_size() and on.
  KeyTile<Scalar> tile(KvHead head, Index index, Index worker) const {
    if (heads_ == 0) pack(head, index - first_tile_, worker);
    const Span keys = Span{0, size_}.shifted(index * size_);
    const Index slot = slot_of(head, keys, worker), head_dim = this->p_.head_dim, bytes = sizeof(Scalar);
    return {keys,
            {data_[slot], head_dim, size_, panel, head_dim * panel},
            {data_[slot] + size_ * head_dim, size_, round_up(this->p_.value_dim, P::size), panel, size_ * panel},
            multiply<Scalar, Scalar>,
            multiply<Scalar, Scalar>,
            head_dim * bytes,
            panel * bytes,
            panel,
            bounds_[slot]};
  }

 private:
  static constexpr Index stage_keys = 64;
  static constexpr Scalar not_finite = -1;

  Index slot_of(KvHead head, Span keys, Index worker) const {
    if (heads_ == 0) return worker;
    return (head.batch * this->p_.kv_heads + head.head) % heads_ * tiles_ + keys.first / size_ - first_tile_;
  }

  bool is_spoilt_padding(KvHead head, Index key, Scalar sum) const {
    return !is_finite(sum) && !this->p_.is_seen(head, key);
  }

  /// Returns the norm of the longest key.
  Scalar pack_keys(KvHead head, Span keys, Scalar* stage, Scalar* to) const {
    const Index head_dim = this->p_.head_dim;
    Scalar longest = 0, total = 0;
    for (Index piece = 0; piece < size_ / stage_keys; ++piece, to += stage_keys * head_dim) {
      const Span all = keys.piece(piece, stage_keys), real = all.within(needed_);
      if (real.empty()) continue;
      if (real.size() < stage_keys) std::fill_n(stage, stage_keys * head_dim, Scalar{0});
      this->stage(head, real, stage + (real.first - all.first) * head_dim);
      for (Index key = 0; key < stage_keys; ++key) {
        const Scalar square = squared_norm(stage + key * head_dim, head_dim);
        if (is_spoilt_padding(head, all.first + key, square)) {
          std::fill_n(stage + key * head_dim, head_dim, Scalar{0});
          continue;
        }
        longest = max_of(longest, square);
        total += square;
      }
      to_panels(stage, stage_keys, head_dim, to);
    }
    return is_finite(total) ? norm_bound(longest, head_dim) : not_finite;
  }

  /// Returns the least and the largest size of a value.
  std::pair<Scalar, Scalar> pack_values(KvHead head, Span keys, Scalar* stage, Scalar* to) const {
    const Index width = round_up(this->p_.value_dim, P::size);
    const Span real = keys.within(needed_);
    std::fill_n(stage, width, Scalar{0});
    Scalar least = largest<Scalar>, most = 0;
    P total = P::all(0);
    for (Index key = real.first; key < real.last; ++key) {
      const Index from = this->kv_.order.row(key);
      this->kv_.v.load_rows(head.batch, head.head, {from, from + 1}, stage);
      const bool spoilt = this->p_.has_masks() && is_spoilt_padding(head, key, sum_of_row(stage, width));
      if (spoilt) std::fill_n(stage, width, Scalar{0});
      Scalar* const row = to + (key - keys.first) * panel;
      P sizes = P::all(0);
      for (Index i = 0; i < width; i += P::size) {
        const P values = P::load(stage + i);
        values.store(row + round_down(i, panel) * size_ + i % panel);
        sizes = larger(sizes, values.abs());
        total = total + values;
      }
      if (!spoilt) least = min_of(least, sizes.largest());
      most = max_of(most, sizes.largest());
    }
    return {least, is_finite(total.sum()) ? most : not_finite};
  }

  Span needed_;
  Index size_, first_tile_, tiles_, heads_;
  Slots<Scalar> data_;
  TileBounds<Scalar>* bounds_;
  Slots<Scalar> stages_;
};

}  // namespace POSENC_ISA
}  // namespace posenc::detail
