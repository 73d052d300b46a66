// What llama.cpp did with the tiny models of tests/reference/gguf, and the same computation with a Layer.
#pragma once

#include <cmath>
#include <filesystem>
#include <fstream>
#include <map>
#include <posenc/gguf.hpp>
#include <posenc/posenc.hpp>
#include <sstream>
#include <string>
#include <vector>

namespace posenc::test {

inline const std::filesystem::path gguf_folder = POSENC_SOURCE_DIR "/tests/reference/gguf";
inline std::filesystem::path gguf_model(const std::string& name) { return gguf_folder / "models" / (name + ".gguf"); }

inline constexpr Index probe_tokens = 16;

struct SeenLayer {
  std::map<std::string, Index> facts;
  std::vector<double> weights;  // of the middle query of the first head, and then the last query of the last head

  Index operator[](const std::string& name) const { return facts.contains(name) ? facts.at(name) : 0; }
};

struct SeenStack {
  hf::Stack stack = hf::Stack::decoder;
  Index count = 0;
  std::map<Index, SeenLayer> layers = {};  // those with attention
};

struct SeenModel {
  std::string name;
  Index first = 0, length = 0;
  std::vector<SeenStack> stacks = {};
};

inline void read_seen_layers(std::istream& file, std::istream& line, SeenStack& stack) {
  std::string indices;
  line >> indices;
  SeenLayer layer = {{}, std::vector<double>(2 * probe_tokens)};
  for (std::string name; std::getline(line >> std::ws, name, '=');) line >> layer.facts[name];
  for (double& weight : layer.weights) file >> weight;
  std::istringstream list(indices);
  for (Index index = 0; list >> index; list.ignore()) stack.layers[index] = layer;
}

inline std::vector<SeenModel> seen_models() {
  std::vector<SeenModel> models;
  std::ifstream file(gguf_folder / "recorded.txt");
  for (std::string text; std::getline(file, text);) {
    std::istringstream line(text);
    std::string kind, name;
    line >> kind;
    if (kind == "case") {
      SeenModel& model = models.emplace_back();
      line >> model.name >> model.first >> model.length;
    } else if (kind == "stack") {
      SeenStack& stack = models.back().stacks.emplace_back();
      line >> name >> stack.count;
      if (name == "encoder") stack.stack = hf::Stack::encoder;
    } else if (kind == "layers") {
      read_seen_layers(file, line, models.back().stacks.back());
    }
  }
  return models;
}

/// [tokens, head_dim], as watch.py plants it in the channels from `offset` on.
inline std::vector<double> probe(Index head_dim, Index offset) {
  std::vector<double> values;
  for (Index token = 0; token < probe_tokens; ++token) {
    for (Index c = -offset; c < head_dim - offset; ++c) {
      values.push_back(c < 0 ? 0 : (7 * token * token + 13 * c * c + 5 * token * c + c) % 17 < 8 ? 1 : -1);
    }
  }
  return values;
}

inline bool sees(const hf::Layer<double>& layer, Index query, Index key) {
  return (!layer.causal || key <= query) && (!layer.window || std::abs(query - key) < *layer.window) &&
         (!layer.chunk || query / *layer.chunk == key / *layer.chunk);
}

/// The weights that the layer gives to the probe, in the order of SeenLayer.
inline std::vector<double> weights_of(const hf::Layer<double>& layer, const SeenModel& model, const SeenLayer& seen) {
  const Index tokens = probe_tokens, width = layer.head_dim, axes = std::max<Index>(seen["axes"], 1);
  AnyEncoding<double> encoding = layer.encoding.at_length(model.length);
  if (has(stages_of(encoding), Stages::score)) {
    const View<double, 2> table = encoding.weights();
    for (Index i = 0; i < table.extent(0) * table.extent(1); ++i) table.data()[i] = static_cast<double>(i * 7 % 11) / 4;
  }
  std::vector<Index> ids;
  for (Index i = 0; i < axes * tokens; ++i) ids.push_back(model.first + i % tokens * (1 + i / tokens * 2) % tokens);
  const Positions positions = Positions::of(View<const Index, 3>(ids.data(), {axes, 1, tokens}));

  std::vector<double> q = probe(width, seen["offset"]), k = q;
  std::vector<double> biases(static_cast<std::size_t>(layer.heads * tokens * tokens));
  const View<double, 4> queries(q.data(), {1, 1, tokens, width}), keys(k.data(), {1, 1, tokens, width});
  const View<double, 4> bias(biases.data(), {1, layer.heads, tokens, tokens});
  encode_queries(encoding, queries, positions);
  encode_keys(encoding, keys, positions);
  add_bias(encoding, bias, positions, positions);

  std::vector<double> weights;
  for (const auto& [head, query] : {std::pair(Index{0}, tokens / 2), std::pair(layer.heads - 1, tokens - 1)}) {
    double sum = layer.sink_logits ? std::exp(static_cast<double>(head) / 2) : 0;
    for (Index key = 0; key < tokens; ++key) {
      double score = 0;
      for (Index c = 0; c < width; ++c) score += layer.scale * queries(0, 0, query, c) * keys(0, 0, key, c);
      if (layer.softcap) score = *layer.softcap * std::tanh(score / *layer.softcap);
      const bool visible = sees(layer, model.first + query, model.first + key);
      sum += weights.emplace_back(visible ? std::exp(score + bias(0, head, query, key)) : 0);
    }
    for (auto weight = weights.end() - tokens; weight != weights.end(); ++weight) *weight /= sum;
  }
  return weights;
}

}  // namespace posenc::test
