// Attention written out on Eigen tensors, to read beside the formula and to test against:
//
//   out = softmax(mask(softcap(scale x encode(q) encode(k)^T + product terms) + bias)) v
//
// It works in double once q and k are encoded, on one thread, and builds every score. Use `attention` for real work.
#pragma once

#include "../core/calls.hpp"
#include "../detail/call/reference_head.hpp"
#include "options.hpp"

namespace posenc {
namespace detail {
POSENC_BEGIN_INTRINSICS

template <class Scalar, int Lanes>
void attend_by_formula(const ReferenceHead<Scalar, Lanes>& head) {
  using Rows = decltype(head.v());  // [tokens, width]
  const auto encoded_q = head.q(), encoded_k = head.k();
  const Rows q = encoded_q.template cast<double>(), k = encoded_k.template cast<double>(), v = head.v();
  const Index queries = q.dimension(0), keys = k.dimension(0);
  const std::optional<double> softcap = head.p.options.softcap;
  using Vector = decltype(head.bias(0));
  using Number = typename ReferenceHead<Scalar, Lanes>::template Tensor<double, 0>;
  using Flags = typename ReferenceHead<Scalar, Lanes>::template Tensor<bool, 1>;
  using Pair = Eigen::array<Index, 2>;

  for (Index query = 0; query < queries; ++query) {
    const Vector bias = head.bias(query);
    const Flags masked = bias.unaryExpr([](double x) { return is_lowest_or_less(x); });  // -Ofast may find NaN equal
    Vector out(v.dimension(1)), weights(keys);
    out.setZero(), weights.setZero();
    const double sink = head.p.sink_logit(head.head);  // hidden, unless the options have one
    double log_sum_exp = sink;

    if (std::count(masked.data(), masked.data() + keys, true) < keys) {  // else the query gives zeros
      const auto repeated = q.slice(Pair{query, 0}, Pair{1, q.dimension(1)}).broadcast(Pair{keys, 1});
      Vector scores = (repeated * k).sum(Eigen::array<Index, 1>{1}) * head.p.scale;
      if (head.hooks.tile_products) scores += head.product_terms(query, encoded_q, encoded_k);
      if (softcap) scores = (scores / *softcap).tanh() * *softcap;
      scores = masked.select(bias, scores + bias);

      const double max = max_of(Number(scores.maximum())(), sink);
      weights = masked.select(weights, (scores - max).exp());
      const double sum = Number(weights.sum())() + (is_lowest_or_less(sink) ? 0 : std::exp(sink - max));
      weights = masked.select(weights, weights / sum);
      log_sum_exp = max + std::log(sum);

      for (Index key = 0; key < keys; ++key) {  // a masked value may be NaN, which a weight of 0 would not stop
        if (!masked(key)) out += v.template chip<0>(key) * weights(key);
      }
    }
    head.store(query, out, weights, log_sum_exp);
  }
}

POSENC_END_INTRINSICS

template <class Scalar>
void run_reference(const Hooks<Scalar>& hooks, const Operand<Scalar>& q, const Operand<Scalar>& k,
                   const Operand<double>& v, const Operand<double>& out, const AttentionOptions& options) {
  const Check check("reference_attention");
  const KeyLayout plain;
  const Problem whole(check, hooks, q, k, v, out, options, plain);
  std::vector<Problem> problems;
  if (!whole.sequences.cut()) problems.push_back(whole);
  for (Index i = 0; i < whole.sequences.count(); ++i) {
    if (whole.sequences[i].queries > 0) problems.emplace_back(check, hooks, whole, whole.sequences[i]);
  }
  for (const Problem& p : problems) {
    for (Index index = 0; p.has_queries() && index < p.batch * p.heads; ++index) {
      attend_by_formula(ReferenceHead<Scalar>{p, hooks, q, k, v, out, index / p.heads, index % p.heads});
    }
  }
}

POSENC_COMPILED_FUNCTION(run_reference);

}  // namespace detail

/// The slow twin of `attention`: the same arguments, checks and results, up to rounding.
template <PositionalEncoding E, detail::TensorLike Q, detail::TensorLike K, detail::TensorLike V,
          detail::TensorLike Out>
void reference_attention(const E& encoding, const Q& q, const K& k, const V& v, Out&& out,
                         const AttentionOptions& options = {}) {
  using Scalar = typename E::Scalar;
  const detail::Operand<Scalar> queries(detail::input_view<4>(q)), keys(detail::input_view<4>(k));
  const detail::Operand<double> values(detail::input_view<4>(v)), results(detail::output_view<4>(out));
  detail::run_reference(detail::hooks_of(encoding), queries, keys, values, results, options);
}

}  // namespace posenc
