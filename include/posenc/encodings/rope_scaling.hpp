// The ways to stretch RoPE over a longer context. Each is a pure function, in double, from the plain frequencies
//
//   w[i] = theta^(-2i / d),   i < d / 2,   d = rotary_dim
//
// to new ones and an attention factor, which multiplies the turned channels of both q and k. The formulas are those
// that released models were trained with; `factor` is always the new length over the trained one, so at least 1.
#pragma once

#include <algorithm>
#include <cmath>
#include <numbers>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "../detail/base/check.hpp"

namespace posenc {

/// w / factor (Chen et al. 2023, arXiv 2306.15595).
struct PositionInterpolation {
  double factor = 0;
};

/// theta x factor^(d / (d - 2)): the fastest pair is kept and the slowest is interpolated.
struct Ntk {
  double factor = 0;
};

/// Ntk with factor x length / original_length - factor + 1, so nothing changes up to original_length. See
/// Rope::at_length.
struct DynamicNtk {
  double factor = 0;
  Index original_length = 0;
};

/// Keeps the pairs that turn more than beta_fast times in original_length, interpolates those that turn less than
/// beta_slow times, and blends between them linearly in the pair's index (Peng et al. 2023, arXiv 2309.00071).
struct Yarn {
  double factor = 0;
  Index original_length = 0;
  double beta_fast = 32;
  double beta_slow = 1;
  std::optional<double> attention_factor = {};  ///< 1 + 0.1 ln(factor)
  bool truncate = true;                         ///< widen the blend to whole indices
};

/// Like Yarn, but the blend is linear in the number of turns, and there is no attention factor.
struct Llama3 {
  double factor = 0;
  Index original_length = 0;
  double low_freq_factor = 1;
  double high_freq_factor = 4;
};

/// w / short_factors up to original_length and w / long_factors beyond it (Ding et al. 2024, arXiv 2402.13753).
/// See Rope::at_length.
struct LongRope {
  double factor = 0;
  Index original_length = 0;
  std::vector<double> short_factors = {};
  std::vector<double> long_factors = {};
  std::optional<double> attention_factor = {};  ///< sqrt(1 + ln(factor) / ln(original_length)), at both lengths
};

/// The user's own, in radians per position, one for each pair. Zero leaves a pair still; a negative one turns it back.
struct Frequencies {
  std::vector<double> values = {};
  double attention_factor = 1;
};

namespace detail {

/// The frequencies at one context length.
struct Schedule {
  std::vector<double> frequencies;
  double attention_factor = 1;
  Index max_length = 0;  // 0 where they hold at any length
};

struct Unscaled {
  Check check;
  double theta;
  Index pairs;
  Index length;  // of the context; 0 for the original one

  /// A schedule whose frequency i is scaled(i, w[i]).
  template <class Scaled>
  Schedule map(const Scaled& scaled) const {
    Schedule schedule;
    for (Index i = 0; i < pairs; ++i) {
      schedule.frequencies.push_back(scaled(i, std::pow(theta, -static_cast<double>(i) / static_cast<double>(pairs))));
    }
    return schedule;
  }

  void check_factor(double factor) const {
    check.finite("factor", factor);
    check(factor >= 1, "factor, the new length over the trained one, must be at least 1, got {}", factor);
  }

  void check_stretch(double factor, Index original_length) const {
    check_factor(factor);
    check.between("original_length", original_length, 1, max_position);
  }

