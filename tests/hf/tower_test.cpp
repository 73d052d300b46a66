// Which part of a config is read, and published vision models by the shapes of their checkpoints.
#include <string>

#include <gtest/gtest.h>

#include "layers.hpp"

namespace posenc::test::configs {
namespace {

const std::string llava_1_5 = R"({"model_type": "llava", "text_config": {"model_type": "llama"},
  "vision_config": {"model_type": "clip_vision_model", "hidden_size": 1024, "image_size": 336, "patch_size": 14,
                    "num_attention_heads": 16, "num_hidden_layers": 24}})";

std::string error_of_reading(const std::string& text, const hf::ConfigOptions& options) {
  try {
    hf::Config::parse(text, options);
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

void expect_error_with(const std::string& words, const std::string& text, const hf::ConfigOptions& options = {}) {
  EXPECT_PRED_FORMAT2(testing::IsSubstring, words, error_of_reading(text, options));
}

Index table_rows(const hf::Config& config) {
  const LearnableOptions table = held<Learnable<double>>(config.layer<double>(0)).options();
  return table.offset + table.max_length;
}

TEST(Tower, IsReadInPlaceOfTheLanguageModel) {
  const hf::Config text = hf::Config::parse(llava_1_5), vision = hf::Config::parse(llava_1_5, {.tower = "vision"});
  EXPECT_EQ(text.stacks(), std::vector<hf::Stack>{hf::Stack::decoder});
  EXPECT_EQ(text.layers(), 32);
  EXPECT_EQ(vision.stacks(), std::vector<hf::Stack>{hf::Stack::encoder});
  EXPECT_EQ(vision.model_type(), "llava");
  EXPECT_EQ(vision.layers(), 24);
  EXPECT_EQ(table_rows(vision), 577);
}

TEST(Tower, MayBeLeftOutForAModelThatIsOnlyThat) {
  const std::string vit = R"({"model_type": "vit"})";
  EXPECT_EQ(table_rows(hf::Config::parse(vit)), 197);
  EXPECT_EQ(table_rows(hf::Config::parse(vit, {.tower = "vision"})), 197);
  expect_error_with(R"(tower must be one that posenc reads in vit, got "audio")", vit, {.tower = "audio"});
}

TEST(Tower, IsFoundInsideAModelThatHoldsAnother) {
  const std::string colqwen = R"({"model_type": "colqwen2", "vlm_config": {"model_type": "qwen2_vl"}})";
  EXPECT_EQ(hf::Config::parse(colqwen).layer(0).head_dim, 128);
  EXPECT_EQ(hf::Config::parse(colqwen, {.tower = "vision"}).layer(0).head_dim, 80);
  expect_error_with("vlm_config.model_type must", R"({"model_type": "colqwen2"})");
}

TEST(Tower, ThatIsMissingOrOfAnotherKindIsAnError) {
  expect_error_with(R"(tower must be vision, audio or empty, got "text")", llava_1_5, {.tower = "text"});
  expect_error_with("reads in llava", llava_1_5, {.tower = "audio"});
  expect_error_with("reads in llama", R"({"model_type": "llama"})", {.tower = "vision"});
  expect_error_with("vision_config must describe the vision model", R"({"model_type": "llava"})", {.tower = "vision"});
  expect_error_with("vision_config.model_type must be a vision model",
                    R"({"model_type": "llava", "vision_config": {"model_type": "bert"}})", {.tower = "vision"});
  expect_error_with("text_config.model_type must be a language model",
                    R"({"model_type": "llava", "text_config": {"model_type": "vit"}})");
  expect_error_with("text_config.model_type must be a language model",
                    R"({"model_type": "llava", "text_config": {"model_type": "colpali"}})");
}

TEST(Tower, OfAnUnknownTypeIsReadByTreatAsWithItsOwnSizes) {
  const std::string sizes = R"({"model_type": "mine", "text_config": {"hidden_size": 8},
    "vision_config": {"hidden_size": 64, "num_attention_heads": 4, "num_hidden_layers": 2, "image_size": 32)";
  const hf::ConfigOptions options{.treat_as = "siglip_vision_model", .tower = "vision"};
  EXPECT_EQ(table_rows(hf::Config::parse(sizes + R"(, "patch_size": 8}})", options)), 16);
  expect_error_with("vision_config.patch_size must be given", sizes + "}}", options);
}

TEST(JoinedModels, NeedAnEncoderAndADecoder) {
  const std::string start = R"({"model_type": "encoder-decoder", "encoder": {"model_type": "bert"}, "decoder": )";
  EXPECT_TRUE(hf::Config::parse(start + R"({"model_type": "gpt2"}})").layer(0, hf::Stack::decoder).causal);
  expect_error_with("decoder.model_type must be, with the keys", start + R"({"model_type": "bert"}})");
  expect_error_with("decoder.model_type must be a model that holds no other", start + R"({"model_type": "llava"}})");
  expect_error_with("decoder.model_type must be a string", start + "null}");
}

TEST(VisionModels, HaveTheTablesOfTheirCheckpoints) {
  EXPECT_EQ(table_rows(config_of("deit")), 198);
  EXPECT_EQ(table_rows(config_of("dinov2", R"("image_size": 518)")), 1370);
  EXPECT_EQ(table_rows(config_of("audio-spectrogram-transformer")), 1214);
  const hf::Config swin_tiny = config_of("swin");
  EXPECT_EQ(swin_tiny.layers(), 12);
  EXPECT_EQ(swin_tiny.layer(10).encoding.weights().extent(0), 169);
  EXPECT_EQ(swin_tiny.layer(10).heads, 24);
  EXPECT_EQ(swin_tiny.layer(10).unhandled.size(), 0U);
  EXPECT_EQ(swin_tiny.layer(11).unhandled.size(), 1U);
}

TEST(VisionModels, RefuseSizesThatMakeNoTable) {
  expect_error_with("image_size must hold at least one patch", R"({"model_type": "vit", "image_size": 8})");
  expect_error_with("image_size must give a table", R"({"model_type": "vit", "image_size": 65536, "patch_size": 1})");
  expect_error_with("window_size must keep a table", R"({"model_type": "swin", "window_size": 65536})");
  expect_error_with("is_hybrid must be false", R"({"model_type": "dpt", "is_hybrid": true})");
}

}  // namespace
}  // namespace posenc::test::configs
