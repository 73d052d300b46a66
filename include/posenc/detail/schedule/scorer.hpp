// Scorer: from a panel of queries and a tile of keys to the scores that a softmax takes. The forward pass, the backward
// pass and the attention weights all get their scores here, so at whole positions they agree on every bit.
#pragma once

#include "bias_table.hpp"
#include "key_tiles.hpp"

namespace posenc::detail {

/// What the options say of some keys of a tile, whose column 0 is the key `first`.
template <class Scalar>
ScoreRow<Scalar> given_row(const Visibility& visible, Index batch, const Query& query, Index first, Span keys) {
  ScoreRow<Scalar> row{.columns = keys.shifted(-first), .given_bias_varies = visible.bias.extent(3) > 1};
  if (visible.mask.extent(3) > 1) row.mask = &visible.mask(batch, query.head, query.query, first);
  if (visible.bias.extent(3) > 0)
    row.given_bias = &visible.bias(batch, query.head, query.query, row.given_bias_varies ? first : 0);
  return row;
}

template <class Scalar>
class Scorer {
 public:
  const TileKernels<Scalar>& tiles = kernels<TileKernels<Scalar>>();
  ScorePanel<Scalar> panel;  // the latest result

  Scorer(const Problem& problem, const BiasTable<Scalar>& biases, Index batch, bool nan_safe)
      : panel{.softcap = static_cast<Scalar>(problem.options.softcap.value_or(0)), .nan_safe = nan_safe},
        p_(problem),
        biases_(biases),
        batch_(batch) {}

  void move_to(Span tile) {
    tile_ = tile;
    keys_in_a_run_ = biases_.is_run(batch_, tile.within({0, p_.keys}));
  }

  bool keys_in_a_run() const { return keys_in_a_run_; }

  /// Makes a query row r of the panel. The caller may then narrow its columns.
  POSENC_NOINLINE ScoreRow<Scalar>& set_row(Index r, const Query& query) {
    ScoreRow<Scalar>& row = panel.rows[to_size(r)] = {};
    const Visibility& visible = p_.visible;
    Span keys = tile_.within(query.range);
    if (visible.has_masks()) keys = visible.trimmed(batch_, query.head, query.query, keys);
    if (keys.empty()) return row;
    row = given_row<Scalar>(visible, batch_, query, tile_.first, keys);
    if (biases_.active())
      row.bias = biases_.row(batch_, query, keys, keys_in_a_run_, &bias_buffer_[to_size(r * most_tile_keys)]);
    return row;
  }

  /// Scores the rows that have been set, whose encoded queries are `q`. False, with nothing written, if none sees a
  /// key.
  POSENC_NOINLINE bool score(KeyTile<Scalar>& tile, const Scalar* q, const Matrix<Scalar>& scores) {
    panel.scores = scores;
    panel.columns = {};
    for (ScoreRow<Scalar>& row : std::span(panel.rows.data(), to_size(scores.rows))) {
      if (row.columns.empty()) row = {};
      panel.columns = panel.columns.joined(row.columns);
    }
    if (panel.columns.empty()) return false;
    tile.score({scores.rows, q, p_.head_dim, scores.data, scores.stride}, panel.columns, tiles.pack);
    tiles.finish_scores(panel);
    return true;
  }

 private:
  const Problem& p_;
  const BiasTable<Scalar>& biases_;
  Index batch_;
  bool keys_in_a_run_ = true;
  Span tile_;
  alignas(alignment) std::array<Scalar, panel_rows * most_tile_keys> bias_buffer_;
};

}  // namespace posenc::detail
