// Sharpens attention in a long context by scaling each query by its position p, as Llama 4 and Ministral 3 do:
//
//   q x (1 + beta ln(1 + floor((p + offset) / interval)))
//
// Llama 4 has offset 1 and uses it on its layers without RoPE. Ministral 3 has offset 0 and chains it with RoPE.
#pragma once

#include <algorithm>
#include <cmath>

#include "../core/encoding.hpp"
#include "../detail/kernels/tables.hpp"

namespace posenc {

struct QueryScaleOptions {
  double beta = 0.1;
  Index interval = 0;  ///< positions between two steps of the scale: usually the trained length
  Index offset = 0;
};

template <detail::Arithmetic ScalarType = float>
class QueryScale {
 public:
  using Scalar = ScalarType;
  static constexpr Stages stages = Stages::query;

  explicit QueryScale(const QueryScaleOptions& options) : options_(options) {
    const detail::Check check("QueryScale");
    check.finite<Scalar>("beta", options.beta);
    check(options.beta >= 0, "beta must be at least 0, got {}", options.beta);
    check.between("interval", options.interval, 1, detail::max_position);
    check.between("offset", options.offset, -detail::max_position, detail::max_position);
  }

  const QueryScaleOptions& options() const { return options_; }

  /// 1 up to the first step, negative positions included.
  double scale_at(double position) const {
    const auto reach = static_cast<double>(2 * detail::max_position);
    detail::Check("QueryScale::scale_at").finite("position", position);
    // In integers, as -Ofast would divide by a rounded reciprocal and miss a step.
    const auto whole = static_cast<Index>(std::floor(std::clamp(position, -reach, reach)));
    const Index steps = detail::max_of<Index>(whole + options_.offset, 0) / options_.interval;
    return 1 + options_.beta * std::log1p(static_cast<double>(steps));
  }

  Limits limits() const { return {}; }

  void encode_queries(View<Scalar, 3> q, const Tokens& tokens) const {
    const auto scale = detail::kernels<detail::RowKernels<Scalar>>().scale;
    for (Index token = 0; q.extent(0) > 0 && token < q.extent(1); ++token) {
      scale({&q(0, token, 0), q.extent(0), q.extent(2), q.stride(0)},
            static_cast<Scalar>(scale_at(tokens.position(token))));
    }
  }

  void encode_queries_backward(View<Scalar, 3> d_q, const Tokens& tokens) const { encode_queries(d_q, tokens); }

 private:
  QueryScaleOptions options_;
};

}  // namespace posenc
