// One KV head in the backward pass: its keys and values in the layouts that the products read, and their gradients.
//
// Column j is key needed.first + j. "By channel" is [panel][width][panel_width], as to_panels writes it.
#pragma once

#include <algorithm>

#include "../core/backward_hooks.hpp"
#include "../core/memory.hpp"
#include "key_tiles.hpp"
#include "products.hpp"

namespace posenc::detail {
inline namespace POSENC_ISA {

template <class Scalar>
class BackwardKeys {
  static constexpr Index panel = panel_width<Scalar>;

 public:
  /// Of the memory that it takes, in Scalars.
  static Index size(const Problem& p, Span needed) {
    const Index widths = p.head_dim + p.value_dim + round_up(p.head_dim, panel);
    return round_up(needed.size(), panel) * widths + stage_keys * max_of(p.head_dim, p.value_dim);
  }

  /// Encodes and packs the head's `needed` keys.
  BackwardKeys(const Problem& p, const Hooks<Scalar>& hooks, const KeyValues<Scalar>& kv, KvHead head, Span needed,
               Scalar* memory)
      : p_(p),
        columns_(round_up(needed.size(), panel)),
        k_to_score_(memory),
        v_by_channel_(k_to_score_ + columns_ * p.head_dim),
        k_by_key_(v_by_channel_ + columns_ * p.value_dim) {
    Scalar* const stage = k_by_key_ + columns_ * round_up(p.head_dim, panel);
    for (Index first = 0; first < needed.size(); first += stage_keys) {
      const Span keys = needed.piece(first / stage_keys, stage_keys);
      const auto pack = [&](Index width, Scalar* to) {
        const Index count = round_up(keys.size(), panel);
        std::fill(stage + keys.size() * width, stage + count * width, Scalar{0});
        to_panels(stage, count, width, to + first * width);
      };
      KeyReader<Scalar>(p, hooks, kv).stage(head, keys, stage);
      if (p.streams_keys()) {
        Scalar* const end = std::copy_n(stage, keys.size() * p.head_dim, k_to_score_ + first * p.head_dim);
        std::fill_n(end, (round_up(keys.size(), panel) - keys.size()) * p.head_dim, Scalar{0});
      } else {
        pack(p.head_dim, k_to_score_);
      }
      pack_by_key(stage, Span{0, keys.size()}.shifted(first));
      kv.v.load_rows(head.batch, head.head, keys, stage);
      pack(p.value_dim, v_by_channel_);
    }
  }

  bool all_finite() const { return all_finite_; }

  /// q k^T, by the product that the forward pass used. Here and below, the columns start at a panel.
  void score(const Strip<Scalar>& strip, Span columns) const {
    const Index width = p_.head_dim;
    if (!p_.streams_keys()) return multiply<Scalar, Scalar>(strip, by_channel(k_to_score_, width, columns));
    dot<Scalar, Scalar>(strip, {k_to_score_ + columns.first * width, columns.size(), width, width, 0});
  }

  Factor v_transposed(Span columns) const { return by_channel(v_by_channel_, p_.value_dim, columns); }

  /// k, padded to whole packs.
  Factor k(Span columns) const {
    return {k_by_key_ + columns.first * panel, columns.size(), round_up(p_.head_dim, Pack<Scalar>::size), panel,
            columns_ * panel};
  }

 private:
  static constexpr Index stage_keys = 64;

  static Factor by_channel(const Scalar* data, Index width, Span columns) {
    return {data + columns.first * width, width, columns.size(), panel, width * panel};
  }

  // A key that is not finite becomes zero here, or its weight of 0 would carry NaN into the queries that it is hidden
  // from. Those that see it get NaN through their scores.
  void pack_by_key(const Scalar* rows, Span columns) {
    for (Index column = columns.first; column < columns.last; ++column, rows += p_.head_dim) {
      const bool finite = is_finite(sum_of_row(rows, p_.head_dim));
      all_finite_ = all_finite_ && finite;
      for (Index i = 0; i < p_.head_dim; i += panel) {
        Scalar* const to = k_by_key_ + i * columns_ + column * panel;
        std::fill_n(to, panel, Scalar{0});
        if (finite) convert_row<Scalar>(rows + i, min_of(panel, p_.head_dim - i), to);
      }
    }
  }

  const Problem& p_;
  Index columns_;
  Scalar* k_to_score_;  // by channel, or plain rows where the forward pass streamed them
  Scalar *v_by_channel_, *k_by_key_;
  bool all_finite_ = true;
};

/// The gradient of a head's keys or values, by channel. A null `data` means that it is not wanted.
template <class Scalar>
struct KeyGradient {
  static constexpr Index panel = panel_width<Scalar>;

  Scalar* data;
  Index width;

  /// Adds a^T b, from a^T, [width, rows], and b, [rows, columns] `stride` apart. The columns are whole panels.
  void add(const Scalar* a_transposed, Index rows, const Scalar* b, Index stride, Span columns) const {
    for (Index column = columns.first; column < columns.last; column += panel, b += panel) {
      for (Index i = 0; i < width; i += strip_rows) {
        multiply<Scalar, Scalar>({min_of(strip_rows, width - i), a_transposed + i * rows, rows,
                                  data + column * width + i * panel, panel, keep_all<Scalar>.data()},
                                 {b, rows, panel, stride, panel});
      }
    }
  }

  /// Writes the head of `to`, with zeros for keys that are not needed. `finish(rows, first key)` may change some keys'
  /// rows first. `stage` holds a panel.
  template <class Finish>
  void store(const Operand<Scalar>& to, KvHead head, Span needed, Scalar* stage, const Finish& finish) const {
    std::fill_n(stage, width, Scalar{0});
    for (Index key = 0; key < to.extents[2]; ++key) {
      if (key < needed.first || key >= needed.last) to.store(head.batch, head.head, key, stage);
    }
    for (Index column = 0; column < needed.size(); column += panel) {
      const Span keys = needed.piece(column / panel, panel);
      transpose(data + column * width, panel, width, panel, stage, width);
      finish(View<Scalar, 3>(stage, {1, keys.size(), width}), keys.first);
      for (Index i = 0; i < keys.size(); ++i) to.store(head.batch, head.head, keys.first + i, stage + i * width);
    }
  }
};

}  // namespace POSENC_ISA
}  // namespace posenc::detail
