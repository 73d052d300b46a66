// The gradient of the sink logits. A sink is a key whose value is zero, so over the queries of its head
//
//   d_sink = -sum of e^(sink - log_sum_exp) x d_out . out
#pragma once

#include "../call/attention_call.hpp"
#include "choices.hpp"

namespace posenc::detail {

/// Whether a query saw no key, or none that weighs anything beside its sink.
inline bool saw_no_key(const Problem& p, Index head, double log_sum_exp) {
  return is_lowest_or_less(log_sum_exp) || (is_finite(log_sum_exp) && log_sum_exp == p.sink_logit(head));
}

template <class Scalar>
void check_sink_gradient(const Check& check, const View<Scalar, 1>& gradient, const AttentionOptions& options) {
  check_shape(check, "gradients.sink_logits", gradient, extents_of(options.sink_logits),
              "that of the options' sink_logits");
}

template <class Scalar>
class SinkGradient {
 public:
  /// For a whole call that has queries. An empty `gradient` is not wanted.
  SinkGradient(const AttentionCall<Scalar>& call, const Operand<Scalar>& d_out, const View<Scalar, 1>& gradient,
               Scratch& scratch)
      : p_(call),
        d_out_(d_out),
        gradient_(gradient),
        team_(team_for(call.options.threads,
                       capped_product(call.batch * gradient.extent(0) * call.queries, 16 * (call.value_dim + 32)))
                  .at_most(call.heads)),
        rows_(scratch, team_.size(), is_given(gradient) ? 2 * call.value_dim : 0) {}

  void add() const {
    team_.run(gradient_.extent(0), [this](Index head, Index worker) {
      const double sink = p_.sink_logit(head);
      Scalar *const out = rows_[worker], *const d_out = out + p_.value_dim;
      double total = gradient_(head);
      for (Index index = 0; !is_lowest_or_less(sink) && index < p_.batch * p_.queries; ++index) {
        const Index batch = index / p_.queries, query = index % p_.queries;
        const double log_sum_exp = p_.log_sum_exp(batch, head, query);
        if (saw_no_key(p_, head, log_sum_exp)) continue;
        p_.out.load(batch, head, query, out);
        d_out_.load(batch, head, query, d_out);
        total -= std::exp(sink - log_sum_exp) * kernels<GradientKernels<Scalar>>().dot_rows(d_out, out, p_.value_dim);
      }
      gradient_(head) = static_cast<Scalar>(total);
    });
  }

 private:
  const AttentionCall<Scalar>& p_;
  const Operand<Scalar>& d_out_;
  View<Scalar, 1> gradient_;
  Team team_;
  Slots<Scalar> rows_;
};

}  // namespace posenc::detail
