// The handle of a config, and its layers as C sees them.
#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "../config/planned_model.hpp"
#include "encodings.hpp"

namespace posenc::detail::c {

inline std::string as_lines(const std::vector<std::string>& items) {
  std::string text;
  for (const std::string& item : items) text.append(text.empty() ? "" : "\n").append(item);
  return text;
}

inline const char* text_or_null(const std::string& text) { return text.empty() ? nullptr : text.c_str(); }

}  // namespace posenc::detail::c

struct PosencConfig : posenc::detail::PlannedModel {
  explicit PosencConfig(const PlannedModel& model) : PlannedModel(model) {}

  std::string all_notes = posenc::detail::c::as_lines(notes());
};

namespace posenc::detail::c {

inline std::filesystem::path path_of(const char* path) {
  return reinterpret_cast<const char8_t*>(&required("path", path));
}

inline std::optional<hf::Stack> stack_of(std::int64_t stack) {
  if (stack == 0) return {};
  check(stack == posenc_encoder || stack == posenc_decoder, "stack must be posenc_encoder or posenc_decoder, got {}",
        stack);
  return stack == posenc_encoder ? hf::Stack::encoder : hf::Stack::decoder;
}

/// A shorter struct would drop a field without which attention is silently wrong.
inline PosencLayer read_layer(const PosencLayer* layer) {
  const PosencLayer known = read_options(&required("layer", layer), "layer");
  check_reaches("layer", known.struct_size, offsetof(PosencLayer, bidirectional_images));
  return known;
}

template <class Scalar>
void fill_layer(hf::Layer<Scalar> from, PosencLayer& to) {
  to.encoding = new PosencEncoding{.held = std::move(from.encoding), .unhandled = as_lines(from.unhandled)};
  to.unhandled = text_or_null(to.encoding->unhandled);
  to.scale = from.scale;
  to.heads = from.heads, to.kv_heads = from.kv_heads, to.head_dim = from.head_dim, to.value_dim = from.value_dim;
  to.causal = from.causal;
  to.window = from.window.value_or(0), to.chunk = from.chunk.value_or(0), to.softcap = from.softcap.value_or(0);
  to.sink_logits = from.sink_logits;
  to.keys_from = from.keys_from.value_or(-1);
  to.trained_length = from.trained_length.value_or(0);
  to.unrotate_output = from.unrotate_output, to.bidirectional_images = from.bidirectional_images;
}

/// By the rules of hf::Layer::attention_options.
inline void check_attends(const PosencLayer& layer, const PosencTensor* sink_logits) {
  hf::Layer<float> twin{.encoding = NoPE<float>(), .heads = layer.heads, .sink_logits = layer.sink_logits != 0};
  if (layer.unhandled != nullptr) twin.unhandled = {layer.unhandled};
  twin.attention_options(optional_view<float, 1>("sink_logits", sink_logits));
}

}  // namespace posenc::detail::c
