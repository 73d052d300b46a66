// The types of tests/reference/hf/families.jsonl against their own modelling code and config classes.
#include <algorithm>
#include <optional>
#include <set>
#include <string>

#include <gtest/gtest.h>

#include "describe.hpp"
#include "family_judge.hpp"
#include "use_config.hpp"

namespace families {
namespace {

using Names = std::set<std::string>;

std::optional<posenc::hf::Config> read_unless_refused(const Json& config, const Json& part) try {
  return read(config, part);
} catch (const posenc::Error&) {
  return std::nullopt;
}

/// An Error is reported, and does not end the test.
template <class Visit>
void for_each_part(const Visit& visit) {
  ASSERT_GT(records().size(), 150U);
  for (const Json& record : records()) {
    for (const Json& part : record.at("parts")) {
      const std::string name = record.at("type").get<std::string>() + " " + part.at("tower").get<std::string>();
      try {
        visit(record.at("default"), part, name);
      } catch (const posenc::Error& error) {
        ADD_FAILURE() << name << ": " << error.what();
      }
    }
  }
}

TEST(Families, GiveTheScoresOfTheirOwnCode) {
  for_each_part([](const Json& usual, const Json& part, const std::string& name) {
    EXPECT_EQ(Judge(part.at("run")).faults_of(read(patched(usual, part.at("small")), part)), Faults()) << name;
  });
}

/// To the object that holds the part's keys.
Json::json_pointer pointer_to(const Json& part) {
  std::string path = part.at("section");
  std::replace(path.begin(), path.end(), '.', '/');
  return Json::json_pointer(path.empty() ? "" : "/" + path);
}

Json changed(Json config, const Json& part, const Json& keys) {
  config[pointer_to(part)].update(keys, true);
  return config;
}

TEST(Families, FollowRefuseOrNameEachChangeOfAKey) {
  int followed = 0;
  for_each_part([&](const Json& usual, const Json& part, const std::string& name) {
    const Json small = patched(usual, part.at("small"));
    const Names named = described::unhandled_in(read(small, part));
    for (const Json& change : part.at("changes")) {
      const auto config = read_unless_refused(changed(small, part, change.at("keys")), part);
      if (!config) continue;
      const Faults faults = Judge(change.contains("run") ? change.at("run") : part.at("run")).faults_of(*config);
      const Names now = described::unhandled_in(*config);
      followed += faults.empty() && change.contains("run") ? 1 : 0;
      if (!std::includes(named.begin(), named.end(), now.begin(), now.end())) continue;
      EXPECT_EQ(faults, Faults()) << name << " with " << change.at("keys");
    }
  });
  EXPECT_GT(followed, 100);
}

TEST(Families, AreReadAsSavedWithoutANote) {
  Names refused;
  for_each_part([&](const Json& usual, const Json& part, const std::string& name) {
    const auto config = read_unless_refused(usual, part);
    if (config) {
      EXPECT_EQ(config->notes(), std::vector<std::string>()) << name;
    } else {
      refused.insert(name);
    }
  });
  // transformers cannot run these defaults either: they lack a key, or their sizes do not fit together.
  EXPECT_EQ(refused,
            Names({"aya_vision vision", "cohere_compass ", "esm ", "glm_image ", "glmga ", "qwen3_omni_moe "}));
}

TEST(Families, TakeTheDefaultsOfTheirConfigClass) {
  int compared = 0;
  for_each_part([&](const Json& usual, const Json& part, const std::string& name) {
    for (const Json& sparse : part.at("sparse")) {
      const auto config = read_unless_refused(sparse.at("given"), part);
      if (!config) continue;
      const Json ours = described::layers_of(*config);
      const Json theirs = described::layers_of(read(patched(usual, sparse.at("means")), part));
      EXPECT_TRUE(ours == theirs) << name << sparse.at("given") << Json::diff(ours, theirs).front();
      ++compared;
    }
  });
  EXPECT_GT(compared, 400);
}

TEST(Families, AreRefusedOrUsableWithAnyValueOfAKey) {
  const Json values = Json::parse(R"([null, 0, 1, 3, -1, 0.5, 65536, 1e30, true, "", [], [0, 1], [1, 2, 3], {}])");
  std::size_t turn = 0, read = 0;
  for_each_part([&](const Json& usual, const Json& part, const std::string&) {
    const Json own = patched(usual, part.at("small")).at(pointer_to(part));
    if (!own.contains("model_type")) return;
    for (const auto& member : own.items()) {
      Json mutant = own;
      mutant[member.key()] = values[turn++ % values.size()];
      const std::string text = mutant.dump();
      EXPECT_NO_THROW(read += posenc::test::use_config(text, 1) ? 1 : 0) << text;
    }
  });
  EXPECT_GT(read, turn / 10);
  EXPECT_LT(read, turn - turn / 10);
}

TEST(ModelTypes, AllThatAreSupportedWereMeasured) {
  std::set<std::string, std::less<>> measured;
  const Json by_layers = observe::load_reference("model_types.json");
  for (const Json& record : by_layers.at("configs")) {
    if (record.contains("stacks")) measured.insert(record.at("type").get<std::string>());
  }
  Names towers;
  for (const Json& record : records()) {
    for (const Json& part : record.at("parts")) {
      const std::string type = record.at("type"), section = part.at("section"), tower = part.at("tower");
      measured.insert(part.at("type").get<std::string>());
      if (tower.empty()) measured.insert(type);
      if (section.starts_with("thinker_config")) measured.insert(type + "_thinker");
      towers.insert(type + " " + tower);
    }
  }
  const auto expect_all = [&](const auto& table) {
    for (const auto& row : table) EXPECT_TRUE(measured.contains(row.name)) << row.name;
  };
  using namespace posenc::detail;
  expect_all(model_types);
  expect_all(vision_types);
  expect_all(audio_types);
  expect_all(wrappers);
  expect_all(holders);
  for (const std::string_view name : joined_types) EXPECT_TRUE(measured.contains(name)) << name;
  for (const Tower& row : vision_towers) EXPECT_TRUE(towers.contains(std::string(row.name) + " vision")) << row.name;
  for (const Tower& row : audio_towers) EXPECT_TRUE(towers.contains(std::string(row.name) + " audio")) << row.name;
}

/// The first fault that the judge finds in a type's layers once `spoil` has changed each.
template <class Spoil>
std::string fault_after(const std::string& type, const Spoil& spoil) {
  const Json& record = *std::find_if(records().begin(), records().end(), [&](auto& r) { return r.at("type") == type; });
  const Json& part = record.at("parts").back();
  std::vector<Layer> layers = Judge::layers_of(read(patched(record.at("default"), part.at("small")), part), "layers");
  std::for_each(layers.begin(), layers.end(), spoil);
  Judge judge(part.at("run"));
  judge.judge_stack(layers, part.at("run").at("stacks").at("layers"));
  return judge.faults().empty() ? "" : judge.faults().front();
}

TEST(TheJudgeOfFamilies, FindsAWrongEncodingAndASilence) {
  const auto encode_by = [](posenc::AnyEncoding<float> other) { return [other](Layer& l) { l.encoding = other; }; };
  const auto silence = [](Layer& layer) { layer.unhandled.clear(); };
  EXPECT_EQ(fault_after("vit", encode_by(posenc::Learnable<float>({24, 9}))), "has the wrong table");
  EXPECT_EQ(fault_after("vit", encode_by(posenc::NoPE<float>())), "does not name a further table");
  EXPECT_EQ(fault_after("videomae", encode_by(posenc::Sinusoidal<float>({24, 100}))), "has the wrong table");
  EXPECT_EQ(fault_after("pixtral", encode_by(posenc::Rope<float>({12}))), "has the wrong scores");
  EXPECT_EQ(fault_after("hubert", silence), "does not name a further table");
  EXPECT_EQ(fault_after("zoedepth", silence), "has the wrong table of biases");
}

}  // namespace
}  // namespace families
