// Transformer-XL's relative scores (Dai et al. 2019, arXiv 1901.02860), as Conformer speech models use them.
//
//   score = scale x ((q + u) . k + (q + v) . R[key - query + max_length - 1]),   with u, v and R for each head
//
// The query stage adds v. That leaves q . R and (u - v) . k for the tile stage.
#pragma once

#include <posenc/posenc.hpp>

#include <string>

namespace example {

struct TransformerXlOptions {
  posenc::Index heads = 0, head_dim = 0;
  posenc::Index max_length = 0;  ///< positions lie in [0, max_length)
};

template <class T = float>
class TransformerXl {
  using Index = posenc::Index;

 public:
  using Scalar = T;
  static constexpr posenc::Stages stages = posenc::Stages::query | posenc::Stages::tile;

  explicit TransformerXl(const TransformerXlOptions& options) : options_(options) {
    require_size("heads", options.heads);
    require_size("head_dim", options.head_dim);
    require_size("max_length", options.max_length);
    table_.resize(v_row() + 1, options.heads * options.head_dim);
    table_.setZero();
  }

  /// [2 max_length + 1, heads x head_dim]: the rows of R, then u, then v. They start at 0.
  posenc::View<Scalar, 2> weights() { return table_; }
  posenc::View<const Scalar, 2> weights() const { return table_; }

  posenc::Limits limits() const {
    return {.heads = options_.heads,
            .head_dim = options_.head_dim,
            .max_length = options_.max_length,
            .whole_positions = true,
            .relative = true};
  }

  void encode_queries(posenc::View<Scalar, 3> q, const posenc::Tokens& tokens) const {
    for (Index head = 0; head < q.extent(0); ++head) {
      for (Index token = 0; token < q.extent(1); ++token) vector(q(head, token, 0)) += part(v_row(), tokens.head(head));
    }
  }

  void encode_tile(const posenc::ProductTile<Scalar>& tile) const {
    posenc::add_relative_products(tile, weights(), row_of());
    const auto u = part(u_row(), tile.head()), v = part(v_row(), tile.head());
    for (Index key = 0; key < tile.key_count(); ++key) {
      const Scalar term = tile.scale() * (u - v).dot(vector(tile.k()(key, 0)));
      for (Index query = 0; query < tile.query_count(); ++query) tile.add(query, key, term);
    }
  }

  // The next two members opt in to gradients. The query stage cannot learn weights, so the tile stage learns v for it.

  void encode_queries_backward(posenc::View<Scalar, 3> /*d_q*/, const posenc::Tokens& /*tokens*/) const {}

  void encode_tile_backward(const posenc::ProductTile<Scalar>& tile, const posenc::TileGradients<Scalar>& d) const {
    posenc::add_relative_products_backward(tile, weights(), row_of(), d);
    const Index head = tile.head(), channel = head * options_.head_dim;
    const bool learns = d.weights.data() != nullptr;
    for (Index key = 0; key < tile.key_count(); ++key) {
      Scalar d_term = 0;
      for (Index query = 0; query < tile.query_count(); ++query) {
        const Scalar d_product = tile.scale() * d.scores(query, key);
        const auto distance = static_cast<Index>(tile.keys().position(key) - tile.queries().position(query));
        if (learns) vector(d.weights(v_row(), channel)) += d_product * part(row_of()(distance), head);
        d_term += d_product;
      }
      if (learns) vector(d.weights(u_row(), channel)) += d_term * vector(tile.k()(key, 0));
      if (d.k.data() != nullptr) vector(d.k(key, 0)) += d_term * (part(u_row(), head) - part(v_row(), head));
    }
  }

 private:
  static void require_size(const std::string& name, Index size) {
    if (size >= 1 && size <= 1 << 20) return;
    throw posenc::Error("TransformerXl: " + name + " must be between 1 and 2^20, got " + std::to_string(size));
  }

  auto row_of() const {
    return [centre = options_.max_length - 1](Index distance) { return centre + distance; };
  }
  Index u_row() const { return 2 * options_.max_length - 1; }
  Index v_row() const { return 2 * options_.max_length; }

  /// The head_dim channels from `first` on.
  auto vector(auto& first) const { return Eigen::VectorX<Scalar>::Map(&first, options_.head_dim); }
  auto part(Index row, Index head) const { return vector(table_(row, head * options_.head_dim)); }

  TransformerXlOptions options_;
  Eigen::Tensor<Scalar, 2, Eigen::RowMajor> table_;
};

static_assert(posenc::DifferentiableEncoding<TransformerXl<>>);

}  // namespace example
