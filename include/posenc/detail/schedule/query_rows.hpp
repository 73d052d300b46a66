// QueryRows: some queries of every head that shares one KV head, as the rows of one matrix.
#pragma once

#include "../call/attention_call.hpp"

namespace posenc::detail {

/// One query of one head.
struct Query {
  Index head, query;
  Span range;  // of the keys that it may see
  double position;
};

/// Some rows of what QueryRows::encode wrote.
template <class Scalar>
struct EncodedQueries {
  const Scalar* scaled;
  const Scalar* unscaled;  // only for an encoding that reads them

  EncodedQueries from(Index row, Index head_dim) const { return {scaled + row * head_dim, unscaled + row * head_dim}; }
};

/// The queries of the group's first head come first, then those of the next.
template <class Scalar>
struct QueryRows {
  const AttentionCall<Scalar>& p;
  KvHead kv_head;
  Span queries;

  /// How many queries make a block of about `rows` rows.
  static Index per_block(const Problem& p, Index rows) {
    return min_of(round_up(divide_up(rows, p.group()), panel_rows), p.queries);
  }

  /// The Scalars that encode() writes for each row.
  static Index room(const AttentionCall<Scalar>& p) { return p.hooks.tile_products ? 2 * p.head_dim : p.head_dim; }

  /// From the scaled queries to the copy that is kept for an encoding that reads them; 0 for any other.
  Index to_unscaled() const { return count() * (room(p) - p.head_dim); }

  Index count() const { return p.group() * queries.size(); }
  Tokens tokens() const { return p.query_positions.tokens(kv_head.batch, queries.first, p.heads_of(kv_head).first); }

  /// From the first of `keys` that is in any of their ranges to the last.
  Span reach(Span keys) const { return p.visible.reach(kv_head.batch, queries, keys); }

  /// Sets each row to {its Query}.
  template <class Row>
  void describe(Row* rows) const {
    const Tokens own = tokens();
    const Span heads = p.heads_of(kv_head);
    for (Index i = 0, count = queries.size(); i < count; ++i) {
      Query query{heads.first, queries.first + i, p.visible.range(kv_head.batch, queries.first + i), own.position(i)};
      for (Index r = i; query.head < heads.last; ++query.head, r += count) rows[r] = {query};
    }
  }

  /// From a tensor laid out as q or out, to [count(), its width].
  void load(const Operand<Scalar>& x, Scalar* to) const {
    for (Span heads = p.heads_of(kv_head); !heads.empty(); ++heads.first, to += queries.size() * x.width()) {
      x.load(p.origin.batch + kv_head.batch, heads.first, p.origin.query + queries.first, to, queries.size());
    }
  }

  void store(const Scalar* from, Index stride, const Operand<Scalar>& x) const {
    for (Span heads = p.heads_of(kv_head); !heads.empty(); ++heads.first, from += queries.size() * stride) {
      x.store(p.origin.batch + kv_head.batch, heads.first, p.origin.query + queries.first, from, queries.size(),
              stride);
    }
  }

  /// Where a query's row lies in such a tensor, which holds Scalars, with the next rows of its head.
  Matrix<Scalar> in_place(const Operand<Scalar>& x, const Query& first, Index rows) const {
    return x.in_place(p.origin.batch + kv_head.batch, first.head, p.origin.query + first.query, rows);
  }

  /// Their rows of such a tensor. `offsets` has room for count().
  ReadAhead::Rows to_fetch(const Region& x, Index* offsets) const {
    const Index heads = p.group(), rows = queries.size(), head_stride = x.strides[1], stride = x.strides[2];
    for (Index head = 0; heads > 1 && head < heads; ++head) {
      for (Index i = 0; i < rows; ++i) offsets[head * rows + i] = head * head_stride + i * stride;
    }
    return {x.row(p.origin.batch + kv_head.batch, p.heads_of(kv_head).first, p.origin.query + queries.first), count(),
            x.width() * x.element_size, stride, heads > 1 ? offsets : nullptr};
  }

  POSENC_NOINLINE void encode_unscaled(Scalar* to) const {
    load(p.q, to);
    if (p.hooks.queries) p.hooks.queries({to, {p.group(), queries.size(), p.head_dim}}, tokens());
  }

  /// Loads, encodes and scales q.
  void encode(Scalar* to) const {
    encode_unscaled(to);
    std::copy_n(to, to_unscaled(), to + to_unscaled());
    kernels<RowKernels<Scalar>>().scale({to, 1, count() * p.head_dim, 0}, static_cast<Scalar>(p.scale));
  }
};

}  // namespace posenc::detail
