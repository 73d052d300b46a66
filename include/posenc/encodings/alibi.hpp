// Attention with linear biases (Press et al. 2022, arXiv 2108.12409): score -= slopes[head] x |key - query|.
//
// With n heads, n a power of two, slope h is 2^(-max_bias (h + 1) / n). Other counts take the slopes of the power of
// two below, then every other slope of the one above: 6 heads get 1/4 1/16 1/64 1/256, then 1/2 1/8.
#pragma once

#include <bit>
#include <cmath>
#include <utility>
#include <vector>

#include "../core/encoding.hpp"
#include "../detail/base/ownership.hpp"

namespace posenc {

struct AlibiOptions {
  Index heads = 0;  ///< may be left out where slopes are given
  double max_bias = 8;
  std::vector<double> slopes = {};  ///< the user's own, such as one shard's slice of a whole model's
};

template <detail::Arithmetic ScalarType = float>
class Alibi {
 public:
  using Scalar = ScalarType;
  static constexpr Stages stages = Stages::score;

  explicit Alibi(AlibiOptions options) : slopes_(std::move(options.slopes)) {
    const detail::Check check("Alibi");
    const Index heads = options.heads == 0 ? std::ssize(slopes_) : options.heads;
    check.width("heads", heads);
    check.positive("max_bias", options.max_bias);
    if (slopes_.empty()) slopes_ = geometric_slopes(heads, options.max_bias);
    check(std::ssize(slopes_) == heads, "slopes must have one value for each of {} heads, got {}", heads,
          slopes_.size());
    for (const double slope : slopes_) {
      check.finite<Scalar>("each of slopes", slope);
      check(slope >= 0, "slopes are subtracted, so each must be at least 0, got {}", slope);
    }
  }

  Alibi(const Alibi&) = default;
  Alibi(Alibi&&) noexcept = default;
  Alibi& operator=(Alibi&&) noexcept = default;
  Alibi& operator=(const Alibi& other) {
    slopes_.reserve(other.slopes_.size());  // an assignment that fails may lose the old ones
    slopes_ = other.slopes_;
    intact_ = other.intact_;
    return *this;
  }

  const std::vector<double>& slopes() const& {
    intact_.check("Alibi");
    return slopes_;
  }
  std::vector<double> slopes() && { return slopes(); }

  Limits limits() const { return {.heads = std::ssize(slopes()), .relative = true}; }

  Scalar bias(Index head, double distance) const {
    intact_.check("Alibi");
    return static_cast<Scalar>(detail::Unrounded<Alibi>::bias(*this, head, distance));
  }

  /// The slopes are not learned.
  void bias_backward(Index /*head*/, double /*distance*/, Scalar /*d_score*/, View<Scalar, 2> /*d_weights*/) const {}

 private:
  friend struct detail::Unrounded<Alibi>;

  static std::vector<double> geometric_slopes(Index heads, double max_bias) {
    const auto below = static_cast<Index>(std::bit_floor(detail::to_size(heads)));
    std::vector<double> slopes;
    for (Index head = 0; head < heads; ++head) {
      const double step = head < below ? static_cast<double>(head + 1) : static_cast<double>(head - below) + 0.5;
      slopes.push_back(std::exp2(-max_bias * step / static_cast<double>(below)));
    }
    return slopes;
  }

  std::vector<double> slopes_;
  detail::Intact intact_;
};

template <detail::Arithmetic Scalar>
struct detail::Unrounded<Alibi<Scalar>> {
  static double bias(const Alibi<Scalar>& alibi, Index head, double distance) {
    return -alibi.slopes_[to_size(head)] * std::abs(distance);
  }
};

}  // namespace posenc
