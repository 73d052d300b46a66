// QueryPanel: some rows of a block, turned so that each is a column, with the state of their softmax.
//
// Where a block has enough rows to fill the lanes, its panels meet the keys. They hand their sums to the rows at the
// end, and after every few tiles, which keeps a sum in Scalar short however many keys there are.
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
  Scalar *q, *out;                                                     // [head_dim], [sums.stride]
  Scalar *max, *sum, *squared_norms;                                   // the last only with a bias
  Span any = {}, all = {};                                             // the keys in the range of any query, and of all
  Index tiles = 0;                                                     // whose sums it holds
  Scalar log_least_value = std::numeric_limits<Scalar>::max_exponent;  // among the tiles seen

  static constexpr Index most_tiles = 32;

  /// It leaves the values in the rows' partial sums, which must have been flushed.
  POSENC_NOINLINE void hand_over() const {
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
    std::fill_n(out, sums.stride * stride, Scalar{0});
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
        width_(kernels<ColumnKernels<Scalar>>().most_queries),
        size_(call.head_dim + align_up(call.value_dim, tiles_.pack) + 3),
        panels_(scratch, blocks, count_panels(rows)),
        data_(scratch, blocks, align_up(rows, tiles_.pack) * size_) {}

  /// Of a block that has started.
  std::span<Panel> of(const QueryBlock<Scalar>& block, Index slot) const {
    return {panels_[slot], to_size(count_panels(block.count()))};
  }

  /// The packs are shared out evenly, as a panel of one is slow. The first queries, which may see the fewest keys, get
  /// the narrower panels.
  POSENC_NOINLINE void start(const QueryBlock<Scalar>& block, Index slot) const {
    const std::span<Panel> panels = of(block, slot);
    Index first = 0, packs_left = divide_up(block.count(), tiles_.pack), panels_left = std::ssize(panels);
    Scalar* q = data_[slot];
    for (Panel& panel : panels) {
      const Index packs = packs_left / panels_left--;
      const Index stride = packs * tiles_.pack, count = min_of(stride, block.count() - first);
      Scalar *const out = q + p_.head_dim * stride, *const max = out + block.sums().stride * stride;
      panel = {block.rows() + first, block.sums().from(first), count, packs, stride, q, out, max,
               max + stride,         max + 2 * stride};
      start(panel, block.kv_head().batch, {block.q() + first * p_.head_dim, count, p_.head_dim, p_.head_dim});
      first += count, packs_left -= packs, q += size_ * stride;
    }
  }

  void hand_over(const QueryBlock<Scalar>& block, Index slot) const {
    for (const Panel& panel : of(block, slot)) panel.hand_over();
  }

 private:
  /// Three packs are quickest, and four are quicker than two.
  Index count_panels(Index rows) const { return max_of(divide_up(rows, tiles_.pack) / 3, divide_up(rows, width_)); }

  void start(Panel& panel, Index batch, const Matrix<const Scalar>& q) const {
    if (panel.count < panel.stride) std::fill_n(panel.q, p_.head_dim * panel.stride, Scalar{0});
    tiles_.transpose(by_pairs_ ? pairs_of(panel, batch) : q, panel.q, panel.stride);
    if (p_.hooks.add_bias) tiles_.squared_norms(q, panel.squared_norms);
    std::fill_n(panel.max, panel.stride, panel.rows->max);
    panel.clear();
    panel.all = panel.rows->range;
    for (const Query& query : std::span(panel.rows, to_size(panel.count))) {
      panel.any = panel.any.joined(query.range);
      panel.all = panel.all.within(query.range);
    }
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
  Index width_, size_;  // the most columns of a panel, and the Scalars of a column
  Slots<Panel> panels_;
  Slots<Scalar> data_;
};

}  // namespace posenc::detail