  void check_per_pair(std::string_view name, const std::vector<double>& values) const {
    check(std::ssize(values) == pairs, "{} must have one value for each of {} pairs, got {}", name, pairs,
          values.size());
  }
};

/// w where `kept` is 1, w / factor where it is 0.
inline double blend(double w, double factor, double kept) { return w * kept + w / factor * (1 - kept); }

inline Schedule scale(const Unscaled& plain, std::monostate /*none*/) {
  return plain.map([](Index, double w) { return w; });
}

inline Schedule scale(const Unscaled& plain, const PositionInterpolation& s) {
  plain.check_factor(s.factor);
  return plain.map([&](Index, double w) { return w / s.factor; });
}

inline Schedule scale(const Unscaled& plain, const Ntk& s) {
  plain.check_factor(s.factor);
  const auto slowest = static_cast<double>(max_of<Index>(plain.pairs - 1, 1));
  return plain.map([&](Index i, double w) { return w * std::pow(s.factor, -static_cast<double>(i) / slowest); });
}

inline Schedule scale(const Unscaled& plain, const DynamicNtk& s) {
  plain.check_stretch(s.factor, s.original_length);
  const Index length = max_of(plain.length, s.original_length);
  const double excess = static_cast<double>(length - s.original_length) / static_cast<double>(s.original_length);
  Schedule schedule = scale(plain, Ntk{1 + s.factor * excess});
  schedule.max_length = length;
  return schedule;
}

inline Schedule scale(const Unscaled& plain, const Yarn& s) {
  plain.check_stretch(s.factor, s.original_length);
  plain.check.positive("beta_slow", s.beta_slow);
  plain.check.positive("beta_fast", s.beta_fast);
  plain.check(s.beta_fast >= s.beta_slow, "beta_fast must be at least beta_slow ({}), got {}", s.beta_slow,
              s.beta_fast);
  plain.check(plain.theta > 1, "theta must be above 1 for Yarn, got {}", plain.theta);
  const auto pairs = static_cast<double>(plain.pairs);
  const auto index_that_turns = [&](double turns) {
    return pairs * std::log(static_cast<double>(s.original_length) / (2 * std::numbers::pi * turns)) /
           std::log(plain.theta);
  };
  const double fast = index_that_turns(s.beta_fast), slow = index_that_turns(s.beta_slow);
  // Released models clamp to d - 1, not to the last pair, and make a ramp of no width 0.001 wide.
  const double low = max_of(s.truncate ? std::floor(fast) : fast, 0.0);
  const double high = min_of(s.truncate ? std::ceil(slow) : slow, 2 * pairs - 1);
  const double width = high == low ? 0.001 : high - low;
  Schedule schedule = plain.map([&](Index i, double w) {
    return blend(w, s.factor, 1 - std::clamp((static_cast<double>(i) - low) / width, 0.0, 1.0));
  });
  schedule.attention_factor = s.attention_factor.value_or(1 + 0.1 * std::log(s.factor));
  return schedule;
}

inline Schedule scale(const Unscaled& plain, const Llama3& s) {
  const double low = s.low_freq_factor, high = s.high_freq_factor;
  plain.check_stretch(s.factor, s.original_length);
  plain.check.positive("low_freq_factor", low);
  plain.check.positive("high_freq_factor", high);
  plain.check(high >= low, "high_freq_factor must be at least low_freq_factor ({}), got {}", low, high);
  return plain.map([&](Index, double w) {
    const double turns = w * static_cast<double>(s.original_length) / (2 * std::numbers::pi);
    if (turns >= high) return w;
    return turns <= low ? w / s.factor : blend(w, s.factor, (turns - low) / (high - low));
  });
}

inline Schedule scale(const Unscaled& plain, const LongRope& s) {
  plain.check_stretch(s.factor, s.original_length);
  plain.check.between("original_length", s.original_length, 2, max_position);  // its logarithm divides
  plain.check_per_pair("short_factors", s.short_factors);
  plain.check_per_pair("long_factors", s.long_factors);
  for (const double value : s.short_factors) plain.check.positive("each of short_factors", value);
  for (const double value : s.long_factors) plain.check.positive("each of long_factors", value);
  const std::vector<double>& factors = plain.length > s.original_length ? s.long_factors : s.short_factors;
  Schedule schedule = plain.map([&](Index i, double w) { return w / factors[to_size(i)]; });
  const double stretch = std::log(s.factor) / std::log(static_cast<double>(s.original_length));
  schedule.attention_factor = s.attention_factor.value_or(std::sqrt(1 + stretch));
  schedule.max_length = max_of(plain.length, s.original_length);
  return schedule;
}

inline Schedule scale(const Unscaled& plain, const Frequencies& s) {
  plain.check_per_pair("Frequencies::values", s.values);
  return {s.values, s.attention_factor};
}

struct ScalingAccess;

}  // namespace detail

/// None, or any one of the scalings above.
class RopeScaling {
 public:
  RopeScaling() = default;
  RopeScaling(PositionInterpolation scaling) : scaling_(scaling) {}
  RopeScaling(Ntk scaling) : scaling_(scaling) {}
  RopeScaling(DynamicNtk scaling) : scaling_(scaling) {}
  RopeScaling(Yarn scaling) : scaling_(scaling) {}
  RopeScaling(Llama3 scaling) : scaling_(scaling) {}
  RopeScaling(LongRope scaling) : scaling_(std::move(scaling)) {}
  RopeScaling(Frequencies scaling) : scaling_(std::move(scaling)) {}

  /// The scaling if it is an S, else null.
  template <class S>
  const S* get_if() const {
    return std::get_if<S>(&scaling_);
  }

 private:
  friend struct detail::ScalingAccess;

  std::variant<std::monostate, PositionInterpolation, Ntk, DynamicNtk, Yarn, Llama3, LongRope, Frequencies> scaling_;
};

struct detail::ScalingAccess {
  static Schedule schedule(const Unscaled& plain, const RopeScaling& scaling) {
    return std::visit([&](const auto& held) { return scale(plain, held); }, scaling.scaling_);
  }
};

}  // namespace posenc
