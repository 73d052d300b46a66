// QueryPanel: some rows of a block, turned so that each is a column, with the state of their softmax.
//
// Where a block has enough rows to fill the lanes, its panels meet the keys. They hand their sums to the rows at the
// end, and after every few tiles, which keeps a sum in Scalar short however many keys there are. For short texts the
// trips into and out of the lanes weigh much, so where they can, panels read q and write out directly.
#pragma once

#include "choices.hpp"
#include "query_block.hpp"

namespace posenc::detail {

/// Each array has rows of `stride` columns, which are whole `packs`. The first `count` are queries.
template <class Scalar>
struct QueryPanel {
  RunningRow<Scalar>* rows;
  ValueSums<Scalar> sums;  // the rows'
  Index count, packs, stride;
  Scalar *q, *out;  // [head_dim], [sums.stride]
  Scalar *max, *sum;
  Scalar* norms;                   // only with a bias: upper bounds on the scaled queries' norms
  const Scalar* q_rows = nullptr;  // only for an encoding that reads them: [count, head_dim], not scaled
  Span any = {}, all = {};         // the keys in the range of any query, and of all
  Index tiles = 0;                 // whose sums it holds; with none, `out` is not yet written
  Scalar log_least_value = std::numeric_limits<Scalar>::max_exponent;  // among the tiles seen

  static constexpr Index most_tiles = 32;

  bool is_of_one_head() const { return rows->head == rows[count - 1].head; }

  /// It leaves the values in the rows' partial sums, which must have been flushed.
  POSENC_NOINLINE void hand_over() const {
    if (tiles == 0) std::fill_n(out, sums.stride * stride, Scalar{0});
    kernels<TileKernels<Scalar>>().transpose({out, sums.stride, count, stride}, sums.partial, sums.stride);
    for (Index r = 0; r < count; ++r) {
      RunningRow<Scalar>& row = rows[r];
      if (row.has_totals) row.totals_scale = std::exp(static_cast<double>(row.max) - max[r]);
      row.sum = row.sum * row.totals_scale + sum[r];
      row.max = max[r];
    }
  }

  void flush() {
    hand_over();
    for (Index r = 0; r < count; ++r) sums.from(r).flush(rows[r]);
    clear();
  }

  void clear() {
    std::fill_n(sum, stride, Scalar{0});
    tiles = 0;
  }
};

/// Room for the panels of some blocks of up to `rows` rows.
template <class Scalar>
class QueryPanels {
  using Panel = QueryPanel<Scalar>;

 public:
  POSENC_NOINLINE QueryPanels(const AttentionCall<Scalar>& call, Scratch& scratch, Index blocks, Index rows)
      : p_(call),
        width_(columns_.most_queries),
        size_(call.head_dim + align_up(call.value_dim, tiles_.pack) + 3),
        panels_(scratch, blocks, count_panels(rows)),
        data_(scratch, blocks, align_up(rows, tiles_.pack) * size_) {}

  /// Of a block that has started.
  std::span<Panel> of(const QueryBlock<Scalar>& block, Index slot) const {
    return {panels_[slot], to_size(count_panels(block.count()))};
  }

  /// In place of the block's own start.
  POSENC_NOINLINE void start(const QueryBlock<Scalar>& block, Index slot) const {
    const QueryRows<Scalar>& queries = block.queries();
    const std::span<Panel> panels = lay_out(block, slot);
    queries.describe(block.rows());
    const bool in_place = !p_.hooks.queries && !p_.hooks.tile_products && can_use(p_.q, panels);
    if (!in_place) queries.encode_unscaled(block.unscaled_q());
    Scalar* encoded = block.unscaled_q();
    for (Panel& panel : panels) {
      const Matrix<Scalar> copy{encoded, panel.count, p_.head_dim, p_.head_dim};
      start(panel, queries.kv_head.batch, in_place ? queries.in_place(p_.q, *panel.rows, panel.count) : copy);
      panel.q_rows = encoded;
      encoded += panel.count * p_.head_dim;
    }
  }

  /// For panels that have seen all their keys. It may give up, with a part of `out` written, and the block must then
  /// store the result: where the call asks for more than a plain softmax's `out`, a panel does not hold the whole of
  /// its sums, or they are not finite.
  POSENC_NOINLINE bool store(const QueryBlock<Scalar>& block, Index slot) const {
    if (is_given(p_.options.log_sum_exp) || is_given(p_.options.sink_logits) || p_.wants_weights()) return false;
    const std::span<Panel> panels = of(block, slot);
    const bool in_place = can_use(p_.out, panels);
    for (const Panel& panel : panels) {
      if (panel.tiles == 0 || panel.rows->has_totals) return false;
      const Matrix<Scalar> copy{panel.sums.partial, panel.count, p_.value_dim, panel.sums.stride};
      const Matrix<Scalar> to = in_place ? block.queries().in_place(p_.out, *panel.rows, panel.count) : copy;
      if (!columns_.to_rows({panel.out, p_.value_dim, panel.count, panel.stride}, panel.sum, to.data, to.stride))
        return false;
    }
    if (!in_place) block.queries().store(block.sums().partial, block.sums().stride, p_.out);
    return true;
  }

