// The one place that makes the tiles of an encoding's tile stage, for every pass and for add_bias.
#pragma once

#include "call_positions.hpp"
#include "hooks.hpp"

namespace posenc::detail {

/// Where the scores of some queries and keys lie. A null `data` means that they are not wanted.
template <class Scalar>
struct TileScores {
  Scalar* data = nullptr;
  Index query_step = 0, key_step = 0;
};

/// The tiles of one batch row. It refers to the positions.
template <class Scalar>
class TileMaker {
 public:
  /// `group` query heads share a KV head.
  TileMaker(const CallPositions& queries, const CallPositions& keys, Index batch, Index group = 1, double scale = 0,
            bool has_few_queries = true)
      : queries_(queries),
        keys_(keys),
        batch_(batch),
        group_(group),
        has_few_queries_(has_few_queries),
        scale_(static_cast<Scalar>(scale)) {}

  /// `q` and `k` are the rows of those queries and keys, and are for a ProductTile alone.
  TileData<Scalar> tile(Index head, Span queries, Span keys, const TileScores<Scalar>& scores,
                        const Matrix<const Scalar>& q = {}, const Matrix<const Scalar>& k = {}) {
    return {queries_.tokens(batch_, queries.first, head),
            keys_.tokens(batch_, keys.first, head / group_),
            queries.size(),
            keys.size(),
            scores.data != nullptr ? scores.data : &unwanted_,
            scores.query_step,
            scores.key_step,
            view_of(q),
            view_of(k),
            scale_,
            has_few_queries_};
  }

  /// Adds the terms of one query over any number of keys to a row of scores. `k` has the rows of all of them.
  void add_row(const AddTile<Scalar>& hook, Index head, Index query, Index keys, Scalar* scores,
               const Matrix<const Scalar>& q = {}, const Matrix<const Scalar>& k = {}) {
    for (Index piece = 0; hook && piece < divide_up(keys, most_tile_keys); ++piece) {
      const Span some = Span{0, keys}.piece(piece, most_tile_keys);
      hook(tile(head, {query, query + 1}, some, {scores + some.first, 0, 1}, q,
                {k[some.first], some.size(), k.columns, k.stride}));
    }
  }

  template <class T>
  static View<T, 2> view_of(const Matrix<T>& rows) {
    if (rows.data == nullptr) return {};
    return {rows.data, {rows.rows, rows.columns}, {rows.stride, 1}};
  }

 private:
  const CallPositions &queries_, &keys_;
  Index batch_, group_;
  bool has_few_queries_;
  Scalar scale_, unwanted_ = 0;
};

}  // namespace posenc::detail
