// Settings that a reader of only transformers' keys would get wrong without a word.
#include <gtest/gtest.h>

#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include "layers.hpp"
#include "support/expect_error.hpp"

namespace posenc::test::configs {
namespace {

TEST(Misread, AScalingAddedBesideTheParametersKeepsTheirTheta) {
  const Rope<double> rope = rope_of("qwen3", R"("rope_parameters": {"rope_type": "default", "rope_theta": 1000000},
      "rope_scaling": {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 32768})");
  EXPECT_EQ(rope.options().theta, 1e6);
  EXPECT_NEAR(rope.attention_factor(), 1 + 0.1 * std::log(4), 1e-15);
}

TEST(Misread, AScalingAddedBesideTheParametersKeepsTheirFractionAndSections) {
  const Rope<double> rope = rope_of("qwen3_5_text", R"("head_dim": 16, "rope_scaling": {"type": "linear", "factor": 2},
      "rope_parameters": {"partial_rotary_factor": 0.5, "mrope_section": [3, 1, 0]})",
                                    3);
  EXPECT_EQ(rope.options().pair_axes, (std::vector<Index>{0, 1, 0, 0}));
}

TEST(Misread, NomicsOwnKeys) {
  const std::string keys =
      R"("n_embd": 256, "n_head": 4, "n_layer": 3, "rotary_emb_base": 10000, "rotary_emb_fraction": 0.5)";
  EXPECT_EQ(config_of("nomic_bert", keys).layers(), 3);
  EXPECT_EQ(layer_of("nomic_bert", keys).heads, 4);
  const Rope<double> rope = rope_of("nomic_bert", keys);
  EXPECT_EQ(rope.frequencies().size(), 16U);
  EXPECT_EQ(rope.options().theta, 1e4);
  EXPECT_EQ(rope.options().layout, PairLayout::half_split);
  EXPECT_EQ(rope_of("nomic_bert", keys + R"(, "rotary_emb_interleaved": true)").options().layout,
            PairLayout::interleaved);
  const Rope<double> dynamic = rope_of("nomic_bert", keys + R"(, "rotary_scaling_factor": 2, "n_positions": 8192)");
  EXPECT_EQ(dynamic.at_length(2048).frequencies(), rope.frequencies());
  EXPECT_NEAR(rope.frequencies().back() / dynamic.at_length(4096).frequencies().back(), 3, 1e-12);
}

TEST(Misread, MosaicBertHasAlibi) {
  const hf::Layer<double> layer = layer_of("bert", R"("hidden_size": 64, "num_attention_heads": 2,
      "alibi_starting_size": 512, "position_embedding_type": "absolute")");
  EXPECT_EQ(held<Alibi<double>>(layer).slopes(), (std::vector{0x1p-4, 0x1p-8}));
  EXPECT_FALSE(layer.attention_options().causal);
}

TEST(Misread, DualChunksAreUnhandled) {
  const hf::Layer<double> layer = layer_of("qwen2", R"("dual_chunk_attention_config": {"chunk_size": 262144})");
  POSENC_EXPECT_ERROR(layer.attention_options(), "dual_chunk_attention_config");
  EXPECT_TRUE(layer_of("qwen2", R"("dual_chunk_attention_config": null)").unhandled.empty());
}

TEST(Misread, MptsKindOfAttentionAndWindow) {
  const auto mpt = [](const std::string& keys) {
    return layer_of("mpt", R"("n_heads": 4, "attn_config": {)" + keys + "}");
  };
  const hf::Layer<double> layer = mpt(R"("attn_type": "multiquery_attention", "sliding_window_size": 100)");
  EXPECT_EQ(layer.kv_heads, 1);
  EXPECT_EQ(layer.window, 101);  // the distance may equal the size
  EXPECT_EQ(mpt(R"("attn_type": "grouped_query_attention", "kv_n_heads": 2)").kv_heads, 2);
  EXPECT_EQ(mpt(R"("sliding_window_size": -1)").window, std::nullopt);
  POSENC_EXPECT_ERROR(mpt(R"("rope": true)").attention_options(), "attn_config.rope");
  POSENC_EXPECT_ERROR(mpt(R"("prefix_lm": true)").attention_options(), "prompt");
}

TEST(Misread, ModernBertsSlidingWindowIsOneSide) {
  EXPECT_EQ(layer_of("modernbert", R"("sliding_window": 256)", 1).window, 257);
  EXPECT_EQ(layer_of("modernbert", R"("sliding_window": 256, "local_attention": 128)", 1).window, 257);
  EXPECT_EQ(layer_of("modernbert-decoder", R"("sliding_window": 256)", 1).window, 256);
}

TEST(Misread, NeoxReadsLlamasKeys) {
  const RopeOptions options = rope_of("gpt_neox", R"("rope_theta": 50000, "partial_rotary_factor": 1)").options();
  EXPECT_EQ(options.theta, 5e4);
  EXPECT_EQ(options.rotary_dim, 96);
}

TEST(Misread, ZambasLongContext) {
  EXPECT_EQ(layer_of("zamba2", R"("use_long_context": true, "max_position_embeddings": 4096)", 6).trained_length,
            16384);
  EXPECT_EQ(layer_of("zamba2", R"("use_long_context": false)", 6).trained_length, 4096);
}

hf::Config borrowing(const std::string& type, const std::string& members) {
  return hf::Config::parse(R"({"model_type": "novel", "hidden_size": 512, "num_attention_heads": 4, )" + members + "}",
                           {.treat_as = type});
}

TEST(Misread, ABorrowedTypeRefusesWhatItsRulesLack) {
  const std::string sizes = R"("num_layers": 3, "num_key_value_heads": 2, )";
  POSENC_EXPECT_ERROR(borrowing("glm", sizes + R"("rope_ratio": 500)"), "rope_ratio", "treat_as");
  POSENC_EXPECT_ERROR(borrowing("qwen2", sizes + R"("use_logn_attn": true)"), "use_logn_attn");
  POSENC_EXPECT_ERROR(borrowing("minimax", sizes + R"("rotary_dim": 64)"), "rotary_dim");
  POSENC_EXPECT_ERROR(borrowing("minimax", sizes + R"("attn_type_list": [0, 0, 1])"), "attn_type_list");
  POSENC_EXPECT_ERROR(borrowing("llama", sizes + R"("block_configs": [{"attention": {"no_op": true}}])"),
                      "block_configs");
  POSENC_EXPECT_ERROR(
      borrowing("roberta", R"("n_layer": 3, "max_position_embeddings": 514, "relative_attention_num_buckets": 32)"),
      "relative_attention_num_buckets");
  EXPECT_EQ(borrowing("jamba", sizes + R"("rope_theta": 1e4, "attn_layer_offset": 0)").notes().size(), 1U);
  EXPECT_EQ(borrowing("glm", sizes + R"("rope_ratio": 1, "rotary_dim": 64)").layers(), 3);
}

TEST(Misread, ABorrowedTypeLendsNoSize) {
  POSENC_EXPECT_ERROR(borrowing("llama", R"("head_dim": 8)"), "num_hidden_layers", "missing");
  POSENC_EXPECT_ERROR(borrowing("mistral", R"("n_layer": 1, "num_attention_heads": 16)"), "num_key_value_heads");
  POSENC_EXPECT_ERROR(borrowing("gemma", R"("n_layer": 1, "n_kv_heads": 1)"), "head_dim", "treat_as");
  POSENC_EXPECT_ERROR(borrowing("deepseek_v3", R"("n_layer": 1)"), "qk_nope_head_dim");
  POSENC_EXPECT_ERROR(borrowing("nemotron_h", R"("n_kv_heads": 1)"), "hybrid_override_pattern");
  POSENC_EXPECT_ERROR(borrowing("gpt2", R"("n_layer": 1)"), "max_position_embeddings");
  EXPECT_EQ(borrowing("llama", R"("n_layer": 1)").layer(0).trained_length, std::nullopt);
  EXPECT_EQ(borrowing("qwen3", R"("n_layer": 1, "n_kv_heads": 2)").layer(0).head_dim, 512 / 4);
}

}  // namespace
}  // namespace posenc::test::configs
