// A tile of keys and values, and the way to it for few queries, as in decoding: StreamedKeys reads them once, from
// where they lie, in their own element type. Many queries go by PackedKeys. The softmax treats both alike.
#pragma once

#include <optional>

#include "../core/hooks.hpp"
#include "../core/memory.hpp"
#include "../core/operand.hpp"
#include "key_order.hpp"
#include "problem.hpp"
#include "products.hpp"

namespace posenc::detail {
inline namespace POSENC_ISA {

inline constexpr Index most_tile_keys = 512;

/// What bounds a tile's share of the result. Known only for packed keys, and only where all is finite.
template <class Scalar>
struct TileBounds {
  bool known = false;
  Scalar key_norm = 0;  // the longest key
  // The logarithms of the least and the largest size of a key's value, which is its largest |element|.
  Scalar log_least_value = 0, log_most_value = 0;
};

/// Products with some of a tile's keys. Column j of the scores and weights belongs to key `keys.first + j`.
template <class Scalar>
struct KeyTile {
  Span keys;
  Factor k, v;
  Product<Scalar> score_product, value_product;
  Index key_bytes, value_bytes;  // from one key to the next
  Index key_granule;             // scores are made for whole groups of this many keys
  TileBounds<Scalar> bounds = {};
  ReadAhead ahead = {};

  bool is_packed() const { return key_granule > 1; }

  void score(Strip<Scalar> strip, Span columns) {
    Factor part = k;
    part.ahead = ahead.active() ? &ahead : nullptr;
    const Index first = round_down(columns.first, key_granule);
    part.data = static_cast<const std::byte*>(k.data) + first * key_bytes;
    if (!is_packed()) {
      part.rows = columns.size();
    } else {
      part.columns = round_up(columns.last - first, Pack<Scalar>::size);
    }
    strip.c += first;
    score_product(strip, part);
  }

  void add_values(Strip<Scalar> strip, Span columns) {
    Factor part = v;
    part.ahead = ahead.active() ? &ahead : nullptr;
    part.data = static_cast<const std::byte*>(v.data) + columns.first * value_bytes;
    part.rows = columns.size();
    strip.a += columns.first;
    value_product(strip, part);
  }
};

/// The keys and values of one call.
template <class Scalar>
struct KeyValues {
  Operand<Scalar> k, v;
  Product<Scalar> dot_keys, multiply_values;
  KeyOrder order = {};
  std::optional<Operand<Scalar>> raw_sinks = {};  // if given, these are encoded and used in place of the first keys

  template <class K, class V>
  KeyValues(const View<const K, 4>& keys, const View<const V, 4>& values)
      : k(keys), v(values), dot_keys(dot<Scalar, K>), multiply_values(multiply<Scalar, V>) {}
};

template <class Scalar>
class KeyReader {
 public:
  KeyReader(const Problem& problem, const Hooks<Scalar>& hooks, const KeyValues<Scalar>& kv)
      : p_(problem), hooks_(hooks), kv_(kv) {}

  /// Some keys as encoded Scalars, [keys, head_dim].
  void stage(KvHead head, Span keys, Scalar* to) const {
    kv_.order.for_each_run(keys, [&](Span run, Span rows) {
      Scalar* const first = to + (run.first - keys.first) * p_.head_dim;
      (is_raw_sink(run.first) ? *kv_.raw_sinks : kv_.k).load_rows(head.batch, head.head, rows, first);
      if (!must_encode(run.first)) return;
      hooks_.keys(hooks_.encoding, View<Scalar, 3>(first, {1, run.size(), p_.head_dim}),
                  p_.key_line.tokens(head.batch, run.first));
    });
  }

 protected:
  /// Of a run that starts at this key.
  bool must_encode(Index key) const { return hooks_.keys != nullptr && (!p_.options.keys_encoded || is_raw_sink(key)); }
  bool is_raw_sink(Index key) const { return kv_.raw_sinks && key < kv_.order.sinks; }

  const Problem& p_;
  const Hooks<Scalar>& hooks_;
  const KeyValues<Scalar>& kv_;
};

template <class Scalar>
class StreamedKeys : KeyReader<Scalar> {
 public:
  /// `side_by_side`: all heads take each tile in turn. It needs heads_lie_together.
  StreamedKeys(const KeyReader<Scalar>& reader, Scratch& scratch, Index workers, bool side_by_side)
      : KeyReader<Scalar>(reader),
        side_by_side_(side_by_side),
        stages_(scratch, workers, this->must_encode(0) ? tile_size() * this->p_.head_dim : 0) {}

  /// Whether memory is [tokens, heads, width], with the same gap between all rows.
  static bool heads_lie_together(const KeyValues<Scalar>& kv) {
    const auto together = [](const Region& x) { return x.strides[2] == x.extents[1] * x.strides[1]; };
    return kv.k.extents[1] > 1 && together(kv.k) && together(kv.v);
  }

  Index tile_size() const { return side_by_side_ ? 16 : 64; }
  Span first_tile(Span keys) const { return this->kv_.order.first_run(keys.piece(0, tile_size())); }

  /// While it is used, it fetches the `next` keys: the head's own, or side by side its share of all heads' in the
  /// order of memory.
  KeyTile<Scalar> tile(KvHead head, Span keys, Span next, Index worker) const {
    const KeyValues<Scalar>& kv = this->kv_;
    const auto factor = [&](const Region& x) {
      return Factor{x.row(head.batch, head.head, kv.order.row(keys.first)), keys.size(), x.width(),
                    x.strides[2] / x.element_size, panel_width<Scalar>};
    };
    const auto rows = [&](const Region& x) {
      const Index key = next.empty() ? 0 : kv.order.row(next.first),
                  share = side_by_side_ ? head.head * next.size() : head.head;
      return ReadAhead::Rows{x.row(head.batch, share, key), x.width() * x.element_size,
                             x.strides[side_by_side_ ? 1 : 2]};
    };
    KeyTile<Scalar> tile{.keys = keys,
                         .k = factor(kv.k),
                         .v = factor(kv.v),
                         .score_product = kv.dot_keys,
                         .value_product = kv.multiply_values,
                         .key_bytes = kv.k.strides[2],
                         .value_bytes = kv.v.strides[2],
                         .key_granule = 1,
                         .ahead = {rows(kv.k), rows(kv.v), next.size(),
                                   this->p_.group() * this->p_.queries * (kv.k.width() + kv.v.width())}};
    if (this->must_encode(keys.first)) {
      this->stage(head, keys, stages_[worker]);
      tile.k = {stages_[worker], keys.size(), kv.k.width(), kv.k.width(), 0};
      tile.key_bytes = kv.k.width() * Index{sizeof(Scalar)};
      tile.score_product = dot<Scalar, Scalar>;
    }
    return tile;
  }

 private:
  bool side_by_side_;
  Slots<Scalar> stages_;
};

}  // namespace POSENC_ISA
}  // namespace posenc::detail
