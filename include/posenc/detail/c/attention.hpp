// The AttentionOptions that a PosencAttentionOptions describes.
#pragma once

#include "../../attention/options.hpp"
#include "../../posenc.h"
#include "options.hpp"
#include "pool.hpp"
#include "tensors.hpp"

namespace posenc::detail::c {

/// The result refers to `pool`, which is that of given.threads.
inline AttentionOptions attention_options_of(const PosencAttentionOptions& given, const Pool& pool) {
  AttentionOptions options;
  options.causal = flag("causal", given.causal);
  take(options.window, given.window);
  take(options.scale, given.scale);
  take(options.softcap, given.softcap);
  take(options.query_offset, given.query_offset);
  if (given.query_positions != nullptr)
    options.query_positions = positions_of("query_positions", given.query_positions);
  if (given.key_positions != nullptr) options.key_positions = positions_of("key_positions", given.key_positions);
  options.keys_encoded = flag("keys_encoded", given.keys_encoded);
  options.mask = optional_view<const bool, 4>("mask", given.mask, posenc_bool, "posenc_bool");
  options.bias = optional_view<const float, 4>("bias", given.bias, posenc_float32, "posenc_float32");
  options.log_sum_exp = optional_view<double, 3>("log_sum_exp", given.log_sum_exp, posenc_float64, "posenc_float64");
  options.threads = pool.threads();
  options.attention_weights =
      optional_view<float, 4>("attention_weights", given.attention_weights, posenc_float32, "posenc_float32");
  return options;
}

}  // namespace posenc::detail::c
