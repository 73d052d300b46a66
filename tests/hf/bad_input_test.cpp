// A config that is wrong in one place is refused by the name of that place, and no config does worse than be refused.
#include <gtest/gtest.h>

#include <cstdint>
#include <nlohmann/json.hpp>
#include <posenc/hf.hpp>
#include <string>
#include <vector>

#include "observe.hpp"
#include "support/expect_error.hpp"
#include "support/grid.hpp"
#include "use_config.hpp"

namespace posenc::test::bad_input {
namespace {

using Json = nlohmann::json;
using Pointer = Json::json_pointer;
using Texts = std::vector<std::string>;

/// `config` as text, with `value` at `place`. The value is text too, since no Json prints as NaN.
std::string with(Json config, const Pointer& place, const std::string& value) {
  const std::string mark = "\"<here>\"";
  config[place] = Json::parse(mark);
  std::string text = config.dump();
  return text.replace(text.find(mark), mark.size(), value);
}

/// The way that messages spell a place: "/rope_scaling/short_factor/1" is "rope_scaling.short_factor[1]".
std::string name_of(const Pointer& place) {
  const std::string& key = place.back();
  if (place.parent_pointer().empty()) return key;
  const bool is_index = key.find_first_not_of("0123456789") == std::string::npos;
  return name_of(place.parent_pointer()) + (is_index ? "[" + key + "]" : "." + key);
}

void expect_refusal(const std::string& text, const std::string& name) {
  SCOPED_TRACE(text);
  POSENC_EXPECT_ERROR(hf::Config::parse(text), "posenc::hf::Config::parse", name.c_str());
}

// Each key here is one that the reader needs, and each number one for which zero is no value.
const Texts sound_configs = {
    R"({"model_type": "mistral", "hidden_size": 64, "num_attention_heads": 4, "num_key_value_heads": 2,
        "num_hidden_layers": 2, "max_position_embeddings": 512, "sliding_window": 16, "rope_theta": 1e4,
        "rope_scaling": {"type": "linear", "factor": 2.0}})",
    R"({"model_type": "llama", "head_dim": 16, "rope_parameters": {"rope_type": "llama3", "rope_theta": 5e5,
        "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 64}})",
    R"({"model_type": "qwen2", "rope_scaling": {"rope_type": "yarn", "factor": 4.0, "attention_factor": 1.5,
        "truncate": false}})",
    R"({"model_type": "phi3", "head_dim": 8, "partial_rotary_factor": 0.5, "original_max_position_embeddings": 64,
        "rope_scaling": {"type": "longrope", "short_factor": [1.0, 1.5], "long_factor": [2.0, 3.0]}})",
    R"({"model_type": "gemma2", "num_hidden_layers": 2, "layer_types": ["sliding_attention", "full_attention"],
        "attn_logit_softcapping": 50.0, "query_pre_attn_scalar": 144.0})",
    R"({"model_type": "gemma3", "text_config": {"sliding_window_pattern": 3, "rope_local_base_freq": 1e4}})",
    R"({"model_type": "llama4_text", "attention_chunk_size": 64, "floor_scale": 64, "no_rope_layer_interval": 2})",
    R"({"model_type": "gptj", "n_embd": 64, "n_head": 4, "n_layer": 2, "rotary_dim": 8})",
    R"({"model_type": "gpt_neox", "rotary_pct": 0.25, "rotary_emb_base": 1e4})",
    R"({"model_type": "gpt2", "n_embd": 64, "n_head": 4, "n_positions": 32, "scale_attn_weights": true})",
    R"({"model_type": "mpt", "n_heads": 4, "attn_config": {"alibi": true, "alibi_bias_max": 8.0}})",
    R"({"model_type": "t5", "num_heads": 4, "d_kv": 16, "num_layers": 2, "num_decoder_layers": 3,
        "relative_attention_num_buckets": 32, "relative_attention_max_distance": 128})",
    R"({"model_type": "marian", "d_model": 64, "encoder_layers": 2, "decoder_attention_heads": 4})",
};

Texts wrong_values_for(const Json& sound) {
  if (sound.is_string()) return {"7", "true", "[\"x\"]", "{}", "\"\"", "\"unheard_of\""};
  if (sound.is_boolean()) return {"2", "\"false\"", "[true]", "NaN"};
  if (sound.is_array()) return {"7", "\"x\"", "{\"0\": 1}", "[1]"};
  if (sound.is_object()) return {"7", "\"x\"", "true", "[1]"};
  Texts values = {"0", "-1", "1e300", "NaN", "Infinity", "-Infinity", "\"4\"", "true", "[4]", "{}"};
  if (sound.is_number_integer()) values.insert(values.end(), {"4.5", "9223372036854775807", "18446744073709551615"});
  return values;
}

/// The places of all values in `config`, lists and objects included.
std::vector<Pointer> places_in(const Json& config, const Pointer& parent = Pointer()) {
  std::vector<Pointer> places;
  if (!config.at(parent).is_structured()) return places;
  for (const auto& item : config.at(parent).items()) {
    places.push_back(parent / item.key());
    for (const Pointer& inner : places_in(config, parent / item.key())) places.push_back(inner);
  }
  return places;
}

TEST(BadConfig, AMistypedOrAbsurdValueIsRefusedByName) {
  for (const std::string& text : sound_configs) {
    ASSERT_NO_THROW(hf::Config::parse(text)) << text;
    const Json config = Json::parse(text);
    for (const Pointer& place : places_in(config)) {
      for (const std::string& value : wrong_values_for(config.at(place))) {
        expect_refusal(with(config, place, value), name_of(place) + " must");
      }
    }
  }
}

