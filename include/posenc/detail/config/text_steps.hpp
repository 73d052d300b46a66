// What the code of a text or audio model does that no trait says. Each step amends what has been read by the traits.
#pragma once

#include <cmath>
#include <numbers>
#include <string_view>
#include <vector>

#include "plan.hpp"
#include "read_attention.hpp"
#include "read_rope.hpp"
#include "settings.hpp"

namespace posenc::detail::steps {

inline Index width_of(const Settings& config) { return config["hidden_size"].whole(1, max_width); }

struct TableRows {
  Index length = 0;
  Index offset = 0;  // of position 0
};

/// A table as wide as the model. The key `source` takes the blame for its size.
inline void set_table(const Settings& config, LayerPlan& layer, TableRows rows, std::string_view source) {
  const Index width = width_of(config);
  config[source].require(rows.length >= 1 && rows.length <= max_table_weights / width,
                         "give a table of {} channels at least one row, and at most {} weights", width,
                         max_table_weights);
  layer.encoding = LearnableOptions{.d_model = width, .max_length = rows.length, .offset = rows.offset};
  layer.trained_length = rows.length;
}

/// How many windows of `size` fit in `length`, `stride` apart.
inline Index windows_in(const Setting& length, const Setting& size, const Setting& stride) {
  const Index each = size.whole(1, max_width);
  return (length.whole(each, max_width) - each) / stride.whole(1, max_width) + 1;
}

/// pos_att_type is a list, or its words with bars between them.
inline Index count_relative_products(const Setting& kinds) {
  if (kinds.has_no_elements()) return 0;
  const auto is_one = [](const Setting& kind) { return kind.equals("c2p") || kind.equals("p2c"); };
  if (is_one(kinds)) return 1;
  if (kinds.equals("c2p|p2c") || kinds.equals("p2c|c2p")) return 2;
  const std::vector<Setting> all = kinds.list(1, 2);
  kinds.require(is_one(all.front()) && is_one(all.back()) && (all.size() == 1 || !all[0].is_same_as(all[1])),
                "name c2p, p2c or both");
  return std::ssize(all);
}

inline void deberta(const Settings& config, LayerPlan& layer) {
  layer.scale /= std::sqrt(static_cast<double>(1 + count_relative_products(config["pos_att_type"])));
  if (config.is_off("position_biased_input")) layer.encoding = {};
  if (config.is_on("relative_attention")) {
    layer.unhandled.emplace_back("adds the products of q and k with embeddings of their distance (relative_attention)");
  }
}

inline void nystromformer(const Settings& config, LayerPlan& layer) {
  if (!config.nullable({"conv_kernel_size"})) return;
  layer.unhandled.emplace_back("adds a convolution of its values along the sequence to its output");
}

/// Half of the width goes to a convolution beside attention.
inline void convbert(const Settings& config, LayerPlan& layer) {
  layer.heads = layer.kv_heads = max_of(layer.heads / config["head_ratio"].whole(1, max_heads), Index{1});
  const Index width = width_of(config);
  config["hidden_size"].require(width % (2 * layer.heads) == 0 && width / (2 * layer.heads) <= max_head_dim,
                                "be twice {} heads of at most {} channels", layer.heads, max_head_dim);
  layer.head_dim = layer.value_dim = width / (2 * layer.heads);
  layer.scale = 1 / std::sqrt(static_cast<double>(layer.head_dim));
}

/// It weighs the channels of q by the softplus of a weight, over the softplus of 0.
inline void timesfm(const Settings& config, LayerPlan& layer) {
  layer.scale *= std::numbers::log2e;
  if (config.is_off("use_positional_embedding")) return;
  layer.encoding = SinusoidalOptions{
      .d_model = config["hidden_size"].whole(4, max_width), .layout = PairLayout::half_split, .endpoint = true};
}

inline void esm(const Settings& config, LayerPlan& layer) {
  const Setting type = config["position_embedding_type"];
  if (type.equals("rotary")) {
    layer.encoding = RopePlan{read_plain_rope(config, layer.head_dim)};
    return;
  }
  type.require(type.equals("absolute"), "be absolute or rotary");
  const Index offset = config["pad_token_id"].whole(0, max_width) + 1;
  constexpr std::string_view rows = "max_position_embeddings";
  set_table(config, layer, {config[rows].whole(1, max_context) - offset, offset}, rows);
}

/// Its code ignores the config in favour of these numbers.
inline void mpnet(const Settings& /*config*/, LayerPlan& layer) {
  layer.encoding = T5BiasOptions{layer.heads, 32, 128, true};
}

inline void roformer(const Settings& config, LayerPlan& layer) {
  if (config.is_on("rotary_value")) layer.unhandled.emplace_back("turns its values too (rotary_value)");
}

inline void tapas(const Settings& config, LayerPlan& layer) {
  if (config.is_off("reset_position_index_per_cell")) return;
  layer.unhandled.emplace_back("counts positions anew in each cell of a table (reset_position_index_per_cell)");
}

/// Each pass through a block counts as a layer. A config without num_layers_per_stack gives the blocks of one pass.
inline void hrm(const Settings& config, std::vector<LayerPlan>& layers) {
  LayerPlan layer = layers.front();
  if (config.is_on("prefix_lm") && layer.causal) layer.unhandled.emplace_back(prompt_sees_itself);
  const Setting blocks = config.any_of({"num_layers_per_stack", "num_hidden_layers"});
  const Index passes = config["H_cycles"].whole(1, max_layers) * (config["L_cycles"].whole(0, max_layers) + 1);
  layers.assign(to_size(blocks.whole(1, max_layers / passes) * passes), layer);
}

/// attention_window spans both sides without the query. It is one number, or one for each layer.
inline void longformer(const Settings& config, std::vector<LayerPlan>& layers) {
  const Setting all = config["attention_window"];
  for (Index i = 0; i < std::ssize(layers); ++i) {
    const Setting window = all.is_number() ? all : all.of_layer(i, std::ssize(layers));
    window.require(window.whole(2, max_context) % 2 == 0, "be even");
    layers[to_size(i)].window = window.whole(2, max_context) / 2 + 1;
  }
}

/// The pairs go to height, width and time in turn. The first two take the even and the odd ones of the faster
/// frequencies. A type of layer whose parameters are null does not rotate.
inline void cohere_compass(const Settings& config, std::vector<LayerPlan>& layers) {
  for (Index i = 0; i < std::ssize(layers); ++i) {
    LayerPlan& layer = layers[to_size(i)];
    const Setting kind = config["layer_types"].item(i);
    const Setting rope = config["rope_parameters"][kind.equals("sliding_attention") ? kind.text() : "full_attention"];
    rope.require(rope.exists(), "hold the parameters of that type of layer, or null");
    if (!rope) continue;
    rope["rope_type"].require(rope["rope_type"].equals("default"), "be default for this model type");
    const Setting sections = rope["mrope_section"] ? rope["mrope_section"] : config.usual("mrope_section");
    const std::vector<Setting> counts = sections.list(3, 3);
    const Index side = counts[0].whole(0, max_head_dim), pairs = 2 * side + counts[2].whole(1, max_head_dim);
    sections.require(counts[1].is_about(side) && 2 * pairs == layer.head_dim,
                     "give height and width as many pairs, and add up to half of head_dim ({})", layer.head_dim);
    const double theta = read_theta(rope["rope_theta"]);
    Frequencies frequencies;
    std::vector<Index> axes;
    for (Index pair = 0; pair < pairs; ++pair) {
      const bool of_time = pair >= 2 * side;
      const Index step = of_time ? pair : 2 * (pair % side) + pair / side;
      frequencies.values.push_back(std::pow(theta, -static_cast<double>(step) / static_cast<double>(pairs)));
      axes.push_back(of_time ? 0 : 1 + pair / side);
    }
    layer.encoding = RopePlan{{.head_dim = layer.head_dim, .theta = theta, .scaling = frequencies, .pair_axes = axes}};
  }
}

inline void kyutai(const Settings& config, LayerPlan& layer) {
  const Setting window = config.nullable({"sliding_window"});
  if (!window) return;
  layer.unhandled.push_back(
      filled_in("keeps only {} keys in its cache, which no mask of transformers says", window.whole(1, max_context)));
}

inline void patchtst(const Settings& config, LayerPlan& layer) {
  const Index patches = windows_in(config["context_length"], config["patch_length"], config["patch_stride"]);
  set_table(config, layer, {patches, config.is_on("use_cls_token") ? 1 : 0}, "context_length");
}

/// Two tokens come before the patches, which overlap.
inline void spectrogram(const Settings& config, LayerPlan& layer) {
  const Index bands = windows_in(config["num_mel_bins"], config["patch_size"], config["frequency_stride"]);
  const Index frames = windows_in(config["max_length"], config["patch_size"], config["time_stride"]);
  set_table(config, layer, {2 + bands * frames}, "max_length");
}

inline void wav2vec2_bert(const Settings& config, LayerPlan& layer) {
  const Setting type = config.nullable({"position_embeddings_type"});
  type.require(type.equals("relative_key"), "be relative_key, as no other is supported for this model type");
  const Index farthest = max_table_weights / layer.head_dim / 4;
  layer.encoding =
      RelativeKeysOptions{.head_dim = layer.head_dim,
                          .left = config["left_max_position_embeddings"].whole(0, min_of(farthest, max_width)),
                          .right = config["right_max_position_embeddings"].whole(0, min_of(farthest, max_width))};
}

}  // namespace posenc::detail::steps
