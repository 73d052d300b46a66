#include <gtest/gtest.h>

#include <cmath>
#include <filesystem>
#include <fstream>
#include <limits>
#include <posenc/detail/config/json_text.hpp>
#include <random>
#include <string>
#include <string_view>

#include "support/expect_error.hpp"

namespace posenc::test {
namespace {

nlohmann::json as_nlohmann(detail::JsonValue value) {
  if (value.kind() == detail::JsonKind::string) return value.text();
  if (!value.is_container()) return value.scalar();
  nlohmann::json all(value.kind());
  for (std::size_t index = 0; index < value.length(); ++index) {
    if (all.is_array()) {
      all.push_back(as_nlohmann(value.item(index)));
    } else {
      all[std::string(value.key(index))] = as_nlohmann(value.member(value.key(index)).value());
    }
  }
  return all;
}

nlohmann::json tree_of_text(std::string_view text) {
  const detail::JsonTree tree = detail::parse_config_text(detail::Check("parse"), text);
  return as_nlohmann(detail::JsonValue(tree));
}

std::string text_of_file(const std::filesystem::path& path) {
  return detail::read_config_file(detail::Check("load"), path);
}

TEST(JsonText, StandardJsonGivesTheTreeThatNlohmannGives) {
  const std::string text = R"({"a": [1, -2, 3.5, 1e6, 18446744073709551615, [], [[null], {"b": {}}], true], "c": null,
                               "d": {"e": {"f": false}, "g": "\u00e9\n"}, "": 0, "h": [1], "h": {"i": 2}})";
  EXPECT_EQ(tree_of_text(text).dump(), nlohmann::json::parse(text).dump());
}

TEST(JsonText, ByteOrderMarkAndCrlfChangeNothing) {
  EXPECT_EQ(tree_of_text("\xEF\xBB\xBF{\r\n\t\"a\": 1\r\n}\r\n").dump(), R"({"a":1})");
}

TEST(JsonText, PythonsBareWordsAreFloatsAndNullStaysNull) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  const auto tree = tree_of_text(R"({"z": null, "y": [0.0,Infinity,null,-Infinity], "x": {"w":NaN}, "v": null})");
  EXPECT_EQ(tree.at("y"), nlohmann::json({0.0, infinity, nullptr, -infinity}));
  EXPECT_TRUE(std::isnan(tree.at("x").at("w").get<double>()));
  EXPECT_TRUE(tree.at("z").is_null());
  EXPECT_TRUE(tree.at("v").is_null());
}

TEST(JsonText, WordsInsideStringsAreLeftAlone) {
  const auto tree = tree_of_text(R"({"NaN": "null \" -Infinity", "folder": "C:\\", "limit": Infinity})");
  EXPECT_EQ(tree.at("NaN"), "null \" -Infinity");
  EXPECT_EQ(tree.at("folder"), "C:\\");
  EXPECT_EQ(tree.at("limit"), std::numeric_limits<double>::infinity());
}

TEST(JsonText, BrokenJsonIsAnErrorWithItsLine) {
  for (const std::string value : {"1,}", "1 2", "'x'", "True", "nan", "-NaN", "NaNs", "1Infinity", "1e999", "0x10",
                                  "\"open", "\"\xFF\"", "1 // why", "[1}", "1} {"}) {
    SCOPED_TRACE(value);
    POSENC_EXPECT_ERROR(tree_of_text("{\r\n\"a\": [NaN, -Infinity],\r\n\"b\": " + value + "\n\n}"), "posenc::parse",
                        "valid JSON", "line 3:");
  }
  POSENC_EXPECT_ERROR(tree_of_text(""), "line 1: unexpected end of input");
  POSENC_EXPECT_ERROR(tree_of_text("{\n\"a\": \"cut at \\"), "line 2:");
}

TEST(JsonText, TheErrorQuotesALittleOfTheLine) {
  POSENC_EXPECT_ERROR(tree_of_text("{\r\n  \"a\": True,\r\n  \"b\": 1}"), "near `\"a\": True,`");
  POSENC_EXPECT_ERROR(tree_of_text("{\"" + std::string(1000, 'x') + "\xFF" + std::string(1000, 'y')),
                      "near `xxxxxxxxxxxxxxxxxxxxxxxx?yyyyyyyyyyyyyyyyyyyyyyy`");
}

