// Model types that bring their own code, and built-in types whose configs show that they do. Their rows come before
// those of model_types.hpp. tests/reference/own_code/ compares them with that code.
#pragma once

#include <string_view>

#include "families.hpp"
#include "own_code_steps.hpp"
#include "settings.hpp"
#include "traits.hpp"

namespace posenc::detail {

struct OwnCodeType {
  ModelType type;
  bool (*applies)(const Setting& config) = nullptr;  // null: to every config of that model_type
};

namespace family {

// clang-format off
inline constexpr Traits chatglm{.keys = {.layers = {"num_layers"}, .kv_heads = {}, .head_dim = {"kv_channels"},
    .length = {"seq_length"}}, .rope = {interleaved}, .amend = own_code::chatglm, .idle_keys = {"original_rope"}};
inline constexpr Traits qwen{.keys = {.kv_heads = {}, .head_dim = {"kv_channels"}, .length = {"seq_length"}},
    .rope = {.theta = {"rotary_emb_base"}, .fraction = {"rotary_pct"}}, .amend = own_code::qwen,
    .idle_keys = {"max_position_embeddings"}};
inline constexpr Traits minicpm{.amend = own_code::minicpm};
inline constexpr Traits baichuan_7b{.keys = plain_keys};
inline constexpr Traits baichuan_13b{.scheme = Scheme::alibi,
    .keys = {.kv_heads = {}, .head_dim = {}, .length = {"model_max_length"}}};
inline constexpr Traits phi3_v{.window = WindowRule::every_layer, .rope = {.dialect = RopeDialect::phi},
    .amend = own_code::phi3_v};
inline constexpr Traits nomic{.stack = encoder, .keys = {gpt2_keys.width, gpt2_keys.layers, gpt2_keys.heads, {},
    {"head_dim"}, {"max_position_embeddings", "max_trained_positions"}},
    .rope = {.theta = {"rotary_emb_base", "rope_theta"}, .fraction = {"rotary_emb_fraction", "partial_rotary_factor"}},
    .amend = own_code::nomic, .idle_keys = {"n_positions"}};
inline constexpr Traits alibi_bert{.scheme = Scheme::alibi, .stack = encoder, .keys = plain_keys,
    .idle_keys = {"alibi_starting_size", "position_embedding_type"}};
inline constexpr Traits jina_v3{.stack = encoder, .keys = plain_keys, .rope = {.theta = {"rotary_emb_base"}},
    .amend = own_code::jina_v3};
inline constexpr Traits gte{.scheme = Scheme::none, .stack = encoder, .keys = plain_keys, .amend = own_code::gte};

}  // namespace family

inline constexpr OwnCodeType own_code_types[] = {
  // model_type    {width, layers, heads, kv_heads, length}
  {{"baichuan",    {5120, 40, 40, 0, 4096}, family::baichuan_13b}, own_code::is_baichuan_13b},
  {{"baichuan",    {4096, 32, 32, 0, 4096}, family::baichuan_7b}},
  {{"bert",        { 768, 12, 12, 0,  512}, family::alibi_bert}, own_code::is_alibi_bert},
  {{"chatglm",     {4096, 28, 32, 0, 2048}, family::chatglm,
      R"("kv_channels": 128, "partial_rotary_factor": 0.5, "multi_query_attention": false, "multi_query_group_num": 1,
         "apply_query_key_layer_scaling": true)"}},
  {{"internlm2",   {4096, 32, 32, 0, 2048}, family::llama}},
  {{"minicpm",     {4096, 32, 32, 0, 2048}, family::minicpm}},
  {{"new",         { 768, 12, 12, 0, 2048}, family::gte,
      R"("rope_theta": 1e4, "logn_attention_scale": false, "logn_attention_clip1": false)"}},
  {{"nomic_bert",  { 768, 12, 12, 0, 2048}, family::nomic,
      R"("rotary_emb_base": 1e3, "max_trained_positions": 2048, "rotary_emb_interleaved": false,
         "rotary_head_dim": false)"}, own_code::has_nomics_keys},
  {{"phi3_v",      {3072, 32, 32, 0, 4096}, family::phi3_v, R"("original_max_position_embeddings": 4096)"}},
  {{"qwen",        {4096, 32, 32, 0, 8192}, family::qwen,
      R"("kv_channels": 128, "use_dynamic_ntk": true, "use_logn_attn": true, "scale_attn_weights": true)"}},
  {{"xlm-roberta", {1024, 24, 16, 0, 8194}, family::jina_v3, R"("rotary_emb_interleaved": false)"},
      own_code::is_rotary_roberta},
};
// clang-format on

/// The first row of that name which applies to the config, or null.
inline const ModelType* own_code_type(std::string_view name, const Setting& config) {
  for (const OwnCodeType& row : own_code_types) {
    if (row.type.name == name && (row.applies == nullptr || row.applies(config))) return &row.type;
  }
  return nullptr;
}

inline bool brings_own_code(std::string_view name) {
  for (const OwnCodeType& row : own_code_types) {
    if (row.type.name == name && row.applies == nullptr) return true;
  }
  return false;
}

}  // namespace posenc::detail
