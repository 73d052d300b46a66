// The weights of a decoder-only transformer. Llama and GPT-2 differ only in their norms, their MLP and their encoding.
#pragma once

#include <cmath>
#include <numbers>
#include <optional>
#include <vector>

#include <posenc/posenc.hpp>

#include "linear.hpp"

namespace examples {

/// LayerNorm if it has a bias, and RMSNorm if not.
struct Norm {
  Row weight = {};
  Row bias = {};
  float epsilon = 0;

  Matrix operator()(Matrix x) const {
    for (auto row : x.rowwise()) {
      if (bias.size() > 0) row.array() -= row.mean();
      row.array() *= weight.array() / std::sqrt(row.squaredNorm() / static_cast<float>(row.size()) + epsilon);
      if (bias.size() > 0) row += bias;
    }
    return x;
  }
};

/// Llama's activation. The first half of each row is the gate of the second.
inline Matrix swiglu(const Matrix& x) {
  const auto gate = x.leftCols(x.cols() / 2).array();
  return gate / (1 + (-gate).exp()) * x.rightCols(x.cols() / 2).array();
}

/// GPT-2's activation: GELU in its tanh form.
inline Matrix gelu(const Matrix& x) {
  constexpr float root_of_two_over_pi = std::numbers::sqrt2_v<float> * std::numbers::inv_sqrtpi_v<float>;
  return 0.5F * x.array() * (1 + (root_of_two_over_pi * (x.array() + 0.044715F * x.array().cube())).tanh());
}

struct Block {
  Norm attention_norm = {};
  Linear qkv = {};                          ///< its outputs are the heads of q, then of k, then of v
  posenc::AttentionOptions attention = {};  ///< from config.json: its mask and its softmax scale
  Linear attention_output = {};
  Norm mlp_norm = {};
  Linear up = {};
  Matrix (*activation)(const Matrix&) = nullptr;
  Linear down = {};
};

struct Model {
  posenc::AnyEncoding<float> encoding;  ///< from config.json; in both families every layer has the same
  Index heads = 0;
  Index kv_heads = 0;
  Index head_dim = 0;
  std::optional<Index> trained_length = {};
  std::vector<Index> end_tokens = {};  ///< each of them ends a text

  Weights embeddings = {};  ///< [vocabulary, d_model]; empty where they are tied to the head's weight
  std::vector<Block> blocks = {};
  Norm final_norm = {};
  Linear head = {};

  Index vocabulary() const { return head.weight.rows(); }
  Index d_model() const { return head.weight.cols(); }
  auto embedding(Index token) const { return (embeddings.size() > 0 ? embeddings : head.weight).row(token); }
};

}  // namespace examples
