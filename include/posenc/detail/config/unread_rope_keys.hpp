// The unread keys of rope_scaling and rope_parameters, which may say one thing twice, or speak of layers that the stack
// lacks.
#pragma once

#include <string_view>

#include "agreement.hpp"
#include "settings.hpp"

namespace posenc::detail {

/// Whether `key` was read in `object`, or in its entry for a type of layer.
inline bool was_read_in(const Setting& object, std::string_view key) {
  bool found = object.member(key).was_read();
  object.for_each_member(
      [&](std::string_view, const Setting& entry) { found = found || entry.member(key).was_read(); });
  return found;
}

inline bool is_layer_entry(const ReadRow& row, std::string_view key) {
  return key == row.traits.rope.global_entry || key == row.traits.rope.local_entry;
}

/// `value` is the member `key` of `object`, which holds parameters of RoPE.
inline bool is_idle_in_rope(const ReadRow& row, const Setting& object, std::string_view key, const Setting& value) {
  const RopeTraits& rope = row.traits.rope;
  const Setting scaling = row.config.given()["rope_scaling"];
  if (is_layer_entry(row, key)) {
    const bool consulted = was_read_in(value, "rope_theta") || was_read_in(value, "rope_type");
    return rope.sharing != RopeSharing::shared && scaling.has_no_elements() && !consulted;
  }
  if (key == "type" || key == "rope_type") {
    const Setting other = object[key == "type" ? "rope_type" : "type"];
    if (value.spells("default") || (value.spells("mrope") && rope.axes != MultiAxis::no)) return true;
    if (other.was_read() && (value.is_same_as(other) || (other.spells("longrope") && value.spells("su")))) return true;
  }
  return scaling.member(key).was_read() && value.is_same_as(scaling.member(key));
}

}  // namespace posenc::detail
