// attention: the encoding, the softmax and both products in one pass over tiles, in memory linear in the length.
//
// This file cuts the work into blocks of queries and gives them to threads. Where it cuts depends on the shapes alone,
// so the result is the same, bit for bit, on any number of threads.
#pragma once

#include <algorithm>
#include <functional>
#include <utility>

#include "../core/hooks.hpp"
#include "../core/memory.hpp"
#include "../core/operand.hpp"
#include "../core/threads.hpp"
#include "packed_keys.hpp"
#include "query_block.hpp"

namespace posenc {
namespace detail {
inline namespace POSENC_ISA {

template <class Scalar>
class FusedAttention {
  using Block = QueryBlock<Scalar>;

 public:
  /// For a problem that has queries. `prepare` is called once all memory has been taken, and before a key is read.
  FusedAttention(const Problem& problem, const Hooks<Scalar>& hooks, const Operand<Scalar>& q,
                 const KeyValues<Scalar>& kv, const Operand<Scalar>& out, std::function<void()> prepare = {})
      : p_(problem),
        hooks_(hooks),
        q_(q),
        out_(out),
        kv_(kv),
        prepare_(std::move(prepare)),
        needed_(problem.needed()),
        team_(problem.team()),
        biases_(problem, hooks, needed_, scratch_) {}

  void run() {
    biases_.fill(team_);
    if (p_.streams_keys()) {
      run_streamed();
    } else {
      run_packed();
    }
  }

 private:
  static constexpr Index block_rows = 192;

  bool wants_weights() const { return is_given(p_.options.attention_weights) && p_.keys > 0; }

  // Only a result that is not finite pays for the wary pass. `pass` takes a SoftmaxStep, and says whether its result is
  // finite.
  template <class Pass>
  void pass_until_sure(Index batch, const Pass& pass) const {
    for (const bool wary : {false, true}) {
      SoftmaxStep<Scalar> step(p_, biases_, batch, wary);
      if (pass(step)) return;
    }
  }

  // One block for each KV head. A task takes one, or, where a token's heads lie together in memory, a bundle of them
  // side by side. Where tasks are few their keys are cut into parts, so that threads have work.
  void run_streamed() {
    constexpr Index least_part = 256, tasks_wanted = 16;
    const Index rows = p_.group() * p_.queries;
    const bool side_by_side = StreamedKeys<Scalar>::heads_lie_together(kv_) && rows * p_.kv_heads <= block_rows;
    const Index bundle = side_by_side ? p_.kv_heads : 1;
    const Index parts =
        std::clamp<Index>(needed_.size() / least_part, 1, divide_up(tasks_wanted, p_.kv_heads / bundle));
    const Index tasks = p_.kv_head_count() / bundle * parts;
    const Team team = team_.at_most(tasks);
    const StreamedKeys<Scalar> keys({p_, hooks_, kv_}, scratch_, team.size(), side_by_side);
    const Index part_size = round_up(divide_up(needed_.size(), parts), keys.tile_size());
    const Slots<Scalar> q(scratch_, team.size() * bundle, rows * p_.head_dim);
    const BlockStates<Scalar> states(p_, scratch_, (parts == 1 ? team.size() : tasks) * bundle, rows);
    if (prepare_) prepare_();

    const auto head_of = [&](Index task, Index member) { return p_.kv_head(task / parts * bundle + member); };
    const auto block_of = [&](Index task, Index member, Index worker) {
      return Block({p_, head_of(task, member), {0, p_.queries}}, q[worker * bundle + member], states,
                   (parts == 1 ? worker : task) * bundle + member);
    };
    const auto finish = [&](Index task, Index member, Index worker) {  // with the task of a head's first part
      const Block block = block_of(task, member, worker);
      for (Index part = 1; part < parts; ++part) block.merge(block_of(task + part, member, worker));
      block.store(out_, biases_);
      if (!wants_weights()) return;
      WeightWriter<Scalar> writer = block.weight_writer(hooks_, q_, biases_);
      for (Span now = keys.first_tile(needed_); !now.empty(); now = keys.first_tile({now.last, needed_.last})) {
        writer.see(keys.tile(head_of(task, member), now, {}, worker));
      }
    };

    team.run(tasks, [&](Index task, Index worker) {
      const Span part = needed_.piece(task % parts, part_size);
      pass_until_sure(head_of(task, 0).batch, [&](SoftmaxStep<Scalar>& step) {
        for (Index m = 0; m < bundle; ++m) block_of(task, m, worker).start(hooks_, q_);
        for (Span now = keys.first_tile(part); !now.empty();) {
          const Span next = keys.first_tile({now.last, part.last});
          for (Index m = 0; m < bundle; ++m) {
            block_of(task, m, worker).see(keys.tile(head_of(task, m), now, next, worker), step);
          }
          now = next;
        }
        bool finite = true;
        for (Index m = 0; m < bundle; ++m) finite = finite && block_of(task, m, worker).has_finite_values();
        return finite;
      });
      for (Index m = 0; parts == 1 && m < bundle; ++m) finish(task, m, worker);
    });
    if (parts == 1) return;
    team.at_most(wants_weights() ? tasks : 1).run(p_.kv_head_count(), [&](Index head, Index worker) {
      finish(head / bundle * parts, head % bundle, worker);
    });
  }

  // A few KV heads at a time are packed and then used, so that they stay in cache and the memory is reused.
  void run_packed() {
    const Index block_queries = min_of(round_up(divide_up(block_rows, p_.group()), strip_rows), p_.queries);
    const Index blocks = divide_up(p_.queries, block_queries), rows = p_.group() * block_queries;
    const Index ahead = heads_packed_ahead(blocks), wave = ahead > 0 ? ahead : p_.kv_head_count();
    const Team team = team_.at_most(wave * blocks);
    const PackedKeys<Scalar> keys({p_, hooks_, kv_}, scratch_, team.size(), needed_, ahead);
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
        const QueryRows queries{p_, p_.kv_head(first + task % heads),
                                Span{0, p_.queries}.piece(blocks - 1 - task / heads, block_queries)};
        attend_packed(keys, queries, Block(queries, q[worker], states, worker), worker);
      });
    }
  }

