// attention: the encoding, the softmax and both products in one pass over tiles, in memory linear in the length.
//
// This file cuts the work into blocks of queries and gives them to threads. Where it cuts depends on the shapes alone,
// so the result is the same, bit for bit, on any number of threads.
#pragma once

#include <algorithm>

#include "../core/hooks.hpp"
#include "../core/memory.hpp"
#include "../core/operand.hpp"
#include "../core/threads.hpp"
#include "query_block.hpp"
#include "weight_writer.hpp"

namespace posenc {
namespace detail {
inline namespace POSENC_ISA {

template <class Scalar>
class FusedAttention {
  using Block = QueryBlock<Scalar>;

 public:
  /// For a problem that has queries.
  FusedAttention(const Problem& problem, const Hooks<Scalar>& hooks, const Operand<Scalar>& q,
                 const KeyValues<Scalar>& kv, const Operand<Scalar>& out)
      : p_(problem),
        hooks_(hooks),
        q_(q),
        out_(out),
        kv_(kv),
        needed_(problem.needed()),
        team_(problem.team()),
        biases_(problem, hooks, needed_, scratch_) {}

  void run() {
    biases_.fill(team_);
    if (p_.queries == 1 || p_.group() * p_.queries <= most_streaming_rows) {
      run_streamed();
    } else {
      run_packed();
    }
    if (is_given(p_.options.attention_weights)) WeightWriter<Scalar>(p_, hooks_, kv_, biases_).run(q_, team_, scratch_);
  }

 private:
  static constexpr Index most_streaming_rows = 64;  // more rows repay the packing of their keys
  static constexpr Index block_rows = 192;

  // Hidden keys seldom hold NaN, so only a result that is not finite pays for the pass that steps round them.
  // `pass` takes a SoftmaxStep, and says whether its result is finite.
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
    const StreamedKeys<Scalar> keys({p_, hooks_, kv_}, scratch_, team_.size(), side_by_side);
    const Index bundle = side_by_side ? p_.kv_heads : 1;
    const Index parts =
        std::clamp<Index>(needed_.size() / least_part, 1, divide_up(tasks_wanted, p_.kv_heads / bundle));
    const Index part_size = round_up(divide_up(needed_.size(), parts), keys.tile_size());
    const Index tasks = p_.kv_head_count() / bundle * parts;
    const Slots<Scalar> q(scratch_, team_.size() * bundle, rows * p_.head_dim);
    const Index states = (parts == 1 ? team_.size() : tasks) * bundle;
    const Slots<Row<Scalar>> row_states(scratch_, states, rows);
    const Slots<Scalar> sums(scratch_, states, rows * Block::out_stride(p_));
    const auto head_of = [&](Index task, Index member) { return p_.kv_head(task / parts * bundle + member); };
    const auto block_of = [&](Index task, Index member, Index worker) {
      const Index state = (parts == 1 ? worker : task) * bundle + member;
      return Block(p_, head_of(task, member), {0, p_.queries},
                   {q[worker * bundle + member], row_states[state], sums[state]});
    };

    team_.run(tasks, [&](Index task, Index worker) {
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
      for (Index m = 0; parts == 1 && m < bundle; ++m) block_of(task, m, worker).store(out_);
    });
    for (Index head = 0; parts > 1 && head < p_.kv_head_count(); ++head) {
      const auto part = [&](Index index) { return block_of(head / bundle * parts + index, head % bundle, 0); };
      for (Index index = 1; index < parts; ++index) part(0).merge(part(index));
      part(0).store(out_);
    }
  }

  // A few KV heads at a time are packed and then used, so that they stay in cache and the memory is reused.
  void run_packed() {
    const Index block_queries = min_of(round_up(divide_up(block_rows, p_.group()), strip_rows), p_.queries);
    const Index blocks = divide_up(p_.queries, block_queries), rows = p_.group() * block_queries;
    const Index head_bytes =
        (needed_.size() + PackedKeys<Scalar>::tile_size(p_)) * PackedKeys<Scalar>::bytes_per_key(p_);
    const Index wave = p_.heads_per_wave(team_, blocks, head_bytes);
    const PackedKeys<Scalar> keys({p_, hooks_, kv_}, scratch_, team_.size(), needed_, wave);
    const Slots<Scalar> q(scratch_, team_.size(), rows * p_.head_dim);
    const Slots<Row<Scalar>> row_states(scratch_, team_.size(), rows);
    const Slots<Scalar> sums(scratch_, team_.size(), rows * Block::out_stride(p_));

    for (Index first = 0; first < p_.kv_head_count(); first += wave) {
      const Index heads = min_of(wave, p_.kv_head_count() - first);
      team_.run(heads * keys.tiles(), [&](Index task, Index worker) {
        keys.pack(p_.kv_head(first + task / keys.tiles()), task % keys.tiles(), worker);
      });
      // Under a causal mask the last queries are the most work, so they go first and the threads end together.
      team_.run(heads * blocks, [&](Index task, Index worker) {
        const Span queries = Span{0, p_.queries}.piece(blocks - 1 - task / heads, block_queries);
        attend_packed(keys, p_.kv_head(first + task % heads), queries, {q[worker], row_states[worker], sums[worker]});
      });
    }
  }

  // Tiles go back from the queries' own, then on from it. The heaviest keys tend to be near, and once they are seen
  // the bounds can rule out far tiles.
  void attend_packed(const PackedKeys<Scalar>& keys, KvHead head, Span queries,
                     const typename Block::Memory& memory) const {
    const Block block(p_, head, queries, memory);
    const Span reach = p_.reach(queries);
    pass_until_sure(head.batch, [&](SoftmaxStep<Scalar>& step) {
      block.start(hooks_, q_);
      if (reach.empty()) return true;
      const Index size = keys.tile_size(), first = reach.first / size, last = divide_up(reach.last, size);
      const Index nearest = std::clamp((p_.query_offset + queries.last - 1) / size, first, last - 1);
      for (Index tile = nearest; tile >= first; --tile) block.see(keys.tile(head, tile), step);
      for (Index tile = nearest + 1; tile < last; ++tile) block.see(keys.tile(head, tile), step);
      return block.has_finite_values();
    });
    block.store(out_);
  }

  const Problem& p_;
  const Hooks<Scalar>& hooks_;
  const Operand<Scalar>&q_, &out_;
  const KeyValues<Scalar>& kv_;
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
