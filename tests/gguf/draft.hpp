// GGUF files written byte by byte, for those that no proper writer would make.
#pragma once

#include <bit>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <map>
#include <posenc/gguf.hpp>
#include <random>
#include <string>
#include <vector>

namespace posenc::test {

inline std::string little_endian(std::uint64_t value, int width = 8) {
  std::string bytes;
  for (int i = 0; i < width; ++i) bytes += static_cast<char>(value >> (8 * i));
  return bytes;
}

inline std::string with_length(const std::string& text) { return little_endian(text.size()) + text; }
inline std::string float_bytes(float value) { return little_endian(std::bit_cast<std::uint32_t>(value), 4); }

// A value with the code of its type.
inline std::string typed(std::uint32_t type, const std::string& bytes) { return little_endian(type, 4) + bytes; }
inline std::string u32(std::uint32_t value) { return typed(4, little_endian(value, 4)); }
inline std::string f32(float value) { return typed(6, float_bytes(value)); }
inline std::string str(const std::string& text) { return typed(8, with_length(text)); }
inline std::string list_start(std::uint32_t type, std::uint64_t count) {
  return typed(9, typed(type, little_endian(count)));
}

inline std::string u32s(const std::vector<std::uint32_t>& values) {
  std::string bytes = list_start(4, values.size());
  for (const std::uint32_t value : values) bytes += little_endian(value, 4);
  return bytes;
}

struct DraftTensor {
  std::string name;
  std::vector<float> values;
  std::vector<std::uint64_t> shape = {values.size()};
  std::uint32_t type = 0;
};

/// A new folder, until it is destroyed.
class ScratchFolder {
 public:
  ScratchFolder() { std::filesystem::create_directory(path); }
  ScratchFolder(const ScratchFolder&) = delete;
  ~ScratchFolder() { std::filesystem::remove_all(path); }

  std::filesystem::path write(const std::string& name, const std::string& bytes) const {
    std::ofstream(path / name, std::ios::binary) << bytes;
    return path / name;
  }

  const std::filesystem::path path =
      std::filesystem::temp_directory_path() / ("posenc-gguf-" + std::to_string(std::random_device()()));
};

inline gguf::Config load_bytes(const std::string& bytes) {
  return gguf::Config::load(ScratchFolder().write("model.gguf", bytes));
}

inline std::string bytes_in(const std::filesystem::path& path) {
  std::string bytes(std::filesystem::file_size(path), '\0');
  std::ifstream(path, std::ios::binary).read(bytes.data(), std::ssize(bytes));
  return bytes;
}

/// Four layers of four heads of 8 channels. A key that starts with a dot is the architecture's.
struct Draft {
  std::string architecture = "llama";
  std::map<std::string, std::string> keys = {};
  std::vector<DraftTensor> tensors = {};
  std::size_t alignment = 32;

  std::string bytes() const {
    std::map<std::string, std::string> all = keys;
    all.insert({{"general.architecture", str(architecture)},
                {".block_count", u32(4)},
                {".context_length", u32(64)},
                {".embedding_length", u32(32)},
                {".attention.head_count", u32(4)}});
    std::erase_if(all, [](const auto& key) { return key.second.empty(); });
    std::string file = "GGUF" + little_endian(3, 4) + little_endian(tensors.size()) + little_endian(all.size()), data;
    for (const auto& [name, value] : all) file += with_length(name[0] == '.' ? architecture + name : name) + value;
    for (const DraftTensor& tensor : tensors) {
      file += with_length(tensor.name) + little_endian(tensor.shape.size(), 4);
      for (const std::uint64_t extent : tensor.shape) file += little_endian(extent);
      file += typed(tensor.type, little_endian(data.size()));
      for (const float value : tensor.values) data += float_bytes(value);
    }
    return tensors.empty() ? file : file + std::string((alignment - file.size() % alignment) % alignment, '\0') + data;
  }

  gguf::Config load() const { return load_bytes(bytes()); }
};

}  // namespace posenc::test
