// The ways to stretch RoPE over a longer context. Each is a pure function, in double, from the plain frequencies
//
//   w[i] = theta^(-2i / d),   i < d / 2,   d = rotary_dim
//
// to new ones and an attention factor, which multiplies the turned channels of both q and k. The formulas are those
// that released models were trained with; `factor` is always the new length over the trained one, so at least 1.
#pragma once

#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "../core/error.hpp"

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
struct ScaledFrequencies {
  std::vector<double> frequencies;
  double attention_factor = 1;
  Index max_length = 0;  // 0 where they hold at any length
};

template <class S>
struct MaybeScaling {
  bool held = std::is_same_v<S, std::monostate>;
  S value = {};
};

/// Room for each. A std::variant takes several times as long to compile, in every file that makes or destroys a Rope.
template <class... S>
struct AnyScaling : MaybeScaling<S>... {};

}  // namespace detail

/// None, or any one of the scalings above.
class RopeScaling {
 public:
  RopeScaling() = default;
  RopeScaling(PositionInterpolation scaling) { hold(scaling); }
  RopeScaling(Ntk scaling) { hold(scaling); }
  RopeScaling(DynamicNtk scaling) { hold(scaling); }
  RopeScaling(Yarn scaling) { hold(scaling); }
  RopeScaling(Llama3 scaling) { hold(scaling); }
  RopeScaling(LongRope scaling) { hold(scaling); }
  RopeScaling(Frequencies scaling) { hold(scaling); }

  /// The scaling if it is an S, else null.
  template <class S>
  const S* get_if() const {
    const detail::MaybeScaling<S>& own = scalings_;
    return own.held ? &own.value : nullptr;
  }

 private:
  template <class S>
  void hold(S& scaling) {
    static_cast<detail::MaybeScaling<std::monostate>&>(scalings_).held = false;
    static_cast<detail::MaybeScaling<S>&>(scalings_) = {true, std::move(scaling)};
  }

  detail::AnyScaling<std::monostate, PositionInterpolation, Ntk, DynamicNtk, Yarn, Llama3, LongRope, Frequencies>
      scalings_;
};

}  // namespace posenc
