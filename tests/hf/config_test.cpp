// How a config is read: which key wins, what null means, what is refused, and where transformers is not followed.
#include <gtest/gtest.h>

#include <cmath>
#include <fstream>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "layers.hpp"
#include "support/expect_error.hpp"
#include "support/grid.hpp"

namespace posenc::test::configs {
namespace {

using hf::Config;
using hf::Stack;

/// The fastest pair turns by 1 radian, so it shows the factor of a linear scaling.
double slowdown(const Rope<double>& rope) { return 1 / rope.frequencies().front(); }

TEST(ConfigKeys, TheStrongerSpellingWins) {
  EXPECT_EQ(rope_of("llama", R"("rope_theta": 100, "rope_parameters": {"rope_theta": 200})").options().theta, 200);
  EXPECT_EQ(slowdown(rope_of("llama", R"("rope_scaling": {"type": "yarn", "rope_type": "linear", "factor": 2})")), 2);
  const std::string parameters = R"("rope_parameters": {"rope_type": "linear", "factor": 2, "rope_theta": 200}, )";
  const Rope<double> replaced = rope_of("llama", parameters + R"("rope_scaling": {"type": "linear", "factor": 4})");
  EXPECT_EQ(slowdown(replaced), 4);
  EXPECT_EQ(replaced.options().theta, 200);
  EXPECT_EQ(slowdown(rope_of("llama", parameters + R"("rope_scaling": {})")), 2);
}

TEST(ConfigKeys, TheOuterOriginalLengthWins) {
  const std::string yarn = R"("max_position_embeddings": 900, "rope_scaling": {"type": "yarn", "factor": 2)";
  const std::string inner = R"(, "original_max_position_embeddings": 300})";
  EXPECT_EQ(layer_of("llama", yarn + "}").trained_length, 900);
  EXPECT_EQ(layer_of("llama", yarn + inner).trained_length, 300);
  EXPECT_EQ(layer_of("llama", yarn + inner + R"(, "original_max_position_embeddings": 500)").trained_length, 500);
  EXPECT_EQ(layer_of("bloom").trained_length, std::nullopt);
}

TEST(ConfigKeys, AnotherTypesKeysAreUnknownKeys) {
  const hf::Layer<double> layer = layer_of("llama", R"("head_dim": 64, "alibi": true, "rotary_dim": 8,
      "sliding_window": 16, "attention_multiplier": 3, "attn_logit_softcapping": 5, "multi_query": true)");
  EXPECT_EQ(held<Rope<double>>(layer).options().rotary_dim, 64);
  EXPECT_EQ(layer.scale, 0.125);
  EXPECT_EQ(layer.kv_heads, 32);
  EXPECT_FALSE(layer.window || layer.softcap);
}

TEST(ConfigKeys, TheLanguageModelMayBeNested) {
  const Config nested = config_of("llava", R"("text_config": {"model_type": "mistral", "num_hidden_layers": 2})");
  EXPECT_EQ(nested.model_type(), "llava");
  EXPECT_EQ(pattern_of(nested), "ww");
  EXPECT_EQ(config_of("qwen2_vl", R"("num_hidden_layers": 3)").layers(), 3);
  POSENC_EXPECT_ERROR(config_of("llava", R"("text_config": {"model_type": "novel"})"), "text_config.model_type",
                      "novel");
  POSENC_EXPECT_ERROR(config_of("gemma3", R"("text_config": {"head_dim": 0})"), "text_config.head_dim", "got 0");
}

TEST(ConfigNulls, ReadAsAbsent) {
  const Rope<double> rope = rope_of("qwen3", R"("head_dim": null, "hidden_size": 512, "rope_theta": null,
      "rope_scaling": null, "rope_parameters": null, "partial_rotary_factor": null, "layer_types": null)");
  EXPECT_EQ(rope.frequencies(), Rope<double>({.head_dim = 128}).frequencies());
  EXPECT_NE(rope_of("gpt_oss", R"("rope_scaling": null)").options().scaling.get_if<Yarn>(), nullptr);
}

TEST(ConfigNulls, TurnSomeDefaultsOff) {
  EXPECT_EQ(layer_of("mistral").window, 4096);
  EXPECT_EQ(layer_of("mistral", R"("sliding_window": null)").window, std::nullopt);
  EXPECT_EQ(layer_of("mistral").kv_heads, 8);
  EXPECT_EQ(layer_of("mistral", R"("num_key_value_heads": null)").kv_heads, 32);
  EXPECT_EQ(layer_of("gemma2").softcap, 50);
  EXPECT_EQ(layer_of("gemma2", R"("attn_logit_softcapping": null)").softcap, std::nullopt);
  EXPECT_EQ(layer_of("llama4_text").chunk, 8192);
  EXPECT_EQ(layer_of("llama4_text", R"("attention_chunk_size": null)").chunk, std::nullopt);
  EXPECT_EQ(layer_of("ernie4_5").head_dim, 128);
  EXPECT_EQ(layer_of("ernie4_5", R"("head_dim": null)").head_dim, 1024 / 16);
  EXPECT_EQ(pattern_of(config_of("olmo_hybrid", R"("num_hidden_layers": 4)")), "---g");
  EXPECT_EQ(pattern_of(config_of("olmo_hybrid", R"("num_hidden_layers": 4, "rope_parameters": {"rope_theta": null})")),
            "---n");
}

TEST(ConfigNulls, YarnsNullFactorIsTheRatioOfLengths) {
  const std::string yarn =
      R"("max_position_embeddings": 6000, "rope_scaling": {"type": "yarn", "original_max_position_embeddings": 1000)";
  EXPECT_NEAR(rope_of("llama", yarn + R"(, "factor": null})").attention_factor(), 1 + 0.1 * std::log(6), 1e-15);
  POSENC_EXPECT_ERROR(config_of("llama", yarn + "}"), "rope_scaling.factor", "missing");
}

TEST(ConfigTreatAs, LendsATypesRules) {
  const std::string text = R"({"model_type": "novel", "hidden_size": 64, "num_attention_heads": 4, "n_layer": 2})";
  POSENC_EXPECT_ERROR(Config::parse(text), "model_type", "novel", "treat_as");
  const Config config = Config::parse(text, {.treat_as = "cohere"});
  EXPECT_EQ(config.model_type(), "cohere");
  const RopeOptions options = held<Rope<double>>(config.layer<double>(0)).options();
  EXPECT_EQ(options.head_dim, 16);
  EXPECT_EQ(options.layout, PairLayout::interleaved);
  EXPECT_EQ(Config::parse(R"({"text_config": )" + text + "}", {.treat_as = "llama"}).layer(0).heads, 4);
  POSENC_EXPECT_ERROR(Config::parse(text, {.treat_as = "lama"}), "treat_as", "lama");
}

TEST(ConfigTreatAs, DoesNotLendItsWidthOrHeads) {
  POSENC_EXPECT_ERROR(Config::parse(R"({"n_layer": 2, "n_embd": 64})", {.treat_as = "llama"}), "num_attention_heads",
                      "missing");
  EXPECT_EQ(Config::parse(R"({"model_type": "llama"})", {.treat_as = "llama"}).layer(0).heads, 32);
}

TEST(ConfigLayers, RecurrentOnesHaveNoAttention) {
  const Config jamba = config_of("jamba", R"("num_hidden_layers": 6, "attn_layer_period": 3, "attn_layer_offset": 1)");
  EXPECT_EQ(pattern_of(jamba), "-n--n-");
  POSENC_EXPECT_ERROR(jamba.layer(3), "hf::Config::layer", "layer 3 of jamba has no attention");
  EXPECT_EQ(pattern_of(config_of("mamba", R"("num_hidden_layers": 2)")), "--");
  EXPECT_EQ(pattern_of(config_of("nemotron_h", R"("hybrid_override_pattern": "M*-E*")")), "-n--n");
  EXPECT_EQ(pattern_of(config_of("recurrent_gemma", R"("num_hidden_layers": 7)")), "--w--w-");
  EXPECT_EQ(pattern_of(config_of("kimi_linear", R"("num_hidden_layers": 3,
      "linear_attn_config": {"full_attn_layers": [2], "kda_layers": [1, 3]})")),
            "-n-");
}

TEST(ConfigLayers, TheIndexIsChecked) {
  const Config config = config_of("llama", R"("num_hidden_layers": 2)");
  POSENC_EXPECT_ERROR(config.layer(2), "hf::Config::layer", "between 0 and 1", "got 2");
  POSENC_EXPECT_ERROR(config.has_attention(-1), "hf::Config::has_attention", "got -1");
}

TEST(ConfigStacks, TwoMustBeToldApart) {
  const Config t5 = config_of("t5", R"("num_layers": 2, "num_decoder_layers": 3)");
  EXPECT_EQ(t5.stacks(), (std::vector{Stack::encoder, Stack::decoder}));
  EXPECT_EQ(t5.layers(Stack::encoder), 2);
  EXPECT_EQ(t5.layers(Stack::decoder), 3);
  EXPECT_EQ(held<T5Bias<double>>(t5.layer<double>(1, Stack::encoder)).bucket(1), 17);
  EXPECT_EQ(held<T5Bias<double>>(t5.layer<double>(2, Stack::decoder)).bucket(1), 0);
  POSENC_EXPECT_ERROR(t5.layers(), "t5 has two stacks");
  POSENC_EXPECT_ERROR(t5.layer(0), "t5 has two stacks");
  EXPECT_EQ(config_of("t5", R"("num_layers": 2)").layers(Stack::decoder), 2);
}

TEST(ConfigStacks, TheOnlyOneMayBeNamed) {
  EXPECT_EQ(config_of("llama").layers(Stack::decoder), 32);
  EXPECT_EQ(config_of("bert").layers(Stack::encoder), 12);
  EXPECT_EQ(config_of("bert", R"("is_decoder": true)").stacks(), std::vector{Stack::decoder});
  POSENC_EXPECT_ERROR(config_of("llama").layers(Stack::encoder), "one that llama has", "Stack::encoder");
}

TEST(ConfigRefusals, SayWhatCannotBeExpressed) {
  POSENC_EXPECT_ERROR(config_of("hunyuan_vl"), "hunyuan_vl", "M-RoPE");
  POSENC_EXPECT_ERROR(config_of("bert", R"("position_embedding_type": "relative_key")"), "position_embedding_type",
                      "relative_key");
  POSENC_EXPECT_ERROR(config_of("mpt", R"("attn_config": {"alibi": false})"), "attn_config.alibi", "false");
  POSENC_EXPECT_ERROR(config_of("llama", R"("per_layer_config": {"0": {"head_dim": 8}})"), "per_layer_config");
  POSENC_EXPECT_ERROR(config_of("llama", R"("rope_scaling": {"type": "mrope"})"), "rope_scaling.type", "mrope");
  POSENC_EXPECT_ERROR(config_of("llama", R"("rope_scaling": {"factor": 4})"), "rope_scaling.rope_type", "missing");
  POSENC_EXPECT_ERROR(config_of("llama", R"("rope_scaling": {"type": "linear", "factor": 0.5})"), "factor", "0.5");
  POSENC_EXPECT_ERROR(config_of("gemma3", R"("num_attention_heads": 4)"), "text_config", "outside");
  POSENC_EXPECT_ERROR(config_of("phi", R"("head_dim": 42)"), "partial_rotary_factor", "even", "21");
  POSENC_EXPECT_ERROR(config_of("gemma2", R"("num_hidden_layers": 1, "layer_types": ["linear_attention"])"),
                      "layer_types[0]", "linear_attention");
}

TEST(ConfigRefusals, MayConcernOneLayer) {
  const Config mllama = config_of("mllama");
  EXPECT_FALSE(mllama.has_attention(3));
  POSENC_EXPECT_ERROR(mllama.layer(3), "layer 3 of mllama", "cross-attention");
  const auto t5gemma2 = [](const std::string& window) {
    return config_of("t5gemma2", R"("encoder": {"text_config": {"sliding_window": )" + window + "}}");
  };
  POSENC_EXPECT_ERROR(t5gemma2("8").layer(0, Stack::encoder), "3 earlier keys and 4 later ones");
  EXPECT_EQ(t5gemma2("8").layer(5, Stack::encoder).window, std::nullopt);
  EXPECT_EQ(t5gemma2("9").layer(0, Stack::encoder).window, 5);
}

TEST(ConfigDifferences, FalconAddsItsBiasOnce) {
  const hf::Layer<double> layer = layer_of("falcon", R"("alibi": true, "hidden_size": 32, "num_attention_heads": 2)");
  EXPECT_EQ(held<Alibi<double>>(layer).slopes(), (std::vector{0x1p-4 / 4, 0x1p-8 / 4}));
}

TEST(ConfigDifferences, MptReadsItsLargestBias) {
  const hf::Layer<double> layer = layer_of("mpt", R"("n_heads": 2, "attn_config": {"alibi_bias_max": 16})");
  EXPECT_EQ(held<Alibi<double>>(layer).slopes(), (std::vector{0x1p-8, 0x1p-16}));
}

const std::string two_lists = R"("head_dim": 4, "max_position_embeddings": 32, "original_max_position_embeddings": 8,
    "rope_theta": 1e4, "rope_scaling": {"short_factor": [1, 1], "long_factor": [2, 4], )";

TEST(ConfigDifferences, PhiMoeSwitchesToTheLongFactors) {
  const std::string keys = two_lists + R"("type": "longrope", "short_mscale": 1.25, "long_mscale": )";
  const Rope<double> rope = rope_of("phimoe", keys + "1.25}").at_length(9);
  EXPECT_TRUE(near(row_of(rope.frequencies()), row_of({0.5, 0.0025}), 1e-15));
  EXPECT_EQ(rope.attention_factor(), 1.25);
  POSENC_EXPECT_ERROR(config_of("phimoe", keys + "1.5}"), "long_mscale", "1.5");
}

TEST(ConfigDifferences, Phi3ReadsSuWithAnOuterLength) {
  for (const char* type : {R"("type": "su"})", R"("type": "yarn"})"}) {
    const Rope<double> rope = rope_of("phi3", two_lists + type);
    EXPECT_EQ(slowdown(rope.at_length(8)), 1);
    EXPECT_EQ(slowdown(rope.at_length(9)), 2);
    EXPECT_NEAR(rope.attention_factor(), 1.290994, six_decimals);
  }
}

TEST(ConfigDifferences, AnOuterThetaIsNotIgnored) {
  EXPECT_EQ(rope_of("olmo3", R"("rope_theta": 300)", 0).options().theta, 300);
  EXPECT_EQ(rope_of("olmo3", R"("rope_theta": 300)", 3).options().theta, 300);
  const Chain<double> ministral = held<Chain<double>>(layer_of("ministral3", R"("rope_theta": 300)"));
  EXPECT_EQ(ministral.first().get_if<Rope<double>>()->options().theta, 300);
  EXPECT_EQ(rope_of("fuyu", R"("rope_theta": 300)").options().theta, 300);
  EXPECT_EQ(rope_of("dbrx", R"("attn_config": {"rope_theta": 300})").options().theta, 300);
}

TEST(ConfigDifferences, HunyuanKeepsAlphaAtAnyLength) {
  const Rope<double> rope = rope_of("hunyuan_v1_dense", R"("head_dim": 4, "max_position_embeddings": 8,
      "rope_scaling": {"type": "dynamic", "alpha": 10, "factor": 1})");
  EXPECT_NEAR(rope.at_length(100).frequencies().at(1), 1e-3, 1e-15);  // theta is 1e4 x 10^(4 / 2)
}

TEST(ConfigDifferences, Gemma3ReadsAScalingSpeltWithType) {
  EXPECT_EQ(slowdown(rope_of("gemma3_text", R"("rope_scaling": {"type": "linear", "factor": 8})", 5)), 8);
}

TEST(ConfigDifferences, TruncateIsReadForEachTypeOfLayer) {
  const Rope<double> rope = rope_of("olmo3", R"("head_dim": 64, "rope_parameters": {"full_attention": {"factor": 32,
      "rope_type": "yarn", "rope_theta": 15e4, "original_max_position_embeddings": 4096, "truncate": false}})",
                                    3);
  EXPECT_NEAR(rope.frequencies().at(17), 1.293187e-4, 1e-10);
}

