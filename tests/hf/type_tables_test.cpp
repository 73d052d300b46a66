// The tables of model types: that they are well formed, and that docs/model-types.md is what they give.
#include <filesystem>
#include <fstream>
#include <iterator>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include <gtest/gtest.h>

#include "describe.hpp"

namespace posenc::test::type_tables {
namespace {

using namespace detail;

std::string quoted_name(std::string_view name) { return "`" + std::string(name) + "`"; }

template <class Items>
std::string listed(const Items& items) {
  std::string all;
  for (const auto& item : items) all.append(all.empty() ? "" : ", ").append(item);
  return all;
}

/// The least that each type needs whose defaults alone are no model.
const std::map<std::string_view, std::string_view> needed = {
    {"cohere_compass_text", R"("rope_parameters": {"full_attention": {"rope_type": "default", "rope_theta": 1e4}})"},
    {"esm", R"("pad_token_id": 1)"},
    {"glm4_moe", R"("head_dim": 128)"},
    {"glm4v_moe_text", R"("head_dim": 128)"},
    {"glm4v_text", R"("head_dim": 64)"},
    {"glm_image_text", R"("head_dim": 64)"},
    {"qwen3_omni_moe_text", R"("head_dim": 128)"},
    {"t5gemma2", R"("encoder": {"text_config": {"sliding_window": 5}})"},
};

/// A row of the page for each label, with the names of its types.
class Groups {
 public:
  void add(const std::string& label, const std::string& name) { names_[label].insert(name); }

  /// By the encodings of the type's default layers.
  void add_read(const std::string& kind, std::string_view type) {
    nlohmann::json bare = object_of(needed.contains(type) ? needed.at(type) : "");
    bare["model_type"] = type;
    std::set<std::string> encodings;
    bool unhandled = false;
    described::for_each_layer(hf::Config::parse(bare.dump()), [&](const hf::Layer<float>& layer, Index) {
      const std::string name = described::encoding_of(layer.encoding).front();
      encodings.insert(name == "Rope" && layer.encoding.limits().axes > 1 ? "Rope on several axes" : name);
      unhandled = unhandled || !layer.unhandled.empty();
    });
    add(kind + " | " + (encodings.empty() ? "no attention" : listed(encodings)),
        quoted_name(type) + (unhandled ? "†" : ""));
  }

  std::string rows() const {
    std::string text;
    for (const auto& [label, names] : names_) text += "| " + label + " | " + listed(names) + " |\n";
    return text;
  }

 private:
  std::map<std::string, std::set<std::string>> names_;
};

std::string generated_table() {
  Groups read, inside, refused;
  for (const ModelType& row : model_types) read.add_read("sequences", row.name);
  for (const ModelType& row : vision_types) read.add_read("vision", row.name);
  for (const ModelType& row : audio_types) read.add_read("audio", row.name);
  for (const OwnCodeType& row : own_code_types) {
    if (brings_own_code(row.type.name)) read.add_read("with its own code", row.type.name);
  }
  for (const Wrapper& row : wrappers) inside.add("multimodal | as its `text_config`", quoted_name(row.name));
  for (const Tower& row : vision_towers)
    inside.add("with `tower` vision | as its `vision_config`", quoted_name(row.name));
  for (const Tower& row : audio_towers) inside.add("with `tower` audio | as its `audio_config`", quoted_name(row.name));
  for (const Holder& row : holders)
    inside.add("around one model | as its " + quoted_name(row.section), quoted_name(row.name));
  for (const auto name : joined_types) inside.add("two models | as its `encoder` and its `decoder`", quoted_name(name));
  for (const RefusedTypes& row : refused_types) {
    for (const auto name : words_in(row.names)) refused.add("refused | " + std::string(row.reason), quoted_name(name));
  }
  return "| kind | positions | types |\n|---|---|---|\n" + read.rows() + inside.rows() + refused.rows();
}

TEST(TypeTables, AreWhatTheManualLists) {
  std::ifstream file(POSENC_SOURCE_DIR "/docs/model-types.md");
  const std::string page(std::istreambuf_iterator<char>(file), {});
  const std::string expected = page.substr(0, page.find("| kind | positions |")) + generated_table();
  if (page == expected) return;
  const std::filesystem::path fresh = std::filesystem::path(testing::TempDir()) / "model-types.md";
  std::ofstream(fresh) << expected;
  FAIL() << "docs/model-types.md is out of date: replace it with " << fresh;
}

TEST(TypeTables, HaveDefaultsInValidJson) {
  const auto expect_valid = [](const auto& table) {
    for (const auto& row : table) EXPECT_TRUE(object_of(row.defaults).is_object()) << row.name;
  };
  expect_valid(model_types);
  expect_valid(vision_types);
  expect_valid(audio_types);
  expect_valid(wrappers);
}

TEST(TypeTables, RefuseOnlyWhatTheyDoNotReadAndForOneReason) {
  for (const RefusedTypes& row : refused_types) {
    for (const std::string_view name : words_in(row.names)) {
      EXPECT_FALSE(is_known_type(name)) << name;
      EXPECT_EQ(refusal_of(name), &row) << name;
    }
  }
}

}  // namespace
}  // namespace posenc::test::type_tables
