// Takes one layer each of GPT-2, T5, Whisper, SmolLM2 and BLOOM through posenc, and compares the results with what
// Hugging Face transformers computed from the same inputs. The same two calls serve every encoding.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <limits>
#include <string>

#include <posenc/posenc.hpp>

#include "examples/support/layer_tolerances.hpp"
#include "examples/support/output.h"
#include "examples/support/real_layer.hpp"

namespace {

constexpr int repeats = 20;

struct Result {
  double embedding_difference = 0;
  double attention_difference = 0;
  double milliseconds = std::numeric_limits<double>::infinity();
};

Result run(const examples::RealLayer& layer) {
  Result result;
  examples::FloatTensor<3> x;
  examples::FloatTensor<4> out(layer.out.dimensions());
  for (int repeat = 0; repeat < repeats; ++repeat) {
    x = layer.x;
    const auto start = std::chrono::steady_clock::now();

    posenc::encode_embeddings(layer.encoding, x, layer.positions);
    posenc::attention(layer.encoding, layer.q, layer.k, layer.v, out, layer.options);

    const std::chrono::duration<double, std::milli> elapsed = std::chrono::steady_clock::now() - start;
    result.milliseconds = std::min(result.milliseconds, elapsed.count());
  }
  result.embedding_difference = examples::max_difference(x, layer.encoded_x);
  result.attention_difference = examples::max_difference(out, layer.out);
  return result;
}

std::string shape_of(const examples::RealLayer& layer) {
  using std::to_string;
  return to_string(layer.q.dimension(1)) + "/" + to_string(layer.k.dimension(1)) + " x " +
         to_string(layer.q.dimension(2)) + " x " + to_string(layer.k.dimension(2)) + " x " +
         to_string(layer.q.dimension(3));
}

/// Prints the layer's row of the table, and returns whether it matches.
bool report(const examples::RealLayer& layer) {
  const Result result = run(layer);
  const double embedding_limit = examples::embedding_tolerance(layer);
  const double attention_limit = examples::attention_tolerance(layer);
  const bool matches = result.embedding_difference <= embedding_limit && result.attention_difference <= attention_limit;
  std::printf("%-10s  %-35s  %-20s  %.0e (%.0e)  %.0e (%.0e)  %6.3f  %s\n", layer.encoding_name.c_str(),
              layer.model.c_str(), shape_of(layer).c_str(), result.embedding_difference, embedding_limit,
              result.attention_difference, attention_limit, result.milliseconds, matches ? "ok" : "MISMATCH");
  return matches;
}

}  // namespace

int main() try {
  check_output_at_exit();
  std::puts("Largest difference from Hugging Face transformers, with the limit that rounding allows in brackets\n");
  std::printf("%-10s  %-35s  %-20s  %-13s  %-13s  %6s\n", "encoding", "model", "shape", "embeddings", "attention",
              "ms");
  int mismatches = 0;
  for (const char* name : examples::real_layer_names) {
    if (!report(examples::load_real_layer(name))) ++mismatches;
  }
  std::puts("\nThe shape is heads/KV heads x queries x keys x head_dim.");
  std::printf("The time is for both calls on one thread, the best of %d runs.\n", repeats);
  std::puts("Whisper's embeddings differ most because its checkpoint rounds the sinusoids to float16.\n");
  if (mismatches > 0) {
    std::printf("%d of %zu layers do not match transformers.\n", mismatches, examples::real_layer_names.size());
    return EXIT_FAILURE;
  }
  std::printf("All %zu layers match transformers.\n", examples::real_layer_names.size());
  return EXIT_SUCCESS;
} catch (const std::exception& error) {
  std::fprintf(stderr, "real_layers: %s\n", error.what());
  return EXIT_FAILURE;
}
