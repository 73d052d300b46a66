// QueryBlock: the unit of work. Some queries of every head that shares one KV head, so each tile of keys is read once
// for all of them, and the state of their softmax.
#pragma once

#include "softmax.hpp"

namespace posenc::detail {

/// Room for the states of some blocks of up to `rows` rows.
template <class Scalar>
class BlockStates {
 public:
  POSENC_NOINLINE BlockStates(const Problem& problem, Scratch& scratch, Index blocks, Index rows)
      : stride_(align_up(problem.value_dim, kernels<TileKernels<Scalar>>().pack)),
        rows_(scratch, blocks, rows),
        partial_(scratch, blocks, rows * stride_),
        totals_(scratch, blocks, rows * stride_) {}

  RunningRow<Scalar>* rows(Index block) const { return rows_[block]; }
  ValueSums<Scalar> sums(Index block) const { return {partial_[block], totals_[block], stride_}; }

 private:
  Index stride_;
  Slots<RunningRow<Scalar>> rows_;
  Slots<Scalar> partial_;
  Slots<double> totals_;
};

template <class Scalar>
class QueryBlock {
  using Row = RunningRow<Scalar>;

 public:
  static constexpr Index full_rows = 192;

  using UseTile = Callback<void(KeyTile<Scalar>&)>;
  using Tiles = Callback<void(UseTile)>;  // calls its argument with each tile of the block's keys

  /// It keeps its encoded queries in `q`, which has QueryRows::room for each, and the rest in one of the states.
  QueryBlock(const QueryRows<Scalar>& queries, Scalar* q, const BlockStates<Scalar>& states, Index state)
      : p_(queries.p),
        queries_(queries),
        count_(queries.count()),
        q_(q),
        rows_(states.rows(state)),
        out_(states.sums(state)) {}

  const QueryRows<Scalar>& queries() const { return queries_; }
  Index count() const { return count_; }
  Scalar* unscaled_q() const { return q_ + queries_.to_unscaled(); }
  Row* rows() const { return rows_; }
  const ValueSums<Scalar>& sums() const { return out_; }

  /// Readies the rows, which have then seen no key. QueryPanels has a start of its own.
  POSENC_NOINLINE void start() const {
    queries_.describe(rows_);
    queries_.encode(q_);
    std::fill_n(out_.partial, count_ * out_.stride, Scalar{0});
  }

  /// Those rows that are not done.
  void attend(KeyTile<Scalar>& tile, SoftmaxStep<Scalar>& step) const {
    for (Span run; run.first < count_; run.first = ++run.last) {
      while (run.last < count_ && !rows_[run.last].is_done) ++run.last;
      if (!run.empty()) step.run(tile, run.size(), rows_ + run.first, q_from(run.first), out_.from(run.first));
    }
  }

  /// Whether any row's result is not finite. Such a row has then seen no key, and the others are done.
  POSENC_NOINLINE bool restart_spoilt_rows() const {
    const auto is_finite_sum = [this](Index first, Index count) {
      const auto magnitude = magnitude_of<Scalar>(out_.from(first).partial, count * out_.stride);
      const auto is_sound = [](const Row& row) { return row.finite_totals && is_finite(row.sum); };
      return magnitude >= 0 && std::all_of(rows_ + first, rows_ + first + count, is_sound);
    };
    if (is_finite_sum(0, count_)) return false;
    for (Index r = 0; r < count_; ++r) {
      rows_[r].is_done = is_finite_sum(r, 1);
      if (rows_[r].is_done) continue;
      rows_[r] = {static_cast<const Query&>(rows_[r])};
      std::fill_n(out_.from(r).partial, out_.stride, Scalar{0});
    }
    queries_.encode(q_);  // panels leave it unwritten, or not scaled
    return true;
  }

  /// Joins the partial result of the same queries over other keys.
  void merge(const QueryBlock& other) const {
    for (Index r = 0; r < count_; ++r) {
      Row &row = rows_[r], &more = other.rows_[r];
      const ValueSums<Scalar> own = out_.from(r), added = other.out_.from(r);
      const Scalar max = max_of(row.max, more.max);
      const double own_factor = std::exp(row.max - max), factor = std::exp(more.max - max);
      row.max = max;
      row.sum = row.sum * own_factor + more.sum * factor;
      own.flush(row, own_factor);
      kernels<RowKernels<Scalar>>().flush(added.partial, own.stride, own.totals, 1, more.partial_scale * factor);
      for (Index i = 0; more.has_totals && i < own.stride; ++i)
        own.totals[i] += added.totals[i] * (more.totals_scale * factor);
    }
  }

