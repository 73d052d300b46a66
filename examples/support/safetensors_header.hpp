// The header of a safetensors file, held to the format's rules: it starts with {, no key comes twice, each tensor has
// the bytes that its shape and dtype need, and the tensors cover the rest of the file with no overlap and no hole.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include <Eigen/Core>
#include <nlohmann/json.hpp>

#include "json.hpp"

namespace examples {

/// Its message starts with the file's path.
class SafetensorsError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

class SafetensorsHeader {
 public:
  struct Entry {
    std::string dtype = {};
    std::vector<Eigen::Index> shape = {};
    std::uint64_t offset = 0, bytes = 0;
  };

  SafetensorsHeader() = default;

  /// `data_size` bytes follow `text` in the file.
  SafetensorsHeader(std::string file_name, std::string text, std::uint64_t data_size)
      : file_name_(std::move(file_name)), data_size_(data_size) {
    Pending tensor;
    const auto take = [&](const JsonPath& path, nlohmann::json value) {
      if (path.size() == 1) add_entry(std::exchange(tensor, {}));
      if (path[0] == "__metadata__") return take_metadata(path, std::move(value));
      if (path.size() == 1) tensor.name = path[0];
      if (path.size() > 1) take_field(path, std::move(value), tensor.fields);
    };
    if (!text.starts_with('{') || !visit_json_object(std::move(text), take)) {
      fail("not a safetensors file: its header is not a JSON object that starts at its first byte");
    }
    add_entry(tensor);
    require_full_cover();
  }

  const std::map<std::string, Entry>& entries() const { return entries_; }
  const std::map<std::string, std::string>& metadata() const { return metadata_; }

 private:
  // The format sets neither limit. They keep a header from taking many times its size in memory.
  static constexpr std::size_t max_axes = 64, max_metadata = 10'000;

  /// The tensor whose fields are being read.
  struct Pending {
    std::optional<std::string> name = {};
    nlohmann::json fields = {};
  };

  [[noreturn]] void fail(const std::string& problem) const { throw SafetensorsError(file_name_ + ": " + problem); }

  [[noreturn]] void fail(const std::string& name, const std::string& problem) const {
    fail("tensor " + excerpt(name) + " " + problem);
  }

  static std::string excerpt(const std::string& name) { return std::string("'").append(name, 0, 200).append("'"); }

  void take_metadata(const JsonPath& path, nlohmann::json value) {
    if (path.size() == 1) {
      if (std::exchange(has_metadata_, true)) fail("the metadata comes twice");
      if (!value.is_null() && !value.is_object()) fail("the metadata is not a JSON object");
      return;
    }
    if (!value.is_string()) fail("the metadata's " + excerpt(path[1]) + " is not a string");
    if (metadata_.contains(path[1])) fail("the metadata's " + excerpt(path[1]) + " comes twice");
    if (metadata_.size() == max_metadata) fail("the metadata has more than " + std::to_string(max_metadata) + " keys");
    metadata_[path[1]] = std::move(value.get_ref<std::string&>());
  }

  /// Other fields are skipped, as the format's own reader does.
  void take_field(const JsonPath& path, nlohmann::json value, nlohmann::json& fields) const {
    const std::string& field = path[1];
    if (field != "dtype" && field != "shape" && field != "data_offsets") return;
    if (path.size() == 2) {
      if (fields.contains(field)) fail(path[0], "has its " + field + " twice");
      fields[field] = std::move(value);
    } else if (path.size() == 3 && fields[field].is_array()) {
      if (fields[field].size() == max_axes)
        fail(path[0], "has more than " + std::to_string(max_axes) + " values in its " + field);
      fields[field].push_back(std::move(value));
    }
  }

  void add_entry(const Pending& tensor) {
    if (!tensor.name) return;
    if (entries_.contains(*tensor.name)) fail(*tensor.name, "comes twice");
    entries_[*tensor.name] = parse_entry(*tensor.name, tensor.fields);
  }

  std::vector<std::uint64_t> parse_counts(const std::string& name, const nlohmann::json& description,
                                          const std::string& field) const {
    const auto list = description.find(field);
    const auto is_count = [](const nlohmann::json& value) { return value.is_number_unsigned(); };
    if (list == description.end() || !list->is_array() || !std::all_of(list->begin(), list->end(), is_count)) {
      fail(name, "needs a list of non-negative integers as its " + field);
    }
    return list->get<std::vector<std::uint64_t>>();
  }

