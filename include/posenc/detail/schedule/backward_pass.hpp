// BackwardPass: the tasks of the backward pass, for a batch or for one sequence.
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
  View<Scalar, 1> d_sink_logits;
};

template <class Scalar>
class BackwardPass {
 public:
  /// For a call that has queries. It takes its memory, and writes none yet.
  BackwardPass(const AttentionCall<Scalar>& call, const Backward<Scalar>& encoding,
               const BackwardTensors<Scalar>& tensors, const Threads& threads, Scratch& scratch)
      : p_(call),
        encoding_(encoding),
        t_(tensors),
        d_weights_(bias_gradient(encoding)),
        block_queries_(QueryRows<Scalar>::per_block(call, block_rows)),
        parts_(count_parts()),
        team_(
            team_for(threads, work_of(call)).at_most(min_of(p_.kv_head_count() * parts_, affordable(worker_bytes())))),
        at_once_(min_of(parts_, team_.size())),
        wave_(min_of(heads_per_wave(call, team_, at_once_, head_bytes()), affordable(head_bytes()))),
        biases_(call, scratch),
        keys_(scratch, team_.size(), BackwardKeys<Scalar>::size(p_)),
        partial_weights_(scratch, team_.size(), weight_count()),
        bias_sums_(scratch, team_.size(), weight_count() > 0 ? p_.group() * biases_.distances().size() : 0),
        key_sums_(scratch, wave_ * slots_per_head(), key_sums()),
        weight_sums_(scratch, wave_ * slots_per_head(), weight_count()),
        blocks_(scratch, team_.size(), Scratch::bytes_taken_by([this](Scratch& own) { make_block(own); })) {}

  /// Empty unless the score or tile stage has weights and their gradient is wanted.
  static View<Scalar, 2> bias_gradient(const Backward<Scalar>& encoding) {
    return has(encoding.hooks.learned, Stages::score | Stages::tile) ? encoding.d_weights : View<Scalar, 2>();
  }

  Index threads() const { return team_.size(); }

  /// `weight_totals` gets the gradient of the bias's weights.
  void run(double* weight_totals) const {
    biases_.fill(team_);
    std::fill_n(weight_totals, weight_count(), 0.0);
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
      for (Index head = 0; head < heads; ++head) add_weights(weight_sums_[slot_of(head, 0)], weight_totals);
    }
  }

 private:
  static constexpr Index block_rows = 96;

  BackwardBlock<Scalar> make_block(Scratch& scratch) const {
    return {p_, biases_, p_.group() * block_queries_, scratch};
  }

  Index blocks() const { return divide_up(p_.queries, block_queries_); }

  // Enough to give threads work. d_k and d_v are summed within parts and then across them, so very many queries get
  // more parts, which keeps both sums short.
  Index count_parts() const {
    constexpr Index least_blocks = 4;  // in a part, to repay the packing of its keys
    constexpr Index tasks_wanted = 16, short_sum = 128;
    Index longest = 0;
    for (Index i = 0; i < (p_.visible.has_ranges() ? p_.batch : 1) * p_.queries; ++i) {
      longest = max_of(longest, p_.visible.range(i / p_.queries, i % p_.queries).size());
    }
    const Index side_by_side = max_of<Index>(p_.needed().size() / (2 * longest + 1), 1);  // about so many ranges
    const Index terms = blocks() / side_by_side;                                          // the blocks that see one key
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

  // A slot's key sums are d_k, d_v and the tile stage's part of d_k, in that order.
  Index columns() const { return BackwardKeys<Scalar>::columns(p_); }
  Index key_sums() const { return columns() * (p_.head_dim + p_.value_dim + BackwardKeys<Scalar>::row_width(p_)); }
  Index weight_count() const { return WeightSums<Scalar>::size_of(d_weights_); }
  KeyGradient<Scalar> d_k(Index slot) const {
    if (!is_given(t_.d_k)) return {nullptr, p_.head_dim};
    Scalar* const rows = key_sums_[slot] + columns() * (p_.head_dim + p_.value_dim);
    return {key_sums_[slot], p_.head_dim, p_.hooks.tile_products ? rows : nullptr};
  }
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
    WeightSums<Scalar> sums(d_weights_, 1, partial_weights_[worker], weight_sums_[slot]);
    BackwardTask<Scalar> task{keys,
                              scorer,
                              d_k(slot),
                              d_v(slot),
                              {p_, encoding_.hooks, biases_.distances(), head, bias_sums_[worker], sums},
                              {p_, encoding_.hooks, head.batch, sums},
                              is_given(t_.d_q)};
    Scratch own(blocks_[worker]);
    BackwardBlock<Scalar> block = make_block(own);
    for (Index b = part; b < blocks(); b += parts_) {  // parts take turns, and so share a causal mask evenly
      const QueryRows<Scalar> rows{p_, head, Span{0, p_.queries}.piece(b, block_queries_)};
      block.start(rows, t_.d_out);
      block.run(task, rows);
      if (task.wants_q) block.store(rows, encoding_.hooks.queries, Operand<Scalar>(t_.d_q));
    }
    task.d_bias.finish();
    sums.totals();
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
    const Encode<Scalar> adjoint = p_.keys_encoded() ? Encode<Scalar>() : encoding_.hooks.keys;
    if (is_given(t_.d_k)) d_k(slot).store(p_, head, adjoint, keys_[worker], Operand<Scalar>(t_.d_k));
    if (is_given(t_.d_v)) d_v(slot).store(p_, head, {}, keys_[worker], Operand<Scalar>(t_.d_v));
  }

  const AttentionCall<Scalar>& p_;
  const Backward<Scalar>& encoding_;
  const BackwardTensors<Scalar>& t_;
  View<Scalar, 2> d_weights_;
  Index block_queries_;
  Index parts_;  // of one head
  Team team_;
  Index at_once_;  // parts in a round
  Index wave_;     // heads at a time
  BiasTable<Scalar> biases_;
  Slots<Scalar> keys_, partial_weights_;  // for each worker
  Slots<double> bias_sums_;               // likewise
  Slots<Scalar> key_sums_;                // for each head of a wave, slots_per_head()
  Slots<double> weight_sums_;             // likewise
  Slots<std::byte> blocks_;               // for each worker
};

}  // namespace posenc::detail
