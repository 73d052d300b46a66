// QueryBlock: the unit of work. Some queries of every head that shares one KV head, so each tile of keys is read once
// for all of them, and the state of their softmax.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

#include "../core/hooks.hpp"
#include "../core/operand.hpp"
#include "query_rows.hpp"
#include "softmax.hpp"

namespace posenc::detail {
inline namespace POSENC_ISA {

template <class Scalar>
class QueryBlock {
 public:
  static Index out_stride(const Problem& problem) { return round_up(problem.value_dim, Pack<Scalar>::size); }

  /// Where a block keeps its encoded queries, [rows, head_dim], and its state.
  struct Memory {
    Scalar* q;
    Row<Scalar>* rows;
    Scalar* out;
  };

  QueryBlock(const Problem& problem, KvHead kv_head, Span queries, const Memory& memory)
      : p_(problem),
        queries_{problem, kv_head, queries},
        count_(queries_.count()),
        q_(memory.q),
        rows_(memory.rows),
        out_(memory.out) {}

  /// The queries have then seen no key.
  void start(const Hooks<Scalar>& hooks, const Operand<Scalar>& q) const {
    queries_.encode(hooks, q, q_);
    for (Index r = 0; r < count_; ++r) {
      const Scalar square = squared_norm(q_ + r * p_.head_dim, p_.head_dim);
      rows_[r] = {queries_[r], is_finite(square) ? norm_bound(square, p_.head_dim) : -1};
    }
    std::fill_n(out_, count_ * out_stride(p_), Scalar{0});
  }

  void see(const KeyTile<Scalar>& tile, SoftmaxStep<Scalar>& step) const {
    step.run(tile, count_, rows_, q_, out_, out_stride(p_));
  }

  bool has_finite_values() const { return is_finite(sum_of_row(out_, count_ * out_stride(p_))); }

  /// Joins the state of the same queries over other keys.
  void merge(const QueryBlock& other) const {
    for (Index r = 0; r < count_; ++r) {
      Row<Scalar>& row = rows_[r];
      const Row<Scalar>& more = other.rows_[r];
      const Scalar max = max_of(row.max, more.max), keep = std::exp(row.max - max), add = std::exp(more.max - max);
      row.max = max;
      row.sum = row.sum * keep + more.sum * add;
      scale_row(keep, out_stride(p_), values(r));
      scale_row(add, out_stride(p_), other.values(r));
      add_row(other.values(r), out_stride(p_), values(r));
    }
  }

  void store(const Operand<Scalar>& out) const {
    for (Index r = 0; r < count_; ++r) {
      const Row<Scalar>& row = rows_[r];
      const bool blind = is_finite(row.sum) && row.sum == 0;
      if (!blind) scale_row(static_cast<Scalar>(1 / row.sum), out_stride(p_), values(r));
      out.store(queries_.kv_head.batch, row.head, row.query, values(r));
      if (is_given(p_.options.log_sum_exp)) {
        p_.options.log_sum_exp(queries_.kv_head.batch, row.head, row.query) =
            blind ? std::numeric_limits<double>::lowest() : row.max + std::log(row.sum);
      }
    }
  }

 private:
  Scalar* values(Index r) const { return out_ + r * out_stride(p_); }

  const Problem& p_;
  QueryRows queries_;
  Index count_;
  Scalar* q_;
  Row<Scalar>* rows_;
  Scalar* out_;
};

}  // namespace POSENC_ISA
}  // namespace posenc::detail
