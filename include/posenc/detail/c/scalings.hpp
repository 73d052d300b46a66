// The RopeScaling that the flat fields of PosencRopeOptions describe.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string_view>

#include "../../encodings/rope_scaling.hpp"
#include "../../posenc.h"
#include "options.hpp"
#include "status.hpp"
#include "tensors.hpp"

namespace posenc::detail::c {

/// A field that the scaling does not read would be ignored, as `factor` would if `scaling` were forgotten.
inline void check_scaling_fields(const PosencRopeOptions& given) {
  const auto only_for = [&](std::string_view name, bool set, std::initializer_list<std::int64_t> scalings) {
    bool read = false;
    for (const std::int64_t scaling : scalings) read = read || scaling == given.scaling;
    check(read || !set, "{} needs a scaling that reads it, got scaling {}", name, given.scaling);
  };
  only_for(
      "factor", is_set(given.factor),
      {posenc_position_interpolation, posenc_ntk, posenc_dynamic_ntk, posenc_yarn, posenc_llama3, posenc_long_rope});
  only_for("original_length", is_set(given.original_length),
           {posenc_dynamic_ntk, posenc_yarn, posenc_llama3, posenc_long_rope});
  only_for("attention_factor", is_set(given.attention_factor), {posenc_yarn, posenc_long_rope, posenc_frequencies});
  only_for("beta_fast", is_set(given.beta_fast), {posenc_yarn});
  only_for("beta_slow", is_set(given.beta_slow), {posenc_yarn});
  only_for("no_truncate", is_set(given.no_truncate), {posenc_yarn});
  only_for("low_freq_factor", is_set(given.low_freq_factor), {posenc_llama3});
  only_for("high_freq_factor", is_set(given.high_freq_factor), {posenc_llama3});
  only_for("short_factors", given.short_factors != nullptr, {posenc_long_rope});
  only_for("long_factors", given.long_factors != nullptr, {posenc_long_rope});
  only_for("frequencies", given.frequencies != nullptr, {posenc_frequencies});
}

inline Yarn yarn_of(const PosencRopeOptions& given) {
  Yarn yarn{.factor = given.factor,
            .original_length = given.original_length,
            .truncate = !flag("no_truncate", given.no_truncate)};
  take(yarn.beta_fast, given.beta_fast);
  take(yarn.beta_slow, given.beta_slow);
  take(yarn.attention_factor, given.attention_factor);
  return yarn;
}

inline Llama3 llama3_of(const PosencRopeOptions& given) {
  Llama3 llama3{.factor = given.factor, .original_length = given.original_length};
  take(llama3.low_freq_factor, given.low_freq_factor);
  take(llama3.high_freq_factor, given.high_freq_factor);
  return llama3;
}

inline LongRope long_rope_of(const PosencRopeOptions& given) {
  LongRope long_rope{.factor = given.factor, .original_length = given.original_length};
  long_rope.short_factors = real_list("short_factors", given.short_factors);
  long_rope.long_factors = real_list("long_factors", given.long_factors);
  take(long_rope.attention_factor, given.attention_factor);
  return long_rope;
}

inline Frequencies frequencies_of(const PosencRopeOptions& given) {
  Frequencies frequencies{.values = real_list("frequencies", given.frequencies)};
  take(frequencies.attention_factor, given.attention_factor);
  return frequencies;
}

inline RopeScaling scaling_of(const PosencRopeOptions& given) {
  check.between("scaling", given.scaling, 0, posenc_frequencies);
  check_scaling_fields(given);
  if (given.scaling == posenc_position_interpolation) return PositionInterpolation{.factor = given.factor};
  if (given.scaling == posenc_ntk) return Ntk{.factor = given.factor};
  if (given.scaling == posenc_dynamic_ntk) return DynamicNtk{given.factor, given.original_length};
  if (given.scaling == posenc_yarn) return yarn_of(given);
  if (given.scaling == posenc_llama3) return llama3_of(given);
  if (given.scaling == posenc_long_rope) return long_rope_of(given);
  if (given.scaling == posenc_frequencies) return frequencies_of(given);
  return {};
}

}  // namespace posenc::detail::c