TEST(ConfigDifferences, PartialRotationIsNotIgnored) {
  EXPECT_EQ(rope_of("minimax_m2", R"("rotary_dim": 64)").options().rotary_dim, 64);
  EXPECT_EQ(rope_of("stablelm", R"("rope_pct": 0.5)").options().rotary_dim, 40);
  const hf::Layer<double> llama = layer_of("llama", R"("head_dim": 8, "partial_rotary_factor": 0.5)");
  EXPECT_TRUE(
      near(row_of(encoded_ramp(llama)), row_of({-1.984111, 1.959901, 2.462378, 4.019800, 5, 6, 7, 8}), six_decimals));
}

TEST(ConfigDifferences, MoshiKeepsItsWindow) { EXPECT_EQ(layer_of("moshi").window, 3000); }

TEST(ConfigDifferences, MoonshinesStacksKeepTheirOwnHeads) {
  const Config config = config_of("moonshine", R"("encoder_num_attention_heads": 4, "decoder_num_attention_heads": 8)");
  EXPECT_EQ(config.layer(0, Stack::encoder).heads, 4);
  EXPECT_EQ(config.layer(0, Stack::decoder).heads, 8);
}

TEST(ConfigDifferences, TheScaleLeavesOutLongCatsLowRankFactors) {
  EXPECT_EQ(layer_of("longcat_flash", R"("qk_nope_head_dim": 48, "qk_rope_head_dim": 16)").scale, 0.125);
}

}  // namespace
}  // namespace posenc::test::configs
