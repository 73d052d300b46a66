// The keys and tensors that the reader did not use. Each that could bear on attention is harmless or is named.
#pragma once

#include <algorithm>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "../config/plan.hpp"
#include "keys.hpp"

namespace posenc::detail::gguf_reader {

using Words = std::initializer_list<std::string_view>;

inline bool has_any(std::string_view name, Words words) {
  return std::any_of(words.begin(), words.end(), [&](std::string_view word) { return name.find(word) != name.npos; });
}

inline bool starts_with_any(std::string_view name, Words words) {
  return std::any_of(words.begin(), words.end(), [&](std::string_view word) { return name.starts_with(word); });
}

inline bool is_any(std::string_view name, Words words) {
  return std::find(words.begin(), words.end(), name) != words.end();
}

inline bool may_bear_on_attention(std::string_view key) {
  return has_any(
      key, {"attention", "attn", "rope", "rotary", "position", "pos_emb", "alibi", "window", "swa", "yarn", "sink",
            "causal", "chunk_size", "layer_type", "recurrent", "head_dim", "relative", "block_count"});
}

/// These act before q and k are encoded, after the values are summed, or in another part of the model.
inline bool is_harmless(std::string_view key) {
  return starts_with_any(key, {"vision.", "audio.", "mm.", "ssm.", "kda.", "attention.indexer."}) ||
         is_any(key, {"attention.layer_norm_epsilon", "attention.layer_norm_rms_epsilon",
                      "attention.group_norm_epsilon", "attention.group_norm_groups", "attention.clamp_kqv",
                      "attention.q_lora_rank", "attention.kv_lora_rank", "attention.value_scale",
                      "leading_dense_block_count", "rope.scaling.finetuned"});
}

/// llama.cpp knows these, and the reader has used each wherever llama.cpp does.
inline bool is_known(std::string_view key) {
  return is_any(key, {"attention.causal",
                      "attention.max_alibi_bias",
                      "attention.scale",
                      "attention.shared_kv_layers",
                      "attention.sliding_window",
                      "attention.sliding_window_pattern",
                      "attention.temperature_length",
                      "attention.temperature_scale",
                      "attn_logit_softcapping",
                      "rope.dimension_count",
                      "rope.dimension_sections",
                      "rope.freq_base",
                      "rope.freq_base_swa",
                      "rope.scale_linear",
                      "rope.scaling.attn_factor",
                      "rope.scaling.factor",
                      "rope.scaling.original_context_length",
                      "rope.scaling.type",
                      "rope.scaling.yarn_attn_factor",
                      "rope.scaling.yarn_beta_fast",
                      "rope.scaling.yarn_beta_slow",
                      "rope.scaling.yarn_ext_factor",
                      "rope.scaling.yarn_log_multiplier"});
}

/// A key that llama.cpp ignores is a note. What is not known at all may change the scores, so it is unhandled.
inline void name_leftovers(const Header& header, const Keys& keys, ModelPlan& model) {
  std::vector<std::string> unknown;
  for (const auto& [name, value] : header.values) {
    const bool is_own = name.starts_with(keys.prefix());
    const std::string_view key = std::string_view(name).substr(is_own ? keys.prefix().size() : 0);
    if (keys.was_used(name) || !may_bear_on_attention(key) || is_harmless(key)) continue;
    if (starts_with_any(name, {"general.", "tokenizer.", "quantize.", "clip."})) continue;
    if (is_own && !is_known(key)) {
      unknown.push_back(printable(name));
    } else {
      model.notes.push_back(
          filled_in("sets {} to {}, which is ignored here as it is in llama.cpp", printable(name), described(value)));
    }
  }
  const bool has_buckets = keys.was_used(keys.prefix() + "attention.relative_buckets_count");
  for (const auto& [name, tensor] : header.tensors) {
    const bool positional = has_any(name, {"rope", "position", "pos_embd", "alibi", "sinks"}) ||
                            (has_any(name, {"attn_rel"}) && !has_buckets);
    if (positional && !keys.was_used(name) && !starts_with_any(name, {"v.", "a.", "mm."})) {
      unknown.push_back(printable(name));
    }
  }
  if (unknown.empty()) return;

  constexpr std::size_t most_named = 8;
  std::string names = unknown[0];
  for (std::size_t i = 1; i < min_of(unknown.size(), most_named); ++i) names.append(", ").append(unknown[i]);
  if (unknown.size() > most_named) names += filled_in(" and {} more", unknown.size() - most_named);
  for (StackPlan& stack : model.stacks) {
    for (LayerPlan& layer : stack.layers) {
      layer.unhandled.push_back(filled_in("may depend on {}, which posenc does not read for {}", names, model.type));
    }
  }
}

}  // namespace posenc::detail::gguf_reader
