// Judges posenc's layers by the scores that a small model of each family computed. tests/reference/hf/README.md
// describes the records.
#pragma once

#include <fstream>
#include <set>
#include <string>
#include <vector>

#include "judge.hpp"

namespace families {

using examples::FloatTensor;
using observe::Json;
using posenc::Index;
using recorded::Layer;
using Faults = std::vector<std::string>;

inline const std::vector<Json>& records() {
  static const std::vector<Json> all = [] {
    std::ifstream file(POSENC_SOURCE_DIR "/tests/reference/hf/families.jsonl");
    std::vector<Json> lines;
    for (std::string line; std::getline(file, line);) lines.push_back(Json::parse(line));
    return lines;
  }();
  return all;
}

template <int Rank>
FloatTensor<Rank> tensor(const Json& name) {
  static const examples::Safetensors file(POSENC_SOURCE_DIR "/tests/reference/hf/families.safetensors");
  return file.read<float, Rank>(name.get<std::string>());
}

inline FloatTensor<4> with_batch(const FloatTensor<3>& x) {
  return x.reshape(Eigen::array<Index, 4>{1, x.dimension(0), x.dimension(1), x.dimension(2)});
}

inline Json patched(Json config, const Json& patch) {
  config.update(patch, true);
  return config;
}

inline posenc::hf::Config read(const Json& config, const Json& part) {
  return posenc::hf::Config::parse(config.dump(), {.tower = part.at("tower").get<std::string>()});
}

/// Each key has a value of its own channel, so that the output is the softmax itself.
inline recorded::Attention attention_of(const Json& layer) {
  recorded::Attention found{.q = with_batch(tensor<3>(layer.at("q"))),
                            .k = with_batch(tensor<3>(layer.at("k"))),
                            .out = with_batch(tensor<3>(layer.at("weights")))};
  found.v = FloatTensor<4>(1, found.k.dimension(1), found.tokens(), found.tokens()).setZero();
  for (Index head = 0; head < found.v.dimension(1); ++head) {
    for (Index token = 0; token < found.tokens(); ++token) found.v(0, head, token, token) = 1;
  }
  if (layer.contains("bias")) found.weights = tensor<2>(layer.at("bias"));
  if (layer.contains("sink_logits")) found.sink_logits = tensor<1>(layer.at("sink_logits"));
  return found;
}

/// Compares the stacks of one run with the layers of its config.
class Judge {
 public:
  explicit Judge(const Json& run) : run_(run) {
    if (!run.contains("positions")) return;
    const FloatTensor<3> axes = with_batch_of_one(tensor<2>(run.at("positions")));
    positions_ = axes.cast<double>();
  }

  Faults faults_of(const posenc::hf::Config& config) {
    faults_.clear();
    if (config.stacks().size() != run_.at("stacks").size()) return {"has the wrong stacks"};
    for (const auto& stack : run_.at("stacks").items()) {
      judge_stack(layers_of(config, stack.key()), stack.value());
    }
    return faults_;
  }

  void judge_stack(const std::vector<Layer>& layers, const Json& stack) {
    if (layers.size() != stack.at("layers").size()) return faults_.push_back("has the wrong number of layers");
    for (std::size_t i = 0; i < layers.size(); ++i) judge_layer(layers[i], stack.at("layers")[i]);
    judge_tables(layers.front(), stack);
  }

  const Faults& faults() const { return faults_; }

  static std::vector<Layer> layers_of(const posenc::hf::Config& config, const std::string& stack) {
    return observe::on_stack(stack, [&](auto... which) {
      std::vector<Layer> layers;
      for (Index i = 0; i < config.layers(which...); ++i) {
        if (config.has_attention(i, which...)) layers.push_back(config.layer<float>(i, which...));
      }
      return layers;
    });
  }

 private:
  static FloatTensor<3> with_batch_of_one(const FloatTensor<2>& x) {
    return x.reshape(Eigen::array<Index, 3>{x.dimension(0), 1, x.dimension(1)});
  }

  static bool is_added(const Layer& layer) { return has(stages_of(layer.encoding), posenc::Stages::embedding); }

