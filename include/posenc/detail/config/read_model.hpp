// From a config to its rows of the table, and from those to its stacks.
#pragma once

#include <algorithm>
#include <deque>
#include <iterator>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "borrowed_sizes.hpp"
#include "json_text.hpp"
#include "model_types.hpp"
#include "own_code.hpp"
#include "plan.hpp"
#include "read_stack.hpp"
#include "settings.hpp"
#include "unread_keys.hpp"

namespace posenc::detail {

template <class Row, std::size_t Count>
const Row* row_named(const Row (&rows)[Count], std::string_view name) {
  const Row* found = std::find_if(rows, rows + Count, [&](const Row& row) { return row.name == name; });
  return found == rows + Count ? nullptr : found;
}

inline bool is_known_type(std::string_view name) {
  return row_named(model_types, name) != nullptr || row_named(wrappers, name) != nullptr || brings_own_code(name);
}

inline std::string_view known_type(const Setting& type) {
  if (const RefusedType* refused = row_named(refused_types, type.text())) {
    type.refuse("be a supported type, and this one {}", refused->reason);
  }
  type.require(is_known_type(type.text()), "be a known type, or else treat_as must name one whose rules it follows");
  return type.text();
}

/// A type that is only borrowed lends its rules, but no size that nothing else would check.
inline JsonTree defaults_of(const ModelType& type, bool borrowed) {
  nlohmann::json defaults = nlohmann::json::parse(std::string("{").append(type.defaults).append("}"), nullptr, false);
  const auto add = [&](const Spellings& keys, Index size) {
    if (size != 0) defaults[std::string(keys.front())] = size;
  };
  const SizeKeys& keys = type.traits.keys;
  add(keys.kv_heads, type.sizes.kv_heads);
  if (!borrowed) {
    add(keys.width, type.sizes.width);
    add(keys.heads, type.sizes.heads);
    add(keys.layers, type.sizes.layers);
    add(keys.length, type.sizes.length);
  }
  return parse_config_text(Check("hf::Config"), defaults.dump());
}

inline std::vector<const ModelType*> rows_of(std::string_view name, const Setting& config) {
  if (const ModelType* own = own_code_type(name, config)) return {own};
  std::vector<const ModelType*> rows;
  for (const ModelType& type : model_types) {
    if (type.name == name) rows.push_back(&type);
  }
  return rows;
}

/// Reads `config`, which is `root` or lies in it, by the rows called `name`. The result has no type yet.
inline ModelPlan read_stacks(const Setting& root, const Setting& config, std::string_view name, bool borrowed) {
  std::deque<JsonTree> defaults;
  std::vector<ReadRow> rows;
  for (const ModelType* type : rows_of(name, config)) {
    const Setting section = type->traits.section.empty() ? config : config[type->traits.section];
    const Settings settings(section,
                            section.with_value(JsonValue(defaults.emplace_back(defaults_of(*type, borrowed)))));
    rows.push_back({settings, type->traits, StackReader(settings, type->traits).read()});
    if (borrowed) require_own_sizes(rows.back());
  }
  ModelPlan model{.notes = UnreadKeys(rows, name, borrowed).account_for(root)};
  for (ReadRow& row : rows) {
    const hf::Stack stack = stack_of(row.config, row.traits);
    if (model.stacks.empty() || model.stacks.back().stack != stack) model.stacks.push_back({stack});
    std::move(row.layers.begin(), row.layers.end(), std::back_inserter(model.stacks.back().layers));
  }
  return model;
}

inline void let_attend_both_ways(BothWays tokens, LayerPlan& layer) {
  if (!layer.causal) return;
  if (tokens == BothWays::images) layer.bidirectional_images = true;
  const bool said = std::count(layer.unhandled.begin(), layer.unhandled.end(), prompt_sees_itself) > 0;
  if (tokens == BothWays::prompt && !said) layer.unhandled.emplace_back(prompt_sees_itself);
}

inline ModelPlan read_language_model(const Check& check, const Setting& root, std::string_view treat_as) {
  const Setting text = root["text_config"];
  check(treat_as.empty() || is_known_type(treat_as), "treat_as must be a known model type, got \"{}\"", treat_as);
  const std::string_view name = treat_as.empty() ? known_type(root["model_type"]) : treat_as;
  const bool borrowed = !treat_as.empty() && !root["model_type"].equals(name) && !text["model_type"].equals(name);
  const Wrapper* wrapper = row_named(wrappers, name);
  if (wrapper == nullptr) {
    ModelPlan model = read_stacks(root, !treat_as.empty() && text ? text : root, name, borrowed);
    model.type = name;
    return model;
  }

  std::string_view text_type = wrapper->text_type;
  if (wrapper->text == TextConfig::any_type || wrapper->text == TextConfig::any_type_required) {
    text.require(text || wrapper->text == TextConfig::any_type, "describe the language model");
    if (text["model_type"]) text_type = known_type(text["model_type"]);
    text["model_type"].require(row_named(wrappers, text_type) == nullptr, "be a language model");
  }
  const bool flat = !text && wrapper->text == TextConfig::nested_or_flat;
  text.require(text || flat || !root["num_attention_heads"], "hold the language model's keys, which are outside it");
  ModelPlan model = read_stacks(root, flat ? root : text, text_type, borrowed);
  model.type = name;
  for (LayerPlan& layer : model.stacks.back().layers) let_attend_both_ways(wrapper->both_ways, layer);
  return model;
}

/// A stack with an object of its own reads is_causal there. Whether an outer one reaches it varies with the model.
inline ModelPlan read_model(const Check& check, const JsonTree& tree, std::string_view treat_as) {
  ReadMarks marks(tree.places());
  const Setting root(check, JsonValue(tree), "", &marks), is_causal = root["is_causal"];
  ModelPlan model = read_language_model(check, root, treat_as);
  if (!is_causal.is_flag() || is_causal.flag()) return model;
  for (LayerPlan& layer : model.stacks.back().layers) {
    if (layer.causal) layer.unhandled.emplace_back("is causal by its own keys, while the outermost is_causal is false");
  }
  return model;
}

}  // namespace posenc::detail
