// The names under which model families write the same few settings. Where a config has none of its own type's names for
// one, another of these is read before any default.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>

namespace posenc::detail {

enum class Quantity { width, layers, heads, kv_heads, head_dim, length, theta, fraction, window };

inline bool is_of_rope(Quantity quantity) { return quantity == Quantity::theta || quantity == Quantity::fraction; }

struct Synonyms {
  Quantity quantity;
  std::array<std::string_view, 7> keys;
};

// clang-format off
inline constexpr Synonyms synonyms[] = {
  {Quantity::width,    {"hidden_size", "n_embd", "n_embed", "d_model", "emb_dim", "dim"}},
  {Quantity::layers,   {"num_hidden_layers", "n_layer", "n_layers", "num_layers"}},
  {Quantity::heads,    {"num_attention_heads", "n_head", "n_heads", "num_heads", "attention_heads"}},
  {Quantity::kv_heads, {"num_key_value_heads", "num_kv_heads", "n_kv_heads", "n_head_kv", "kv_n_heads", "num_heads_kv",
                        "num_query_groups"}},
  {Quantity::head_dim, {"head_dim", "kv_channels", "d_kv", "attention_head_dim", "head_size", "d_head"}},
  {Quantity::length,   {"max_position_embeddings", "n_positions", "max_seq_len", "seq_length", "max_sequence_length",
                        "max_seq_length"}},
  {Quantity::theta,    {"rope_theta", "rotary_emb_base", "rope_base", "rotary_base", "rope_freq_base",
                        "rope_embedding_base"}},
  {Quantity::fraction, {"partial_rotary_factor", "rotary_pct", "rope_pct", "rotary_emb_fraction", "rotary_percentage",
                        "rotary_percent"}},
  {Quantity::window,   {"sliding_window", "sliding_window_size", "attention_window_size", "window_size"}},
};
// clang-format on

template <class Names>
bool is_among(const Names& names, std::string_view name) {
  return !name.empty() && std::find(std::begin(names), std::end(names), name) != std::end(names);
}

/// Null for a key that has no other name.
inline const Synonyms* synonyms_of(std::string_view key) {
  for (const Synonyms& group : synonyms) {
    if (is_among(group.keys, key)) return &group;
  }
  return nullptr;
}

}  // namespace posenc::detail
