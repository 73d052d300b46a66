// A block of queries meets the keys in the backward pass, a tile at a time (Dao et al. 2022, arXiv 2205.14135):
//
//   p   = e^(score - log_sum_exp)                   the weights again, with no running maximum
//   d_s = p x (d_out v^T - d_out . out)             the gradient of the scores
//   d_q += d_s k      d_k^T += q^T d_s      d_v^T += d_out^T p
//
// Here q is encoded and scaled, and k encoded. Unlike the forward pass, it leaves out only what is hidden.
#pragma once

#include <algorithm>
#include <array>
#include <limits>

#include "../core/sums.hpp"
#include "backward_keys.hpp"
#include "bias_gradient.hpp"
#include "query_rows.hpp"
#include "scorer.hpp"

namespace posenc::detail {
inline namespace POSENC_ISA {

/// What the blocks of one task read and add to.
template <class Scalar>
struct BackwardTask {
  Span needed;
  const BackwardKeys<Scalar>& keys;
  Scorer<Scalar> scorer;
  KeyGradient<Scalar> d_k, d_v;
  BiasGradient<Scalar> d_bias;
  bool wants_q;
};

/// One worker's, for one block after another.
template <class Scalar>
class BackwardBlock {
  using P = Pack<Scalar>;
  static constexpr Index panel = panel_width<Scalar>;
  static constexpr Index tile_keys = 256;

 public:
  BackwardBlock(const Problem& p, const BiasTable<Scalar>& biases, Index most_rows, Index keys, Scratch& scratch)
      : p_(p),
        biases_(biases),
        // A cache line more than a power of two, so that a column does not crowd into a few sets of the cache.
        stride_(min_of(round_up(keys, panel), tile_keys) + cache_line / Index{sizeof(Scalar)}),
        d_q_stride_(round_up(p.head_dim, P::size)),
        rows_(scratch.take<Row>(most_rows)),
        d_q_totals_(scratch.take<double>(most_rows * d_q_stride_)) {
    const auto part = [](Index count) { return round_up(count, alignment); };
    const Index q = part(most_rows * d_q_stride_), out = part(most_rows * p.value_dim),
                tile = part(most_rows * stride_);
    q_ = scratch.take<Scalar>(3 * q + 2 * out + 2 * tile + (strip_rows + 1) * stride_);
    q_transposed_ = q_ + q;
    d_q_ = q_transposed_ + q;
    d_out_ = d_q_ + q;
    d_out_transposed_ = d_out_ + out;
    weights_ = d_out_transposed_ + out;
    d_scores_ = weights_ + tile;
    slopes_ = d_scores_ + tile;
    bias_room_ = slopes_ + stride_;
  }

  void start(const QueryRows& rows, const Hooks<Scalar>& hooks, const Operand<Scalar>& q, const Operand<Scalar>& out,
             const Operand<Scalar>& d_out) {
    count_ = rows.count();
    rows.encode(hooks, q, q_);
    rows.load(d_out, d_out_);
    rows.load(out, d_out_transposed_);
    for (Index r = 0; r < count_; ++r) start_row(rows, r, d_out_transposed_ + r * p_.value_dim);
    transpose(q_, p_.head_dim, count_, p_.head_dim, q_transposed_, count_);
    transpose(d_out_, p_.value_dim, count_, p_.value_dim, d_out_transposed_, count_);
    std::fill_n(d_q_, count_ * d_q_stride_, Scalar{0});
  }

  void see(BackwardTask<Scalar>& task, Span reach) {
    constexpr Index tiles_per_settling = 16;
    const Index origin = task.needed.first, size = count_ * d_q_stride_;
    const bool settles = task.wants_q && reach.size() > tiles_per_settling * tile_keys;
    if (settles) std::fill_n(d_q_totals_, size, 0.0);
    for (Index first = round_down(reach.first - origin, panel); !reach.empty() && first < reach.last - origin;
         first += tile_keys) {
      task.scorer.move_to(Span{first, first + tile_keys}.shifted(origin).within(task.needed));
      see_tile(task, first);
      if (settles && first / tile_keys % tiles_per_settling == 0) settle(d_q_, size, d_q_totals_);
    }
    if (settles) add_totals(d_q_totals_, View<Scalar, 2>(d_q_, {1, size}));
  }

  void store(const QueryRows& rows, const BackwardHooks<Scalar>& hooks, const Operand<Scalar>& d_q) const {
    scale_row(static_cast<Scalar>(p_.scale), count_ * d_q_stride_, d_q_);
    if (hooks.queries != nullptr) {
      const View<Scalar, 3> padded(d_q_, {p_.group(), rows.queries.size(), d_q_stride_});
      hooks.queries(hooks.encoding, padded.slice(2, 0, p_.head_dim), rows.tokens());
    }
    for (Index r = 0; r < count_; ++r)
      d_q.store(rows.kv_head.batch, rows_[r].head, rows_[r].query, d_q_ + r * d_q_stride_);
  }

 private:
  struct Row : Query {
    // The log-sum-exp is the sum of these two. One float would lose the logarithm beside a bias of -1e9.
    Scalar shift = 0, fine_shift = 0;
    Scalar mean = 0;  // of d_out . v under the row's weights, which is d_out . out
    Span written = {};
  };

  void start_row(const QueryRows& rows, Index r, const Scalar* out) {
    Row& row = rows_[r] = {rows[r]};
    Scalar* const d_out = d_out_ + r * p_.value_dim;
    const double log_sum_exp = p_.options.log_sum_exp(rows.kv_head.batch, row.head, row.query);
    if (is_lowest_or_less(log_sum_exp)) {  // it saw no key, so even a NaN in it must reach none
      row.reach = {};
      std::fill_n(q_ + r * p_.head_dim, p_.head_dim, Scalar{0});
      std::fill_n(d_out, p_.value_dim, Scalar{0});
      return;
    }
    const double shifted = log_sum_exp - biases_.shift(rows.kv_head.batch, row);
    const volatile auto rounded = static_cast<Scalar>(shifted);  // or -Ofast may skip the rounding
    row.shift = rounded;
    row.fine_shift = static_cast<Scalar>(shifted - rounded);
    row.mean = dot_rows(d_out, out, p_.value_dim);
  }

  /// The tile starts at column `first` of the head.
  void see_tile(BackwardTask<Scalar>& task, Index first) {
    Span seen;
    for (Index r = 0; r < count_; r += strip_rows) {
      seen = seen.joined(see_strip(task, first, Span{r, min_of(r + strip_rows, count_)}));
    }
    if (seen.empty()) return;
    seen.last = round_up(seen.last, panel);
    for (Index r = 0; r < count_; ++r) {
      const Span written = rows_[r].written.empty() ? Span{seen.last, seen.last} : rows_[r].written;
      for (Scalar* const row : {weights_ + r * stride_, d_scores_ + r * stride_}) {
        std::fill(row + seen.first, row + written.first, Scalar{0});
        std::fill(row + written.last, row + seen.last, Scalar{0});
      }
    }
    const Span columns = seen.shifted(first);
    if (task.d_v.data != nullptr) task.d_v.add(d_out_transposed_, count_, weights_ + seen.first, stride_, columns);
    if (task.d_k.data != nullptr) task.d_k.add(q_transposed_, count_, d_scores_ + seen.first, stride_, columns);
  }

  /// Returns the columns of the tile for which it wrote weights and gradients. They start at a panel.
  Span see_strip(BackwardTask<Scalar>& task, Index first, Span rows) {
    std::array<typename Scorer<Scalar>::Sight, strip_rows> sights;
    Span columns;
    for (Index i = 0; i < rows.size(); ++i) {
      sights[to_size(i)] = task.scorer.look(rows_[rows.first + i], bias_room_ + i * stride_);
      columns = columns.joined(sights[to_size(i)].columns);
    }
    const Span packs = {round_down(columns.first, panel), round_up(columns.last, P::size)};
    for (Index r = rows.first; r < rows.last; ++r) rows_[r].written = packs;
    if (columns.empty()) return {};

    Scalar *const weights = weights_ + rows.first * stride_, *const d_scores = d_scores_ + rows.first * stride_;
    task.keys.score({rows.size(), q_ + rows.first * p_.head_dim, p_.head_dim, weights + packs.first, stride_},
                    packs.shifted(first));
    multiply<Scalar, Scalar>(
        {rows.size(), d_out_ + rows.first * p_.value_dim, p_.value_dim, d_scores + packs.first, stride_},
        task.keys.v_transposed(packs.shifted(first)));
    for (Index i = 0; i < rows.size(); ++i) see_row(task, first, rows.first + i, sights[to_size(i)]);
    if (task.wants_q) {
      multiply<Scalar, Scalar>({rows.size(), d_scores + columns.first, stride_, d_q_ + rows.first * d_q_stride_,
                                d_q_stride_, keep_all<Scalar>.data()},
                               task.keys.k(columns.shifted(first)));
    }
    return packs;
  }

  /// From the two products to the row's weights and the gradient of q . k.
  void see_row(BackwardTask<Scalar>& task, Index first, Index r, const typename Scorer<Scalar>::Sight& sight) {
    const Row& row = rows_[r];
    Scalar *const weights = weights_ + r * stride_, *const d_scores = d_scores_ + r * stride_;
    if (p_.options.softcap) find_slopes(static_cast<Scalar>(*p_.options.softcap), row.written, weights);
    task.scorer.finish(row, sight, row.written, weights);
    weigh(row, weights, d_scores);
    if (task.d_bias.wanted() && !sight.columns.empty()) {
      task.d_bias.add(row, sight.columns.shifted(task.needed.first + first), task.scorer.keys_in_a_run(),
                      d_scores + sight.columns.first);
    }
    for (Index i = row.written.first; p_.options.softcap && i < row.written.last; i += P::size) {
      weighted(P::load(d_scores + i), P::load(slopes_ + i)).store(d_scores + i);
    }
  }

  /// The softcap's derivative is 1 - tanh^2.
  void find_slopes(Scalar softcap, Span packs, const Scalar* products) const {
    for (Index i = packs.first; i < packs.last; i += P::size) {
      const P tanh = (P::load(products + i) * P::all(1 / softcap)).tanh();
      multiply_add(tanh, -tanh, P::all(1)).store(slopes_ + i);
    }
  }

  POSENC_INLINE static void weigh(const Row& row, Scalar* scores, Scalar* d_scores) {
    const P shift = P::all(row.shift), fine_shift = P::all(row.fine_shift), mean = P::all(row.mean);
    for_each_exponential<Scalar>(
        row.written, [=](Index i) { return (P::load(scores + i) - shift).as_it_is() - fine_shift; },
        [=](Index i, P weight) {
          weight.store(scores + i);
          weighted(weight, P::load(d_scores + i) - mean).store(d_scores + i);
        });
  }

  /// weight x value, but 0 for a weight of 0 even where the value is NaN, as a hidden key's may be.
  POSENC_INLINE static P weighted(P weight, P value) {
    return (weight * value).zero_where(is_equal(weight, P::all(0)));
  }

  const Problem& p_;
  const BiasTable<Scalar>& biases_;
  Index stride_, d_q_stride_, count_ = 0;
  Row* rows_;
  double* d_q_totals_;
  Scalar *q_, *q_transposed_, *d_q_, *d_out_, *d_out_transposed_;
  Scalar *weights_, *d_scores_, *slopes_, *bias_room_;
};

}  // namespace POSENC_ISA
}  // namespace posenc::detail
