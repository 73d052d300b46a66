// QueryRows: some queries of every head that shares one KV head, as the rows of one matrix.
#pragma once

#include "../core/hooks.hpp"
#include "../core/operand.hpp"
#include "problem.hpp"
#include "scorer.hpp"

namespace posenc::detail {
inline namespace POSENC_ISA {

/// Row r is query r % queries.size() of the group's head r / queries.size().
struct QueryRows {
  const Problem& p;
  KvHead kv_head;
  Span queries;

  Index count() const { return p.group() * queries.size(); }
  Index head(Index r) const { return kv_head.head * p.group() + r / queries.size(); }
  Index query(Index r) const { return queries.first + r % queries.size(); }
  Tokens tokens() const { return p.query_line.tokens(kv_head.batch, queries.first); }

  Query operator[](Index r) const {
    return {head(r), query(r), p.reach(query(r)), tokens().position(query(r) - queries.first)};
  }

  /// From a tensor laid out as q or out, to [count(), its width].
  template <class Scalar>
  void load(const Operand<Scalar>& x, Scalar* to) const {
    for (Index r = 0; r < count(); r += queries.size())
      x.load_rows(kv_head.batch, head(r), queries, to + r * x.width());
  }

  /// Loads, encodes and scales q.
  template <class Scalar>
  void encode(const Hooks<Scalar>& hooks, const Operand<Scalar>& q, Scalar* to) const {
    load(q, to);
    if (hooks.queries != nullptr) {
      hooks.queries(hooks.encoding, View<Scalar, 3>(to, {p.group(), queries.size(), p.head_dim}), tokens());
    }
    scale_row(static_cast<Scalar>(p.scale), count() * p.head_dim, to);
  }
};

}  // namespace POSENC_ISA
}  // namespace posenc::detail
