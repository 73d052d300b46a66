// A layer as JSON: for --json, and for comparing two models.
#pragma once

#include <nlohmann/json.hpp>
#include <posenc/hf/layer.hpp>
#include <posenc/posenc.hpp>

#include <optional>
#include <vector>

namespace examples {

using Facts = nlohmann::ordered_json;

inline const char* name_of(posenc::PairLayout layout) {
  return layout == posenc::PairLayout::half_split ? "half_split" : "interleaved";
}

inline Facts facts_of(const posenc::Rope<float>& rope) {
  const posenc::RopeOptions& options = rope.options();
  Facts facts = {{"layout", name_of(options.layout)},
                 {"theta", options.theta},
                 {"rotary_offset", options.rotary_offset},
                 {"frequencies", rope.frequencies()},
                 {"attention_factor", rope.attention_factor()}};
  if (rope.limits().axes > 1) facts["pair_axes"] = options.pair_axes;
  if (const posenc::Index length = rope.limits().max_length; length > 0) {
    facts["max_length"] = length;
    facts["frequencies_at_twice_the_length"] = rope.at_length(2 * length).frequencies();
  }
  return facts;
}

/// Adds a member for each encoding that it holds, by the name of its kind.
inline void add_encoding(const posenc::AnyEncoding<float>& encoding, Facts& facts) {
  if (const auto* chain = encoding.get_if<posenc::Chain<float>>()) {
    add_encoding(chain->first(), facts);
    add_encoding(chain->second(), facts);
  } else if (const auto* rope = encoding.get_if<posenc::Rope<float>>()) {
    facts["rope"] = facts_of(*rope);
  } else if (const auto* alibi = encoding.get_if<posenc::Alibi<float>>()) {
    facts["alibi"] = {{"slopes", alibi->slopes()}};
  } else if (const auto* waves = encoding.get_if<posenc::Sinusoidal<float>>()) {
    const auto& o = waves->options();
    facts["sinusoidal"] = {{"d_model", o.d_model},
                           {"theta", o.theta},
                           {"layout", name_of(o.layout)},
                           {"endpoint", o.endpoint},
                           {"offset", o.offset}};
  } else if (const auto* table = encoding.get_if<posenc::Learnable<float>>()) {
    const auto& o = table->options();
    facts["learnable"] = {{"d_model", o.d_model}, {"max_length", o.max_length}, {"offset", o.offset}};
  } else if (const auto* t5 = encoding.get_if<posenc::T5Bias<float>>()) {
    const auto& o = t5->options();
    facts["t5_bias"] = {{"buckets", o.buckets}, {"max_distance", o.max_distance}, {"bidirectional", o.bidirectional}};
  } else if (const auto* scale = encoding.get_if<posenc::QueryScale<float>>()) {
    const auto& o = scale->options();
    facts["query_scale"] = {{"beta", o.beta}, {"interval", o.interval}, {"offset", o.offset}};
  } else if (const auto* grid = encoding.get_if<posenc::GridSinusoidal<float>>()) {
    const auto& o = grid->options();
    facts["grid_sinusoidal"] = {{"d_model", o.d_model},
                                {"theta", o.theta},
                                {"layout", name_of(o.layout)},
                                {"axes", o.axes},
                                {"widths", o.widths}};
  } else if (const auto* bias = encoding.get_if<posenc::GridBias<float>>()) {
    facts["grid_bias"] = {{"rows", bias->options().rows}, {"columns", bias->options().columns}};
  } else if (const auto* keys = encoding.get_if<posenc::RelativeKeys<float>>()) {
    facts["relative_keys"] = {{"left", keys->options().left}, {"right", keys->options().right}};
  } else if (encoding.get_if<posenc::NoPE<float>>() == nullptr) {
    throw std::logic_error("inspect does not know this layer's encoding");
  }
}

template <class T>
Facts or_null(const std::optional<T>& value) {
  return value ? Facts(*value) : Facts();
}

inline Facts facts_of(const posenc::hf::Layer<float>& layer) {
  Facts encoding = Facts::object();
  add_encoding(layer.encoding, encoding);
  return {{"encoding", encoding},
          {"scale", layer.scale},
          {"heads", layer.heads},
          {"kv_heads", layer.kv_heads},
          {"head_dim", layer.head_dim},
          {"value_dim", layer.value_dim},
          {"causal", layer.causal},
          {"window", or_null(layer.window)},
          {"chunk", or_null(layer.chunk)},
          {"softcap", or_null(layer.softcap)},
          {"sink_logits", layer.sink_logits},
          {"keys_from", or_null(layer.keys_from)},
          {"trained_length", or_null(layer.trained_length)},
          {"unrotate_output", layer.unrotate_output},
          {"bidirectional_images", layer.bidirectional_images},
          {"unhandled", layer.unhandled}};
}

}  // namespace examples
