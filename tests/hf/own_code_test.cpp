// The types that bring their own code, against the attention that this code ran. See tests/reference/own_code/.
#include <gtest/gtest.h>

#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "judge.hpp"
#include "layers.hpp"
#include "support/expect_error.hpp"

namespace posenc::test::configs {
namespace {

const std::filesystem::path own_code_folder = POSENC_SOURCE_DIR "/tests/reference/own_code/attention";

recorded::Model own_code_record(const std::string& name) {
  return recorded::Model(own_code_folder / (name + ".safetensors"));
}

TEST(OwnCode, EveryLayerMatchesItsScores) {
  const std::set<std::string> with_unhandled = {"qwen_short", "qwen_long"};
  std::set<std::string> types;
  for (const auto& file : std::filesystem::directory_iterator(own_code_folder)) {
    const std::string name = file.path().stem().string();
    if (with_unhandled.contains(name)) continue;
    SCOPED_TRACE(name);
    const recorded::Model model = own_code_record(name);
    const recorded::Verdict verdict = recorded::judge(model);
    EXPECT_EQ(verdict.faults, std::vector<std::string>());
    EXPECT_EQ(verdict.matches, model.config().layers());
    EXPECT_EQ(model.config().notes(), std::vector<std::string>());
    RecordProperty(name + "_error_in_tolerances", std::to_string(verdict.worst_error));
    types.insert(model.config().model_type());
  }
  for (const detail::OwnCodeType& row : detail::own_code_types) {
    EXPECT_TRUE(types.contains(std::string(row.type.name))) << row.type.name;
  }
}

TEST(OwnCode, WhatQwenLeavesUnhandledActsOnlyBeyondItsLength) {
  const recorded::Verdict within = recorded::judge(own_code_record("qwen_short"));
  EXPECT_EQ(within.refusals.size(), 2U);
  EXPECT_EQ(within.cautious, within.refusals);
  const recorded::Verdict beyond = recorded::judge(own_code_record("qwen_long"));
  EXPECT_EQ(beyond.refusals.size(), 2U);
  EXPECT_TRUE(beyond.cautious.empty());
}

TEST(OwnCode, ChatGlmsRatioDependsOnItsGeneration) {
  const std::string keys = R"("num_layers": 3, "rope_ratio": )";
  EXPECT_EQ(config_of("chatglm", keys + "500").layers(), 3);
  EXPECT_EQ(rope_of("chatglm", keys + "500").options().theta, 5e6);
  POSENC_EXPECT_ERROR(config_of("chatglm", keys + "16"), "rope_ratio", "_name_or_path");
  POSENC_EXPECT_ERROR(config_of("chatglm", keys + R"(50, "rope_theta": 5e5)"), "rope_ratio", "only key");
  POSENC_EXPECT_ERROR(config_of("chatglm", R"("position_encoding_2d": true)"), "first ChatGLM");
}

TEST(OwnCode, BaichuansWidthTellsItsScheme) {
  const auto has_alibi = [](const std::string& keys) {
    return layer_of("baichuan", keys).encoding.get_if<Alibi<double>>() != nullptr;
  };
  EXPECT_FALSE(has_alibi(R"("hidden_size": 4096, "model_max_length": 4096)"));
  EXPECT_TRUE(has_alibi(R"("hidden_size": 5120, "max_position_embeddings": 4096)"));
}

TEST(OwnCode, JinasThirdGenerationRotates) {
  const std::string keys = R"("position_embedding_type": "rotary", "rotary_emb_base": 20000)";
  EXPECT_EQ(rope_of("xlm-roberta", keys).frequencies(), Rope<double>({.head_dim = 64, .theta = 2e4}).frequencies());
  EXPECT_FALSE(layer_of("xlm-roberta", keys).causal);
  EXPECT_EQ(config_of("xlm-roberta", keys).layers(), 24);
  EXPECT_EQ(layer_of("xlm-roberta", keys).heads, 16);
  EXPECT_EQ(layer_of("xlm-roberta", keys).trained_length, 8194);
  POSENC_EXPECT_ERROR(config_of("xlm-roberta", keys + R"(, "rotary_emb_scale_base": 512)"), "xPos");
  for (const char* channels : {"0", "7", "66"}) {
    POSENC_EXPECT_ERROR(config_of("xlm-roberta", keys + R"(, "rotary_emb_dim": )" + channels), "rotary_emb_dim");
  }
}

TEST(OwnCode, WhatPosencLacksIsNamed) {
  POSENC_EXPECT_ERROR(config_of("new", R"("position_embedding_type": "absolute")"), "position_embedding_type");
  POSENC_EXPECT_ERROR(config_of("new", R"("rope_scaling": {"type": "ntk", "factor": 2, "mixed_b": 0.6})"), "mixed_b");
  POSENC_EXPECT_ERROR(config_of("nomic_bert", R"("rotary_emb_scale_base": 512)"), "xPos");
  POSENC_EXPECT_ERROR(config_of("nomic_bert", R"("rotary_head_dim": true)"), "rotary_head_dim");
  POSENC_EXPECT_ERROR(layer_of("new", R"("logn_attention_scale": true)").attention_options(), "logn_attention_scale");
  POSENC_EXPECT_ERROR(layer_of("minicpm", R"("sparse_config": {"topk": 64})").attention_options(), "sparse_config");
  POSENC_EXPECT_ERROR(layer_of("chatglm", R"("pre_seq_len": 128)").attention_options(), "128 learned keys");
}

}  // namespace
}  // namespace posenc::test::configs
