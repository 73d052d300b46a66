// A model's folder, as transformers saves it: settings from config.json, and weights of a required shape.
#pragma once

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <fstream>
#include <functional>
#include <map>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include <nlohmann/json.hpp>

#include "examples/support/json.hpp"
#include "examples/support/safetensors.hpp"
#include "linear.hpp"

namespace examples {

/// Every failure is a std::runtime_error whose message starts with a path.
class Checkpoint {
 public:
  explicit Checkpoint(std::filesystem::path folder) : folder_(std::move(folder)) { open_weights(); }

  [[noreturn]] void fail(const std::string& problem) const {
    throw std::runtime_error(folder_.string() + ": " + problem);
  }

  /// A key of a JSON file, or `fallback` if it is absent or null. Each call reads the file.
  template <class T>
  T setting(const std::string& key, const T& fallback, const std::string& file = "config.json") const {
    const nlohmann::json found = member(file, key), like = fallback;
    if (found.is_null()) return fallback;
    if (like.is_number_integer() && !(found.is_number_unsigned() && found > 0 && found <= max_size)) {
      fail(file + "'s " + key + " must be from 1 to " + std::to_string(max_size) + ", got " + shown(found));
    }
    if (like.is_number() ? !found.is_number() : found.type() != like.type()) {
      fail(file + "'s " + key + " must be a " + like.type_name() + ", got " + shown(found));
    }
    return found.get<T>();
  }

  /// A list of `count` numbers. One number in its place, or `fallback`, stands for all of them.
  std::vector<float> numbers(const std::string& key, std::size_t count, float fallback, const std::string& file) const {
    nlohmann::json found = member(file, key);
    if (!found.is_array()) found = nlohmann::json(count, setting(key, fallback, file));
    if (found.size() != count || !std::all_of(found.begin(), found.end(), std::mem_fn(&nlohmann::json::is_number))) {
      fail(file + "'s " + key + " must be a number or a list of " + std::to_string(count) + " numbers");
    }
    return found.get<std::vector<float>>();
  }

  /// An object of config.json whose members are strings. Empty if it is absent.
  std::map<std::string, std::string> strings(const std::string& key) const {
    std::map<std::string, std::string> found;
    visit_file("config.json", [&](const JsonPath& path, const nlohmann::json& value) {
      if (path.size() != 2 || path[0] != key) return;
      if (!value.is_string()) fail("config.json's " + key + " must hold strings, got " + shown(value));
      found[path[1]] = value.get<std::string>();
    });
    return found;
  }

  /// For a setting of which one value is supported, and is also the default.
  void require(const std::string& key, const std::string& supported) const {
    const std::string name = setting(key, supported);
    if (name != supported) fail("config.json's " + key + " must be " + supported + ", got " + name);
  }

  /// Of the layer after the last. Otherwise the first layers of a deeper model would run, and give nonsense.
  void require_no_layer(const std::string& before_index, Index index, const std::string& after_index) const {
    if (contains(before_index + std::to_string(index) + after_index)) {
      fail("the weights have more layers than config.json's " + std::to_string(index));
    }
  }

  /// As in transformers, generation_config.json decides if there is one.
  std::vector<Index> end_tokens() const {
    const std::string generation = "generation_config.json";
    const nlohmann::json ids = member(has_file(generation) ? generation : "config.json", "eos_token_id");
    const auto require = [&](bool holds, const nlohmann::json& value) {
      if (!holds) fail("eos_token_id must be a token id or a list of them, got " + shown(value));
    };
    require(!ids.is_object(), ids);
    std::vector<Index> tokens;
    for (const nlohmann::json& id : ids) {
      require(id.is_number_integer(), id);
      tokens.push_back(id.get<Index>());
    }
    return tokens;
  }

  bool contains(const std::string& name) const { return file_with(name) != nullptr; }

  template <int Rank>
  Eigen::Tensor<float, Rank, Eigen::RowMajor> tensor(const std::string& name, const std::vector<Index>& shape) const {
    return file_with(name, shape).read<float, Rank>(name);
  }

  Matrix matrix(const std::string& name, Index rows, Index columns) const {
    return Matrix::Map(tensor<2>(name, {rows, columns}).data(), rows, columns);
  }

  Row row(const std::string& name, Index size) const { return Row::Map(tensor<1>(name, {size}).data(), size); }

 private:
  static constexpr Index max_size = Index{1} << 24;
  static constexpr std::size_t max_items = 4096;

  bool has_file(const std::string& name) const { return std::filesystem::exists(folder_ / name); }

  static std::string shown(const nlohmann::json& value) {
    return value.is_structured() ? std::string("a JSON ") + value.type_name() : value.dump().substr(0, 60);
  }

  void visit_file(const std::string& name, const JsonVisitor& visitor) const {
    std::ifstream file(folder_ / name, std::ios::binary);
    if (!file) fail("cannot open " + name);
    std::string text(std::filesystem::file_size(folder_ / name), ' ');
    if (!file.read(text.data(), std::ssize(text))) fail("cannot read " + name);
    if (!visit_json_object(std::move(text), visitor)) fail(name + " is not a JSON object");
  }

  /// Null if the file lacks it. A list has its items, but any object is left empty.
  nlohmann::json member(const std::string& name, const std::string& key) const {
    nlohmann::json found;
    visit_file(name, [&](const JsonPath& path, nlohmann::json value) {
      if (path[0] != key) return;
      if (path.size() == 1) {
        found = std::move(value);
      } else if (path.size() == 2 && found.is_array()) {
        if (found.size() == max_items)
          fail(name + "'s " + key + " has more than " + std::to_string(max_items) + " items");
        found.push_back(std::move(value));
      }
    });
    return found;
  }

  void open_weights() {
    const std::string whole = "model.safetensors", index = whole + ".index.json";
    if (has_file(whole) || !has_file(index)) {
      files_.try_emplace(whole, folder_ / whole);
      return;
    }
    visit_file(index, [&](const JsonPath& path, const nlohmann::json& shard) {
      if (path.size() != 2 || path[0] != "weight_map") return;
      if (!shard.is_string()) fail(index + " must map each tensor to a file's name, got " + shown(shard));
      files_.try_emplace(shard.get<std::string>(), folder_ / shard.get<std::string>());
    });
  }

  const Safetensors* file_with(const std::string& name) const {
    for (const auto& [file_name, file] : files_) {
      if (file.contains(name)) return &file;
    }
    return nullptr;
  }

  const Safetensors& file_with(const std::string& name, const std::vector<Index>& shape) const {
    const Safetensors* file = file_with(name);
    if (file == nullptr) fail("the weights have no tensor '" + name + "', so they are not those of config.json");
    if (file->shape(name) != shape) {
      fail("tensor '" + name + "' has the shape " + nlohmann::json(file->shape(name)).dump() +
           ", but config.json needs " + nlohmann::json(shape).dump());
    }
    return *file;
  }

  std::filesystem::path folder_;
  std::map<std::string, Safetensors> files_;
};

}  // namespace examples
