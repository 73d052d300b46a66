// What each layer of a model does with position, read from its GGUF file as llama.cpp reads it.
//
//   const auto config = posenc::gguf::Config::load("Qwen3-8B-Q4_K_M.gguf");
//   const posenc::hf::Layer<float> layer = config.layer<float>(3);
//   posenc::attention(layer.encoding, q, k, v, out, layer.attention_options());
//
// The encoding is for q and k as this file's weights produce them. A converter may reorder their channels, so the pair
// layout can differ from that of the same model's config.json.
#pragma once

#include <filesystem>
#include <utility>

#include "detail/base/check.hpp"
#include "detail/config/planned_model.hpp"
#include "detail/gguf/files.hpp"
#include "detail/gguf/read_model.hpp"
#include "hf/layer.hpp"

namespace posenc::gguf {

/// An immutable value. The whole file is checked when it is read. `stack` may be left out if the model has only one.
///
///   model_type()                  general.architecture
///   stacks()                      one, or the encoder and then the decoder
///   layers(stack)                 how many
///   has_attention(index, stack)   false for a layer without self-attention, such as a recurrent one
///   layer<Scalar>(index, stack)   an hf::Layer; an Error for one without self-attention
///   notes()                       what else a reader of the file should know, such as a key that llama.cpp ignores
class Config : public detail::PlannedModel {
 public:
  /// `path` is a GGUF file, or any shard of a split one. Only headers and RoPE's frequency factors are read.
  static Config load(const std::filesystem::path& path) {
    const detail::Check check("gguf::Config::load");
    return Config(detail::gguf_reader::read_model(check, detail::gguf_reader::read_files(check, path)));
  }

 private:
  explicit Config(detail::ModelPlan plan) : PlannedModel(std::move(plan), calls) {}

  static constexpr Calls calls = {"gguf::Config::layers", "gguf::Config::has_attention", "gguf::Config::layer"};
};

}  // namespace posenc::gguf
