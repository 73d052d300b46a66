// DeBERTa's disentangled scores (He et al. 2021, arXiv 2006.03654), with the logarithmic buckets of v2 and v3.
//
//   score = scale x (q . k + q . K[row] + k . Q[row]),   row = clamp(bucket(query - key) + buckets, 0, 2 buckets - 1)
//
// K and Q are the position keys and position queries of each head. Checkpoints need `.scale = 1 / sqrt(3 head_dim)`.
#pragma once

#include <posenc/posenc.hpp>

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

namespace example {

struct DebertaOptions {
  posenc::Index heads = 0, head_dim = 0;
  posenc::Index buckets = 256;       ///< in each direction; the first half hold one distance each
  posenc::Index max_distance = 512;  ///< all from here on share a row
};

template <class T = float>
class Deberta {
  using Index = posenc::Index;

 public:
  using Scalar = T;
  static constexpr posenc::Stages stages = posenc::Stages::tile;

  explicit Deberta(const DebertaOptions& options) : options_(options) {
    require_size("heads", options.heads, 1);
    require_size("head_dim", options.head_dim, 1);
    require_size("buckets", options.buckets, 4);
    require_size("max_distance", options.max_distance, options.buckets / 2 + 2);
    if (options.buckets % 2 != 0) {
      throw posenc::Error("Deberta: buckets must be even, got " + std::to_string(options.buckets));
    }
    for (Index distance = -options.max_distance; distance <= options.max_distance; ++distance) {
      const Index signed_bucket = distance > 0 ? -bucket(distance) : bucket(-distance);
      rows_.push_back(std::clamp<Index>(signed_bucket + options.buckets, 0, 2 * options.buckets - 1));
    }
    table_.resize(4 * options.buckets, options.heads * options.head_dim);
    table_.setZero();
  }

  /// [4 buckets, heads x head_dim]: the rows of K, then those of Q. They start at 0.
  posenc::View<Scalar, 2> weights() { return table_; }
  posenc::View<const Scalar, 2> weights() const { return table_; }

  /// The row of K, and of Q, for distance = key - query.
  Index row(Index distance) const {
    const Index reach = options_.max_distance;
    return rows_[static_cast<std::size_t>(std::clamp(distance, -reach, reach) + reach)];
  }

  posenc::Limits limits() const {
    return {.heads = options_.heads, .head_dim = options_.head_dim, .whole_positions = true, .relative = true};
  }

  void encode_tile(const posenc::ProductTile<Scalar>& tile) const {
    posenc::add_relative_products(tile, weights(), rows_from(0));
    posenc::add_relative_products(tile, weights(), rows_from(2 * options_.buckets), {.side = posenc::ProductSide::key});
  }

  /// It opts in to gradients.
  void encode_tile_backward(const posenc::ProductTile<Scalar>& tile, const posenc::TileGradients<Scalar>& d) const {
    posenc::add_relative_products_backward(tile, weights(), rows_from(0), d);
    posenc::add_relative_products_backward(tile, weights(), rows_from(2 * options_.buckets), d,
                                           {.side = posenc::ProductSide::key});
  }

 private:
  static void require_size(const std::string& name, Index size, Index least) {
    if (size >= least && size <= 1 << 20) return;
    throw posenc::Error("Deberta: " + name + " must be between " + std::to_string(least) + " and 2^20, got " +
                        std::to_string(size));
  }

  /// Of a distance of 0 or more.
  Index bucket(Index distance) const {
    const Index exact = options_.buckets / 2;
    if (distance <= exact) return distance;
    const auto growth = [exact](Index n) { return std::log(static_cast<double>(n) / static_cast<double>(exact)); };
    const double steps = growth(distance) / growth(options_.max_distance - 1) * static_cast<double>(exact - 1);
    constexpr double rounding = 1e-9;  // a distance exactly on an edge closes its bucket
    return exact + static_cast<Index>(std::ceil(steps - rounding));
  }

  auto rows_from(Index first) const {
    return [this, first](Index distance) { return first + row(distance); };
  }

  DebertaOptions options_;
  std::vector<Index> rows_;  // by distance + max_distance
  Eigen::Tensor<Scalar, 2, Eigen::RowMajor> table_;
};

static_assert(posenc::DifferentiableEncoding<Deberta<>>);

}  // namespace example
