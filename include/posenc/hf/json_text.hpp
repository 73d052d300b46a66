// From a file to its text, and from text to a JSON object. The dialect is that of Python's json module, which writes
// the configs: JSON with the bare words NaN, Infinity and -Infinity, in which the last of two equal keys wins.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "../core/error.hpp"

namespace posenc::detail {

// Label maps and lists of quantised tensors take real configs to some megabytes. Values are counted too, as a tree of
// empty objects takes thirty times the memory of its text.
inline constexpr std::size_t max_config_mebibytes = 32;
inline constexpr std::size_t max_config_bytes = max_config_mebibytes << 20;
inline constexpr std::size_t max_config_values = 2'000'000;
inline constexpr std::size_t max_config_depth = 64;

/// A word that nlohmann::json is shown as null.
struct BareWord {
  std::string_view spelling;
  std::uint64_t bits;  // of the double, since -ffast-math disowns such constants; 0 for null itself
};

inline constexpr std::array<BareWord, 4> bare_words = {
    {{"null", 0}, {"NaN", 0x7FF8ULL << 48}, {"Infinity", 0x7FF0ULL << 48}, {"-Infinity", 0xFFF0ULL << 48}}};

/// A config in standard JSON, on the same lines, and what each of its nulls stands for.
struct StandardJson {
  std::string text;
  std::vector<std::uint64_t> nulls;
};

/// The length of the string that `text` opens, with its quotes; all of `text` if it is never closed.
inline std::size_t quoted_length(std::string_view text) {
  std::size_t end = 1;
  while (end < text.size() && text[end] != '"') end += text[end] == '\\' ? 2U : 1U;
  return min_of(end + 1, text.size());
}

inline StandardJson to_standard_json(std::string_view text) {
  StandardJson standard;
  standard.text.reserve(text.size());
  while (!text.empty()) {
    const auto word = std::find_if(bare_words.begin(), bare_words.end(), [&](const BareWord& candidate) {
      return text.front() == candidate.spelling.front() && text.starts_with(candidate.spelling);
    });
    if (word != bare_words.end()) {
      standard.text.append("null");
      standard.nulls.push_back(word->bits);
      text.remove_prefix(word->spelling.size());
    } else {
      const std::size_t length = text.front() == '"' ? quoted_length(text) : 1;
      standard.text.append(text.substr(0, length));
      text.remove_prefix(length);
    }
  }
  return standard;
}

/// The line, from 1, of the byte at `offset`.
inline std::ptrdiff_t line_at(std::string_view text, std::size_t offset) {
  const std::string_view before = text.substr(0, offset);
  return 1 + std::count(before.begin(), before.end(), '\n');
}

/// The bytes around `offset` on its line, with ? for those that are not printable ASCII.
inline std::string excerpt_at(std::string_view text, std::size_t offset) {
  constexpr std::size_t reach = 24;
  std::string_view before = text.substr(0, offset), after = text.substr(before.size(), reach);
  before.remove_prefix(max_of(before.rfind('\n') + 1, before.size() - min_of(before.size(), reach)));
  std::string excerpt = std::string(before).append(after.substr(0, after.find_first_of("\r\n")));
  std::replace_if(
      excerpt.begin(), excerpt.end(), [](char c) { return c < ' ' || c > '~'; }, '?');
  return excerpt.erase(0, excerpt.find_first_not_of(' '));
}

/// Receives the events of nlohmann::json::sax_parse. Unlike parse(), that reports a fault without throwing, and lets
/// the limits stop it early.
class ConfigTreeBuilder {
  using Json = nlohmann::json;

 public:
  ConfigTreeBuilder(const Check& check, const StandardJson& source, Json& root)
      : check_(check), source_(source), slot_(&root) {}

