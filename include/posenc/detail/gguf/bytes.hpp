// Bytes: a cursor in one file, which never passes its end.
#pragma once

#include <array>
#include <cstdint>
#include <istream>
#include <string>
#include <string_view>
#include <utility>

#include "../base/check.hpp"
#include "../config/file_input.hpp"

namespace posenc::detail::gguf_reader {

inline constexpr std::uint64_t max_header_mebibytes = 128;

class Bytes {
 public:
  Bytes(const Check& check, std::string name, std::istream& stream, std::uint64_t size)
      : check_(check), name_(std::move(name)), stream_(&stream), size_(size) {}

  std::uint64_t position() const { return position_; }
  std::uint64_t left() const { return size_ - position_; }

  /// `fault` completes "the file ...".
  template <class... Values>
  void require(bool holds, std::string_view fault, const Values&... values) const {
    if (!holds) check_.fail("\"{}\" {}", name_, filled_in(fault, values...));
  }

  /// An unsigned little-endian number of up to 8 bytes.
  std::uint64_t whole(std::size_t width) {
    std::array<char, 8> bytes{};
    read(bytes.data(), width);
    std::uint64_t value = 0;
    for (std::size_t i = 0; i < width; ++i) value |= std::uint64_t{static_cast<unsigned char>(bytes[i])} << (8 * i);
    return value;
  }

  std::string text(std::size_t length) {
    std::string letters(length, '\0');
    read(letters.data(), length);
    return letters;
  }

  /// Within the header.
  void skip(std::uint64_t count) {
    require_left(count);
    require(position_ + count <= max_header_mebibytes << 20, "must have a header of at most {} MiB, got more",
            max_header_mebibytes);
    std::array<char, 256> dropped;  // a seek empties the stream's buffer, which is too dear for each token
    if (count <= dropped.size()) return read(dropped.data(), count);
    seek(position_ + count);
  }

  void seek(std::uint64_t position) {
    position_ = position;
    require(!stream_->seekg(static_cast<std::streamoff>(position)).fail(), "cannot be read at byte {}", position);
  }

 private:
  void require_left(std::uint64_t count) const {
    require(count <= left(), "is cut short or damaged: it has {} bytes, and needs {} more after byte {}", size_, count,
            position_);
  }

  void read(char* bytes, std::uint64_t count) {
    require_left(count);
    require(!stream_->read(bytes, static_cast<std::streamsize>(count)).fail(), "cannot be read at byte {}", position_);
    position_ += count;
  }

  Check check_;
  std::string name_;
  std::istream* stream_;
  std::uint64_t size_, position_ = 0;
};

}  // namespace posenc::detail::gguf_reader
