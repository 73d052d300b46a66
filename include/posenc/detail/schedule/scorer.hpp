// Scorer: from a panel of queries and a tile of keys to the scores that a softmax takes. Decoding, the backward pass
// and the attention weights all get their scores here. At whole positions they agree with PanelSoftmax on every bit.
#pragma once

#include "bias_table.hpp"
#include "key_tiles.hpp"
#include "tile_terms.hpp"

namespace posenc::detail {

/// Points a row to the options' mask and bias for a query. Its column 0 is the key `first`.
template <class Scalar>
void set_given(ScoreRow<Scalar>& row, const Visibility& visible, Index batch, const Query& query, Index first) {
  row.given_bias_varies = visible.bias.extent(3) > 1;
  if (visible.mask.extent(3) > 1) row.mask = &visible.mask(batch, query.head, query.query, first);
  if (visible.bias.extent(3) > 0)
    row.given_bias = &visible.bias(batch, query.head, query.query, row.given_bias_varies ? first : 0);
}

template <class Scalar>
class Scorer {
 public:
  const TileKernels<Scalar>& tiles = kernels<TileKernels<Scalar>>();
  ScorePanel<Scalar> panel;  // the latest result

  Scorer(const AttentionCall<Scalar>& problem, const BiasTable<Scalar>& biases, Index batch, bool nan_safe)
      : panel{.softcap = static_cast<Scalar>(problem.options.softcap.value_or(0)), .nan_safe = nan_safe},
        p_(problem),
        biases_(biases),
        batch_(batch) {}

  void move_to(Span tile) {
    tile_ = tile;
    keys_in_a_run_ = biases_.is_run(batch_, tile.within(Span{0, p_.keys}));
  }

  bool keys_in_a_run() const { return keys_in_a_run_; }

  /// Makes a query row r of the panel.
  void set_row(Index r, const Query& query) {
    ScoreRow<Scalar>& row = panel.rows[to_size(r)];
    row.columns = tile_.within(query.range).shifted(-tile_.first);
    if (!is_plain_) set_additions(r, query);
  }

  /// Scores the rows that have been set, which follow one another in their block. False, with nothing written, if none
  /// sees a key.
  POSENC_NOINLINE bool score(KeyTile<Scalar>& tile, EncodedQueries<Scalar> q, const Matrix<Scalar>& scores) {
    panel.scores = scores;
    panel.columns = {};
    for (ScoreRow<Scalar>& row : std::span(panel.rows.data(), to_size(scores.rows))) {
      if (row.columns.empty()) row = {};
      panel.columns = panel.columns.joined(row.columns);
    }
    if (panel.columns.empty()) return false;
    tile.score({scores.rows, q.scaled, p_.head_dim, scores.data, scores.stride}, panel.columns, tiles.pack);
    if (p_.hooks.tile_products) {
      TileTerms<Scalar>(p_, batch_)
          .add_products(queries(), keys(), in_place(), q.unscaled, tile.key_rows(panel.columns));
    }
    if (p_.hooks.tile_bias) {
      finish_with_tile_bias();
    } else {
      tiles.finish_scores(panel);
    }
    return true;
  }

 private:
  POSENC_NOINLINE void set_additions(Index r, const Query& query) {
    ScoreRow<Scalar>& row = panel.rows[to_size(r)] = {};
    queries_[to_size(r)] = query;
    const Span keys = p_.visible.trimmed(batch_, query.head, query.query, tile_.within(query.range));
    if (keys.empty()) return;
    row.columns = keys.shifted(-tile_.first);
    set_given(row, p_.visible, batch_, query, tile_.first);
    if (biases_.active())
      row.bias = biases_.row(batch_, query, keys, keys_in_a_run_, &bias_buffer_[to_size(r * most_tile_keys)]);
  }

  std::span<const Query> queries() const { return {queries_.data(), to_size(panel.scores.rows)}; }
  Span keys() const { return panel.columns.shifted(tile_.first); }
  TileScores<Scalar> in_place() const { return {panel.scores.data + panel.columns.first, panel.scores.stride, 1}; }

  /// In the order of a panel, so that large scores round alike: the softcap and the bias, the tile's terms, the
  /// options.
  POSENC_NOINLINE void finish_with_tile_bias() {
    ScorePanel<Scalar> before = panel, after = panel;
    after.softcap = 0;
    for (ScoreRow<Scalar>& row : before.rows) row.given_bias = nullptr, row.mask = nullptr;
    for (ScoreRow<Scalar>& row : after.rows) row.bias = nullptr;
    if (panel.softcap > 0 || biases_.active()) tiles.finish_scores(before);
    TileTerms<Scalar>(p_, batch_).add_bias(queries(), keys(), in_place());
    if (panel.nan_safe) hide_by_terms();
    tiles.finish_scores(after);
    panel.rows = after.rows;
  }

  /// A term hides its key even if their sum is NaN. So the terms are asked for again, alone.
  void hide_by_terms() {
    const Index count = panel.columns.size();
    std::fill_n(bias_buffer_.data(), panel.scores.rows * count, Scalar{0});
    TileTerms<Scalar>(p_, batch_).add_bias(queries(), keys(), {bias_buffer_.data(), count, 1});
    for (Index r = 0; r < panel.scores.rows; ++r) {
      for (Index i = 0; i < count; ++i) {
        if (is_lowest_or_less(bias_buffer_[to_size(r * count + i)]))
          panel.scores[r][panel.columns.first + i] = hidden<Scalar>;
      }
    }
  }

  const AttentionCall<Scalar>& p_;
  const BiasTable<Scalar>& biases_;
  Index batch_;
  bool is_plain_ = !biases_.active() && !p_.visible.has_masks() && !p_.hooks.has_tiles(), keys_in_a_run_ = true;
  Span tile_;
  std::array<Query, panel_rows> queries_;  // of the rows, unless the call is plain
  alignas(alignment) std::array<Scalar, panel_rows * most_tile_keys> bias_buffer_;
};

}  // namespace posenc::detail
