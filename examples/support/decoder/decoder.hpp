// Decoder: one text on its way through a Model. No line of it knows which encoding the model has.
//
//   const Model model = load_model(folder);
//   Eigen::ThreadPool pool(2);
//   Decoder decoder(model, pool, {.capacity = 1024});
//   const Matrix logits = decoder.feed(tokens, Logits::all);  // [tokens, vocabulary]
#pragma once

#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include <posenc/posenc.hpp>

#include "model.hpp"

namespace examples {

struct DecoderOptions {
  Index capacity = 0;               ///< of the caches, in tokens
  std::optional<Index> sinks = {};  ///< if set, a full cache keeps this many first tokens and evicts the oldest others
  std::optional<posenc::AnyEncoding<float>> encoding = {};  ///< the model's own, at_length(capacity)
};

enum class Logits { last, all };

/// Refers to its model and its pool, which must outlive it. Several decoders may share them.
class Decoder {
 public:
  Decoder(const Model& model, Eigen::ThreadPool& pool, const DecoderOptions& options)
      : model_(model),
        pool_(pool),
        encoding_(options.encoding ? *options.encoding : model.encoding.at_length(options.capacity)) {
    for (std::size_t layer = 0; layer < model.blocks.size(); ++layer) {
      caches_.emplace_back(posenc::KvCacheOptions{.kv_heads = model.kv_heads,
                                                  .head_dim = model.head_dim,
                                                  .capacity = options.capacity,
                                                  .sinks = options.sinks});
    }
  }

  /// Continues the text. Each row of the result scores the token after one of `tokens`.
  ///
  /// A full cache with sinks makes room for the whole block first, so the block's first token sees fewer others than
  /// its last, and a block that does not fit beside the sinks is an error that ends the text.
  Matrix feed(std::span<const Index> tokens, Logits wanted = Logits::last) {
    Matrix x = embed(tokens);
    for (auto cache = caches_.begin(); const Block& block : model_.blocks) {
      x += attend(block, *cache++, block.attention_norm(x));
      // Once the last cache has the other tokens, nothing else needs them.
      if (cache == caches_.end() && wanted == Logits::last) x = x.bottomRows(1).eval();
      x += block.mlp(x, pool_);
    }
    length_ += std::ssize(tokens);
    return model_.head(model_.final_norm(x), pool_);
  }

 private:
  Matrix embed(std::span<const Index> tokens) const {
    if (tokens.empty()) throw std::invalid_argument("the model needs at least one token, got none");
    Matrix x(std::ssize(tokens), model_.d_model());
    for (Index row = 0; const Index token : tokens) {
      if (token < 0 || token >= model_.vocabulary()) {
        throw std::invalid_argument("a token id must be in the vocabulary, from 0 to " +
                                    std::to_string(model_.vocabulary() - 1) + ", got " + std::to_string(token));
      }
      x.row(row++) = model_.embedding(token);
    }
    posenc::encode_embeddings(encoding_, posenc::View<float, 3>(x.data(), {1, x.rows(), x.cols()}),
                              posenc::Positions::from(length_));
    return x;
  }

  Matrix attend(const Block& block, posenc::KvCache<float>& cache, const Matrix& x) const {
    Matrix qkv = block.qkv(x, pool_), out(x.rows(), model_.heads * model_.head_dim);
    const posenc::View<float, 4> heads = heads_of(qkv, model_.head_dim);
    const auto q = heads.slice(1, 0, model_.heads);
    const auto k = heads.slice(1, model_.heads, model_.kv_heads);
    const auto v = heads.slice(1, model_.heads + model_.kv_heads, model_.kv_heads);
    cache.append(encoding_, k, v);
    posenc::AttentionOptions options = block.attention;
    options.threads = pool_;
    posenc::attention(encoding_, q, cache, heads_of(out, model_.head_dim), options);
    return block.attention_output(out, pool_);
  }

  const Model& model_;
  Eigen::ThreadPool& pool_;
  posenc::AnyEncoding<float> encoding_;
  std::vector<posenc::KvCache<float>> caches_;
  Index length_ = 0;
};

}  // namespace examples
