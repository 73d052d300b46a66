// Attention written out on Eigen tensors, to read beside the formula and to test against:
//
//   out = softmax(mask(softcap(scale x encode(q) encode(k)^T) + bias)) v
//
// It works in double once q and k are encoded, on one thread, and builds every score. Use `attention` for real work.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

#include "../core/calls.hpp"
#include "problem.hpp"

POSENC_BEGIN_INTRINSICS
#include <unsupported/Eigen/CXX11/Tensor>

namespace posenc {
namespace detail {
inline namespace POSENC_ISA {

template <class Scalar, class Real = double>
class ReferenceAttention {
  // Eigen ignores the high bits of the options. They give each packet width its own copy of every expression below.
  template <class T, int Rank>
  using Tensor = Eigen::Tensor<T, Rank, Eigen::RowMajor | Eigen::DontAlign | int{Pack<Real>::size << 16}>;
  using Matrix = Tensor<Real, 2>;

 public:
  ReferenceAttention(const Problem& problem, const Hooks<Scalar>& hooks, Index batch, Index head)
      : p_(problem), hooks_(hooks), batch_(batch), head_(head) {}

  void run(const Operand<Scalar>& raw_q, const Operand<Scalar>& raw_k, const Operand<Real>& raw_v,
           const Operand<Real>& out) const {
    const Index kv_head = head_ / p_.group();
    const Matrix q = encoded(raw_q, head_, hooks_.queries, p_.query_line);
    const Matrix k = encoded(raw_k, kv_head, p_.options.keys_encoded ? nullptr : hooks_.keys, p_.key_line);
    const Matrix v = matrix_of(raw_v, kv_head);

    for (Index query = 0; query < p_.queries; ++query) {
      Tensor<Real, 1> result(p_.value_dim), scores(p_.keys), weights(p_.keys);
      Real log_sum_exp = lowest;
      result.setZero();
      weights.setZero();
      if (p_.keys > 0) {
        const auto along_keys = q.slice(Pair{query, 0}, Pair{1, p_.head_dim}).broadcast(Pair{p_.keys, 1});
        scores = (along_keys * k).sum(Axis{1}) * p_.scale;
        if (p_.options.softcap) scores = (scores / *p_.options.softcap).tanh() * *p_.options.softcap;
        const Tensor<bool, 1> visible = add_biases_and_mask(query, scores);

        if (std::count(visible.data(), visible.data() + p_.keys, true) > 0) {
          const Real most = Tensor<Real, 0>(scores.maximum())();
          weights = visible.select((scores - most).exp(), scores.constant(0));
          const Real sum = Tensor<Real, 0>(weights.sum())();
          weights = visible.select(weights / sum, weights);
          for (Index key = 0; key < p_.keys; ++key) {
            if (visible(key)) result += v.template chip<0>(key) * weights(key);
          }
          log_sum_exp = most + std::log(sum);
        }
      }
      out.store(batch_, head_, query, result.data());
      if (is_given(p_.options.log_sum_exp)) p_.options.log_sum_exp(batch_, head_, query) = log_sum_exp;
      for (Index key = 0; is_given(p_.options.attention_weights) && key < p_.keys; ++key) {
        p_.options.attention_weights(batch_, head_, query, key) = static_cast<float>(weights(key));
      }
    }
  }

 private:
  using Axis = Eigen::array<Index, 1>;
  using Pair = Eigen::array<Index, 2>;
  static constexpr Real lowest = std::numeric_limits<Real>::lowest();

  /// One head of a tensor, [tokens, width].
  template <class T>
  Tensor<T, 2> matrix_of(const Operand<T>& x, Index head) const {
    Tensor<T, 2> matrix(x.extents[2], x.width());
    for (Index token = 0; token < x.extents[2]; ++token) x.load(batch_, head, token, matrix.data() + token * x.width());
    return matrix;
  }

  Matrix encoded(const Operand<Scalar>& x, Index head, typename Hooks<Scalar>::Encode hook,
                 const Timeline& line) const {
    Tensor<Scalar, 2> matrix = matrix_of(x, head);
    if (hook != nullptr && matrix.size() > 0) {
      hook(hooks_.encoding, View<Scalar, 3>(matrix.data(), {1, x.extents[2], x.width()}), line.tokens(batch_, 0));
    }
    return matrix.template cast<Real>();
  }

  /// Returns which keys the query sees.
  Tensor<bool, 1> add_biases_and_mask(Index query, Tensor<Real, 1>& scores) const {
    Tensor<Real, 1> own_bias(p_.keys);
    own_bias.setZero();
    if (hooks_.add_bias != nullptr) {
      const double position = p_.query_line.tokens(batch_, 0).position(query);
      hooks_.add_unrounded_bias(hooks_.encoding, head_, position, p_.key_line.tokens(batch_, 0), p_.keys,
                                own_bias.data());
    }
    Tensor<bool, 1> visible(p_.keys);
    for (Index key = 0; key < p_.keys; ++key) {
      const Index distance = key - (p_.query_offset + query);
      const float bias = is_given(p_.bias) ? p_.bias(batch_, head_, query, key % p_.bias.extent(3)) : 0;
      visible(key) = (!p_.options.causal || distance <= 0) &&
                     (!p_.options.window || std::abs(distance) < *p_.options.window) &&
                     (!is_given(p_.mask) || p_.mask(batch_, head_, query, key % p_.mask.extent(3))) &&
                     !(bias <= hiding_bias) && !(own_bias(key) <= std::numeric_limits<Scalar>::lowest());
      scores(key) = visible(key) ? scores(key) + own_bias(key) + bias : lowest;
    }
    return visible;
  }

  const Problem& p_;
  const Hooks<Scalar>& hooks_;
  Index batch_, head_;
};

}  // namespace POSENC_ISA
}  // namespace detail

inline namespace POSENC_ISA {

/// The slow twin of `attention`: the same arguments, checks and results, up to rounding.
template <PositionalEncoding E, detail::TensorLike Q, detail::TensorLike K, detail::TensorLike V,
          detail::TensorLike Out>
void reference_attention(const E& encoding, const Q& q, const K& k, const V& v, Out&& out,
                         const AttentionOptions& options = {}) {
  using Scalar = typename E::Scalar;
  const detail::Operand<Scalar> queries(detail::input_view<4>(q)), keys(detail::input_view<4>(k));
  const detail::Operand<double> values(detail::input_view<4>(v)), results(detail::output_view<4>(out));
  const detail::Hooks<Scalar> hooks = detail::hooks_of(encoding);
  const detail::Problem problem(detail::Check("reference_attention"), hooks, queries, keys, values, results, options);
  if (!problem.has_queries()) return;
  for (Index batch = 0; batch < problem.batch; ++batch) {
    for (Index head = 0; head < problem.heads; ++head) {
      detail::ReferenceAttention<Scalar>(problem, hooks, batch, head).run(queries, keys, values, results);
    }
  }
}

}  // namespace POSENC_ISA
}  // namespace posenc

POSENC_END_INTRINSICS
