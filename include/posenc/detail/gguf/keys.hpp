// Keys: the values under one prefix, checked as they are asked for. It remembers which were, so that the rest can be
// named.
#pragma once

#include <algorithm>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "header.hpp"

namespace posenc::detail::gguf_reader {

inline std::string described(const Value& value) {
  if (value.kind == Value::Kind::text) return filled_in("\"{}\"", printable(value.text));
  if (value.kind == Value::Kind::skipped) return "a long list, or one that is not of numbers";
  if (value.is_list) return filled_in("a list of {}", value.numbers.size());
  const double number = value.numbers[0];
  if (value.kind == Value::Kind::flag) return number != 0 ? "true" : "false";
  if (value.kind == Value::Kind::whole && number <= max_context) {
    return to_text(static_cast<Index>(max_of<double>(number, -max_context)));
  }
  return fits<float>(number) ? to_text(static_cast<float>(number)) : to_text(number);
}

class Keys {
  using Kind = Value::Kind;

 public:
  Keys(const Check& check, const Header& header, std::string prefix)
      : check_(check), header_(&header), prefix_(std::move(prefix)) {}

  const Check& check() const { return check_; }
  const std::string& prefix() const { return prefix_; }
  bool was_used(const std::string& key_or_tensor) const { return used_.contains(key_or_tensor); }

  /// Does not count as a use.
  const Value* peek(std::string_view key) const {
    const auto found = header_->values.find(prefix_ + std::string(key));
    return found == header_->values.end() ? nullptr : &found->second;
  }

  const Value* use(std::string_view key) {
    used_.insert(prefix_ + std::string(key));
    return peek(key);
  }

  const TensorInfo* tensor(std::string_view name) {
    const auto found = header_->tensors.find(name);
    used_.emplace(name);
    return found == header_->tensors.end() ? nullptr : &found->second;
  }

  /// `rule` completes "the key must ...".
  template <class... Values>
  void require(bool holds, std::string_view key, std::string_view rule, const Values&... values) const {
    if (holds) return;
    const Value* value = peek(key);
    check_.fail("{}{} must {}, got {}", prefix_, key, filled_in(rule, values...), value ? described(*value) : "none");
  }

  /// Without a fallback, the key is required.
  Index whole(std::string_view key, Index least, Index most, std::optional<Index> fallback = {}) {
    const Value* value = use(key);
    if (value == nullptr && fallback && least <= *fallback && *fallback <= most) return *fallback;
    require(value != nullptr && value->kind == Kind::whole && !value->is_list && all_between(*value, least, most), key,
            "be a whole number from {} to {}", least, most);
    return static_cast<Index>(value->numbers[0]);
  }

  double real(std::string_view key, double least, double most, double fallback) {
    const Value* value = use(key);
    if (value == nullptr) return fallback;
    const bool is_number = (value->kind == Kind::real || value->kind == Kind::whole) && !value->is_list;
    require(is_number && is_finite(value->numbers[0]) && all_between(*value, least, most), key,
            "be a number from {} to {}", least, most);
    return value->numbers[0];
  }

  bool flag(std::string_view key, bool fallback) {
    const Value* value = use(key);
    require(value == nullptr || (value->kind == Kind::flag && !value->is_list), key, "be true or false");
    return value == nullptr ? fallback : value->numbers[0] != 0;
  }

  std::string text(std::string_view key, std::optional<std::string_view> fallback = {}) {
    const Value* value = use(key);
    if (value == nullptr && fallback) return std::string(*fallback);
    require(value != nullptr && value->kind == Kind::text, key, "be a string");
    return value->text;
  }

  /// A list of `count`, or one number that stands for them all.
  std::vector<Index> wholes(std::string_view key, Index count, Index most) {
    const Value* value = use(key);
    const bool fit = value != nullptr && (value->kind == Kind::whole || value->kind == Kind::flag) &&
                     (!value->is_list || std::ssize(value->numbers) == count) && all_between(*value, Index{0}, most);
    require(fit, key, "be a whole number from 0 to {}, or a list of {} of them", most, count);
    std::vector<Index> all(to_size(count));
    for (std::size_t i = 0; i < all.size(); ++i) all[i] = static_cast<Index>(value->numbers[value->is_list ? i : 0]);
    return all;
  }

  /// For a key that llama.cpp does not read: it counts as used if it says what is done anyway.
  void confirm(std::string_view key, const std::vector<double>& assumed) {
    const Value* value = peek(key);
    if (value != nullptr && std::all_of(value->numbers.begin(), value->numbers.end(), is_finite) &&
        value->numbers == assumed) {
      use(key);
    }
  }

 private:
  template <class Number>
  static bool all_between(const Value& value, Number least, Number most) {
    return std::all_of(value.numbers.begin(), value.numbers.end(), [&](double number) {
      return static_cast<double>(least) <= number && number <= static_cast<double>(most);
    });
  }

  Check check_;
  const Header* header_;
  std::string prefix_;
  std::set<std::string> used_;
};

}  // namespace posenc::detail::gguf_reader
