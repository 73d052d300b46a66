// What becomes of the keys that the reader did not use. One that bears on position or on a size is harmless if it
// agrees with the layers or is idle in the type. Any other is named:
//
//   in an Error    if the type is only borrowed and the key decides a layer; or if a default would stand in its place
//                  and the model has code of its own
//   in unhandled   if it is known to add a step to attention
//   in the notes   otherwise, as the type's code in transformers ignores it too
#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "agreement.hpp"
#include "key_words.hpp"
#include "settings.hpp"
#include "spellings.hpp"
#include "unread_rope_keys.hpp"

namespace posenc::detail {

/// Which keys outside a stack's object may have been meant for it. The others are those of another part of the model.
enum class OuterKeys { all, those_of_rope, none };

class UnreadKeys {
 public:
  /// `rows` are all that was read of the config, as `type`.
  UnreadKeys(std::vector<ReadRow>& rows, std::string_view type, bool borrowed, OuterKeys outer)
      : rows_(rows), type_(type), borrowed_(borrowed), outer_(outer) {}

  /// Returns the notes.
  std::vector<std::string> account_for(const Setting& root) && {
    note_own_code(root);
    if (!any_row([](const ReadRow& row) { return row.any_layer([](const LayerPlan&) { return true; }); }))
      return notes_;
    const bool nested = !rows_.front().config.given().name().empty();
    for (std::size_t i = 0; i < rows_.size(); ++i) {
      const Setting& section = rows_[i].config.given();
      if (i > 0 && section.name() == rows_[i - 1].config.given().name()) continue;
      if (nested) note_own_code(section);
      walk(section, Place::stack);
    }
    const Setting& section = rows_.front().config.given();
    if (nested && !section) note_stand_ins(root, section);
    if (nested && outer_ == OuterKeys::all) walk(root, Place::outside);
    if (nested) walk_way_in(root, section.name());
    if (unnamed_ > 0) notes_.push_back(filled_in("has {} more keys like those", unnamed_));
    return std::move(notes_);
  }

 private:
  enum class Place {
    stack,       // among the stack's own keys
    outside,     // in the config that holds those
    rope,        // in rope_scaling or rope_parameters, where every key bears on position
    rope_entry,  // in their entry for a type of layer
  };
  static constexpr std::size_t most_notes = 32;
  static constexpr std::string_view rope_keys[] = {"rope_theta", "rope_scaling", "rope_parameters"};

  static bool is_in_rope(Place place) { return place == Place::rope || place == Place::rope_entry; }

  template <class Predicate>
  bool any_row(const Predicate& holds) const {
    return std::any_of(rows_.begin(), rows_.end(), holds);
  }

  void note_own_code(const Setting& object) {
    if (object["auto_map"].has_no_elements()) return;
    has_own_code_ = true;
    notes_.push_back(filled_in("says in {} that the model has code of its own, which may differ from the rules of {}",
                               object["auto_map"].name(), type_));
  }

  /// The stack's object is missing, so all is a default. That is no surprise only in a file that says nothing else.
  void note_stand_ins(const Setting& root, const Setting& section) {
    bool says_more = false;
    root.for_each_member([&](std::string_view key, const Setting& value) {
      const bool is_model = holds_sizes(value, 2);
      says_more = says_more || is_model || synonyms_of(key) != nullptr;
      value.require(!is_model || !section.name().ends_with("text_config") || !names_a_language_model(key),
                    "be named {}, or a default model takes its place", section.name());
    });
    if (says_more) note(filled_in("has no {}, so the defaults of {} stand", section.name(), type_));
  }

  /// The objects around the stack's, for their RoPE and their code.
  void walk_way_in(const Setting& root, std::string_view path) {
    const auto walk_rope = [&](const Setting& object) {
      if (outer_ == OuterKeys::none) return;
      for (const std::string_view key : rope_keys) visit_member(object, key, object.member(key), Place::outside);
    };
    if (outer_ != OuterKeys::all) walk_rope(root);
    for (std::size_t dot = path.find('.'); dot != std::string_view::npos; dot = path.find('.', dot + 1)) {
      const Setting object = root[path.substr(0, dot)];
      note_own_code(object);
      walk_rope(object);
    }
  }

  void walk(const Setting& object, Place place) {
    object.for_each_member(
        [&](std::string_view key, const Setting& value) { visit_member(object, key, value, place); });
  }

  void visit_member(const Setting& object, std::string_view key, const Setting& value, Place place) {
    if (value.has_no_elements()) return;
    if (value.was_read()) return note_other_spelling(key, value, place);
    const bool repeated = any_row([&](const ReadRow& row) {
      if (is_in_rope(place)) return is_idle_in_rope(row, object, key, value);
      return place == Place::outside && value.is_same_as(row.config.given().member(key));
    });
    if (repeated || (value.is_object() && enter(object, key, value, place))) return;
    judge(key, value, place);
  }

