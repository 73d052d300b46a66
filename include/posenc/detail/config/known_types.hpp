// Finds a model type among all the tables.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string_view>
#include <vector>

#include "audio_types.hpp"
#include "model_types.hpp"
#include "own_code.hpp"
#include "refused_types.hpp"
#include "settings.hpp"
#include "vision_types.hpp"
#include "wrappers.hpp"

namespace posenc::detail {

template <class Row, std::size_t Count>
const Row* row_named(const Row (&rows)[Count], std::string_view name) {
  const Row* found = std::find_if(rows, rows + Count, [&](const Row& row) { return row.name == name; });
  return found == rows + Count ? nullptr : found;
}

/// "vision" or "audio" for a type that is only such a model, and nothing for any other.
inline std::string_view tower_that_is(std::string_view name) {
  if (row_named(vision_types, name) != nullptr) return "vision";
  return row_named(audio_types, name) != nullptr ? "audio" : "";
}

inline bool is_known_type(std::string_view name) {
  return row_named(model_types, name) != nullptr || !tower_that_is(name).empty() ||
         row_named(wrappers, name) != nullptr || row_named(holders, name) != nullptr || is_among(joined_types, name) ||
         brings_own_code(name);
}

/// Null unless it is one of the names that a row lists.
inline const RefusedTypes* refusal_of(std::string_view name) {
  for (const RefusedTypes& row : refused_types) {
    if (is_among(words_in(row.names), name)) return &row;
  }
  return nullptr;
}

inline std::string_view known_type(const Setting& type) {
  if (is_known_type(type.text())) return type.text();
  if (const RefusedTypes* refused = refusal_of(type.text())) {
    type.refuse("be a supported type, and this one {}", refused->reason);
  }
  type.refuse("be a known type, or else treat_as must name one whose rules it follows");
}

/// One for each stack. None for a type that only holds another.
inline std::vector<const ModelType*> rows_of(std::string_view name, const Setting& config) {
  if (const ModelType* own = own_code_type(name, config)) return {own};
  std::vector<const ModelType*> rows;
  const auto add = [&](const auto& table) {
    for (const ModelType& type : table) {
      if (type.name == name) rows.push_back(&type);
    }
  };
  add(model_types);
  add(vision_types);
  add(audio_types);
  return rows;
}

}  // namespace posenc::detail
