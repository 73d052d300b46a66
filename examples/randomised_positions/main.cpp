// Short sequences train only the first rows of a learned table. With randomised positions they train all of them.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <string>

#include "../support/output.h"
#include "random_positions.hpp"

namespace {

constexpr posenc::Index tokens = 8, max_length = 64, d_model = 4, batches = 200;

/// A # for each row of the table that any batch sends a gradient to.
std::string trained_rows(const auto& next_positions) {
  const posenc::Learnable<float> table({.d_model = d_model, .max_length = max_length});
  Eigen::Tensor<float, 2, Eigen::RowMajor> d_table(max_length, d_model);
  Eigen::Tensor<float, 3, Eigen::RowMajor> d_x(1, tokens, d_model);
  d_table.setZero();
  d_x.setConstant(1);  // in a model, the layers' backward pass gives this
  for (posenc::Index batch = 0; batch < batches; ++batch) {
    posenc::encode_embeddings_backward(table, d_x, d_table, next_positions());
  }
  std::string rows;
  for (posenc::Index row = 0; row < max_length; ++row) rows += d_table(row, 0) == 0 ? '.' : '#';
  return rows;
}

}  // namespace

int main() {
  check_output_at_exit();
  std::mt19937_64 generator(1);
  const auto draw = [&] { return example::random_positions(tokens, max_length, generator); };
  for (int batch = 0; batch < 3; ++batch) {
    std::printf("The positions of batch %d:", batch);
    for (const posenc::Index position : draw()) std::printf("%3td", position);
    std::printf("\n");
  }

  const std::string plain = trained_rows([] { return posenc::Positions(); });
  const std::string randomised = trained_rows([&] { return posenc::Positions::of(draw()); });
  std::printf("\nThe rows of a table of %td that get a gradient from %td batches of %td tokens:\n", max_length, batches,
              tokens);
  std::printf("  0, 1, 2...  %s\n  randomised  %s\n", plain.c_str(), randomised.c_str());

  const auto count = [](const std::string& rows) { return std::count(rows.begin(), rows.end(), '#'); };
  return count(plain) == tokens && count(randomised) == max_length ? EXIT_SUCCESS : EXIT_FAILURE;
}
