// Finds the file that an argument means: a config.json, a GGUF file, a folder with either, or a model on the hub.
#pragma once

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <stdexcept>
#include <string>
#include <vector>

namespace examples {

/// By its first bytes too, as some model stores name their files by a hash.
inline bool is_gguf(const std::filesystem::path& file) {
  std::string magic(4, ' ');
  if (std::filesystem::is_regular_file(file)) std::ifstream(file, std::ios::binary).read(magic.data(), 4);
  return magic == "GGUF" || file.extension() == ".gguf";
}

/// Its config.json, or else its one model in GGUF.
inline std::filesystem::path file_in(const std::filesystem::path& folder) {
  if (std::filesystem::exists(folder / "config.json")) return folder / "config.json";
  std::vector<std::filesystem::path> models;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    const std::string name = entry.path().filename().string();
    const bool later_shard = name.find("-of-") != name.npos && name.find("-00001-of-") == name.npos;
    if (name.ends_with(".gguf") && !later_shard && name.find("mmproj") == name.npos) models.push_back(entry.path());
  }
  if (models.size() == 1) return models[0];
  throw std::runtime_error(folder.string() + " must hold a config.json or one model in GGUF, got " +
                           std::to_string(models.size()) + " of those" + (models.empty() ? "" : "; name the file"));
}

/// OWNER/NAME, where OWNER is no folder. Such a name is also safe in a shell's command.
inline bool is_hub_name(const std::string& name) {
  const std::filesystem::path path(name);
  const auto plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.' || c == '/';
  };
  return std::all_of(name.begin(), name.end(), plain) && std::count(name.begin(), name.end(), '/') == 1 &&
         std::isalnum(name[0]) != 0 && path.has_filename() && !std::filesystem::exists(path.parent_path()) &&
         path.extension() != ".json" && path.extension() != ".gguf";
}

/// The folder in the hub's cache that holds the model's config.json.
inline std::filesystem::path download(const std::string& name) {
  setenv("POSENC_DOWNLOAD", POSENC_SOURCE_DIR "/examples/inspect/download.sh", 1);
  std::FILE* const pipe = popen(("bash \"$POSENC_DOWNLOAD\" " + name).c_str(), "r");
  if (pipe == nullptr) throw std::runtime_error("cannot start the download of " + name);
  std::array<char, 4096> line{};
  const std::string folder(line.data(), std::fread(line.data(), 1, line.size(), pipe));
  if (pclose(pipe) != 0) throw std::runtime_error(name + " is neither a file nor a model that the hub gives");
  return folder.substr(0, folder.find('\n'));
}

inline std::filesystem::path find_file(const std::string& argument) {
  if (is_hub_name(argument)) return download(argument) / "config.json";
  return std::filesystem::is_directory(argument) ? file_in(argument) : std::filesystem::path(argument);
}

}  // namespace examples
