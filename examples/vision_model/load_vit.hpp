// load_vit: where transformers' ViTForImageClassification keeps each setting and weight.
#pragma once

#include <algorithm>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "examples/support/transformer/checkpoint.hpp"
#include "vit.hpp"

namespace examples {
namespace internal {

inline Preprocessor load_preprocessor(const Checkpoint& checkpoint) {
  const std::string file = "preprocessor_config.json";
  const auto colours = [&](const std::string& key) -> Eigen::Array3f {
    return Eigen::Array3f::Map(checkpoint.numbers(key, 3, 0.5F, file).data());
  };
  constexpr double bilinear = 2, bicubic = 3;  // as Pillow numbers them
  const double filter = checkpoint.setting("resample", bilinear, file);
  if (filter != bilinear && filter != bicubic)
    checkpoint.fail(file + "'s resample must be 2 (bilinear) or 3 (bicubic)");
  if (checkpoint.setting("do_center_crop", false, file)) checkpoint.fail(file + "'s do_center_crop must be false");

  Preprocessor preprocessor;
  if (filter == bicubic) preprocessor.method = posenc::Interpolation::bicubic;
  if (checkpoint.setting("do_rescale", true, file)) {
    preprocessor.scale = checkpoint.setting("rescale_factor", 1.F / 255, file);
  }
  if (checkpoint.setting("do_normalize", true, file)) {
    preprocessor.mean = colours("image_mean");
    preprocessor.deviation = colours("image_std");
  }
  if (!(preprocessor.deviation > 0).all()) checkpoint.fail(file + "'s image_std must be positive");
  return preprocessor;
}

inline void load_classifier(Vit& vit, const Checkpoint& checkpoint, Index width) {
  if (!checkpoint.contains("classifier.weight"))
    checkpoint.fail("the weights have no classifier, so there are no labels");
  const std::map<std::string, std::string> names = checkpoint.strings("id2label");
  const Index count = names.empty() ? checkpoint.setting<Index>("num_labels", 2) : std::ssize(names);
  vit.classifier = {checkpoint.matrix("classifier.weight", count, width), checkpoint.row("classifier.bias", count)};
  for (Index id = 0; id < count; ++id) {
    const auto name = names.find(std::to_string(id));
    vit.labels.push_back(name != names.end() ? name->second : "LABEL_" + std::to_string(id));
  }
}

inline void load_vit_layers(Vit& vit, const Checkpoint& checkpoint, Index width) {
  const auto layers = checkpoint.setting<Index>("num_hidden_layers", 12);
  const auto inner = checkpoint.setting<Index>("intermediate_size", 3072);
  const float epsilon = checkpoint.setting("layer_norm_eps", 1e-12F);
  const bool qkv_bias = checkpoint.setting("qkv_bias", true);
  const Index all_heads = vit.heads * vit.head_dim;
  const auto norm = [&](const std::string& name) {
    return Norm{checkpoint.row(name + ".weight", width), checkpoint.row(name + ".bias", width), epsilon};
  };
  const auto linear = [&](const std::string& name, Index out, Index in, bool biased = true) {
    return Linear{checkpoint.matrix(name + ".weight", out, in), biased ? checkpoint.row(name + ".bias", out) : Row()};
  };

  for (Index index = 0; index < layers; ++index) {
    const std::string layer = "vit.encoder.layer." + std::to_string(index) + ".";
    Block& block = vit.blocks.emplace_back();
    block.attention_norm = norm(layer + "layernorm_before");
    block.qkv = linear(layer + "attention.attention.query", all_heads, width, qkv_bias);
    block.qkv = join(block.qkv, linear(layer + "attention.attention.key", all_heads, width, qkv_bias));
    block.qkv = join(block.qkv, linear(layer + "attention.attention.value", all_heads, width, qkv_bias));
    block.attention_output = linear(layer + "attention.output.dense", width, all_heads);
    block.mlp_norm = norm(layer + "layernorm_after");
    block.up = linear(layer + "intermediate.dense", inner, width);
    block.activation = exact_gelu;
    block.down = linear(layer + "output.dense", width, inner);
  }
  checkpoint.require_no_layer("vit.encoder.layer.", layers, ".layernorm_before.weight");
  vit.final_norm = norm("vit.layernorm");
}

}  // namespace internal

/// Reads config.json, preprocessor_config.json and the safetensors weights in `folder`, as float. Any other
/// architecture, and weights that are damaged or do not fit the config, raise a std::exception that says so.
inline Vit load_vit(const std::filesystem::path& folder) {
  const Checkpoint checkpoint(folder);
  checkpoint.require("model_type", "vit");
  checkpoint.require("hidden_act", "gelu");
  const auto width = checkpoint.setting<Index>("hidden_size", 768);
  const auto heads = checkpoint.setting<Index>("num_attention_heads", 12);
  const auto image = checkpoint.setting<Index>("image_size", 224), patch = checkpoint.setting<Index>("patch_size", 16);
  if (image < patch) checkpoint.fail("config.json's image_size must be at least its patch_size");
  if (width < heads) checkpoint.fail("config.json's hidden_size must be at least its num_attention_heads");
  const Index tokens = 1 + (image / patch) * (image / patch);

  Vit vit{.encoding = posenc::Learnable<float>({.d_model = width, .max_length = tokens}),
          .image_size = image,
          .patch_size = patch,
          .heads = heads,
          .head_dim = checkpoint.setting("head_dim", width / heads)};
  internal::load_classifier(vit, checkpoint, width);
  vit.preprocessor = internal::load_preprocessor(checkpoint);

  const std::string embeddings = "vit.embeddings.", projection = embeddings + "patch_embeddings.projection.";
  const auto table = checkpoint.tensor<3>(embeddings + "position_embeddings", {1, tokens, width});
  std::copy_n(table.data(), table.size(), vit.encoding.weights().data());
  vit.class_token = Row::Map(checkpoint.tensor<3>(embeddings + "cls_token", {1, 1, width}).data(), width);
  const auto filters = checkpoint.tensor<4>(projection + "weight", {width, 3, patch, patch});
  vit.patch_embedding = {Matrix::Map(filters.data(), width, 3 * patch * patch),
                         checkpoint.row(projection + "bias", width)};
  internal::load_vit_layers(vit, checkpoint, width);
  return vit;
}

}  // namespace examples
