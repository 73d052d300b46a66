// The only way from JSON to a number: each value is taken with its type and range, and a wrong one is an Error that
// names its key. Types are tested first, so nlohmann::json never throws. Taking a value marks it as read; a test
// whose name starts with `is` or `has` does not.
#pragma once

#include <array>
#include <cmath>
#include <cstddef>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "../base/check.hpp"
#include "file_input.hpp"
#include "json_tree.hpp"
#include "spellings.hpp"

namespace posenc::detail {

inline constexpr double least_factor = 1e-9, most_factor = 1e9;

/// The names of one key, the strongest first. Empty ones are skipped.
using Spellings = std::array<std::string_view, 2>;

/// For each place in a JsonTree, whether its value has been taken.
using ReadMarks = std::vector<bool>;

/// One value of a config. It is false where the key is missing or null.
class Setting {
 public:
  Setting(const Check& check, std::optional<JsonValue> json, std::string name, ReadMarks* marks = nullptr)
      : check_(check), json_(json), name_(std::move(name)), marks_(marks) {}

  explicit operator bool() const { return exists() && !is_null(); }
  bool exists() const { return json_.has_value(); }
  bool is_null() const { return is(JsonKind::null); }
  bool is_number() const { return exists() && json_->scalar().is_number(); }
  bool is_object() const { return is(JsonKind::object); }
  bool is_flag() const { return is(JsonKind::boolean) || is_whole_between(0, 1); }
  bool is_whole_between(Index least, Index most) const {
    return is_between(static_cast<double>(least), static_cast<double>(most)) && is_whole(number());
  }
  bool has_no_elements() const { return !*this || (json_->is_container() && json_->length() == 0); }
  bool equals(std::string_view word) const { return is(JsonKind::string) && text() == word; }
  bool spells(std::string_view word) const { return is(JsonKind::string) && json_->text() == word; }
  bool is_switch(bool on) const { return is_flag() && is_true() == on; }
  bool was_read() const { return exists() && marks_ != nullptr && (*marks_)[json_->place()]; }
  const std::string& name() const { return name_; }

  bool is_between(double least, double most) const {
    return is_number() && is_finite(number()) && least <= number() && number() <= most;
  }

  /// To the digits that a float keeps.
  template <class Number>
  bool is_about(Number expected) const {
    const auto value = static_cast<double>(expected);
    return is_between(value - 1e-7 * std::abs(value), value + 1e-7 * std::abs(value));
  }

  bool is_same_as(const Setting& other) const { return exists() && other.exists() && is_same(*json_, *other.json_); }

  /// `rule` completes "KEY must ...".
  template <class... Values>
  [[noreturn]] void refuse(std::string_view rule, const Values&... values) const {
    check_.fail("{} must {}, got {}", name_, filled_in(rule, values...), shown());
  }

  template <class... Values>
  void require(bool holds, std::string_view rule, const Values&... values) const {
    if (!holds) refuse(rule, values...);
  }

  Index whole(Index least, Index most) const {
    require(is_whole_between(least, most), "be a whole number between {} and {}", least, most);
    mark();
    return static_cast<Index>(number());
  }

  double real(double least, double most) const {
    require(is_between(least, most), "be a number between {} and {}", least, most);
    mark();
    return number();
  }

  /// A multiplier that neither vanishes nor overflows in float.
  double factor() const { return real(least_factor, most_factor); }

  bool flag() const {
    require(is_flag(), "be true or false");
    mark();
    return is_true();
  }

  std::string_view text() const {
    require(is(JsonKind::string), "be a string");
    mark();
    return json_->text();
  }

  std::vector<Setting> list(Index least, Index most) const {
    const bool fine = is(JsonKind::array) && to_size(least) <= json_->length() && json_->length() <= to_size(most);
    require(fine, "be a list of {} values", least == most ? to_text(least) : filled_in("{} to {}", least, most));
    mark();
    std::vector<Setting> items;
    while (items.size() < json_->length()) {
      const JsonValue next = items.empty() ? json_->item(0) : items.back().json_->next_item();
      items.emplace_back(check_, next, filled_in("{}[{}]", name_, items.size()));
    }
    return items;
  }

  /// Missing unless this is a list that is long enough.
  Setting item(Index index) const {
    const bool found = is(JsonKind::array) && to_size(index) < json_->length();
    return {check_, found ? std::optional(json_->item(to_size(index))) : std::nullopt,
            filled_in("{}[{}]", name_, index)};
  }

  /// Item `index` of a list that has a value for each of `layers`, or more.
  Setting of_layer(Index index, Index layers) const {
    require(is(JsonKind::array) && json_->length() >= to_size(layers), "be a list with a value for each of {} layers",
            layers);
    mark();
    return item(index);
  }

