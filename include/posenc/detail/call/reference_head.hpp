// ReferenceHead: one head of a checked call, as Eigen tensors of doubles for reference_attention to work on.
#pragma once

#include "operand.hpp"
#include "problem.hpp"

POSENC_BEGIN_INTRINSICS
#include <unsupported/Eigen/CXX11/Tensor>
POSENC_END_INTRINSICS

namespace posenc::detail {

/// Eigen ignores the high bits of a tensor's options. `Lanes` gives each width of Eigen's packets its own copy of every
/// expression, so that files built with different flags link together.
template <class Scalar, int Lanes = Eigen::internal::packet_traits<double>::size>
struct ReferenceHead {
  template <class T, int Rank>
  using Tensor = Eigen::Tensor<T, Rank, Eigen::RowMajor | Eigen::DontAlign | Lanes << 16>;

  const Problem& p;
  const Hooks<Scalar>& hooks;
  const Operand<Scalar>&raw_q, &raw_k;
  const Operand<double>&raw_v, &out;
  Index batch, head;

  Tensor<double, 2> q() const { return encoded(raw_q, head, hooks.queries, p.query_positions); }
  Tensor<double, 2> k() const {
    return encoded(raw_k, head / p.group(), p.options.keys_encoded ? Encode<Scalar>() : hooks.keys, p.key_positions);
  }
  Tensor<double, 2> v() const { return encoded(raw_v, head / p.group(), {}, p.key_positions); }

  /// The encoding's bias plus the options', or lowest() for a key that the query does not see.
  Tensor<double, 1> bias(Index query) const {
    Tensor<double, 1> bias(p.keys);
    bias.setZero();
    const double position = p.query_positions.tokens(batch, 0).position(query);
    if (hooks.add_bias) hooks.add_unrounded_bias(head, position, p.key_positions.tokens(batch, 0), p.keys, bias.data());
    const Span range = p.visible.range(query);
    for (Index key = 0; key < p.keys; ++key) {
      const bool seen = key >= range.first && key < range.last && p.visible.shows(batch, head, query, key) &&
                        !(bias(key) <= hidden<Scalar>);
      bias(key) = seen ? bias(key) + p.visible.added(batch, head, query, key) : hidden<double>;
    }
    return bias;
  }

  void store(Index query, const Tensor<double, 1>& result, const Tensor<double, 1>& weights, double log_sum_exp) const {
    out.store(batch, head, query, result.data());
    if (is_given(p.options.log_sum_exp)) p.options.log_sum_exp(batch, head, query) = log_sum_exp;
    for (Index key = 0; is_given(p.options.attention_weights) && key < p.keys; ++key) {
      p.options.attention_weights(batch, head, query, key) = static_cast<float>(weights(key));
    }
  }

  /// One head of a tensor, [tokens, width].
  template <class T>
  Tensor<double, 2> encoded(const Operand<T>& x, Index index, const Encode<T>& hook,
                            const CallPositions& positions) const {
    Tensor<T, 2> matrix(x.extents[2], x.width());
    if (matrix.size() > 0) x.load(batch, index, 0, matrix.data(), x.extents[2]);
    if (hook && matrix.size() > 0) hook({matrix.data(), {1, x.extents[2], x.width()}}, positions.tokens(batch, 0));
    return matrix.template cast<double>();
  }
};

}  // namespace posenc::detail
