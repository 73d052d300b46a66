// What the mutation test and the fuzzer ask of any bytes: the reader refuses them with an Error, or their layers work.
#pragma once

#include <posenc/gguf.hpp>
#include <sstream>
#include <string>

#include "hf/use_config.hpp"

namespace posenc::test {

/// Uses the layer of each stack that `pick` chooses. Returns whether the bytes were read; a fault in the reader throws.
inline bool use_gguf(const std::string& file, std::size_t pick) try {
  namespace reader = detail::gguf_reader;
  const detail::Check check("gguf::Config::load");
  std::istringstream stream(file);
  reader::Bytes bytes(check, "a file", stream, file.size());
  const reader::Header header = reader::read_header(bytes);
  demand(reader::shard_of(check, header).suffix().size() == 20, "the name of a shard");
  for (const detail::StackPlan& stack : reader::read_model(check, header).stacks) {
    demand(!stack.layers.empty() && stack.layers.size() <= 2048, "the number of layers");
    const detail::LayerPlan& layer = stack.layers[pick % stack.layers.size()];
    if (layer.has_attention) use_layer(detail::build_layer<float>(layer));
  }
  return true;
} catch (const Error& error) {
  // An encoding's own refusal would name its option, not the file's key.
  const std::string_view message = error.what();
  demand(message.starts_with("posenc::gguf::Config") && message.size() < 500, error.what());
  return false;
}

}  // namespace posenc::test
