// The layers of one stack: their heads, scale, window and encoding.
#pragma once

#include <charconv>
#include <cmath>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "layer_kinds.hpp"
#include "plan.hpp"
#include "read_attention.hpp"
#include "read_rope.hpp"
#include "settings.hpp"
#include "traits.hpp"

namespace posenc::detail {

class StackReader {
 public:
  StackReader(const Settings& config, const Traits& traits)
      : config_(config), traits_(traits), keys_(traits.keys), layers_(count_layers()) {}

  std::vector<LayerPlan> read() const {
    refuse_other_schemes();
    LayerKinds kinds = read_layer_kinds(config_, traits_.layers, layers_);
    if (traits_.head == HeadShape::wider_if_global) kinds.back() = LayerKind::full;
    const std::vector<Setting> overrides = layer_overrides();
    std::vector<LayerPlan> plans;
    for (Index i = 0; i < layers_; ++i) {
      LayerPlan& layer = plans.emplace_back(read_layer({i, kinds[to_size(i)], overrides[to_size(i)]}));
      if (!layer.has_attention) continue;
      AttentionReader(config_, traits_, kinds, i, layer).read();
      if (traits_.amend != nullptr) traits_.amend(config_, layer);
      if (!traits_.unhandled.empty()) layer.unhandled.emplace_back(traits_.unhandled);
    }
    if (traits_.amend_stack != nullptr) traits_.amend_stack(config_, plans);
    return plans;
  }

 private:
  struct Site {
    Index index;
    LayerKind kind;
    const Setting& overrides;
  };

  bool is_given(const Spellings& keys) const { return !keys.front().empty() && config_.any_of(keys); }
  Index width() const { return config_.any_of(keys_.width).whole(1, max_width); }
  Index length() const { return longest_context(config_, traits_, 1); }

  Index count_layers() const {
    if (!keys_.layers.front().empty()) {
      const Index each = traits_.attentions_per_layer;
      const Setting count = config_.any_of(keys_.layers);
      // LongCat's num_hidden_layers counts the attentions.
      if (each > 1 && count.name().ends_with("num_hidden_layers")) return count.whole(each, max_layers) / each * each;
      return count.whole(1, max_layers / each) * each;
    }
    if (is_given(traits_.layers.list)) return std::ssize(config_.any_of(traits_.layers.list).list(1, max_layers));
    const Setting letters = config_[traits_.layers.key];
    letters.require(!letters.text().empty() && std::ssize(letters.text()) <= max_layers, "have 1 to {} letters",
                    max_layers);
    return std::ssize(letters.text());
  }

  /// Switches by which a config leaves its type's scheme for one that posenc lacks.
  void refuse_other_schemes() const {
    const Setting type = config_["position_embedding_type"];
    if (type && traits_.scheme == Scheme::learned) {
      type.require(type.text() == "absolute", "be absolute, as no other is supported for this model type");
    }
    for (const std::string_view key : {"attn_config.alibi", "use_learned_position_embeddings"}) {
      config_[key].require(!config_.is_off(key), "be true, as nothing else is supported for this model type");
    }
    for (const std::string_view key : traits_.fixed_keys) {
      if (key.empty()) continue;
      const Setting given = config_.given()[key], usual = config_.usual(key);
      given.require(!given || given.is_same_as(usual), "be {}, as nothing else is supported for this model type",
                    usual ? usual.shown() : "absent");
    }
  }

