// The terms that most relative encodings are made of: a query or a key times a learned vector for their distance.
//
//   score(query, key) += scale x q[query] . table[row_of(the key's position - the query's)]
//
// Shaw's method is one such term, and DeBERTa's and SAM's are two. Here they run as matrix products.
#pragma once

#include <concepts>

#include "../detail/schedule/relative_products.hpp"

namespace posenc {

enum class ProductSide { query, key };

struct RelativeProductOptions {
  ProductSide side = ProductSide::query;  ///< whose vector meets the table
  Index axis = 0;                         ///< of the positions
  bool scaled = true;                     ///< by the tile's scale()
};

namespace detail {

template <class Scalar, class RowOf>
void relative_products(const ProductTile<Scalar>& tile, const View<const Scalar, 2>& table, const RowOf& row_of,
                       const RelativeProductOptions& options, const TileGradients<Scalar>* gradients) {
  const auto rows_of = [&](Index first, Index step, Index count, Index* rows) {
    for (Index i = 0; i < count; ++i) rows[i] = row_of(first + i * step);
  };
  run_relative_products<Scalar>({data_of(tile), table, rows_of, options.side == ProductSide::key, options.axis,
                                 options.scaled ? tile.scale() : 1},
                                gradients);
}

}  // namespace detail

/// For use in `encode_tile`, so it checks nothing: limits() must ask for whole positions and the table's widths.
///
/// `table` is [rows, head_dim], or [rows, heads x head_dim], of which the tile's query head takes its part. `row_of`
/// must give one of its rows for any distance from the least of the call to the largest.
template <class Scalar, std::invocable<Index> RowOf>
void add_relative_products(const ProductTile<Scalar>& tile, const std::type_identity_t<View<const Scalar, 2>>& table,
                           const RowOf& row_of, const RelativeProductOptions& options = {}) {
  detail::relative_products<Scalar>(tile, table, row_of, options, nullptr);
}

/// Its gradient, for use in `encode_tile_backward`. `gradients.weights` has the table's shape, or is empty.
template <class Scalar, std::invocable<Index> RowOf>
void add_relative_products_backward(const ProductTile<Scalar>& tile,
                                    const std::type_identity_t<View<const Scalar, 2>>& table, const RowOf& row_of,
                                    const TileGradients<Scalar>& gradients,
                                    const RelativeProductOptions& options = {}) {
  detail::relative_products<Scalar>(tile, table, row_of, options, &gradients);
}

}  // namespace posenc
