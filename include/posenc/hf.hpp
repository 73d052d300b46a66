// What each layer of a Hugging Face model does with position, read from its config.json. The one header that needs
// nlohmann/json.
//
//   const auto config = posenc::hf::Config::load("Qwen3-8B");
//   const posenc::hf::Layer<float> layer = config.layer<float>(3);
//   posenc::attention(layer.encoding, q, k, v, out, layer.attention_options());
//
// The answer is exact or it is an Error, never a guess.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "detail/base/check.hpp"
#include "detail/config/json_text.hpp"
#include "detail/config/planned_model.hpp"
#include "detail/config/read_model.hpp"
#include "hf/layer.hpp"

namespace posenc::hf {

struct ConfigOptions {
  std::string treat_as = {};  ///< a known model type, by whose rules the config is read whatever it calls itself
  std::string tower = {};     ///< "vision" or "audio": that part of a multimodal model, and not its language model
};

/// An immutable value. The whole config is checked when it is read. `stack` may be left out if the model has only one.
///
///   model_type()                  the type that it was read as: `treat_as`, or else the config's outermost model_type
///   stacks()                      one, or the encoder and then the decoder
///   layers(stack)                 how many
///   has_attention(index, stack)   false for a layer without self-attention, such as a recurrent one
///   layer<Scalar>(index, stack)   a Layer; an Error for one without self-attention
///   notes()                       what else a reader of the file should know, such as that the model has its own code
class Config : public detail::PlannedModel {
 public:
  /// `path` is a config.json or the folder that holds it.
  static Config load(const std::filesystem::path& path, const ConfigOptions& options = {}) {
    const detail::Check check("hf::Config::load");
    return {check, detail::read_config_file(check, path), options};
  }

  static Config parse(std::string_view text, const ConfigOptions& options = {}) {
    return {detail::Check("hf::Config::parse"), text, options};
  }

 private:
  Config(const detail::Check& check, std::string_view text, const ConfigOptions& options)
      : PlannedModel(detail::read_model(check, detail::parse_config_text(check, text), options.treat_as, options.tower),
                     calls) {}

  static constexpr Calls calls = {"hf::Config::layers", "hf::Config::has_attention", "hf::Config::layer"};
};

}  // namespace posenc::hf
