// The handle of an encoding, and how each encoding is made from its C options. Those of resizing its table are here
// too.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <variant>

#include "../../encodings/alibi.hpp"
#include "../../encodings/any_encoding.hpp"
#include "../../encodings/chain.hpp"
#include "../../encodings/grid_bias.hpp"
#include "../../encodings/grid_sinusoidal.hpp"
#include "../../encodings/learnable.hpp"
#include "../../encodings/nope.hpp"
#include "../../encodings/query_scale.hpp"
#include "../../encodings/relative_keys.hpp"
#include "../../encodings/resize_grid.hpp"
#include "../../encodings/rope.hpp"
#include "../../encodings/sinusoidal.hpp"
#include "../../encodings/t5_bias.hpp"
#include "../../posenc.h"
#include "options.hpp"
#include "scalings.hpp"
#include "status.hpp"
#include "tensors.hpp"

namespace posenc::detail::c {
using EitherEncoding = std::variant<AnyEncoding<float>, AnyEncoding<double>>;
}

struct PosencEncoding {
  posenc::detail::c::EitherEncoding held;
  std::array<std::int64_t, 2> weight_extents = {};  // for a PosencTensor to point to
  std::string unhandled = {};                       // for a PosencLayer to point to
};

namespace posenc::detail::c {

inline bool is_double(std::int64_t scalar) {
  check(scalar == 0 || scalar == posenc_float32 || scalar == posenc_float64,
        "scalar must be posenc_float32 or posenc_float64, got {}", scalar);
  return scalar == posenc_float64;
}

template <template <class> class E, class... Options>
EitherEncoding in_scalar(std::int64_t scalar, const Options&... options) {
  if (is_double(scalar)) return AnyEncoding<double>(E<double>(options...));
  return AnyEncoding<float>(E<float>(options...));
}

inline void take_layout(PairLayout& option, std::int64_t layout) {
  if (layout == 0) return;
  check(layout == posenc_half_split || layout == posenc_interleaved,
        "layout must be posenc_half_split or posenc_interleaved, got {}", layout);
  option = layout == posenc_half_split ? PairLayout::half_split : PairLayout::interleaved;
}

inline EitherEncoding encoding_of(const PosencNopeOptions& given) { return in_scalar<NoPE>(given.scalar); }

inline EitherEncoding encoding_of(const PosencSinusoidalOptions& given) {
  SinusoidalOptions options{
      .d_model = given.d_model, .endpoint = flag("endpoint", given.endpoint), .offset = given.offset};
  take(options.theta, given.theta);
  take_layout(options.layout, given.layout);
  return in_scalar<Sinusoidal>(given.scalar, options);
}

inline EitherEncoding encoding_of(const PosencLearnableOptions& given) {
  const LearnableOptions options{
      .d_model = given.d_model, .max_length = given.max_length, .offset = given.offset, .seed = given.seed};
  return in_scalar<Learnable>(given.scalar, options);
}

inline EitherEncoding encoding_of(const PosencRopeOptions& given) {
  RopeOptions options{.head_dim = given.head_dim, .rotary_offset = given.rotary_offset};
  take(options.theta, given.theta);
  take_layout(options.layout, given.layout);
  take(options.rotary_dim, given.rotary_dim);
  options.scaling = scaling_of(given);
  options.pair_axes = whole_list("pair_axes", given.pair_axes);
  return in_scalar<Rope>(given.scalar, options);
}

inline EitherEncoding encoding_of(const PosencAlibiOptions& given) {
  AlibiOptions options{.heads = given.heads, .slopes = real_list("slopes", given.slopes)};
  take(options.max_bias, given.max_bias);
  return in_scalar<Alibi>(given.scalar, options);
}

inline EitherEncoding encoding_of(const PosencT5BiasOptions& given) {
  T5BiasOptions options{
      .heads = given.heads, .bidirectional = !flag("unidirectional", given.unidirectional), .seed = given.seed};
  take(options.buckets, given.buckets);
  take(options.max_distance, given.max_distance);
  return in_scalar<T5Bias>(given.scalar, options);
}

inline EitherEncoding encoding_of(const PosencQueryScaleOptions& given) {
  QueryScaleOptions options{.interval = given.interval, .offset = given.offset};
  take(options.beta, given.beta);
  return in_scalar<QueryScale>(given.scalar, options);
}

inline EitherEncoding encoding_of(const PosencGridSinusoidalOptions& given) {
  GridSinusoidalOptions options{.d_model = given.d_model, .widths = whole_list("widths", given.widths)};
  take(options.theta, given.theta);
  take_layout(options.layout, given.layout);
  if (given.axes != nullptr) options.axes = whole_list("axes", given.axes);
  return in_scalar<GridSinusoidal>(given.scalar, options);
}

inline EitherEncoding encoding_of(const PosencGridBiasOptions& given) {
  const GridBiasOptions options{.heads = given.heads, .rows = given.rows, .columns = given.columns, .seed = given.seed};
  return in_scalar<GridBias>(given.scalar, options);
}

inline EitherEncoding encoding_of(const PosencRelativeKeysOptions& given) {
  const RelativeKeysOptions options{
      .head_dim = given.head_dim, .left = given.left, .right = given.right, .seed = given.seed};
  return in_scalar<RelativeKeys>(given.scalar, options);
}

inline EitherEncoding chain_of(const EitherEncoding& first, const EitherEncoding& second) {
  check(first.index() == second.index(), "both encodings must have one scalar, got posenc_float32 and posenc_float64");
  const auto chain = [&]<class Scalar>(const AnyEncoding<Scalar>& link) -> EitherEncoding {
    return AnyEncoding<Scalar>(Chain<Scalar>(link, std::get<AnyEncoding<Scalar>>(second)));
  };
  return std::visit(chain, first);
}

inline PosencTensor weights_of(PosencEncoding& encoding) {
  const auto describe = [&]<class Scalar>(AnyEncoding<Scalar>& held) {
    const View<Scalar, 2> weights = held.weights();
    encoding.weight_extents = {weights.extent(0), weights.extent(1)};
    return PosencTensor{weights.data(), type_of<Scalar>().first, 2, encoding.weight_extents.data(), nullptr};
  };
  return std::visit(describe, encoding.held);
}

inline ResizeOptions resize_options_of(const PosencResizeOptions& given) {
  check(given.method == 0 || given.method == posenc_bicubic || given.method == posenc_bilinear,
        "method must be posenc_bicubic or posenc_bilinear, got {}", given.method);
  return {.method = given.method == posenc_bilinear ? Interpolation::bilinear : Interpolation::bicubic,
          .align_corners = flag("align_corners", given.align_corners),
          .antialias = flag("antialias", given.antialias)};
}

}  // namespace posenc::detail::c
