// From a config to its rows of the tables, and from those to its stacks.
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
#include "known_types.hpp"
#include "plan.hpp"
#include "read_stack.hpp"
#include "settings.hpp"
#include "unread_keys.hpp"

namespace posenc::detail {

/// One reading of a config.
struct Request {
  const Setting& root;
  std::string_view tower = {};
  bool borrowed = false;  // treat_as names a type that the config does not
  OuterKeys outer = OuterKeys::all;
};

inline nlohmann::json object_of(std::string_view members) {
  return nlohmann::json::parse(std::string("{").append(members).append("}"), nullptr, false);
}

/// A type that is only borrowed lends its rules, but no size that nothing else would check.
inline JsonTree defaults_of(const ModelType& type, bool borrowed, std::string_view of_wrapper) {
  nlohmann::json defaults = object_of(type.defaults);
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
    defaults.update(object_of(of_wrapper));
  }
  return parse_config_text(Check("hf::Config"), defaults.dump());
}

/// Reads `config`, which is the root or lies in it, by the rows called `name`. The result has no type yet.
inline ModelPlan read_stacks(const Request& request, const Setting& config, std::string_view name,
                             std::string_view wrappers_defaults = {}) {
  std::deque<JsonTree> defaults;
  std::vector<ReadRow> rows;
  for (const ModelType* type : rows_of(name, config)) {
    const Traits& traits = type->traits;
    const Setting section = traits.section.empty() ? config : config[traits.section];
    defaults.push_back(defaults_of(*type, request.borrowed, wrappers_defaults));
    const Settings settings(section, section.with_value(JsonValue(defaults.back())));
    rows.push_back({settings, traits, traits.read ? traits.read(settings) : StackReader(settings, traits).read()});
    if (request.borrowed) require_own_sizes(rows.back());
  }
  ModelPlan model{.notes = UnreadKeys(rows, name, request.borrowed, request.outer).account_for(request.root)};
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

/// The object in which a config of the type `name` keeps its model of one `kind`: text, vision or audio.
inline Setting part_of(const Setting& config, std::string_view name, std::string_view kind) {
  const std::string key = std::string(kind) + "_config";
  return is_among(wrappers_with_older_names, name) && config[key + "_dict"] ? config[key + "_dict"] : config[key];
}

/// The type of `part`, which is the language model or a tower.
inline std::string_view type_of_part(const Setting& part, Nesting nesting, std::string_view usual,
                                     std::string_view tower) {
  const std::string what = tower.empty() ? "language model" : std::string(tower) + " model";
  const bool required = nesting == Nesting::nested_required || nesting == Nesting::any_type_required;
  part.require(part || !required, "describe the {}", what);
  if (nesting != Nesting::any_type && nesting != Nesting::any_type_required) return usual;
  const Setting type = part["model_type"];
  if (type.equals("kimi_k2") && usual == "deepseek_v3") return usual;  // transformers renames these two
  if (type.equals("exaone4_5_text") && usual == "exaone4") return usual;
  const std::string_view name = type ? known_type(type) : usual;
  type.require(!rows_of(name, part).empty() && tower_that_is(name) == tower, "be a {}", what);
  return name;
}

inline ModelPlan read_wrapped(const Request& request, const Setting& config, const Wrapper& wrapper) {
  const Setting text = part_of(config, wrapper.name, "text");
  const std::string_view name = type_of_part(text, wrapper.text, wrapper.text_type, {});
  const bool flat = !text && wrapper.text == Nesting::nested_or_flat;
  text.require(text || flat || !config["num_attention_heads"], "hold the language model's keys, which are outside it");
  ModelPlan model = read_stacks(request, flat ? config : text, name, wrapper.defaults);
  for (LayerPlan& layer : model.stacks.back().layers) let_attend_both_ways(wrapper.both_ways, layer);
  return model;
}

inline ModelPlan read_tower(const Check& check, const Request& request, const Setting& config, std::string_view name) {
  const Tower* tower = request.tower == "vision" ? row_named(vision_towers, name) : row_named(audio_towers, name);
  check(tower != nullptr, "tower must be one that posenc reads in {}, got \"{}\"", name, request.tower);
  const Setting part = part_of(config, name, request.tower);
  return read_stacks(request, part, type_of_part(part, tower->nesting, tower->type, request.tower));
}

/// Of a model with two stacks, such as mBART, each side takes the one that it needs.
inline ModelPlan read_joined(const Request& request, const Setting& config) {
  ModelPlan model;
  const auto add = [&](std::string_view side, hf::Stack stack) {
    const Setting part = config[side], type = part["model_type"];
    type.require(!rows_of(known_type(type), part).empty(), "be a model that holds no other");
    ModelPlan whole = read_stacks({.root = request.root, .outer = OuterKeys::those_of_rope}, part, type.text());
    StackPlan& found = stack == hf::Stack::encoder ? whole.stacks.front() : whole.stacks.back();
    type.require(found.stack == stack, "be, with the keys beside it, a model that has such a stack");
    model.stacks.push_back(std::move(found));
    for (std::string& note : whole.notes) {
      if (!is_among(model.notes, note)) model.notes.push_back(std::move(note));
    }
  };
  add("encoder", hf::Stack::encoder);
  add("decoder", hf::Stack::decoder);
  return model;
}

/// Reads `config` as a model of the type `name`. Each step inwards is a level of the JSON, so this ends.
inline ModelPlan read_as(const Check& check, Request request, const Setting& config, std::string_view name) {
  const Holder* holder = row_named(holders, name);
  if (holder != nullptr || is_among(wrappers_with_own_sizes, name)) request.outer = OuterKeys::those_of_rope;
  if (!request.tower.empty() || is_among(wrappers_with_own_rope, name)) request.outer = OuterKeys::none;
  if (holder != nullptr) {
    const Setting inner = config[holder->section];
    if (!holder->type.empty()) return read_as(check, request, inner, holder->type);
    return read_as(check, request, inner, known_type(inner["model_type"]));
  }
  if (!request.tower.empty() && request.tower != tower_that_is(name)) return read_tower(check, request, config, name);
  if (is_among(joined_types, name)) return read_joined(request, config);
  const Wrapper* wrapper = row_named(wrappers, name);
  return wrapper != nullptr ? read_wrapped(request, config, *wrapper) : read_stacks(request, config, name);
}

/// With treat_as, a plain type reads the object for its kind of model, if the config has one.
inline ModelPlan read_treated(const Check& check, const Setting& root, std::string_view name, std::string_view tower) {
  check(is_known_type(name), "treat_as must be a known model type, got \"{}\"", name);
  const std::string_view kind = tower_that_is(name);
  const Setting part = root[std::string(kind.empty() ? "text" : kind) + "_config"];
  const bool borrowed = !root["model_type"].equals(name) && !part["model_type"].equals(name);
  const std::vector<const ModelType*> rows = rows_of(name, root);
  const bool inside =
      part && !rows.empty() && rows.front()->traits.section != part.name() && (tower.empty() || tower == kind);
  return read_as(check, {root, tower, borrowed}, inside ? part : root, name);
}

/// A stack with an object of its own reads is_causal there. Whether an outer one reaches it varies with the model.
inline ModelPlan read_model(const Check& check, const JsonTree& tree, std::string_view treat_as,
                            std::string_view tower = {}) {
  check(tower.empty() || tower == "vision" || tower == "audio", "tower must be vision, audio or empty, got \"{}\"",
        tower);
  ReadMarks marks(tree.places());
  const Setting root(check, JsonValue(tree), "", &marks), is_causal = root["is_causal"];
  const std::string_view name = treat_as.empty() ? known_type(root["model_type"]) : treat_as;
  ModelPlan model =
      treat_as.empty() ? read_as(check, {root, tower}, root, name) : read_treated(check, root, name, tower);
  model.type = name;
  if (!is_causal.is_flag() || is_causal.flag()) return model;
  for (LayerPlan& layer : model.stacks.back().layers) {
    if (layer.causal) layer.unhandled.emplace_back("is causal by its own keys, while the outermost is_causal is false");
  }
  return model;
}

}  // namespace posenc::detail
