// One GGUF file, version 2 or 3, little-endian:
//
//   "GGUF"  version  tensor count  key count  keys and values  tensors' names, shapes and offsets  padding  their data
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "values.hpp"

namespace posenc::detail::gguf_reader {

inline constexpr std::uint64_t max_tensors = 1 << 16;
inline constexpr Index max_head_size = 4096;  // heads, their channels, and buckets

struct TensorInfo {
  std::array<Index, 4> shape = {1, 1, 1, 1};  // the fastest axis first
  Index elements = 1;
  std::uint64_t type = 0, offset = 0;
  std::vector<double> factors = {};  // its data, if it holds frequency factors
};

using Tensors = std::map<std::string, TensorInfo, std::less<>>;

struct Header {
  Values values = {};
  Tensors tensors = {};
};

inline constexpr std::string_view fixed_factors = "rope_freqs.weight", short_factors = "rope_factors_short.weight",
                                  long_factors = "rope_factors_long.weight";

/// For a type that is not known here, a lower bound.
inline std::uint64_t bytes_of(const TensorInfo& tensor) {
  struct Block {
    std::uint64_t elements = 0, bytes = 0;
  };
  static constexpr std::array<Block, 42> blocks = {
      {{1, 4},    {1, 2},    {32, 18},   {32, 20},   {},         {},         {32, 22},   {32, 24},  {32, 34},
       {32, 36},  {256, 84}, {256, 110}, {256, 144}, {256, 176}, {256, 210}, {256, 292}, {256, 66}, {256, 74},
       {256, 98}, {256, 50}, {32, 18},   {256, 110}, {256, 82},  {256, 136}, {1, 1},     {1, 2},    {1, 4},
       {1, 8},    {1, 8},    {256, 56},  {1, 2},     {},         {},         {},         {256, 54}, {256, 66},
       {},        {},        {},         {32, 17},   {64, 36},   {128, 18}}};
  const auto elements = static_cast<std::uint64_t>(tensor.elements);
  const Block block = tensor.type < blocks.size() ? blocks[static_cast<std::size_t>(tensor.type)] : Block{};
  return block.elements == 0 ? elements / 8 : elements / block.elements * block.bytes;
}

inline void read_signature(Bytes& bytes) {
  const std::string start = bytes.text(static_cast<std::size_t>(min_of<std::uint64_t>(bytes.left(), 24)));
  bytes.require(!start.empty(), "is empty");
  bytes.require(!start.starts_with("version https://git-lfs"),
                "is a git-lfs pointer and not the model; `git lfs pull` fetches that");
  bytes.require(!start.starts_with("lmgg") && !start.starts_with("fmgg") && !start.starts_with("tjgg"),
                "is in one of the GGML formats that came before GGUF; convert the model again");
  bytes.require(!start.starts_with("{"), "is JSON and not GGUF; hf::Config reads a config.json");
  bytes.require(start.starts_with("GGUF"), "is not a GGUF file: it starts with \"{}\"", printable(start.substr(0, 4)));
  bytes.seek(4);
  const std::uint64_t version = bytes.whole(4);
  bytes.require(version == 0 || (version & 0xffffff) != 0, "is big-endian, and only little-endian GGUF is read");
  bytes.require(version == 2 || version == 3, "must be of GGUF version 2 or 3, got {}", version);
}

inline TensorInfo read_tensor_info(Bytes& bytes, std::string_view name) {
  TensorInfo tensor;
  const std::uint64_t axes = bytes.whole(4);
  bytes.require(axes <= tensor.shape.size(), "must have tensors of at most 4 axes, got {} in \"{}\"", axes, name);
  for (std::size_t axis = 0; axis < axes; ++axis) {
    tensor.shape[axis] = static_cast<Index>(min_of<std::uint64_t>(bytes.whole(8), max_elements + 1));
    tensor.elements = capped_product(tensor.elements, tensor.shape[axis]);
    bytes.require(tensor.elements <= max_elements, "must have tensors of at most 2^56 elements, got more in \"{}\"",
                  name);
  }
  tensor.type = bytes.whole(4);
  tensor.offset = bytes.whole(8);
  return tensor;
}

inline std::uint64_t alignment_of(const Bytes& bytes, const Values& values) {
  const auto found = values.find("general.alignment");
  if (found == values.end()) return 32;
  const Value& value = found->second;
  const bool sane = value.kind == Value::Kind::whole && !value.is_list && 1 <= value.numbers[0] &&
                    value.numbers[0] <= 1 << 30 && std::has_single_bit(static_cast<std::uint64_t>(value.numbers[0]));
  bytes.require(sane, "must have a general.alignment that is a power of two, up to 2^30");
  return static_cast<std::uint64_t>(value.numbers[0]);
}

inline void read_factors(Bytes& bytes, std::uint64_t data, std::string_view name, TensorInfo& tensor) {
  bytes.require(tensor.type == 0, "must hold {} as F32, got the type {}", name, tensor.type);
  bytes.require(1 <= tensor.elements && tensor.elements <= max_head_size, "must have 1 to {} values in {}, got {}",
                max_head_size, name, tensor.elements);
  bytes.seek(data + tensor.offset);
  for (Index i = 0; i < tensor.elements; ++i) {
    const double factor = real_of_32_bits(bytes.whole(4));
    bytes.require(is_finite(factor) && factor >= 1e-9, "must have finite values of at least 1e-9 in {}, got {}", name,
                  factor);
    tensor.factors.push_back(factor);
  }
}

inline Header read_header(Bytes& bytes) {
  read_signature(bytes);
  const std::uint64_t tensors = bytes.whole(8), keys = bytes.whole(8);
  bytes.require(tensors <= max_tensors, "must have at most {} tensors, got {}", max_tensors, tensors);
  Header header = {.values = ValueReader(bytes).read(keys)};
  while (header.tensors.size() < tensors) {
    const std::string name = read_name(bytes), shown = printable(name);
    bytes.require(header.tensors.emplace(name, read_tensor_info(bytes, shown)).second, "has the tensor \"{}\" twice",
                  shown);
  }

  const std::uint64_t alignment = alignment_of(bytes, header.values);
  const std::uint64_t padding = min_of((alignment - bytes.position() % alignment) % alignment, bytes.left());
  const std::uint64_t data = bytes.position() + padding, room = bytes.left() - padding;
  for (auto& [name, tensor] : header.tensors) {
    bytes.require(tensor.offset <= room && bytes_of(tensor) <= room - tensor.offset,
                  "is cut short or damaged: it has {} bytes of data, and \"{}\" needs {} from byte {}", room,
                  printable(name), bytes_of(tensor), tensor.offset);
    if (name == fixed_factors || name == short_factors || name == long_factors) read_factors(bytes, data, name, tensor);
  }
  return header;
}

}  // namespace posenc::detail::gguf_reader