TEST(BadConfig, AMissingValueIsRefusedByName) {
  expect_refusal("{}", "model_type");
  expect_refusal(R"({"model_type": null})", "model_type");
  const auto scaled = [](const std::string& keys) {
    return R"({"model_type": "llama", "head_dim": 2, "rope_scaling": {)" + keys + "}}";
  };
  for (const std::string type : {"linear", "dynamic", "yarn"}) {
    expect_refusal(scaled(R"("type": ")" + type + '"'), "rope_scaling.factor");
  }
  expect_refusal(scaled(R"("factor": 2)"), "rope_scaling.rope_type");
  expect_refusal(scaled(R"("type": "llama3", "factor": 8, "high_freq_factor": 4)"), "rope_scaling.low_freq_factor");
  expect_refusal(scaled(R"("type": "llama3", "factor": 8, "low_freq_factor": 1)"), "rope_scaling.high_freq_factor");
  expect_refusal(scaled(R"("type": "longrope", "short_factor": [1])"), "rope_scaling.long_factor");
  POSENC_EXPECT_ERROR(hf::Config::parse(R"({"hidden_size": 64, "n_layer": 2})", {.treat_as = "llama"}),
                      "num_attention_heads");
}

TEST(BadConfig, ValuesThatDisagreeAreRefusedByName) {
  expect_refusal(R"({"model_type": "llama", "num_key_value_heads": 5})", "num_key_value_heads");
  expect_refusal(R"({"model_type": "llama", "num_attention_heads": 5})", "num_attention_heads");
  expect_refusal(R"({"model_type": "llama", "head_dim": 7})", "head_dim");
  expect_refusal(R"({"model_type": "gptj", "rotary_dim": 512})", "rotary_dim");
  expect_refusal(R"({"model_type": "phi", "partial_rotary_factor": 0.01})", "partial_rotary_factor");
  expect_refusal(R"({"model_type": "smollm3", "no_rope_layers": [1, 0]})", "no_rope_layers");
  expect_refusal(R"({"model_type": "roberta", "pad_token_id": 511})", "pad_token_id");
  expect_refusal(R"({"model_type": "qwen2_vl", "rope_scaling": {"mrope_section": [1, 2, 3]}})", "mrope_section");
}

TEST(BadConfig, ASmallTextCannotAskForMuchMemory) {
  expect_refusal(R"({"model_type": "llama", "head_dim": 1000000000000})", "head_dim");
  expect_refusal(R"({"model_type": "llama", "num_hidden_layers": 1000000000})", "num_hidden_layers");
  expect_refusal(R"({"model_type": "bloom", "n_head": 1000000, "hidden_size": 1000000})", "n_head");
  expect_refusal(R"({"model_type": "gpt2", "n_positions": 1000000})", "n_positions");
  expect_refusal(R"({"model_type": "t5", "relative_attention_num_buckets": 1000000})", "num_buckets");
  expect_refusal(R"({"model_type": "gpt_neo", "attention_types": [[["local"], 1000000000]]})", "attention_types");
}

/// Changes the configs that are compared with transformers, and so reaches every model type.
class Mutator {
 public:
  Mutator() {
    for (const std::string& text : sound_configs) configs_.push_back(Json::parse(text));
    const Json stored = observe::load_reference("model_types.json");
    for (const Json& record : stored.at("configs")) {
      // The others have their full sizes, and a learned table of those is slow to fill.
      if (record.contains("config") && record.at("variant") != "bare" && record.at("variant") != "saved") {
        configs_.push_back(record.at("config"));
      }
    }
  }

  std::string text(Random& random) const {
    Json config = any_of(configs_, random);
    for (Index edits = random.whole(0, 2); edits > 0; --edits) borrow_key(config, random);
    const Pointer place = any_of(places_in(config), random);
    std::string text = with(config, place, random.chance(0.3) ? config.at(place).dump() : any_of(values_, random));
    if (random.chance(0.1)) {
      text[static_cast<std::size_t>(random.whole(0, std::ssize(text) - 1))] = static_cast<char>(random.whole(0, 255));
    }
    return text;
  }

 private:
  template <class T>
  static T any_of(const std::vector<T>& choices, Random& random) {
    return choices[static_cast<std::size_t>(random.whole(0, std::ssize(choices) - 1))];
  }

  void borrow_key(Json& config, Random& random) const {
    const Json donor = any_of(configs_, random);
    const auto item = std::next(donor.begin(), random.whole(0, std::ssize(donor) - 1));
    config[item.key()] = item.value();
  }

  std::vector<Json> configs_;
  Texts values_ = {"null", "null", "0",      "1",   "2",    "3",     "6",  "-1", "0.5",  "1.0000001", "1e-9",
                   "1e9",  "1e30", "1e-320", "NaN", "true", "false", "[]", "{}", "\"\"", "[0, 1, 2]", "1099511627776"};
};

TEST(BadConfig, EveryMutantIsRefusedOrUsable) {
  constexpr int mutants = 2000;
  const Mutator mutator;
  int read = 0;
  for (std::uint64_t seed = 0; seed < mutants; ++seed) {
    Random random(seed);
    const std::string text = mutator.text(random);
    ASSERT_NO_THROW(read += use_config(text, random.whole(0, 100)) ? 1 : 0) << "seed " << seed << ": " << text;
  }
  // Neither outcome may be so rare that it goes untested.
  EXPECT_GT(read, mutants / 5);
  EXPECT_LT(read, mutants - mutants / 5);
}

}  // namespace
}  // namespace posenc::test::bad_input
