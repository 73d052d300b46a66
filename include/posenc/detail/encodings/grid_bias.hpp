// GridBias over a tile. Give each token the code row x (2 columns - 1) + column. A pair's row of the table is then the
// middle one + the query's code - the key's, so along a row of the grid the terms are neighbours in the table.
#pragma once

#include "../schedule/gathered.hpp"

namespace posenc::detail {

/// Of a tile's queries or keys, times a sign.
struct GridCodes {
  std::array<Index, most_tile_keys> codes;
  Index least, most;

  POSENC_INLINE GridCodes(const Tokens& given, Index count, Index columns, Index sign) {
    const Tokens tokens = given;  // copies, which no store can change
    const auto down = static_cast<double>(sign * (2 * columns - 1)), across = static_cast<double>(sign);
    Index low = largest<Index>, high = -low;
    const auto find = [&](Index i) {
      const auto code = static_cast<Index>(tokens.position(i, 0) * down + tokens.position(i, 1) * across);
      codes[to_size(i)] = code;
      low = min_of(low, code), high = max_of(high, code);
    };
    if (tokens.consecutive()) {  // so that neither loop has to ask
      for (Index i = 0; i < count; ++i) find(i);
    } else {
      POSENC_UNROLL_BY(4)
      for (Index i = 0; i < count; ++i) find(i);
    }
    least = low, most = high;
  }

  Index operator[](Index i) const { return codes[to_size(i)]; }
};

template <class Scalar>
void add_grid_bias(const TileData<Scalar>& tile, Index columns, const View<const Scalar, 2>& weights) {
  const Index sign = tile.key_step == 1 ? -1 : 1;  // so that the codes rise along memory
  GridCodes queries(tile.queries, tile.query_count, columns, sign);
  const GridCodes keys(tile.keys, tile.key_count, columns, -sign);
  const Scalar* const middle = &weights(weights.extent(0) / 2, tile.queries.head(0));
  const Span sums{queries.least + keys.least, queries.most + keys.most + 1};
  const Index size = sums.size(), step = sign * weights.stride(0);

  using Table = GatherTable<Scalar, 2048>;
  if (size <= min_of(Table::capacity, tile.query_count * tile.key_count / 2)) {  // the head's part repays a copy
    Table table;
    Scalar* const terms = table.start(size);
    const Scalar* const first = middle + sums.first * step;
    POSENC_UNROLL_BY(4)
    for (Index i = 0; i < size; ++i) terms[i] = first[i * step];
    for (Index i = 0; i < tile.query_count; ++i) queries.codes[to_size(i)] -= sums.first;
    return table.add_to(tile, {0, tile.query_count}, {0, tile.key_count}, queries.codes.data(), keys.codes.data());
  }
  for (Index query = 0; query < tile.query_count; ++query) {
    for (Index key = 0; key < tile.key_count; ++key)
      tile.scores[query * tile.query_step + key * tile.key_step] += middle[(queries[query] + keys[key]) * step];
  }
}

template <class Scalar>
void add_grid_bias_backward(const TileData<Scalar>& tile, Index columns, const TileGradients<Scalar>& d) {
  if (!is_given(d.weights)) return;
  const GridCodes queries(tile.queries, tile.query_count, columns, 1), keys(tile.keys, tile.key_count, columns, -1);
  const Index middle = d.weights.extent(0) / 2, head = tile.queries.head(0);
  for (Index query = 0; query < tile.query_count; ++query) {
    for (Index key = 0; key < tile.key_count; ++key)
      d.weights(middle + queries[query] + keys[key], head) += d.scores(query, key);
  }
}

POSENC_COMPILED_FUNCTION(add_grid_bias);
POSENC_COMPILED_FUNCTION(add_grid_bias_backward);

}  // namespace posenc::detail