  /// For a block that has seen all its keys, which `tiles` gives again if the attention weights are wanted.
  POSENC_NOINLINE void store(const BiasTable<Scalar>& biases, Tiles tiles) const {
    const Index batch = queries_.kv_head.batch;
    const RowKernels<Scalar>& row_kernels = kernels<RowKernels<Scalar>>();
    const bool is_plain = !is_given(p_.options.log_sum_exp) && !is_given(p_.options.sink_logits);
    std::array<Scalar, 64> factors;
    for (Index first = 0; first < count_; first += std::ssize(factors)) {
      const Matrix<Scalar> rows{out_.from(first).partial, min_of(std::ssize(factors), count_ - first), out_.stride,
                                out_.stride};
      for (Index r = 0; r < rows.rows; ++r) {
        Row& row = rows_[first + r];
        if (!is_finite(row.sum) || row.sum != 0) row.inverse = 1 / row.sum;
        if (!is_plain) add_sink_and_store_log_sum(row, biases.shift(batch, row));
        factors[to_size(r)] = static_cast<Scalar>(row.partial_scale * row.inverse);
        if (!row.has_totals && !(row.inverse < least_normal<Scalar>)) continue;  // so small under a heavy sink
        const ValueSums<Scalar> values = out_.from(first + r);
        values.flush(row, row.inverse);
        row_kernels.round_totals(values.totals, values.stride, values.partial);
        factors[to_size(r)] = 1;
      }
      row_kernels.scale_each(rows, factors.data());
    }
    queries_.store(out_.partial, out_.stride, p_.out);
    if (p_.wants_weights()) store_weights(biases, tiles);
  }

 private:
  EncodedQueries<Scalar> q_from(Index row) const {
    return EncodedQueries<Scalar>{q_, unscaled_q()}.from(row, p_.head_dim);
  }

  void add_sink_and_store_log_sum(Row& row, double shift) const {
    const double log_sum_exp = add_sink(row, shift);
    if (is_given(p_.options.log_sum_exp)) p_.log_sum_exp(queries_.kv_head.batch, row.head, row.query) = log_sum_exp;
  }

  /// A sink logit takes its share of the row's weight. Gives the log-sum-exp.
  double add_sink(Row& row, double shift) const {
    const double sink = p_.sink_logit(row.head);
    if (is_finite(row.sum) && row.sum == 0) return sink;  // it saw no key
    if (is_lowest_or_less(sink)) return shift + row.max + std::log(row.sum);
    const double lead = shift - sink + row.max + std::log(row.sum), lesser = std::exp(-std::abs(lead));
    row.inverse *= (lead < 0 ? lesser : 1) / (1 + lesser);
    return (lead < 0 ? sink : shift + row.max + std::log(row.sum)) + std::log1p(lesser);
  }

  // The fused pass never holds a whole row of weights. So once the maxima and sums are known, the same tiles are scored
  // again. The queries are encoded again too, as another block may have used their buffer.
  void store_weights(const BiasTable<Scalar>& biases, Tiles tiles) const {
    const Index batch = queries_.kv_head.batch;
    for (Index r = 0; r < count_; ++r) p_.clear_weights(batch, rows_[r].head, rows_[r].query);
    queries_.encode(q_);
    Scorer<Scalar> scorer(p_, biases, batch, true);
    alignas(alignment) std::array<Scalar, panel_rows * most_tile_keys> buffer;
    tiles([&](KeyTile<Scalar>& tile) {
      scorer.move_to(tile.keys);
      for (Index first = 0; first < count_; first += panel_rows) {
        const Matrix<Scalar> scores{buffer.data(), min_of(panel_rows, count_ - first), most_tile_keys, most_tile_keys};
        for (Index r = 0; r < scores.rows; ++r) scorer.set_row(r, rows_[first + r]);
        scorer.score(tile, q_from(first), scores);
        for (Index r = 0; r < scores.rows; ++r) {
          const Row& row = rows_[first + r];
          float* const weights = p_.weights(batch, row.head, row.query);
          for (Span i = scorer.panel.rows[to_size(r)].columns; !i.empty(); ++i.first) {
            if (is_lowest_or_less(scores[r][i.first])) continue;
            weights[tile.keys.first + i.first] =
                static_cast<float>(std::exp(scores[r][i.first] - row.max) * row.inverse);
          }
        }
      }
    });
  }

  const AttentionCall<Scalar>& p_;
  QueryRows<Scalar> queries_;
  Index count_;
  Scalar* q_;
  Row* rows_;
  ValueSums<Scalar> out_;
};

}  // namespace posenc::detail
