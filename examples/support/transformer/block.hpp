// One layer of a transformer: attention and an MLP, each after a norm. Llama, GPT-2 and ViT all have this form.
#pragma once

#include <cmath>
#include <numbers>

#include <posenc/posenc.hpp>
#include <unsupported/Eigen/SpecialFunctions>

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

/// ViT's activation: GELU as it is defined.
inline Matrix exact_gelu(const Matrix& x) {
  return 0.5F * x.array() * (1 + (x.array() / std::numbers::sqrt2_v<float>).erf());
}

/// [tokens, heads x head_dim] as [1, heads, tokens, head_dim], with no copy.
inline posenc::View<float, 4> heads_of(Matrix& x, Index head_dim) {
  return {x.data(), {1, x.cols() / head_dim, x.rows(), head_dim}, {0, head_dim, x.cols(), 1}};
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

  Matrix mlp(const Matrix& x, Eigen::ThreadPool& pool) const { return down(activation(up(mlp_norm(x), pool)), pool); }
};

}  // namespace examples
