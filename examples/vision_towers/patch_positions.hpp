// Where vision models put their patches, when that is not Positions::grid({rows, columns}).
//
// RoPE turns nothing at position 0. So a token that a model leaves unrotated, such as a class token, stands at 0 on
// every axis and needs no call of its own.
#pragma once

#include <posenc/posenc.hpp>

#include <numbers>
#include <string>
#include <vector>

namespace example {

/// [axes, batch, tokens]
using PatchIds = Eigen::Tensor<double, 3, Eigen::RowMajor>;

struct PatchCounts {
  posenc::Index rows = 0, columns = 0;
};

inline void check_count(const char* name, posenc::Index count, posenc::Index least = 1) {
  constexpr posenc::Index most = 1 << 14;  // far above any image, and a product of four still fits an Index
  if (count < least || count > most) {
    throw posenc::Error(std::string(name) + " must be between " + std::to_string(least) + " and " +
                        std::to_string(most) + ", got " + std::to_string(count));
  }
}

/// All zero, with room for the patches and some other tokens.
inline PatchIds zero_ids(posenc::Index axes, PatchCounts image, posenc::Index others = 0, posenc::Index batch = 1) {
  check_count("rows", image.rows);
  check_count("columns", image.columns);
  check_count("the number of other tokens", others, 0);
  PatchIds ids(axes, batch, image.rows * image.columns + others);
  ids.setZero();
  return ids;
}

/// The merge x merge patches that will become one token come together. Each frame of a video has these same positions,
/// and attends only to itself, so frames can be the rows of a batch.
inline posenc::Positions qwen2_vl_positions(PatchCounts image, posenc::Index merge = 2) {
  PatchIds ids = zero_ids(2, image);
  if (merge < 1 || image.rows % merge != 0 || image.columns % merge != 0) {
    throw posenc::Error("merge must divide rows and columns (" + std::to_string(image.rows) + " x " +
                        std::to_string(image.columns) + "), got " + std::to_string(merge));
  }
  const posenc::Index blocks_across = image.columns / merge;
  for (posenc::Index patch = 0; patch < ids.dimension(2); ++patch) {
    const posenc::Index block = patch / (merge * merge), inside = patch % (merge * merge);
    const posenc::Index row = block / blocks_across * merge + inside / merge;
    ids(0, 0, patch) = static_cast<double>(row);
    ids(1, 0, patch) = static_cast<double>(block % blocks_across * merge + inside % merge);
  }
  return posenc::Positions::of(ids);
}

/// Calls visit(patch, row, column) in reading order.
template <class Visit>
void for_each_patch(PatchCounts image, const Visit& visit) {
  for (posenc::Index row = 0; row < image.rows; ++row) {
    for (posenc::Index column = 0; column < image.columns; ++column) {
      visit(row * image.columns + column, static_cast<double>(row), static_cast<double>(column));
    }
  }
}

/// Patches count from 1, and the class token comes last.
inline posenc::Positions llama4_positions(PatchCounts image) {
  PatchIds ids = zero_ids(2, image, 1);
  for_each_patch(image, [&](posenc::Index patch, double row, double column) {
    ids(0, 0, patch) = row + 1;
    ids(1, 0, patch) = column + 1;
  });
  return posenc::Positions::of(ids);
}

/// The class token and the registers, `prefix` in all, and then the patches' centres, with each side from -1 to 1.
inline posenc::Positions dinov3_positions(PatchCounts image, posenc::Index prefix) {
  PatchIds ids = zero_ids(2, image, prefix);
  for_each_patch(image, [&](posenc::Index patch, double row, double column) {
    ids(0, 0, prefix + patch) = (2 * row + 1) / static_cast<double>(image.rows) - 1;
    ids(1, 0, prefix + patch) = (2 * column + 1) / static_cast<double>(image.columns) - 1;
  });
  return posenc::Positions::of(ids);
}

/// `text` tokens, and then the patches at (0, row, column).
inline posenc::Positions flux_positions(PatchCounts image, posenc::Index text) {
  PatchIds ids = zero_ids(3, image, text);
  for_each_patch(image, [&](posenc::Index patch, double row, double column) {
    ids(1, 0, text + patch) = row;
    ids(2, 0, text + patch) = column;
  });
  return posenc::Positions::of(ids);
}

/// For GridSinusoidal. Each image of a batch lies in the top left corner of the `padded` grid, and its own sides run up
/// to 2 pi. The padding gets what DETR's running sums of the mask give it.
inline posenc::Positions detr_positions(PatchCounts padded, const std::vector<PatchCounts>& images) {
  PatchIds ids = zero_ids(2, padded, 0, std::ssize(images));
  const auto share = [](double index, double side) {
    return 2 * std::numbers::pi * (index < side ? index + 1 : side) / (side + 1e-6);
  };
  posenc::Index batch = 0;
  for (const PatchCounts& image : images) {
    if (image.rows < 1 || image.rows > padded.rows || image.columns < 1 || image.columns > padded.columns) {
      throw posenc::Error("an image must have from 1 x 1 to " + std::to_string(padded.rows) + " x " +
                          std::to_string(padded.columns) + " patches, got " + std::to_string(image.rows) + " x " +
                          std::to_string(image.columns));
    }
    const auto rows = static_cast<double>(image.rows), columns = static_cast<double>(image.columns);
    for_each_patch(padded, [&](posenc::Index patch, double row, double column) {
      if (column < columns) ids(0, batch, patch) = share(row, rows);
      if (row < rows) ids(1, batch, patch) = share(column, columns);
    });
    ++batch;
  }
  return posenc::Positions::of(ids);
}

}  // namespace example
