// One attention layer, written once, runs with every encoding.
#include <posenc/posenc.hpp>

#include <cstdio>

#include "support/output.h"

namespace {

using Activations = Eigen::Tensor<float, 3, Eigen::RowMajor>;  // [batch, tokens, d_model]

constexpr posenc::Index tokens = 16;
constexpr posenc::Index d_model = 64;
constexpr posenc::Index heads = 4;

// Each call does nothing at a stage that the encoding lacks, so the model never asks which encoding it has.
Activations run_model(const posenc::PositionalEncoding auto& encoding, Activations x) {
  const posenc::MultiHeadAttention<float> layer({.d_model = d_model, .heads = heads});
  Activations out(x.dimensions());
  posenc::encode_embeddings(encoding, x);             // once, before the first layer
  layer.forward(encoding, x, out, {.causal = true});  // in every layer
  return out;
}

float norm(const Activations& x) { return Eigen::Map<const Eigen::VectorXf>(x.data(), x.size()).norm(); }

}  // namespace

int main() {
  check_output_at_exit();
  Activations x(1, tokens, d_model);
  Eigen::Map<Eigen::VectorXf>(x.data(), x.size()).setRandom();
  const Activations unencoded = run_model(posenc::NoPE<float>(), x);

  const auto show = [&](const char* name, const char* action, const auto& encoding) {
    const float change = norm(run_model(encoding, x) - unencoded) / norm(unencoded);
    std::printf("%-12s%-46s%7.2f%%\n", name, action, 100 * change);
  };

  std::printf("%-12s%-46s%s\n", "encoding", "what it does", "change in the layer's output");
  show("NoPE", "nothing", posenc::NoPE<float>());
  show("Sinusoidal", "adds fixed waves to the embeddings", posenc::Sinusoidal<float>({.d_model = d_model}));
  show("Learnable", "adds a learned row to each embedding",
       posenc::Learnable<float>({.d_model = d_model, .max_length = tokens}));
  show("Rope", "rotates the queries and keys", posenc::Rope<float>({.head_dim = d_model / heads}));
  show("Alibi", "lowers each score in proportion to distance", posenc::Alibi<float>({.heads = heads}));
  show("T5Bias", "adds a learned bias for each distance bucket",
       posenc::T5Bias<float>({.heads = heads, .bidirectional = false}));
}
