// TileTerms: an encoding's tile stage over some rows of a block, which may be of several heads.
#pragma once

#include <span>

#include "../call/tile_stage.hpp"
#include "choices.hpp"
#include "query_rows.hpp"

namespace posenc::detail {

/// Calls use(those of the rows, their head, their queries) for each head among some rows of a block.
template <class Row, class Use>
void for_each_head(std::span<const Row> rows, const Use& use) {
  for (Span some; some.last < std::ssize(rows);) {
    some.first = some.last;
    const Query& first = rows[to_size(some.first)];
    while (some.last < std::ssize(rows) && rows[to_size(some.last)].head == first.head) ++some.last;
    use(some, first.head, some.shifted(first.query - some.first));
  }
}

template <class Scalar>
TileMaker<Scalar> tile_maker(const AttentionCall<Scalar>& p, Index batch) {
  return {p.query_positions, p.key_positions, batch, p.group(), p.scale, streams_keys(p)};
}

template <class Scalar>
class TileTerms {
 public:
  TileTerms(const AttentionCall<Scalar>& call, Index batch) : p_(call), batch_(batch) {}

  template <class Row>
  POSENC_NOINLINE void add_bias(std::span<const Row> rows, Span keys, const TileScores<Scalar>& scores) const {
    TileMaker<Scalar> maker = tile_maker<Scalar>(p_, batch_);
    for_each_head(rows, [&](Span some, Index head, Span queries) {
      p_.hooks.tile_bias(maker.tile(head, queries, keys, from_row(scores, some.first)));
    });
  }

  /// `q` is [rows, head_dim], encoded and not scaled.
  template <class Row>
  POSENC_NOINLINE void add_products(std::span<const Row> rows, Span keys, const TileScores<Scalar>& scores,
                                    const Scalar* q, const Matrix<const Scalar>& k) const {
    TileMaker<Scalar> maker = tile_maker<Scalar>(p_, batch_);
    for_each_head(rows, [&](Span some, Index head, Span queries) {
      const Matrix<const Scalar> own{q + some.first * p_.head_dim, some.size(), p_.head_dim, p_.head_dim};
      p_.hooks.tile_products(maker.tile(head, queries, keys, from_row(scores, some.first), own, k));
    });
  }

 private:
  static TileScores<Scalar> from_row(const TileScores<Scalar>& scores, Index row) {
    return {scores.data + row * scores.query_step, scores.query_step, scores.key_step};
  }

  const AttentionCall<Scalar>& p_;
  Index batch_;
};

}  // namespace posenc::detail
