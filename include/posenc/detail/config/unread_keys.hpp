// What becomes of the keys that the reader did not use. One that bears on position or on a size is harmless if it
// agrees with the layers or is idle in the type. Any other is named:
//
//   in an Error    if the type is only borrowed and the key decides a layer, or if a default would stand in its place
//                  and the model has code of its own
//   in unhandled   if it is known to add a step to attention
//   in the notes   otherwise, as the type's own code in transformers ignores it too
#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "agreement.hpp"
#include "key_words.hpp"
#include "settings.hpp"
#include "spellings.hpp"

namespace posenc::detail {

class UnreadKeys {
 public:
  /// `rows` are all that was read of the config, as `type`.
  UnreadKeys(std::vector<ReadRow>& rows, std::string_view type, bool borrowed)
      : rows_(rows), type_(type), borrowed_(borrowed) {}

  /// Returns the notes.
  std::vector<std::string> account_for(const Setting& root) && {
    has_own_code_ = root["auto_map"] || rows_.front().config.given()["auto_map"];
    std::vector<std::string> seen;
    for (const ReadRow& row : rows_) {
      const Setting& section = row.config.given();
      if (is_among(seen, section.name()) || (section.name().empty() && !seen.empty())) continue;
      seen.push_back(section.name());
      walk(section, Place::stack);
    }
    if (!seen.front().empty()) walk(root, Place::outside);
    if (unnamed_ > 0) notes_.push_back(filled_in("has {} more keys like those", unnamed_));
    return std::move(notes_);
  }

 private:
  /// `rope` is inside rope_scaling or rope_parameters, where every key bears on position.
  enum class Place { stack, outside, rope };
  static constexpr std::size_t most_notes = 32;

  template <class Predicate>
  bool any_row(const Predicate& holds) const {
    return std::any_of(rows_.begin(), rows_.end(), holds);
  }

  void walk(const Setting& object, Place place) {
    object.for_each_member([&](std::string_view key, const Setting& value) {
      if (key == "auto_map" && !value.has_no_elements()) {
        note(filled_in("names code of the model's own in {}, which may differ from what is known of {}", value.name(),
                       type_),
             true);
      } else if (!value.has_no_elements() && attends()) {
        visit_member(object, key, value, place);
      }
    });
  }

  bool attends() const {
    return any_row([](const ReadRow& row) { return row.any_layer([](const LayerPlan&) { return true; }); });
  }

  void visit_member(const Setting& object, std::string_view key, const Setting& value, Place place) {
    if (value.was_read()) return note_other_spelling(key, value, place);
    if (place == Place::outside && is_repeated_inside(key, value)) return;
    if (place == Place::rope && is_repeated_in_rope(object, key, value)) return;
    if (key == "dual_chunk_attention_config") {
      return leave_unhandled(filled_in("takes other distances to keys beyond its own chunk, by {}", value.name()));
    }
    const bool holds_rope = key == "rope_scaling" || key == "rope_parameters";
    if (holds_rope && any_row([](const ReadRow& row) { return row.has_rope_off(); })) return;
    if (value.is_object() && (holds_rope || place == Place::rope)) return walk(value, Place::rope);
    if (value.is_object() && key == "attn_config") return walk(value, place);
    judge(key, value, place);
  }

  void judge(std::string_view key, const Setting& value, Place place) {
    const Synonyms* group = synonyms_of(key);
    const bool suspect = group != nullptr || place == Place::rope || looks_positional(key) || key == "block_configs";
    if (!suspect || is_among(harmless_keys, key)) return;
    if (any_row([&](const ReadRow& row) { return is_among(row.traits.idle_keys, key); })) return;
    bool decides = place == Place::rope && key == "factor" && !value.is_about(1);
    for (const ReadRow& row : rows_) {
      const std::optional<bool> agrees =
          group != nullptr ? agrees_on(group->quantity, row, key, value) : agrees_on_feature(row, key, value);
      if (agrees.value_or(false) || (group == nullptr && is_idle_in_type(row, key, value))) return;
      decides = decides || agrees.has_value();
    }
    if (group != nullptr) {
      // The type's own name for it is in the file too, so the layers do not rest on a default.
      const bool overruled = any_row([&](const ReadRow& row) { return is_stated(row, group->quantity); });
      if (!overruled && yields_to_default(group->quantity, key, place)) {
        value.require(!borrowed_ && !has_own_code_, "stand where {} reads it, or a default takes its place", type_);
        return note(filled_in("sets {} to {} where {} does not read it, so a default stands, as in transformers",
                              value.name(), value.shown(), type_));
      }
      decides = !overruled && group->quantity != Quantity::length;
    }
    value.require(!(borrowed_ && decides), "agree with the rules of {}, which treat_as names and which lack it", type_);
    note(filled_in("sets {} to {}, which {} does not use", value.name(), value.shown(), type_));
  }

