// A model's config through posenc.h.
#include <filesystem>
#include <fstream>
#include <string>

#include "c/handles.hpp"

namespace posenc::test {
namespace {

using Config = std::unique_ptr<PosencConfig, decltype(&posenc_config_destroy)>;

class CConfig : public testing::Test {
 protected:
  void SetUp() override { std::filesystem::create_directories(folder_); }
  void TearDown() override { std::filesystem::remove_all(folder_); }

  std::string written(const char* name, const std::string& bytes) const {
    std::ofstream(folder_ / name, std::ios::binary) << bytes;
    return (folder_ / name).string();
  }

  Config loaded(const std::string& json, const PosencHfConfigOptions* options = nullptr) const {
    PosencConfig* config = nullptr;
    EXPECT_TRUE(succeeds(posenc_hf_config_load(written("config.json", json).c_str(), options, &config)));
    return {config, posenc_config_destroy};
  }

 private:
  std::filesystem::path folder_ =
      std::filesystem::path(testing::TempDir()) / ("posenc-c-" + std::to_string(std::random_device()()));
};

struct OwnedLayer : PosencLayer {
  OwnedLayer(const Config& config, std::int64_t index, std::int64_t stack = 0, std::int64_t type = 0)
      : PosencLayer(sized<PosencLayer>({.scalar = type})) {
    EXPECT_TRUE(succeeds(posenc_config_layer(config.get(), stack, index, this)));
  }
  OwnedLayer(const OwnedLayer&) = delete;
  ~OwnedLayer() { posenc_encoding_destroy(encoding); }
};

/// With the layer's own options, against the oracle's `problem`, whose tensors are made here.
void expect_attends_as(const PosencLayer& layer, const oracle::Formula& formula, oracle::Problem problem) {
  const oracle::Problem tensors = oracle::problem({1, layer.heads, 9, layer.head_dim}, layer.kv_heads, 9);
  problem.q = tensors.q, problem.k = tensors.k, problem.v = tensors.v;
  Buffer<float> q(problem.q), k(problem.k), v(problem.v), out(problem.q.shape());
  auto options = sized<PosencAttentionOptions>();
  ASSERT_TRUE(succeeds(posenc_layer_attention_options(&layer, nullptr, &options)));
  ASSERT_TRUE(
      succeeds(posenc_attention(layer.encoding, Described(q), Described(k), Described(v), Described(out), &options)));
  const oracle::Solution solution = oracle::attention(formula, problem, epsilon<float>);
  EXPECT_TRUE(near(out.grid(), solution.exact.out, solution.tolerance.out));
}

constexpr const char* small_gemma2 = R"({"model_type": "gemma2", "hidden_size": 32, "num_hidden_layers": 3,
    "num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 8, "query_pre_attn_scalar": 4, "sliding_window": 3,
    "attn_logit_softcapping": 2, "rope_theta": 50, "max_position_embeddings": 99})";

TEST_F(CConfig, ALayerOfAConfigJsonAttendsAsTheOracle) {
  Config config = loaded(small_gemma2);
  const char* type = nullptr;
  const char* notes = "";
  std::int64_t stacks = 0, layers = 0;
  EXPECT_TRUE(succeeds(posenc_config_model_type(config.get(), &type)));
  EXPECT_TRUE(succeeds(posenc_config_notes(config.get(), &notes)));
  EXPECT_TRUE(succeeds(posenc_config_stacks(config.get(), &stacks)));
  EXPECT_TRUE(succeeds(posenc_config_layers(config.get(), 0, &layers)));
  EXPECT_STREQ(type, "gemma2");
  EXPECT_EQ(notes, nullptr);
  EXPECT_EQ(stacks, posenc_decoder);
  EXPECT_EQ(layers, 3);

  const OwnedLayer sliding(config, 0), global(config, 1, posenc_decoder, posenc_float64);
  config.reset();
  EXPECT_EQ((std::array{sliding.heads, sliding.kv_heads, sliding.head_dim, sliding.value_dim, sliding.keys_from,
                        sliding.trained_length}),
            (std::array<std::int64_t, 6>{4, 2, 8, 8, -1, 99}));
  const oracle::Formula rope = oracle::rope({oracle::frequencies(8, 50)});
  expect_attends_as(sliding, rope, {.causal = true, .window = 3, .scale = 0.5, .softcap = 2});
  expect_attends_as(global, rope, {.causal = true, .scale = 0.5, .softcap = 2});
  PosencTensor weights{};
  EXPECT_TRUE(succeeds(posenc_encoding_weights(global.encoding, &weights)));
  EXPECT_EQ(weights.type, posenc_float64);
}

