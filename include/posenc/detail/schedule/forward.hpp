// The forward pass: blocks of queries, which go to threads as tasks, and meet their keys a tile at a time.
//
//   few queries (decoding)    for each KV head, or each split of its keys:  tiles read where they lie; merge the splits
//   many queries (prefill)    for each wave of KV heads:  pack their tiles;  for each block of queries, each tile
//
// Where the work is cut depends on the shapes alone, so the result has the same bits on any number of threads.
#pragma once

#include "choices.hpp"
#include "query_block.hpp"

namespace posenc::detail {

template <class Scalar>
class FusedAttention {
  using Block = QueryBlock<Scalar>;
  using UseTile = Callback<void(KeyTile<Scalar>&)>;

 public:
  /// `prepare`, if given, is called once all memory has been taken, and before a key is read.
  POSENC_NOINLINE static void run(const AttentionCall<Scalar>& call, Callback<void()> prepare = {}) {
    if (!call.has_queries()) return prepare ? prepare() : void();
    FusedAttention pass(call, prepare);
    pass.biases_.fill(pass.team_);
    streams_keys(call) ? pass.run_streamed() : pass.run_packed();
  }

 private:
  static constexpr Index block_rows = 192;

  FusedAttention(const AttentionCall<Scalar>& call, Callback<void()> prepare)
      : p_(call), prepare_(prepare), needed_(call.needed()), team_(team_for(call)), biases_(call, scratch_) {}

  // Only a result that is not finite pays for the NaN-safe pass. `pass` says whether its result is finite.
  POSENC_NOINLINE void until_finite(Index batch, Callback<bool(SoftmaxStep<Scalar>&)> pass) const {
    for (int nan_safe = 0; nan_safe <= 1; ++nan_safe) {
      SoftmaxStep<Scalar> step(p_, biases_, batch, nan_safe == 1);
      if (pass(step)) return;
    }
  }

  // One block for each KV head. A task takes one, or, where a token's heads lie together in memory, all of them side by
  // side. Where tasks are few their keys are split, so that threads have work.
  void run_streamed() {
    constexpr Index least_split = 256, tasks_wanted = 16;
    const Index rows = p_.group() * p_.queries;
    const bool side_by_side =
        StreamedKeys<Scalar>::heads_lie_together(p_.source.memory) && rows * p_.kv_heads <= block_rows;
    const Index heads = side_by_side ? p_.kv_heads : 1;  // of one task
    const Index splits =
        std::clamp<Index>(needed_.size() / least_split, 1, divide_up(tasks_wanted, p_.kv_heads / heads));
    const Index tasks = p_.kv_head_count() / heads * splits;
    const Team team = team_.at_most(tasks);
    const StreamedKeys<Scalar> keys(p_, scratch_, team.size(), side_by_side);
    const Index split_size = align_up(divide_up(needed_.size(), splits), keys.tile_size());
    const Slots<Scalar> q(scratch_, team.size() * heads, rows * p_.head_dim);
    const BlockStates<Scalar> states(p_, scratch_, (splits == 1 ? team.size() : tasks) * heads, rows);
    if (prepare_) prepare_();

    const auto block_of = [&](KvHead head, Index task, Index worker) {
      const Index member = side_by_side ? head.head : 0;
      return Block({p_, head, {0, p_.queries}}, q[worker * heads + member], states,
                   (splits == 1 ? worker : task) * heads + member);
    };
    const auto finish = [&](Index index, Index worker) {
      const KvHead head = p_.kv_head(index);
      const Index task = index / heads * splits;
      const Block block = block_of(head, task, worker);
      for (Index split = 1; split < splits; ++split) block.merge(block_of(head, task + split, worker));
      block.store(biases_, [&](UseTile use) {
        for (Span now = keys.first_tile(head, needed_); !now.empty();
             now = keys.first_tile(head, {now.last, needed_.last})) {
          KeyTile<Scalar> tile = keys.tile(head, now, {}, worker);
          use(tile);
        }
      });
    };
    const Team::Work finish_head = finish;

    team.run(tasks, [&](Index task, Index worker) {
      const Span split = needed_.piece(task % splits, split_size);
      const KvHead first = p_.kv_head(task / splits * heads);
      const auto head = [&](Index i) { return KvHead{first.batch, first.head + i}; };
      until_finite(first.batch, [&](SoftmaxStep<Scalar>& step) {
        for (Index i = 0; i < heads; ++i) block_of(head(i), task, worker).start();
        for (Span now = keys.first_tile(first, split), next; !now.empty(); now = next) {
          next = keys.first_tile(first, {now.last, split.last});
          for (Index i = 0; i < heads; ++i) {
            KeyTile<Scalar> tile = keys.tile(head(i), now, next, worker);
            block_of(head(i), task, worker).attend(tile, step);
          }
        }
        bool finite = true;
        for (Index i = 0; i < heads && finite; ++i) finite = block_of(head(i), task, worker).is_result_finite();
        return finite;
      });
      for (Index i = 0; splits == 1 && i < heads; ++i) finish_head(task * heads + i, worker);
    });
    if (splits > 1)
      team.at_most(is_given(p_.options.attention_weights) ? tasks : 1).run(p_.kv_head_count(), finish_head);
  }

