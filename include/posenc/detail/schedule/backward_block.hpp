// A block of queries meets the keys in the backward pass, a tile at a time (Dao et al. 2022, arXiv 2205.14135):
//
//   p   = e^(score - log_sum_exp)                   the weights again, with no running maximum
//   d_s = p x (d_out v^T - d_out . out)             the gradient of the scores
//   d_q += d_s k      d_k^T += q^T d_s      d_v^T += d_out^T p
//
// Here q is encoded and scaled, and k encoded. Unlike the forward pass, it leaves out only what is hidden.
#pragma once

#include "backward_keys.hpp"
#include "bias_gradient.hpp"
#include "scorer.hpp"
#include "sink_gradient.hpp"
#include "tile_gradient.hpp"

namespace posenc::detail {

/// What the blocks of one task read and add to.
template <class Scalar>
struct BackwardTask {
  const BackwardKeys<Scalar>& keys;
  Scorer<Scalar>& scorer;
  KeyGradient<Scalar> d_k, d_v;
  BiasGradient<Scalar> d_bias;
  TileGradient<Scalar> d_tile;
  bool wants_q;
};

/// One worker's, for one block after another.
template <class Scalar>
class BackwardBlock {
  static constexpr Index tile_keys = most_tile_keys;

 public:
  BackwardBlock(const AttentionCall<Scalar>& p, const BiasTable<Scalar>& biases, Index most_rows, Scratch& scratch)
      : p_(p),
        biases_(biases),
        // A cache line more than a power of two, so that a column does not crowd into a few sets of the cache.
        stride_(min_of(BackwardKeys<Scalar>::columns(p), tile_keys) + alignment / Index{sizeof(Scalar)}),
        d_q_stride_(align_up(p.head_dim, tiles_.pack)),
        rows_(scratch.take<Row>(most_rows)),
        softmaxes_(scratch.take<SoftmaxRow<Scalar>>(most_rows)),
        d_q_totals_(scratch.take<double>(most_rows * d_q_stride_)),
        q_(scratch.take<Scalar>(most_rows * QueryRows<Scalar>::room(p))),
        q_transposed_(scratch.take<Scalar>(most_rows * p.head_dim)),
        d_q_(scratch.take<Scalar>(most_rows * d_q_stride_)),
        d_tile_q_(p.hooks.tile_products ? scratch.take<Scalar>(most_rows * d_q_stride_) : nullptr),
        d_tile_totals_(p.hooks.tile_products ? scratch.take<double>(most_rows * d_q_stride_) : nullptr),
        d_out_(scratch.take<Scalar>(most_rows * p.value_dim)),
        d_out_transposed_(scratch.take<Scalar>(most_rows * p.value_dim)),
        weights_(scratch.take<Scalar>(most_rows * stride_)),
        d_scores_(scratch.take<Scalar>(most_rows * stride_)),
        derivatives_(scratch.take<Scalar>(panel_rows * stride_)) {}

  void start(const QueryRows<Scalar>& rows, const Operand<Scalar>& d_out) {
    count_ = rows.count();
    unscaled_q_ = q_ + rows.to_unscaled();
    rows.describe(rows_);
    rows.encode(q_);
    rows.load(d_out, d_out_);
    rows.load(p_.out, d_out_transposed_);
    for (Index r = 0; r < count_; ++r) start_row(rows.kv_head.batch, r, d_out_transposed_ + r * p_.value_dim);
    tiles_.transpose({q_, count_, p_.head_dim, p_.head_dim}, q_transposed_, count_);
    tiles_.transpose({d_out_, count_, p_.value_dim, p_.value_dim}, d_out_transposed_, count_);
    std::fill_n(d_q_, count_ * d_q_stride_, Scalar{0});
  }

