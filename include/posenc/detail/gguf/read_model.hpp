// From a Header to a ModelPlan.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "architectures.hpp"
#include "leftovers.hpp"
#include "read_stack.hpp"

namespace posenc::detail::gguf_reader {

inline std::string read_architecture_name(const Check& check, const Header& header) {
  Keys general(check, header, "general.");
  const std::string type = general.text("type", "model");
  check(type != "adapter", "the file is an adapter, such as a LoRA; load the model that it adapts");
  check(type != "imatrix", "the file is an importance matrix; load the model that it was measured on");
  std::string name = general.text("architecture");
  check(name != "clip", "the file is a multimodal projector (mmproj); load the language model that goes with it");
  general.require(std::any_of(std::begin(architectures), std::end(architectures),
                              [&](const Architecture& row) { return row.name == name; }),
                  "architecture", "be one that posenc knows");
  return name;
}

inline const Architecture& row_of(const Keys& keys, std::string_view name, Index blocks) {
  const auto found = std::find_if(std::rbegin(architectures), std::rend(architectures), [&](const Architecture& row) {
    return row.name == name && (row.only_with_layers == 0 || row.only_with_layers == blocks);
  });
  keys.require(found != std::rend(architectures), "block_count", "be that of a model that llama.cpp knows");
  return *found;
}

inline StackPlan read_stack(Keys& keys, const Architecture& architecture, hf::Stack stack, Index blocks) {
  // The last blocks may only predict further tokens, and are no part of the stack.
  const Index layers = blocks - keys.whole("nextn_predict_layers", 0, blocks - 1, 0);
  if (architecture.scheme == Scheme::recurrent) {
    return {stack, std::vector<LayerPlan>(to_size(layers), StackReader::without_attention())};
  }
  StackReader reader(keys, architecture, stack, blocks);
  StackPlan plan = {stack};
  for (Index index = 0; index < layers; ++index) plan.layers.push_back(reader.layer(index));
  if (architecture.sinks != Sinks::none) {  // so those blocks' sinks are no leftovers
    for (Index index = layers; index < blocks; ++index) keys.tensor(filled_in("blk.{}.attn_sinks.weight", index));
  }
  return plan;
}

/// Where the sections do not alternate evenly, llama.cpp gives the pairs that are left over a fourth axis.
inline void note_pairs_left_over(Keys& keys, ModelPlan& model) {
  const std::vector<Index> sizes = keys.wholes("rope.dimension_sections", 4, max_head_size);
  Index left_over = 0;
  for (Index pair = 0; pair < sizes[0] + sizes[1] + sizes[2]; ++pair) {
    left_over += Index{pair >= 3 * sizes[to_size(pair % 3)]};
  }
  if (left_over == 0) return;
  model.notes.push_back(
      filled_in("leaves {} of M-RoPE's pairs without an axis; they follow time, as in transformers, and llama.cpp "
                "holds them still",
                left_over));
}

inline ModelPlan read_model(const Check& check, const Header& header) {
  ModelPlan model = {read_architecture_name(check, header)};
  Keys keys(check, header, model.type + ".");
  const Index blocks = keys.whole("block_count", 1, max_layers);
  const Architecture& architecture = row_of(keys, model.type, blocks);
  const bool has_both = architecture.stacks == Stacks::both;
  if (has_both || architecture.stacks == Stacks::encoder) {
    model.stacks.push_back(read_stack(keys, architecture, hf::Stack::encoder, blocks));
  }
  if (architecture.stacks != Stacks::encoder) {
    const Index own = has_both ? keys.whole("decoder_block_count", 1, max_layers, blocks) : blocks;
    model.stacks.push_back(read_stack(keys, architecture, hf::Stack::decoder, own));
  }
  if (!architecture.note.empty()) model.notes.emplace_back(architecture.note);
  if (architecture.sections == Sections::alternating) note_pairs_left_over(keys, model);
  if (architecture.scheme != Scheme::recurrent) name_leftovers(header, keys, model);
  return model;
}

}  // namespace posenc::detail::gguf_reader
