// The keys of a GGUF header and their values.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "bytes.hpp"

namespace posenc::detail::gguf_reader {

inline constexpr std::uint64_t max_keys = 4096, max_name_bytes = 1024, max_nesting = 8;
inline constexpr std::uint64_t max_items = 1 << 22;  // strings and arrays inside arrays, each of which is visited

struct Value {
  enum class Kind { whole, real, flag, text, skipped };

  Kind kind = Kind::skipped;
  bool is_list = false;
  std::vector<double> numbers = {};
  std::string text = {};  // the start of a long one
};

using Values = std::map<std::string, Value, std::less<>>;

inline std::string read_name(Bytes& bytes) {
  const std::uint64_t length = bytes.whole(8);
  bytes.require(length <= max_name_bytes, "must have names of at most {} bytes, got one of {} before byte {}",
                max_name_bytes, length, bytes.position());
  return bytes.text(static_cast<std::size_t>(length));
}

inline double real_of_32_bits(std::uint64_t bits) {
  return static_cast<double>(std::bit_cast<float>(static_cast<std::uint32_t>(bits)));
}

class ValueReader {
 public:
  explicit ValueReader(Bytes& bytes) : bytes_(&bytes) {}

  Values read(std::uint64_t count) {
    bytes_->require(count <= max_keys, "must have at most {} keys, got {}", max_keys, count);
    Values values;
    while (values.size() < count) {
      std::string name = read_name(*bytes_);
      key_ = printable(name);
      bytes_->require(!values.contains(name), "has the key \"{}\" twice", key_);
      values.emplace(std::move(name), value(type()));
    }
    return values;
  }

 private:
  enum class Type { u8, i8, u16, i16, u32, i32, f32, flag, text, array, u64, i64, f64 };

  /// 0 where it varies.
  static std::size_t width_of(Type type) {
    constexpr std::array<std::size_t, 13> widths = {1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8};
    return widths[static_cast<std::size_t>(type)];
  }

  static Value::Kind kind_of_number(Type type) {
    if (type == Type::flag) return Value::Kind::flag;
    return type == Type::f32 || type == Type::f64 ? Value::Kind::real : Value::Kind::whole;
  }

  Type type() {
    const std::uint64_t code = bytes_->whole(4);
    bytes_->require(code <= static_cast<std::uint64_t>(Type::f64), "has the unknown type {} in \"{}\"", code, key_);
    return static_cast<Type>(code);
  }

  double number(Type type) {
    const std::uint64_t bits = bytes_->whole(width_of(type));
    if (type == Type::f32) return real_of_32_bits(bits);
    if (type == Type::f64) return std::bit_cast<double>(bits);
    const bool is_signed = type == Type::i8 || type == Type::i16 || type == Type::i32 || type == Type::i64;
    const std::size_t spare = 64 - 8 * width_of(type);
    return is_signed ? static_cast<double>(static_cast<std::int64_t>(bits << spare) >> spare)
                     : static_cast<double>(bits);
  }

  Value value(Type type) {
    if (type == Type::array) return list();
    if (type != Type::text) return {.kind = kind_of_number(type), .numbers = {number(type)}};
    const std::uint64_t length = bytes_->whole(8), kept = min_of(length, max_name_bytes);
    Value start = {.kind = Value::Kind::text, .text = bytes_->text(static_cast<std::size_t>(kept))};
    bytes_->skip(length - kept);
    return start;
  }

  Value list() {
    const Type item = type();
    const std::uint64_t count = bytes_->whole(8);
    Value all = {.is_list = true};
    if (width_of(item) == 0 || count > std::uint64_t{max_layers}) {  // the longest list that is kept
      skip_items(item, count, 1);
      return all;
    }
    all.kind = kind_of_number(item);
    while (all.numbers.size() < count) all.numbers.push_back(number(item));
    return all;
  }

  // NOLINTNEXTLINE(misc-no-recursion): max_nesting bounds it
  void skip_items(Type item, std::uint64_t count, std::uint64_t depth) {
    bytes_->require(depth <= max_nesting, "must nest arrays at most {} deep, got more in \"{}\"", max_nesting, key_);
    const std::size_t width = width_of(item);
    bytes_->require(count <= bytes_->left() / (width == 0 ? 8 : width),
                    "is cut short or damaged: {} bytes are left for the {} items of \"{}\"", bytes_->left(), count,
                    key_);
    if (width != 0) return bytes_->skip(count * width);
    items_ += count;
    bytes_->require(items_ <= max_items, "must have at most {} strings and arrays in its arrays, got {} with \"{}\"",
                    max_items, items_, key_);
    for (std::uint64_t i = 0; i < count; ++i) {
      if (item == Type::text) {
        bytes_->skip(bytes_->whole(8));
      } else {
        const Type inner = type();
        skip_items(inner, bytes_->whole(8), depth + 1);
      }
    }
  }

  Bytes* bytes_;
  std::string key_;  // the one being read, for messages
  std::uint64_t items_ = 0;
};

}  // namespace posenc::detail::gguf_reader
