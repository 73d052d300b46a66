// Encodings of the tile stage that the library has never heard of, each beside its formula.
#pragma once

#include <algorithm>
#include <cmath>
#include <posenc/posenc.hpp>
#include <vector>

#include "support/oracle.hpp"

namespace posenc::test {

/// A bias of the head and both positions, which may be real.
template <class ScalarType>
struct Slant {
  using Scalar = ScalarType;
  static constexpr Stages stages = Stages::tile;

  Limits limits() const { return {.axes = 0}; }

  void encode_tile(const BiasTile<Scalar>& tile) const {
    for (Index query = 0; query < tile.query_count(); ++query) {
      for (Index key = 0; key < tile.key_count(); ++key) {
        const double term = wave(tile.head(), tile.queries().position(query), tile.keys().position(key));
        tile.add(query, key, static_cast<Scalar>(term));
      }
    }
  }
  void encode_tile_backward(const BiasTile<Scalar>& /*tile*/, const TileGradients<Scalar>& /*gradients*/) const {}

  static oracle::Formula formula() {
    return {.tile_bias = [](const oracle::Pair& pair) {
      return oracle::Added{wave(pair.head, pair.query[0], pair.key[0]), 2};
    }};
  }

 private:
  /// A sawtooth, which is exact at the tests' positions.
  static double wave(Index head, double query, double key) {
    const double phase = (3 * query + 5 * key + static_cast<double>(7 * head)) / 32;
    return 2 * (phase - std::floor(phase));
  }
};

/// Reads q and k in every way: each times a table for each head, and both by hand.
template <class ScalarType>
class Weave {
 public:
  using Scalar = ScalarType;
  static constexpr Stages stages = Stages::tile;
  static constexpr Index rows = 640;

  Weave(Index heads, Index head_dim, Index axes)
      : heads_(heads), head_dim_(head_dim), axes_(axes), table_(static_cast<std::size_t>(rows * heads * head_dim)) {}

  View<Scalar, 2> weights() { return {table_.data(), {rows, heads_ * head_dim_}}; }
  View<const Scalar, 2> weights() const { return {table_.data(), {rows, heads_ * head_dim_}}; }

  Limits limits() const {
    return {.heads = heads_, .head_dim = head_dim_, .axes = axes_, .whole_positions = true, .relative = true};
  }

  void encode_tile(const ProductTile<Scalar>& tile) const {
    add_relative_products(tile, weights(), wrapped, {.axis = axes_ - 1});
    add_relative_products(tile, weights(), clipped, {.side = ProductSide::key});
    const auto gain = static_cast<Scalar>(gain_of(tile.keys().head(0)));
    for (Index query = 0; query < tile.query_count(); ++query) {
      for (Index key = 0; key < tile.key_count(); ++key)
        tile.add(query, key, gain * tile.q()(query, 0) * tile.k()(key, head_dim_ - 1));
    }
  }

  void encode_tile_backward(const ProductTile<Scalar>& tile, const TileGradients<Scalar>& d) const {
    add_relative_products_backward(tile, weights(), wrapped, d, {.axis = axes_ - 1});
    add_relative_products_backward(tile, weights(), clipped, d, {.side = ProductSide::key});
    const auto gain = static_cast<Scalar>(gain_of(tile.keys().head(0)));
    for (Index query = 0; query < tile.query_count(); ++query) {
      for (Index key = 0; key < tile.key_count(); ++key) {
        if (d.q.extent(0) > 0) d.q(query, 0) += gain * d.scores(query, key) * tile.k()(key, head_dim_ - 1);
        if (d.k.extent(0) > 0) d.k(key, head_dim_ - 1) += gain * d.scores(query, key) * tile.q()(query, 0);
      }
    }
  }

  static oracle::Formula formula(const Grid& table, Index axes) {
    return {.tile_product = [=](const oracle::Pair& pair) {
      const auto distance = [&](Index axis) {
        return static_cast<Index>(pair.key[static_cast<std::size_t>(axis)] -
                                  pair.query[static_cast<std::size_t>(axis)]);
      };
      const auto row = [&](Index index) {
        return table.row(0, 0, index).subspan(static_cast<std::size_t>(pair.head) * pair.q.size(), pair.q.size());
      };
      const oracle::Added a = oracle::product_of(pair.q, row(wrapped(distance(axes - 1))), pair.scale);
      const oracle::Added b = oracle::product_of(pair.k, row(clipped(distance(0))), pair.scale);
      const oracle::Added c = oracle::product_of(pair.q.first(1), pair.k.last(1), gain_of(pair.kv_head));
      return oracle::Added{a.value + b.value + c.value, a.size + b.size + c.size};
    }};
  }

 private:
  /// Where it wraps, a tile's rows lie far apart.
  static Index wrapped(Index distance) { return (distance % 600 + 600) % 600; }
  static Index clipped(Index distance) { return 620 - std::clamp<Index>(distance / 3, -19, 20); }
  static double gain_of(Index kv_head) { return 0.125 * static_cast<double>(kv_head + 1); }

  Index heads_, head_dim_, axes_;
  std::vector<Scalar> table_;
};

}  // namespace posenc::test
