// Swin's relative bias (Liu et al. 2021, arXiv 2103.14030): each head learns a number for each offset in a grid.
//
//   score += weights[(r + rows - 1) x (2 columns - 1) + c + columns - 1, head]
//
// r and c are the query's position minus the key's on axes 0 and 1, as in Swin's and BEiT's checkpoints. Positions
// have those two axes and lie in the grid, as those of Positions::grid({rows, columns}) do.
#pragma once

#include <cstdint>

#include "../core/encoding.hpp"
#include "../detail/base/ownership.hpp"
#include "../detail/base/seeded_table.hpp"
#include "../detail/encodings/grid_bias.hpp"

namespace posenc {

struct GridBiasOptions {
  Index heads = 0;
  Index rows = 0, columns = 0;  ///< of the grid, which in Swin is one window
  std::uint64_t seed = 0;
};

template <detail::Arithmetic ScalarType = float>
class GridBias {
 public:
  using Scalar = ScalarType;
  static constexpr Stages stages = Stages::tile;

  explicit GridBias(const GridBiasOptions& options) : options_(options) {
    const detail::Check check("GridBias");
    check.width("heads", options.heads);
    check.width("rows", options.rows);
    check.width("columns", options.columns);
    const Index size = detail::capped_product(offsets(), options.heads);
    check(size <= detail::max_weights, "the table must not overflow {} weights, got {} offsets x heads {}",
          detail::max_weights, offsets(), options.heads);
    table_ = {detail::to_size(size), options.seed};
  }

  GridBias(const GridBias&) = default;
  GridBias(GridBias&&) noexcept = default;
  GridBias& operator=(GridBias&&) noexcept = default;
  GridBias& operator=(const GridBias& other) {
    table_ = other.table_;
    options_ = other.options_;
    intact_ = other.intact_;
    return *this;
  }

  const GridBiasOptions& options() const { return options_; }

  /// [(2 rows - 1) x (2 columns - 1), heads]: seeded normal with deviation 0.02, until a checkpoint is copied in.
  View<Scalar, 2> weights() { return {table_.values(), {offsets(), options_.heads}}; }
  View<const Scalar, 2> weights() const { return {table_.values(), {offsets(), options_.heads}}; }

  Limits limits() const {
    intact_.check("GridBias");
    return {.heads = options_.heads,
            .axes = 2,
            .whole_positions = true,
            .relative = true,
            .exact_axes = true,
            .extents = {options_.rows, options_.columns}};
  }

  void encode_tile(const BiasTile<Scalar>& tile) const {
    detail::add_grid_bias(data_of(tile), options_.columns, weights());
  }

  void encode_tile_backward(const BiasTile<Scalar>& tile, const TileGradients<Scalar>& gradients) const {
    detail::add_grid_bias_backward(data_of(tile), options_.columns, gradients);
  }

 private:
  Index offsets() const {
    intact_.check("GridBias");
    return (2 * options_.rows - 1) * (2 * options_.columns - 1);
  }

  GridBiasOptions options_;
  detail::SeededTable<Scalar> table_;
  detail::Intact intact_;
};

}  // namespace posenc
