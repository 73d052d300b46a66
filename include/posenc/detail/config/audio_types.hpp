// The types of audio models, and their traits. model_types.hpp says what a row holds.
#pragma once

#include "families.hpp"
#include "text_steps.hpp"
#include "traits.hpp"

namespace posenc::detail {

// clang-format off
namespace family {

inline constexpr SizeKeys frame_keys{.kv_heads = {}, .head_dim = {}, .length = {}};

inline constexpr Traits wav2vec2{.scheme = Scheme::none, .stack = encoder, .keys = frame_keys,
    .idle_keys = {"num_conv_pos_embeddings", "num_conv_pos_embedding_groups", "conv_pos_kernel_size",
    "conv_pos_batch_norm", "num_feat_extract_layers"},
    .unhandled = "has its positions from a convolution that is added to the embeddings"};
inline constexpr Traits wav2vec2_bert{.scheme = Scheme::none, .stack = encoder, .keys = frame_keys,
    .amend = steps::wav2vec2_bert, .idle_keys = {"max_source_positions", "rotary_embedding_base"}};
inline constexpr Traits spectrogram{.scheme = Scheme::none, .stack = encoder, .keys = {.kv_heads = {}, .length = {}},
    .amend = steps::spectrogram};
inline constexpr Traits qwen2_audio{.scheme = Scheme::learned, .stack = encoder, .keys = whisper_encoder.keys};
inline constexpr Traits speech_to_text_encoder{.scheme = Scheme::sines_to_the_endpoint, .stack = encoder,
    .keys = whisper_encoder.keys, .offset = TableOffset::after_padding};
inline constexpr Traits speech_to_text_decoder{.scheme = Scheme::sines_to_the_endpoint, .keys = whisper_decoder.keys,
    .offset = TableOffset::after_padding};
inline constexpr Traits pop2piano_encoder{.scheme = Scheme::t5_bias, .stack = encoder, .keys = t5_encoder.keys,
    .scaled = false, .fixed_keys = {"head_dim"}};
inline constexpr Traits pop2piano_decoder{.scheme = Scheme::t5_bias, .keys = t5_decoder.keys, .scaled = false};
inline constexpr Traits dia_encoder{.stack = encoder, .section = "encoder_config", .scaled = false};
inline constexpr Traits dia_decoder{.section = "decoder_config", .scaled = false};
inline constexpr Traits cohere_asr{.scheme = Scheme::learned};
inline constexpr Traits moonshine_streaming{.rope = {interleaved}, .fixed_keys = {"pad_head_dim_to_multiple_of"}};
inline constexpr Traits kyutai{.amend = steps::kyutai};
inline constexpr Traits musicgen{.scheme = Scheme::none, .keys = plain_keys,
    .unhandled = "has a table of sinusoids whose cosines come before its sines"};

}  // namespace family

inline constexpr ModelType audio_types[] = {
  // model_type           {width, layers, heads, kv_heads, length}
  {"audio-spectrogram-transformer", { 768, 12,  12,  0,       0}, family::spectrogram,
      R"("num_mel_bins": 128, "max_length": 1024, "patch_size": 16, "frequency_stride": 10, "time_stride": 10)"},
  {"audioflamingo3_encoder", {1280, 32,  20,  0,    1500}, family::qwen2_audio},
  {"cohere_asr",           {1024,  8,   8,  0,    1024}, family::cohere_asr},
  {"csm",                  {2048, 16,  32,  8,    2048}, family::llama, R"("rope_theta": 5e5)"},
  {"data2vec-audio",       { 768, 12,  12,  0,       0}, family::wav2vec2},
  {"dia",                  {1024, 12,  16, 16,    1024}, family::dia_encoder, R"("head_dim": 128)"},
  {"dia",                  {2048, 18,  16,  4,    3072}, family::dia_decoder, R"("head_dim": 128)"},
  {"glmasr_encoder",       {1280, 32,  20,  0,    1500}, family::eurobert, R"("partial_rotary_factor": 0.5)"},
  {"higgs_audio_v2",       {3072, 28,  24,  8,    2048}, family::llama,
      R"("head_dim": 128, "rope_theta": 5e5, "rope_parameters": {"rope_type": "llama3", "factor": 32,
         "original_max_position_embeddings": 1024, "low_freq_factor": 0.125, "high_freq_factor": 0.5})"},
  {"hubert",               { 768, 12,  12,  0,       0}, family::wav2vec2},
  {"kyutai_speech_to_text", {2048, 48,  32,  0,     750}, family::kyutai, R"("sliding_window": 375)"},
  {"lasr_encoder",         { 512, 17,   8,  0,   10000}, family::eurobert},
  {"mimi",                 { 512,  8,   8,  8,    8000}, family::mixtral, R"("sliding_window": 250)"},
  {"moonshine",            { 288,  6,   8,  0,     512}, family::moonshine_encoder, R"("partial_rotary_factor": 0.9)"},
  {"moonshine",            { 288,  6,   8,  0,     512}, family::moonshine_decoder, R"("partial_rotary_factor": 0.9)"},
  {"moonshine_streaming",  { 320,  6,   8,  0,    4096}, family::moonshine_streaming,
      R"("partial_rotary_factor": 0.8)"},
  {"musicgen_decoder",     {1024, 24,  16,  0,    2048}, family::musicgen},
  {"musicgen_melody_decoder", {1024, 24,  16,  0,    2048}, family::musicgen},
  {"pop2piano",            { 512,  6,   8,  0,       0}, family::pop2piano_encoder,
      R"("d_kv": 64, "relative_attention_num_buckets": 32, "relative_attention_max_distance": 128)"},
  {"pop2piano",            { 512,  6,   8,  0,       0}, family::pop2piano_decoder,
      R"("d_kv": 64, "relative_attention_num_buckets": 32, "relative_attention_max_distance": 128)"},
  {"qwen2_audio_encoder",  {1280, 32,  20,  0,    1500}, family::qwen2_audio},
  {"sew",                  { 768, 12,  12,  0,       0}, family::wav2vec2},
  {"speech_to_text",       { 256, 12,   4,  0,    6000}, family::speech_to_text_encoder, R"("pad_token_id": 1)"},
  {"speech_to_text",       { 256,  6,   4,  0,    1024}, family::speech_to_text_decoder, R"("pad_token_id": 1)"},
  {"unispeech",            { 768, 12,  12,  0,       0}, family::wav2vec2},
  {"unispeech-sat",        { 768, 12,  12,  0,       0}, family::wav2vec2},
  {"voxtral_encoder",      {1280, 32,  20,  0,    1500}, family::qwen2_audio},
  {"wav2vec2",             { 768, 12,  12,  0,       0}, family::wav2vec2},
  {"wav2vec2-bert",        {1024, 24,  16,  0,       0}, family::wav2vec2_bert,
      R"("position_embeddings_type": "relative_key", "left_max_position_embeddings": 64,
         "right_max_position_embeddings": 8)"},
  {"whisper",              { 384,  4,   6,  0,    1500}, family::whisper_encoder},
  {"whisper",              { 384,  4,   6,  0,     448}, family::whisper_decoder},
};
// clang-format on

}  // namespace posenc::detail
