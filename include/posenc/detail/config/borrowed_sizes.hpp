// With treat_as, a size comes from the file. The lender's default may stand only where the file implies the same.
#pragma once

#include <string_view>

#include "agreement.hpp"

namespace posenc::detail {

/// The width, the heads, the layers and the length have no default at all, so only the others are left to check.
inline void require_own_sizes(const ReadRow& row) {
  constexpr std::string_view rule = "be given, as treat_as lends no sizes";
  const Settings& config = row.config;
  const SizeKeys& keys = row.traits.keys;
  const auto require_stated = [&](const Spellings& names, bool implied) {
    if (names.front().empty() || implied || config.stated(names)) return;
    const Setting given = config.given()[names.front()];
    given.require(!config.any_of(names), rule);
  };
  for (const char* key : {"image_size", "patch_size", "pretrain_image_size", "max_img_size", "tubelet_size",
                          "embed_dim", "depths", "num_mel_bins", "max_length", "context_length", "patch_length"}) {
    if (config.declares(key)) require_stated({key}, false);
  }
  if (keys.layers.front().empty()) require_stated({row.traits.layers.key}, bool(config.stated(row.traits.layers.list)));
  if (row.traits.head == HeadShape::latent) {
    for (const char* key : {"qk_nope_head_dim", "qk_rope_head_dim", "v_head_dim"}) require_stated({key}, false);
    return;
  }
  for (const LayerPlan& layer : row.layers) {
    if (!layer.has_attention) continue;
    require_stated(keys.kv_heads, layer.kv_heads == layer.heads);
    require_stated(keys.head_dim, config.any_of(keys.width).is_about(layer.heads * layer.head_dim));
    if (!row.traits.table_width.empty()) require_stated({row.traits.table_width}, false);
  }
}

}  // namespace posenc::detail
