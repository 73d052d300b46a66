// How far two evaluations of a model in float may differ.
#pragma once

#include <cmath>
#include <initializer_list>
#include <limits>
#include <vector>

#include "examples/support/transformer/block.hpp"

namespace posenc::test {

/// As a share of the largest logit. A sum of n terms is off by about sqrt(n) epsilon of its size. Every sum on a
/// token's way passes that error on, so they add up, in both evaluations. `others` are the products outside the blocks.
inline float rounding_share(const std::vector<examples::Block>& blocks, Index head_dim, Index tokens,
                            std::initializer_list<const examples::Linear*> others) {
  const auto sum_of = [](Index terms) { return std::sqrt(static_cast<float>(terms)); };
  const auto product = [&](const examples::Linear& linear) { return sum_of(linear.weight.cols()); };
  const float norm = sum_of(blocks.at(0).attention_norm.weight.size()), attention = sum_of(head_dim) + sum_of(tokens);
  float roundings = norm;
  for (const examples::Linear* other : others) roundings += product(*other);
  for (const examples::Block& block : blocks) {
    roundings += norm + product(block.qkv) + attention + product(block.attention_output);
    roundings += norm + product(block.up) + product(block.down);
  }
  return 2 * roundings * std::numeric_limits<float>::epsilon();
}

}  // namespace posenc::test
