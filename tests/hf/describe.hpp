// A config's layers in a form that can be compared and counted, without seeding any table.
#pragma once

#include <set>
#include <string>

#include <nlohmann/json.hpp>
#include <posenc/hf.hpp>

namespace described {

using Json = nlohmann::json;

template <class Visit>
void for_each_layer(const posenc::hf::Config& config, const Visit& visit) {
  for (const posenc::hf::Stack stack : config.stacks()) {
    for (posenc::Index i = 0; i < config.layers(stack); ++i) {
      if (config.has_attention(i, stack)) visit(config.layer<float>(i, stack), i);
    }
  }
}

/// The name of the encoding, and then its options.
inline Json encoding_of(const posenc::AnyEncoding<float>& any) {
  using namespace posenc;
  if (const auto* e = any.get_if<Rope<float>>()) {
    const RopeOptions& o = e->options();
    return {"Rope", e->frequencies(), e->attention_factor(), o.layout, o.rotary_offset, o.pair_axes};
  }
  if (const auto* e = any.get_if<Learnable<float>>()) {
    return {"Learnable", e->options().d_model, e->options().max_length, e->options().offset};
  }
  if (const auto* e = any.get_if<Sinusoidal<float>>()) {
    return {"Sinusoidal", e->options().d_model, e->options().layout, e->options().endpoint, e->options().offset};
  }
  if (const auto* e = any.get_if<T5Bias<float>>()) {
    const auto& [heads, buckets, distance, bidirectional, seed] = e->options();
    return {"T5Bias", heads, buckets, distance, bidirectional};
  }
  if (const auto* e = any.get_if<GridBias<float>>()) return {"GridBias", e->options().rows, e->options().columns};
  if (const auto* e = any.get_if<RelativeKeys<float>>()) return {"RelativeKeys", e->options().left, e->options().right};
  if (const auto* e = any.get_if<Alibi<float>>()) return {"Alibi", e->slopes()};
  if (any.get_if<QueryScale<float>>() != nullptr) return Json::array({"QueryScale"});
  return Json::array({any.get_if<NoPE<float>>() != nullptr ? "NoPE" : "Chain"});
}

inline Json layers_of(const posenc::hf::Config& config) {
  Json all = Json::array();
  for_each_layer(config, [&](const posenc::hf::Layer<float>& l, posenc::Index index) {
    all.push_back({index, encoding_of(l.encoding), l.scale, l.heads, l.kv_heads, l.head_dim, l.value_dim, l.causal,
                   l.window.value_or(0), l.softcap.value_or(0), l.trained_length.value_or(0), l.unhandled});
  });
  return all;
}

inline std::set<std::string> unhandled_in(const posenc::hf::Config& config) {
  std::set<std::string> all;
  for_each_layer(config, [&](const auto& l, posenc::Index) { all.insert(l.unhandled.begin(), l.unhandled.end()); });
  return all;
}

}  // namespace described
