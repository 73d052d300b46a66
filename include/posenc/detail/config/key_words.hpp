// Whether a key that nothing has read looks as if it bore on position or on a size, by the words in its name.
#pragma once

#include <cstddef>
#include <string_view>

#include "spellings.hpp"

namespace posenc::detail {

// clang-format off
/// Any of these makes a key suspect.
inline constexpr std::string_view words_of_position[] = {
  "alibi", "bidirectional", "causal", "logn", "longrope", "mrope", "nope", "ntk", "pe", "pos", "position", "positional",
  "positions", "rel", "relative", "rope", "rotary", "sinusoidal", "sliding", "swa", "theta", "window", "xpos", "yarn"};

/// So does any of these, unless the key also has a word of another part.
inline constexpr std::string_view words_of_attention[] = {
  "attention", "attn", "chunk", "context", "ctx", "head", "heads", "kv", "layer", "layers", "qk", "query", "seq",
  "seqlen", "sequence", "sink", "sinks", "softcap", "softcapping", "softmax"};

/// What a Layer leaves to its caller: norms, projections, other blocks and towers, training and kernels.
inline constexpr std::string_view words_of_other_parts[] = {
  "adapter", "allocate", "audio", "aux", "bias", "conv", "cross", "dense", "dropout", "embd", "expert", "experts",
  "ffn", "final", "flash", "fp32", "fusion", "hash", "image", "impl", "implementation", "index", "indexer", "kernel",
  "layerdrop", "layernorm", "linear", "lm", "ln", "lora", "mamba", "mlp", "moe", "mtp", "nextn", "norm", "out",
  "output", "parallel", "pdrop", "pooler", "projector", "reward", "router", "ssm", "video", "vision"};

/// Keys with a suspect word that change no Layer in any type that has them.
inline constexpr std::string_view harmless_keys[] = {
  "aligner_num_add_layers", "attention_hidden_size", "attention_in_multiplier", "attention_value_scale",
  "attn_drop_rate", "attn_uses_sequence_id", "chunk_size_feed_forward", "dropout_positions", "finetuned",
  "freeze_text_layers", "full_attn_alpha_factor", "full_attn_beta_factor", "heads_per_ngram",
  "hidden_size_per_layer_input", "layer_scale_init_value", "layer_scale_initial_scale", "learnable_sink_init",
  "n_ctx", "num_query_tokens", "num_residual_layers", "num_sparse_decoder_layers", "num_sparse_encoder_layers",
  "pad_head_dim_to_multiple_of", "post_attention_groups", "pruned_heads", "qk_layer_norms", "reorder_and_upcast_attn",
  "resampler_dim_head", "resampler_heads", "use_auxiliary_head", "use_causal_conv", "use_head",
  "use_memory_efficient_attention", "use_weighted_layer_sum", "vocab_size_per_layer_input"};
// clang-format on

template <class Words>
bool has_word_among(const Words& words, std::string_view key) {
  for (std::size_t first = 0; first < key.size();) {
    const std::string_view word = key.substr(first, key.find('_', first) - first);
    if (is_among(words, word)) return true;
    first += word.size() + 1;
  }
  return false;
}

inline bool names_a_language_model(std::string_view key) {
  constexpr std::string_view words[] = {"decoder", "language", "llm", "lm", "text"};
  return has_word_among(words, key);
}

/// A name that starts with an underscore is transformers' own bookkeeping.
inline bool looks_positional(std::string_view key) {
  if (key.starts_with('_')) return false;
  if (has_word_among(words_of_position, key) || key == "block_configs" || key == "is_decoder") return true;
  return has_word_among(words_of_attention, key) && !has_word_among(words_of_other_parts, key);
}

}  // namespace posenc::detail
