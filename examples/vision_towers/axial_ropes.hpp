// The axial RoPE of six vision models, from Rope's options alone. Axis 0 is the row and axis 1 the column, as in
// Positions::grid; FLUX has a third axis before them. patch_positions.hpp has the positions that go with each.
//
//   attention(qwen2_vl_rope(80), q, k, v, out, {.key_positions = qwen2_vl_positions({rows, columns})});
#pragma once

#include <posenc/posenc.hpp>

#include <numbers>
#include <string>
#include <vector>

namespace example {

/// Some channels that follow one axis, with all the frequencies of a Rope of their own width.
struct AxisShare {
  posenc::Index axis = 0, channels = 0;
  double speed = 1;  ///< multiplies the frequencies
};

/// The shares take the pairs of the head in their order.
template <class Scalar = float>
posenc::Rope<Scalar> axial_rope(const std::vector<AxisShare>& shares, double theta, posenc::PairLayout layout) {
  posenc::Frequencies frequencies;
  std::vector<posenc::Index> pair_axes;
  for (const AxisShare& share : shares) {
    if (share.channels < 2 || share.channels % 2 != 0) {
      throw posenc::Error("axial_rope: an axis must have a positive, even number of channels, got " +
                          std::to_string(share.channels));
    }
    for (const double frequency : posenc::Rope<Scalar>({.head_dim = share.channels, .theta = theta}).frequencies()) {
      frequencies.values.push_back(share.speed * frequency);
      pair_axes.push_back(share.axis);
    }
  }
  return posenc::Rope<Scalar>(
      {.head_dim = 2 * std::ssize(pair_axes), .layout = layout, .scaling = frequencies, .pair_axes = pair_axes});
}

inline posenc::Index half_of_head(posenc::Index head_dim) {
  if (head_dim < 4 || head_dim % 4 != 0) {
    throw posenc::Error("for two axes, head_dim must be a positive multiple of 4, got " + std::to_string(head_dim));
  }
  return head_dim / 2;
}

template <class Scalar = float>
posenc::Rope<Scalar> qwen2_vl_rope(posenc::Index head_dim, double theta = 1e4) {
  const posenc::Index half = half_of_head(head_dim);
  return axial_rope<Scalar>({{0, half}, {1, half}}, theta, posenc::PairLayout::half_split);
}

/// The rows take the even frequencies of the whole head, and the columns the odd ones, which are one step slower.
template <class Scalar = float>
posenc::Rope<Scalar> pixtral_rope(posenc::Index head_dim, double theta = 1e4) {
  const posenc::Index half = half_of_head(head_dim);
  const double step = posenc::Rope<Scalar>({.head_dim = head_dim, .theta = theta}).frequencies()[1];
  return axial_rope<Scalar>({{0, half}, {1, half, step}}, theta, posenc::PairLayout::half_split);
}

template <class Scalar = float>
posenc::Rope<Scalar> llama4_rope(posenc::Index head_dim, double theta = 1e4) {
  const posenc::Index half = half_of_head(head_dim);
  return axial_rope<Scalar>({{1, half}, {0, half}}, theta, posenc::PairLayout::interleaved);
}

/// Its positions run from -1 to 1, and the fastest pair makes a whole turn for each unit.
template <class Scalar = float>
posenc::Rope<Scalar> dinov3_rope(posenc::Index head_dim, double theta = 100) {
  const posenc::Index half = half_of_head(head_dim);
  constexpr double turn = 2 * std::numbers::pi;
  return axial_rope<Scalar>({{0, half, turn}, {1, half, turn}}, theta, posenc::PairLayout::half_split);
}

template <class Scalar = float>
posenc::Rope<Scalar> flux_rope() {
  return axial_rope<Scalar>({{0, 16}, {1, 56}, {2, 56}}, 1e4, posenc::PairLayout::interleaved);
}

/// Each half of the head is a half-split RoPE of its own. No one layout pairs channels so, hence two Ropes.
template <class Scalar = float>
posenc::Chain<Scalar> gemma4_rope(posenc::Index head_dim, double theta = 100) {
  const posenc::Index half = half_of_head(head_dim);
  const auto along = [&](posenc::Index axis, posenc::Index offset) {
    return posenc::Rope<Scalar>({.head_dim = head_dim,
                                 .theta = theta,
                                 .rotary_dim = half,
                                 .rotary_offset = offset,
                                 .pair_axes = std::vector<posenc::Index>(static_cast<std::size_t>(half / 2), axis)});
  };
  return {along(1, 0), along(0, half)};
}

}  // namespace example
