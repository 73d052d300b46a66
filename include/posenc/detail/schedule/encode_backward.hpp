// The backward pass of the four calls: the forward call's own loop, over the adjoint hooks.
#pragma once

#include "encode.hpp"
#include "sums.hpp"

namespace posenc::detail {

template <class Scalar>
void run_embeddings_backward(const Check& check, const Backward<Scalar>& backward, const Operand<Scalar>& d_x,
                             const Positions& positions, const Threads& threads) {
  backward.check_weights(check, "d_weights");
  check_apart(check, "d_weights", Region(backward.d_weights), "d_x", d_x);
  const View<Scalar, 2>& d_weights = backward.d_weights;
  using Sums = WeightSums<Scalar>;
  Scratch scratch;
  std::optional<Sums> sums;  // few tokens add to d_weights itself, which spares them a pass over the table
  if (backward.wants_weights() && backward.hooks.embeddings &&
      d_x.extents[1] * d_x.extents[2] > Sums::interval(d_weights, d_x.width())) {
    Scalar* const partial = scratch.take<Scalar>(Sums::size_of(d_weights));
    sums.emplace(d_weights, d_x.width(), partial, scratch.take<double>(Sums::size_of(d_weights)));
  }
  const auto adjoint = [&](const View<Scalar, 3>& rows, const Tokens& tokens) {
    if (!sums) return backward.hooks.embeddings(rows, tokens, d_weights);
    for (Index row = 0; row < rows.extent(0); ++row) {
      sums->add(rows.extent(1), [&](Span some, const View<Scalar, 2>& to) {
        backward.hooks.embeddings(rows.slice(0, row, 1).slice(1, some.first, some.size()),
                                  CallPositions::skip(tokens, some.first), to);
      });
    }
  };
  Hooks<Scalar> hooks{.limits = backward.forward.limits};
  if (backward.hooks.embeddings) hooks.embeddings = adjoint;
  // Any two tokens may share a row of the table, so one thread sums it.
  run_embeddings(check, "d_x", hooks, d_x, positions, backward.wants_weights() ? Threads() : threads);
  if (sums) add_totals(sums->totals(), d_weights);
}

template <class Scalar>
void run_heads_backward(const Check& check, const Backward<Scalar>& backward, Stages stage, const Operand<Scalar>& d_x,
                        const Positions& positions, const Threads& threads) {
  const Hooks<Scalar> adjoint{
      .limits = backward.forward.limits, .queries = backward.hooks.queries, .keys = backward.hooks.keys};
  run_heads(check, stage == Stages::query ? "d_q" : "d_k", adjoint, stage, d_x, positions, threads);
}

template <class Scalar>
void run_bias_backward(const Check& check, const Backward<Scalar>& backward, const Operand<Scalar>& d_scores,
                       const Positions& query_positions, const Positions& key_positions) {
  const ScoreRows rows(check, "d_scores", backward.forward, d_scores, query_positions, key_positions);
  backward.check_weights(check, "d_weights");
  check_apart(check, "d_weights", Region(backward.d_weights), "d_scores", d_scores);
  if ((!backward.hooks.bias && !backward.hooks.tile_bias) || !backward.wants_weights()) return;

  Scratch scratch;
  Scalar* const row = scratch.take<Scalar>(d_scores.empty() ? 0 : d_scores.width());
  const Index size = WeightSums<Scalar>::size_of(backward.d_weights);
  Scalar* const partial = scratch.take<Scalar>(size);
  WeightSums<Scalar> sums(backward.d_weights, 1, partial, scratch.take<double>(size));
  rows.for_each([&](Index batch, Index head, Index query, double position, const Tokens& keys) {
    d_scores.load(batch, head, query, row);
    if (backward.hooks.bias) sums.add_bias(backward.hooks, head, position, keys, d_scores.width(), row);
    TileMaker<Scalar> maker(rows.queries, rows.keys, batch);
    for (Index piece = 0; backward.hooks.tile_bias && piece < divide_up(d_scores.width(), most_tile_keys); ++piece) {
      const Span some = Span{0, d_scores.width()}.piece(piece, most_tile_keys);
      sums.add_tile(backward.hooks.tile_bias, maker.tile(head, {query, query + 1}, some, {}),
                    {.scores = {row + some.first, {1, some.size()}}});
    }
  });
  add_totals(sums.totals(), backward.d_weights);
}

POSENC_COMPILED_FUNCTION(run_embeddings_backward);
POSENC_COMPILED_FUNCTION(run_heads_backward);
POSENC_COMPILED_FUNCTION(run_bias_backward);

}  // namespace posenc::detail
