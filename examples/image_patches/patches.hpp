// Axial 2-D RoPE for an image's patches. Half of the pairs turn with a patch's row and half with its column, so a score
// depends on the offset between two patches, whatever the image's size. It needs no new encoding, only Rope's options.
//
//   attention(patch_rope(head_dim), q, k, v, out, {.key_positions = patch_positions(rows, columns)});
#pragma once

#include <posenc/posenc.hpp>

#include <string>
#include <vector>

namespace example {

/// Each axis gets the whole range of frequencies, that of a Rope of half the width. With pair_axes alone, the rows
/// would get all the fast pairs and the columns all the slow ones. Images are small, hence the low theta.
template <class Scalar = float>
posenc::Rope<Scalar> patch_rope(posenc::Index head_dim, double theta = 100) {
  if (head_dim < 4 || head_dim % 4 != 0) {
    throw posenc::Error("patch_rope: head_dim must be a positive multiple of 4, got " + std::to_string(head_dim));
  }
  posenc::Frequencies frequencies;
  std::vector<posenc::Index> pair_axes;
  for (const posenc::Index axis : {0, 1}) {
    for (const double frequency : posenc::Rope<Scalar>({.head_dim = head_dim / 2, .theta = theta}).frequencies()) {
      frequencies.values.push_back(frequency);
      pair_axes.push_back(axis);
    }
  }
  return posenc::Rope<Scalar>({.head_dim = head_dim, .scaling = frequencies, .pair_axes = pair_axes});
}

/// For patches in reading order. Axis 0 is the row and axis 1 the column; one batch row serves every image.
inline posenc::Positions patch_positions(posenc::Index rows, posenc::Index columns) {
  if (rows < 1 || columns < 1) {
    throw posenc::Error("patch_positions: an image must have at least 1 x 1 patches, got " + std::to_string(rows) +
                        " x " + std::to_string(columns));
  }
  Eigen::Tensor<posenc::Index, 3, Eigen::RowMajor> ids(2, 1, rows * columns);  // [axes, batch, tokens]
  for (posenc::Index patch = 0; patch < rows * columns; ++patch) {
    ids(0, 0, patch) = patch / columns;
    ids(1, 0, patch) = patch % columns;
  }
  return posenc::Positions::of(ids);
}

}  // namespace example
