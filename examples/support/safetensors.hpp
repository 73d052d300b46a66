// Reads a safetensors file, which is
//
//   8 bytes        the length n of the header, little-endian
//   n bytes        JSON: {"name": {"dtype": "F32", "shape": [2, 3], "data_offsets": [0, 24]}, "__metadata__": {...}}
//   the rest       the tensors, row-major and little-endian; data_offsets count from here
//
// Opening checks the whole header against the file's size. Tensors are read on request, so a checkpoint is never in
// memory twice.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <string>
#include <system_error>
#include <type_traits>
#include <utility>
#include <vector>

#include <unsupported/Eigen/CXX11/Tensor>

#include "safetensors_header.hpp"

namespace examples {

static_assert(std::endian::native == std::endian::little, "safetensors data is read without swapping bytes");

/// An open safetensors file. Every failure is a SafetensorsError. Const members may be called from several threads.
class Safetensors {
 public:
  explicit Safetensors(std::filesystem::path path) : path_(std::move(path)) {
    std::error_code error;
    const std::uint64_t file_size = std::filesystem::file_size(path_, error);
    if (error) fail("cannot open the file: " + error.message());
    read_header(file_size);
  }

  /// In alphabetical order.
  std::vector<std::string> names() const {
    std::vector<std::string> result;
    result.reserve(header_.entries().size());
    for (const auto& item : header_.entries()) result.push_back(item.first);
    return result;
  }

  bool contains(const std::string& name) const { return header_.entries().contains(name); }

  const std::vector<Eigen::Index>& shape(const std::string& name) const { return find(name).shape; }

  const std::string& metadata(const std::string& key) const {
    const auto found = header_.metadata().find(key);
    if (found == header_.metadata().end()) fail("the metadata has no '" + key + "'");
    return found->second;
  }

  /// Reads F32, F16 or BF16 as float, and I64 as std::int64_t; no value is rounded. A tensor of another type is an
  /// error here only, so a checkpoint that also holds, say, a BOOL mask stays usable.
  template <class T, int Rank>
  Eigen::Tensor<T, Rank, Eigen::RowMajor> read(const std::string& name) const {
    static_assert(std::is_same_v<T, float> || std::is_same_v<T, std::int64_t>, "read as float or std::int64_t");
    const Entry& entry = find(name);
    if (std::ssize(entry.shape) != Rank) {
      fail(name, "has " + std::to_string(entry.shape.size()) + " axes, not " + std::to_string(Rank));
    }
    if constexpr (std::is_same_v<T, float>) {
      if (entry.dtype == "F32") return read_stored<float, Rank>(entry);
      if (entry.dtype == "F16") return read_stored<Eigen::half, Rank>(entry).template cast<float>();
      if (entry.dtype == "BF16") return read_stored<Eigen::bfloat16, Rank>(entry).template cast<float>();
      fail(name, "is " + entry.dtype + ", and only F32, F16 and BF16 can be read as float");
    } else {
      if (entry.dtype == "I64") return read_stored<std::int64_t, Rank>(entry);
      fail(name, "is " + entry.dtype + ", and only I64 can be read as integers");
    }
  }

 private:
  using Entry = SafetensorsHeader::Entry;

  [[noreturn]] void fail(const std::string& problem) const { throw SafetensorsError(path_.string() + ": " + problem); }

  [[noreturn]] void fail(const std::string& name, const std::string& problem) const {
    fail("tensor '" + name + "' " + problem);
  }

  const Entry& find(const std::string& name) const {
    const auto found = header_.entries().find(name);
    if (found == header_.entries().end()) fail(name, "is not in the file");
    return found->second;
  }

  void read_bytes(std::uint64_t offset, std::uint64_t count, void* destination) const {
    if (count == 0) return;
    std::ifstream file(path_, std::ios::binary);
    file.seekg(static_cast<std::streamoff>(offset));
    file.read(static_cast<char*>(destination), static_cast<std::streamsize>(count));
    if (!file) fail("cannot read " + std::to_string(count) + " bytes at offset " + std::to_string(offset));
  }

  template <class Stored, int Rank>
  Eigen::Tensor<Stored, Rank, Eigen::RowMajor> read_stored(const Entry& entry) const {
    Eigen::DSizes<Eigen::Index, Rank> extents;
    for (std::size_t axis = 0; axis < entry.shape.size(); ++axis) extents[axis] = entry.shape[axis];
    Eigen::Tensor<Stored, Rank, Eigen::RowMajor> tensor(extents);
    read_bytes(data_start_ + entry.offset, entry.bytes, tensor.data());
    return tensor;
  }

  void read_header(std::uint64_t file_size) {
    // Without a limit, the first bytes of a large foreign file could ask for gigabytes.
    constexpr std::uint64_t max_length = 100'000'000;
    const std::string foreign = "truncated, or not a safetensors file: ";
    std::uint64_t length = 0;
    if (file_size < sizeof length) fail(foreign + "it has only " + std::to_string(file_size) + " bytes");
    read_bytes(0, sizeof length, &length);
    if (length > std::min(max_length, file_size - sizeof length)) {
      fail(foreign + "it has " + std::to_string(file_size) + " bytes and claims a header of " + std::to_string(length));
    }
    std::string text(length, ' ');
    read_bytes(sizeof length, length, text.data());
    data_start_ = sizeof length + length;
    header_ = SafetensorsHeader(path_.string(), std::move(text), file_size - data_start_);
  }

  std::filesystem::path path_;
  std::uint64_t data_start_ = 0;
  SafetensorsHeader header_;
};

}  // namespace examples
