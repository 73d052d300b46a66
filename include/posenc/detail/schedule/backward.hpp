// The backward pass of attention: its checks, and how its sequences add up.
#pragma once

#include "backward_pass.hpp"
#include "sequence_tasks.hpp"

namespace posenc::detail {

template <class Scalar>
void check_gradients(const Check& check, const Backward<Scalar>& encoding, const BackwardTensors<Scalar>& t,
                     const AttentionOptions& options) {
  check(is_given(options.log_sum_exp), "the options must have the log_sum_exp that the forward call wrote, got none");
  check(t.d_out.extents == t.out.extents, "d_out must have out's shape {}, got {}", t.out.extents, t.d_out.extents);
  check_shape(check, "gradients.q", t.d_q, t.q.extents, "that of q");
  check_shape(check, "gradients.k", t.d_k, t.kv.k.extents, "that of k");
  check_shape(check, "gradients.v", t.d_v, t.kv.v.extents, "that of v");
  encoding.check_weights(check, "gradients.weights");
  check_sink_gradient(check, t.d_sink_logits, options);
  const std::initializer_list<NamedRegion> outputs = {{"gradients.q", Region(t.d_q)},
                                                      {"gradients.k", Region(t.d_k)},
                                                      {"gradients.v", Region(t.d_v)},
                                                      {"gradients.weights", Region(encoding.d_weights)},
                                                      {"gradients.sink_logits", Region(t.d_sink_logits)}};
  check_written(check, outputs,
                {{"q", t.q},
                 {"k", t.kv.k},
                 {"v", t.kv.v},
                 {"out", t.out},
                 {"d_out", t.d_out},
                 {"log_sum_exp", Region(options.log_sum_exp)}});
  check_apart_from_options(check, outputs, options);
}

/// The gradient of keys or values that no query sees.
template <class Scalar>
void clear_gradient(const Problem& p, const View<Scalar, 4>& gradient) {
  const Region unseen(gradient);
  for (Index index = 0; !unseen.empty() && index < p.kv_head_count() * p.keys; ++index) {
    const KvHead head = p.kv_head(index / p.keys);
    std::fill_n(reinterpret_cast<Scalar*>(unseen.row(head.batch, head.head, index % p.keys)), unseen.width(), 0);
  }
}

template <class Scalar>
void run_attention_backward(const Check& check, const Backward<Scalar>& encoding,
                            const BackwardTensors<Scalar>& tensors, const AttentionOptions& options) {
  using Pass = BackwardPass<Scalar>;
  const AttentionCall<Scalar> whole(check, encoding.forward, tensors.q, tensors.kv, tensors.out, options);
  check_gradients(check, encoding, tensors, options);
  if (!whole.has_queries()) return clear_gradient(whole, tensors.d_k), clear_gradient(whole, tensors.d_v);

  Scratch scratch;
  const AttentionCalls<Scalar> calls = calls_of(check, whole, scratch);
  const View<Scalar, 2> d_weights = Pass::bias_gradient(encoding);
  const Index weights = WeightSums<Scalar>::size_of(d_weights);
  // Each sequence has its own totals, which are added in order. Where those are large, they go a wave at a time.
  constexpr Index wave_totals = 4 << 20;
  const Index threads = team_for(options.threads, max_elements).size();
  const Index wave = min_of(max_of(wave_totals / (weights + 1), 4 * threads), max_of<Index>(std::ssize(calls), 1));
  const Slots<double> totals(scratch, wave + (wave < std::ssize(calls) ? 1 : 0), weights);
  const SinkGradient<Scalar> d_sinks(whole, tensors.d_out, tensors.d_sink_logits, scratch);
  const auto pass_of = [&](Index i, const Threads& team, Scratch& own) {
    return Pass(*calls[to_size(i)], encoding, tensors, team, own);
  };
  const SequenceTasks tasks(calls, scratch, pass_of);

  const auto totals_of = [&](Index i) { return totals[i < wave ? i : 1 + i % wave]; };  // the first gathers all
  for (Index number = 0; number < divide_up(std::ssize(calls), wave); ++number) {
    const Span some = Span{0, std::ssize(calls)}.piece(number, wave);
    tasks.run(
        pass_of, [&](Index i, const Pass& pass) { pass.run(totals_of(i)); }, some);
    for (Index i = max_of<Index>(some.first, 1); i < some.last; ++i)
      std::transform(totals[0], totals[0] + weights, totals_of(i), totals[0], std::plus());
  }
  add_totals(totals[0], d_weights);
  d_sinks.add();
}

POSENC_COMPILED_FUNCTION(run_attention_backward);

}  // namespace posenc::detail