  // 0 where each block packs its own tiles, which gives the same bits. Few queries must not unpack a large cache.
  Index heads_packed_ahead(Index blocks) const {
    constexpr Index least_budget = 16 << 20, many_blocks = 8;
    if (blocks == 1) return 0;
    const Index head_bytes =
        (needed_.size() + PackedKeys<Scalar>::tile_size(p_)) * PackedKeys<Scalar>::bytes_per_key(p_);
    const Index affordable = max_of(least_budget, 2 * p_.query_elements() * Index{sizeof(Scalar)}) / head_bytes;
    const Index wanted = p_.heads_per_wave(team_, blocks, head_bytes);
    const Index least = min_of(divide_up(team_.size(), blocks), wanted);  // that give each thread a task
    return affordable < least && blocks < many_blocks ? 0 : std::clamp(affordable, least, wanted);
  }

  // Tiles go back from the queries' own, then on from it. The heaviest keys tend to be near, and once they are seen
  // the bounds can rule out far tiles.
  void attend_packed(const PackedKeys<Scalar>& keys, const QueryRows& rows, const Block& block, Index worker) const {
    const Span reach = p_.reach(rows.queries);
    const auto each_tile = [&](const auto& see) {
      if (reach.empty()) return;
      const Index size = keys.tile_size(), first = reach.first / size, last = divide_up(reach.last, size);
      const Index nearest = std::clamp((p_.query_offset + rows.queries.last - 1) / size, first, last - 1);
      for (Index i = 0; i < last - first; ++i) {
        see(keys.tile(rows.kv_head, nearest - i >= first ? nearest - i : first + i, worker));
      }
    };
    pass_until_sure(rows.kv_head.batch, [&](SoftmaxStep<Scalar>& step) {
      block.start(hooks_, q_);
      each_tile([&](const KeyTile<Scalar>& tile) { block.see(tile, step); });
      return block.has_finite_values();
    });
    block.store(out_, biases_);
    if (!wants_weights()) return;
    WeightWriter<Scalar> writer = block.weight_writer(hooks_, q_, biases_);
    each_tile([&](const KeyTile<Scalar>& tile) { writer.see(tile); });
  }

  const Problem& p_;
  const Hooks<Scalar>& hooks_;
  const Operand<Scalar>&q_, &out_;
  const KeyValues<Scalar>& kv_;
  std::function<void()> prepare_;
  Span needed_;  // the keys that any query can reach
  Team team_;
  Scratch scratch_;
  BiasTable<Scalar> biases_;
};

template <class Scalar>
void attend(const Check& check, const Hooks<Scalar>& hooks, const Operand<Scalar>& q, const KeyValues<Scalar>& kv,
            const Operand<Scalar>& out, const AttentionOptions& options) {
  const Problem problem(check, hooks, q, kv.k, kv.v, out, options);
  if (problem.has_queries()) FusedAttention<Scalar>(problem, hooks, q, kv, out).run();
}

}  // namespace POSENC_ISA
}  // namespace detail

inline namespace POSENC_ISA {

/// out = softmax(scale x encode(q) encode(k)^T + bias) v. It leaves q and k as they are, and does not add embeddings:
/// a stack would add them once per layer. Each tensor has its own element type. See AttentionOptions for the shapes.
template <PositionalEncoding E, detail::TensorLike Q, detail::TensorLike K, detail::TensorLike V,
          detail::TensorLike Out>
void attention(const E& encoding, const Q& q, const K& k, const V& v, Out&& out, const AttentionOptions& options = {}) {
  using Scalar = typename E::Scalar;
  detail::attend(detail::Check("attention"), detail::hooks_of(encoding),
                 detail::Operand<Scalar>(detail::input_view<4>(q)),
                 detail::KeyValues<Scalar>(detail::input_view<4>(k), detail::input_view<4>(v)),
                 detail::Operand<Scalar>(detail::output_view<4>(out)), options);
}

}  // namespace POSENC_ISA
}  // namespace posenc
