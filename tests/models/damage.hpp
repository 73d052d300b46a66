// For the tests of what a model refuses.
#pragma once

#include <filesystem>
#include <fstream>
#include <functional>
#include <random>
#include <string>

#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

namespace posenc::test {

inline testing::AssertionResult raises(const std::function<void()>& action, const std::string& words) {
  try {
    action();
  } catch (const std::exception& error) {
    return testing::AssertionResult(std::string(error.what()).find(words) != std::string::npos) << error.what();
  }
  return testing::AssertionFailure() << "there was no error";
}

/// A copy of a tiny checkpoint, to be damaged.
class CheckpointCopy : public testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove_all(folder_); }

  void start_from(const std::filesystem::path& original) {
    original_ = original;
    std::filesystem::remove_all(folder_);
    std::filesystem::copy(original_, folder_);
  }

  /// Also undoes any earlier change to that file.
  void set(const std::string& key, const nlohmann::json& value, const std::string& file = "config.json") const {
    auto config = nlohmann::json::parse(std::ifstream(original_ / file));
    config[key] = value;
    std::ofstream(folder_ / file) << config;
  }

  std::filesystem::path original_;
  const std::filesystem::path folder_ =
      std::filesystem::temp_directory_path() / ("posenc_checkpoint_" + std::to_string(std::random_device()()));
  const std::filesystem::path weights_ = folder_ / "model.safetensors";
};

}  // namespace posenc::test
