// The encodings of vision models, whose sizes follow from the image and its patches. Each step amends what has been
// read by the traits. docs/grids.md has the positions that go with them.
#pragma once

#include <cmath>
#include <numbers>
#include <string_view>
#include <utility>
#include <vector>

#include "layer_kinds.hpp"
#include "plan.hpp"
#include "read_rope.hpp"
#include "settings.hpp"
#include "text_steps.hpp"

namespace posenc::detail::steps {

inline constexpr Index max_side = Index{1} << 16;

struct Sides {
  Index rows = 0, columns = 0;
};

/// One number stands for both.
inline Sides sides_of(const Setting& size) {
  if (size.is_number()) return {size.whole(1, max_side), size.whole(1, max_side)};
  const std::vector<Setting> both = size.list(2, 2);
  return {both[0].whole(1, max_side), both[1].whole(1, max_side)};
}

inline Sides patches_of(const Setting& image, Sides patch) {
  const Sides pixels = sides_of(image);
  image.require(pixels.rows >= patch.rows && pixels.columns >= patch.columns, "hold at least one patch");
  return {pixels.rows / patch.rows, pixels.columns / patch.columns};
}

/// A row for each patch, after `offset` rows that no patch uses, and for `extra` other tokens.
inline void set_patch_table(const Settings& config, LayerPlan& layer, Index extra, Index offset = 0,
                            std::string_view image = "image_size") {
  const Sides grid = patches_of(config[image], sides_of(config["patch_size"]));
  if (config.is_off("use_absolute_position_embeddings") || config.is_off("use_abs_pos")) return;
  set_table(config, layer, {extra + grid.rows * grid.columns, offset}, image);
}

template <Index Extra, Index Offset = 0>
void patch_table(const Settings& config, LayerPlan& layer) {
  set_patch_table(config, layer, Extra, Offset);
}

inline void pixio(const Settings& config, LayerPlan& layer) {
  set_patch_table(config, layer, config["n_cls_tokens"].whole(0, max_side));
}

inline void radio(const Settings& config, LayerPlan& layer) { set_patch_table(config, layer, 0, 0, "max_img_size"); }

inline void siglip2(const Settings& config, LayerPlan& layer) {
  set_table(config, layer, {config["num_patches"].whole(1, max_context)}, "num_patches");
}

inline void yolos(const Settings& config, LayerPlan& layer) {
  set_patch_table(config, layer, 1 + config["num_detection_tokens"].whole(0, max_side));
  if (config.is_on("use_mid_position_embeddings")) {
    layer.unhandled.emplace_back("is one of a stack that adds a further table between layers");
  }
}

inline void vivit(const Settings& config, LayerPlan& layer) {
  const std::vector<Setting> tubelet = config["tubelet_size"].list(3, 3);
  const Sides grid = patches_of(config["image_size"], {tubelet[1].whole(1, max_side), tubelet[2].whole(1, max_side)});
  const Index frames = windows_in(config["num_frames"], tubelet[0], tubelet[0]);
  set_table(config, layer, {1 + frames * grid.rows * grid.columns}, "image_size");
}

inline void videomae(const Settings& config, LayerPlan& layer) {
  layer.encoding = SinusoidalOptions{.d_model = width_of(config)};
}

/// Divided attention has two in each block: along time, and then within a frame.
inline void timesformer(const Settings& config, std::vector<LayerPlan>& layers) {
  const Setting type = config["attention_type"];
  const bool divided = !type || type.equals("divided_space_time"), timeless = type.equals("space_only");
  type.require(divided || timeless || type.equals("joint_space_time"), "be a known type of attention");
  LayerPlan layer = layers.front();
  set_patch_table(config, layer, 1);
  if (!timeless) layer.unhandled.emplace_back("also has a learned table for the frames");
  const Index each = divided ? 2 : 1;
  layers.assign(to_size(config["num_hidden_layers"].whole(1, max_layers / each) * each), layer);
}

inline void set_grid_bias(LayerPlan& layer, Sides grid, const Setting& source) {
  source.require(4 * grid.rows * grid.columns <= max_table_weights / layer.heads, "keep a table within {} weights",
                 max_table_weights);
  layer.encoding = GridBiasOptions{.heads = layer.heads, .rows = grid.rows, .columns = grid.columns};
}

inline void beit(const Settings& config, LayerPlan& layer) {
  const bool own = config.is_on("use_relative_position_bias");
  const bool shared = config.is_on("use_shared_relative_position_bias");
  set_patch_table(config, layer, 1);
  if (!own && !shared) return;
  config[own ? "use_relative_position_bias" : "use_shared_relative_position_bias"].require(
      own != shared && !config.is_on("use_absolute_position_embeddings"), "be the only encoding that is on");
  set_grid_bias(layer, patches_of(config["image_size"], sides_of(config["patch_size"])), config["image_size"]);
  layer.unhandled.emplace_back("has three more rows in its table, for the scores of the class token");
}

/// Each stage doubles the width. A sequence is one window.
inline std::vector<LayerPlan> swin(const Settings& config) {
  constexpr Index most_stages = 8;
  const std::vector<Setting> depths = config["depths"].list(1, most_stages);
  const Index window = config["window_size"].whole(1, max_side);
  Index width = config["embed_dim"].whole(1, max_width);
  std::vector<LayerPlan> layers;
  for (Index stage = 0; stage < std::ssize(depths); ++stage, width *= 2) {
    const Setting count = config["num_heads"].of_layer(stage, std::ssize(depths));
    const Index heads = count.whole(1, max_heads), head_dim = width / heads;
    count.require(width % heads == 0 && head_dim <= max_head_dim, "cut its stage's {} channels into heads", width);
    for (Index block = 0; block < depths[to_size(stage)].whole(1, max_layers / most_stages); ++block) {
      LayerPlan layer{.scale = 1 / std::sqrt(static_cast<double>(head_dim)), .heads = heads, .kv_heads = heads};
      layer.head_dim = layer.value_dim = head_dim;
      set_grid_bias(layer, {window, window}, config["window_size"]);
      if (block % 2 == 1) layer.unhandled.emplace_back("shifts its windows by half, and masks what wraps around");
      if (config.is_on("use_absolute_embeddings")) layer.unhandled.emplace_back("also has a learned table of patches");
      layers.push_back(std::move(layer));
    }
  }
  return layers;
}

inline void note_windows(LayerPlan& layer, const Setting& size) {
  if (const Index side = size.whole(0, max_side); side > 0) {
    layer.unhandled.push_back(filled_in("sees only the keys in its own window of {} x {} patches", side, side));
  }
}

inline constexpr std::string_view decomposed_distances =
    "adds the products of q with embeddings of the distance along each axis";

inline void sam(const Settings& config, std::vector<LayerPlan>& layers) {
  const std::vector<bool> global = full_layers::numbered(config["global_attn_indexes"], 0, std::ssize(layers));
  for (std::size_t i = 0; i < layers.size(); ++i) {
    set_patch_table(config, layers[i], 0);
    if (!global[i]) note_windows(layers[i], config["window_size"]);
    if (config.is_on("use_rel_pos")) layers[i].unhandled.emplace_back(decomposed_distances);
  }
}

inline void vitdet(const Settings& config, std::vector<LayerPlan>& layers) {
  const std::vector<bool> local = full_layers::numbered(config["window_block_indices"], 0, std::ssize(layers));
  for (std::size_t i = 0; i < layers.size(); ++i) {
    set_patch_table(config, layers[i], 0, 1, "pretrain_image_size");
    if (local[i]) note_windows(layers[i], config["window_size"]);
    if (config.is_on("use_relative_position_embeddings")) layers[i].unhandled.emplace_back(decomposed_distances);
  }
}

inline void qwen2_5_vl(const Settings& config, std::vector<LayerPlan>& layers) {
  const std::vector<bool> global = full_layers::numbered(config["fullatt_block_indexes"], 0, std::ssize(layers));
  for (std::size_t i = 0; i < layers.size(); ++i) {
    if (global[i]) continue;
    const Index side = config["window_size"].whole(1, max_side);
    layers[i].unhandled.push_back(filled_in("sees only the keys in its own window of {} x {} pixels", side, side));
  }
}

inline void eomt(const Settings& config, std::vector<LayerPlan>& layers) {
  const Index count = std::ssize(layers);
  for (Index i = count - config["num_blocks"].whole(0, count); i < count; ++i) {
    layers[to_size(i)].unhandled.emplace_back("also has queries among its tokens, whose keys a mask may choose");
  }
}

/// How the two halves of the pairs turn.
enum class Axial {
  rows_then_columns,
  columns_then_rows,   // and neighbouring channels pair
  alternating_speeds,  // rows take the even frequencies of the whole head, and columns the odd ones
  whole_turns,         // every frequency is times 2 pi
};

template <Axial Kind>
void axial_rope(const Settings& config, LayerPlan& layer) {
  const Settings parameters = rope_parameters_of(config, {}, LayerKind::full);
  const Setting type = parameters.any_of({"rope_type", "type"}), inner = parameters["rope_theta"];
  type.require(!type || type.equals("axial") || type.equals("default"), "be axial or default for this model type");
  config["hidden_size"].require(layer.head_dim % 4 == 0, "leave each of two axes whole pairs of channels");
  const double theta = read_theta(inner ? inner : config["rope_theta"]);
  const Index pairs = layer.head_dim / 4;
  Frequencies frequencies;
  std::vector<Index> axes;
  for (Index half = 0; half < 2; ++half) {
    const double shift = Kind == Axial::alternating_speeds ? 0.5 * static_cast<double>(half) : 0;
    for (Index i = 0; i < pairs; ++i) {
      const double frequency = std::pow(theta, -(static_cast<double>(i) + shift) / static_cast<double>(pairs));
      frequencies.values.push_back(Kind == Axial::whole_turns ? 2 * std::numbers::pi * frequency : frequency);
      axes.push_back(Kind == Axial::columns_then_rows ? 1 - half : half);
    }
  }
  const PairLayout layout = Kind == Axial::columns_then_rows ? PairLayout::interleaved : PairLayout::half_split;
  layer.encoding = RopePlan{
      {.head_dim = layer.head_dim, .theta = theta, .layout = layout, .scaling = frequencies, .pair_axes = axes}};
}

/// Its middle layers have fewer heads of keys.
inline void sapiens2(const Settings& config, std::vector<LayerPlan>& layers) {
  const Index count = std::ssize(layers);
  const auto is_middle = [&](Index i) {
    return config["num_first_full_attention_layers"].whole(0, max_layers) <= i &&
           i < count - config["num_last_full_attention_layers"].whole(0, max_layers);
  };
  const Setting listed = config["num_key_value_heads_per_layer"];
  for (Index i = 0; i < count; ++i) {
    if (!listed && !is_middle(i)) continue;
    const Setting heads = listed ? listed.of_layer(i, count) : config["num_key_value_attention_heads"];
    LayerPlan& layer = layers[to_size(i)];
    layer.kv_heads = heads.whole(1, max_heads);
    heads.require(layer.heads % layer.kv_heads == 0, "divide the {} heads", layer.heads);
  }
}

}  // namespace posenc::detail::steps
