// The backward pass of attention: its checks and its tasks.
//
// A task is one KV head, or, where those are few, a part of its queries. Each sums into memory of its own, and the sums
// are joined in the order of the tasks. Those depend on the shapes alone, so any number of threads gives the same bits.
#pragma once

#include "backward_block.hpp"

namespace posenc::detail {

/// The tensors of one call.
template <class Scalar>
struct BackwardTensors {
  Operand<Scalar> q;
  KeyValues<Scalar> kv;
  Operand<Scalar> out, d_out;
  View<Scalar, 4> d_q, d_k, d_v;
};

template <class Scalar>
class AttentionBackward {
 public:
  /// For a call that has queries.
  AttentionBackward(const AttentionCall<Scalar>& call, const Backward<Scalar>& encoding,
                    const BackwardTensors<Scalar>& tensors)
      : p_(call),
        encoding_(encoding),
        t_(tensors),
        d_weights_(encoding.hooks.bias ? encoding.d_weights : View<Scalar, 2>()),
        block_queries_(QueryRows<Scalar>::per_block(call, block_rows)),
        parts_(count_parts()),
        team_(team_for(call).at_most(min_of(p_.kv_head_count() * parts_, affordable(worker_bytes())))),
        at_once_(min_of(parts_, team_.size())),
        wave_(min_of(heads_per_wave(call, team_, at_once_, head_bytes()), affordable(head_bytes()))),
        biases_(call, scratch_),
        keys_(scratch_, team_.size(), BackwardKeys<Scalar>::size(p_)),
        partial_weights_(scratch_, team_.size(), weight_count()),
        bias_sums_(scratch_, team_.size(), weight_count() > 0 ? p_.group() * biases_.distances().size() : 0),
        key_sums_(scratch_, wave_ * slots_per_head(), key_sums()),
        weight_sums_(scratch_, wave_ * slots_per_head(), weight_count()),
        weight_totals_(scratch_.take<double>(weight_count())),
        blocks_(scratch_.take<BackwardBlock<Scalar>>(team_.size())) {
    for (Index worker = 0; worker < team_.size(); ++worker) {
      std::construct_at(blocks_ + worker, p_, biases_, p_.group() * block_queries_, scratch_);
    }
  }

  void run() const {
    biases_.fill(team_);
    std::fill_n(weight_totals_, weight_count(), 0.0);
    for (Index first = 0; first < p_.kv_head_count(); first += wave_) {
      const Index heads = min_of(wave_, p_.kv_head_count() - first);
      for (Index round = 0; round < divide_up(parts_, at_once_); ++round) {
        const Span parts = Span{0, parts_}.piece(round, at_once_);
        team_.run(heads * parts.size(), [&](Index task, Index worker) {
          const Index head = task / parts.size(), part = parts.first + task % parts.size();
          run_task(p_.kv_head(first + head), part, slot_of(head, part), worker);
        });
        team_.run(heads, [&](Index head, Index worker) {
          join(head, parts);
          if (parts.last == parts_) store_keys(p_.kv_head(first + head), slot_of(head, 0), worker);
        });
      }
      for (Index head = 0; head < heads; ++head) add_weights(weight_sums_[slot_of(head, 0)], weight_totals_);
    }
    add_totals(weight_totals_, d_weights_);
  }

 private:
  static constexpr Index block_rows = 96;

  Index blocks() const { return divide_up(p_.queries, block_queries_); }

  // Enough to give threads work. d_k and d_v are summed within parts and then across them, so very many queries get
  // more parts, which keeps both sums short.
  Index count_parts() const {
    constexpr Index least_blocks = 4;  // in a part, to repay the packing of its keys
    constexpr Index tasks_wanted = 16, short_sum = 128;
    const Index window = min_of(p_.options.window.value_or(p_.queries), p_.queries);
    const Index terms = min_of(blocks(), 2 * window / block_queries_);  // the blocks that see one key
    const auto balanced = static_cast<Index>(std::sqrt(static_cast<double>(terms)));
    return max_of(std::clamp<Index>(blocks() / least_blocks, 1, divide_up(tasks_wanted, p_.kv_heads)),
                  min_of(terms / short_sum, balanced));
  }

  // A worker holds a whole head, and so does a slot. So that a large pool does not multiply the memory, the workers get
  // as much as the call's own tensors take, and so does a wave.
  Index affordable(Index bytes) const {
    constexpr Index least_budget = 256 << 20;
    const Index tensors = (p_.query_elements() + p_.key_elements()) * Index{sizeof(Scalar)};
    return max_of<Index>(max_of(least_budget, tensors) / bytes, 1);
  }
  Index worker_bytes() const { return BackwardKeys<Scalar>::size(p_) * Index{sizeof(Scalar)}; }

  // A head's first slot gathers the sums of all its parts, and the others are used again in each round.
  Index slots_per_head() const { return min_of(parts_, at_once_ + 1); }
  Index slot_of(Index head, Index part) const {
    return head * slots_per_head() + (part < at_once_ ? part : 1 + part % at_once_);
  }

  // A slot's key sums are d_k and d_v, in that order.
  Index columns() const { return BackwardKeys<Scalar>::columns(p_); }
  Index key_sums() const { return columns() * (p_.head_dim + p_.value_dim); }
  Index weight_count() const { return WeightSums<Scalar>::size_of(d_weights_); }
  KeyGradient<Scalar> d_k(Index slot) const { return {is_given(t_.d_k) ? key_sums_[slot] : nullptr, p_.head_dim}; }
  KeyGradient<Scalar> d_v(Index slot) const {
    return {is_given(t_.d_v) ? key_sums_[slot] + columns() * p_.head_dim : nullptr, p_.value_dim};
  }