  std::uint64_t element_bits(const std::string& name, const std::string& dtype) const {
    static const std::map<std::string, std::uint64_t> bits = {
        {"F4", 4},      {"F6_E2M3", 6}, {"F6_E3M2", 6}, {"BOOL", 8},        {"U8", 8},          {"I8", 8},
        {"F8_E5M2", 8}, {"F8_E4M3", 8}, {"F8_E8M0", 8}, {"F8_E4M3FNUZ", 8}, {"F8_E5M2FNUZ", 8}, {"U16", 16},
        {"I16", 16},    {"F16", 16},    {"BF16", 16},   {"U32", 32},        {"I32", 32},        {"F32", 32},
        {"U64", 64},    {"I64", 64},    {"F64", 64},    {"C64", 64}};
    if (!bits.contains(dtype)) fail(name, "has the unknown dtype " + excerpt(dtype));
    return bits.at(dtype);
  }

  /// The result times the bits of any element fits an Eigen::Index. So does every stride, even where an extent is zero.
  std::uint64_t count_elements(const std::string& name, const std::vector<std::uint64_t>& shape) const {
    constexpr std::uint64_t max_elements = std::numeric_limits<Eigen::Index>::max() / 64;
    std::uint64_t count = 1;
    for (const std::uint64_t extent : shape) {
      if (extent > max_elements / count) fail(name, "has a shape that overflows at extent " + std::to_string(extent));
      count *= std::max<std::uint64_t>(extent, 1);
    }
    return std::find(shape.begin(), shape.end(), 0U) == shape.end() ? count : 0;
  }

  Entry parse_entry(const std::string& name, const nlohmann::json& description) const {
    const auto dtype = description.find("dtype");
    if (dtype == description.end() || !dtype->is_string()) fail(name, "needs a string as its dtype");
    const std::vector<std::uint64_t> shape = parse_counts(name, description, "shape");
    const std::uint64_t elements = count_elements(name, shape);
    const std::vector<std::uint64_t> range = parse_counts(name, description, "data_offsets");
    if (range.size() != 2 || range[0] > range[1]) fail(name, "needs [begin, end] as its data_offsets");
    if (range[1] > data_size_) {
      fail(name, "ends at byte " + std::to_string(range[1]) + " of " + std::to_string(data_size_) +
                     ": the file is truncated or its header is wrong");
    }
    Entry entry{.dtype = dtype->get<std::string>(), .offset = range[0], .bytes = range[1] - range[0]};
    for (const std::uint64_t extent : shape) entry.shape.push_back(static_cast<Eigen::Index>(extent));
    const std::uint64_t bits = elements * element_bits(name, entry.dtype);
    if (bits % 8 != 0) fail(name, "has " + std::to_string(bits) + " bits, which are not whole bytes");
    if (entry.bytes != bits / 8) {
      fail(name,
           "has " + std::to_string(entry.bytes) + " bytes, but its shape and dtype need " + std::to_string(bits / 8));
    }
    return entry;
  }

  void require_full_cover() const {
    std::vector<std::tuple<std::uint64_t, std::uint64_t, const std::string*>> ranges;
    for (const auto& [name, entry] : entries_) ranges.emplace_back(entry.offset, entry.bytes, &name);
    std::sort(ranges.begin(), ranges.end());
    std::uint64_t covered = 0;
    const std::string* previous = nullptr;
    for (const auto& [offset, bytes, name] : ranges) {
      if (offset < covered) fail(*name, "overlaps " + excerpt(*previous));
      if (offset > covered) fail(*name, "follows a hole of " + std::to_string(offset - covered) + " bytes");
      covered += bytes;
      previous = name;
    }
    if (covered < data_size_) fail(std::to_string(data_size_ - covered) + " trailing bytes belong to no tensor");
  }

  std::string file_name_;
  std::uint64_t data_size_ = 0;
  std::map<std::string, Entry> entries_;
  std::map<std::string, std::string> metadata_;
  bool has_metadata_ = false;
};

}  // namespace examples
