// DecodePass: the forward pass for few queries, as in decoding, with one block for each KV head.
//
// A task takes one KV head, or several whose keys lie close together in memory. Their keys are cut into splits, by the
// shapes alone, whose results are merged in order. Where threads lack work, each split is a task of its own.
#pragma once

#include "choices.hpp"
#include "panel_softmax.hpp"
#include "streamed_keys.hpp"

namespace posenc::detail {

/// The tasks of a batch, or of one sequence.
template <class Scalar>
class DecodePass {
  using Block = QueryBlock<Scalar>;

 public:
  /// For blocks whose queries fill the lanes.
  struct Panels {
    QueryPanels<Scalar> of_heads;
    PanelSoftmax<Scalar> step;
  };

  /// What a task needs only while it runs.
  struct Workspace {
    StreamedKeys<Scalar> keys;
    Slots<Scalar> q;
    BlockStates<Scalar> states;  // of each head: the splits so far, and the current one
    std::optional<Panels> panels;
  };

  /// For a call that has queries. It takes the memory that outlasts a task, and writes none yet. The threads want
  /// `least_tasks` of it. Neither that nor `may_tabulate`, which is for the bias, changes a bit.
  POSENC_NOINLINE DecodePass(const AttentionCall<Scalar>& call, Index least_tasks, bool may_tabulate, Scratch& scratch)
      : p_(call),
        rows_(call.group() * call.queries),
        side_by_side_(heads_lie_together(call.source.memory) && rows_ * call.kv_heads <= Block::full_rows),
        splits_(count_splits()),
        heads_(count_heads(least_tasks)),
        shares_splits_(splits_ > 1 && call.kv_head_count() / heads_ < least_tasks),
        biases_(call, scratch, may_tabulate),
        shared_states_(call, scratch, unfinished() * splits_, rows_) {}

  POSENC_NOINLINE Workspace workspace(Scratch& scratch) const {
    Workspace own{{p_, scratch, heads_, side_by_side_},
                  {scratch, heads_, rows_ * QueryRows<Scalar>::room(p_)},
                  {p_, scratch, shares_splits_ ? 0 : heads_ * min_of<Index>(splits_, 2), rows_},
                  {}};
    if (!scores_by_dot(p_)) own.panels.emplace(Panels{{p_, scratch, heads_, rows_}, {p_, biases_, scratch}});
    return own;
  }

  const BiasTable<Scalar>& biases() const { return biases_; }
  Index tasks() const { return p_.kv_head_count() / heads_ * (shares_splits_ ? splits_ : 1); }

  /// The KV heads that have yet to be finished once all tasks have run.
  Index unfinished() const { return shares_splits_ ? p_.kv_head_count() : 0; }

  void run(Index task, Workspace& own) const {
    if (shares_splits_) return attend(p_.kv_head(task / splits_ * heads_), task % splits_, own);
    for (Index split = 0; split < splits_; ++split) attend(p_.kv_head(task * heads_), split, own);
  }

  void finish(Index index, Workspace& own) const {
    for (Index split = 1; split < splits_; ++split) gather(p_.kv_head(index), split, own);
  }

 private:
  Index count_splits() const {
    constexpr Index least_split = 256, tasks_wanted = 16;
    return std::clamp<Index>(p_.needed().size() / least_split, 1,
                             divide_up(tasks_wanted, side_by_side_ ? 1 : p_.kv_heads));
  }

  // A page holds all heads, so it is read best in one go.
  Index count_heads(Index least_tasks) const {
    if (side_by_side_) return p_.kv_heads;
    Index heads = p_.source.is_paged() ? min_of(p_.kv_heads, Block::full_rows / rows_) : 1;
    while (heads > 1 && (p_.kv_heads % heads != 0 || p_.kv_heads / heads * splits_ < least_tasks)) --heads;
    return max_of<Index>(heads, 1);
  }