  // Never 0, as a wave's size is divided by it.
  Index head_bytes() const {
    return slots_per_head() * (key_sums() * Index{sizeof(Scalar)} + (weight_count() + 1) * Index{sizeof(double)});
  }

  void run_task(KvHead head, Index part, Index slot, Index worker) const {
    std::fill_n(key_sums_[slot], key_sums(), Scalar{0});
    const BackwardKeys<Scalar> keys(p_, head, keys_[worker]);
    Scorer<Scalar> scorer(p_, biases_, head.batch, !keys.all_finite());
    const WeightSums<Scalar> sums(d_weights_, 1, partial_weights_[worker], weight_sums_[slot]);
    BackwardTask<Scalar> task{keys,
                              scorer,
                              d_k(slot),
                              d_v(slot),
                              {p_, encoding_.hooks, biases_.distances(), head, bias_sums_[worker], sums},
                              is_given(t_.d_q)};
    BackwardBlock<Scalar>& block = blocks_[worker];
    for (Index b = part; b < blocks(); b += parts_) {  // parts take turns, and so share a causal mask evenly
      const QueryRows<Scalar> rows{p_, head, Span{0, p_.queries}.piece(b, block_queries_)};
      block.start(rows, t_.d_out);
      block.run(task, p_.visible.range(rows.queries));
      if (task.wants_q) block.store(rows, encoding_.hooks.queries, Operand<Scalar>(t_.d_q));
    }
    task.d_bias.finish();
  }

  void add_weights(const double* from, double* to) const {
    for (Index i = 0; i < weight_count(); ++i) to[i] += from[i];
  }

  void join(Index head, Span parts) const {
    for (Index part = max_of<Index>(parts.first, 1); part < parts.last; ++part) {
      kernels<RowKernels<Scalar>>().add({key_sums_[slot_of(head, part)], 1, key_sums(), 0}, key_sums_[slot_of(head, 0)],
                                        0);
      add_weights(weight_sums_[slot_of(head, part)], weight_sums_[slot_of(head, 0)]);
    }
  }

  void store_keys(KvHead head, Index slot, Index worker) const {
    const Encode<Scalar> adjoint = p_.options.keys_encoded ? Encode<Scalar>() : encoding_.hooks.keys;
    if (is_given(t_.d_k)) d_k(slot).store(p_, head, adjoint, keys_[worker], Operand<Scalar>(t_.d_k));
    if (is_given(t_.d_v)) d_v(slot).store(p_, head, {}, keys_[worker], Operand<Scalar>(t_.d_v));
  }

  const AttentionCall<Scalar>& p_;
  const Backward<Scalar>& encoding_;
  const BackwardTensors<Scalar>& t_;
  View<Scalar, 2> d_weights_;  // empty unless the bias has weights and their gradient is wanted
  Index block_queries_;
  Index parts_;  // of one head
  Team team_;
  Index at_once_;  // parts in a round
  Index wave_;     // heads at a time
  Scratch scratch_;
  BiasTable<Scalar> biases_;
  Slots<Scalar> keys_, partial_weights_;  // for each worker
  Slots<double> bias_sums_;               // likewise
  Slots<Scalar> key_sums_;                // for each head of a wave, slots_per_head()
  Slots<double> weight_sums_;             // likewise
  double* weight_totals_;
  BackwardBlock<Scalar>* blocks_;
};

template <class Scalar>
void check_gradients(const Check& check, const Backward<Scalar>& encoding, const BackwardTensors<Scalar>& t,
                     const AttentionOptions& options) {
  check(is_given(options.log_sum_exp), "the options must have the log_sum_exp that the forward call wrote, got none");
  check(t.d_out.extents == t.out.extents, "d_out must have out's shape {}, got {}", t.out.extents, t.d_out.extents);
  check_shape(check, "gradients.q", t.d_q, t.q.extents, "that of q");
  check_shape(check, "gradients.k", t.d_k, t.kv.k.extents, "that of k");
  check_shape(check, "gradients.v", t.d_v, t.kv.v.extents, "that of v");
  encoding.check_weights(check, "gradients.weights");
  check_written(check,
                {{"gradients.q", Region(t.d_q)},
                 {"gradients.k", Region(t.d_k)},
                 {"gradients.v", Region(t.d_v)},
                 {"gradients.weights", Region(encoding.d_weights)}},
                {{"q", t.q},
                 {"k", t.kv.k},
                 {"v", t.kv.v},
                 {"out", t.out},
                 {"d_out", t.d_out},
                 {"mask", Region(options.mask)},
                 {"bias", Region(options.bias)},
                 {"log_sum_exp", Region(options.log_sum_exp)}});
}

template <class Scalar>
void run_attention_backward(const Check& check, const Backward<Scalar>& encoding,
                            const BackwardTensors<Scalar>& tensors, const AttentionOptions& options) {
  const AttentionCall<Scalar> call(check, encoding.forward, tensors.q, tensors.kv, tensors.out, options);
  check_gradients(check, encoding, tensors, options);
  if (call.has_queries()) return AttentionBackward<Scalar>(call, encoding, tensors).run();
  for (const View<Scalar, 4>* gradient : {&tensors.d_k, &tensors.d_v}) {
    const Region unseen(*gradient);
    for (Index index = 0; !unseen.empty() && index < call.kv_head_count() * call.keys; ++index) {
      const KvHead head = call.kv_head(index / call.keys);
      std::fill_n(reinterpret_cast<Scalar*>(unseen.row(head.batch, head.head, index % call.keys)), unseen.width(), 0);
    }
  }
}

POSENC_COMPILED_FUNCTION(run_attention_backward);

}  // namespace posenc::detail
