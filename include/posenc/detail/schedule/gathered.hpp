// Terms that lie in a small table, at the sum of an offset for the query and an offset for the key.
#pragma once

#include "../../core/tile.hpp"
#include "../kernels/tables.hpp"

namespace posenc::detail {

/// Room for such a table. The kernel reads whole packs, which may start before it or end after it.
template <class Scalar, Index Size>
class GatherTable {
 public:
  static constexpr Index capacity = Size;

  /// Of a table of `size` terms, which the caller then writes.
  Scalar* start(Index size) {
    std::fill_n(values_.data(), margin, Scalar{0});
    std::fill_n(values_.data() + margin + size, margin, Scalar{0});
    return values_.data() + margin;
  }

  /// To the scores of some of a tile's queries and keys, each with an offset. It is quickest where those of the axis
  /// that lies along memory rise by one, or stay level.
  void add_to(const TileData<Scalar>& tile, Span queries, Span keys, const Index* of_queries,
              const Index* of_keys) const {
    Scalar* const first = tile.scores + queries.first * tile.query_step + keys.first * tile.key_step;
    const auto add = kernels<RowKernels<Scalar>>().add_gathered;
    if (tile.key_step == 1) {
      add(values_.data() + margin, of_queries, of_keys, {first, queries.size(), keys.size(), tile.query_step});
    } else if (tile.query_step == 1) {
      add(values_.data() + margin, of_keys, of_queries, {first, keys.size(), queries.size(), tile.key_step});
    }
  }

 private:
  static constexpr Index margin = most_panel_columns;  // at least a pack

  alignas(alignment) std::array<Scalar, Size + 2 * margin> values_;
};

}  // namespace posenc::detail
