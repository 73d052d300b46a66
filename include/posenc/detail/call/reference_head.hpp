// ReferenceHead: one head of a checked call, as Eigen tensors of doubles for reference_attention to work on.
#pragma once

#include "operand.hpp"
#include "problem.hpp"
#include "tile_stage.hpp"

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

  Tensor<Scalar, 2> q() const {
    return encoded(raw_q, head, p.origin.query, p.queries, hooks.queries, p.query_positions);
  }
  Tensor<Scalar, 2> k() const {
    const Encode<Scalar> hook = p.keys_encoded() ? Encode<Scalar>() : hooks.keys;
    return encoded(raw_k, head / p.group(), p.origin.key, p.keys, hook, p.key_positions);
  }
  Tensor<double, 2> v() const { return encoded(raw_v, head / p.group(), p.origin.key, p.keys, {}, p.key_positions); }

  /// What one hook of the tile stage adds to a query's scores.
  Tensor<double, 1> terms(const AddTile<Scalar>& hook, Index query, const Matrix<const Scalar>& q_row = {},
                          const Matrix<const Scalar>& k_rows = {}) const {
    Tensor<Scalar, 1> terms(p.keys);
    terms.setZero();
    TileMaker<Scalar>(p.query_positions, p.key_positions, batch, p.group(), p.scale)
        .add_row(hook, head, query, p.keys, terms.data(), q_row, k_rows);
    return terms.template cast<double>();
  }

  /// From q() and k().
  Tensor<double, 1> product_terms(Index query, const Tensor<Scalar, 2>& all_q, const Tensor<Scalar, 2>& all_k) const {
    const Index width = p.head_dim;
    return terms(hooks.tile_products, query, {all_q.data() + query * width, 1, width, width},
                 {all_k.data(), p.keys, width, width});
  }

  /// The encoding's bias plus the options', or lowest() for a key that the query does not see.
  Tensor<double, 1> bias(Index query) const {
    Tensor<double, 1> bias = terms(hooks.tile_bias, query);
    const double position = p.query_positions.tokens(batch, 0).position(query);
    if (hooks.add_bias) hooks.add_unrounded_bias(head, position, p.key_positions.tokens(batch, 0), p.keys, bias.data());
    const Span range = p.visible.range(batch, query);
    for (Index key = 0; key < p.keys; ++key) {
      const bool seen = key >= range.first && key < range.last && p.visible.shows(batch, head, query, key) &&
                        (is_nan(bias(key)) || bias(key) > hidden<Scalar>);
      bias(key) = seen ? bias(key) + p.visible.added(batch, head, query, key) : hidden<double>;
    }
    return bias;
  }

  void store(Index query, const Tensor<double, 1>& result, const Tensor<double, 1>& weights, double log_sum_exp) const {
    out.store(batch, head, p.origin.query + query, result.data());
    if (is_given(p.options.log_sum_exp)) p.log_sum_exp(batch, head, query) = log_sum_exp;
    if (!p.wants_weights()) return;
    p.clear_weights(batch, head, query);
    std::transform(weights.data(), weights.data() + p.keys, p.weights(batch, head, query), convert<float, double>);
  }

  /// Some tokens of one head of a tensor, [count, width].
  template <class T>
  Tensor<T, 2> encoded(const Operand<T>& x, Index index, Index first, Index count, const Encode<T>& hook,
                       const CallPositions& positions) const {
    Tensor<T, 2> matrix(count, x.width());
    if (matrix.size() > 0) x.load(batch, index, first, matrix.data(), count);
    if (hook && matrix.size() > 0) hook({matrix.data(), {1, count, x.width()}}, positions.tokens(batch, 0, index));
    return matrix;
  }
};

}  // namespace posenc::detail
