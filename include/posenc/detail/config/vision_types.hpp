// The types of vision models, and their traits. model_types.hpp says what a row holds.
#pragma once

#include "families.hpp"
#include "traits.hpp"
#include "vision_steps.hpp"

namespace posenc::detail {

// clang-format off
namespace family {

inline constexpr SizeKeys patch_keys{.kv_heads = {}, .head_dim = {}, .length = {}};
inline constexpr SizeKeys vit_keys{.kv_heads = {}, .length = {}};
inline constexpr SizeKeys block_keys{.layers = {"depth"}, .heads = {"num_attention_heads", "num_heads"},
    .kv_heads = {}, .head_dim = {}, .length = {}};

/// An encoder whose encoding one step gives. `more` has its other traits.
constexpr Traits patches(void (*step)(const Settings&, LayerPlan&), Traits more = {.keys = patch_keys}) {
  more.scheme = Scheme::none;
  more.stack = encoder;
  more.amend = step;
  return more;
}

using IdleKeys = decltype(Traits::idle_keys);
inline constexpr IdleKeys mae_decoder = {"decoder_num_attention_heads", "decoder_num_hidden_layers"};
inline constexpr IdleKeys augmentations = {"pos_embed_jitter", "pos_embed_rescale", "pos_embed_shift"};

// Learned tables.
inline constexpr Traits siglip = patches(steps::patch_table<0>);
inline constexpr Traits dinov2 = patches(steps::patch_table<1>);
inline constexpr Traits vitpose = patches(steps::patch_table<0, 1>);
inline constexpr Traits ijepa = patches(steps::patch_table<0>, {.keys = vit_keys});
inline constexpr Traits vit = patches(steps::patch_table<1>, {.keys = vit_keys});
inline constexpr Traits deit = patches(steps::patch_table<2>, {.keys = vit_keys});
inline constexpr Traits vit_mae = patches(steps::patch_table<0, 1>, {.keys = vit_keys, .idle_keys = mae_decoder});
inline constexpr Traits aimv2 = patches(steps::patch_table<0>, {.keys = patch_keys, .fixed_keys = {"is_native"}});
inline constexpr Traits dpt = patches(steps::patch_table<1>, {.keys = patch_keys,
    .fixed_keys = {"is_hybrid", "backbone_config", "backbone"}});
inline constexpr Traits mgp_str = patches(steps::patch_table<1>, {.keys = patch_keys, .fixed_keys = {"distilled"}});
inline constexpr Traits eomt = patches(steps::patch_table<0>, {.keys = patch_keys, .amend_stack = steps::eomt});
inline constexpr Traits pixio = patches(steps::pixio, {.keys = vit_keys});
inline constexpr Traits siglip2 = patches(steps::siglip2);
inline constexpr Traits radio = patches(steps::radio);
inline constexpr Traits vivit = patches(steps::vivit, {.keys = vit_keys});
inline constexpr Traits yolos = patches(steps::yolos);
inline constexpr Traits sam = patches(nullptr, {.keys = patch_keys, .window_key = {"window_size"},
    .idle_keys = {"num_pos_feats", "window_size"}, .amend_stack = steps::sam});
inline constexpr Traits vitdet = patches(nullptr, {.keys = patch_keys, .window_key = {"window_size"},
    .idle_keys = {"window_size"}, .amend_stack = steps::vitdet});
inline constexpr Traits timesformer = patches(nullptr, {.keys = patch_keys, .amend_stack = steps::timesformer});

// Axial RoPE.
using steps::Axial;
inline constexpr Traits qwen2_vl_vision = patches(steps::axial_rope<Axial::rows_then_columns>,
    {.keys = {{"embed_dim"}, block_keys.layers, block_keys.heads, {}, {}, {}}, .idle_keys = {"hidden_size"}});
inline constexpr Traits qwen2_5_vl_vision = patches(steps::axial_rope<Axial::rows_then_columns>, {.keys = block_keys,
    .window_key = {"window_size"}, .idle_keys = {"window_size"}, .amend_stack = steps::qwen2_5_vl});
inline constexpr Traits glm_ocr_vision = patches(steps::axial_rope<Axial::rows_then_columns>, {.keys = block_keys});
inline constexpr Traits glm4v_vision = patches(steps::axial_rope<Axial::rows_then_columns>, {.keys = block_keys,
    .idle_keys = {"num_position_embeddings"}, .unhandled = "also has a learned table, which it resizes to each image"});
inline constexpr Traits mlcd = patches(steps::axial_rope<Axial::rows_then_columns>, {.keys = patch_keys,
    .unhandled = "turns its class token by learned angles"});
inline constexpr Traits llama4_vision = patches(steps::axial_rope<Axial::columns_then_rows>, {.keys = patch_keys,
    .unhandled = "also has a learned table of patches"});
inline constexpr Traits pixtral = patches(steps::axial_rope<Axial::alternating_speeds>);
inline constexpr Traits dinov3 = patches(steps::axial_rope<Axial::whole_turns>, {.keys = patch_keys,
    .idle_keys = augmentations});
inline constexpr Traits eomt_dinov3 = patches(steps::axial_rope<Axial::whole_turns>, {.keys = patch_keys,
    .idle_keys = augmentations, .amend_stack = steps::eomt});
inline constexpr Traits sapiens2 = patches(steps::axial_rope<Axial::whole_turns>, {.keys = patch_keys,
    .idle_keys = augmentations, .amend_stack = steps::sapiens2});

// Others.
inline constexpr Traits beit = patches(steps::beit, {.keys = vit_keys});
inline constexpr Traits data2vec = patches(steps::beit);
inline constexpr Traits swin{.scheme = Scheme::none, .stack = encoder, .keys = {.heads = {"num_heads"}},
    .window_key = {"window_size"}, .idle_keys = {"hidden_size", "num_layers"}, .read = steps::swin};
inline constexpr Traits videomae = patches(steps::videomae, {.keys = patch_keys, .idle_keys = mae_decoder});
inline constexpr Traits svtr = patches(nullptr, {.keys = block_keys});

}  // namespace family

inline constexpr ModelType vision_types[] = {
  // model_type           {width, layers, heads, kv_heads, length}
  {"aimv2_vision_model",   {1024, 24,   8,  0,       0}, family::aimv2,
      R"("image_size": 224, "patch_size": 14, "is_native": false)"},
  {"altclip_vision_model", { 768, 12,  12,  0,       0}, family::dinov2, R"("image_size": 224, "patch_size": 32)"},
  {"beit",                 { 768, 12,  12,  0,       0}, family::beit,
      R"("image_size": 224, "patch_size": 16, "use_absolute_position_embeddings": false,
         "use_relative_position_bias": false, "use_shared_relative_position_bias": false)"},
  {"blip_2_vision_model",  {1408, 39,  16,  0,       0}, family::dinov2, R"("image_size": 224, "patch_size": 14)"},
  {"blip_vision_model",    { 768, 12,  12,  0,       0}, family::dinov2, R"("image_size": 384, "patch_size": 16)"},
  {"chinese_clip_vision_model", { 768, 12,  12,  0,       0}, family::dinov2,
      R"("image_size": 224, "patch_size": 32)"},
  {"clip_vision_model",    { 768, 12,  12,  0,       0}, family::dinov2, R"("image_size": 224, "patch_size": 32)"},
  {"clipseg_vision_model", { 768, 12,  12,  0,       0}, family::dinov2, R"("image_size": 224, "patch_size": 32)"},
  {"data2vec-vision",      { 768, 12,  12,  0,       0}, family::data2vec,
      R"("image_size": 224, "patch_size": 16, "use_absolute_position_embeddings": false,
         "use_relative_position_bias": false, "use_shared_relative_position_bias": false)"},
  {"deit",                 { 768, 12,  12,  0,       0}, family::deit, R"("image_size": 224, "patch_size": 16)"},
  {"dinov2",               { 768, 12,  12,  0,       0}, family::dinov2, R"("image_size": 224, "patch_size": 14)"},
  {"dinov2_with_registers", { 768, 12,  12,  0,       0}, family::dinov2, R"("image_size": 224, "patch_size": 16)"},
  {"dinov3_vit",           { 384, 12,   6,  0,       0}, family::dinov3, R"("rope_theta": 100)"},
  {"donut-swin",           {   0,  0,   0,  0,       0}, family::swin,
      R"("embed_dim": 96, "depths": [2, 2, 6, 2], "num_heads": [3, 6, 12, 24], "window_size": 7,
         "use_absolute_embeddings": false)"},
  {"dpt",                  { 768, 12,  12,  0,       0}, family::dpt,
      R"("image_size": 384, "patch_size": 16, "is_hybrid": false)"},
  {"eomt",                 {1024, 24,  16,  0,       0}, family::eomt,
      R"("image_size": 640, "patch_size": 16, "num_blocks": 4)"},
  {"eomt_dinov3",          {1024, 24,  16,  0,       0}, family::eomt_dinov3, R"("rope_theta": 100, "num_blocks": 4)"},
  {"ernie4_5_vl_moe_vision", {1280, 32,  16,  0,       0}, family::glm_ocr_vision, R"("rope_theta": 1e4)"},
  {"git_vision_model",     { 768, 12,  12,  0,       0}, family::dinov2, R"("image_size": 224, "patch_size": 16)"},
  {"glm4v_moe_vision",     {1536, 24,  12,  0,       0}, family::glm4v_vision, R"("rope_theta": 1e4)"},
  {"glm4v_vision",         {1536, 24,  12,  0,       0}, family::glm4v_vision, R"("rope_theta": 1e4)"},
  {"glm_ocr_vision",       {1024, 24,  16,  0,       0}, family::glm_ocr_vision, R"("rope_theta": 1e4)"},
  {"idefics2_vision",      { 768, 12,  12,  0,       0}, family::siglip, R"("image_size": 224, "patch_size": 32)"},
  {"idefics3_vision",      {1152, 12,  16,  0,       0}, family::siglip, R"("image_size": 224, "patch_size": 32)"},
  {"ijepa",                { 768, 12,  12,  0,       0}, family::ijepa, R"("image_size": 224, "patch_size": 16)"},
  {"instructblip_vision_model", {1408, 39,  16,  0,       0}, family::dinov2,
      R"("image_size": 224, "patch_size": 14)"},
  {"instructblipvideo_vision_model", {1408, 39,  16,  0,       0}, family::dinov2,
      R"("image_size": 224, "patch_size": 14)"},
  {"internvl_vision",      {1024, 24,  16,  0,       0}, family::dinov2,
      R"("image_size": [448, 448], "patch_size": [14, 14], "use_absolute_position_embeddings": true)"},
  {"janus_vision_model",   {1024, 24,  16,  0,       0}, family::siglip, R"("image_size": 384, "patch_size": 16)"},
  {"kosmos_2_vision_model", {1024, 24,  16,  0,       0}, family::dinov2, R"("image_size": 224, "patch_size": 14)"},
  {"llama4_vision_model",  { 768, 34,  16,  0,       0}, family::llama4_vision, R"("rope_theta": 1e4)"},
  {"metaclip_2_vision_model", { 768, 12,  12,  0,       0}, family::dinov2, R"("image_size": 224, "patch_size": 32)"},
  {"mgp-str",              { 768, 12,  12,  0,       0}, family::mgp_str,
      R"("image_size": [32, 128], "patch_size": 4, "distilled": false)"},
  {"mlcd_vision_model",    {1664, 48,  16,  0,       0}, family::mlcd, R"("rope_theta": 1e4)"},
  {"owlv2_vision_model",   { 768, 12,  12,  0,       0}, family::dinov2, R"("image_size": 768, "patch_size": 16)"},
  {"owlvit_vision_model",  { 768, 12,  12,  0,       0}, family::dinov2, R"("image_size": 768, "patch_size": 32)"},
  {"pixio",                {1280, 32,  16,  0,       0}, family::pixio,
      R"("image_size": 256, "patch_size": 16, "n_cls_tokens": 8)"},
  {"pixtral",              {1024, 24,  16,  0,       0}, family::pixtral, R"("rope_theta": 1e4)"},
  {"pp_ocrv5_mobile_rec",  { 120,  2,   8,  0,       0}, family::svtr},
  {"pp_ocrv5_server_rec",  { 120,  2,   8,  0,       0}, family::svtr},
  {"pp_ocrv6_small_rec",   { 120,  2,   8,  0,       0}, family::svtr},
  {"qianfan_ocr_vision",   {1024, 24,  16,  0,       0}, family::dinov2,
      R"("image_size": [448, 448], "patch_size": [14, 14], "use_absolute_position_embeddings": true)"},
  {"qwen2_5_vl_vision",    {3584, 32,  16,  0,       0}, family::qwen2_5_vl_vision,
      R"("rope_theta": 1e4, "window_size": 112, "fullatt_block_indexes": [7, 15, 23, 31])"},
  {"qwen2_vl_vision",      {1280, 32,  16,  0,       0}, family::qwen2_vl_vision, R"("rope_theta": 1e4)"},
  {"qwen3_5_moe_vision",   {1152, 27,  16,  0,       0}, family::glm4v_vision, R"("rope_theta": 1e4)"},
  {"qwen3_5_vision",       {1152, 27,  16,  0,       0}, family::glm4v_vision, R"("rope_theta": 1e4)"},
  {"qwen3_vl_moe_vision",  {1152, 27,  16,  0,       0}, family::glm4v_vision, R"("rope_theta": 1e4)"},
  {"qwen3_vl_vision",      {1152, 27,  16,  0,       0}, family::glm4v_vision, R"("rope_theta": 1e4)"},
  {"radio",                {1280, 32,  16,  0,       0}, family::radio, R"("max_img_size": 2048, "patch_size": 16)"},
  {"sam_hq_vision_model",  { 768, 12,  12,  0,       0}, family::sam,
      R"("image_size": 1024, "patch_size": 16, "use_abs_pos": true, "use_rel_pos": true, "window_size": 14,
         "global_attn_indexes": [2, 5, 8, 11])"},
  {"sam_vision_model",     { 768, 12,  12,  0,       0}, family::sam,
      R"("image_size": 1024, "patch_size": 16, "use_abs_pos": true, "use_rel_pos": true, "window_size": 14,
         "global_attn_indexes": [2, 5, 8, 11])"},
  {"sapiens2",             {1024, 24,  16,  0,       0}, family::sapiens2,
      R"("rope_theta": 100, "num_key_value_attention_heads": 8, "num_first_full_attention_layers": 8,
         "num_last_full_attention_layers": 8)"},
  {"siglip2_vision_model", { 768, 12,  12,  0,       0}, family::siglip2, R"("num_patches": 256)"},
  {"siglip_vision_model",  { 768, 12,  12,  0,       0}, family::siglip, R"("image_size": 224, "patch_size": 16)"},
  {"smolvlm_vision",       {1152, 12,  16,  0,       0}, family::siglip, R"("image_size": 224, "patch_size": 32)"},
  {"swin",                 {   0,  0,   0,  0,       0}, family::swin,
      R"("embed_dim": 96, "depths": [2, 2, 6, 2], "num_heads": [3, 6, 12, 24], "window_size": 7,
         "use_absolute_embeddings": false)"},
  {"timesformer",          { 768, 12,  12,  0,       0}, family::timesformer,
      R"("image_size": 224, "patch_size": 16)"},
  {"tipsv2_vision_model",  { 768, 12,  12,  0,       0}, family::dinov2, R"("image_size": 448, "patch_size": 14)"},
  {"videomae",             { 768, 12,  12,  0,       0}, family::videomae},
  {"videomt",              {1024, 24,  16,  0,       0}, family::eomt,
      R"("image_size": 640, "patch_size": 16, "num_blocks": 4)"},
  {"vit",                  { 768, 12,  12,  0,       0}, family::vit, R"("image_size": 224, "patch_size": 16)"},
  {"vit_mae",              { 768, 12,  12,  0,       0}, family::vit_mae, R"("image_size": 224, "patch_size": 16)"},
  {"vit_msn",              { 768, 12,  12,  0,       0}, family::vit, R"("image_size": 224, "patch_size": 16)"},
  {"vitdet",               { 768, 12,  12,  0,       0}, family::vitdet,
      R"("pretrain_image_size": 224, "patch_size": 16, "use_absolute_position_embeddings": true,
         "use_relative_position_embeddings": false, "window_size": 0, "window_block_indices": [])"},
  {"vitpose_backbone",     { 768, 12,  12,  0,       0}, family::vitpose,
      R"("image_size": [256, 192], "patch_size": [16, 16])"},
  {"vivit",                { 768, 12,  12,  0,       0}, family::vivit,
      R"("image_size": 224, "num_frames": 32, "tubelet_size": [2, 16, 16])"},
  {"yolos",                { 768, 12,  12,  0,       0}, family::yolos,
      R"("image_size": [512, 864], "patch_size": 16, "num_detection_tokens": 100,
         "use_mid_position_embeddings": true)"},
};
// clang-format on

}  // namespace posenc::detail
