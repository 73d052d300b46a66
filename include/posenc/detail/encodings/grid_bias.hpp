// GridBias over a tile. Give each token the code row x (2 columns - 1) + column. A pair's row of the table is then the
// middle one + the query's code - the key's, so along a row of the grid the terms are neighbours in the table.
#pragma once

#include "../schedule/gathered.hpp"

namespace posenc::detail {

/// Of a tile's queries or keys, times a sign, and counted from the least.
struct GridCodes {
  std::array<Index, most_tile_keys> from_least;
  Index least = largest<Index>, most = -largest<Index>;

  GridCodes(const Tokens& given, Index count, Index columns, Index sign) {
    const Tokens tokens = given;  // a copy, which no store can change
    const auto across = static_cast<double>(2 * columns - 1);
    for (Index i = 0; i < count; ++i) {
      const Index code = sign * static_cast<Index>(tokens.position(i, 0) * across + tokens.position(i, 1));
      from_least[to_size(i)] = code;
      least = min_of(least, code), most = max_of(most, code);
    }
    for (Index i = 0; i < count; ++i) from_least[to_size(i)] -= least;
  }

  Index operator[](Index i) const { return from_least[to_size(i)]; }
};

template <class Scalar>
void add_grid_bias(const TileData<Scalar>& tile, Index columns, const View<const Scalar, 2>& weights) {
  const Index sign = tile.key_step == 1 ? -1 : 1;  // so that the codes rise along memory
  const GridCodes queries(tile.queries, tile.query_count, columns, sign),
      keys(tile.keys, tile.key_count, columns, -sign);
  const Scalar* const first =
      &weights(weights.extent(0) / 2 + sign * (queries.least + keys.least), tile.queries.head(0));
  const Index size = queries.most - queries.least + keys.most - keys.least + 1, step = sign * weights.stride(0);

  using Table = GatherTable<Scalar, 2048>;
  if (size <= min_of(Table::capacity, tile.query_count * tile.key_count / 2)) {  // the head's part repays a copy
    Table table;
    Scalar* const terms = table.start(size);
    for (Index i = 0; i < size; ++i) terms[i] = first[i * step];
    return table.add_to(tile, {0, tile.query_count}, {0, tile.key_count}, queries.from_least.data(),
                        keys.from_least.data());
  }
  for (Index query = 0; query < tile.query_count; ++query) {
    for (Index key = 0; key < tile.key_count; ++key)
      tile.scores[query * tile.query_step + key * tile.key_step] += first[(queries[query] + keys[key]) * step];
  }
}

template <class Scalar>
void add_grid_bias_backward(const TileData<Scalar>& tile, Index columns, const TileGradients<Scalar>& d) {
  if (!is_given(d.weights)) return;
  const GridCodes queries(tile.queries, tile.query_count, columns, 1), keys(tile.keys, tile.key_count, columns, -1);
  const Index first = d.weights.extent(0) / 2 + queries.least + keys.least, head = tile.queries.head(0);
  for (Index query = 0; query < tile.query_count; ++query) {
    for (Index key = 0; key < tile.key_count; ++key)
      d.weights(first + queries[query] + keys[key], head) += d.scores(query, key);
  }
}

POSENC_COMPILED_FUNCTION(add_grid_bias);
POSENC_COMPILED_FUNCTION(add_grid_bias_backward);

}  // namespace posenc::detail
