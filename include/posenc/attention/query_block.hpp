// QueryBlock: the unit of work. Some queries of every head that shares one KV head, so each tile of keys is read once
// for all of them, and the state of their softmax.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

#include "../core/hooks.hpp"
#include "../core/memory.hpp"
#include "../core/operand.hpp"
#include "query_rows.hpp"
#include "softmax.hpp"
#include "weight_writer.hpp"

namespace posenc::detail {
inline namespace POSENC_ISA {

/// Room for the states of some blocks of up to `rows` rows.
template <class Scalar>
class BlockStates {
 public:
  BlockStates(const Problem& problem, Scratch& scratch, Index blocks, Index rows)
      : stride_(round_up(problem.value_dim, Pack<Scalar>::size)),
        rows_(scratch, blocks, rows),
        recent_(scratch, blocks, rows * stride_),
        totals_(scratch, blocks, rows * stride_) {}

  Row<Scalar>* rows(Index block) const { return rows_[block]; }
  ValueSums<Scalar> sums(Index block) const { return {recent_[block], totals_[block], stride_}; }

 private:
  Index stride_;
  Slots<Row<Scalar>> rows_;
  Slots<Scalar> recent_;
  Slots<double> totals_;
};

template <class Scalar>
class QueryBlock {
 public:
  /// It keeps its encoded queries in `q`, [rows, head_dim], and the rest in one of the states.
  QueryBlock(const QueryRows& queries, Scalar* q, const BlockStates<Scalar>& states, Index state)
      : p_(queries.p),
        queries_(queries),
        count_(queries.count()),
        q_(q),
        rows_(states.rows(state)),
        out_(states.sums(state)) {}

  /// The queries have then seen no key.
  void start(const Hooks<Scalar>& hooks, const Operand<Scalar>& q) const {
    queries_.encode(hooks, q, q_);
    for (Index r = 0; r < count_; ++r) {
      const Scalar square = squared_norm(q_ + r * p_.head_dim, p_.head_dim);
      rows_[r] = {queries_[r], is_finite(square) ? norm_bound(square, p_.head_dim) : -1};
    }
    std::fill_n(out_.recent, count_ * out_.stride, Scalar{0});
  }

  void see(const KeyTile<Scalar>& tile, SoftmaxStep<Scalar>& step) const { step.run(tile, count_, rows_, q_, out_); }

  bool has_finite_values() const {
    double sum = sum_of_row(out_.recent, count_ * out_.stride);
    for (Index r = 0; r < count_; ++r) {
      sum += rows_[r].sum + (rows_[r].has_totals ? sum_of_row(out_.from(r).totals, out_.stride) : 0);
    }
    return is_finite(sum);
  }

  /// Joins the state of the same queries over other keys.
  void merge(const QueryBlock& other) const {
    for (Index r = 0; r < count_; ++r) {
      Row<Scalar>&row = rows_[r], &more = other.rows_[r];
      const Scalar most = max_of(row.max, more.max);
      const double keep = std::exp(row.max - most), add = std::exp(more.max - most);
      row.max = most;
      row.sum = row.sum * keep + more.sum * add;
      row.shrink *= keep;
      more.shrink *= add;
      out_.from(r).settle_row(row, keep);
      other.out_.from(r).settle_row(more, add);
      add_row(other.out_.from(r).totals, out_.stride, out_.from(r).totals);
    }
  }

  void store(const Operand<Scalar>& out, const BiasTable<Scalar>& biases) const {
    const Index batch = queries_.kv_head.batch;
    for (Index r = 0; r < count_; ++r) {
      Row<Scalar>& row = rows_[r];
      const bool blind = is_finite(row.sum) && row.sum == 0;
      divide(out_.from(r), row, blind ? 1 : row.sum);
      out.store(batch, row.head, row.query, out_.from(r).recent);
      if (is_given(p_.options.log_sum_exp)) {
        p_.options.log_sum_exp(batch, row.head, row.query) =
            blind ? std::numeric_limits<double>::lowest() : biases.shift(batch, row) + row.max + std::log(row.sum);
      }
    }
  }

  /// For a block that has seen all its keys. Its queries are encoded again, as another block may have used their room.
  WeightWriter<Scalar> weight_writer(const Hooks<Scalar>& hooks, const Operand<Scalar>& q,
                                     const BiasTable<Scalar>& biases) const {
    queries_.encode(hooks, q, q_);
    return {p_, biases, queries_.kv_head.batch, {rows_, to_size(count_)}, q_};
  }

 private:
  /// Leaves the row's result among the recent sums.
  static void divide(const ValueSums<Scalar>& values, Row<Scalar>& row, double sum) {
    if (!row.has_totals) return scale_row(static_cast<Scalar>(row.unit / sum), values.stride, values.recent);
    row.shrink /= sum;
    values.settle_row(row, 1 / sum);
    convert_row<double>(values.totals, values.stride, values.recent);
  }

  const Problem& p_;
  QueryRows queries_;
  Index count_;
  Scalar* q_;
  Row<Scalar>* rows_;
  ValueSums<Scalar> out_;
};

}  // namespace POSENC_ISA
}  // namespace posenc::detail
