// The reader against tests/reference/hf/model_types.json: every layer of every model type, as transformers ran it.
// A layer from the reader is described in that file's terms, and the two descriptions are compared.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <gtest/gtest.h>

#include "family_judge.hpp"
#include "observe.hpp"

namespace reference_types {
namespace {

using namespace observe;
using posenc::Stages;

/// Where the reader parts from transformers on purpose. An entry that no longer applies fails the test.
struct Difference {
  std::string_view type;
  std::string_view variant;  ///< empty: all
  std::string_view field;    ///< of a layer's description, or "refused"
  std::string_view reason;
};

constexpr std::string_view outer_theta = "transformers prefers the default scaling's theta to the config's";
constexpr std::string_view ignored_rotary_dim = "transformers ignores rotary_dim";
constexpr std::string_view on_projection = "the measurement includes a constant that belongs to a projection";
constexpr std::string_view own_mrope = "an M-RoPE scheme of its own";
constexpr std::string_view bias_from_states = "a relative bias computed from the hidden states";
constexpr std::string_view no_keys = "it has no keys of its own";
constexpr std::string_view needs_text_config = "without text_config, the reader does not guess the language model";
constexpr std::string_view uneven_window = "an even window sees one key more ahead than behind";

const std::vector<Difference> differences = {
    {"apertus", "varied", "rotation", outer_theta},
    {"cwm", "varied", "rotation", outer_theta},
    {"ministral3", "varied", "rotation", outer_theta},
    {"mistral4", "varied", "rotation", outer_theta},
    {"dbrx", "varied", "rotation", "transformers ignores attn_config.rope_theta"},
    {"gpt_neox", "varied", "rotation", "transformers ignores rope_theta"},
    {"gpt_neox_japanese", "varied", "rotation", "transformers ignores rope_theta"},
    {"olmo3", "varied", "rotation", "transformers ignores an outer rope_theta in sliding layers"},
    {"minimax_m3_vl", "varied", "rotation", ignored_rotary_dim},
    {"minimax_m3_vl", "saved", "rotation", ignored_rotary_dim},
    {"minimax_m3_vl_text", "varied", "rotation", ignored_rotary_dim},
    {"minimax_m3_vl_text", "saved", "rotation", ignored_rotary_dim},
    {"longcat_flash", "", "scale", on_projection},
    {"hrm_text", "", "layers", "the measurement has only the passes through the lower of its two stacks"},
    {"moshi", "", "window", "transformers leaves the window out of the mask"},

    {"glm4_moe", "bare", "refused", "the class's default heads do not divide its default width"},
    {"got_ocr2", "bare", "refused", needs_text_config},
    {"mistral3", "bare", "refused", needs_text_config},
    {"paligemma", "bare", "refused", needs_text_config},
    {"t5gemma2", "bare", "refused", uneven_window},
    {"t5gemma2", "varied", "refused", uneven_window},
    {"t5gemma2", "saved", "refused", uneven_window},
    {"trocr", "sinusoidal", "refused", "only its learned table is supported"},

    {"hunyuan_vl", "", "refused", own_mrope},
    {"hunyuan_vl_text", "", "refused", own_mrope},
    {"cpmant", "", "refused", "a bias by segment and position"},
    {"inkling_text", "", "refused", bias_from_states},
    {"prophetnet", "", "refused", bias_from_states},
    {"reformer", "", "refused", "axial tables and hashed attention"},
    {"xlnet", "", "refused", "queries are scored against relative embeddings"},
    {"gemma4_assistant", "", "refused", no_keys},
    {"gemma4_unified_assistant", "", "refused", no_keys},
};

/// Falcon rounds its slopes to bfloat16, whose half spacing is 2^-8 of a value at most.
constexpr double falcon_slope_tolerance = 0x1p-8;

/// Building a table of millions of weights for each layer would take minutes; the varied configs have small ones.
constexpr Index largest_repeated_table = 1 << 17;

/// The channels that turn, as runs [first, end), and the pairs among them.
Json describe_rotation(const Encoding& encoding, Index head_dim, const Json& expected) {
  Rows ones(2, head_dim, 1);
  posenc::encode_keys(encoding, ones.head(), Positions::of({0, 1}));
  std::vector<std::pair<Index, Index>> runs;
  for (Index channel = 0; channel < head_dim; ++channel) {
    if (ones(0, channel) == ones(1, channel)) continue;
    if (runs.empty() || runs.back().second != channel) runs.emplace_back(channel, channel);
    ++runs.back().second;
  }
  if (runs.empty()) return nullptr;
  Json rotation = {{"turned", runs}, {"gain", ones(0, runs.front().first)}, {"pairs", Json::array()}};

  for (const Json& pair : expected.value("pairs", Json::array())) {
    const Index first = pair.at(0);
    if (first >= head_dim) break;
    Rows unit(1, head_dim);
    unit(0, first) = 1;
    posenc::encode_keys(encoding, unit.head(), Positions::from(1));
    Index second = head_dim - 1;
    while (second > 0 && (second == first || unit(0, second) == 0)) --second;
    rotation["pairs"].push_back({first, second, std::atan2(unit(0, second), unit(0, first))});
  }

  if (encoding.limits().axes > 1) {
    Rows apart(1, head_dim, 1), alike(3, head_dim, 1);
    posenc::encode_keys(encoding, apart.head(),
                        Positions::of(std::vector<std::vector<std::vector<Index>>>{{{0}}, {{1}}, {{2}}}));
    posenc::encode_keys(encoding, alike.head(), Positions::of({0, 1, 2}));
    std::string axes;
    for (const auto& [first, end] : runs) {
      for (Index channel = first; channel < end; ++channel) {
        const auto gap = [&](Index axis) { return std::abs(apart(0, channel) - alike(axis, channel)); };
        axes += gap(0) < std::min(gap(1), gap(2)) ? '0' : gap(1) < gap(2) ? '1' : '2';
      }
    }
    rotation["axes"] = axes;
  }
  return rotation;
}

Json describe_query_scale(const Encoding& encoding, Index head_dim, const Json& expected) {
  constexpr Index far = 100000;
  const Encoding longer = encoding.at_length(far + 1);
  if (expected.is_null()) {
    const double scale = query_scale(longer, head_dim, far);
    return std::abs(scale - 1) <= relative_tolerance ? Json() : Json::array({{far, scale}});
  }
  Json samples = Json::array();
  for (const Json& sample : expected) samples.push_back({sample.at(0), query_scale(longer, head_dim, sample.at(0))});
  return samples;
}

Json describe_sinusoid(const Encoding& encoding, const Json& expected) {
  const Index width = encoding.limits().d_model;
  Json samples = Json::array();
  for (const Json& sample : expected.value("samples", Json::array())) {
    const Index position = sample.at(0), channel = sample.at(1);
    if (channel < width) samples.push_back({position, channel, added_at(encoding, position)(0, channel)});
  }
  return {{"width", width}, {"samples", samples}};
}

Json describe_table(Encoding& encoding) {
  number_the_rows(encoding);
  const auto table = encoding.weights();
  return {{"rows", table.extent(0)}, {"width", table.extent(1)}, {"offset", added_at(encoding, 0)(0, 0)}};
}

Json describe_buckets(Encoding& encoding, Index heads, const Json& expected) {
  number_the_rows(encoding);
  Json samples = Json::array();
  for (const Json& sample : expected.value("samples", Json::array())) {
    samples.push_back({sample.at(0), biases(encoding, heads, sample.at(0)).front()});
  }
  return {{"rows", encoding.weights().extent(0)}, {"samples", samples}};
}

/// `expected` only says where to sample.
Json describe(Layer& layer, const Json& expected) {
  Json found = {
      {"heads", layer.heads}, {"kv_heads", layer.kv_heads}, {"head_dim", layer.head_dim}, {"scale", layer.scale}};
  if (layer.window) found["window"] = *layer.window;
  if (layer.chunk) found["chunk"] = *layer.chunk;
  if (layer.softcap) found["softcap"] = *layer.softcap;
  if (!layer.causal) found["causal"] = false;
  if (layer.value_dim != layer.head_dim) found["value_dim"] = layer.value_dim;
  if (layer.sink_logits) found["sink_logits"] = true;
  if (layer.keys_from) found["keys_from"] = *layer.keys_from;

  Encoding& encoding = layer.encoding;
  const Stages stages = posenc::stages_of(encoding);
  const bool learned = encoding.weights().extent(0) > 0;
  const auto part = [&](const char* name) { return expected.value(name, Json::object()); };
  if (has(stages, Stages::key)) found["rotation"] = describe_rotation(encoding, layer.head_dim, part("rotation"));
  found["query_scale"] = describe_query_scale(encoding, layer.head_dim, expected.value("query_scale", Json()));
  if (has(stages, Stages::embedding) && learned) found["table"] = describe_table(encoding);
  if (has(stages, Stages::embedding) && !learned) found["sinusoid"] = describe_sinusoid(encoding, part("sinusoid"));
  if (has(stages, Stages::score) && learned)
    found["buckets"] = describe_buckets(encoding, layer.heads, part("buckets"));
  if (has(stages, Stages::score) && !learned) {
    for (const double bias : biases(encoding, layer.heads, -1)) found["slopes"].push_back(-bias);
  }
  return found;
}

struct Tolerance {
  double relative = relative_tolerance, absolute = 0;
};

/// Where two values first differ, and how; empty if they agree. Whole numbers must be equal.
std::string first_difference(const Json& found, const Json& expected, Tolerance tolerance) {
  if (found.is_structured() && found.type() == expected.type() && found.size() == expected.size()) {
    // In reverse, the channels that turn come before the pairs, and a table's width before its samples.
    auto theirs = expected.rbegin();
    for (auto ours = found.rbegin(); ours != found.rend(); ++ours, ++theirs) {
      const std::string inner = first_difference(*ours, *theirs, tolerance);
      if (inner.empty()) continue;
      return (found.is_object() ? "." + ours.key()
                                : std::string("[").append(std::to_string(found.rend() - ours - 1)).append("]")) +
             inner;
    }
    return "";
  }
  if (found == expected) return "";
  if (found.is_number() && expected.is_number_float()) {
    const double ours = found, theirs = expected;
    if (std::abs(ours - theirs) <= tolerance.absolute + tolerance.relative * std::abs(theirs)) return "";
  }
  return " is " + found.dump().substr(0, 70) + ", in transformers " + expected.dump().substr(0, 70);
}

/// The first mismatch of each field in one config.
using Mismatches = std::map<std::string, std::string>;

class Comparison {
 public:
  explicit Comparison(const Json& data) : classes_(data.at("classes")) {
    for (Json& layer : classes_) {
      for (const char* name : {"rotation", "sinusoid", "buckets", "query_scale"}) {
        if (layer.contains(name)) layer[name] = data.at("parts").at(layer[name].get<std::size_t>());
      }
    }
  }

