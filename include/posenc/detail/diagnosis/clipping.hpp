// Whether the kernel stays linear as its inputs grow.
//
// Inputs are doubled, which changes no rounding in any floating format, so only a limit on their size can show. They
// stop short of half's own limit, which is no fault.
#pragma once

#include <cmath>
#include <numbers>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "probe.hpp"

namespace posenc::detail::diagnosis {

struct Clipping {
  std::string words;
  double safe_scale;  // a power of two that keeps the other probes clear of it
};

class ClippingSearch {
 public:
  ClippingSearch(Probe& probe, const Expectation& expected)
      : probe_(probe), gross_error_(expected.gross_error()), first_size_(first_size_for(expected.attention_factor)) {
    for (const Index wanted : {Index{0}, Index{1}, Index{17}, early_positions - 1, expected.last}) {
      const Index position = min_of(wanted, expected.last);
      Numbers mixed = mixed_head(probe.head_dim(), position);
      for (double& value : mixed) value = std::copysign(first_size_, value);
      add_trial(position, Numbers(probe.head_dim(), first_size_));
      add_trial(position, Numbers(probe.head_dim(), -first_size_));
      add_trial(position, std::move(mixed));
    }
  }

  std::optional<Clipping> first_clipping() const {
    // A fixed-point kernel rounds small values more coarsely. One that is far from linear here is no rotation at all.
    double rounding = 0;
    for (const Trial& trial : trials_) rounding = max_of(rounding, worst_channel(trial, 0.5).error);
    if (trials_.empty() || rounding > 1.0 / 8) return {};

    for (double growth = 2; growth * largest_value_ <= largest_half; growth *= 2) {
      for (const Trial& trial : trials_) {
        const Deviation worst = worst_channel(trial, growth);
        if (worst.error <= max_of(gross_error_, 2 * rounding)) continue;
        // Half this size passed, and the other probes have pairs of length up to 4 sqrt(2).
        return Clipping{filled_in("large values are clipped or overflow: for inputs of size {} at position {}, channel "
                                  "{} is {}, expected {}",
                                  number(growth * first_size_), trial.position, worst.channel, number(worst.value),
                                  number(growth * trial.output[worst.channel])),
                        min_of(1.0, growth / 16)};
      }
    }
    return {};
  }

 private:
  static constexpr double largest_half = 65504;

  /// From 1 to 2, exact in bfloat16, and such that its doublings end with a turned pair that just fits half.
  static double first_size_for(double gain) {
    int exponent = 0;
    return std::floor(32 * std::frexp(largest_half / (std::numbers::sqrt2 * max_of(1.0, gain)), &exponent)) / 16;
  }

  struct Trial {
    Index position;
    Numbers input, output;
    double largest_output = 0;
  };

  struct Deviation {
    std::size_t channel = 0;
    double value = 0;
    double error = 0;  // as a fraction of the largest output
  };

  /// Outputs that are zero or not finite are another fault.
  void add_trial(Index position, Numbers input) {
    Trial trial{position, std::move(input), {}};
    trial.output = probe_(trial.input, position);
    for (const double value : trial.output) {
      if (!is_finite(value)) return;
      trial.largest_output = max_of(trial.largest_output, std::abs(value));
    }
    if (trial.largest_output == 0) return;
    largest_value_ = max_of(largest_value_, trial.largest_output);
    trials_.push_back(std::move(trial));
  }

  Deviation worst_channel(const Trial& trial, double growth) const {
    Numbers input = trial.input;
    for (double& value : input) value *= growth;
    const Numbers output = probe_(input, trial.position);
    Deviation worst;
    for (std::size_t channel = 0; channel < output.size(); ++channel) {
      if (!is_finite(output[channel])) return {channel, output[channel], 1};
      const double error = std::abs(output[channel] / growth - trial.output[channel]) / trial.largest_output;
      if (error > worst.error) worst = {channel, output[channel], error};
    }
    return worst;
  }

  Probe& probe_;
  double gross_error_, first_size_;
  double largest_value_ = first_size_;  // of the trials' inputs and outputs
  std::vector<Trial> trials_;
};

}  // namespace posenc::detail::diagnosis
