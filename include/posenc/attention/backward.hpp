// attention_backward: the gradients of attention, over tiles, in memory linear in the length.
//
// A task is one KV head, or, where those are few, a part of its queries. Each sums into memory of its own, and the sums
// are joined in the order of the tasks. Those depend on the shapes alone, so any number of threads gives the same bits.
#pragma once

#include <algorithm>
#include <cmath>
#include <memory>

#include "../core/backward_hooks.hpp"
#include "../core/memory.hpp"
#include "../core/sums.hpp"
#include "../core/threads.hpp"
#include "backward_block.hpp"

namespace posenc {

/// Each has the shape of what it is the gradient of. An empty view means that it is not wanted.
template <class Scalar>
struct AttentionGradients {
  View<Scalar, 4> q = {}, k = {}, v = {};  ///< overwritten
  View<Scalar, 2> weights = {};            ///< of the encoding's weights(); added to, as layers share them
};

namespace detail {
inline namespace POSENC_ISA {

/// The tensors of one call.
template <class Scalar>
struct BackwardTensors {
  Operand<Scalar> q;
  KeyValues<Scalar> kv;
  Operand<Scalar> out, d_out;
  AttentionGradients<Scalar> gradients;
};

template <class Scalar>
class AttentionBackward {
  static constexpr Index panel = panel_width<Scalar>;

 public:
  /// For a problem that has queries.
  AttentionBackward(const Problem& problem, const Backward<Scalar>& encoding, const BackwardTensors<Scalar>& tensors)
      : p_(problem),
        encoding_(encoding),
        t_(tensors),
        needed_(problem.needed()),
        d_weights_(encoding.hooks.bias == nullptr ? View<Scalar, 2>() : encoding.d_weights),
        block_queries_(min_of(round_up(divide_up(block_rows, p_.group()), strip_rows), p_.queries)),
        parts_(count_parts()),
        team_(problem.team().at_most(min_of(p_.kv_head_count() * parts_, affordable(worker_bytes())))),
        at_once_(min_of(parts_, team_.size())),
        wave_(min_of(p_.heads_per_wave(team_, at_once_, head_bytes()), affordable(head_bytes()))),
        biases_(problem, encoding.forward, needed_, scratch_),
        keys_(scratch_, team_.size(), BackwardKeys<Scalar>::size(p_, needed_)),
        recent_weights_(scratch_, team_.size(), weight_count()),
        bias_sums_(scratch_, team_.size(), weight_count() > 0 ? p_.group() * biases_.tabulated().size() : 0),
        key_sums_(scratch_, wave_ * slots_per_head(), key_sums()),
        weight_sums_(scratch_, wave_ * slots_per_head(), weight_count()),
        weight_totals_(scratch_.take<double>(weight_count())),
        blocks_(scratch_.take<BackwardBlock<Scalar>>(team_.size())) {
    for (Index worker = 0; worker < team_.size(); ++worker) {
      std::construct_at(blocks_ + worker, p_, biases_, p_.group() * block_queries_, needed_.size(), scratch_);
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
      for (Index head = 0; head < heads; ++head)
        add_row(weight_sums_[slot_of(head, 0)], weight_count(), weight_totals_);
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
  Index worker_bytes() const { return BackwardKeys<Scalar>::size(p_, needed_) * Index{sizeof(Scalar)}; }

  // A head's first slot gathers the sums of all its parts, and the others are used again in each round.
  Index slots_per_head() const { return min_of(parts_, at_once_ + 1); }
  Index slot_of(Index head, Index part) const {
    return head * slots_per_head() + (part < at_once_ ? part : 1 + part % at_once_);
  }

  // A slot's key sums are d_k and d_v, in that order.
  Index columns() const { return round_up(needed_.size(), panel); }
  Index key_sums() const { return columns() * (p_.head_dim + p_.value_dim); }
  Index weight_count() const { return WeightSums<Scalar>::size_of(d_weights_); }
  KeyGradient<Scalar> d_k(Index slot) const {
    return {is_given(t_.gradients.k) ? key_sums_[slot] : nullptr, p_.head_dim};
  }
  KeyGradient<Scalar> d_v(Index slot) const {
    return {is_given(t_.gradients.v) ? key_sums_[slot] + columns() * p_.head_dim : nullptr, p_.value_dim};
  }

  // Never 0, as a wave's size is divided by it.
  Index head_bytes() const {
    return slots_per_head() * (key_sums() * Index{sizeof(Scalar)} + (weight_count() + 1) * Index{sizeof(double)});
  }

  void run_task(KvHead head, Index part, Index slot, Index worker) const {
    std::fill_n(key_sums_[slot], key_sums(), Scalar{0});
    const BackwardKeys<Scalar> keys(p_, encoding_.forward, t_.kv, head, needed_, keys_[worker]);
    BackwardTask<Scalar> task{.needed = needed_,
                              .keys = keys,
                              .scorer = {p_, biases_, head.batch, !keys.all_finite()},
                              .d_k = d_k(slot),
                              .d_v = d_v(slot),
                              .d_bias = {p_,
                                         encoding_.hooks,
                                         biases_.tabulated(),
                                         head,
                                         bias_sums_[worker],
                                         {d_weights_, 1, recent_weights_[worker], weight_sums_[slot]}},
                              .wants_q = is_given(t_.gradients.q)};
    BackwardBlock<Scalar>& block = blocks_[worker];
    for (Index b = part; b < blocks(); b += parts_) {  // parts take turns, and so share a causal mask evenly
      const QueryRows rows{p_, head, Span{0, p_.queries}.piece(b, block_queries_)};
      block.start(rows, encoding_.forward, t_.q, t_.out, t_.d_out);
      block.see(task, p_.reach(rows.queries));
      if (task.wants_q) block.store(rows, encoding_.hooks, Operand<Scalar>(t_.gradients.q));
    }
    task.d_bias.finish();
  }

  void join(Index head, Span parts) const {
    for (Index part = max_of<Index>(parts.first, 1); part < parts.last; ++part) {
      add_row(key_sums_[slot_of(head, part)], key_sums(), key_sums_[slot_of(head, 0)]);
      add_row(weight_sums_[slot_of(head, part)], weight_count(), weight_sums_[slot_of(head, 0)]);
    }
  }

  void store_keys(KvHead head, Index slot, Index worker) const {
    const auto adjoint = [&](const View<Scalar, 3>& rows, Index key) {
      if (encoding_.hooks.keys == nullptr || p_.options.keys_encoded) return;
      encoding_.hooks.keys(encoding_.hooks.encoding, rows, p_.key_line.tokens(head.batch, key));
    };
    const AttentionGradients<Scalar>& to = t_.gradients;
    if (is_given(to.k)) d_k(slot).store(Operand<Scalar>(to.k), head, needed_, keys_[worker], adjoint);
    if (is_given(to.v)) d_v(slot).store(Operand<Scalar>(to.v), head, needed_, keys_[worker], [](auto&&...) {});
  }

  const Problem& p_;
  const Backward<Scalar>& encoding_;
  const BackwardTensors<Scalar>& t_;
  Span needed_;                // the keys that any query can reach
  View<Scalar, 2> d_weights_;  // empty unless the bias has weights and their gradient is wanted
  Index block_queries_;
  Index parts_;  // of one head
  Team team_;
  Index at_once_;  // parts in a round
  Index wave_;     // heads at a time
  Scratch scratch_;
  BiasTable<Scalar> biases_;
  Slots<Scalar> keys_, recent_weights_;  // for each worker
  Slots<double> bias_sums_;              // likewise
  Slots<Scalar> key_sums_;               // for each head of a wave, slots_per_head()
  Slots<double> weight_sums_;            // likewise
  double* weight_totals_;
  BackwardBlock<Scalar>* blocks_;
};

template <class Scalar>
void check_gradients(const Check& check, const Backward<Scalar>& encoding, const BackwardTensors<Scalar>& t,
                     const AttentionOptions& options) {
  check(is_given(options.log_sum_exp), "the options must have the log_sum_exp that the forward call wrote, got none");
  check(t.d_out.extents == t.out.extents, "d_out must have out's shape {}, got {}", t.out.extents, t.d_out.extents);
  check_shape(check, "gradients.q", t.gradients.q, t.q.extents, "that of q");
  check_shape(check, "gradients.k", t.gradients.k, t.kv.k.extents, "that of k");
  check_shape(check, "gradients.v", t.gradients.v, t.kv.v.extents, "that of v");
  encoding.check_weights(check, "gradients.weights");
  check_written(check,
                {{"gradients.q", Region(t.gradients.q)},
                 {"gradients.k", Region(t.gradients.k)},
                 {"gradients.v", Region(t.gradients.v)},
                 {"gradients.weights", Region(t.gradients.weights)}},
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
void attend_backward(const Check& check, const Backward<Scalar>& encoding, const BackwardTensors<Scalar>& tensors,
                     const AttentionOptions& options) {
  const Problem problem(check, encoding.forward, tensors.q, tensors.kv.k, tensors.kv.v, tensors.out, options);
  check_gradients(check, encoding, tensors, options);
  if (problem.has_queries()) return AttentionBackward<Scalar>(problem, encoding, tensors).run();
  for (const View<Scalar, 4>* gradient : {&tensors.gradients.k, &tensors.gradients.v}) {
    const Region unseen(*gradient);
    for (Index index = 0; !unseen.empty() && index < problem.kv_head_count() * problem.keys; ++index) {
      const KvHead head = problem.kv_head(index / problem.keys);
      std::fill_n(reinterpret_cast<Scalar*>(unseen.row(head.batch, head.head, index % problem.keys)), unseen.width(),
                  0);
    }
  }
}

}  // namespace POSENC_ISA
}  // namespace detail

inline namespace POSENC_ISA {

/// From d_out, the gradient of attention's `out`. The other arguments are those of the forward call, whose options must
/// have had a log_sum_exp. Gradients are of the raw q and k; with keys_encoded, of the keys as they were given.
template <PositionalEncoding E, detail::TensorLike Q, detail::TensorLike K, detail::TensorLike V,
          detail::TensorLike Out, detail::TensorLike DOut>
void attention_backward(const E& encoding, const Q& q, const K& k, const V& v, const Out& out, const DOut& d_out,
                        const AttentionGradients<typename E::Scalar>& gradients, const AttentionOptions& options) {
  using Operand = detail::Operand<typename E::Scalar>;
  const detail::Check check("attention_backward");
  detail::attend_backward(check, detail::backward_of(check, encoding, gradients.weights),
                          {.q = Operand(detail::input_view<4>(q)),
                           .kv = {detail::input_view<4>(k), detail::input_view<4>(v)},
                           .out = Operand(detail::input_view<4>(out)),
                           .d_out = Operand(detail::input_view<4>(d_out)),
                           .gradients = gradients},
                          options);
}

}  // namespace POSENC_ISA
}  // namespace posenc