  Mismatches of(const Json& record) const {
    Mismatches found;
    try {
      const auto config = posenc::hf::Config::parse(record.at("config").dump());
      if (!record.contains("stacks")) return {{"measurement", "the reader supports it, but it was not measured"}};
      for (const auto& stack : record.at("stacks").items()) compare_stack(config, record, stack.key(), found);
    } catch (const posenc::Error& error) {
      found.emplace("refused", error.what());
    }
    return found;
  }

 private:
  void compare_stack(const posenc::hf::Config& config, const Json& record, const std::string& stack,
                     Mismatches& found) const {
    const auto layers = record.at("stacks").at(stack).get<std::vector<std::size_t>>();
    const Index count = on_stack(stack, [&](auto... which) { return config.layers(which...); });
    if (count != std::ssize(layers)) {
      found.emplace("layers",
                    stack + " count " + std::to_string(count) + ", in transformers " + std::to_string(layers.size()));
      return;
    }
    std::set<std::size_t> large_tables;
    for (Index index = 0; index < count; ++index) {
      const std::size_t kind = layers[static_cast<std::size_t>(index)];
      const Json& expected = classes_.at(kind);
      const std::string where = stack + "[" + std::to_string(index) + "]";
      const bool attends = on_stack(stack, [&](auto... which) { return config.has_attention(index, which...); });
      if (attends == expected.is_null())
        found.emplace("attention", where + (attends ? " attends" : " does not attend"));
      if (!attends || expected.is_null() || large_tables.contains(kind)) continue;

      Layer layer = layer_of(config, index, stack);
      const auto table = layer.encoding.weights();
      if (table.extent(0) * table.extent(1) > largest_repeated_table) large_tables.insert(kind);
      compare_layer(describe(layer, expected), expected, record.at("type") == "falcon", where, found);
    }
  }