  /// Returns whether it has dealt with the object `value`.
  bool enter(const Setting& parent, std::string_view key, const Setting& value, Place place) {
    if (is_in_rope(place)) {
      if (place == Place::rope_entry || !is_layer_entry(rows_.front(), key)) return false;
      walk(value, Place::rope_entry);
    } else if (key == "rope_scaling" || key == "rope_parameters") {
      if (!any_row([](const ReadRow& row) { return row.has_rope_off(); })) walk(value, Place::rope);
    } else if (key == "attn_config" && !parent.name().ends_with(key)) {
      walk(value, place);
    } else if (key == "dual_chunk_attention_config") {
      leave_unhandled(filled_in("takes other distances to keys beyond its own chunk, by {}", value.name()));
    } else if (key == "text_config" || key == "llm_config" || key == "language_config") {
      if (value.name() != rows_.front().config.given().name()) note_unused(value);
    } else {
      return false;
    }
    return true;
  }

  void judge(std::string_view key, const Setting& value, Place place) {
    const Synonyms* group = synonyms_of(key);
    if (place == Place::stack && any_row([&](const ReadRow& row) { return may_replace_a_default(row, key); })) {
      return note_unused(value);
    }
    if (!(group != nullptr || is_in_rope(place) || looks_positional(key)) || is_among(harmless_keys, key)) return;
    const bool at_home = place == Place::stack;
    bool decides = is_in_rope(place) && key == "factor" && !value.is_about(1);
    for (const ReadRow& row : rows_) {
      const std::optional<bool> agrees = group != nullptr ? agrees_on(group->quantity, row, at_home ? key : "", value)
                                                          : agrees_on_feature(row, key, value);
      if (agrees.value_or(false) || (at_home && is_idle_in_type(row, key, value))) return;
      decides = decides || agrees.has_value();
    }
    if (group != nullptr) {
      const bool overruled = any_row([&](const ReadRow& row) { return is_stated(row, group->quantity); });
      if (!overruled && yields_to_default(group->quantity, key, place)) {
        value.require(!borrowed_ && !has_own_code_, "stand where {} reads it, or a default takes its place", type_);
        return note(filled_in("sets {} to {} where {} does not read it, so a default stands, as in transformers",
                              value.name(), value.shown(), type_));
      }
      // Hybrids without RoPE are often saved with its keys.
      const bool stale = is_of_rope(group->quantity) && rows_.front().traits.scheme == Scheme::none;
      decides = !overruled && !stale && group->quantity != Quantity::length;
    }
    value.require(!(borrowed_ && decides), "agree with the rules of {}, which treat_as names and which lack it", type_);
    note_unused(value);
  }

  /// Whether the layers have the quantity from the file, and not from a default.
  static bool is_stated(const ReadRow& row, Quantity quantity) {
    const Spellings& own = own_spellings(row.traits, quantity);
    if (own.front().empty()) return false;
    const Setting stated = row.config.stated(own);
    if (stated.was_read() || (stated && quantity == Quantity::width)) return true;
    if (!is_of_rope(quantity)) return false;
    const std::string_view inner = quantity == Quantity::theta ? "rope_theta" : "partial_rotary_factor";
    const Setting& given = row.config.given();
    return was_read_in(given["rope_scaling"], inner) || was_read_in(given["rope_parameters"], inner);
  }

  /// Whether the type has that very setting, but looks for it elsewhere.
  bool yields_to_default(Quantity quantity, std::string_view key, Place place) const {
    return any_row([&](const ReadRow& row) {
      if (is_of_rope(quantity)) {
        return row.has<RopePlan>() && row.traits.rope.dialect != RopeDialect::fixed &&
               row.traits.head != HeadShape::latent && !is_in_rope(place);
      }
      return place == Place::outside && quantity != Quantity::window && rows_.size() == 1 &&
             is_among(own_spellings(row.traits, quantity), key);
    });
  }

  void note_other_spelling(std::string_view key, const Setting& value, Place place) {
    const Synonyms* group = synonyms_of(key);
    if (group == nullptr || borrowed_ || place != Place::stack) return;
    const auto own = [&](const ReadRow& row) { return own_spellings(row.traits, group->quantity); };
    if (key == group->keys.front() || value.name().find("attn_config.") != std::string::npos) return;
    if (any_row([&](const ReadRow& row) { return is_among(own(row), key); })) return;
    note(filled_in("has no {}, so its {} was read in place of a default", own(rows_.front()).front(), value.name()));
  }

  void note_unused(const Setting& value) {
    note(filled_in("sets {} to {}, which {} does not use", value.name(), value.shown(), type_));
  }

  void note(std::string words) {
    if (named_ == most_notes) {
      ++unnamed_;
      return;
    }
    ++named_;
    notes_.push_back(std::move(words));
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
  OuterKeys outer_;
  std::vector<std::string> notes_;
  std::size_t named_ = 0, unnamed_ = 0;
};

}  // namespace posenc::detail
