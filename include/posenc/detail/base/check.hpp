// Check: the one place that raises an Error.
#pragma once

#include <array>
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <span>
#include <string>
#include <string_view>

#include "../../core/error.hpp"
#include "callback.hpp"
#include "compiler.hpp"
#include "numbers.hpp"

namespace posenc::detail {

inline std::string to_text(std::string_view text) { return std::string(text); }

template <class Number>
  requires std::is_arithmetic_v<Number>
POSENC_COLD std::string to_text(Number value) {
  std::array<char, 64> digits{};
  return {digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr};
}

template <class = void>
POSENC_COLD std::string to_text(std::span<const Index> shape) {
  std::string text;
  for (const Index extent : shape) text.append(text.empty() ? "[" : ", ").append(to_text(extent));
  return text.append("]");
}

using Text = Callback<std::string()>;

template <class Value>
Text text_of(const Value& value) {
  return {value, [](const Value& own) { return to_text(own); }};
}

template <class = void>
POSENC_COLD std::string fill_holes(std::string_view pattern, std::initializer_list<Text> values) {
  std::string text;
  for (const Text& value : values) {
    const std::size_t hole = pattern.find("{}");
    text.append(pattern.substr(0, hole)).append(value());
    pattern.remove_prefix(hole == std::string_view::npos ? pattern.size() : hole + 2);
  }
  return text.append(pattern);
}

template <class = void>
[[noreturn]] POSENC_COLD void raise_error(const char* call, std::string_view rule, std::initializer_list<Text> values) {
  const std::string message = fill_holes("posenc::{}: {}", {text_of(call), text_of(fill_holes(rule, values))});
#if defined(__cpp_exceptions) || defined(_CPPUNWIND)
  throw Error(message);
#else
  std::fprintf(stderr, "%s\n", message.c_str());
  std::abort();
#endif
}

POSENC_COMPILED(std::string to_text(int));
POSENC_COMPILED(std::string to_text(long));
POSENC_COMPILED(std::string to_text(double));
POSENC_COMPILED(std::string to_text<>(std::span<const Index>));
POSENC_COMPILED(decltype(fill_holes<>) fill_holes<>);
POSENC_COMPILED(void raise_error<>(const char*, std::string_view, std::initializer_list<Text>));

/// `pattern` with each {} replaced by the next value.
template <class... Values>
std::string filled_in(std::string_view pattern, const Values&... values) {
  return fill_holes(pattern, {text_of(values)...});
}

/// The checks at the door of one public call: check(holds, "the rule, got {}", value).
class Check {
 public:
  constexpr explicit Check(const char* call) : call_(call) {}

  template <class... Values>
  void operator()(bool holds, std::string_view rule, const Values&... values) const {
    if (!holds) [[unlikely]] {
      fail(rule, values...);
    }
  }

  template <class... Values>
  [[noreturn]] POSENC_COLD void fail(std::string_view rule, const Values&... values) const {
    raise_error(call_, rule, {text_of(values)...});
  }

  void between(std::string_view name, Index value, Index least, Index most) const {
    (*this)(least <= value && value <= most, "{} must be between {} and {}, got {}", name, least, most, value);
  }

  /// A count of channels, heads or buckets.
  void width(std::string_view name, Index value) const { between(name, value, 1, max_width); }

  template <class Scalar = double>
  POSENC_NOINLINE void finite(std::string_view name, double value) const {
    (*this)(is_finite(value), "{} must be finite, got {}", name, value);
    (*this)(fits<Scalar>(value), "{} must be finite in the encoding's Scalar, got {}", name, value);
  }

  template <class Scalar = double>
  POSENC_NOINLINE void positive(std::string_view name, double value) const {
    finite<Scalar>(name, value);
    (*this)(value >= static_cast<double>(least_normal<Scalar>), "{} must be positive, got {}", name, value);
  }

 private:
  const char* call_;
};

}  // namespace posenc::detail
