// Whether a key that nothing has read says only what the layers already are. Configs repeat themselves a great deal.
#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <string_view>
#include <variant>
#include <vector>

#include "plan.hpp"
#include "settings.hpp"
#include "spellings.hpp"
#include "traits.hpp"

namespace posenc::detail {

/// The layers that one row of the table made of a config.
struct ReadRow {
  Settings config;
  const Traits& traits;
  std::vector<LayerPlan> layers;

  template <class Predicate>
  bool any_layer(const Predicate& holds) const {
    return std::any_of(layers.begin(), layers.end(), [&](const LayerPlan& l) { return l.has_attention && holds(l); });
  }

  template <class Predicate>
  bool any_rope(const Predicate& holds) const {
    return any_layer([&](const LayerPlan& layer) {
      const auto* rope = std::get_if<RopePlan>(&layer.encoding);
      return rope != nullptr && holds(rope->options);
    });
  }

  template <class Plan>
  bool has() const {
    return any_layer([](const LayerPlan& layer) { return std::holds_alternative<Plan>(layer.encoding); });
  }

  /// The type has a switch for RoPE, and the config turns it off.
  bool has_rope_off() const { return traits.scheme == Scheme::rope && !has<RopePlan>(); }

  bool may_have_windows() const {
    const bool pattern = traits.layers.full != nullptr && traits.layers.others == LayerKind::sliding;
    return pattern || traits.window == WindowRule::every_layer;
  }
};

inline const Spellings& own_spellings(const Traits& traits, Quantity quantity) {
  const Spellings* const all[] = {&traits.keys.width,    &traits.keys.layers,   &traits.keys.heads,
                                  &traits.keys.kv_heads, &traits.keys.head_dim, &traits.keys.length,
                                  &traits.rope.theta,    &traits.rope.fraction, &traits.window_key};
  return *all[static_cast<int>(quantity)];
}

inline bool agrees_on_window(const ReadRow& row, std::string_view key, const Setting& value) {
  if (row.may_have_windows() && is_among(row.traits.window_key, key)) return true;
  if (value.is_about(-1) || value.is_about(0) || row.config.given()["use_sliding_window"].is_switch(false)) return true;
  return row.any_layer([&](const LayerPlan& layer) {
    if (layer.window) return value.is_about(*layer.window);
    return layer.trained_length && value.is_whole_between(*layer.trained_length, max_context);
  });
}

/// `key` is empty for one that stands where the type does not look for it.
inline bool agrees_on(Quantity quantity, const ReadRow& row, std::string_view key, const Setting& value) {
  const Traits& traits = row.traits;
  const Spellings& own = own_spellings(traits, quantity);
  const bool latent = traits.head == HeadShape::latent;
  const auto some = [&](Index LayerPlan::*size, double times = 1) {
    return row.any_layer([&](const LayerPlan& l) { return value.is_about(static_cast<double>(l.*size) * times); });
  };
  switch (quantity) {
    case Quantity::width:
      return value.is_same_as(row.config.any_of(own));
    case Quantity::layers:
      return value.is_about(std::ssize(row.layers));
    case Quantity::heads:
      return some(&LayerPlan::heads) || row.config.has_own("num_attention_heads_per_layer");
    case Quantity::kv_heads:
      return some(&LayerPlan::kv_heads) || latent || traits.head == HeadShape::one_key ||
             (is_among(own, key) && row.config.is_on("multi_query"));
    case Quantity::head_dim:
      return some(&LayerPlan::head_dim) || latent ||
             (traits.head == HeadShape::doubled && some(&LayerPlan::head_dim, 0.5));
    case Quantity::length:
      return own.front().empty() || value.is_same_as(row.config.any_of(own)) ||
             row.any_layer([&](const LayerPlan& layer) { return value.is_about(layer.trained_length.value_or(0)); });
    case Quantity::theta:
      return row.has_rope_off() || is_among(traits.rope.local_theta, key) ||
             (traits.rope.rotated == Rotated::by_layer_theta && row.config["layer_rope_theta"]) ||
             row.any_rope([&](const RopeOptions& rope) { return value.is_about(rope.theta); });
    case Quantity::fraction:
      return row.has_rope_off() || row.any_rope([&](const RopeOptions& rope) {
        const auto turned = static_cast<double>(rope.rotary_dim.value_or(rope.head_dim));
        const auto all = static_cast<double>(rope.head_dim);
        return value.is_between(turned / all, (turned + 0.99) / all) || (latent && value.is_about(1));
      });
    case Quantity::window:
      return agrees_on_window(row, key, value);
  }
  return false;
}

inline bool agrees_on_scheme(const ReadRow& row, const Setting& word) {
  if (row.has<RopePlan>()) return word.spells("rope") || word.spells("rotary") || word.spells("rope_gpt_neox");
  if (row.has<AlibiPlan>()) return word.spells("alibi");
  return word.spells("nope") && row.has<std::monostate>();
}

/// A list with a word or a number for each layer.
inline bool agrees_on_kinds(const ReadRow& row, const Setting& list) {
  Index index = 0;
  return std::all_of(row.layers.begin(), row.layers.end(), [&](const LayerPlan& layer) {
    const Setting kind = list.item(index++);
    if (!layer.has_attention) return kind.is_about(0) || kind.spells("linear_attention") || kind.spells("mamba");
    if (layer.window) return kind.spells("sliding_attention");
    return kind.is_about(1) || kind.spells("full_attention") || kind.spells("attention") ||
           (kind.spells("deepseek_sparse_attention") && row.config.declares("index_topk"));
  });
}

/// Whether it is an object with a model's sizes, itself or within `depth` objects of it.
inline bool holds_sizes(const Setting& object, int depth) {
  bool found = false;
  object.for_each_member([&](std::string_view key, const Setting& value) {
    found = found || synonyms_of(key) != nullptr || (depth > 0 && holds_sizes(value, depth - 1));
  });
  return found;
}

/// The names that timm gives a vision model's sizes mean other things elsewhere, so they are not read as synonyms.
inline bool may_replace_a_default(const ReadRow& row, std::string_view key) {
  const auto is_default = [&](const Spellings& own) { return !own.front().empty() && !row.config.stated(own); };
  if (!row.config.declares("image_size") || row.config.usual_member(key).exists()) return false;
  if (key == "img_size" || key == "max_resolution") return is_default({"image_size"});
  if (key == "embed_dim") return is_default(row.traits.keys.width);
  return key == "depth" && is_default(row.traits.keys.layers);
}

/// InternLM's, for plain RoPE.
inline bool agrees_on_rotary_object(const ReadRow& row, const Setting& object) {
  return object.member("type").spells("origin") &&
         row.any_rope([&](const RopeOptions& rope) { return object.member("base").is_about(rope.theta); });
}

/// Keys that decide a layer in the types that read them. Nothing for any other key.
inline std::optional<bool> agrees_on_feature(const ReadRow& row, std::string_view key, const Setting& value) {
  const auto is = [&](const auto&... names) { return ((key == names) || ...); };
  const auto some = [&](const auto& of) {
    return row.any_layer([&](const LayerPlan& layer) { return value.is_about(of(layer)); });
  };
  if (is("position_embedding_type", "position_embeddings_type")) return agrees_on_scheme(row, value);
  if (is("layer_types", "layers_block_type", "attn_type_list")) return agrees_on_kinds(row, value);
  if (is("alibi", "use_alibi")) return value.is_switch(row.has<AlibiPlan>());
  if (is("rotary") && value.is_object()) return agrees_on_rotary_object(row, value);
  if (is("rope", "rotary", "use_rope")) return value.is_switch(row.has<RopePlan>());
  if (is("causal", "is_causal")) return row.any_layer([&](const LayerPlan& l) { return value.is_switch(l.causal); });
  if (is("is_decoder")) return value.is_switch(false) || row.any_layer([](const LayerPlan& l) { return l.causal; });
  if (is("rope_interleave", "rope_interleaved", "rotary_interleaved", "rotary_emb_interleaved")) {
    return row.any_rope([&](const RopeOptions& r) { return value.is_switch(r.layout == PairLayout::interleaved); });
  }
  if (is("mrope_interleaved")) return value.is_switch(row.traits.rope.axes == MultiAxis::round_robin);
  if (is("rotary_dim", "rotary_emb_dim", "qk_rope_head_dim")) {
    return row.any_rope([&](const RopeOptions& rope) { return value.is_about(rope.rotary_dim.value_or(0)); });
  }
  if (is("qk_head_dim")) return some([](const LayerPlan& layer) { return layer.head_dim; });
  if (is("v_head_dim")) return some([](const LayerPlan& layer) { return layer.value_dim; });
  if (is("multi_query", "multi_query_attention")) {
    return row.any_layer([&](const LayerPlan& layer) { return value.is_switch(layer.kv_heads < layer.heads); });
  }
  if (is("multi_query_group_num")) {
    return row.config.given()["multi_query_attention"].is_switch(false) ||
           some([](const LayerPlan& layer) { return layer.kv_heads; });
  }
  if (is("attention_multiplier", "softmax_scale")) return some([](const LayerPlan& layer) { return layer.scale; });
  if (is("query_pre_attn_scalar")) return some([](const LayerPlan& layer) { return std::pow(layer.scale, -2); });
  if (is("scale_attn_weights")) {
    return row.any_layer([&](const LayerPlan& layer) { return value.is_switch(layer.scale != 1); });
  }
  if (is("attention_chunk_size")) return some([](const LayerPlan& layer) { return layer.window.value_or(0); });
  if (is("rope_ratio", "rotary_scaling_factor")) return value.is_about(1);
  if (is("alibi_starting_size", "attn_logit_softcapping", "block_configs", "mrope_section", "no_rope_layers",
         "position_encoding_2d", "relative_attention", "relative_attention_num_buckets",
         "scale_attn_by_inverse_layer_idx", "use_bidirectional_attention", "use_dynamic_ntk", "use_logn_attn")) {
    return value.is_switch(false);
  }
  return std::nullopt;
}

/// Keys whose place in the type the reader knows, and that a switch or a list of the layers has made idle.
inline bool is_idle_in_type(const ReadRow& row, std::string_view key, const Setting& value) {
  if (is_among(row.traits.idle_keys, key) || key == row.traits.layers.key) return true;
  if (synonyms_of(key) != nullptr) return false;
  const SizeKeys& keys = row.traits.keys;
  const auto repeats = [&](const Spellings& own) {
    return is_among(own, key) && value.is_same_as(row.config.any_of(own));
  };
  if (repeats(keys.layers) || repeats(keys.heads)) return true;
  if (row.config.usual_member(key).exists()) return key != "rotary_dim";
  if (key == "use_sliding_window") return value.is_switch(false) || row.may_have_windows();
  if (key == "max_window_layers") return !row.config.given()["use_sliding_window"].is_switch(true);
  if (key == "sliding_window_pattern") return row.may_have_windows() && row.config.given()["layer_types"];
  return key == "original_max_position_embeddings" && agrees_on(Quantity::length, row, key, value);
}

}  // namespace posenc::detail
