// The decomposed bias of SAM's image encoder (Kirillov et al. 2023, arXiv 2304.02643): a term for each axis of a grid.
//
//   score = scale x q . k + q . H[r + rows - 1] + q . W[c + columns - 1]
//
// r and c are the query's position minus the key's on axes 0 and 1. All heads share H and W, whose terms are not
// scaled.
#pragma once

#include <posenc/posenc.hpp>

#include <string>

namespace example {

struct SamBiasOptions {
  posenc::Index head_dim = 0;
  posenc::Index rows = 0, columns = 0;  ///< of the image's grid of patches, or of one window
};

template <class T = float>
class SamBias {
  using Index = posenc::Index;

 public:
  using Scalar = T;
  static constexpr posenc::Stages stages = posenc::Stages::tile;

  explicit SamBias(const SamBiasOptions& options) : options_(options) {
    require_size("head_dim", options.head_dim);
    require_size("rows", options.rows);
    require_size("columns", options.columns);
    table_.resize(2 * options.rows - 1 + 2 * options.columns - 1, options.head_dim);
    table_.setZero();
  }

  /// [2 rows - 1 + 2 columns - 1, head_dim]: the rows of H, then those of W. They start at 0.
  posenc::View<Scalar, 2> weights() { return table_; }
  posenc::View<const Scalar, 2> weights() const { return table_; }

  /// posenc refuses positions that have one axis or lie outside the grid, so every distance has a row.
  posenc::Limits limits() const {
    return {.head_dim = options_.head_dim,
            .axes = 2,
            .whole_positions = true,
            .relative = true,
            .exact_axes = true,
            .extents = {options_.rows, options_.columns}};
  }

  void encode_tile(const posenc::ProductTile<Scalar>& tile) const {
    for (const Index axis : {0, 1}) {
      posenc::add_relative_products(tile, weights(), row_on(axis), {.axis = axis, .scaled = false});
    }
  }

  /// It opts in to gradients.
  void encode_tile_backward(const posenc::ProductTile<Scalar>& tile, const posenc::TileGradients<Scalar>& d) const {
    for (const Index axis : {0, 1}) {
      posenc::add_relative_products_backward(tile, weights(), row_on(axis), d, {.axis = axis, .scaled = false});
    }
  }

 private:
  static void require_size(const std::string& name, Index size) {
    if (size >= 1 && size <= 1 << 20) return;
    throw posenc::Error("SamBias: " + name + " must be between 1 and 2^20, got " + std::to_string(size));
  }

  /// posenc's distances are key - query.
  auto row_on(Index axis) const {
    const Index centre = axis == 0 ? options_.rows - 1 : 2 * options_.rows - 1 + options_.columns - 1;
    return [centre](Index distance) { return centre - distance; };
  }

  SamBiasOptions options_;
  Eigen::Tensor<Scalar, 2, Eigen::RowMajor> table_;
};

static_assert(posenc::DifferentiableEncoding<SamBias<>>);

}  // namespace example
