// Reads JSON from a downloaded file one value at a time, as a tree of all of it can take thirty times its memory.
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include <nlohmann/json.hpp>

namespace examples {

/// The keys that lead to a value, with "" for an item of a list.
using JsonPath = std::vector<std::string>;

/// A list or an object arrives empty, and its contents after it.
using JsonVisitor = std::function<void(const JsonPath&, nlohmann::json)>;

namespace internal {

/// Shortens each run of white space outside strings to one space. On a fault, nlohmann::json would spell out each of
/// its line ends in eight bytes, several times over.
inline void shorten_white_space(std::string& text) {
  std::size_t kept = 0;
  bool quoted = false, escaped = false;
  for (const char c : text) {
    const bool blank = !quoted && (c == ' ' || c == '\n' || c == '\r' || c == '\t');
    if (!blank || kept == 0 || text[kept - 1] != ' ') text[kept++] = blank ? ' ' : c;
    if (c == '"' && !escaped) quoted = !quoted;
    escaped = c == '\\' && !escaped;
  }
  text.resize(kept);
}

/// Receives the events of nlohmann::json::sax_parse.
class JsonWalk {
  using Json = nlohmann::json;

 public:
  explicit JsonWalk(const JsonVisitor& visitor) : visitor_(visitor) {}

  bool null() { return pass_on(nullptr); }
  bool boolean(bool value) { return pass_on(value); }
  bool number_integer(Json::number_integer_t value) { return pass_on(value); }
  bool number_unsigned(Json::number_unsigned_t value) { return pass_on(value); }
  bool number_float(double value, const std::string& /*spelling*/) { return pass_on(value); }
  bool string(std::string& value) { return pass_on(std::move(value)); }
  bool binary(Json::binary_t& /*value*/) { return false; }
  bool start_object(std::size_t /*size*/) { return enter(Json::object()); }
  bool start_array(std::size_t /*size*/) { return enter(Json::array()); }
  bool end_object() { return leave(); }
  bool end_array() { return leave(); }
  bool parse_error(std::size_t /*at*/, const std::string& /*token*/, const Json::exception& /*error*/) { return false; }

  bool key(std::string& name) {
    path_.back() = std::move(name);
    return true;
  }

 private:
  static constexpr std::size_t max_depth = 128;

  bool pass_on(Json value) {
    if (path_.empty()) return value.is_object();
    visitor_(path_, std::move(value));
    return true;
  }

  bool enter(Json container) {
    if (path_.size() == max_depth || !pass_on(std::move(container))) return false;
    path_.emplace_back();
    return true;
  }

  bool leave() {
    path_.pop_back();
    return true;
  }

  const JsonVisitor& visitor_;
  JsonPath path_;
};

}  // namespace internal

/// Shows `visitor` each value inside the object that `text` holds, in order. False if `text` is no JSON object.
[[nodiscard]] inline bool visit_json_object(std::string text, const JsonVisitor& visitor) {
  if (text.find('\0') != std::string::npos) return false;  // nlohmann::json would take it for the end
  internal::shorten_white_space(text);
  internal::JsonWalk walk(visitor);
  return nlohmann::json::sax_parse(text, &walk);
}

}  // namespace examples