  /// Over the keys in the ranges of the `rows` that it has started with.
  void run(BackwardTask<Scalar>& task, const QueryRows<Scalar>& rows) {
    constexpr Index tiles_per_flush = 16;
    const Span needed = p_.needed();
    Span rest = rows.reach(needed);
    const Index size = count_ * d_q_stride_;
    const bool flushes = task.wants_q && rest.size() > tiles_per_flush * tile_keys;
    if (flushes) std::fill_n(d_q_totals_, size, 0.0);
    if (d_tile_q_ != nullptr) std::fill_n(d_tile_q_, size, Scalar{0}), std::fill_n(d_tile_totals_, size, 0.0);
    task.scorer.panel.derivatives = derivatives_;
    for (Index tiles = 1; !rest.empty(); ++tiles) {
      const Index first = align_down(rest.first - needed.first, tiles_.panel_columns);
      const Span tile = Span{first, first + tile_keys}.shifted(needed.first).within(needed);
      task.scorer.move_to(tile);
      run_tile(task, first);
      if (d_tile_q_ != nullptr) kernels<RowKernels<Scalar>>().flush(d_tile_q_, size, d_tile_totals_, 1, 1);
      rest = rows.reach({tile.last, rest.last});
      if (flushes && (tiles % tiles_per_flush == 0 || rest.empty()))
        kernels<RowKernels<Scalar>>().flush(d_q_, size, d_q_totals_, 1, 1);
    }
    if (flushes) add_totals(d_q_totals_, View<Scalar, 2>(d_q_, {1, size}));
  }

  void store(const QueryRows<Scalar>& rows, const Encode<Scalar>& adjoint, const Operand<Scalar>& d_q) const {
    kernels<RowKernels<Scalar>>().scale({d_q_, 1, count_ * d_q_stride_, 0}, static_cast<Scalar>(p_.scale));
    if (d_tile_q_ != nullptr) add_totals(d_tile_totals_, View<Scalar, 2>(d_q_, {1, count_ * d_q_stride_}));
    const Index queries = rows.queries.size();
    if (adjoint)
      adjoint({d_q_, {p_.group(), queries, p_.head_dim}, {queries * d_q_stride_, d_q_stride_, 1}}, rows.tokens());
    rows.store(d_q_, d_q_stride_, d_q);
  }

 private:
  struct Row : Query {
    Span written = {};  // its columns of the tile's weights and their gradient
  };

  void start_row(Index batch, Index r, const Scalar* out) {
    Row& row = rows_[r];
    Scalar* const d_out = d_out_ + r * p_.value_dim;
    const double log_sum_exp = p_.log_sum_exp(batch, row.head, row.query);
    softmaxes_[r] = {};
    if (saw_no_key(p_, row.head, log_sum_exp)) {  // so even a NaN in it must reach none
      row.range = {};
      std::fill_n(q_ + r * p_.head_dim, p_.head_dim, Scalar{0});
      std::fill_n(unscaled_q_ + r * p_.head_dim, p_.head_dim, Scalar{0});
      std::fill_n(d_out, p_.value_dim, Scalar{0});
      return;
    }
    const double shifted = log_sum_exp - biases_.shift(batch, row);
    const volatile auto rounded = static_cast<Scalar>(shifted);  // or -Ofast may skip the rounding
    softmaxes_[r] = {rounded, static_cast<Scalar>(shifted - rounded), gradients_.dot_rows(d_out, out, p_.value_dim)};
  }

  /// The tile starts at column `first` of the head.
  void run_tile(BackwardTask<Scalar>& task, Index first) {
    KeyTile<Scalar> keys = task.keys.keys(first), values = task.keys.values(first);
    Span all;
    for (Index r = 0; r < count_; r += panel_rows) {
      const Span rows{r, min_of(r + panel_rows, count_)};
      const Span written = run_panel(task, keys, values, first, rows).aligned(tiles_.pack);
      for (Index i = rows.first; i < rows.last; ++i) rows_[i].written = written;
      all = all.joined(written);
    }
    if (all.empty()) return;
    all = all.aligned(tiles_.panel_columns);
    for (Index r = 0; r < count_; ++r) {
      const Span written = rows_[r].written.empty() ? Span{all.last, all.last} : rows_[r].written;
      for (Scalar* const row : {weights_ + r * stride_, d_scores_ + r * stride_}) {
        std::fill(row + all.first, row + written.first, Scalar{0});
        std::fill(row + written.last, row + all.last, Scalar{0});
      }
    }
    task.d_v.add(d_out_transposed_, count_, weights_ + all.first, stride_, all.shifted(first));
    task.d_k.add(q_transposed_, count_, d_scores_ + all.first, stride_, all.shifted(first));
  }

