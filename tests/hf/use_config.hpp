// What the property test and the fuzzer ask of any text: the reader refuses it with an Error, or its layers work.
#pragma once

#include <algorithm>
#include <cmath>
#include <posenc/hf.hpp>
#include <posenc/posenc.hpp>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace posenc::test {

/// Not an Error, so that it cannot pass for a refusal.
inline void demand(bool holds, const std::string& what) {
  if (!holds) throw std::runtime_error("a fault in the reader: " + what);
}

/// Sends one token through every stage. One head of queries suffices, except for a bias.
inline void run_one_token(const hf::Layer<float>& layer) {
  const Limits limits = layer.encoding.limits();
  const Index d_model = std::max<Index>(limits.d_model, 1);
  const auto ones = [](Index count) { return std::vector<float>(static_cast<std::size_t>(count), 1); };
  std::vector<float> x = ones(d_model), q = ones(layer.head_dim), k = q, scores = ones(layer.heads);
  const Positions position = Positions::from(limits.max_length == 0 ? 100'000 : limits.max_length - 1);
  try {
    encode_embeddings(layer.encoding, View<float, 3>(x.data(), {1, 1, d_model}), position);
    encode_queries(layer.encoding, View<float, 4>(q.data(), {1, 1, 1, layer.head_dim}), position);
    encode_keys(layer.encoding, View<float, 4>(k.data(), {1, 1, 1, layer.head_dim}), position);
    const View<float, 4> one_score(scores.data(), {1, layer.heads, 1, 1});
    if (limits.exact_axes) {
      add_bias(layer.encoding, one_score, Positions::grid({1, 1}), Positions::grid({1, 1}));
    } else if (layer.encoding.get_if<RelativeKeys<float>>() == nullptr) {  // its bias depends on q
      add_bias(layer.encoding, one_score, position, {});
    }
  } catch (const Error& error) {
    demand(false, error.what());
  }
  for (const std::vector<float>* values : {&x, &q, &k, &scores}) {
    demand(std::all_of(values->begin(), values->end(), [](float value) { return std::isfinite(value); }),
           "a result is not finite");
  }
}

/// The upper bounds are those that keep a small text from asking for much memory.
inline void use_layer(const hf::Layer<float>& layer) {
  constexpr Index widest = 4096;
  const View<const float, 2> table = layer.encoding.weights();
  const auto is_positive_float = [](double value) { return value > 1e-38 && value < 1e38; };
  demand(1 <= layer.heads && layer.heads <= widest, "heads");
  demand(layer.kv_heads >= 1 && layer.heads % layer.kv_heads == 0, "kv_heads");
  demand(1 <= layer.head_dim && layer.head_dim <= widest, "head_dim");
  demand(1 <= layer.value_dim && layer.value_dim <= widest, "value_dim");
  demand(is_positive_float(layer.scale), "scale");
  demand(is_positive_float(layer.softcap.value_or(1)), "softcap");
  demand(layer.window.value_or(1) >= 1, "window");
  demand(layer.chunk.value_or(1) >= 1, "chunk");
  demand(layer.trained_length.value_or(1) >= 1, "trained_length");
  demand(table.extent(0) * table.extent(1) <= 1 << 27, "the size of the table");
  run_one_token(layer);
}

/// Uses the layer of each stack that `pick` chooses. Returns whether the text was read; a fault in the reader throws.
inline bool use_config(std::string_view text, Index pick) try {
  const auto config = hf::Config::parse(text);
  for (const hf::Stack stack : config.stacks()) {
    demand(1 <= config.layers(stack) && config.layers(stack) <= 3 * 2048, "the number of layers");
    const Index index = pick % config.layers(stack);
    if (config.has_attention(index, stack)) use_layer(config.layer<float>(index, stack));
  }
  return true;
} catch (const Error& error) {
  // An encoding's own refusal would name its option, not the config's key.
  const std::string_view message = error.what();
  demand(message.starts_with("posenc::hf::Config") && message.size() < 500, error.what());
  return false;
}

}  // namespace posenc::test
