// Spectrum: the sizes of a kernel's frequencies, each with the room that measurement and rounding leave it.
#pragma once

#include <cmath>
#include <optional>
#include <vector>

#include "motion.hpp"

namespace posenc::detail::diagnosis {

/// How far float may move a frequency, relatively. Some kernels multiply once for each pair, and the errors add up.
inline constexpr double float_slack = 0x1p-17;

/// A frequency that half or bfloat16 holds exactly may have been rounded to it, once or twice. Not so the first,
/// if it is a power of two: it is 1 / factor.
inline double slack_of(const Motion& motion, bool first) {
  const double size = std::abs(motion.frequency), measured = motion.frequency_error + float_slack * size;
  if (first && size > 0 && std::abs(size - std::exp2(std::round(std::log2(size)))) <= measured) return measured;
  const double octave = size == 0 ? 0x1p-100 : std::ldexp(1.0, std::ilogb(size));
  double rounded = 0;
  for (const double spacing : {octave * 0x1p-7, max_of(octave * 0x1p-10, 0x1p-24)}) {
    if (std::abs(std::remainder(size, spacing)) <= motion.frequency_error) rounded = max_of(rounded, 1.5 * spacing);
  }
  return measured + rounded;
}

struct Interval {
  double low = 0, high = 0;

  bool holds(double value) const { return low <= value && value <= high; }
};

class Spectrum {
 public:
  explicit Spectrum(const std::vector<Motion>& motions) {
    for (const Motion& motion : motions) {
      sizes_.push_back(std::abs(motion.frequency));
      slacks_.push_back(slack_of(motion, slacks_.empty()));
    }
  }

  std::size_t pairs() const { return sizes_.size(); }
  double size(std::size_t pair) const { return sizes_[pair]; }
  double slack(std::size_t pair) const { return slacks_[pair]; }

  /// The pairs whose frequencies cannot be these, even with `extra` room. Those past the list's end are not compared.
  std::vector<std::size_t> misfits(const Numbers& frequencies, double extra = 0) const {
    std::vector<std::size_t> found;
    for (std::size_t pair = 0; pair < min_of(pairs(), frequencies.size()); ++pair) {
      if (std::abs(sizes_[pair] - std::abs(frequencies[pair])) > slacks_[pair] + extra) found.push_back(pair);
    }
    return found;
  }

  /// The logarithm of theta according to the fastest pairs, whose ratios most scalings keep. It needs three of them in
  /// progression, and trusts only the first half of the run, as a blend may set in gently.
  std::optional<Interval> leading_log_theta() const {
    std::size_t first = 0;
    while (first < pairs() && !is_measured(first)) ++first;
    std::vector<Interval> run;
    for (std::size_t pair = first + 1; pair < pairs() && is_measured(pair); ++pair) {
      const double steps = static_cast<double>(pairs()) / static_cast<double>(pair - first);
      Interval next{steps * std::log(least(first) / most(pair)), steps * std::log(most(first) / least(pair))};
      if (!run.empty()) next = {max_of(next.low, run.back().low), min_of(next.high, run.back().high)};
      if (next.low > next.high) break;
      run.push_back(next);
    }
    if (run.size() < 2) return {};
    return run[(run.size() - 1) / 2];
  }

 private:
  bool is_measured(std::size_t pair) const { return sizes_[pair] > 8 * slacks_[pair]; }
  double least(std::size_t pair) const { return sizes_[pair] - slacks_[pair]; }
  double most(std::size_t pair) const { return sizes_[pair] + slacks_[pair]; }

  Numbers sizes_, slacks_;
};

}  // namespace posenc::detail::diagnosis
