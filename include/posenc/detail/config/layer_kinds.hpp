// Which layers of a stack are global, local or without attention. A config lists them in layer_types; where it does
// not, the model type's pattern decides.
#pragma once

#include <array>
#include <string_view>
#include <utility>
#include <vector>

#include "settings.hpp"

namespace posenc::detail {

enum class LayerKind { full, sliding, chunked, no_attention, cross_attention };
using LayerKinds = std::vector<LayerKind>;

struct LayerPattern;

/// Says for each layer whether it is a full one.
using FullLayers = std::vector<bool> (*)(const Settings& config, const LayerPattern& pattern, Index layers);

struct LayerPattern {
  FullLayers full = nullptr;              // null: all of them, whatever the config lists
  LayerKind others = LayerKind::sliding;  // the kind of the rest
  Index period = 1;
  std::string_view key = {};  // holds the period, or whatever else `full` goes by
  Spellings list = {"layer_types"};
};

inline LayerKind kind_named(const Setting& name) {
  constexpr LayerKind full = LayerKind::full, sliding = LayerKind::sliding, no_attention = LayerKind::no_attention;
  constexpr auto names = std::to_array<std::pair<std::string_view, LayerKind>>({
      {"full_attention", full},
      {"attention", full},
      {"global", full},
      {"hybrid", full},
      {"deepseek_sparse_attention", full},
      {"qwen_sparse_attention", full},
      {"compressed_sparse_attention", full},
      {"heavily_compressed_attention", full},
      {"sliding_attention", sliding},
      {"hybrid_sliding", sliding},
      {"local", sliding},
      {"chunked_attention", LayerKind::chunked},
      {"linear_attention", no_attention},
      {"mamba", no_attention},
      {"recurrent", no_attention},
      {"conv", no_attention},
      {"mlp", no_attention},
      {"moe", no_attention},
  });
  for (const auto& [spelling, kind] : names) {
    if (spelling == name.text()) return kind;
  }
  name.refuse("be a known type of layer");
}

inline bool names_full_layer(const Setting& name, const LayerPattern& pattern) {
  const LayerKind kind = kind_named(name);
  name.require(kind == LayerKind::full || kind == pattern.others, "be a type of layer that this model type has");
  return kind == LayerKind::full;
}

/// In no_rope_layers, 1 means that the layer does rotate.
inline bool is_listed_as_rotary(const Settings& config, Index layer, Index layers) {
  const Setting listed = config["no_rope_layers"];
  if (!listed.has_no_elements()) return listed.of_layer(layer, layers).flag();
  return (layer + 1) % config["no_rope_layer_interval"].whole(1, max_context) != 0;
}

namespace full_layers {

template <class Predicate>
std::vector<bool> where(Index layers, const Predicate& is_full) {
  std::vector<bool> full;
  for (Index layer = 0; layer < layers; ++layer) full.push_back(is_full(layer));
  return full;
}

inline Index period_of(const Settings& config, const LayerPattern& pattern) {
  return !pattern.key.empty() && config[pattern.key] ? config[pattern.key].whole(1, max_context) : pattern.period;
}

/// Numbers past the last layer are those of a model that has been cut short.
inline std::vector<bool> numbered(const Setting& numbers, Index first, Index layers) {
  std::vector<bool> full(to_size(layers));
  for (const Setting& number : numbers.list(0, max_layers)) {
    const Index layer = number.whole(first, max_layers) - first;
    if (layer < layers) full[to_size(layer)] = true;
  }
  return full;
}

inline std::vector<bool> all(const Settings&, const LayerPattern&, Index layers) {
  return std::vector<bool>(to_size(layers), true);
}

inline std::vector<bool> none(const Settings&, const LayerPattern&, Index layers) {
  return std::vector<bool>(to_size(layers), false);
}

inline std::vector<bool> last_of_period(const Settings& config, const LayerPattern& pattern, Index layers) {
  return where(layers, [period = period_of(config, pattern)](Index i) { return (i + 1) % period == 0; });
}

inline std::vector<bool> first_of_period(const Settings& config, const LayerPattern& pattern, Index layers) {
  return where(layers, [period = period_of(config, pattern)](Index i) { return i % period == 0; });
}

inline std::vector<bool> counted_from_end(const Settings& config, const LayerPattern& pattern, Index layers) {
  return where(layers, [&, period = period_of(config, pattern)](Index i) { return (layers - 1 - i) % period == 0; });
}

inline std::vector<bool> first_and_last_of_period(const Settings& config, const LayerPattern& pattern, Index layers) {
  std::vector<bool> full = last_of_period(config, pattern, layers);
  full.front() = true;
  return full;
}

inline std::vector<bool> last_of_period_or_stack(const Settings& config, const LayerPattern& pattern, Index layers) {
  return last_of_period(config, {.period = min_of(period_of(config, pattern), layers)}, layers);
}

inline std::vector<bool> at_offset_in_period(const Settings& config, const LayerPattern& pattern, Index layers) {
  const Index period = period_of(config, pattern), offset = config["attn_layer_offset"].whole(0, period - 1);
  return where(layers, [&](Index i) { return i % period == offset; });
}

inline std::vector<bool> third_then_at_offset(const Settings& config, const LayerPattern& pattern, Index layers) {
  const std::vector<bool> rest = at_offset_in_period(config, pattern, layers);
  return where(layers, [&](Index i) { return i == 2 || (i > 2 && rest[to_size(i - 3)]); });
}

/// A prefix of dense layers has a period of its own.
inline std::vector<bool> last_of_two_periods(const Settings& config, const LayerPattern& pattern, Index layers) {
  const Index prefix = config["first_k_dense_replace"].whole(0, layers), period = period_of(config, pattern);
  const Index first_period = config["prefix_dense_sliding_window_pattern"].whole(1, max_context);
  return where(layers, [&](Index i) { return (i < prefix ? (i + 1) % first_period : (i - prefix + 1) % period) == 0; });
}

inline std::vector<bool> below_max_window_layers(const Settings& config, const LayerPattern&, Index layers) {
  return where(layers, [end = config["max_window_layers"].whole(0, max_context)](Index i) { return i < end; });
}

inline std::vector<bool> odd_or_from_max_window_layers(const Settings& config, const LayerPattern&, Index layers) {
  const Index first = config["max_window_layers"].whole(0, max_context);
  return where(layers, [&](Index i) { return i % 2 == 1 || i >= first; });
}

inline std::vector<bool> rotary(const Settings& config, const LayerPattern&, Index layers) {
  return where(layers, [&](Index i) { return is_listed_as_rotary(config, i, layers); });
}

inline std::vector<bool> not_rotary(const Settings& config, const LayerPattern&, Index layers) {
  return where(layers, [&](Index i) { return !is_listed_as_rotary(config, i, layers); });
}

inline std::vector<bool> by_number(const Settings& config, const LayerPattern& pattern, Index layers) {
  return config[pattern.key] ? numbered(config[pattern.key], 0, layers) : all(config, pattern, layers);
}

inline std::vector<bool> not_by_number(const Settings& config, const LayerPattern& pattern, Index layers) {
  std::vector<bool> full = numbered(config[pattern.key], 0, layers);
  full.flip();
  return full;
}

inline std::vector<bool> by_number_from_one(const Settings& config, const LayerPattern& pattern, Index layers) {
  if (config[pattern.key]) return numbered(config[pattern.key], 1, layers);
  return where(layers, [&](Index i) { return i != 0 && i % pattern.period == 0; });
}

/// A list of types that repeats.
inline std::vector<bool> by_cycle(const Settings& config, const LayerPattern& pattern, Index layers) {
  const std::vector<Setting> cycle = config[pattern.key].list(1, max_layers);
  return where(layers, [&](Index i) { return names_full_layer(cycle[to_size(i) % cycle.size()], pattern); });
}

/// A list of [types, repeats].
inline std::vector<bool> by_runs(const Settings& config, const LayerPattern& pattern, Index layers) {
  const Setting runs = config[pattern.key];
  std::vector<bool> full;
  for (const Setting& run : runs.list(1, max_layers)) {
    const std::vector<Setting> parts = run.list(2, 2), types = parts[0].list(1, max_layers);
    const Index count = parts[1].whole(0, max_layers) * std::ssize(types);
    runs.require(std::ssize(full) + count <= layers, "describe {} layers", layers);
    for (Index i = 0; i < count; ++i) full.push_back(names_full_layer(types[to_size(i) % types.size()], pattern));
  }
  runs.require(std::ssize(full) == layers, "describe {} layers", layers);
  return full;
}

/// A letter for each layer: * for attention; M, E and - for Mamba, experts and a plain MLP.
inline std::vector<bool> by_letter(const Settings& config, const LayerPattern& pattern, Index layers) {
  const std::string_view letters = config[pattern.key].text();
  config[pattern.key].require(std::ssize(letters) == layers && letters.find_first_not_of("*ME-") == letters.npos,
                              "have one of * M E - for each of {} layers", layers);
  return where(layers, [&](Index i) { return letters[to_size(i)] == '*'; });
}

/// The layers that also see compressed keys.
inline std::vector<bool> by_compression(const Settings& config, const LayerPattern& pattern, Index layers) {
  const Setting ratios = config[pattern.key];
  return where(layers, [&](Index i) { return !ratios || ratios.of_layer(i, layers).whole(0, max_context) != 0; });
}

}  // namespace full_layers

inline LayerKinds read_layer_kinds(const Settings& config, const LayerPattern& pattern, Index layers) {
  LayerKinds kinds(to_size(layers), LayerKind::full);
  if (pattern.full == nullptr) return kinds;
  std::vector<bool> full;
  if (!pattern.list.front().empty() && config.any_of(pattern.list)) {
    for (const Setting& name : config.any_of(pattern.list).list(layers, layers)) {
      full.push_back(names_full_layer(name, pattern));
    }
  } else {
    full = pattern.full(config, pattern, layers);
  }
  for (std::size_t i = 0; i < kinds.size(); ++i) kinds[i] = full[i] ? LayerKind::full : pattern.others;
  return kinds;
}

}  // namespace posenc::detail