  /// One split of a task's heads, from the `first`, which it also gathers unless splits are tasks of their own. Only a
  /// row whose result is not finite pays for the NaN-safe pass, which rounds differently.
  POSENC_NOINLINE void attend(KvHead first, Index split, Workspace& own) const {
    const auto block = [&](Index i) { return block_of({first.batch, first.head + i}, i, split, own); };
    const auto by_rows = [&](Span members, bool nan_safe) {
      SoftmaxStep<Scalar> step(p_, biases_, first.batch, nan_safe);
      each_tile(first, members, split, own,
                [&](Index i, KeyTile<Scalar>& tile) { block(i).attend(for_rows(tile, own), step); });
    };
    for (Index i = 0; i < heads_; ++i) own.panels ? own.panels->of_heads.start(block(i), i) : block(i).start();
    if (own.panels) {
      each_tile(first, {0, heads_}, split, own, [&](Index i, KeyTile<Scalar>& tile) {
        own.panels->step.run(own.panels->of_heads.of(block(i), i), first.batch, tile, tile.ahead);
      });
    } else {
      by_rows({0, heads_}, false);
    }
    for (Index i = 0; i < heads_; ++i) {
      if (own.panels && splits_ == 1 && own.panels->of_heads.store(block(i), i)) continue;
      if (own.panels) own.panels->of_heads.hand_over(block(i), i);
      if (block(i).restart_spoilt_rows()) by_rows({i, i + 1}, true);
      if (!shares_splits_) gather({first.batch, first.head + i}, split, own);
    }
  }

  /// Some members of a task take each tile of a split in turn.
  POSENC_NOINLINE void each_tile(KvHead first, Span members, Index split, Workspace& own,
                                 Callback<void(Index member, KeyTile<Scalar>&)> use) const {
    const Span needed = p_.needed(first.batch, {0, p_.queries});
    const Span keys = needed.piece(split, align_up(divide_up(needed.size(), splits_), own.keys.tile_size()));
    for (Span now = own.keys.first_tile(first, keys), next; !now.empty(); now = next.within(keys)) {
      next = own.keys.first_tile(first, {now.last, keys.last});
      const auto [then, fetched] = next.empty() ? after(first, {keys.last, needed.last}, own) : std::pair(first, next);
      for (Index i = members.first; i < members.last; ++i) {
        KeyTile<Scalar> tile = own.keys.tile({first.batch, first.head + i}, now, {then.batch, then.head + i}, fetched);
        use(i, tile);
      }
    }
  }

  /// The tile that a thread is likely to need after a split: of the `rest` of these heads' keys, or of the next heads.
  std::pair<KvHead, Span> after(KvHead first, Span rest, const Workspace& own) const {
    const Index next = first.batch * p_.kv_heads + first.head + heads_;
    const bool is_large = p_.kv_head_count() * p_.needed().size() > (1 << 20) / own.keys.key_bytes();  // for a cache
    if (rest.empty() && is_large && next < p_.kv_head_count() && !p_.source.is_paged())
      first = p_.kv_head(next), rest = p_.needed();
    return {first, own.keys.first_tile(first, rest)};
  }

  /// Merges a split into those before it, and after the last one stores the result.
  POSENC_NOINLINE void gather(KvHead head, Index split, Workspace& own) const {
    const Block all = block_of(head, head.head % heads_, 0, own);
    if (split > 0) all.merge(block_of(head, head.head % heads_, split, own));
    if (split < splits_ - 1) return;
    all.store(biases_, [&](typename Block::UseTile use) {
      const Span needed = p_.needed();
      for (Span now = own.keys.first_tile(head, needed); !now.empty();
           now = own.keys.first_tile(head, {now.last, needed.last})) {
        KeyTile<Scalar> tile = own.keys.tile(head, now, head, {});
        use(for_rows(tile, own));
      }
    });
  }

  static KeyTile<Scalar>& for_rows(KeyTile<Scalar>& tile, const Workspace& own) {
    return own.panels ? own.panels->step.for_rows(tile) : tile;
  }

  /// The head is that `member` of its task.
  Block block_of(KvHead head, Index member, Index split, const Workspace& own) const {
    const QueryRows<Scalar> queries{p_, head, {0, p_.queries}};
    if (!shares_splits_) return {queries, own.q[member], own.states, (split > 0 ? heads_ : 0) + member};
    return {queries, own.q[member], shared_states_, (head.batch * p_.kv_heads + head.head) * splits_ + split};
  }

  const AttentionCall<Scalar>& p_;
  Index rows_;  // of a block
  bool side_by_side_;
  Index splits_;
  Index heads_;  // of a task
  bool shares_splits_;
  BiasTable<Scalar> biases_;
  BlockStates<Scalar> shared_states_;
};

}  // namespace posenc::detail
