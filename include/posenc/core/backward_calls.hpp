// The backward pass of each of the four calls. Each takes the positions of its forward call.
//
// d_x, d_q and d_k come in as the gradient of that call's result, and leave as the gradient of its input. d_weights has
// the shape of the encoding's weights(), and is added to; an empty view means that it is not wanted.
#pragma once

#include <optional>

#include "backward_hooks.hpp"
#include "calls.hpp"
#include "sums.hpp"

namespace posenc {
namespace detail {
inline namespace POSENC_ISA {

template <class Scalar>
void encode_embeddings_backward(const Check& check, const Backward<Scalar>& backward, const Operand<Scalar>& d_x,
                                const Positions& positions, const Threads& threads) {
  backward.check_weights(check, "d_weights");
  check_apart(check, "d_weights", Region(backward.d_weights), "d_x", d_x);
  const View<Scalar, 2>& d_weights = backward.d_weights;
  using Sums = WeightSums<Scalar>;
  Scratch scratch;
  std::optional<Sums> sums;  // few tokens add to d_weights itself, which spares them a pass over the table
  if (backward.wants_weights() && backward.hooks.embeddings != nullptr &&
      d_x.extents[1] * d_x.extents[2] > Sums::interval(d_weights, d_x.width())) {
    Scalar* const recent = scratch.take<Scalar>(Sums::size_of(d_weights));
    sums.emplace(d_weights, d_x.width(), recent, scratch.take<double>(Sums::size_of(d_weights)));
  }
  const auto adjoint = [&](const View<Scalar, 3>& rows, const Tokens& tokens) {
    const BackwardHooks<Scalar>& own = backward.hooks;
    if (!sums) return own.embeddings(own.encoding, rows, tokens, d_weights);
    for (Index row = 0; row < rows.extent(0); ++row) {
      sums->add(rows.extent(1), [&](Span some, const View<Scalar, 2>& to) {
        own.embeddings(own.encoding, rows.slice(0, row, 1).slice(1, some.first, some.size()),
                       Timeline::skip(tokens, some.first), to);
      });
    }
  };
  using Adjoint = decltype(adjoint);
  Hooks<Scalar> hooks{.encoding = &adjoint, .limits = backward.forward.limits};
  if (backward.hooks.embeddings != nullptr) {
    hooks.embeddings = [](const void* erased, View<Scalar, 3> rows, const Tokens& tokens) {
      (*static_cast<Adjoint*>(erased))(rows, tokens);
    };
  }
  // Any two tokens may share a row of the table, so one thread sums it.
  encode_embeddings(check, "d_x", hooks, d_x, positions, backward.wants_weights() ? Threads() : threads);
  if (sums) add_totals(sums->totals(), d_weights);
}

template <class Scalar>
void encode_heads_backward(const Check& check, const Backward<Scalar>& backward, Stages stage,
                           const Operand<Scalar>& d_x, const Positions& positions, const Threads& threads) {
  const Hooks<Scalar> adjoint{.encoding = backward.hooks.encoding,
                              .limits = backward.forward.limits,
                              .queries = backward.hooks.queries,
                              .keys = backward.hooks.keys};
  encode_heads(check, stage == Stages::query ? "d_q" : "d_k", adjoint, stage, d_x, positions, threads);
}

template <class Scalar>
void add_bias_backward(const Check& check, const Backward<Scalar>& backward, const Operand<Scalar>& d_scores,
                       const Positions& query_positions, const Positions& key_positions) {
  const ScoreRows rows(check, "d_scores", backward.forward, d_scores, query_positions, key_positions);
  backward.check_weights(check, "d_weights");
  check_apart(check, "d_weights", Region(backward.d_weights), "d_scores", d_scores);
  if (backward.hooks.bias == nullptr || !backward.wants_weights()) return;

  Scratch scratch;
  Scalar* const row = scratch.take<Scalar>(d_scores.empty() ? 0 : d_scores.width());
  const Index size = WeightSums<Scalar>::size_of(backward.d_weights);
  Scalar* const recent = scratch.take<Scalar>(size);
  WeightSums<Scalar> sums(backward.d_weights, 1, recent, scratch.take<double>(size));
  rows.for_each([&](Index batch, Index head, Index query, double position, const Tokens& keys) {
    d_scores.load(batch, head, query, row);
    add_bias_gradient(backward.hooks, head, position, keys, d_scores.width(), row, sums);
  });
  add_totals(sums.totals(), backward.d_weights);
}

}  // namespace POSENC_ISA
}  // namespace detail

inline namespace POSENC_ISA {

/// d_x is [batch, tokens, d_model]. Where d_weights is wanted, it runs on the caller's thread alone.
template <PositionalEncoding E, detail::TensorLike X>
void encode_embeddings_backward(const E& encoding, X&& d_x, const View<typename E::Scalar, 2>& d_weights,
                                const Positions& positions = {}, Threads threads = {}) {
  const detail::Check check("encode_embeddings_backward");
  const detail::Operand<typename E::Scalar> operand(detail::output_view<3>(d_x));
  detail::encode_embeddings_backward(check, detail::backward_of(check, encoding, d_weights), operand, positions,
                                     threads);
}

/// d_q is [batch, heads, tokens, head_dim].
template <PositionalEncoding E, detail::TensorLike Q>
void encode_queries_backward(const E& encoding, Q&& d_q, const Positions& positions = {}, Threads threads = {}) {
  const detail::Check check("encode_queries_backward");
  const detail::Operand<typename E::Scalar> operand(detail::output_view<4>(d_q));
  detail::encode_heads_backward(check, detail::backward_of(check, encoding), Stages::query, operand, positions,
                                threads);
}

/// d_k is [batch, kv_heads, tokens, head_dim].
template <PositionalEncoding E, detail::TensorLike K>
void encode_keys_backward(const E& encoding, K&& d_k, const Positions& positions = {}, Threads threads = {}) {
  const detail::Check check("encode_keys_backward");
  const detail::Operand<typename E::Scalar> operand(detail::output_view<4>(d_k));
  detail::encode_heads_backward(check, detail::backward_of(check, encoding), Stages::key, operand, positions, threads);
}

/// d_scores, [batch, heads, queries, keys], is only read: a bias leaves the gradient of the scores as it is.
template <PositionalEncoding E, detail::TensorLike Scores>
void add_bias_backward(const E& encoding, const Scores& d_scores, const View<typename E::Scalar, 2>& d_weights,
                       const Positions& queries, const Positions& keys) {
  const detail::Check check("add_bias_backward");
  const detail::Operand<typename E::Scalar> operand(detail::input_view<4>(d_scores));
  detail::add_bias_backward(check, detail::backward_of(check, encoding, d_weights), operand, queries, keys);
}

}  // namespace POSENC_ISA
}  // namespace posenc