  /// Writes some rows' weights and the gradient of their q . k, and returns the columns that any of them sees.
  Span run_panel(BackwardTask<Scalar>& task, KeyTile<Scalar>& keys, KeyTile<Scalar>& values, Index first, Span rows) {
    const ScorePanel<Scalar>& panel = task.scorer.panel;
    const Index count = rows.size(), top = rows.first;
    for (Index r = 0; r < count; ++r) task.scorer.set_row(r, rows_[top + r]);
    const EncodedQueries<Scalar> q = EncodedQueries<Scalar>{q_, unscaled_q_}.from(top, p_.head_dim);
    if (!task.scorer.score(keys, q, {weights_ + top * stride_, count, stride_, stride_})) return {};

    Scalar* const d_scores = d_scores_ + top * stride_;
    values.score({count, d_out_ + top * p_.value_dim, p_.value_dim, d_scores, stride_}, panel.columns, tiles_.pack);
    gradients_.softmax_backward(panel, softmaxes_ + top, d_scores);
    for (Index r = 0; task.d_bias.wanted() && r < count; ++r) {
      const Span own = panel.rows[to_size(r)].columns;
      if (own.empty()) continue;
      task.d_bias.add(rows_[top + r], own.shifted(p_.needed().first + first), task.scorer.keys_in_a_run(),
                      d_scores + r * stride_ + own.first);
    }
    const std::span<const Row> queries(rows_ + top, to_size(count));
    const Span seen = panel.columns.shifted(p_.needed().first + first);
    const Matrix<const Scalar> d_seen{d_scores + panel.columns.first, count, seen.size(), stride_};
    if (p_.hooks.tile_bias) task.d_tile.add_bias(queries, seen, d_seen);
    if (p_.options.softcap) gradients_.softcap_backward(panel, d_scores);
    if (p_.hooks.tile_products) {
      Scalar* const d_q = task.wants_q ? d_tile_q_ + top * d_q_stride_ : nullptr;
      Scalar* const d_k =
          task.d_k.rows != nullptr ? task.d_k.rows + (first + panel.columns.first) * p_.head_dim : nullptr;
      task.d_tile.add_products(queries, seen, d_seen, q.unscaled, keys.key_rows(panel.columns),
                               {d_q, count, p_.head_dim, d_q_stride_}, {d_k, seen.size(), p_.head_dim, p_.head_dim});
    }
    if (task.wants_q) {
      keys.add_values({count, d_scores, stride_, d_q_ + top * d_q_stride_, d_q_stride_, accumulate<Scalar>.data()},
                      panel.columns);
    }
    return panel.columns;
  }

  const AttentionCall<Scalar>& p_;
  const BiasTable<Scalar>& biases_;
  const TileKernels<Scalar>& tiles_ = kernels<TileKernels<Scalar>>();
  const GradientKernels<Scalar>& gradients_ = kernels<GradientKernels<Scalar>>();
  Index stride_, d_q_stride_, count_ = 0;
  Row* rows_;
  SoftmaxRow<Scalar>* softmaxes_;
  double* d_q_totals_;
  Scalar *q_, *q_transposed_, *d_q_;
  Scalar* d_tile_q_;  // the tile stage's part of d_q, which gets no scale; null without one
  double* d_tile_totals_;
  Scalar* unscaled_q_ = nullptr;
  Scalar *d_out_, *d_out_transposed_, *weights_, *d_scores_, *derivatives_;
};

}  // namespace posenc::detail
