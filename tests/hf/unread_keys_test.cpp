// What becomes of a key that the reader did not use: it is harmless, or it is named.
#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "layers.hpp"
#include "observe.hpp"
#include "support/expect_error.hpp"

namespace posenc::test::configs {
namespace {

/// `words` are from its only note. No words: it has none.
void expect_note(const std::string& type, const std::string& members, const std::string& words) {
  SCOPED_TRACE(testing::Message() << type << " " << members);
  const std::vector<std::string> notes = config_of(type, members).notes();
  ASSERT_EQ(notes.size(), words.empty() ? 0U : 1U) << testing::PrintToString(notes);
  EXPECT_TRUE(words.empty() || notes.front().find(words) != std::string::npos) << notes.front();
}

TEST(KeysLeftUnread, OwnCodeIsNoted) {
  const std::string own = R"("auto_map": {"AutoModel": "modeling.Model"})";
  expect_note("llama", own, "code of its own");
  expect_note("mamba", own, "auto_map");
  expect_note("llava", R"("text_config": {)" + own + "}", "text_config.auto_map");
  expect_note("llama", R"("auto_map": {})", "");
}

TEST(KeysLeftUnread, OnesThatLookPositionalAreNoted) {
  expect_note("llama", R"("rope_wobble": 3)", "rope_wobble to 3");
  expect_note("llama", R"("alibi": true)", "alibi");
  expect_note("llama", R"("sliding_window": 16)", "sliding_window");
  expect_note("llama", R"("heads_per_group": 4)", "heads_per_group");
  expect_note("llama", R"("llm_config": {"hidden_size": 64})", "llm_config");
  expect_note("cohere", R"("rope_interleaved": false)", "rope_interleaved");
  expect_note("gpt2", R"("num_key_value_heads": 2)", "num_key_value_heads");
  expect_note("nomic_bert", R"("is_decoder": true)", "is_decoder");
  expect_note("mpt", R"("attn_config": {"alibi_offset": 1})", "attn_config.alibi_offset");
  expect_note("llama", R"("rope_scaling": {"type": "linear", "factor": 2, "beta": 1})", "rope_scaling.beta");
  expect_note("llama", R"("rope_scaling": {"type": "yarn", "factor": 2, "mscale": 0.7})", "rope_scaling.mscale");
  expect_note("olmo3", R"("rope_parameters": {"full_attention": {"rope_theta": 9, "beta": 1}})", "full_attention.beta");
}

TEST(KeysLeftUnread, OnesThatAStrongerKeyContradictsAreNoted) {
  expect_note("llama", R"("rope_theta": 100, "rope_parameters": {"rope_theta": 200})", "rope_theta to 100");
  expect_note("gpt2", R"("num_hidden_layers": 2, "n_layer": 3)", "n_layer to 3");
  expect_note("minimax_m2", R"("partial_rotary_factor": 0.25, "rotary_dim": 64)", "rotary_dim");
}

TEST(KeysLeftUnread, OnesOutsideTheLanguageModelAreNoted) {
  expect_note("gemma3", R"("sliding_window": 7, "text_config": {})", "sliding_window");
  expect_note("gemma3", R"("query_pre_attn_scalar": 7, "text_config": {})", "query_pre_attn_scalar");
  expect_note("llava", R"("rope_scaling": {"factor": 2}, "text_config": {})", "rope_scaling.factor");
  expect_note("gemma3", R"("sliding_window": 7, "text_config": {"sliding_window": 7})", "");
}

TEST(KeysLeftUnread, NoDefaultModelSilentlyStandsInForAnother) {
  const std::string sizes = R"({"hidden_size": 64, "num_attention_heads": 2})";
  POSENC_EXPECT_ERROR(config_of("vibevoice", R"("decoder_config": )" + sizes), "decoder_config", "text_config");
  POSENC_EXPECT_ERROR(config_of("ovis2", R"("llm_config": )" + sizes), "llm_config", "text_config");
  expect_note("dia", R"("model": {"encoder": )" + sizes + "}", "has no encoder_config");
  const auto flat_clip = hf::Config::parse(R"({"model_type": "clip", "hidden_size": 1024})", {.tower = "vision"});
  EXPECT_EQ(flat_clip.notes(),
            std::vector<std::string>{"has no vision_config, so the defaults of clip_vision_model stand"});
  expect_note("vit", R"("img_size": 384)", "img_size");
  expect_note("vit", R"("img_size": 384, "image_size": 384)", "");
  expect_note("llava", R"("vocab_size": 9)", "");
}

TEST(KeysLeftUnread, RopeAndOwnCodeAreNotedOnTheWayToTheLanguageModel) {
  expect_note("granite_speech", R"("rope_scaling": {"factor": 2}, "text_config": {})", "rope_scaling.factor");
  expect_note("qwen2_5_omni", R"("thinker_config": {"rope_theta": 5, "text_config": {}})", "thinker_config.rope_theta");
  expect_note("qwen2_5_omni", R"("thinker_config": {"auto_map": {"a": "b"}, "text_config": {}})",
              "thinker_config.auto_map");
}

TEST(KeysLeftUnread, OnesThatAddAStepAreUnhandled) {
  const auto steps = [](const char* type, const char* members) {
    return config_of(type, members).layer(0).unhandled.size();
  };
  EXPECT_EQ(steps("idefics", R"("qk_layer_norms": true)"), 1U);
  EXPECT_EQ(steps("idefics", R"("qk_layer_norms": false)"), 0U);
  EXPECT_EQ(steps("nystromformer", R"("conv_kernel_size": 33)"), 1U);
  EXPECT_EQ(steps("nystromformer", R"("conv_kernel_size": null)"), 0U);
}

TEST(KeysLeftUnread, StaleOnesOfPublishedConfigsPass) {
  const std::string sizes = R"({"hidden_size": 64, "num_attention_heads": 2, "num_hidden_layers": 2, )";
  const auto notes = [&](const char* type, const char* members) {
    return hf::Config::parse(sizes + members + "}", {.treat_as = type}).notes().size();
  };
  EXPECT_EQ(notes("modernbert", R"("position_embedding_type": "absolute")"), 0U);
  EXPECT_EQ(notes("llama", R"("rotary": {"base": 10000, "type": "origin"})"), 0U);
  POSENC_EXPECT_ERROR(notes("llama", R"("rotary": {"base": 10000, "type": "dynamic"})"), "rotary");
  expect_note("whisper", R"("num_hidden_layers": 6, "encoder_layers": 6)", "");
  EXPECT_EQ(config_of("kimi_k25", R"("text_config": {"model_type": "kimi_k2", "num_hidden_layers": 3})").layers(), 3);
  EXPECT_EQ(config_of("exaone4_5", R"("text_config": {"model_type": "exaone4_5_text"})").layers(), 32);
}

TEST(KeysLeftUnread, OnesThatAgreeOrAreIdleAreNot) {
  expect_note("llama", R"("alibi": false, "rope_interleaved": false, "rotary_dim": 128, "rope_wobble": null)", "");
  expect_note("llama", R"("hidden_size": 64, "n_embd": 64, "position_embedding_type": "rope")", "");
  expect_note("llama", R"("attention_dropout": 0.1, "layer_norm_eps": 1e-5, "properties": 1, "is_decoder": false)", "");
  expect_note("qwen2", R"("sliding_window": 16, "use_sliding_window": false, "max_window_layers": 2)", "");
  expect_note("falcon", R"("alibi": true, "rope_theta": 100)", "");
}

TEST(KeysLeftUnread, AnotherSpellingBeatsADefault) {
  const std::string keys = R"("d_model": 64, "n_heads": 4, "n_kv_heads": 2, "n_layer": 3, "max_seq_len": 99,
      "rotary_emb_base": 300, "rotary_pct": 0.5, "sliding_window_size": 7)";
  const hf::Layer<double> layer = layer_of("mistral", keys);
  EXPECT_EQ(pattern_of(config_of("mistral", keys)), "www");
  EXPECT_EQ((std::vector{layer.heads, layer.kv_heads, layer.head_dim}), (std::vector<Index>{4, 2, 16}));
  EXPECT_EQ(layer.trained_length, 99);
  EXPECT_EQ(layer.window, 7);
  EXPECT_EQ(held<Rope<double>>(layer).options().theta, 300);
  EXPECT_EQ(held<Rope<double>>(layer).options().rotary_dim, 8);
  EXPECT_EQ(config_of("mistral", keys).notes().size(), 8U);
  EXPECT_EQ(config_of("longcat_flash", R"("num_hidden_layers": 6)").layers(), 6);
}

TEST(KeysLeftUnread, AThetaInTheWrongPlaceIsAnErrorWhereOwnCodeMayReadIt) {
  expect_note("mellum", R"("rope_theta": 300)", "a default stands");
  expect_note("llava", R"("rope_theta": 300, "text_config": {})", "a default stands");
  POSENC_EXPECT_ERROR(config_of("mellum", R"("rope_theta": 300, "auto_map": {"AutoModel": "m.M"})"), "rope_theta",
                      "300");
}

TEST(KeysLeftUnread, NotesAreFewAndPrintable) {
  std::string keys = R"("rope_\u001b)" + std::string(1000, 'x') + R"(": 1)";
  for (int i = 0; i < 99; ++i) keys += R"(, "rope_)" + std::to_string(i) + R"(": 1)";
  const std::vector<std::string> notes = config_of("llama", keys).notes();
  ASSERT_EQ(notes.size(), 33U);
  EXPECT_TRUE(notes.front().starts_with("sets rope_?xxx") && notes.front().size() < 120) << notes.front();
  EXPECT_EQ(notes.back(), "has 68 more keys like those");
}

/// The recorded configs were given keys that some types ignore, and transformers saved those too.
TEST(KeysLeftUnread, WhatTransformersSavesRarelyHasANote) {
  const observe::Json data = observe::load_reference("model_types.json");
  int read = 0, quiet = 0;
  for (const observe::Json& record : data.at("configs")) {
    if (record.at("variant") != "saved" || !record.contains("stacks")) continue;
    try {
      quiet += hf::Config::parse(record.at("config").dump()).notes().empty() ? 1 : 0;
      ++read;
    } catch (const Error&) {
      continue;  // ModelTypes.MatchTransformers accounts for each refusal
    }
  }
  RecordProperty("saved_configs_without_a_note", std::to_string(quiet) + " of " + std::to_string(read));
  EXPECT_GE(read, 200);
  EXPECT_GE(10 * quiet, 9 * read);
}

}  // namespace
}  // namespace posenc::test::configs
