// One step of the online softmax (Milakov and Gimelshein 2018; Dao et al. 2022): a panel of rows meets a tile of keys.
//
// A row is one query of one head. It keeps its running maximum, m, the sum of e^(score - m), and the values summed
// with those weights. When m rises, both sums shrink by e^(old m - new m).
//
// Values are summed in Scalar until that partial sum outweighs the next tile's by 8 to 1. It is then flushed to totals
// in double, so the additions between tiles cost no more than those of 9 tiles, however many keys there are.
#pragma once

#include "scorer.hpp"

namespace posenc::detail {

template <class Scalar>
struct RunningRow : Query {
  Scalar max = hidden<Scalar> * (1 - std::numeric_limits<Scalar>::epsilon());  // above hidden, which so weighs nothing
  double sum = 0;
  double partial_sum = 0;  // the part of it whose values are not flushed
  bool has_totals = false, finite_totals = true;
  bool is_done = false;                        // while other rows of its block meet the keys again
  double totals_scale = 1, partial_scale = 1;  // by which each has yet to be multiplied
  double inverse = 1;                          // once all keys are seen: from e^(score - max) to a weight
};

/// The weighted sums of some rows' values.
template <class Scalar>
struct ValueSums {
  Scalar* partial;
  double* totals;
  Index stride;

  ValueSums from(Index r) const { return {partial + r * stride, totals + r * stride, stride}; }

  /// Of the first row. The whole sum is also multiplied by `factor`.
  POSENC_NOINLINE void flush(RunningRow<Scalar>& row, double factor = 1) const {
    if (!row.has_totals) std::fill_n(totals, stride, 0.0);
    const auto flush = kernels<RowKernels<Scalar>>().flush;
    row.finite_totals =
        is_finite(flush(partial, stride, totals, row.totals_scale * factor, row.partial_scale * factor));
    row.partial_sum = 0;
    row.has_totals = true;
    row.totals_scale = 1;
  }
};

template <class Scalar>
class SoftmaxStep {
  using Tile = KeyTile<Scalar>;
  using Row = RunningRow<Scalar>;

 public:
  /// `nan_safe` keeps NaN and infinity in hidden values out of the result, as 0 x NaN is NaN, and keeps sums of huge
  /// values from overflowing. It costs speed.
  POSENC_NOINLINE SoftmaxStep(const AttentionCall<Scalar>& problem, const BiasTable<Scalar>& biases, Index batch,
                              bool nan_safe)
      : p_(problem), scorer_(problem, biases, batch, nan_safe) {}

  POSENC_NOINLINE void run(Tile& tile, Index count, Row* rows, EncodedQueries<Scalar> q, const ValueSums<Scalar>& out) {
    scorer_.move_to(tile.keys);
    for (Index first = 0, size = 0; first < count; first += size) {
      const Index left = count - first;
      size = left <= panel_rows ? left : left <= 8 ? 4 : panel_rows;  // a product of one or two rows is slow
      run_panel(tile, size, rows + first, q.from(first, p_.head_dim), out.from(first));
    }
  }

 private:
  void run_panel(Tile& tile, Index count, Row* rows, EncodedQueries<Scalar> q, const ValueSums<Scalar>& out) {
    ScorePanel<Scalar>& panel = scorer_.panel;
    for (Index r = 0; r < count; ++r) scorer_.set_row(r, rows[r]);
    if (!scorer_.score(tile, q, {scores_.data(), count, most_tile_keys, most_tile_keys})) return;
    const bool skips_hidden = panel.nan_safe || p_.visible.has_masks();
    if (skips_hidden) note_visible();
    std::array<Scalar, panel_rows> beta;
    to_weights(rows, out, beta.data());
    const RowPanel<Scalar> weights{count, scores_.data(), most_tile_keys, out.partial, out.stride, beta.data()};
    if (!skips_hidden) return tile.add_values_in_runs(weights, panel.columns);
    if (!panel.nan_safe) return add_visible(tile, weights, ~0U);
    for (Index r = 0; r < count; ++r) {
      kernels<RowKernels<Scalar>>().scale({panel.scores[r] + panel.columns.first, 1, panel.columns.size(), 0},
                                          1 / headroom);
      add_visible(tile, {1, panel.scores[r], 0, out.from(r).partial, 0, &beta[to_size(r)]}, 1U << r);
    }
  }

  /// Turns scores into weights. `beta` gets the factor by which each row's partial sum of values must shrink.
  void to_weights(Row* rows, const ValueSums<Scalar>& out, Scalar* beta) {
    constexpr Scalar least_exponent = least_power<Scalar> * std::numbers::ln2_v<Scalar>;
    ScorePanel<Scalar>& panel = scorer_.panel;
    std::array<double, panel_rows> rescales;  // as a Scalar one would round the same way at every tile of a slow rise
    for (Index r = 0; r < panel.scores.rows; ++r) {
      Scalar &running = rows[r].max, &max = panel.rows[to_size(r)].max;
      rescales[to_size(r)] = 1;
      if (max > running) {
        rescales[to_size(r)] = running - max < least_exponent ? 0 : std::exp(static_cast<double>(running) - max);
        running = max;
      }
      max = running;
    }
    scorer_.tiles.exponentiate(panel);
    for (Index r = 0; r < panel.scores.rows; ++r) {
      Row& row = rows[r];
      const double rescale = rescales[to_size(r)], weight = panel.rows[to_size(r)].sum;
      if (panel.nan_safe) row.partial_scale = headroom;
      if (weight > 0 && row.partial_sum * rescale > 8 * weight) out.from(r).flush(row);
      row.totals_scale *= rescale;
      row.partial_sum = row.partial_sum * rescale + weight;
      row.sum = row.sum * rescale + weight;
      beta[r] = static_cast<Scalar>(rescale);
    }
  }

  /// Weights do not show what was hidden, so the scores are asked first. For all rows at once, one that sees is enough.
  void note_visible() {
    const ScorePanel<Scalar>& panel = scorer_.panel;
    for (Index i = panel.columns.first; i < panel.columns.last; ++i) {
      unsigned rows = 0;
      for (Index r = 0; r < panel.scores.rows && (rows == 0 || panel.nan_safe); ++r) {
        rows |= is_lowest_or_less(panel.scores[r][i]) ? 0U : 1U << r;
      }
      seen_by_[to_size(i)] = static_cast<unsigned char>(rows);
    }
  }

  /// Adds the values of the runs of keys that any of `rows`, a set of bits, sees.
  POSENC_NOINLINE void add_visible(Tile& tile, RowPanel<Scalar> weights, unsigned rows) const {
    const Span columns = scorer_.panel.columns;
    for (Span run{columns.first, columns.first}; run.first < columns.last; run.first = ++run.last) {
      while (run.last < columns.last && (seen_by_[to_size(run.last)] & rows) != 0) ++run.last;
      if (run.empty() && run.first > columns.first) continue;  // the first, even if empty, shrinks the sums
      tile.add_values_in_runs(weights, run);
      weights.beta = accumulate<Scalar>.data();
    }
  }

  static constexpr Scalar headroom = 16 * most_tile_keys;  // above any partial_sum; a power of two changes no digit

  const Problem& p_;
  Scorer<Scalar> scorer_;
  std::array<unsigned char, most_tile_keys> seen_by_;
  alignas(alignment) std::array<Scalar, panel_rows * most_tile_keys> scores_;
};

}  // namespace posenc::detail