  std::vector<Setting> layer_overrides() const {
    const Setting all = config_["per_layer_config"];
    std::vector<Setting> overrides(to_size(layers_), all.absent());
    if (all.has_no_elements()) return overrides;
    all.require(traits_.head == HeadShape::wider_if_global, "be empty, as it is not supported for this model type");
    for (const std::string& key : all.keys(layers_)) {
      std::size_t layer = 0;
      const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), layer);
      all.require(error == std::errc() && end == key.data() + key.size() && layer < overrides.size(),
                  "have numbers of layers, below {}, as its keys", layers_);
      for (const std::string& name : all[key].keys(max_layers)) {
        all[key].require(name == "head_dim" || name == "num_key_value_heads",
                         "set only head_dim and num_key_value_heads");
      }
      overrides[layer] = all[key];
    }
    return overrides;
  }

  LayerPlan read_layer(const Site& site) const {
    if (site.kind == LayerKind::no_attention) return {.has_attention = false, .refusal = "has no attention"};
    if (site.kind == LayerKind::cross_attention) {
      return {.has_attention = false, .refusal = "has no attention over its own tokens, only cross-attention"};
    }
    LayerPlan layer;
    layer.heads = heads(site);
    layer.kv_heads = kv_heads(site, layer.heads);
    layer.head_dim = head_dim(site, layer.heads);
    layer.scale = scale(site, layer.head_dim);
    if (is_given(keys_.length)) layer.trained_length = length();
    if (const Setting cap = config_.nullable({"attn_logit_softcapping"});
        cap && config_.declares("attn_logit_softcapping")) {
      layer.softcap = cap.factor();
    }
    if (const Setting chunk = config_.nullable({"attention_chunk_size"}); chunk && site.kind == LayerKind::chunked) {
      layer.chunk = chunk.whole(1, max_context);
    }
    read_window(site, layer);
    read_encoding(site, layer);
    return layer;
  }

  Index heads(const Site& site) const {
    if (constexpr std::string_view key = "num_attention_heads_per_layer"; config_.has_own(key)) {
      return config_[key].of_layer(site.index, layers_).whole(1, max_heads);
    }
    if (traits_.head != HeadShape::one_per_expert) return config_.any_of(keys_.heads).whole(1, max_heads);
    const Index groups = config_.any_of(keys_.kv_heads).whole(1, max_heads);
    return groups * config_["num_experts_per_tok"].whole(1, max_heads / groups);
  }

  bool takes_global_sizes(const Site& site) const {
    return traits_.head == HeadShape::wider_if_global && site.kind == LayerKind::full &&
           !config_.given()["per_layer_config"].exists();
  }

  Index kv_heads(const Site& site, Index heads) const {
    if (traits_.head == HeadShape::one_key) return 1;
    if (config_.is_on("multi_query") && !config_.is_on("new_decoder_architecture")) return 1;
    const bool own_keys = traits_.head == HeadShape::latent || traits_.head == HeadShape::one_per_expert;
    if (own_keys || keys_.kv_heads.front().empty()) return heads;
    Setting count = site.overrides["num_key_value_heads"];
    if (takes_global_sizes(site) && config_.is_on("attention_k_eq_v")) count = config_["num_global_key_value_heads"];
    if (!count) count = config_.nullable(keys_.kv_heads);
    if (!count) return heads;
    const bool twice = traits_.head == HeadShape::twice_local_kv && site.kind == LayerKind::sliding;
    const Index result = count.whole(1, max_heads) * (twice ? 2 : 1);
    count.require(heads % result == 0, "divide the {} heads{}", heads, twice ? " when doubled" : "");
    return result;
  }

  Index head_dim(const Site& site, Index heads) const {
    if (traits_.head == HeadShape::latent) {
      const Index turned = config_["qk_rope_head_dim"].whole(0, max_head_dim - 1);
      return turned + config_["qk_nope_head_dim"].whole(turned == 0 ? 1 : 0, max_head_dim - turned);
    }
    if (const Setting own = site.overrides["head_dim"]) return own.whole(1, max_head_dim);
    if (takes_global_sizes(site)) return config_["global_head_dim"].whole(1, max_head_dim);
    const bool divides = traits_.head == HeadShape::null_divides && config_.given()["head_dim"].is_null();
    if (is_given(keys_.head_dim) && !divides) return config_.any_of(keys_.head_dim).whole(1, max_head_dim);
    const Index all = width() * (traits_.head == HeadShape::doubled ? 2 : 1);
    config_.any_of(keys_.width)
        .require(all % heads == 0 && all / heads <= max_head_dim, "be {} ({}) times a head of at most {} channels",
                 config_.any_of(keys_.heads).name(), heads, max_head_dim);
    return all / heads;
  }

  double scale(const Site& site, Index head_dim) const {
    for (const std::string_view key : {"attention_multiplier", "attn_config.softmax_scale"}) {
      if (config_.has_own(key)) return config_[key].factor();
    }
    double squared = static_cast<double>(head_dim) / (traits_.head == HeadShape::doubled ? 2 : 1);
    if (config_.has_own("query_pre_attn_scalar")) squared = config_["query_pre_attn_scalar"].factor();
    if (!traits_.scaled || config_.is_off("scale_attn_weights")) squared = 1;
    const Index depth = config_.is_on("scale_attn_by_inverse_layer_idx") ? site.index + 1 : 1;
    double gain = 1;
    for (const std::string_view key : {"key_multiplier", "qk_scale_factor"}) {
      if (config_.has_own(key)) gain *= config_[key].factor();
    }
    return gain / (std::sqrt(squared) * static_cast<double>(depth));
  }

  bool sees_both_sides() const {
    constexpr std::string_view key = "use_bidirectional_attention";
    if (!config_.has_own(key)) return false;
    return traits_.head == HeadShape::wider_if_global ? config_[key].text() == "all" : config_[key].flag();
  }

  /// transformers makes a causal window two-sided with a mask that also admits the distance equal to it.
  bool is_mirrored() const {
    if (traits_.head == HeadShape::wider_if_global && sees_both_sides()) return true;
    return traits_.scheme == Scheme::rope && config_["is_causal"] && !config_["is_causal"].flag();
  }

  void read_window(const Site& site, LayerPlan& layer) const {
    if (site.kind != LayerKind::sliding && traits_.window != WindowRule::every_layer) return;
    // ModernBERT's sliding_window is one side of its local_attention, and overrules it.
    const bool halved = traits_.window == WindowRule::half || traits_.window == WindowRule::half_inclusive;
    const Setting side = config_.given()["sliding_window"];
    const bool by_side = halved && side.is_whole_between(1, max_context / 2);
    const Setting given = by_side ? side : config_.nullable(traits_.window_key);
    if (!given || config_.is_off("use_sliding_window")) return;
    const Index size =
        by_side ? 2 * side.whole(1, max_context) : given.whole(traits_.window == WindowRule::half ? 2 : 1, max_context);
    const Index edge = is_mirrored() ? 1 : 0;
    if (sees_both_sides()) {
      layer.window = size / 2 + 1 + edge;
      return;
    }
    switch (traits_.window) {
      case WindowRule::sliding_layers:
      case WindowRule::every_layer:
        layer.window = size + edge;
        return;
      case WindowRule::inclusive:
        layer.window = size + 1;
        return;
      case WindowRule::half:
        layer.window = size / 2 + edge;
        return;
      case WindowRule::centred:
        if (size % 2 == 0) {
          layer.refusal = filled_in("sees {} earlier keys and {} later ones, which no window expresses: {} is even",
                                    size / 2 - 1, size / 2, given.name());
        }
        [[fallthrough]];
      case WindowRule::half_inclusive:
        layer.window = size / 2 + 1;
        return;
    }
  }

  void read_encoding(const Site& site, LayerPlan& layer) const {
    if (config_.is_on("alibi")) {  // Falcon adds the bias before it scales the scores
      layer.encoding = AlibiPlan{{.heads = layer.heads}, layer.scale};
      return;
    }
    switch (traits_.scheme) {
      case Scheme::none:
        return;
      case Scheme::rope:
        return read_rope(site, layer);
      case Scheme::alibi:
        layer.encoding = alibi(layer.heads);
        return;
      case Scheme::t5_bias:
        layer.encoding = t5_bias(layer.heads);
        return;
      case Scheme::learned:
        return read_learned(layer);
      case Scheme::sines_then_cosines:
      case Scheme::sines_to_the_endpoint:
        layer.encoding = SinusoidalOptions{.d_model = config_.any_of(keys_.width).whole(4, max_width),
                                           .layout = PairLayout::half_split,
                                           .endpoint = traits_.scheme == Scheme::sines_to_the_endpoint,
                                           .offset = table_offset()};
        return;
    }
  }

  AlibiPlan alibi(Index heads) const {
    AlibiOptions options{.heads = heads};
    if (constexpr std::string_view key = "attn_config.alibi_bias_max"; config_.has_own(key)) {
      options.max_bias = config_[key].factor();
    }
    return {options};
  }

  T5BiasOptions t5_bias(Index heads) const {
    constexpr Index most_buckets = 4096;
    const bool bidirectional = traits_.stack == hf::Stack::encoder;
    const Index buckets = config_["relative_attention_num_buckets"].whole(4, most_buckets);
    const Index exact = buckets / (bidirectional ? 4 : 2);
    return {heads, buckets, config_["relative_attention_max_distance"].whole(exact + 1, max_width), bidirectional};
  }

  Index table_offset() const {
    if (traits_.offset == TableOffset::after_padding) return config_["pad_token_id"].whole(0, max_width) + 1;
    return traits_.offset == TableOffset::two ? 2 : 0;
  }

  void read_learned(LayerPlan& layer) const {
    if (config_.is_on("sinusoidal_pos_embds") || config_.is_on("sinusoidal_embeddings")) {
      layer.encoding = SinusoidalOptions{.d_model = width()};
      return;
    }
    const Index d_model = traits_.table_width.empty() ? width() : config_[traits_.table_width].whole(1, max_width);
    const Index offset = table_offset(), lost = traits_.offset == TableOffset::after_padding ? offset : 0;
    const Setting rows = config_.any_of(keys_.length);
    rows.require(length() > lost, "exceed pad_token_id + 1 ({})", lost);
    rows.require(length() <= max_table_weights / d_model, "keep a table of {} ({}) channels within {} weights",
                 traits_.table_width.empty() ? config_.any_of(keys_.width).name() : std::string(traits_.table_width),
                 d_model, max_table_weights);
    layer.encoding = LearnableOptions{.d_model = d_model, .max_length = length() - lost, .offset = offset};
    layer.trained_length = length() - lost;
  }

  void read_rope(const Site& site, LayerPlan& layer) const {
    if (!rotates(site, layer)) {
      if (!config_.has_own("attn_temperature_tuning") || !tunes_temperature()) return;
      layer.query_scale = {{.beta = config_["attn_scale"].real(0, most_factor),
                            .interval = config_["floor_scale"].whole(1, max_context),
                            .offset = 1}};
    } else if (traits_.rope.dialect == RopeDialect::fixed) {
      const Setting turned = config_["rotary_dim"];
      turned.require(turned.whole(2, layer.head_dim) % 2 == 0, "be even");
      layer.encoding = RopePlan{
          {.head_dim = layer.head_dim, .layout = traits_.rope.layout, .rotary_dim = turned.whole(2, layer.head_dim)}};
    } else {
      const bool own = traits_.rope.rotated == Rotated::by_layer_theta && config_["layer_rope_theta"];
      RopeReader(config_, traits_, site.kind)
          .read(layer, own ? std::optional(read_theta(layer_theta(site))) : std::nullopt);
    }
  }

  /// Early Llama 4 configs write 4 for true.
  bool tunes_temperature() const {
    const Setting tuning = config_["attn_temperature_tuning"];
    return tuning.is_number() ? tuning.whole(0, max_layers) != 0 : tuning.flag();
  }

  Setting layer_theta(const Site& site) const { return config_["layer_rope_theta"].of_layer(site.index, layers_); }

  bool is_in_dense_prefix(const Site& site) const {
    if (const Setting types = config_["mlp_layer_types"]) return types.of_layer(site.index, layers_).text() == "dense";
    return site.index < config_["first_k_dense_replace"].whole(0, layers_);
  }

  bool rotates(const Site& site, const LayerPlan& layer) const {
    switch (traits_.rope.rotated) {
      case Rotated::all:
        return true;
      case Rotated::sliding:
        return site.kind == LayerKind::sliding;
      case Rotated::windowed:
        return layer.window.has_value();
      case Rotated::windowed_or_dense_prefix:
        return layer.window ||
               (is_in_dense_prefix(site) && config_["prefix_dense_sliding_window_pattern"].whole(1, max_context) == 1);
      case Rotated::windowed_if_any:
        return layer.window || !config_.nullable(traits_.window_key);
      case Rotated::by_no_rope_layers:
        return is_listed_as_rotary(config_, site.index, layers_);
      case Rotated::by_layer_theta:
        return !config_["layer_rope_theta"] || layer_theta(site).real(0, most_theta) != 0;
      case Rotated::by_layer_switch:
        if (config_["layer_rope_theta"]) return layer_theta(site).real(0, most_theta) != 0;
        return (layers_ - 1 - site.index) % traits_.layers.period != 0;
      case Rotated::by_embedding_type:
        return config_["position_embedding_type"] && config_["position_embedding_type"].text() == "rope";
      case Rotated::by_use_mem_rope:
        return config_.is_on("use_mem_rope");
      case Rotated::unless_theta_is_null: {
        const Setting inner = config_["rope_parameters"]["rope_theta"];
        return !(inner.exists() ? inner : config_.given()["rope_theta"]).is_null();
      }
    }
    return true;
  }

  const Settings& config_;
  const Traits& traits_;
  const SizeKeys& keys_;
  Index layers_;
};

}  // namespace posenc::detail