  static void compare_layer(Json ours, Json theirs, bool falcon, const std::string& where, Mismatches& found) {
    for (const auto& field : theirs.items()) ours.emplace(field.key(), nullptr);
    for (const auto& field : ours.items()) {
      Tolerance tolerance;
      if (field.key() == "sinusoid") tolerance = {.relative = 0, .absolute = sinusoid_tolerance};
      if (field.key() == "slopes" && falcon) tolerance.relative = falcon_slope_tolerance;
      const std::string difference = first_difference(field.value(), theirs[field.key()], tolerance);
      if (!difference.empty()) found.emplace(field.key(), where + "." + field.key() + difference);
    }
  }

  Json classes_;
};

const Difference* difference_for(const std::string& type, const std::string& variant, const std::string& field) {
  const auto entry = std::find_if(differences.begin(), differences.end(), [&](const Difference& d) {
    return d.type == type && (d.variant.empty() || d.variant == variant) && d.field == field;
  });
  return entry == differences.end() ? nullptr : &*entry;
}

/// The configs that transformers ran, and for each other causal type that families_test.cpp does not check a bare
/// one, which the reader must refuse.
Json records_to_read(const Json& data) {
  auto unmeasured = data.at("causal_types").get<std::set<std::string>>();
  Json records = Json::array();
  for (const Json& record : data.at("configs")) {
    if (record.contains("failure")) continue;
    records.push_back(record);
    unmeasured.erase(record.at("type").get<std::string>());
  }
  for (const Json& family : families::records()) {
    unmeasured.erase(family.at("type").get<std::string>());
    for (const Json& part : family.at("parts")) unmeasured.erase(part.at("type").get<std::string>());
  }
  for (const std::string& type : unmeasured) {
    records.push_back({{"type", type}, {"variant", "bare"}, {"config", {{"model_type", type}}}});
  }
  return records;
}

TEST(ModelTypes, MatchTransformers) {
  const Json data = load_reference("model_types.json");
  const Comparison comparison(data);
  std::set<const Difference*> used;
  std::set<std::string> read, failed;
  std::string report;
  for (const Json& record : records_to_read(data)) {
    const std::string type = record.at("type"), variant = record.at("variant");
    const Mismatches mismatches = comparison.of(record);
    if (!mismatches.contains("refused")) read.insert(type);
    for (const auto& [field, text] : mismatches) {
      if (const Difference* known = difference_for(type, variant, field)) {
        used.insert(known);
      } else {
        failed.insert(type);
        report += type + " " + variant + ": " + text.substr(0, 200) + "\n";
      }
    }
  }
  for (const Difference& entry : differences) {
    if (!used.contains(&entry))
      report += std::string(entry.type) + ": no longer so: " + std::string(entry.reason) + "\n";
  }
  EXPECT_TRUE(report.empty()) << report;

  const auto causal = data.at("causal_types").get<std::vector<std::string>>();
  const auto passes = [&](const std::string& type) { return read.contains(type) && !failed.contains(type); };
  EXPECT_EQ(causal.size(), 178U);
  const auto passing = std::count_if(causal.begin(), causal.end(), passes);
  RecordProperty("causal_types_that_pass", static_cast<int>(passing));
  EXPECT_GE(passing, 140);
}

}  // namespace
}  // namespace reference_types
