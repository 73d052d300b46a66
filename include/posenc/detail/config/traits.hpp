// What only a model's code knows about it, as data. Every default is what Llama does.
#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "../../encodings/pair_layout.hpp"
#include "../../hf/layer.hpp"
#include "layer_kinds.hpp"
#include "settings.hpp"

namespace posenc::detail {

enum class Scheme {
  rope,
  none,
  alibi,
  t5_bias,
  learned,
  sines_then_cosines,    // Marian's table
  sines_to_the_endpoint  // Whisper's
};

/// The keys of the sizes. The reader takes an empty one as a size that follows from the others.
struct SizeKeys {
  Spellings width = {"hidden_size"};
  Spellings layers = {"num_hidden_layers"};
  Spellings heads = {"num_attention_heads"};
  Spellings kv_heads = {"num_key_value_heads"};
  Spellings head_dim = {"head_dim"};
  Spellings length = {"max_position_embeddings"};
};

enum class HeadShape {
  plain,
  null_divides,     // head_dim: null is width / heads, and not the type's default
  latent,           // qk_nope_head_dim still channels, then qk_rope_head_dim that turn; every head has its own key
  doubled,          // attention reads two streams side by side, and scales as if it read one
  one_per_expert,   // the KV heads are tiled num_experts_per_tok times, which is not attention's grouping
  one_key,          // all heads share it
  twice_local_kv,   // sliding layers have twice the KV heads
  wider_if_global,  // global_head_dim, or per_layer_config; the last layer is always global
};

/// How a window's key becomes the window.
enum class WindowRule {
  sliding_layers,  // in those, as it stands
  every_layer,     // likewise in all
  inclusive,       // the distance may equal it
  half,            // it spans both sides, of which a decoder sees one
  half_inclusive,  // it spans both sides, without the query
  centred,         // it spans both sides and the query, so an even one is lopsided
};

/// Which layers rotate.
enum class Rotated {
  all,
  sliding,
  windowed,  // the sliding ones, unless sliding_window is null
  windowed_or_dense_prefix,
  windowed_if_any,  // all where sliding_window is null
  by_no_rope_layers,
  by_layer_theta,     // layer_rope_theta gives each layer's theta, or 0
  by_layer_switch,    // layer_rope_theta is only zero or not; without it, the sliding layers of the pattern
  by_embedding_type,  // all if position_embedding_type is "rope"
  by_use_mem_rope,
  unless_theta_is_null,
};

/// How global and sliding layers come by their parameters.
enum class RopeSharing {
  shared,
  by_layer_type,     // rope_parameters has an entry for each
  global_scaled,     // that, or a theta for each and a rope_scaling for the global layers
  both_scaled,       // that, or a theta for each and a rope_scaling for all
  compressed_scaled  // that, or flat parameters for the global layers, where YaRN has no attention factor
};

/// The order in which pairs take the axes time, height and width.
enum class MultiAxis {
  no,
  consecutive,      // t t h h w w
  round_robin,      // t h w t h w
  space_then_time,  // h w h w t t, with the sections in the order height, width, time
};

enum class RopeDialect {
  standard,
  fixed,           // rotary_dim alone is read
  phi,             // "su" and "yarn" mean longrope
  phi_moe,         // short_mscale and long_mscale are the attention factor
  ntk_alpha,       // "dynamic" with an alpha is static
  backwards,       // pairs turn the other way
  ends_the_head,   // the last channels turn; values are the keys, so the output is turned back
  scales_queries,  // by llama_4_scaling_beta
};

struct RopeTraits {
  PairLayout layout = PairLayout::half_split;
  Rotated rotated = Rotated::all;
  RopeDialect dialect = RopeDialect::standard;
  MultiAxis axes = MultiAxis::no;
  RopeSharing sharing = RopeSharing::shared;
  Spellings theta = {"rope_theta"};
  Spellings local_theta = {};  // of sliding layers; theta
  Spellings fraction = {"partial_rotary_factor"};
  std::string_view global_entry = "full_attention", local_entry = "sliding_attention";
};

/// Where position 0 lies in a table.
enum class TableOffset {
  none,
  two,           // a learned table has two more rows for it
  after_padding  // pad_token_id + 1, with no more rows
};

/// Which layers have a sink logit for each head.
enum class SinkLogits { none, all, sliding };

/// What else attention does, where no key of the config says so. read_attention.hpp puts each into words.
enum class Quirk {
  none,
  bidirectional_images,
  bidirectional_prompt,  // if use_bidirectional_attention is set
  own_causal_mask,       // which is_causal does not lift
  no_causal_mask,        // which is_decoder does not add
  differential,
  dynamic_mask,
  indexed_blocks,
  keys_as_values,
  merged_cross_attention,
  norm_after_rope,  // without weights, so it commutes with a plain rotation
  weighted_norm_after_rope,
};

struct LayerPlan;

struct Traits {
  Scheme scheme = Scheme::rope;
  hf::Stack stack = hf::Stack::decoder;
  std::string_view section = {};  // the object that holds this stack's keys; the config itself
  SizeKeys keys = {};
  HeadShape head = HeadShape::plain;
  bool scaled = true;  // by 1 / sqrt(head_dim), unless the type declares a key for the scale
  LayerPattern layers = {};
  Index attentions_per_layer = 1;  // each counts as a layer
  WindowRule window = WindowRule::sliding_layers;
  Spellings window_key = {"sliding_window"};
  RopeTraits rope = {};
  TableOffset offset = TableOffset::none;
  std::string_view table_width = {};  // the key, where the table is narrower than the model
  SinkLogits sinks = SinkLogits::none;
  Quirk quirk = Quirk::none;
  void (*amend)(const Settings& config, LayerPlan& layer) = nullptr;  // the last step, for what no trait says
  std::array<std::string_view, 6> idle_keys = {};   // they look positional, and change no layer of this type
  std::array<std::string_view, 3> fixed_keys = {};  // only their defaults are supported
  std::string_view unhandled = {};                  // of every layer
  void (*amend_stack)(const Settings& config, std::vector<LayerPlan>& layers) = nullptr;
  std::vector<LayerPlan> (*read)(const Settings& config) = nullptr;  // in place of all the above, for unequal stages
};

/// Zamba2's use_long_context overrules the config's length.
inline Index longest_context(const Settings& config, const Traits& traits, Index least) {
  constexpr Index long_context = 16384;
  return config.is_on("use_long_context") ? long_context : config.any_of(traits.keys.length).whole(least, max_context);
}

inline hf::Stack stack_of(const Settings& config, const Traits& traits) {
  return config.is_on("is_decoder") ? hf::Stack::decoder : traits.stack;
}

/// The config class's defaults. 0 is none, and for kv_heads as many as heads.
struct DefaultSizes {
  Index width = 0, layers = 0, heads = 0, kv_heads = 0, length = 0;
};

struct ModelType {
  std::string_view name;
  DefaultSizes sizes;
  const Traits& traits;
  std::string_view defaults = {};  // its other defaults, as members of a JSON object
};

/// Where a multimodal type keeps its language model, or a tower.
enum class Nesting {
  nested,
  nested_required,   // and its object must be there
  nested_or_flat,    // without its object, the keys are at the top
  any_type,          // the object may name another model_type
  any_type_required  // and it must be there
};

/// The tokens that a multimodal type lets attend both ways, whatever its language model.
enum class BothWays { none, images, prompt };

struct Wrapper {
  std::string_view name, text_type;
  Nesting text = Nesting::nested;
  BothWays both_ways = BothWays::none;
  std::string_view defaults = {};  // they overrule those of the language model's type
};

/// The vision_config or audio_config of a multimodal type.
struct Tower {
  std::string_view name, type;
  Nesting nesting = Nesting::nested;
};

/// A type that is read as one model that it holds.
struct Holder {
  std::string_view name, section;
  std::string_view type = {};  // none: the section must name it
};

struct RefusedTypes {
  std::string_view reason;
  std::string_view names;  // with spaces between them
};

}  // namespace posenc::detail