  void hand_over(const QueryBlock<Scalar>& block, Index slot) const {
    for (const Panel& panel : of(block, slot)) panel.hand_over();
  }

 private:
  /// Three packs are quickest, and four are quicker than two.
  Index count_panels(Index rows) const { return max_of(divide_up(rows, tiles_.pack) / 3, divide_up(rows, width_)); }

  /// The packs are shared out evenly, as a panel of one is slow. The first queries, which may see the fewest keys, get
  /// the narrower panels.
  std::span<Panel> lay_out(const QueryBlock<Scalar>& block, Index slot) const {
    const std::span<Panel> panels = of(block, slot);
    Index first = 0, packs_left = divide_up(block.count(), tiles_.pack), panels_left = std::ssize(panels);
    Scalar* q = data_[slot];
    for (Panel& panel : panels) {
      const Index packs = packs_left / panels_left--;
      const Index stride = packs * tiles_.pack, count = min_of(stride, block.count() - first);
      Scalar *const out = q + p_.head_dim * stride, *const max = out + block.sums().stride * stride;
      panel = {block.rows() + first, block.sums().from(first), count, packs, stride, q, out, max,
               max + stride,         max + 2 * stride};
      first += count, packs_left -= packs, q += size_ * stride;
    }
    return panels;
  }

  /// Whether each panel's rows of a tensor are one matrix of Scalars.
  static bool can_use(const Operand<Scalar>& x, std::span<const Panel> panels) {
    return x.holds_scalars() &&
           std::all_of(panels.begin(), panels.end(), [](const Panel& panel) { return panel.is_of_one_head(); });
  }

  /// The queries are encoded, and not scaled.
  void start(Panel& panel, Index batch, const Matrix<const Scalar>& q) const {
    const auto scale = static_cast<Scalar>(p_.scale);
    if (panel.count < panel.stride) std::fill_n(panel.q, p_.head_dim * panel.stride, Scalar{0});
    if (by_pairs_) {
      tiles_.transpose(pairs_of(panel, batch), panel.q, panel.stride);
    } else {
      columns_.to_columns(q, scale, panel.q, panel.stride);
    }
    if (p_.hooks.add_bias) {
      tiles_.squared_norms(q, panel.norms);
      for (Scalar& norm : std::span(panel.norms, to_size(panel.count))) {
        if (is_finite(norm)) norm = norm_bound(norm, p_.head_dim) * std::abs(scale);  // -Ofast's root may lose NaN
      }
    }
    std::fill_n(panel.max, panel.stride, panel.rows->max);
    // No tile writes the channels that fill up a pack, but the rows are handed them.
    std::fill(panel.out + p_.value_dim * panel.stride, panel.out + panel.sums.stride * panel.stride, Scalar{0});
    panel.clear();
    Span any, all = panel.rows->range;
    for (const Query& query : std::span(panel.rows, to_size(panel.count)))
      any = any.joined(query.range), all = all.within(query.range);
    panel.any = any, panel.all = all;
  }

  /// The queries' own bits, in the half of the panel's room that pairs leave free.
  Matrix<const Scalar> pairs_of(const Panel& panel, Index batch) const {
    const Index pairs = p_.head_dim / 2;
    const Matrix<Scalar> rows{panel.q + pairs * panel.stride, panel.count, pairs, pairs};
    for (Index r = 0; r < rows.rows; ++r) {
      const std::byte* const from =
          p_.q.row(p_.origin.batch + batch, panel.rows[r].head, p_.origin.query + panel.rows[r].query);
      std::memcpy(rows[r], from, to_size(pairs) * sizeof(Scalar));
    }
    return rows;
  }

  const AttentionCall<Scalar>& p_;
  bool by_pairs_ = scores_by_pairs(p_);
  const TileKernels<Scalar>& tiles_ = kernels<TileKernels<Scalar>>();
  const ColumnKernels<Scalar>& columns_ = kernels<ColumnKernels<Scalar>>();
  Index width_, size_;  // the most columns of a panel, and the Scalars of a column
  Slots<Panel> panels_;
  Slots<Scalar> data_;
};

}  // namespace posenc::detail
