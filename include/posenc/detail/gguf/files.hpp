// From a path to one Header: that of a whole file, or the first shard's keys with the tensors of every shard.
#pragma once

#include <cerrno>
#include <filesystem>
#include <fstream>
#include <string>
#include <system_error>

#include "keys.hpp"

namespace posenc::detail::gguf_reader {

inline constexpr Index max_shards = 4096;

inline Header read_file(const Check& check, const std::filesystem::path& path) {
  const std::u8string letters = path.u8string();  // string() may throw on Windows
  const std::string name(letters.begin(), letters.end());
  std::error_code fault;
  const std::filesystem::file_status status = std::filesystem::status(path, fault);
  check(!fault, "cannot read \"{}\": {}", name, fault.message());
  check(!std::filesystem::is_directory(status), "path must be a GGUF file, got the folder \"{}\"", name);
  check(std::filesystem::is_regular_file(status), "path must be a regular file, got \"{}\"", name);
  const std::uintmax_t size = std::filesystem::file_size(path, fault);
  check(!fault, "cannot read \"{}\": {}", name, fault.message());
  errno = 0;
  std::ifstream stream(path, std::ios::binary);
  const int cause = errno;
  check(stream.is_open(), "cannot read \"{}\": {}", name, std::generic_category().message(cause));
  Bytes bytes(check, name, stream, size);
  return read_header(bytes);
}

/// Which of how many a file is, from 0.
struct Shard {
  Index place = 0, count = 1;

  /// As in "-00002-of-00005.gguf".
  std::string suffix() const {
    const auto padded = [](Index number) { return to_text(100'000 + number).substr(1); };
    return filled_in("-{}-of-{}.gguf", padded(place + 1), padded(count));
  }
};

inline Shard shard_of(const Check& check, const Header& header) {
  Keys split(check, header, "split.");
  const Index count = max_of<Index>(split.whole("count", 0, max_shards, 1), 1);  // a merged file says 0
  return {split.whole("no", 0, count - 1, 0), count};
}

inline Header read_files(const Check& check, const std::filesystem::path& path) {
  Header whole = read_file(check, path);
  const Shard given = shard_of(check, whole);
  if (given.count == 1) return whole;

  const std::filesystem::path suffix = given.suffix();
  check(path.native().ends_with(suffix.native()),
        "the name of shard {} of {} must end in \"{}\", so that the others can be found", given.place + 1, given.count,
        given.suffix());
  const std::filesystem::path stem = path.native().substr(0, path.native().size() - suffix.native().size());
  for (Shard wanted = {0, given.count}; wanted.place < wanted.count; ++wanted.place) {
    Header part = read_file(check, std::filesystem::path(stem) += wanted.suffix());
    const Shard found = shard_of(check, part);
    check(found.place == wanted.place && found.count == wanted.count,
          "the file that ends in \"{}\" must be that shard, got shard {} of {}", wanted.suffix(), found.place + 1,
          found.count);
    if (wanted.place == 0) {
      whole = std::move(part);
      continue;
    }
    whole.tensors.merge(part.tensors);
    if (!part.tensors.empty()) check.fail("two shards have the tensor \"{}\"", printable(part.tensors.begin()->first));
    check(whole.tensors.size() <= max_tensors, "the shards must have at most {} tensors, got more", max_tensors);
  }
  Keys split(check, whole, "split.");
  const Index tensors = std::ssize(whole.tensors);
  split.require(split.whole("tensors.count", 0, max_tensors, tensors) == tensors, "tensors.count",
                "be the {} that the shards have", tensors);
  return whole;
}

}  // namespace posenc::detail::gguf_reader
