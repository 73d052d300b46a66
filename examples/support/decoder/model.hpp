// The weights of a decoder-only transformer. Llama and GPT-2 differ only in their norms, their MLP and their encoding.
#pragma once

#include <optional>
#include <vector>

#include <posenc/posenc.hpp>

#include "examples/support/transformer/block.hpp"

namespace examples {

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
