// From an image to a model's input, as transformers' ViTImageProcessor: resize, then scale each colour.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>

#include <posenc/encodings/resize_grid.hpp>

#include "image.hpp"

namespace examples {

/// [height, width, 3]
using Pixels = Eigen::Tensor<float, 3, Eigen::RowMajor>;

struct ImageSize {
  Eigen::Index width = 0, height = 0;
};

struct Preprocessor {
  posenc::Interpolation method = posenc::Interpolation::bilinear;
  float scale = 1;
  Eigen::Array3f mean = Eigen::Array3f::Zero(), deviation = Eigen::Array3f::Ones();

  /// An image is a grid too, and with antialias resize_grid has Pillow's filters. Pillow resizes the width first and
  /// rounds to whole levels after each axis, so this does the same. Only a tie between two levels may fall otherwise.
  Pixels operator()(const Image& image, ImageSize size) const {
    Pixels across(image.dimension(0), size.width, 3), pixels(size.height, size.width, 3);
    resize_and_round(image, across);
    resize_and_round(across, pixels);
    auto colours = Eigen::Array3Xf::Map(pixels.data(), 3, size.height * size.width);
    colours = ((colours * scale).colwise() - mean).colwise() / deviation;
    return pixels;
  }

 private:
  template <class From>
  void resize_and_round(const From& from, Pixels& to) const {
    posenc::resize_grid(from, to, {.method = method, .antialias = true});
    for (float& level : std::span(to.data(), to.data() + to.size())) level = std::round(std::clamp(level, 0.F, 255.F));
  }
};

}  // namespace examples
