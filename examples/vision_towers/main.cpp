// The RoPE of several vision models on one image of like patches: what each makes of a patch's neighbours, and whether
// that depends on where the patch lies.
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <limits>
#include <vector>

#include "../support/output.h"
#include "axial_ropes.hpp"
#include "channel_rope.hpp"
#include "patch_positions.hpp"

namespace {

using posenc::Index;
using Rows = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

constexpr example::PatchCounts image = {.rows = 4, .columns = 6};

struct Order {
  Index before = 0, after = 0;  // tokens that are no patches
  Index merge = 1;

  Index token_at(Index row, Index column) const {
    const Index block = row / merge * (image.columns / merge) + column / merge;
    return before + (block * merge + row % merge) * merge + column % merge;
  }
};

struct Tower {
  const char* name;
  posenc::AnyEncoding<float> rope;
  posenc::Positions positions;
  Order order = {};
};

/// Prints a row of the table. True if the scores depend on the offset alone exactly where the encoding says so.
bool show(const Tower& tower) {
  const posenc::Limits limits = tower.rope.limits();
  const Order& order = tower.order;
  const Index tokens = order.before + image.rows * image.columns + order.after;
  Rows x = Rows::Ones(tokens, limits.head_dim).rowwise().normalized();
  posenc::encode_keys(tower.rope, posenc::View<float, 4>(x.data(), {1, 1, tokens, limits.head_dim}), tower.positions);
  const auto score = [&](Index row, Index column, Index down, Index right) {
    return double{x.row(order.token_at(row, column)).dot(x.row(order.token_at(row + down, column + right)))};
  };

  const double here = score(0, 0, 1, 1), elsewhere = score(2, 3, 1, 1);
  const double tolerance = static_cast<double>(limits.head_dim) * double{std::numeric_limits<float>::epsilon()};
  const bool same = std::abs(here - elsewhere) <= tolerance;
  std::printf("%-12s%9td%8.3f%8.3f%10.3f%11.3f%s\n", tower.name, limits.head_dim, score(0, 0, 0, 1), score(0, 0, 1, 0),
              here, elsewhere, same ? "" : "   differs");
  return same == limits.relative;
}

}  // namespace

int main() {
  check_output_at_exit();
  std::printf("The first of %td x %td like patches scores 1 with itself, and with its neighbours:\n\n", image.rows,
              image.columns);
  std::printf("%-12s%9s%8s%8s%10s%11s\n", "", "head_dim", "right", "below", "diagonal", "elsewhere");

  const posenc::Positions grid = posenc::Positions::grid({image.rows, image.columns});
  const std::vector<Tower> towers = {
      {"Qwen2-VL", example::qwen2_vl_rope(80), example::qwen2_vl_positions(image), {.merge = 2}},
      {"Pixtral", example::pixtral_rope(64), grid},
      {"Llama 4", example::llama4_rope(88), example::llama4_positions(image), {.after = 1}},
      {"DINOv3", example::dinov3_rope(64), example::dinov3_positions(image, 5), {.before = 5}},
      {"FLUX", example::flux_rope(), example::flux_positions(image, 7), {.before = 7}},
      {"Gemma 4", example::gemma4_rope(64), grid},
      {"by channel", example::ChannelRope<float>({.head_dim = 64, .sections = {32, 32}}), grid}};
  bool passed = true;
  for (const Tower& tower : towers) passed = show(tower) && passed;

  std::printf(
      "\n'elsewhere' is the diagonal score of another patch. Under a rotation it is the same. The last row gives\n"
      "the two channels of a pair different axes, which is no rotation. Pixtral's columns turn more slowly than\n"
      "its rows, and DINOv3 measures a step as a share of the image's side, so right and below differ in both.\n");
  return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
