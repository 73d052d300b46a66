// An encoding from a name. One config describes the model, and each type reads the fields that it needs.
#pragma once

#include <optional>
#include <string>

#include "../detail/base/check.hpp"
#include "../detail/base/sizes.hpp"
#include "alibi.hpp"
#include "any_encoding.hpp"
#include "learnable.hpp"
#include "nope.hpp"
#include "rope.hpp"
#include "sinusoidal.hpp"
#include "t5_bias.hpp"

namespace posenc {

struct EncodingConfig {
  std::string type = {};                       ///< none, sinusoidal, learnable, rope, alibi or t5
  Index d_model = 0;                           ///< sinusoidal, learnable; rope without head_dim
  Index heads = 0;                             ///< alibi, t5; rope without head_dim
  std::optional<Index> head_dim = {};          ///< rope; d_model / heads
  Index max_length = 0;                        ///< learnable
  double theta = 1e4;                          ///< sinusoidal, rope
  PairLayout layout = PairLayout::half_split;  ///< rope
  RopeScaling scaling = {};                    ///< rope
  bool bidirectional = true;                   ///< t5
};

template <detail::Arithmetic Scalar = float>
AnyEncoding<Scalar> make_encoding(const EncodingConfig& config) {
  const detail::Check check("make_encoding");
  if (config.type == "none") return NoPE<Scalar>();
  if (config.type == "sinusoidal") return Sinusoidal<Scalar>({.d_model = config.d_model, .theta = config.theta});
  if (config.type == "learnable")
    return Learnable<Scalar>({.d_model = config.d_model, .max_length = config.max_length});
  if (config.type == "alibi") return Alibi<Scalar>({.heads = config.heads});
  if (config.type == "t5") return T5Bias<Scalar>({.heads = config.heads, .bidirectional = config.bidirectional});
  check(config.type == "rope", "type must be none, sinusoidal, learnable, rope, alibi or t5, got \"{}\"", config.type);
  return Rope<Scalar>({.head_dim = detail::head_dim_of(check, config.head_dim, config.d_model, config.heads),
                       .theta = config.theta,
                       .layout = config.layout,
                       .scaling = config.scaling});
}

}  // namespace posenc