  // A few KV heads at a time are packed and then used, so that they stay in cache and the memory is reused.
  void run_packed() {
    const Index block_queries = QueryRows<Scalar>::per_block(p_, block_rows);
    const Index blocks = divide_up(p_.queries, block_queries), rows = p_.group() * block_queries;
    const Index ahead = heads_packed_ahead(blocks), wave = ahead > 0 ? ahead : p_.kv_head_count();
    const Team team = team_.at_most(wave * blocks);
    const PackedKeys<Scalar> keys(p_, scratch_, team.size(), ahead);
    const Slots<Scalar> q(scratch_, team.size(), rows * p_.head_dim);
    const BlockStates<Scalar> states(p_, scratch_, team.size(), rows);
    if (prepare_) prepare_();

    for (Index first = 0; first < p_.kv_head_count(); first += wave) {
      const Index heads = min_of(wave, p_.kv_head_count() - first);
      team.run(ahead > 0 ? heads * keys.tiles() : 0, [&](Index task, Index worker) {
        keys.pack(p_.kv_head(first + task / keys.tiles()), task % keys.tiles(), worker);
      });
      // Under a causal mask the last queries are the most work, so they go first and the threads end together.
      team.run(heads * blocks, [&](Index task, Index worker) {
        const QueryRows<Scalar> queries{p_, p_.kv_head(first + task % heads),
                                        Span{0, p_.queries}.piece(blocks - 1 - task / heads, block_queries)};
        attend_packed(keys, queries, Block(queries, q[worker], states, worker), worker);
      });
    }
  }

  // 0 where each block packs its own tiles, which gives the same bits. Few queries must not unpack a large cache.
  Index heads_packed_ahead(Index blocks) const {
    constexpr Index least_budget = 16 << 20, many_blocks = 8;
    if (blocks == 1) return 0;
    const Index head_bytes = (needed_.size() + PackedKeys<Scalar>::tile_size(p_)) *
                             PackedKeys<Scalar>::scalars_per_key(p_) * Index{sizeof(Scalar)};
    const Index affordable = max_of(least_budget, 2 * p_.query_elements() * Index{sizeof(Scalar)}) / head_bytes;
    const Index wanted = heads_per_wave(p_, team_, blocks, head_bytes);
    const Index least = min_of(divide_up(team_.size(), blocks), wanted);  // that give each thread a task
    return affordable < least && blocks < many_blocks ? 0 : std::clamp(affordable, least, wanted);
  }

  // Tiles go back from the queries' own, then on from it. The heaviest keys tend to be near, and once they are seen
  // the bounds can rule out far tiles.
  void attend_packed(const PackedKeys<Scalar>& keys, const QueryRows<Scalar>& rows, const Block& block,
                     Index worker) const {
    const Span range = p_.visible.range(rows.queries);
    const auto each_tile = [&](UseTile use) {
      if (range.empty()) return;
      const Index size = keys.tile_size(), first = range.first / size, last = divide_up(range.last, size);
      const Index nearest = std::clamp((p_.query_offset + rows.queries.last - 1) / size, first, last - 1);
      for (Index i = 0; i < last - first; ++i) {
        KeyTile<Scalar> tile = keys.tile(rows.kv_head, nearest - i >= first ? nearest - i : first + i, worker);
        use(tile);
      }
    };
    until_finite(rows.kv_head.batch, [&](SoftmaxStep<Scalar>& step) {
      block.start();
      each_tile([&](KeyTile<Scalar>& tile) { block.attend(tile, step); });
      return block.is_result_finite();
    });
    block.store(biases_, each_tile);
  }

  const AttentionCall<Scalar>& p_;
  Callback<void()> prepare_;
  Span needed_;
  Team team_;
  Scratch scratch_;
  BiasTable<Scalar> biases_;
};

template <class Scalar>
void run_attention(const Check& check, const Hooks<Scalar>& hooks, const Operand<Scalar>& q,
                   const KeyValues<Scalar>& kv, const Operand<Scalar>& out, const AttentionOptions& options) {
  FusedAttention<Scalar>::run({check, hooks, q, kv, out, options});
}

POSENC_COMPILED_FUNCTION(run_attention);

}  // namespace posenc::detail
