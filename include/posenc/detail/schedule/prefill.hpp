// PrefillPass: the forward pass for many queries. A few KV heads at a time are prepared and then used, so that they
// stay in cache and the memory is reused. A task is one block of queries.
#pragma once

#include <numeric>

#include "choices.hpp"
#include "panel_softmax.hpp"
#include "prepared_keys.hpp"

namespace posenc::detail {

template <class Scalar>
class PrefillPass {
  using Block = QueryBlock<Scalar>;
  using Keys = PreparedKeys<Scalar>;

 public:
  /// For a call that has queries. It takes its memory, and writes none yet.
  POSENC_NOINLINE PrefillPass(const AttentionCall<Scalar>& call, const Threads& threads, Scratch& scratch)
      : p_(call),
        block_queries_(queries_per_block()),
        blocks_(divide_up(call.queries, block_queries_)),
        ahead_(heads_prepared_ahead(team_for(threads, work_of(call)))),
        wave_(ahead_ > 0 ? ahead_ : call.kv_head_count()),
        team_(team_for(threads, work_of(call)).at_most(wave_ * blocks_)),
        biases_(call, scratch),
        keys_(call, scratch, team_.size(), ahead_),
        q_(scratch, team_.size(), call.group() * block_queries_ * QueryRows<Scalar>::room(call)),
        states_(call, scratch, team_.size(), call.group() * block_queries_),
        panels_(call, scratch, team_.size(), call.group() * block_queries_),
        offsets_(scratch, team_.size(), 2 * call.group() * block_queries_),
        steps_(scratch, team_.size(),
               Scratch::bytes_taken_by([this](Scratch& own) { PanelSoftmax<Scalar>(p_, biases_, own); })) {}

  Index threads() const { return team_.size(); }

  void run() const {
    biases_.fill(team_);
    keys_.start();
    for (Index first = 0; first < p_.kv_head_count(); first += wave_) {
      const Index heads = min_of(wave_, p_.kv_head_count() - first);
      team_.run(ahead_ > 0 ? heads * keys_.tiles() : 0, [&](Index task, Index worker) {
        keys_.prepare(p_.kv_head(first + task / keys_.tiles()), task % keys_.tiles(), worker);
      });
      team_.run(heads * blocks_, [&](Index task, Index worker) { attend(first * blocks_ + task, worker); });
    }
  }

 private:
  /// Blocks are of about one size, and fill whole panels unless a group is large. A table of biases is quickest where
  /// each pack is of one head, and more keys are left out where each panel is.
  Index queries_per_block() const {
    const Index pack = kernels<TileKernels<Scalar>>().pack, panel = 3 * pack, group = p_.group();
    Index step = group > 8 ? 1 : panel / std::gcd(panel, group);
    if (p_.hooks.add_bias || p_.hooks.has_tiles()) step = group > 16 ? pack : panel;
    const Index blocks = max_of<Index>((group * p_.queries + Block::full_rows / 2) / Block::full_rows, 1);
    return min_of(round_up(divide_up(p_.queries, blocks), step), p_.queries);
  }

  // 0 where each block prepares its own tiles, which gives the same bits. Few queries must not copy a large cache.
  Index heads_prepared_ahead(const Team& team) const {
    constexpr Index least_budget = 16 << 20, many_blocks = 8;
    if (blocks_ == 1 || !Keys::need_preparing(p_)) return 0;
    const Index head_bytes = (p_.needed().size() + panel_keys) * (p_.head_dim + p_.value_dim) * Index{sizeof(Scalar)};
    const Index affordable = max_of(least_budget, 2 * p_.query_elements() * Index{sizeof(Scalar)}) / head_bytes;
    const Index wanted = heads_per_wave(p_, team, blocks_, head_bytes);
    const Index least = min_of(divide_up(team.size(), blocks_), wanted);  // that give each thread a task
    return affordable < least && blocks_ < many_blocks ? 0 : std::clamp(affordable, least, wanted);
  }

