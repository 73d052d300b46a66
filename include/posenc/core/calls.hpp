// The four calls, for the stages of a layer. They take any encoding, and write nothing at a stage that it lacks,
// so model code is written once for all encodings. Each works in place, on a row-major Eigen tensor or a View.
#pragma once

#include "../detail/schedule/encode.hpp"
#include "hooks.hpp"

namespace posenc {

/// Adds the encoding to x, [batch, tokens, d_model]. Call it once, before the first layer.
template <PositionalEncoding E, detail::TensorLike X>
void encode_embeddings(const E& encoding, X&& x, const Positions& positions = {}, Threads threads = {}) {
  const detail::Operand<typename E::Scalar> operand(detail::output_view<3>(x));
  detail::run_embeddings(detail::Check("encode_embeddings"), "x", detail::hooks_of(encoding), operand, positions,
                         threads);
}

/// Encodes q, [batch, heads, tokens, head_dim], for an engine with its own attention. posenc's takes raw queries.
template <PositionalEncoding E, detail::TensorLike Q>
void encode_queries(const E& encoding, Q&& q, const Positions& positions = {}, Threads threads = {}) {
  using Scalar = typename E::Scalar;
  const auto view = detail::output_view<4>(q);
  detail::run_heads(detail::Check("encode_queries"), "q", detail::hooks_of(encoding), Stages::query,
                    detail::Operand<Scalar>(view), positions, threads, detail::narrow_rotation<Scalar>(view));
}

/// Encodes k, [batch, kv_heads, tokens, head_dim], as on its way into a cache.
template <PositionalEncoding E, detail::TensorLike K>
void encode_keys(const E& encoding, K&& k, const Positions& positions = {}, Threads threads = {}) {
  using Scalar = typename E::Scalar;
  const auto view = detail::output_view<4>(k);
  detail::run_heads(detail::Check("encode_keys"), "k", detail::hooks_of(encoding), Stages::key,
                    detail::Operand<Scalar>(view), positions, threads, detail::narrow_rotation<Scalar>(view));
}

/// Makes keys that were encoded at `from` those encoded at `to`, as when a cached prefix is used elsewhere. Each call
/// rounds them once more. An encoding of your own with a key stage needs the member decode_keys.
template <PositionalEncoding E, detail::TensorLike K>
void shift_keys(const E& encoding, K&& k, const Positions& from, const Positions& to, Threads threads = {}) {
  static_assert(!has(E::stages, Stages::key) || detail::DecodesKeys<E>,
                "this encoding cannot shift its keys: give it a member decode_keys that undoes encode_keys");
  const detail::Operand<typename E::Scalar> operand(detail::output_view<4>(k));
  detail::run_shift(detail::hooks_of(encoding), operand, from, to, threads);
}

/// Adds the bias to scores, [batch, heads, queries, keys]. Both positions are required: in decoding they differ.
/// An encoding that reads q or k at its tile stage is an Error.
template <PositionalEncoding E, detail::TensorLike Scores>
void add_bias(const E& encoding, Scores&& scores, const Positions& queries, const Positions& keys) {
  const detail::Operand<typename E::Scalar> operand(detail::output_view<4>(scores));
  detail::run_bias(detail::hooks_of(encoding), operand, queries, keys);
}

}  // namespace posenc