  /// In tolerances. What is unhandled must play no part in these scores.
  double error_of(Layer layer, const recorded::Attention& theirs) const {
    layer.unhandled.clear();
    posenc::AttentionOptions options =
        layer.sink_logits ? layer.attention_options(theirs.sink_logits) : layer.attention_options();
    const Eigen::Tensor<std::int64_t, 3, Eigen::RowMajor> whole = positions_.cast<std::int64_t>();
    if (positions_.size() > 0 && layer.encoding.limits().axes > 1) {
      const bool real = !layer.encoding.limits().whole_positions;
      options.key_positions = real ? posenc::Positions::of(positions_) : posenc::Positions::of(whole);
    }
    FloatTensor<4> out = theirs.out.constant(0);
    posenc::attention(layer.encoding, theirs.q, theirs.k, theirs.v, out, options);
    return examples::max_difference(out, theirs.out) / theirs.tolerance(layer.scale);
  }

  /// Rows that posenc has no place for must be named.
  static bool copy_bias(const FloatTensor<2>& theirs, Layer& layer) {
    if (is_added(layer)) return theirs.size() == 0;
    const posenc::View<float, 2> ours = layer.encoding.weights();
    if (ours.extent(0) == 0) return theirs.size() == 0;
    const Index spare = theirs.dimension(0) - ours.extent(0);
    if (ours.extent(1) != theirs.dimension(1) || spare < 0 || (spare > 0 && layer.unhandled.empty())) return false;
    std::copy_n(theirs.data(), ours.extent(0) * ours.extent(1), &ours(0, 0));
    return true;
  }

  void judge_layer(Layer layer, const Json& record) {
    if (record.contains("irregular")) return faults_.push_back(record.at("irregular"));
    const recorded::Attention theirs = attention_of(record);
    if (layer.heads != theirs.q.dimension(1) || layer.kv_heads != theirs.k.dimension(1) ||
        layer.head_dim != theirs.q.dimension(3) || layer.value_dim != record.at("value_dim")) {
      return faults_.push_back("has the wrong sizes");
    }
    if (layer.sink_logits != (theirs.sink_logits.size() > 0)) return faults_.push_back("has the wrong sink_logits");
    if (!copy_bias(theirs.weights, layer)) return faults_.push_back("has the wrong table of biases");
    if (error_of(layer, theirs) > 1) return faults_.push_back("has the wrong scores");
    auto mistakes = recorded::mistakes(layer, theirs);
    if (theirs.weights.size() > 0) mistakes.emplace_back("bias", layer).second.encoding = posenc::NoPE<float>();
    for (const auto& [name, wrong] : mistakes) {
      if (error_of(wrong, theirs) < recorded::far) faults_.push_back("would nearly match with the wrong " + name);
    }
  }

  static bool matches(const Layer& layer, const Json& table) {
    if (layer.encoding.limits().d_model != table.at("width")) return false;
    if (const auto* learned = layer.encoding.get_if<posenc::Learnable<float>>()) {
      const posenc::LearnableOptions& ours = learned->options();
      return table.value("rows", Index{0}) == ours.offset + ours.max_length && table.at("offset") == ours.offset;
    }
    if (!table.contains("values")) return false;
    const FloatTensor<2> theirs = tensor<2>(table.at("values"));
    FloatTensor<2> ours = theirs.constant(0);
    posenc::encode_embeddings(layer.encoding,
                              posenc::View<float, 3>(ours.data(), {1, ours.dimension(0), ours.dimension(1)}));
    return examples::max_difference(ours, theirs) <= observe::sinusoid_tolerance;
  }

  void judge_tables(const Layer& layer, const Json& stack) {
    const Json tables = stack.value("tables", Json::array());
    if (is_added(layer) && (tables.empty() || !matches(layer, tables.front())))
      faults_.push_back("has the wrong table");
    const bool more = tables.size() > (is_added(layer) ? 1U : 0U) || stack.contains("other_weights");
    if (more && layer.unhandled.empty()) faults_.push_back("does not name a further table");
  }

  const Json& run_;
  Eigen::Tensor<double, 3, Eigen::RowMajor> positions_;
  Faults faults_;
};

}  // namespace families
