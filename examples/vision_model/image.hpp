// A decoded image, and the one format from which C++ reads it.
#pragma once

#include <istream>
#include <stdexcept>
#include <string>
#include <vector>

#include <unsupported/Eigen/CXX11/Tensor>

namespace examples {

/// [height, width, 3]: red, green and blue from 0 to 255, which half holds exactly.
using Image = Eigen::Tensor<Eigen::half, 3, Eigen::RowMajor>;

/// Binary PPM with 8 bits a channel and no comments, as Pillow writes it.
inline Image read_ppm(std::istream& in) {
  constexpr Eigen::Index max_side = 65535, max_pixels = Eigen::Index{1} << 28;
  Eigen::Index width = 0, height = 0, white = 0;
  if (in.get() != 'P' || in.get() != '6' || !(in >> width >> height >> white) || white != 255) {
    throw std::runtime_error("the image must be a binary PPM (P6) with 8 bits a channel and no comments");
  }
  if (width < 1 || height < 1 || width > max_side || height > max_side || width * height > max_pixels) {
    throw std::runtime_error("the image must have sides from 1 to " + std::to_string(max_side) + " and at most " +
                             std::to_string(max_pixels) + " pixels, got " + std::to_string(width) + "x" +
                             std::to_string(height));
  }
  in.ignore();
  Image image(height, width, 3);
  std::vector<char> line(static_cast<std::size_t>(3 * width));
  for (Eigen::half* next = image.data(); next != image.data() + image.size();) {
    if (!in.read(line.data(), std::ssize(line))) throw std::runtime_error("the image is truncated");
    for (const char level : line) *next++ = Eigen::half(static_cast<unsigned char>(level));
  }
  return image;
}

}  // namespace examples