  static bool is_stated(const ReadRow& row, Quantity quantity) {
    const Spellings& own = own_spellings(row.traits, quantity);
    if (own.front().empty()) return false;
    const Setting stated = row.config.stated(own);
    if (quantity != Quantity::theta && quantity != Quantity::fraction)
      return quantity == Quantity::width ? bool(stated) : stated.was_read();
    const std::string_view inner = quantity == Quantity::theta ? "rope_theta" : "partial_rotary_factor";
    const Setting& given = row.config.given();
    return stated.was_read() || has_read(given["rope_scaling"], inner) || has_read(given["rope_parameters"], inner);
  }

  /// Whether `key` was read in `object`, or in its entry for a type of layer.
  static bool has_read(const Setting& object, std::string_view key) {
    bool found = false;
    object.for_each_member([&](std::string_view name, const Setting& value) {
      found = found || (name == key && value.was_read()) || (value.is_object() && value[key].was_read());
    });
    return found;
  }

  bool yields_to_default(Quantity quantity, std::string_view key, Place place) const {
    return any_row([&](const ReadRow& row) {
      if (quantity == Quantity::theta || quantity == Quantity::fraction) {
        return row.has<RopePlan>() && row.traits.rope.dialect != RopeDialect::fixed &&
               row.traits.head != HeadShape::latent && place != Place::rope;
      }
      return place == Place::outside && quantity != Quantity::window && rows_.size() == 1 &&
             is_among(own_spellings(row.traits, quantity), key);
    });
  }

  bool is_repeated_inside(std::string_view key, const Setting& value) const {
    return any_row([&](const ReadRow& row) { return value.is_same_as(row.config.given().member(key)); });
  }

  bool is_repeated_in_rope(const Setting& object, std::string_view key, const Setting& value) const {
    if (key == "type" || key == "rope_type") {
      const Setting other = object[key == "type" ? "rope_type" : "type"];
      return value.spells("default") || value.is_same_as(other) || (other.spells("longrope") && value.spells("su")) ||
             (value.spells("mrope") && rows_.front().traits.rope.axes != MultiAxis::no);
    }
    return any_row([&](const ReadRow& row) {
      const RopeTraits& rope = row.traits.rope;
      // The parameters of a type of layer that the stack lacks.
      if (key == rope.global_entry || key == rope.local_entry) {
        return rope.sharing != RopeSharing::shared && !has_read(value, "rope_theta") && !has_read(value, "rope_type") &&
               object.name() == row.config.given()["rope_parameters"].name() &&
               row.config["rope_scaling"].has_no_elements();
      }
      const Setting twin = row.config.given()["rope_scaling"].is_object()
                               ? row.config.given()["rope_scaling"].member(key)
                               : value.absent();
      return twin.was_read() && value.is_same_as(twin);
    });
  }

  void note_other_spelling(std::string_view key, const Setting& value, Place place) {
    const Synonyms* group = synonyms_of(key);
    if (group == nullptr || borrowed_ || place != Place::stack) return;
    const auto is_own = [&](const ReadRow& row) {
      const Spellings& own = own_spellings(row.traits, group->quantity);
      return key == group->keys.front() || is_among(own, key) || value.name().find("attn_config.") != std::string::npos;
    };
    if (any_row(is_own)) return;
    note(filled_in("has no {}, so its {} was read in place of a default",
                   own_spellings(rows_.front().traits, group->quantity).front(), value.name()));
  }

  void note(std::string words, bool always = false) {
    if (always || notes_.size() < most_notes) return notes_.push_back(std::move(words));
    ++unnamed_;
  }

  void leave_unhandled(const std::string& words) {
    for (ReadRow& row : rows_) {
      for (LayerPlan& layer : row.layers) {
        if (layer.has_attention) layer.unhandled.push_back(words);
      }
    }
  }

  std::vector<ReadRow>& rows_;
  std::string_view type_;
  bool borrowed_, has_own_code_ = false;
  std::vector<std::string> notes_;
  Index unnamed_ = 0;
};

}  // namespace posenc::detail
