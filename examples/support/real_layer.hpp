// One layer of a model, as Hugging Face transformers ran it. tests/reference/README.md describes the files.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <stdexcept>
#include <string>

#include <posenc/posenc.hpp>

#include "examples/support/safetensors.hpp"

namespace examples {

template <int Rank>
using FloatTensor = Eigen::Tensor<float, Rank, Eigen::RowMajor>;

inline constexpr std::array real_layer_names = {"whisper_encoder", "gpt2",       "smollm2",
                                                "bloom_seeded",    "t5_encoder", "t5_decoder"};

struct RealLayer {
  std::string model;
  std::string encoding_name;
  posenc::AnyEncoding<float> encoding;  // holds a copy of the weights
  FloatTensor<2> weights;               // the learned table, if the encoding has one
  double theta;                         // RoPE's base; otherwise zero
  double table_epsilon;                 // of the type that the checkpoint rounded its sinusoids to; otherwise zero

  posenc::Positions positions;  // of the rows of x, which are a sample of the sequence
  FloatTensor<3> x;             // [1, rows, d_model], before the embedding stage
  FloatTensor<3> encoded_x;     // and after it

  posenc::AttentionOptions options;
  FloatTensor<4> q, k, v;  // [1, heads, tokens, channels], as the projections leave them
  FloatTensor<4> out;      // what the output projection receives
};

/// Returns `encoding` with `table`, which must have the shape of its weights, copied into it.
template <class Encoding>
Encoding with_weights(Encoding encoding, const FloatTensor<2>& table) {
  const auto weights = encoding.weights();
  for (posenc::Index row = 0; row < table.dimension(0); ++row) {
    for (posenc::Index column = 0; column < table.dimension(1); ++column) weights(row, column) = table(row, column);
  }
  return encoding;
}

namespace internal {

inline double number(const Safetensors& file, const std::string& key) {
  return nlohmann::json::parse(file.metadata(key)).get<double>();
}

inline posenc::AnyEncoding<float> load_encoding(const Safetensors& file, const FloatTensor<2>& table) {
  using Any = posenc::AnyEncoding<float>;
  const std::string& type = file.metadata("encoding");
  if (type == "sinusoidal") {
    return Any(posenc::Sinusoidal<float>(
        {.d_model = file.shape("x").at(2), .layout = posenc::PairLayout::half_split, .endpoint = true}));
  }
  if (type == "learnable") {
    return Any(with_weights(posenc::Learnable<float>({.d_model = table.dimension(1), .max_length = table.dimension(0)}),
                            table));
  }
  if (type == "rope") {
    return Any(posenc::Rope<float>({.head_dim = file.shape("q").at(3), .theta = number(file, "theta")}));
  }
  if (type == "alibi") return Any(posenc::Alibi<float>({.heads = file.shape("q").at(1)}));
  if (type == "t5") {
    const posenc::T5BiasOptions options{.heads = table.dimension(1),
                                        .buckets = table.dimension(0),
                                        .max_distance = static_cast<posenc::Index>(number(file, "max_distance")),
                                        .bidirectional = file.metadata("stack") == "encoder"};
    return Any(with_weights(posenc::T5Bias<float>(options), table));
  }
  throw std::runtime_error("the layer of " + file.metadata("model") + " has the unknown encoding '" + type + "'");
}

}  // namespace internal

/// `name` is one of real_layer_names.
inline RealLayer load_real_layer(const std::string& name) {
  const Safetensors file(std::filesystem::path(POSENC_SOURCE_DIR) / "tests/reference/layers" / (name + ".safetensors"));
  const std::string& type = file.metadata("encoding");
  const auto weights = file.contains("weights") ? file.read<float, 2>("weights") : FloatTensor<2>();
  return {
      .model = file.metadata("model") + (type == "t5" ? " " + file.metadata("stack") : ""),
      .encoding_name = type,
      .encoding = internal::load_encoding(file, weights),
      .weights = weights,
      .theta = type == "rope" ? internal::number(file, "theta") : 0,
      .table_epsilon = type == "sinusoidal" ? internal::number(file, "table_epsilon") : 0,
      .positions = posenc::Positions::of(file.read<std::int64_t, 1>("positions")),
      .x = file.read<float, 3>("x"),
      .encoded_x = file.read<float, 3>("encoded_x"),
      .options = {.causal = file.metadata("causal") == "true", .scale = internal::number(file, "scale")},
      .q = file.read<float, 4>("q"),
      .k = file.read<float, 4>("k"),
      .v = file.read<float, 4>("v"),
      .out = file.read<float, 4>("out"),
  };
}

}  // namespace examples
