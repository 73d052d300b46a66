// What transformers answered for one ViT at several sizes, and how far the example's is from it.
#pragma once

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include "examples/vision_model/load_vit.hpp"
#include "rounding.hpp"

namespace posenc::test {

inline const std::filesystem::path vits_folder = POSENC_SOURCE_DIR "/tests/reference/vits";

/// The image of make_vits.py.
inline examples::Image drawn_rings(examples::ImageSize size) {
  examples::Image image(size.height, size.width, 3);
  for (Index i = 0; i < image.size(); ++i) {
    const Index u = 256 * (i / 3 % size.width) / size.width, v = 256 * (i / 3 / size.width) / size.height;
    const Index ring = ((u - 128) * (u - 128) + (v - 100) * (v - 100)) / (16 + 8 * (i % 3));
    image.data()[i] = Eigen::half((ring + 64 * ((u / 32 + v / 32) % 2)) % 256);
  }
  return image;
}

struct VitAnswer {
  examples::ImageSize size;
  examples::Row logits;

  /// At most 1e-3, as for the decoders.
  float tolerance(const examples::Vit& vit) const {
    const Index tokens = 1 + (size.width / vit.patch_size) * (size.height / vit.patch_size);
    const float share = rounding_share(vit.blocks, vit.head_dim, tokens, {&vit.patch_embedding, &vit.classifier});
    return std::min(share * logits.cwiseAbs().maxCoeff(), 1e-3F);
  }

  float error(const examples::Vit& vit, const examples::Image& image, int threads = 1,
              const ResizeOptions& options = {}) const {
    Eigen::ThreadPool pool(threads);
    return (vit.logits(vit.preprocessor(image, size), pool, options) - logits).cwiseAbs().maxCoeff();
  }

  void expect_from(const examples::Vit& vit, const examples::Image& image, int threads) const {
    ASSERT_EQ(std::ssize(vit.labels), logits.size());
    const std::string name = std::to_string(size.width) + "x" + std::to_string(size.height);
    const float largest = error(vit, image, threads);
    EXPECT_LE(largest, tolerance(vit)) << "at " << name << ", on " << threads << " threads";
    testing::Test::RecordProperty("error_at_" + name, testing::PrintToString(largest));
    testing::Test::RecordProperty("tolerance_at_" + name, testing::PrintToString(tolerance(vit)));
  }
};

/// The first is at the model's own size.
inline std::vector<VitAnswer> read_vit_answers(const std::filesystem::path& path) {
  const auto file = nlohmann::json::parse(std::ifstream(path));
  std::vector<VitAnswer> answers;
  for (const nlohmann::json& run : file.at("runs")) {
    const auto logits = run.at("logits").get<std::vector<float>>();
    answers.push_back({{.width = run.at("width"), .height = run.at("height")},
                       examples::Row::Map(logits.data(), std::ssize(logits))});
  }
  return answers;
}

}  // namespace posenc::test
