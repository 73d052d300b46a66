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
#include <vector>

#include "../base/check.hpp"
#include "json_tree.hpp"

namespace posenc::detail {

// Label maps and lists of quantised tensors take real configs to some megabytes.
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

/// The length of the string that `text` opens, with its quotes; all of `text` if it is never closed.
inline std::size_t quoted_length(std::string_view text) {
  std::size_t end = 1;
  while (end < text.size() && text[end] != '"') end += text[end] == '\\' ? 2U : 1U;
  return min_of(end + 1, text.size());
}

/// The start of a config's text, and what nlohmann::json is shown in its place.
struct JsonPiece {
  std::size_t length;
  std::string_view standard;
  const BareWord* word = nullptr;
};

/// A run of white space is shown as one space. nlohmann::json would keep it all, and on a fault spell out each line end
/// in eight bytes, several times over.
inline JsonPiece first_json_piece(std::string_view text) {
  const auto is_blank = [](char c) { return c == ' ' || c == '\n' || c == '\r' || c == '\t'; };
  if (is_blank(text.front()))
    return {to_size(std::find_if_not(text.begin(), text.end(), is_blank) - text.begin()), " "};
  for (const BareWord& word : bare_words) {
    if (text.front() == word.spelling.front() && text.starts_with(word.spelling)) {
      return {word.spelling.size(), "null", &word};
    }
  }
  const std::size_t length = text.front() == '"' ? quoted_length(text) : 1;
  return {length, text.substr(0, length)};
}

/// A config in standard JSON, and which of bare_words each of its nulls stands for.
struct StandardJson {
  std::string text;
  std::vector<std::uint8_t> nulls;
};

inline StandardJson to_standard_json(std::string_view text) {
  StandardJson standard;
  standard.text.reserve(text.size());
  while (!text.empty()) {
    const JsonPiece piece = first_json_piece(text);
    standard.text.append(piece.standard);
    if (piece.word != nullptr) standard.nulls.push_back(static_cast<std::uint8_t>(piece.word - bare_words.data()));
    text.remove_prefix(piece.length);
  }
  return standard;
}

/// The offset in `text` of the byte at `standard_offset` in to_standard_json(text).
inline std::size_t original_offset(std::string_view text, std::size_t standard_offset) {
  std::size_t offset = 0;
  while (offset < text.size()) {
    const JsonPiece piece = first_json_piece(text.substr(offset));
    if (standard_offset < piece.standard.size()) return offset + min_of(standard_offset, piece.length - 1);
    standard_offset -= piece.standard.size();
    offset += piece.length;
  }
  return offset;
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
  ConfigTreeBuilder(const Check& check, std::string_view text, const StandardJson& standard, JsonTree& tree)
      : check_(check), text_(text), standard_(standard), tree_(tree) {}

  bool null() {
    const std::uint64_t bits = bare_words[standard_.nulls[nulls_seen_++]].bits;
    return add(bits == 0 ? JsonKind::null : JsonKind::number_float, bits);
  }
  bool boolean(bool value) { return add(JsonKind::boolean, value ? 1 : 0); }
  bool number_integer(std::int64_t value) { return add(JsonKind::number_integer, static_cast<std::uint64_t>(value)); }
  bool number_unsigned(std::uint64_t value) { return add(JsonKind::number_unsigned, value); }
  bool number_float(double value, const std::string& /*spelling*/) {
    return add(JsonKind::number_float, std::bit_cast<std::uint64_t>(value));
  }
  bool binary(Json::binary_t& /*value*/) { return false; }  // text has none
  bool start_object(std::size_t /*size*/) { return open(JsonKind::object); }
  bool start_array(std::size_t /*size*/) { return open(JsonKind::array); }
  bool end_object() { return close(); }
  bool end_array() { return close(); }

  bool string(const std::string& value) {
    count_value();
    tree_.add_string(value);
    return true;
  }

  bool key(const std::string& name) {
    tree_.add_key(name);
    return true;
  }

  bool parse_error(std::size_t bytes_read, const std::string& /*token*/, const Json::exception& error) const {
    // "[id] where - reason; last read: token". The token may be megabytes long, and need not be text.
    std::string_view reason = error.what();
    reason = reason.substr(0, reason.find("; last read"));
    for (const std::string_view lead : {"] ", " - "}) {
      if (const auto at = reason.find(lead); at != std::string_view::npos) reason.remove_prefix(at + lead.size());
    }
    const std::size_t offset = original_offset(text_, bytes_read - 1);
    check_.fail("the config must be valid JSON, got a fault on line {}: {}, near `{}`", line_at(text_, offset),
                reason.substr(0, 120), excerpt_at(text_, offset));
  }

 private:
  void count_value() {
    check_(++values_seen_ <= max_config_values, "the config must have at most {} values, got more", max_config_values);
  }

  bool add(JsonKind kind, std::uint64_t bits) {
    count_value();
    tree_.add_value(kind, bits);
    return true;
  }

  bool open(JsonKind kind) {
    check_(tree_.depth() < max_config_depth, "the config must nest at most {} deep, got more", max_config_depth);
    count_value();
    tree_.open_container(kind);
    return true;
  }

  bool close() {
    tree_.close_container();
    return true;
  }

  Check check_;
  std::string_view text_;
  const StandardJson& standard_;
  JsonTree& tree_;
  std::size_t nulls_seen_ = 0;
  std::size_t values_seen_ = 0;
};

/// The object that `text` holds. NaN and the infinities arrive as floats. A UTF-8 byte-order mark is skipped.
inline JsonTree parse_config_text(const Check& check, std::string_view text) {
  check(text.size() <= max_config_bytes, "the config must have at most {} MiB, got {} bytes", max_config_mebibytes,
        text.size());
  // nlohmann::json would take a zero byte for the end.
  if (const std::size_t zero = text.find('\0'); zero != std::string_view::npos) {
    check.fail("the config must be JSON in UTF-8, got a zero byte on line {}, as in UTF-16 or a binary file",
               line_at(text, zero));
  }
  const StandardJson standard = to_standard_json(text);
  JsonTree tree;
  ConfigTreeBuilder builder(check, text, standard, tree);
  nlohmann::json::sax_parse(standard.text, &builder);
  const JsonKind kind = JsonValue(tree).kind();
  check(kind == JsonKind::object, "the config must be a JSON object, got a JSON {}", nlohmann::json(kind).type_name());
  return tree;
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
  const bool read_failed = cause == EISDIR || cause == EIO;  // libc++ takes that for the end of the file
  check(file.eof() && !read_failed, "cannot read \"{}\": {}", path.string(), std::generic_category().message(cause));
  return text;
}

}  // namespace posenc::detail
