// PagedTiles: tiles that span pages. The products then go by a table of the rows' offsets and sum in the same order as
// ever, so pages of any size give the bits of a dense tensor.
//
// The processor cannot guess the next page, so all depends on reading ahead. Tiles are fetched in the order of their
// use: each of a task's heads in turn, and then the next keys.
#pragma once

#include "key_tiles.hpp"

namespace posenc::detail {

/// One worker's. It takes no memory for a call that has no pages.
template <class Scalar>
class PagedTiles {
 public:
  /// As for StreamedKeys.
  PagedTiles(const AttentionCall<Scalar>& call, Scratch& scratch, Index heads, bool side_by_side)
      : p_(call),
        heads_in_turn_(side_by_side ? 1 : heads),
        side_by_side_(side_by_side),
        offsets_(scratch, call.source.is_paged() ? 2 : 0, table_size + most_tile_keys) {}

  KeyTile<Scalar> tile(Index head, Span keys, Span next) {
    const KeyValues<Scalar>& kv = p_.source.memory;
    if (next.empty() || next.first != keys.last) next = {keys.last, keys.last};  // the table has no gaps
    if (keys.first < located_.first || next.last > located_.last) {
      located_ = Span{keys.first, p_.keys}.piece(0, table_size);
      p_.source.locate(located_, kv.k, offsets_[0]);
      p_.source.locate(located_, kv.v, offsets_[1]);
    }
    const Turn now{head, keys}, soon = after(now, next);

    const auto place = [this](Index side, const Turn& turn) {
      return offsets_[side] + (turn.keys.first - located_.first);
    };
    const auto own = [&](Product<Scalar> product, const Region& x, Index side) {
      return TileOperand<Scalar>{product, {x.row(0, head, 0), 0, x.width(), 0, 0, nullptr, place(side, now)}, 0};
    };
    const auto ahead = [&](const Region& x, Index side) -> ReadAhead::Rows {
      const Index bytes = x.width() * x.element_size;
      if (!side_by_side_) return {x.row(0, soon.head, 0), soon.keys.size(), bytes, 0, place(side, soon)};
      Index* const share = offsets_[side] + table_size;  // of all heads' rows, in the order of memory
      const Index* token = place(side, soon) + head * soon.keys.size() / p_.kv_heads;
      for (Index i = 0, other = head * soon.keys.size() % p_.kv_heads; i < soon.keys.size(); ++i) {
        share[i] = *token + other * x.strides[1];
        if (++other == p_.kv_heads) other = 0, ++token;
      }
      return {x.data, soon.keys.size(), bytes, 0, share};
    };
    return {keys, own(kv.k.dot, kv.k, 0), own(kv.v.multiply, kv.v, 1), {}, {ahead(kv.k, 0), ahead(kv.v, 1)}};
  }

 private:
  static constexpr Index table_size = 1024;

  struct Turn {
    Index head;
    Span keys;
  };

  Turn after(const Turn& turn, Span next) const {
    const bool is_last = heads_in_turn_ == 1 || (turn.head + 1) % heads_in_turn_ == 0;
    return is_last ? Turn{turn.head + 1 - heads_in_turn_, next} : Turn{turn.head + 1, turn.keys};
  }

  const AttentionCall<Scalar>& p_;
  Index heads_in_turn_;
  bool side_by_side_;
  Slots<Index> offsets_;  // in k and in v
  Span located_;          // the keys that they hold
};

}  // namespace posenc::detail
