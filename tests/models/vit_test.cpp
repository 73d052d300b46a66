// The example's ViT on tiny seeded checkpoints, and on damaged copies of them.
#include <algorithm>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "damage.hpp"
#include "vit_answers.hpp"

namespace posenc::test {
namespace {

using examples::load_vit;

examples::Image stored_rings() {
  std::ifstream file(vits_folder / "rings.ppm", std::ios::binary);
  return examples::read_ppm(file);
}

class TinyVit : public testing::TestWithParam<std::string> {
 protected:
  const examples::Vit vit_ = load_vit(vits_folder / GetParam());
  const std::vector<VitAnswer> answers_ = read_vit_answers(vits_folder / GetParam() / "answers.json");
  const examples::Image image_ = stored_rings();
};

TEST_P(TinyVit, AgreesWithTransformersAtEachSize) {
  ASSERT_EQ(answers_.size(), 5);
  for (const VitAnswer& answer : answers_) {
    for (const int threads : {1, 3}) answer.expect_from(vit_, image_, threads);
  }
}

TEST_P(TinyVit, DisagreesWithATableThatIsResizedInAnotherWay) {
  const std::vector<ResizeOptions> wrong = {
      {.method = Interpolation::bilinear}, {.align_corners = true}, {.antialias = true}};
  const VitAnswer& larger = answers_.at(1);
  for (const ResizeOptions& options : wrong) {
    EXPECT_GT(larger.error(vit_, image_, 1, options), 10 * larger.tolerance(vit_));
  }
}

INSTANTIATE_TEST_SUITE_P(, TinyVit, testing::Values("vit", "vit_varied"), [](const auto& test) { return test.param; });

TEST(VitLabels, AreNamedByTheConfigOrElseNumbered) {
  EXPECT_EQ(load_vit(vits_folder / "vit").labels.at(10), "shape 10");
  EXPECT_EQ(load_vit(vits_folder / "vit_varied").labels, (std::vector<std::string>{"LABEL_0", "LABEL_1"}));
}

TEST(VitSize, MustHoldAPatchAndNotTooMany) {
  const examples::Vit vit = load_vit(vits_folder / "vit");
  vit.check_size({515, 515});
  EXPECT_TRUE(raises([&] { vit.check_size({516, 512}); }, "1 to 16384 whole patches of 4x4 pixels, got 516x512"));
  EXPECT_TRUE(raises([&] { vit.check_size({3, 16}); }, "got 3x16"));
  Eigen::ThreadPool pool(1);
  EXPECT_TRUE(raises([&] { vit.logits(examples::Pixels(3, 16, 3), pool); }, "got 16x3"));
}

TEST(PpmImage, IsTheOneThatTheRealModelsTestDraws) {
  const examples::Image stored = stored_rings(), drawn = drawn_rings({.width = 23, .height = 17});
  EXPECT_TRUE(std::equal(stored.data(), stored.data() + stored.size(), drawn.data(), drawn.data() + drawn.size()));
}

TEST(PpmImage, IsRefusedIfItIsAnythingElse) {
  const auto read = [](const std::string& bytes) {
    std::istringstream in(bytes);
    return examples::read_ppm(in);
  };
  EXPECT_EQ(static_cast<float>(read("P6 1 1 255\n\n \xff")(0, 0, 0)), '\n');
  for (const char* bytes : {"", "\x89PNG", "P5 1 1 255\na", "P6 1 1 65535\naabbcc", "P6 one"}) {
    EXPECT_TRUE(raises([&] { read(bytes); }, "must be a binary PPM"));
  }
  for (const char* bytes : {"P6 0 1 255\n", "P6 1 -1 255\n", "P6 65536 1 255\n", "P6 60000 60000 255\n"}) {
    EXPECT_TRUE(raises([&] { read(bytes); }, "sides from 1 to 65535"));
  }
  EXPECT_TRUE(raises([&] { read("P6 1 2 255\nabcde"); }, "truncated"));
}

class DamagedVit : public CheckpointCopy {
 protected:
  void SetUp() override { start_from(vits_folder / "vit"); }

  testing::AssertionResult is_refused(const std::string& words) const {
    return raises([&] { load_vit(folder_); }, words);
  }

  const std::string processor_ = "preprocessor_config.json";
};

TEST_F(DamagedVit, AConfigThatDoesNotFitTheWeights) {
  set("image_size", 20);
  EXPECT_TRUE(is_refused("position_embeddings' has the shape [1,17,24], but config.json needs [1,26,24]"));
  set("num_hidden_layers", 1);
  EXPECT_TRUE(is_refused("more layers than config.json's 1"));
  set("id2label", {{"0", "cat"}});
  EXPECT_TRUE(is_refused("classifier.weight' has the shape [11,24], but config.json needs [1,24]"));
}

TEST_F(DamagedVit, AModelThatCannotBeRun) {
  set("model_type", "dinov2");
  EXPECT_TRUE(is_refused("model_type must be vit, got dinov2"));
  set("hidden_act", "gelu_new");
  EXPECT_TRUE(is_refused("hidden_act must be gelu, got gelu_new"));
  set("patch_size", 17);
  EXPECT_TRUE(is_refused("image_size must be at least its patch_size"));
  set("num_attention_heads", 25);
  EXPECT_TRUE(is_refused("hidden_size must be at least its num_attention_heads"));
  set("id2label", {{"0", 1}});
  EXPECT_TRUE(is_refused("id2label must hold strings, got 1"));
  std::filesystem::remove(weights_);
  std::filesystem::copy(vits_folder / "../decoders/gpt2/model.safetensors", weights_);
  EXPECT_TRUE(is_refused("no classifier"));
}

TEST_F(DamagedVit, AProcessorThatCannotBeFollowed) {
  set("resample", 1, processor_);
  EXPECT_TRUE(is_refused("resample must be 2 (bilinear) or 3 (bicubic)"));
  set("do_center_crop", true, processor_);
  EXPECT_TRUE(is_refused("do_center_crop must be false"));
  set("image_mean", {1, 2}, processor_);
  EXPECT_TRUE(is_refused("image_mean must be a number or a list of 3 numbers"));
  set("image_mean", {1, 2, "3"}, processor_);
  EXPECT_TRUE(is_refused("image_mean must be a number or a list of 3 numbers"));
  set("image_std", 0, processor_);
  EXPECT_TRUE(is_refused("image_std must be positive"));
  std::filesystem::remove(folder_ / processor_);
  EXPECT_TRUE(is_refused("cannot open preprocessor_config.json"));
}

TEST_F(DamagedVit, AProcessorThatLeavesOutAStep) {
  const examples::Image image = stored_rings();
  const auto first_value = [&] { return load_vit(folder_).preprocessor(image, {23, 17})(0, 0, 0); };
  const auto level = static_cast<float>(image(0, 0, 0));
  set("do_normalize", false, processor_);
  EXPECT_FLOAT_EQ(first_value(), level / 255);
  set("do_rescale", false, processor_);
  EXPECT_FLOAT_EQ(first_value(), 2 * level - 1);
}

TEST_F(DamagedVit, WeightsThatGiveNoNumbers) {
  set("layer_norm_eps", -100);
  const examples::Vit vit = load_vit(folder_);
  Eigen::ThreadPool pool(1);
  EXPECT_TRUE(raises([&] { vit.logits(vit.preprocessor(stored_rings(), {8, 8}), pool); }, "not finite"));
}

}  // namespace
}  // namespace posenc::test