TEST(JsonText, TheErrorPointsIntoTheTextAsItWasWritten) {
  POSENC_EXPECT_ERROR(tree_of_text("{\"a\": -Infinity," + std::string(1000, '\n') + "\"b\":   [NaN,  x]}"),
                      "line 1001:", "near `\"b\":   [NaN,  x]}`");
}

TEST(JsonText, ZeroBytesAreRefused) {
  using std::string_view_literals::operator""sv;
  POSENC_EXPECT_ERROR(tree_of_text("\xFF\xFE{\0}\0"sv), "UTF-8", "line 1");
  POSENC_EXPECT_ERROR(tree_of_text("{}\n\0 more"sv), "zero byte", "line 2");
}

TEST(JsonText, OnlyAnObjectIsAConfig) {
  POSENC_EXPECT_ERROR(tree_of_text("[{}]"), "JSON object", "array");
  POSENC_EXPECT_ERROR(tree_of_text("null"), "JSON object", "null");
  POSENC_EXPECT_ERROR(tree_of_text("NaN"), "JSON object", "number");
}

TEST(JsonText, NestingIsLimited) {
  const auto nested = [](std::size_t depth) {
    return "{\"a\":" + std::string(depth - 1, '[') + std::string(depth - 1, ']') + "}";
  };
  EXPECT_TRUE(tree_of_text(nested(64)).contains("a"));
  POSENC_EXPECT_ERROR(tree_of_text(nested(65)), "nest at most 64");
  POSENC_EXPECT_ERROR(tree_of_text(nested(100'000)), "nest at most 64");
}

TEST(JsonText, SizeIsLimited) {
  POSENC_EXPECT_ERROR(tree_of_text("{}" + std::string(32 << 20, ' ')), "at most 32 MiB", "33554434 bytes");
  std::string zeros = "{\"a\":[0";
  for (int i = 0; i < 2'000'000; ++i) zeros += ",0";
  POSENC_EXPECT_ERROR(tree_of_text(zeros + "]}"), "at most 2000000 values");
}

TEST(JsonText, ALabelMapOfMegabytesIsRead) {
  std::string text = R"({"id2label": {"none": null)";
  for (int i = 0; i < 30'000; ++i) text += ",\n\"" + std::to_string(i) + "\": \"" + std::string(100, 'x') + '"';
  EXPECT_EQ(tree_of_text(text + "}}").at("id2label").size(), 30'001U);
}

class ConfigFileText : public testing::Test {
 protected:
  ConfigFileText() { std::filesystem::create_directory(folder); }
  ~ConfigFileText() override { std::filesystem::remove_all(folder); }

  const std::filesystem::path folder =
      std::filesystem::temp_directory_path() / ("posenc model " + std::to_string(std::random_device()()));
  const std::filesystem::path file = folder / "config.json";
};

TEST_F(ConfigFileText, AFileOrItsFolderGivesTheBytes) {
  for (const std::size_t size : {0U, 4095U, 4096U, 10'000U}) {
    const std::string bytes(size, '\r');
    std::ofstream(file, std::ios::binary) << bytes;
    EXPECT_EQ(text_of_file(file), bytes);
    EXPECT_EQ(text_of_file(folder), bytes);
  }
}

TEST_F(ConfigFileText, WhatCannotBeReadIsNamed) {
  const std::string name = file.string();
  POSENC_EXPECT_ERROR(text_of_file(file), "posenc::load", "cannot read", name.c_str(), "No such file");
  POSENC_EXPECT_ERROR(text_of_file(folder), "cannot read", name.c_str(), "No such file");
  std::filesystem::create_directory(file);
  POSENC_EXPECT_ERROR(text_of_file(folder), name.c_str(), "directory");
}

TEST_F(ConfigFileText, AFileOfWeightsIsRefusedBySize) {
  const std::filesystem::path weights = folder / "model.safetensors";
  std::ofstream(weights) << "x";
  std::filesystem::resize_file(weights, 33 << 20);
  POSENC_EXPECT_ERROR(text_of_file(weights), "at most 32 MiB", "model.safetensors");
}

}  // namespace
}  // namespace posenc::test
