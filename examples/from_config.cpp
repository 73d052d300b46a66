// Chooses the encoding at run time, from a config value:  examples/run from_config --encoding alibi
#include <posenc/posenc.hpp>

#include <CLI/CLI.hpp>

#include <cstdio>
#include <cstdlib>

#include "support/output.h"

int main(int argc, char** argv) try {
  check_output_at_exit();
  constexpr posenc::Index tokens = 8;
  posenc::EncodingConfig config{.type = "rope", .d_model = 64, .heads = 4, .max_length = tokens};

  CLI::App app("Runs one attention layer with the encoding that a config value names.");
  app.add_option("--encoding", config.type, "none, sinusoidal, learnable, rope, alibi or t5")->capture_default_str();
  CLI11_PARSE(app, argc, argv);

  // An AnyEncoding goes wherever a concrete encoding does, and takes the same fused path.
  const posenc::AnyEncoding<float> encoding = posenc::make_encoding(config);
  const posenc::MultiHeadAttention<float> layer({.d_model = config.d_model, .heads = config.heads});

  Eigen::Tensor<float, 3, Eigen::RowMajor> x(1, tokens, config.d_model);
  Eigen::Tensor<float, 3, Eigen::RowMajor> out(1, tokens, config.d_model);
  Eigen::Map<Eigen::VectorXf>(x.data(), x.size()).setRandom();
  posenc::encode_embeddings(encoding, x);
  layer.forward(encoding, x, out, {.causal = true});

  const auto acts_on = [&](posenc::Stages stage) { return has(posenc::stages_of(encoding), stage) ? "yes" : "no"; };
  std::printf("\"%s\" acts on embeddings: %s, queries: %s, keys: %s, scores: %s\n", config.type.c_str(),
              acts_on(posenc::Stages::embedding), acts_on(posenc::Stages::query), acts_on(posenc::Stages::key),
              acts_on(posenc::Stages::score));
  std::printf("The last token's output begins %.5f %.5f %.5f\n", out(0, tokens - 1, 0), out(0, tokens - 1, 1),
              out(0, tokens - 1, 2));
} catch (const posenc::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return EXIT_FAILURE;
}
