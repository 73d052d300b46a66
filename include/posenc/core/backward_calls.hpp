// The backward pass of each of the four calls. Each takes the positions of its forward call.
//
// d_x, d_q and d_k come in as the gradient of that call's result, and leave as the gradient of its input. d_weights has
// the shape of the encoding's weights(), and is added to; an empty view means that it is not wanted.
#pragma once

#include "../detail/schedule/encode_backward.hpp"
#include "calls.hpp"

namespace posenc {

/// d_x is [batch, tokens, d_model]. Where d_weights is wanted, it runs on the caller's thread alone.
template <PositionalEncoding E, detail::TensorLike X>
void encode_embeddings_backward(const E& encoding, X&& d_x, const View<typename E::Scalar, 2>& d_weights,
                                const Positions& positions = {}, Threads threads = {}) {
  const detail::Check check("encode_embeddings_backward");
  const detail::Operand<typename E::Scalar> operand(detail::output_view<3>(d_x));
  detail::run_embeddings_backward(check, detail::backward_of(check, encoding, d_weights), operand, positions, threads);
}

/// d_q is [batch, heads, tokens, head_dim].
template <PositionalEncoding E, detail::TensorLike Q>
void encode_queries_backward(const E& encoding, Q&& d_q, const Positions& positions = {}, Threads threads = {}) {
  const detail::Check check("encode_queries_backward");
  const detail::Operand<typename E::Scalar> operand(detail::output_view<4>(d_q));
  detail::run_heads_backward(check, detail::backward_of(check, encoding), Stages::query, operand, positions, threads);
}

/// d_k is [batch, kv_heads, tokens, head_dim].
template <PositionalEncoding E, detail::TensorLike K>
void encode_keys_backward(const E& encoding, K&& d_k, const Positions& positions = {}, Threads threads = {}) {
  const detail::Check check("encode_keys_backward");
  const detail::Operand<typename E::Scalar> operand(detail::output_view<4>(d_k));
  detail::run_heads_backward(check, detail::backward_of(check, encoding), Stages::key, operand, positions, threads);
}

/// d_scores, [batch, heads, queries, keys], is only read: a bias leaves the gradient of the scores as it is.
template <PositionalEncoding E, detail::TensorLike Scores>
void add_bias_backward(const E& encoding, const Scores& d_scores, const View<typename E::Scalar, 2>& d_weights,
                       const Positions& queries, const Positions& keys) {
  const detail::Check check("add_bias_backward");
  const detail::Operand<typename E::Scalar> operand(detail::input_view<4>(d_scores));
  detail::run_bias_backward(check, detail::backward_of(check, encoding, d_weights), operand, queries, keys);
}

}  // namespace posenc
