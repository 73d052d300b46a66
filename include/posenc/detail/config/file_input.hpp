// What the readers of config.json and of GGUF both do with a file's contents: bound them, and quote them in a message.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "../../core/index.hpp"

namespace posenc::detail {

// Each is several times what any model has, and together they bound the memory that a file can ask for.
inline constexpr Index max_layers = 2048;
inline constexpr Index max_heads = 4096;
inline constexpr Index max_head_dim = 4096;
inline constexpr Index max_context = Index{1} << 40;
inline constexpr Index max_table_weights = Index{1} << 27;

/// A text from a file, made fit for a message.
inline std::string printable(std::string_view text, std::size_t longest = 80) {
  std::string shown(text.substr(0, longest));
  for (char& letter : shown) letter = ' ' <= letter && letter <= '~' ? letter : '?';
  return text.size() > longest ? shown + "..." : shown;
}

}  // namespace posenc::detail
