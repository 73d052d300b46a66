// Four relative encodings on the tile stage. Each runs in the fused pass, and is asked what it pays attention to.
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <limits>

#include "../support/output.h"
#include "deberta.hpp"
#include "fire.hpp"
#include "sam.hpp"
#include "transformer_xl.hpp"

namespace {

using posenc::Index;
using Heads = Eigen::Tensor<float, 4, Eigen::RowMajor>;  // [batch, heads, tokens, head_dim]

constexpr Index rows = 10, columns = 12, tokens = rows * columns, head_dim = 4;

/// All queries and keys are alike, so position alone decides. Key t's value is t, so a query's output is the mean index
/// of the keys that it attends to.
bool attends_to(const auto& encoding, const posenc::AttentionOptions& options, Index query, double expected,
                const char* story) {
  Heads alike(1, 1, tokens, head_dim), v(1, 1, tokens, 1), out(1, 1, tokens, 1);
  alike.setConstant(1);
  for (Index token = 0; token < tokens; ++token) v(0, 0, token, 0) = static_cast<float>(token);
  posenc::attention(encoding, alike, alike, v, out, options);

  const double found = out(0, 0, query, 0);
  const bool right = std::abs(found - expected) <= tokens * tokens * double{std::numeric_limits<float>::epsilon()};
  std::printf("%-72s%6td%8.1f%10.1f%s\n", story, query, found, expected, right ? "" : "  WRONG");
  return right;
}

/// So much that the softmax leaves nothing for the other keys.
void favour(posenc::View<float, 2> weights, Index row) {
  for (Index channel = 0; channel < head_dim; ++channel) weights(row, channel) += 20;
}

bool show_transformer_xl() {
  example::TransformerXl<> encoding({.heads = 1, .head_dim = head_dim, .max_length = tokens});
  favour(encoding.weights(), tokens - 1 - 3);
  return attends_to(encoding, {}, 50, 47, "Transformer-XL has a row for each distance: 3 back");
}

bool show_deberta() {
  example::Deberta<> encoding({.heads = 1, .head_dim = head_dim, .buckets = 8, .max_distance = 33});
  favour(encoding.weights(), encoding.row(-12));
  const posenc::AttentionOptions options{.scale = 1 / std::sqrt(3.0 * head_dim)};
  return attends_to(encoding, options, 50, 50 - (9 + 16) / 2.0, "DeBERTa's far distances share a row: 9 to 16 back");
}

bool show_sam() {
  example::SamBias<> encoding({.head_dim = head_dim, .rows = rows, .columns = columns});
  favour(encoding.weights(), rows - 1 + 1);
  favour(encoding.weights(), 2 * rows - 1 + columns - 1 - 2);
  const posenc::AttentionOptions options{.key_positions = posenc::Positions::grid({rows, columns})};
  return attends_to(encoding, options, 50, 50 - columns + 2,
                    "SAM has a table for each axis: 1 up and 2 right, in rows of 12");
}

bool show_fire() {
  // The net is -4000 |x - 1/2|. With c = 1, a distance of sqrt(query + 1) - 1 has that share.
  const float first[] = {1, -1}, first_bias[] = {-0.5, 0.5}, second[] = {-4000, -4000}, second_bias[] = {0};
  const example::Fire<> encoding(
      {.layers = {{{first, {2, 1}}, {first_bias, {2}}}, {{second, {1, 2}}, {second_bias, {1}}}},
       .max_length = tokens,
       .c = 1,
       .threshold = 1});
  const bool early =
      attends_to(encoding, {.causal = true}, 24, 20, "FIRE sees a share of the context, in logarithms: half is 4 back");
  return attends_to(encoding, {.causal = true}, 99, 90, "  and for a later query it is 9 back") && early;
}

}  // namespace

int main() {
  check_output_at_exit();
  std::printf("Each encoding's weights favour one place. Attention over tokens that are all alike must find it.\n\n");
  std::printf("%-72s%6s%8s%10s\n", "", "query", "key", "expected");
  bool right = true;
  for (const auto show : {show_transformer_xl, show_deberta, show_sam, show_fire}) right = show() && right;
  return right ? EXIT_SUCCESS : EXIT_FAILURE;
}
