// What a patch makes of its neighbours, with RoPE along the reading order and with RoPE on two axes.
#include <cstdio>
#include <cstdlib>
#include <limits>

#include "../support/output.h"
#include "patches.hpp"

namespace {

using Rows = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

constexpr posenc::Index head_dim = 32;

/// The scores of one patch with the 3 x 3 around it, in a square image whose patches are all alike.
Rows neighbourhood(const posenc::Rope<float>& rope, const posenc::Positions& positions, posenc::Index side) {
  Rows q = Rows::Ones(side * side, head_dim).rowwise().normalized(), k = q;
  const auto view = [](Rows& x) { return posenc::View<float, 4>(x.data(), {1, 1, x.rows(), head_dim}); };
  posenc::encode_queries(rope, view(q), positions);
  posenc::encode_keys(rope, view(k), positions);

  const posenc::Index middle = side / 2;
  const Eigen::VectorXf scores = k * q.row(middle * side + middle).transpose();
  return Rows::Map(scores.data(), side, side).block(middle - 1, middle - 1, 3, 3);
}

void show(const char* name, const Rows& small, const Rows& large) {
  std::printf("\n");
  for (posenc::Index row = 0; row < 3; ++row) {
    std::printf("%-10s", row == 1 ? name : "");
    for (const Rows* image : {&small, &large}) {
      for (const float score : image->row(row)) std::printf("%6.2f", score);
      std::printf("%s", image == &small ? "      " : "\n");
    }
  }
}

}  // namespace

int main() {
  check_output_at_exit();
  std::printf("A patch's scores with the eight around it:\n\n%28s%24s\n", "5 x 5 patches", "14 x 14 patches");
  const posenc::Rope<float> flat({.head_dim = head_dim, .theta = 100});
  show("1-D RoPE", neighbourhood(flat, {}, 5), neighbourhood(flat, {}, 14));

  const posenc::Rope<float> axial = example::patch_rope(head_dim);
  const Rows small = neighbourhood(axial, example::patch_positions(5, 5), 5);
  const Rows large = neighbourhood(axial, example::patch_positions(14, 14), 14);
  show("2-D RoPE", small, large);
  std::printf("\nIn 1-D the patch above is a whole row away. In 2-D it is as near as the one beside, in any image.\n");

  constexpr float tolerance = head_dim * std::numeric_limits<float>::epsilon();
  const bool any_size = (small - large).isZero(tolerance), both_axes = (small - small.transpose()).isZero(tolerance);
  return any_size && both_axes ? EXIT_SUCCESS : EXIT_FAILURE;
}
