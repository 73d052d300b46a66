// The fixed table of "Attention Is All You Need" (Vaswani et al. 2017, arXiv 1706.03762), added to the embeddings.
// Three tables go by this name. With s = sin(position x f) and c = cos(position x f):
//
//   the paper   s0 c0 s1 c1 s2 c2    f[i] = theta^(-i / (d/2))         the defaults
//   Marian      s0 s1 s2 c0 c1 c2    the same                          .layout = half_split
//   Whisper     s0 s1 s2 c0 c1 c2    f[i] = theta^(-i / (d/2 - 1))     .layout = half_split, .endpoint = true
//
// An odd width has one more sine than cosines, or, with `endpoint`, a last channel of zeros, as in M2M-100.
#pragma once

#include <cmath>
#include <vector>

#include "../core/encoding.hpp"
#include "../detail/base/ownership.hpp"
#include "../detail/kernels/tables.hpp"
#include "pair_layout.hpp"

namespace posenc {

template <detail::Arithmetic ScalarType>
class GridSinusoidal;

namespace detail::gpu {
class Tables;
}

struct SinusoidalOptions {
  Index d_model = 0;
  double theta = 1e4;
  PairLayout layout = PairLayout::interleaved;
  bool endpoint = false;  ///< the slowest frequency is 1 / theta
  Index offset = 0;       ///< added to every position
};

template <detail::Arithmetic ScalarType = float>
class Sinusoidal {
 public:
  using Scalar = ScalarType;
  static constexpr Stages stages = Stages::embedding;

  explicit Sinusoidal(const SinusoidalOptions& options) : options_(options) {
    const detail::Check check("Sinusoidal");
    check.width("d_model", options.d_model);
    check(!options.endpoint || options.d_model >= 4, "d_model must be at least 4 with endpoint, got {}",
          options.d_model);
    check.positive("theta", options.theta);
    check.between("offset", options.offset, -detail::max_position, detail::max_position);
    detail::check_layout(check, options.layout);

    const Index cosines = options.d_model / 2, sines = options.endpoint ? cosines : options.d_model - cosines;
    const double steps = options.endpoint ? static_cast<double>(cosines - 1) : static_cast<double>(options.d_model) / 2;
    const bool interleaved = options.layout == PairLayout::interleaved;
    std::vector<detail::AngleColumn> columns(detail::to_size(options.d_model));
    is_cosine_.resize(detail::to_size(detail::round_up(options.d_model, detail::AngleTable<Scalar>::padding)));
    for (Index channel = 0; channel < sines + cosines; ++channel) {
      const bool cosine = interleaved ? channel % 2 == 1 : channel >= sines;
      const Index pair = interleaved ? channel / 2 : channel % sines;
      columns[detail::to_size(channel)].frequency = std::pow(options.theta, -static_cast<double>(pair) / steps);
      is_cosine_[detail::to_size(channel)] = cosine ? 1 : 0;
    }
    angles_ = {columns, 1};
  }

  Sinusoidal(const Sinusoidal&) = default;
  Sinusoidal(Sinusoidal&&) noexcept = default;
  Sinusoidal& operator=(Sinusoidal&&) noexcept = default;
  Sinusoidal& operator=(const Sinusoidal& other) { return *this = Sinusoidal(other); }

  const SinusoidalOptions& options() const { return options_; }

  Limits limits() const {
    intact_.check("Sinusoidal");
    return {.d_model = options_.d_model};
  }

  void encode_embeddings(View<Scalar, 3> x, const Tokens& tokens) const { add_along(0, x, tokens); }

  /// Adding a constant leaves the gradient as it is.
  void encode_embeddings_backward(View<Scalar, 3> /*d_x*/, const Tokens& /*tokens*/,
                                  View<Scalar, 2> /*d_weights*/) const {}

 private:
  friend class GridSinusoidal<Scalar>;
  friend class detail::gpu::Tables;

  void add_along(Index axis, const View<Scalar, 3>& x, const Tokens& tokens) const {
    intact_.check("Sinusoidal");
    detail::kernels<detail::SinusoidKernel<Scalar>>().add(angles_, is_cosine_.data(), options_.offset,
                                                          x.slice(2, 0, options_.d_model), tokens, axis);
  }

  SinusoidalOptions options_;
  detail::AngleTable<Scalar> angles_;  // a column for each channel
  detail::AlignedVector<Scalar> is_cosine_;
  detail::Intact intact_;
};

}  // namespace posenc