TEST_F(CConfig, AModelWithTwoStacksNeedsOneNamed) {
  const Config t5 = loaded(R"({"model_type": "t5", "num_layers": 2, "num_decoder_layers": 5})");
  std::int64_t stacks = 0, layers = 0;
  EXPECT_TRUE(succeeds(posenc_config_stacks(t5.get(), &stacks)));
  EXPECT_EQ(stacks, posenc_encoder + posenc_decoder);
  EXPECT_TRUE(succeeds(posenc_config_layers(t5.get(), posenc_encoder, &layers)));
  EXPECT_TRUE(refuses(posenc_config_layers(t5.get(), 0, &layers), {"posenc_config_layers", "two stacks"}));
  EXPECT_TRUE(refuses(posenc_config_layers(t5.get(), stacks, &layers), {"posenc_encoder or posenc_decoder", "got 3"}));
  EXPECT_EQ(layers, 2);
  EXPECT_EQ(OwnedLayer(t5, 1, posenc_encoder).causal, 0);
  EXPECT_EQ(OwnedLayer(t5, 4, posenc_decoder).causal, 1);
}

TEST_F(CConfig, ALayerWithoutAttentionIsRefusedAndNothingIsWritten) {
  const Config jamba = loaded(R"({"model_type": "jamba"})");
  std::int64_t first = -1, fifth = -1;
  EXPECT_TRUE(succeeds(posenc_config_has_attention(jamba.get(), 0, 0, &first)));
  EXPECT_TRUE(succeeds(posenc_config_has_attention(jamba.get(), 0, 4, &fifth)));
  EXPECT_EQ(first, 0);
  EXPECT_EQ(fifth, 1);
  auto layer = sized<PosencLayer>();
  EXPECT_TRUE(refuses(posenc_config_layer(jamba.get(), 0, 0, &layer), {"layer 0 of jamba"}));
  EXPECT_TRUE(refuses(posenc_config_layer(jamba.get(), 0, 32, &layer), {"between 0 and 31"}));
  layer.struct_size -= 8;
  EXPECT_TRUE(refuses(posenc_config_layer(jamba.get(), 0, 4, &layer), {"struct_size of layer", "at least 144"}));
  EXPECT_EQ(layer.encoding, nullptr);
}

TEST_F(CConfig, OptionsAreRefusedWhileSomethingIsUnhandledOrSinksAreMissing) {
  auto options = sized<PosencAttentionOptions>({.keys_encoded = 1});
  OwnedLayer differential(loaded(R"({"model_type": "diffllama"})"), 0);
  EXPECT_TRUE(refuses(posenc_layer_attention_options(&differential, nullptr, &options), {"unhandled", "softmax"}));
  differential.unhandled = nullptr;
  EXPECT_TRUE(succeeds(posenc_layer_attention_options(&differential, nullptr, &options)));

  const OwnedLayer sinking(loaded(R"({"model_type": "gpt_oss"})"), 0);
  const std::vector<float> logits(64);
  const Described sinks(logits);
  EXPECT_TRUE(refuses(posenc_layer_attention_options(&sinking, nullptr, &options), {"sink_logits", "64 heads"}));
  EXPECT_TRUE(refuses(posenc_layer_attention_options(&differential, sinks, &options), {"the layer has none"}));
  EXPECT_TRUE(succeeds(posenc_layer_attention_options(&sinking, sinks, &options)));
  EXPECT_EQ(options.sink_logits, &sinks);
  EXPECT_EQ(options.window, 128);
  EXPECT_EQ(options.keys_encoded, 1);

  const auto unfilled = sized<PosencLayer>();
  EXPECT_TRUE(refuses(posenc_layer_attention_options(&unfilled, nullptr, &options), {"filled by posenc_config_layer"}));
}

TEST_F(CConfig, TakesATypeAndATowerAndGivesItsNotes) {
  const auto as_llama = sized<PosencHfConfigOptions>({.treat_as = "llama"});
  const Config own =
      loaded(R"({"model_type": "mine", "hidden_size": 8, "num_attention_heads": 2, "num_hidden_layers": 1,
      "auto_map": {"AutoModel": "mine.Model"}})",
             &as_llama);
  const char* notes = nullptr;
  EXPECT_TRUE(succeeds(posenc_config_notes(own.get(), &notes)));
  EXPECT_NE(std::string(notes == nullptr ? "" : notes).find("auto_map"), std::string::npos);

  const auto vision = sized<PosencHfConfigOptions>({.tower = "vision"});
  const Config clip = loaded(R"({"model_type": "clip", "vision_config": {"num_attention_heads": 6}})", &vision);
  EXPECT_EQ(OwnedLayer(clip, 0).heads, 6);
}

TEST_F(CConfig, ABadFileGivesNoHandle) {
  PosencConfig* config = nullptr;
  const std::string json = written("config.json", small_gemma2), cut = written("cut.json", "{\"model_type\"");
  EXPECT_TRUE(refuses(posenc_hf_config_load(cut.c_str(), nullptr, &config), {"posenc_hf_config_load: ", "JSON"}));
  EXPECT_TRUE(refuses(posenc_gguf_config_load(json.c_str(), &config), {"posenc_gguf_config_load: ", "GGUF"}));
  EXPECT_TRUE(refuses(posenc_gguf_config_load(nullptr, &config), {"path must not be null"}));
  EXPECT_TRUE(refuses(posenc_hf_config_load(json.c_str(), nullptr, nullptr), {"config must not be null"}));
  EXPECT_EQ(config, nullptr);
}

}  // namespace
}  // namespace posenc::test
