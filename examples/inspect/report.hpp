// What inspect prints: one model or a comparison, in words or as JSON, and the table of frequencies.
#pragma once

#include <iomanip>
#include <string>

#include "compare.hpp"

namespace examples {

inline std::string heading_of(const InspectedModel& model) {
  std::string text = words(model.format == "gguf" ? "GGUF architecture " : "model type ", model.type, '\n');
  for (const std::string& note : model.notes) text += words("note: the file ", note, '\n');
  return text;
}

inline std::string in_words(const InspectedModel& model) {
  std::string text = heading_of(model);
  for (const InspectedStack& stack : model.stacks) {
    for (const auto& group : grouped(stack.layers)) {
      text += words('\n', stack.name, ' ', group.in_words(), '\n', group.value.text);
    }
  }
  return text;
}

inline std::string in_words(const Difference& difference) {
  const auto brief = [](const Facts& value) {
    if (value.is_number_float()) return words(std::setprecision(8), value.get<double>());
    if (value.is_array() && !value.empty() && value[0].is_number()) return words(value.size(), " values");
    return value.is_object() ? "present"
           : value.is_null() ? "none"
                             : value.dump(-1, ' ', false, Facts::error_handler_t::replace);
  };
  const auto& [field, a, b, expected] = difference;
  if (!a.is_array() || !b.is_array() || a.size() != b.size() || expected) {
    return words("  ", field, ": ", brief(a), " against ", brief(b),
                 expected ? ", as after a sound conversion\n" : "\n");
  }
  std::size_t count = 0, last = 0;
  for (std::size_t i = 0; i < a.size(); ++i) {
    if (!agree(a[i], b[i])) ++count, last = i;
  }
  return words("  ", field, ": ", count, " of ", a.size(), " differ, such as number ", last, ", ", brief(a[last]),
               " against ", brief(b[last]), '\n');
}

inline std::string in_words(const InspectedModel& a, const InspectedModel& b, const Comparison& comparison) {
  std::string text =
      words("first:  ", a.file.string(), ", ", heading_of(a), "second: ", b.file.string(), ", ", heading_of(b));
  if (!comparison.of_models.empty()) text += "\nthe models\n";
  for (const Difference& difference : comparison.of_models) text += in_words(difference);
  for (const auto& [stack, group] : comparison.of_layers) {
    text += words('\n', stack, ' ', group.in_words(), '\n');
    for (const Difference& difference : group.value) text += in_words(difference);
  }
  return text +
         (comparison.same() ? "\nThey treat positions alike. Their weights were not compared.\n" : "\nThey differ.\n");
}

inline Facts as_json(const InspectedModel& model) {
  Facts stacks = Facts::object();
  for (const InspectedStack& stack : model.stacks) {
    stacks[stack.name] = Facts::array();
    for (const InspectedLayer& layer : stack.layers) stacks[stack.name].push_back(layer.facts);
  }
  return {{"file", model.file.string()},
          {"format", model.format},
          {"model_type", model.type},
          {"notes", model.notes},
          {"stacks", stacks}};
}

inline Facts as_json(const InspectedModel& a, const InspectedModel& b, const Comparison& comparison) {
  Facts differences = Facts::array();
  const auto add = [&](const Facts& stack, const Facts& layers, const Differences& some) {
    for (const auto& [field, first, second, expected] : some) {
      differences.push_back({{"stack", stack},
                             {"layers", layers},
                             {"field", field},
                             {"first", first},
                             {"second", second},
                             {"expected", expected}});
    }
  };
  add({}, {}, comparison.of_models);
  for (const auto& [stack, group] : comparison.of_layers) add(stack, group.layers, group.value);
  return {{"same", comparison.same()}, {"differences", differences}, {"first", as_json(a)}, {"second", as_json(b)}};
}

inline std::string as_csv(const InspectedModel& model) {
  std::string text = "stack,layer,pair,radians_per_token,wavelength_in_tokens\n";
  for (const InspectedStack& stack : model.stacks) {
    for (std::size_t index = 0; index < stack.layers.size(); ++index) {
      for (Index pair = 0; const double frequency : stack.layers[index].frequencies) {
        text += words(std::setprecision(17), stack.name, ',', index, ',', pair++, ',', frequency, ',',
                      wavelength(frequency), '\n');
      }
    }
  }
  return text;
}

}  // namespace examples
