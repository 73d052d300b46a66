// A model's layers, in words and as facts, whichever format they were read from.
#pragma once

#include <posenc/gguf.hpp>
#include <posenc/hf.hpp>

#include <algorithm>
#include <filesystem>
#include <string>
#include <vector>

#include "describe.hpp"
#include "facts.hpp"
#include "source.hpp"

namespace examples {

struct InspectedLayer {
  std::string text;
  Facts facts;
  std::vector<double> frequencies = {};

  bool operator==(const InspectedLayer&) const = default;
};

struct InspectedStack {
  std::string name;
  std::vector<InspectedLayer> layers = {};
};

struct InspectedModel {
  std::filesystem::path file;
  std::string format, type;
  std::vector<std::string> notes;
  std::vector<InspectedStack> stacks = {};
};

/// The layers for which something is the same.
template <class T>
struct Group {
  T value;
  std::vector<Index> layers = {};

  /// "layers 0-4, 6, 8-9"
  std::string in_words() const {
    std::string text = layers.size() == 1 ? "layer " : "layers ";
    for (std::size_t first = 0, last = 0; first < layers.size(); first = ++last) {
      while (last + 1 < layers.size() && layers[last + 1] == layers[last] + 1) ++last;
      text += words(first == 0 ? "" : ", ", layers[first], last == first ? "" : words('-', layers[last]));
    }
    return text;
  }
};

/// Of a value for each layer.
template <class T>
std::vector<Group<T>> grouped(const std::vector<T>& values) {
  std::vector<Group<T>> groups;
  for (Index index = 0; const T& value : values) {
    auto group = std::find_if(groups.begin(), groups.end(), [&](const Group<T>& own) { return own.value == value; });
    if (group == groups.end()) group = groups.insert(group, {value});
    group->layers.push_back(index++);
  }
  return groups;
}

/// A `length` of 0 leaves the encoding as it is.
template <class Config>
InspectedLayer inspect_layer(const Config& config, posenc::hf::Stack stack, Index index, Index length) try {
  if (!config.has_attention(index, stack)) return {"  no self-attention, so no encoding\n", {{"attention", false}}};
  posenc::hf::Layer<float> layer = config.template layer<float>(index, stack);
  if (length > 0) layer.encoding = layer.encoding.at_length(length);
  const Description description(layer);
  Facts facts = {{"attention", true}};
  facts.update(facts_of(layer));
  return {description.text(), facts, description.frequencies()};
} catch (const posenc::Error& error) {  // a sound config may still have a layer that no Layer expresses
  return {words("  ", error.what(), '\n'), {{"attention", true}, {"error", error.what()}}};
}

inline InspectedModel inspect_model(const std::string& argument, const posenc::hf::ConfigOptions& options,
                                    Index length) {
  const std::filesystem::path file = find_file(argument);
  const auto inspect = [&](const char* format, const auto& config) {
    InspectedModel model{file, format, config.model_type(), config.notes()};
    for (const posenc::hf::Stack stack : config.stacks()) {
      model.stacks.push_back({stack == posenc::hf::Stack::encoder ? "encoder" : "decoder"});
      for (Index index = 0; index < config.layers(stack); ++index) {
        model.stacks.back().layers.push_back(inspect_layer(config, stack, index, length));
      }
    }
    return model;
  };
  if (is_gguf(file)) return inspect("gguf", posenc::gguf::Config::load(file));
  return inspect("hf", posenc::hf::Config::load(file, options));
}

}  // namespace examples
