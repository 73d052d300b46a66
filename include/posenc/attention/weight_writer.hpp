// The attention weights, on request. The fused pass never holds a whole row of them, so once a block knows its maxima
// and sums, it meets the same tiles again. The scores then have the same bits as those that made the result.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <span>

#include "../core/memory.hpp"
#include "key_tiles.hpp"
#include "scorer.hpp"
#include "softmax.hpp"

namespace posenc::detail {
inline namespace POSENC_ISA {

template <class Scalar>
class WeightWriter {
  using Rows = std::span<const Row<Scalar>>;

 public:
  /// Writes zeros, which stay for the keys that are hidden. `q` is encoded, [rows, head_dim].
  WeightWriter(const Problem& problem, const BiasTable<Scalar>& biases, Index batch, Rows rows, const Scalar* q)
      : p_(problem), scorer_(problem, biases, batch, true), batch_(batch), rows_(rows), q_(q) {
    for (const Row<Scalar>& row : rows) std::fill_n(weights_of(row), p_.keys, 0.0F);
  }

  void see(KeyTile<Scalar> tile) {
    scorer_.move_to(tile.keys);
    for (Index first = 0; first < std::ssize(rows_); first += strip_rows) {
      const Index count = min_of<Index>(strip_rows, std::ssize(rows_) - first);
      see_strip(tile, rows_.subspan(to_size(first), to_size(count)), q_ + first * p_.head_dim);
    }
  }

 private:
  float* weights_of(const Row<Scalar>& row) const {
    return &p_.options.attention_weights(batch_, row.head, row.query, 0);
  }

  void see_strip(KeyTile<Scalar>& tile, Rows rows, const Scalar* q) {
    std::array<typename Scorer<Scalar>::Sight, strip_rows> sights;
    Span columns;
    for (std::size_t r = 0; r < rows.size(); ++r) {
      sights[r] = scorer_.look(rows[r], bias_room_.data() + r * most_tile_keys);
      columns = columns.joined(sights[r].columns);
    }
    if (columns.empty()) return;
    tile.score({std::ssize(rows), q, p_.head_dim, scores_.data(), most_tile_keys}, columns);
    for (std::size_t r = 0; r < rows.size(); ++r) {
      Scalar* const scores = scores_.data() + r * most_tile_keys;
      scorer_.finish(rows[r], sights[r], packs_over<Scalar>(columns), scores);
      float* const weights = weights_of(rows[r]) + tile.keys.first;
      for (Index i = sights[r].columns.first; i < sights[r].columns.last; ++i) {
        if (is_lowest_or_less(scores[i])) continue;
        weights[i] = static_cast<float>(std::exp(scores[i] - rows[r].max) / rows[r].sum);
      }
    }
  }

  const Problem& p_;
  Scorer<Scalar> scorer_;
  Index batch_;
  Rows rows_;
  const Scalar* q_;
  alignas(alignment) std::array<Scalar, strip_rows * most_tile_keys> scores_, bias_room_;
};

}  // namespace POSENC_ISA
}  // namespace posenc::detail