  bool null() {
    const std::uint64_t bits = source_.nulls[nulls_seen_++];
    return add(bits == 0 ? Json() : Json(std::bit_cast<double>(bits)));
  }
  bool boolean(bool value) { return add(value); }
  bool number_integer(Json::number_integer_t value) { return add(value); }
  bool number_unsigned(Json::number_unsigned_t value) { return add(value); }
  bool number_float(double value, const std::string& /*spelling*/) { return add(value); }
  bool string(std::string& value) { return add(value); }
  bool binary(Json::binary_t& value) { return add(value); }
  bool start_object(std::size_t /*size*/) { return open(Json::object()); }
  bool start_array(std::size_t /*size*/) { return open(Json::array()); }
  bool end_object() { return close(); }
  bool end_array() { return close(); }

  bool key(std::string& name) {
    slot_ = &(*open_.back())[name];
    return true;
  }

  bool parse_error(std::size_t bytes_read, const std::string& /*token*/, const Json::exception& error) const {
    // "[id] where - reason; last read: token". The token may be megabytes long, and need not be text.
    std::string_view reason = error.what();
    reason = reason.substr(0, reason.find("; last read"));
    for (const std::string_view lead : {"] ", " - "}) {
      if (const auto at = reason.find(lead); at != std::string_view::npos) reason.remove_prefix(at + lead.size());
    }
    check_.fail("the config must be valid JSON, got a fault on line {}: {}, near `{}`",
                line_at(source_.text, bytes_read - 1), reason.substr(0, 120), excerpt_at(source_.text, bytes_read - 1));
  }

 private:
  bool add(Json value) {
    check_(++values_seen_ <= max_config_values, "the config must have at most {} values, got more", max_config_values);
    if (!open_.empty() && open_.back()->is_array()) slot_ = &open_.back()->emplace_back();
    *slot_ = std::move(value);
    return true;
  }

  bool open(Json container) {
    check_(open_.size() < max_config_depth, "the config must nest at most {} deep, got more", max_config_depth);
    add(std::move(container));
    open_.push_back(slot_);
    return true;
  }

  bool close() {
    open_.pop_back();
    return true;
  }

  Check check_;
  const StandardJson& source_;
  Json* slot_;  // where the next value goes, unless an array is open
  std::vector<Json*> open_;
  std::size_t nulls_seen_ = 0;
  std::size_t values_seen_ = 0;
};

/// The object that `text` holds. NaN and the infinities arrive as floats. A UTF-8 byte-order mark is skipped.
inline nlohmann::json parse_config_text(const Check& check, std::string_view text) {
  check(text.size() <= max_config_bytes, "the config must have at most {} MiB, got {} bytes", max_config_mebibytes,
        text.size());
  // nlohmann::json would take a zero byte for the end.
  if (const std::size_t zero = text.find('\0'); zero != std::string_view::npos) {
    check.fail("the config must be JSON in UTF-8, got a zero byte on line {}, as in UTF-16 or a binary file",
               line_at(text, zero));
  }
  const StandardJson standard = to_standard_json(text);
  nlohmann::json root;
  ConfigTreeBuilder builder(check, standard, root);
  nlohmann::json::sax_parse(standard.text, &builder);
  check(root.is_object(), "the config must be a JSON object, got a JSON {}", root.type_name());
  return root;
}

/// The bytes of a file, or of config.json in a folder. A pipe will do.
inline std::string read_config_file(const Check& check, const std::filesystem::path& file_or_folder) {
  std::error_code ignored;  // opening the file reports it
  const std::filesystem::path path =
      std::filesystem::is_directory(file_or_folder, ignored) ? file_or_folder / "config.json" : file_or_folder;
  errno = 0;
  std::ifstream file(path, std::ios::binary);
  std::string text;
  for (std::array<char, 4096> block{}; file && text.size() <= max_config_bytes;) {
    file.read(block.data(), std::ssize(block));
    text.append(block.data(), static_cast<std::size_t>(file.gcount()));
  }
  const int cause = errno;
  check(text.size() <= max_config_bytes, "the config must have at most {} MiB, got more in \"{}\"",
        max_config_mebibytes, path.string());
  check(file.eof(), "cannot read \"{}\": {}", path.string(), std::generic_category().message(cause));
  return text;
}

}  // namespace posenc::detail
