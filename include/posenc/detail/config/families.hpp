// The sets of traits that the rows of model_types.hpp name. Each is called after the first model that had it.
#pragma once

#include "layer_kinds.hpp"
#include "own_code_steps.hpp"
#include "text_steps.hpp"
#include "traits.hpp"

namespace posenc::detail::family {

// clang-format off
inline constexpr PairLayout interleaved = PairLayout::interleaved;
inline constexpr hf::Stack encoder = hf::Stack::encoder;
inline constexpr LayerKind recurrent = LayerKind::no_attention;

// Spellings of the sizes.
inline constexpr SizeKeys plain_keys{.kv_heads = {}, .head_dim = {}};
inline constexpr SizeKeys gpt2_keys{{"hidden_size", "n_embd"}, {"num_hidden_layers", "n_layer"},
    {"num_attention_heads", "n_head"}, {}, {}, {"max_position_embeddings", "n_positions"}};
inline constexpr SizeKeys encoder_keys{{"hidden_size", "d_model"}, {"num_hidden_layers", "encoder_layers"},
    {"num_attention_heads", "encoder_attention_heads"}, {}, {}};
inline constexpr SizeKeys decoder_keys{{"hidden_size", "d_model"}, {"decoder_layers"}, {"decoder_attention_heads"}, {},
    {}};

// Patterns of layers.
inline constexpr LayerPattern all_global{full_layers::all};
inline constexpr LayerPattern all_sliding{full_layers::none};
inline constexpr LayerPattern alternating{.full = full_layers::last_of_period, .period = 2};
inline constexpr LayerPattern last_of_4{.full = full_layers::last_of_period, .period = 4,
    .key = "sliding_window_pattern"};
inline constexpr LayerPattern last_of_6{.full = full_layers::last_of_period, .period = 6,
    .key = "sliding_window_pattern"};
inline constexpr LayerPattern first_of_4{.full = full_layers::first_of_period, .period = 4};
inline constexpr LayerPattern first_of_3{.full = full_layers::first_of_period, .period = 3,
    .key = "global_attn_every_n_layers"};
inline constexpr LayerPattern upper_sliding{full_layers::below_max_window_layers};
inline constexpr LayerPattern attention_every_4{full_layers::last_of_period, recurrent, 4, "full_attention_interval"};

// RoPE, the same in every layer.
inline constexpr Traits llama{};
inline constexpr Traits gemma{.quirk = Quirk::bidirectional_prompt};
inline constexpr Traits diffllama{.quirk = Quirk::differential};
inline constexpr Traits minimax_m3{.quirk = Quirk::indexed_blocks};
inline constexpr Traits ernie4_5{.head = HeadShape::null_divides, .rope = {interleaved}};
inline constexpr Traits seed_oss{.head = HeadShape::null_divides};
inline constexpr Traits cohere{.rope = {interleaved}};
inline constexpr Traits persimmon{.keys = plain_keys};
inline constexpr Traits idefics{.keys = plain_keys, .quirk = Quirk::weighted_norm_after_rope};
inline constexpr Traits nomic_bert{.stack = encoder, .keys = {.kv_heads = {}}};
inline constexpr Traits eurobert{.stack = encoder};
inline constexpr Traits stablelm{.keys = {.head_dim = {}}, .rope = {.fraction = {"partial_rotary_factor", "rope_pct"}}};
inline constexpr Traits gpt_neox{.keys = plain_keys,
    .rope = {.theta = {"rotary_emb_base", "rope_theta"}, .fraction = {"rotary_pct", "partial_rotary_factor"}}};
inline constexpr Traits gptj{.keys = gpt2_keys, .rope = {.layout = interleaved, .dialect = RopeDialect::fixed}};
inline constexpr Traits falcon{.keys = {.width = {"n_embed", "hidden_size"}, .kv_heads = {"num_kv_heads"},
    .head_dim = {}}};
inline constexpr Traits dbrx{.keys = {{"hidden_size", "d_model"}, {"num_hidden_layers", "n_layers"},
    {"num_attention_heads", "n_heads"}, {"attn_config.kv_n_heads"}, {}, {"max_position_embeddings", "max_seq_len"}},
    .rope = {.theta = {"rope_theta", "attn_config.rope_theta"}}};
inline constexpr Traits jetmoe{.keys = {.head_dim = {"head_dim", "kv_channels"}}, .head = HeadShape::one_per_expert};
inline constexpr Traits hunyuan{.rope = {.dialect = RopeDialect::ntk_alpha}, .quirk = Quirk::weighted_norm_after_rope};
inline constexpr Traits nanochat{.rope = {.dialect = RopeDialect::backwards}, .quirk = Quirk::norm_after_rope};
inline constexpr Traits moonshine_encoder{.stack = encoder, .keys = {.layers = {"encoder_num_hidden_layers"},
    .heads = {"encoder_num_attention_heads"}, .kv_heads = {"encoder_num_key_value_heads"}}, .rope = {interleaved}};
inline constexpr Traits moonshine_decoder{.keys = {.layers = {"decoder_num_hidden_layers"},
    .heads = {"decoder_num_attention_heads"}, .kv_heads = {"decoder_num_key_value_heads"}}, .rope = {interleaved}};
inline constexpr Traits blt_encoder{.section = "encoder_config", .rope = {interleaved}};
inline constexpr Traits blt_global{.section = "global_config", .rope = {interleaved}};
inline constexpr Traits blt_decoder{.section = "decoder_config", .rope = {interleaved}};
inline constexpr Traits llama_without_head_dim{.keys = {.head_dim = {}}};
inline constexpr Traits hrm{.keys = {.kv_heads = {}}, .idle_keys = {"num_hidden_layers"}, .amend_stack = steps::hrm};
inline constexpr Traits esmc{.stack = encoder, .keys = plain_keys};
inline constexpr Traits roformer{.stack = encoder, .keys = plain_keys, .rope = {interleaved},
    .quirk = Quirk::no_causal_mask, .amend = steps::roformer};

// RoPE, with one window for all layers.
inline constexpr Traits privacy_filter{.stack = encoder, .layers = {.full = full_layers::none, .list = {}},
    .window = WindowRule::inclusive, .rope = {interleaved}, .sinks = SinkLogits::all};
inline constexpr Traits mixtral{.window = WindowRule::every_layer};
inline constexpr Traits doge{.window = WindowRule::every_layer, .quirk = Quirk::dynamic_mask,
    .idle_keys = {"keep_window_size"}};
inline constexpr Traits phi3{.window = WindowRule::every_layer, .rope = {.dialect = RopeDialect::phi}};
inline constexpr Traits phimoe{.window = WindowRule::every_layer, .rope = {.dialect = RopeDialect::phi_moe}};
inline constexpr Traits ministral3{.head = HeadShape::null_divides, .window = WindowRule::every_layer,
    .rope = {.dialect = RopeDialect::scales_queries}};

// RoPE, with sliding and global layers.
inline constexpr Traits mistral{.layers = all_sliding};
inline constexpr Traits qwen2{.layers = upper_sliding};
inline constexpr Traits qwen2_moe{.layers = {full_layers::odd_or_from_max_window_layers}};
inline constexpr Traits gemma2{.layers = alternating, .quirk = Quirk::bidirectional_prompt};
inline constexpr Traits vaultgemma{.layers = alternating};
inline constexpr Traits gpt_oss{.head = HeadShape::null_divides, .layers = alternating, .sinks = SinkLogits::all};
inline constexpr Traits cwm{.head = HeadShape::null_divides, .layers = first_of_4};
inline constexpr Traits t5gemma_encoder{.stack = encoder, .section = "encoder", .layers = alternating,
    .window = WindowRule::inclusive};
inline constexpr Traits t5gemma_decoder{.section = "decoder", .layers = alternating};

// RoPE that differs between sliding and global layers.
inline constexpr RopeTraits gemma3_rope{.sharing = RopeSharing::global_scaled, .local_theta = {"rope_local_base_freq"}};
inline constexpr RopeTraits modernbert_rope{.sharing = RopeSharing::both_scaled, .theta = {"global_rope_theta"},
    .local_theta = {"local_rope_theta"}};
inline constexpr RopeTraits by_layer_type{.sharing = RopeSharing::by_layer_type};
inline constexpr Traits gemma3{.layers = last_of_6, .rope = gemma3_rope};
inline constexpr Traits gemma3n{.scaled = false, .layers = {.full = full_layers::last_of_period, .period = 5},
    .rope = gemma3_rope};
inline constexpr Traits gemma4{.head = HeadShape::wider_if_global, .scaled = false,
    .layers = {.full = full_layers::last_of_period, .period = 6}, .rope = by_layer_type};
inline constexpr Traits t5gemma2_encoder{.stack = encoder, .section = "encoder.text_config", .layers = last_of_6,
    .window = WindowRule::centred, .rope = gemma3_rope};
inline constexpr Traits t5gemma2_decoder{.section = "decoder", .layers = last_of_6, .rope = gemma3_rope,
    .quirk = Quirk::merged_cross_attention};
inline constexpr Traits olmo3{.layers = {.full = full_layers::last_of_period, .period = 4},
    .rope = {.sharing = RopeSharing::global_scaled}};
inline constexpr Traits modernbert{.stack = encoder, .keys = plain_keys, .layers = first_of_3,
    .window = WindowRule::half_inclusive, .window_key = {"local_attention"}, .rope = modernbert_rope,
    .idle_keys = {"position_embedding_type"}};
inline constexpr Traits modernbert_decoder{.keys = plain_keys, .layers = first_of_3,
    .window = WindowRule::half, .window_key = {"local_attention"}, .rope = modernbert_rope,
    .idle_keys = {"position_embedding_type"}};
inline constexpr Traits mellum{.layers = all_global, .rope = by_layer_type};
inline constexpr Traits mimo_v2{.head = HeadShape::twice_local_kv,
    .layers = {.full = full_layers::first_and_last_of_period, .period = 6}, .rope = by_layer_type,
    .sinks = SinkLogits::sliding};
inline constexpr Traits zaya{.layers = all_global,
    .rope = {.sharing = RopeSharing::by_layer_type, .global_entry = "hybrid", .local_entry = "hybrid_sliding"}};
inline constexpr Traits deepseek_v4{.head = HeadShape::one_key,
    .layers = {.full = full_layers::by_compression, .key = "compress_ratios"},
    .window = WindowRule::every_layer,
    .rope = {.layout = interleaved, .dialect = RopeDialect::ends_the_head, .sharing = RopeSharing::compressed_scaled,
             .theta = {"compress_rope_theta"}, .local_theta = {"rope_theta"}, .global_entry = "compress",
    .local_entry = "main"},
    .sinks = SinkLogits::all, .quirk = Quirk::keys_as_values};

// RoPE in only some layers.
inline constexpr Traits afmoe{.layers = {.full = full_layers::last_of_period, .period = 4,
    .key = "global_attn_every_n_layers"},
    .rope = {.rotated = Rotated::sliding}};
inline constexpr Traits cohere2{.layers = last_of_4, .rope = {interleaved, Rotated::windowed}};
inline constexpr Traits cohere2_moe{.layers = {.full = full_layers::last_of_two_periods, .period = 4,
    .key = "sliding_window_pattern"},
    .rope = {interleaved, Rotated::windowed_or_dense_prefix}};
inline constexpr Traits exaone4{.layers = last_of_4, .rope = {.rotated = Rotated::windowed_if_any}};
inline constexpr Traits smollm3{.layers = {full_layers::rotary}, .rope = {.rotated = Rotated::by_no_rope_layers}};
inline constexpr Traits llama4{.head = HeadShape::null_divides, .layers = {full_layers::not_rotary, LayerKind::chunked},
    .rope = {interleaved, Rotated::by_no_rope_layers}, .quirk = Quirk::norm_after_rope};
inline constexpr Traits granite_swa{.layers = first_of_4, .rope = {.rotated = Rotated::by_layer_theta},
    .sinks = SinkLogits::all};
inline constexpr Traits muse_glimmer{.layers = {.full = full_layers::counted_from_end, .period = 4},
    .rope = {.rotated = Rotated::by_layer_switch}};
inline constexpr Traits mllama{.keys = {.head_dim = {}}, .layers = {.full = full_layers::not_by_number,
    .others = LayerKind::cross_attention, .key = "cross_attention_layers", .list = {}}};

// Latent attention.
inline constexpr Traits deepseek_v2{.head = HeadShape::latent, .rope = {interleaved}};
inline constexpr Traits minicpm3{.head = HeadShape::latent};
inline constexpr Traits hy_v4{.head = HeadShape::latent, .sinks = SinkLogits::all};
inline constexpr Traits mistral4{.head = HeadShape::latent,
    .rope = {.layout = interleaved, .dialect = RopeDialect::scales_queries}};
inline constexpr Traits longcat{.keys = {.layers = {"num_layers"}}, .head = HeadShape::latent,
    .attentions_per_layer = 2,
    .rope = {interleaved}};

// M-RoPE.
inline constexpr Traits qwen2_vl{.layers = upper_sliding, .rope = {.axes = MultiAxis::consecutive}};
inline constexpr Traits ernie4_5_vl{.rope = {.layout = interleaved, .axes = MultiAxis::space_then_time}};
inline constexpr Traits glm4v{.rope = {.layout = interleaved, .axes = MultiAxis::consecutive}};
inline constexpr Traits glm4v_moe{.rope = {.axes = MultiAxis::consecutive}};
inline constexpr Traits qwen3_vl{.rope = {.axes = MultiAxis::round_robin}};
inline constexpr Traits qwen3_5{.layers = attention_every_4, .rope = {.axes = MultiAxis::round_robin}};
inline constexpr Traits cohere_compass{.scheme = Scheme::none, .layers = all_global,
    .fixed_keys = {"rope_scaling", "is_causal"}, .amend_stack = steps::cohere_compass};
inline constexpr Traits qwen4_exp{.layers = attention_every_4, .rope = {.axes = MultiAxis::round_robin},
    .unhandled = "sees only the blocks of keys that an indexer ranks highest"};

// Recurrent layers, alone or among attention.
inline constexpr Spellings block_types = {"layer_types", "layers_block_type"};
inline constexpr Traits mamba{.scheme = Scheme::none,
    .layers = {.full = full_layers::none, .others = recurrent, .list = {}}};
inline constexpr Traits qwen3_next{.layers = attention_every_4};
inline constexpr Traits minimax{.layers = {full_layers::first_of_period, recurrent, 2},
    .window = WindowRule::every_layer};
inline constexpr Traits olmo_hybrid{.layers = {full_layers::last_of_period_or_stack, recurrent, 4},
    .rope = {.rotated = Rotated::unless_theta_is_null}};
inline constexpr Traits lfm2{.layers = {.full = full_layers::by_number, .others = recurrent, .key = "full_attn_idxs"}};
inline constexpr Traits bamba{.layers = {.full = full_layers::by_number, .others = recurrent,
    .key = "attn_layer_indices", .list = {}}};
inline constexpr Traits jamba{.scheme = Scheme::none,
    .layers = {full_layers::at_offset_in_period, recurrent, 8, "attn_layer_period", {}}};
inline constexpr Traits granite_hybrid{.layers = {.full = full_layers::none, .others = recurrent, .list = block_types},
    .rope = {.rotated = Rotated::by_embedding_type}};
inline constexpr Traits nemotron_h{.scheme = Scheme::none, .keys = {.layers = {}},
    .layers = {.full = full_layers::by_letter, .others = recurrent, .key = "hybrid_override_pattern",
    .list = block_types}, .idle_keys = {"chunk_size"}};
inline constexpr Traits kimi_linear{.scheme = Scheme::none,
    .keys = {.length = {"max_position_embeddings", "model_max_length"}},
    .head = HeadShape::latent, .layers = {full_layers::by_number_from_one, recurrent, 4,
    "linear_attn_config.full_attn_layers"}};
inline constexpr Traits recurrent_gemma{.layers = {.full = full_layers::by_cycle, .others = recurrent,
    .key = "block_types", .list = {}},
    .window = WindowRule::every_layer, .window_key = {"sliding_window", "attention_window_size"}};
inline constexpr Traits zamba{.scheme = Scheme::none, .keys = {.head_dim = {"head_dim", "attention_head_dim"}},
    .head = HeadShape::doubled, .layers = {full_layers::third_then_at_offset, recurrent, 6, "attn_layer_period",
    block_types}};
inline constexpr Traits zamba2{.keys = {.head_dim = {}}, .head = HeadShape::doubled,
    .layers = {.full = full_layers::by_number, .others = recurrent, .key = "hybrid_layer_ids", .list = block_types},
    .rope = {.rotated = Rotated::by_use_mem_rope}, .idle_keys = {"chunk_size", "num_query_groups"}};
inline constexpr Traits glm5_next{.scheme = Scheme::none, .head = HeadShape::latent,
    .layers = {full_layers::last_of_period, recurrent, 4}, .quirk = Quirk::own_causal_mask};

// Biases.
inline constexpr Traits mpnet{.scheme = Scheme::none, .stack = encoder, .keys = plain_keys, .amend = steps::mpnet,
    .fixed_keys = {"relative_attention_num_buckets"},
    .unhandled = "also has a learned table, with position 0 in row 2"};
inline constexpr Traits bloom{.scheme = Scheme::alibi,
    .keys = {{"n_embed", "hidden_size"}, {"num_hidden_layers", "n_layer"},
    {"num_attention_heads", "n_head"}, {}, {}, {}}};
inline constexpr Traits mpt{.scheme = Scheme::alibi,
    .keys = {{"hidden_size", "d_model"}, {"num_hidden_layers", "n_layers"},
    {"num_attention_heads", "n_heads"}, {}, {}, {"max_seq_len"}}, .amend = own_code::mpt,
    .idle_keys = {"learned_pos_emb", "rope_theta", "rope_impl", "rope_dail_config", "rope_hf_config"}};
inline constexpr Traits t5_encoder{.scheme = Scheme::t5_bias, .stack = encoder, .keys = {{"hidden_size", "d_model"},
    {"num_hidden_layers", "num_layers"}, {"num_attention_heads", "num_heads"}, {}, {"head_dim", "d_kv"}, {}},
    .scaled = false};
inline constexpr Traits t5_decoder{.scheme = Scheme::t5_bias, .keys = {{"hidden_size", "d_model"},
    {"num_decoder_layers", "num_layers"}, {"num_attention_heads", "num_heads"}, {}, {"head_dim", "d_kv"}, {}},
    .scaled = false};
inline constexpr Traits switch_decoder{.scheme = Scheme::t5_bias,
    .keys = {t5_decoder.keys.width, {"num_decoder_layers"}, t5_decoder.keys.heads, {}, t5_decoder.keys.head_dim, {}},
    .scaled = false};
inline constexpr Traits longt5_encoder{.scheme = Scheme::t5_bias, .stack = encoder, .keys = t5_encoder.keys,
    .scaled = false, .layers = {.full = full_layers::none, .list = {}}, .window = WindowRule::inclusive,
    .window_key = {"local_radius"}, .fixed_keys = {"encoder_attention_type"}};
inline constexpr Traits pix2struct{.scheme = Scheme::t5_bias, .keys = t5_encoder.keys, .scaled = false,
    .fixed_keys = {"is_decoder", "head_dim"}};

// Learned tables.
inline constexpr Traits gpt2{.scheme = Scheme::learned, .keys = gpt2_keys};
inline constexpr Traits openai_gpt{.scheme = Scheme::learned, .keys = gpt2_keys, .quirk = Quirk::own_causal_mask};
inline constexpr Traits gpt_neo{.scheme = Scheme::learned,
    .keys = {.layers = {"num_hidden_layers", "num_layers"}, .heads = {"num_attention_heads", "num_heads"},
    .kv_heads = {}, .head_dim = {}},
    .scaled = false, .layers = {.full = full_layers::by_runs, .key = "attention_types", .list = {"attention_layers"}},
    .window_key = {"window_size"}, .quirk = Quirk::own_causal_mask};
inline constexpr Traits git{.scheme = Scheme::learned, .keys = plain_keys, .quirk = Quirk::bidirectional_images};
inline constexpr Traits opt{.scheme = Scheme::learned, .keys = plain_keys, .offset = TableOffset::two};
inline constexpr Traits bert{.scheme = Scheme::learned, .stack = encoder, .keys = plain_keys};
inline constexpr Traits megatron_bert{.scheme = Scheme::learned, .stack = encoder, .keys = plain_keys,
    .quirk = Quirk::no_causal_mask};
inline constexpr Traits electra{.scheme = Scheme::learned, .stack = encoder, .keys = plain_keys,
    .table_width = "embedding_size"};
inline constexpr Traits rembert{.scheme = Scheme::learned, .stack = encoder, .keys = plain_keys,
    .table_width = "input_embedding_size", .quirk = Quirk::no_causal_mask};
inline constexpr Traits roberta{.scheme = Scheme::learned, .stack = encoder, .keys = plain_keys,
    .offset = TableOffset::after_padding};
inline constexpr Traits distilbert{.scheme = Scheme::learned, .stack = encoder,
    .keys = {{"hidden_size", "dim"}, {"num_hidden_layers", "n_layers"}, {"num_attention_heads", "n_heads"}, {}, {}}};
inline constexpr Traits xlm{.scheme = Scheme::learned, .stack = encoder,
    .keys = {{"hidden_size", "emb_dim"}, distilbert.keys.layers, distilbert.keys.heads, {}, {}}};
inline constexpr Traits bart_encoder{.scheme = Scheme::learned, .stack = encoder, .keys = encoder_keys,
    .offset = TableOffset::two};
inline constexpr Traits bart_decoder{.scheme = Scheme::learned, .keys = decoder_keys, .offset = TableOffset::two};
inline constexpr Traits blenderbot_encoder{.scheme = Scheme::learned, .stack = encoder, .keys = encoder_keys};
inline constexpr Traits blenderbot_decoder{.scheme = Scheme::learned, .keys = decoder_keys};
inline constexpr Traits whisper_decoder{.scheme = Scheme::learned,
    .keys = {decoder_keys.width, decoder_keys.layers, decoder_keys.heads, {}, {}, {"max_target_positions"}}};
inline constexpr std::string_view global_tokens =
    "lets the tokens that its input marks attend globally, through projections of their own";
inline constexpr Traits longformer{.scheme = Scheme::learned, .stack = encoder, .keys = plain_keys,
    .offset = TableOffset::after_padding, .unhandled = global_tokens, .amend_stack = steps::longformer};
inline constexpr Traits led_encoder{.scheme = Scheme::learned, .stack = encoder, .keys = {encoder_keys.width,
    encoder_keys.layers, encoder_keys.heads, {}, {}, {"max_encoder_position_embeddings"}}, .unhandled = global_tokens,
    .amend_stack = steps::longformer};
inline constexpr Traits led_decoder{.scheme = Scheme::learned,
    .keys = {decoder_keys.width, decoder_keys.layers, decoder_keys.heads, {}, {}, {"max_decoder_position_embeddings"}}};
inline constexpr Traits flaubert{.scheme = Scheme::learned, .stack = encoder, .keys = xlm.keys,
    .idle_keys = {"sinusoidal_embeddings"}};
inline constexpr Traits convbert{.scheme = Scheme::learned, .stack = encoder, .keys = plain_keys,
    .table_width = "embedding_size", .amend = steps::convbert, .idle_keys = {"is_decoder"}};
inline constexpr Traits clip{.scheme = Scheme::learned, .keys = plain_keys};
inline constexpr Traits blip{.scheme = Scheme::learned, .stack = encoder, .keys = plain_keys,
    .idle_keys = {"is_decoder"},
    .unhandled = "is causal where it writes a caption or an answer, which its config does not say"};
inline constexpr Traits pp_formulanet{.scheme = Scheme::learned, .section = "text_config", .keys = decoder_keys,
    .offset = TableOffset::two, .idle_keys = {"encoder_attention_heads", "encoder_layers"}};
inline constexpr Traits decision_transformer{.scheme = Scheme::learned,
    .keys = {gpt2_keys.width, gpt2_keys.layers, gpt2_keys.heads, {}, {}, {"max_ep_len"}}, .idle_keys = {"n_positions"},
    .unhandled = "gives the return, the state and the action of a step one position"};
inline constexpr Traits deberta{.scheme = Scheme::learned, .stack = encoder, .keys = plain_keys,
    .amend = steps::deberta,
    .idle_keys = {"max_relative_positions", "position_buckets", "norm_rel_ebd"},
    .fixed_keys = {"embedding_size", "attention_head_size", "talking_head"}};
inline constexpr Traits esm{.scheme = Scheme::none, .stack = encoder, .keys = plain_keys, .amend = steps::esm,
    .idle_keys = {"rope_theta"}};
inline constexpr Traits mobilebert{.scheme = Scheme::learned, .stack = encoder,
    .keys = {.width = {"intra_bottleneck_size"}, .kv_heads = {}, .head_dim = {}}, .table_width = "hidden_size",
    .idle_keys = {"hidden_size", "key_query_shared_bottleneck", "use_bottleneck_attention"},
    .fixed_keys = {"use_bottleneck"}};
inline constexpr Traits nystromformer{.scheme = Scheme::learned, .stack = encoder, .keys = plain_keys,
    .offset = TableOffset::two, .amend = steps::nystromformer,
    .fixed_keys = {"num_landmarks", "segment_means_seq_len"}};
inline constexpr Traits tapas{.scheme = Scheme::learned, .stack = encoder, .keys = plain_keys,
    .quirk = Quirk::no_causal_mask, .amend = steps::tapas};
inline constexpr Traits lxmert{.scheme = Scheme::learned, .stack = encoder,
    .keys = {.layers = {"l_layers"}, .kv_heads = {}, .head_dim = {}},
    .idle_keys = {"num_hidden_layers", "r_layers", "x_layers", "visual_pos_dim"}};
inline constexpr Traits layoutlm{.scheme = Scheme::learned, .stack = encoder, .keys = plain_keys,
    .idle_keys = {"max_2d_position_embeddings"}, .unhandled = "also has learned tables for the boxes of its tokens"};
inline constexpr Traits layoutlmv3{.scheme = Scheme::learned, .stack = encoder, .keys = plain_keys,
    .offset = TableOffset::after_padding, .idle_keys = {"max_2d_position_embeddings", "max_rel_pos", "max_rel_2d_pos",
    "rel_pos_bins", "rel_2d_pos_bins"},
    .unhandled = "also has learned tables for the boxes of its tokens, and may add biases by their distances"};
inline constexpr Traits bros{.scheme = Scheme::learned, .stack = encoder, .keys = plain_keys,
    .quirk = Quirk::no_causal_mask,
    .unhandled = "adds the product of q with an embedding of the offset between two boxes"};
inline constexpr Traits luke{.scheme = Scheme::learned, .stack = encoder, .keys = plain_keys,
    .offset = TableOffset::after_padding, .idle_keys = {"use_entity_aware_attention"},
    .unhandled = "also has entities among its tokens, with a table of their own"};
inline constexpr Traits vilt{.scheme = Scheme::learned, .stack = encoder, .keys = plain_keys,
    .unhandled = "also has an image among its tokens, with a table of its own"};
inline constexpr Traits patchtst{.scheme = Scheme::none, .stack = encoder, .keys = {{"hidden_size", "d_model"},
    plain_keys.layers, plain_keys.heads, {}, {}, {}}, .amend = steps::patchtst,
    .idle_keys = {"positional_encoding_type", "positional_dropout"}, .fixed_keys = {"channel_attention"}};

// Sinusoidal tables.
inline constexpr Traits kosmos{.scheme = Scheme::sines_to_the_endpoint, .keys = {{"hidden_size", "embed_dim"},
    {"num_hidden_layers", "layers"}, {"num_attention_heads", "attention_heads"}, {}, {}},
    .offset = TableOffset::after_padding, .quirk = Quirk::own_causal_mask};
inline constexpr Traits kosmos2_5{.scheme = kosmos.scheme, .keys = kosmos.keys, .offset = kosmos.offset};
inline constexpr Traits timesfm{.scheme = Scheme::none, .keys = {.kv_heads = {}, .length = {}},
    .quirk = Quirk::own_causal_mask, .amend = steps::timesfm, .idle_keys = {"context_length"},
    .fixed_keys = {"min_timescale", "max_timescale"}};
inline constexpr Traits tipsv2{.scheme = Scheme::sines_to_the_endpoint, .stack = encoder, .keys = plain_keys};
inline constexpr Traits videoprism{.scheme = Scheme::sines_then_cosines, .keys = {.kv_heads = {}}};
inline constexpr Traits ctrl{.scheme = Scheme::sines_then_cosines, .keys = gpt2_keys};
inline constexpr Traits marian_encoder{.scheme = Scheme::sines_then_cosines, .stack = encoder, .keys = encoder_keys};
inline constexpr Traits marian_decoder{.scheme = Scheme::sines_then_cosines, .keys = decoder_keys};
inline constexpr Traits m2m_encoder{.scheme = Scheme::sines_to_the_endpoint, .stack = encoder, .keys = encoder_keys,
    .offset = TableOffset::after_padding};
inline constexpr Traits m2m_decoder{.scheme = Scheme::sines_to_the_endpoint, .keys = decoder_keys,
    .offset = TableOffset::after_padding};
inline constexpr Traits fsmt_decoder{.scheme = Scheme::sines_to_the_endpoint, .keys = decoder_keys,
    .offset = TableOffset::after_padding, .quirk = Quirk::own_causal_mask};
inline constexpr Traits xglm{.scheme = Scheme::sines_to_the_endpoint, .keys = {{"hidden_size", "d_model"},
    {"num_hidden_layers", "num_layers"}, {"num_attention_heads", "attention_heads"}, {}, {}},
    .offset = TableOffset::two};
inline constexpr Traits whisper_encoder{.scheme = Scheme::sines_to_the_endpoint, .stack = encoder,
    .keys = {encoder_keys.width, encoder_keys.layers, encoder_keys.heads, {}, {}, {"max_source_positions"}}};
// clang-format on

}  // namespace posenc::detail::family
