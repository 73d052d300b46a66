// load_model: where Llama and GPT-2 keep each weight. All that concerns position comes from posenc::hf::Config.
#pragma once

#include <filesystem>
#include <stdexcept>
#include <string>

#include <posenc/hf.hpp>

#include "examples/support/transformer/checkpoint.hpp"
#include "model.hpp"

namespace examples {
namespace internal {

/// As in transformers, a config that ties the head to the embeddings lets either stand in for the other if that is
/// missing. Where the checkpoint holds both, each is used as it is.
inline void load_embeddings(Model& model, const Checkpoint& checkpoint, const std::string& name, Index vocabulary,
                            Index width, bool tied_by_default) {
  const std::string head = "lm_head.weight";
  const bool tied = checkpoint.setting("tie_word_embeddings", tied_by_default);
  if (tied && !(checkpoint.contains(name) && checkpoint.contains(head))) {
    model.head.weight = checkpoint.matrix(checkpoint.contains(head) ? head : name, vocabulary, width);
    return;
  }
  model.embeddings = checkpoint.matrix(name, vocabulary, width);
  model.head.weight = checkpoint.matrix(head, vocabulary, width);
}

inline void load_llama(Model& model, const Checkpoint& checkpoint) {
  checkpoint.require("hidden_act", "silu");
  const auto width = checkpoint.setting<Index>("hidden_size", 4096);
  const auto inner = checkpoint.setting<Index>("intermediate_size", 11008);
  const auto vocabulary = checkpoint.setting<Index>("vocab_size", 32000);
  const Index q_width = model.heads * model.head_dim, kv_width = model.kv_heads * model.head_dim;
  const float epsilon = checkpoint.setting("rms_norm_eps", 1e-6F);
  const bool mlp_bias = checkpoint.setting("mlp_bias", false),
             attention_bias = checkpoint.setting("attention_bias", false);
  const auto norm = [&](const std::string& name) {
    return Norm{.weight = checkpoint.row(name + ".weight", width), .epsilon = epsilon};
  };

  load_embeddings(model, checkpoint, "model.embed_tokens.weight", vocabulary, width, false);
  for (Index index = 0; Block & block : model.blocks) {
    const std::string layer = "model.layers." + std::to_string(index++) + ".";
    const auto linear = [&](const std::string& name, Index out, Index in) {
      const bool biased = name.starts_with("mlp") ? mlp_bias : attention_bias;
      return Linear{checkpoint.matrix(layer + name + ".weight", out, in),
                    biased ? checkpoint.row(layer + name + ".bias", out) : Row()};
    };
    block.attention_norm = norm(layer + "input_layernorm");
    block.qkv = linear("self_attn.q_proj", q_width, width);
    block.qkv = join(block.qkv, linear("self_attn.k_proj", kv_width, width));
    block.qkv = join(block.qkv, linear("self_attn.v_proj", kv_width, width));
    block.attention_output = linear("self_attn.o_proj", width, q_width);
    block.mlp_norm = norm(layer + "post_attention_layernorm");
    block.up = linear("mlp.gate_proj", inner, width);
    block.up = join(block.up, linear("mlp.up_proj", inner, width));
    block.activation = swiglu;
    block.down = linear("mlp.down_proj", width, inner);
  }
  checkpoint.require_no_layer("model.layers.", std::ssize(model.blocks), ".input_layernorm.weight");
  model.final_norm = norm("model.norm");
}

inline void load_gpt2(Model& model, const Checkpoint& checkpoint) {
  checkpoint.require("activation_function", "gelu_new");
  const Index width = model.heads * model.head_dim, inner = checkpoint.setting("n_inner", 4 * width);
  const auto vocabulary = checkpoint.setting<Index>("vocab_size", 50257);
  const float epsilon = checkpoint.setting("layer_norm_epsilon", 1e-5F);
  // The original checkpoints hold the stack alone, without the prefix that the class with the head gives it.
  const std::string stack = checkpoint.contains("wpe.weight") ? "" : "transformer.";
  const auto norm = [&](const std::string& name) {
    return Norm{checkpoint.row(name + ".weight", width), checkpoint.row(name + ".bias", width), epsilon};
  };
  const auto linear = [&](const std::string& name, Index out, Index in) {  // stored as [in, out]
    return Linear{checkpoint.matrix(name + ".weight", in, out).transpose(), checkpoint.row(name + ".bias", out)};
  };

  load_embeddings(model, checkpoint, stack + "wte.weight", vocabulary, width, true);
  const posenc::View<float, 2> table = model.encoding.weights();
  Matrix::Map(table.data(), table.extent(0), table.extent(1)) =
      checkpoint.matrix(stack + "wpe.weight", table.extent(0), table.extent(1));
  for (Index index = 0; Block & block : model.blocks) {
    const std::string layer = stack + "h." + std::to_string(index++) + ".";
    block.attention_norm = norm(layer + "ln_1");
    block.qkv = linear(layer + "attn.c_attn", 3 * width, width);
    block.attention_output = linear(layer + "attn.c_proj", width, width);
    block.mlp_norm = norm(layer + "ln_2");
    block.up = linear(layer + "mlp.c_fc", inner, width);
    block.activation = gelu;
    block.down = linear(layer + "mlp.c_proj", width, inner);
  }
  checkpoint.require_no_layer(stack + "h.", std::ssize(model.blocks), ".ln_1.weight");
  model.final_norm = norm(stack + "ln_f");
}

}  // namespace internal

/// Reads config.json and the safetensors weights in `folder`, as float. Any other architecture, and weights that are
/// damaged or do not fit the config, raise a std::exception that says so.
inline Model load_model(const std::filesystem::path& folder) {
  const auto config = posenc::hf::Config::load(folder);
  const std::string& type = config.model_type();
  if (type != "llama" && type != "gpt2") {
    throw std::runtime_error(folder.string() + ": this decoder runs the model types llama and gpt2, got " + type);
  }
  const Checkpoint checkpoint(folder);
  const posenc::hf::Layer<float> first = config.layer<float>(0);
  Model model{.encoding = first.encoding,
              .heads = first.heads,
              .kv_heads = first.kv_heads,
              .head_dim = first.head_dim,
              .trained_length = first.trained_length,
              .end_tokens = checkpoint.end_tokens()};
  for (Index index = 0; index < config.layers(); ++index) {
    model.blocks.push_back({.attention = config.layer<float>(index).attention_options()});
    if (!model.blocks.back().attention.causal) checkpoint.fail("config.json's is_causal must be true, got false");
  }
  (type == "llama" ? internal::load_llama : internal::load_gpt2)(model, checkpoint);
  return model;
}

}  // namespace examples