  std::vector<std::string> keys(Index most) const {
    require(is(JsonKind::object) && json_->length() <= to_size(most), "be an object of at most {} keys", most);
    mark();
    std::vector<std::string> all;
    for (std::size_t index = 0; index < json_->length(); ++index) all.emplace_back(json_->key(index));
    return all;
  }

  /// A member of this object, or with dots a member's member. A missing object has missing members.
  Setting operator[](std::string_view path) const {
    const std::size_t dot = path.find('.');
    require(!*this || is(JsonKind::object), "be an object");
    const Setting found = member(path.substr(0, dot));
    return dot == std::string_view::npos ? found : found[path.substr(dot + 1)];
  }

  /// Missing unless this is an object with that very key.
  Setting member(std::string_view key) const { return named(key, is_object() ? json_->member(key) : std::nullopt); }

  /// Calls visit(key, value), if this is an object.
  template <class Visit>
  void for_each_member(const Visit& visit) const {
    const std::size_t count = is_object() ? json_->length() : 0;
    for (std::size_t i = 0; i < count; ++i) visit(json_->key(i), named(json_->key(i), json_->value_of_key(i)));
  }

  /// Another value under this one's name.
  Setting with_value(JsonValue json) const { return {check_, json, name_}; }
  Setting absent() const { return {check_, std::nullopt, name_}; }

  std::string shown() const {
    constexpr std::size_t longest = 60;
    if (!exists()) return "nothing: the key is missing";
    if (is(JsonKind::array)) return filled_in("a list of {}", json_->length());
    if (is(JsonKind::object)) return "an object";
    if (is(JsonKind::number_float)) return to_text(number());
    const nlohmann::json start =
        is(JsonKind::string) ? nlohmann::json(json_->text().substr(0, 2 * longest)) : json_->scalar();
    const std::string all = start.dump(-1, ' ', true, nlohmann::json::error_handler_t::replace);
    return all.size() <= longest ? all : all.substr(0, longest) + "...";
  }

 private:
  bool is(JsonKind kind) const { return exists() && json_->kind() == kind; }
  bool is_true() const { return is(JsonKind::boolean) ? json_->scalar().get<bool>() : number() == 1; }
  double number() const { return json_->scalar().get<double>(); }

  void mark() const {
    if (marks_ != nullptr) (*marks_)[json_->place()] = true;
  }

  /// The name is fit to print, whatever the key holds.
  Setting named(std::string_view key, std::optional<JsonValue> json) const {
    constexpr std::size_t longest = 60;
    return {check_, json, (name_.empty() ? "" : name_ + ".") + printable(key, longest), marks_};
  }

  Check check_;
  std::optional<JsonValue> json_;
  std::string name_;
  ReadMarks* marks_;
};

/// Two objects read as one: what is given, and behind it the defaults.
class Settings {
 public:
  Settings(Setting given, Setting defaults) : given_(std::move(given)), defaults_(std::move(defaults)) {}

  const Setting& given() const { return given_; }
  Setting usual(std::string_view key) const { return defaults_[key]; }
  Setting usual_member(std::string_view key) const { return defaults_.member(key); }

  /// Null reads as absent.
  Setting operator[](std::string_view key) const { return any_of({key}); }

  Setting any_of(const Spellings& keys) const {
    if (Setting found = stated(keys)) return found;
    if (Setting found = first_in(defaults_, keys)) return found;
    return given_[keys.front()];
  }

  /// What the config itself says, under these names or else under those of other types.
  Setting stated(const Spellings& keys) const {
    if (Setting found = first_in(given_, keys)) return found;
    const Synonyms* others = synonyms_of(keys.front());
    return others == nullptr ? given_.absent() : first_in(given_, others->keys);
  }

  /// For the keys where null turns the default off.
  Setting nullable(const Spellings& keys) const {
    for (const std::string_view key : keys) {
      if (!key.empty() && given_[key].exists()) return given_[key];
    }
    return any_of(keys);
  }

  /// Whether the key has a default, if only null. A key that few model types know is read only by those that declare
  /// it; for the others it is an unknown key.
  bool declares(std::string_view key) const { return defaults_[key].exists(); }

  bool has_own(std::string_view key) const { return declares(key) && (*this)[key]; }
  bool is_on(std::string_view key) const { return has_own(key) && (*this)[key].flag(); }
  bool is_off(std::string_view key) const { return has_own(key) && !(*this)[key].flag(); }

 private:
  template <class Keys>
  static Setting first_in(const Setting& object, const Keys& keys) {
    for (const std::string_view key : keys) {
      if (key.empty()) continue;
      if (Setting found = object[key]) return found;
    }
    return object.absent();
  }

  Setting given_, defaults_;
};

}  // namespace posenc::detail