  // As many heads as there are threads take turns, so a thread tends to keep its head's keys in its cache. Under a
  // causal mask the last queries are the most work, so they go first and the threads end together.
  QueryRows<Scalar> block_of(Index task) const {
    const Index in_wave = task % (wave_ * blocks_), together = team_.size() * blocks_, turn = in_wave % together;
    const Span wave = Span{0, p_.kv_head_count()}.piece(task / (wave_ * blocks_), wave_);
    const Span heads = wave.piece(in_wave / together, team_.size());
    const Index last = p_.queries - turn / heads.size() * block_queries_;
    return {p_, p_.kv_head(heads.first + turn % heads.size()), {max_of<Index>(last - block_queries_, 0), last}};
  }

  // Tiles go back from the queries' own, then on from it. The heaviest keys tend to be near, and once they are seen
  // the bounds can rule out far tiles. It gives a key of the tile that follows one, or of the first, or else -1.
  Index next_key(const QueryRows<Scalar>& rows, std::optional<Span> tile) const {
    const Index turn = round_up(max_of<Index>(p_.query_offset + rows.queries.last, 0), panel_keys);
    if (!tile || tile->first < turn) {
      if (const Span rest = rows.reach({0, tile ? tile->first : turn}); !rest.empty()) return rest.last - 1;
    }
    const Span rest = rows.reach({max_of(turn, tile ? tile->last : 0), p_.keys});
    return rest.empty() ? -1 : rest.first;
  }

  /// Calls use(tile, a key of the next one or -1).
  void each_tile(const QueryRows<Scalar>& rows, Index worker, Callback<void(KeyTile<Scalar>&, Index)> use) const {
    for (Index key = next_key(rows, {}); key >= 0;) {
      KeyTile<Scalar> tile = keys_.tile(rows.kv_head, key, worker);
      key = next_key(rows, tile.keys);
      use(tile, key);
    }
  }

  void attend(Index task, Index worker) const {
    const QueryRows<Scalar> rows = block_of(task);
    const Block block(rows, q_[worker], states_, worker);
    Scratch own(steps_[worker]);
    PanelSoftmax<Scalar> step(p_, biases_, own);
    panels_.start(block, worker);
    each_tile(rows, worker, [&](KeyTile<Scalar>& tile, Index next) {
      ReadAhead later;
      if (next >= 0) {
        tile.ahead = keys_.ahead(rows.kv_head, next);
      } else {
        look_past(task, worker, tile.ahead, later);
      }
      tile.ahead.spread_over(rows.count() * tile.keys.size() * p_.head_dim);
      later.spread_over(rows.count() * tile.keys.size() * p_.value_dim);
      step.run(panels_.of(block, worker), rows.kv_head.batch, tile, later);
    });
    if (panels_.store(block, worker)) return;

    panels_.hand_over(block, worker);
    const auto tiles_for_rows = [&](typename Block::UseTile use) {
      each_tile(rows, worker, [&](KeyTile<Scalar>& tile, Index /*next*/) { use(step.for_rows(tile)); });
    };
    if (block.restart_spoilt_rows()) {
      SoftmaxStep<Scalar> nan_safe(p_, biases_, rows.kv_head.batch, true);
      tiles_for_rows([&](KeyTile<Scalar>& tile) { block.attend(tile, nan_safe); });
    }
    block.store(biases_, tiles_for_rows);
  }

  /// A task's last tile fetches what the task will write, and what the worker's likely next one will read first.
  void look_past(Index task, Index worker, ReadAhead& keys, ReadAhead& queries) const {
    const QueryRows<Scalar> own = block_of(task);
    const QueryRows<Scalar> next = block_of(min_of(task + team_.size(), p_.kv_head_count() * blocks_ - 1));
    if (const Index first = next_key(next, {}); first >= 0) keys = keys_.ahead(next.kv_head, first);
    queries = {own.to_fetch(p_.out, offsets_[worker]), next.to_fetch(p_.q, offsets_[worker] + own.count())};
  }

  const AttentionCall<Scalar>& p_;
  Index block_queries_, blocks_;
  Index ahead_, wave_;  // KV heads
  Team team_;
  BiasTable<Scalar> biases_;
  Keys keys_;
  Slots<Scalar> q_;
  BlockStates<Scalar> states_;
  QueryPanels<Scalar> panels_;
  Slots<Index> offsets_;
  Slots<std::byte> steps_;
};

}  // namespace posenc::detail
