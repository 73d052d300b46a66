// Sinusoids for an image or a video, added to the embeddings. The channels are cut into one block for each axis of the
// positions, and a block holds the table of a Sinusoidal of its own width. With r, c, t for row, column and frame:
//
//   DETR        sin cos sin cos of r | sin cos sin cos of c         the defaults
//   MAE         sin sin cos cos of c | sin sin cos cos of r         .layout = half_split, .axes = {1, 0}
//   CogVideoX   t | c | r, each as in MAE                           and .axes = {0, 2, 1}, .widths = {d/4, 3d/8, 3d/8}
//
// DETR is Carion et al. 2020, arXiv 2005.12872, and MAE is He et al. 2021, arXiv 2111.06377.
#pragma once

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "sinusoidal.hpp"

namespace posenc {

struct GridSinusoidalOptions {
  Index d_model = 0;
  double theta = 1e4;
  PairLayout layout = PairLayout::interleaved;  ///< within each block
  std::vector<Index> axes = {0, 1};             ///< the position axis of each block, in the order of the channels
  std::vector<Index> widths = {};               ///< the channels of each block; equal shares of d_model
};

namespace detail {

inline void check_block_axes(const Check& check, std::span<const Index> axes) {
  check.between("the number of axes", std::ssize(axes), 2, max_axes);
  for (Index axis = 0; axis < std::ssize(axes); ++axis) {
    check(std::count(axes.begin(), axes.end(), axis) == 1, "axes must hold each of 0 to {} once, got {}",
          axes.size() - 1, axes);
  }
}

/// The given widths, or else equal shares. Each holds whole pairs of a sine and a cosine.
inline std::vector<Index> block_widths(const Check& check, const GridSinusoidalOptions& options) {
  const Index blocks = std::ssize(options.axes);
  if (options.widths.empty()) {
    check(options.d_model % (2 * blocks) == 0, "without widths, d_model must be a multiple of {} for {} axes, got {}",
          2 * blocks, blocks, options.d_model);
    return std::vector<Index>(to_size(blocks), options.d_model / blocks);
  }
  check(std::ssize(options.widths) == blocks, "widths must have one width for each of {} axes, got {}", blocks,
        options.widths.size());
  Index total = 0;
  for (const Index width : options.widths) {
    check.between("each of widths", width, 2, options.d_model);
    check(width % 2 == 0, "each of widths must be even, got {}", width);
    total += width;
  }
  check(total == options.d_model, "widths must add up to d_model ({}), got {}", options.d_model, total);
  return options.widths;
}

}  // namespace detail

template <detail::Arithmetic ScalarType = float>
class GridSinusoidal {
 public:
  using Scalar = ScalarType;
  static constexpr Stages stages = Stages::embedding;

  explicit GridSinusoidal(GridSinusoidalOptions options) : options_(std::move(options)) {
    const detail::Check check("GridSinusoidal");
    check.width("d_model", options_.d_model);
    check.positive("theta", options_.theta);
    detail::check_layout(check, options_.layout);
    detail::check_block_axes(check, options_.axes);
    for (const Index width : detail::block_widths(check, options_)) {
      blocks_.emplace_back(SinusoidalOptions{.d_model = width, .theta = options_.theta, .layout = options_.layout});
    }
  }

  GridSinusoidal(const GridSinusoidal&) = default;
  GridSinusoidal(GridSinusoidal&&) noexcept = default;
  GridSinusoidal& operator=(GridSinusoidal&&) noexcept = default;
  GridSinusoidal& operator=(const GridSinusoidal& other) { return *this = GridSinusoidal(other); }

  const GridSinusoidalOptions& options() const {
    intact_.check("GridSinusoidal");
    return options_;
  }

  Limits limits() const { return {.d_model = options().d_model, .axes = std::ssize(blocks_), .exact_axes = true}; }

  void encode_embeddings(View<Scalar, 3> x, const Tokens& tokens) const {
    Index first = 0;
    for (std::size_t block = 0; block < options().axes.size(); ++block) {
      const Index width = blocks_[block].options().d_model;
      blocks_[block].add_along(options_.axes[block], x.slice(2, first, width), tokens);
      first += width;
    }
  }

  /// Adding a constant leaves the gradient as it is.
  void encode_embeddings_backward(View<Scalar, 3> /*d_x*/, const Tokens& /*tokens*/,
                                  View<Scalar, 2> /*d_weights*/) const {}

 private:
  GridSinusoidalOptions options_;
  std::vector<Sinusoidal<Scalar>> blocks_;
  detail::Intact intact_;
};

}  // namespace posenc
