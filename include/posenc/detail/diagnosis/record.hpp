// The angle and the gain of each pair at each probed position, for as long as the kernel is a rotation.
#pragma once

#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include "pairing.hpp"
#include "probe.hpp"

namespace posenc::detail::diagnosis {

struct Sample {
  Index position = 0;
  Numbers angles = {};    // of each pair
  Numbers gains = {};     // of each channel
  double error = 0;       // how far the outputs are from any rotation, as a fraction of their size
  std::string flaw = {};  // that error in words, where it is above the tolerance
};

/// Three calls give a sample: two read the 2 x 2 matrix of every pair, and the third checks that they tell it all.
class Sampler {
 public:
  Sampler(Probe& probe, const std::vector<Pair>& pairs, double tolerance)
      : probe_(probe), pairs_(pairs), tolerance_(tolerance), firsts_(probe.head_dim(), 1), seconds_(probe.head_dim()) {
    for (std::size_t channel = 0; channel < probe.head_dim(); ++channel) partners_.push_back(channel);
    for (const auto [first, second] : pairs) {
      std::swap(firsts_[second], seconds_[second]);
      std::swap(partners_[first], partners_[second]);
    }
    first_gains_ = (*this)(0).gains;
  }

  bool is_paired(std::size_t channel) const { return partners_[channel] != channel; }

  Sample operator()(Index position) const {
    const Numbers input = mixed_head(probe_.head_dim(), position);
    const Outputs outputs{probe_(firsts_, position), probe_(seconds_, position), probe_(input, position)};
    Sample sample{.position = position};
    check_finite(outputs, sample);
    if (sample.flaw.empty()) read_gains(outputs, sample);
    if (!sample.flaw.empty()) return sample;
    for (const Pair& pair : pairs_) read_angle(outputs, pair, sample);
    for (std::size_t channel = 0; channel < input.size(); ++channel) check_channel(outputs, input, channel, sample);
    return sample;
  }

 private:
  struct Outputs {
    Numbers firsts, seconds, mixed;
  };

  /// Keeps the worst flaw. `difference` is between two rounded outputs, so each has half of it.
  template <class Words>
  void note(Sample& sample, double difference, const Words& words) const {
    if (difference / 2 <= sample.error) return;
    sample.error = difference / 2;
    if (sample.error > tolerance_) sample.flaw = words();
  }

  void check_finite(const Outputs& outputs, Sample& sample) const {
    for (std::size_t channel = 0; channel < outputs.mixed.size(); ++channel) {
      if (is_finite(outputs.firsts[channel]) && is_finite(outputs.seconds[channel]) &&
          is_finite(outputs.mixed[channel])) {
        continue;
      }
      note(sample, 2, [&] { return filled_in("channel {} is not finite", channel); });
    }
  }

  void read_gains(const Outputs& outputs, Sample& sample) const {
    for (std::size_t channel = 0; channel < outputs.mixed.size(); ++channel) {
      const double own = outputs.firsts[channel];
      sample.gains.push_back(is_paired(channel) ? std::hypot(own, outputs.seconds[channel]) : own);
      if (sample.gains.back() == 0) note(sample, 2, [&] { return filled_in("channel {} becomes zero", channel); });
    }
  }

  void read_angle(const Outputs& outputs, const Pair& pair, Sample& sample) const {
    const double a = outputs.firsts[pair.first], b = outputs.seconds[pair.first];
    const double c = outputs.firsts[pair.second], d = outputs.seconds[pair.second];
    sample.angles.push_back(std::atan2(c - b, a + d));
    note(sample, std::hypot(a - d, b + c) / sample.gains[pair.first], [&] {
      return filled_in("channels {} and {} are {} by [{} {}; {} {}], expected the form [c -s; s c]", pair.first,
                       pair.second, a * d < b * c ? "reflected" : "multiplied", number(a, 4), number(b, 4),
                       number(c, 4), number(d, 4));
    });
  }

  void check_channel(const Outputs& outputs, const Numbers& input, std::size_t channel, Sample& sample) const {
    const std::size_t first = min_of(channel, partners_[channel]), second = max_of(channel, partners_[channel]);
    const double gain = sample.gains[channel], size = std::abs(gain) * std::hypot(input[first], input[second]);
    const double linear = outputs.firsts[channel] * input[first] + outputs.seconds[channel] * input[second];
    note(sample, std::abs(outputs.mixed[channel] - linear) / size, [&] {
      return filled_in("channel {} is not linear in its pair: it is {}, expected {} from the outputs for 0 and 1",
                       channel, number(outputs.mixed[channel]), number(linear));
    });
    if (first_gains_.size() != input.size() || first_gains_[channel] == 0) return;
    note(sample, std::abs(gain / first_gains_[channel] - 1), [&] {
      return filled_in("channel {} is multiplied by {}, expected {} as at position 0", channel, number(gain),
                       number(first_gains_[channel]));
    });
  }

  Probe& probe_;
  const std::vector<Pair>& pairs_;
  double tolerance_;
  Numbers firsts_, seconds_;  // 1 in the first channel of each pair and in unpaired channels; 1 in the others
  Numbers first_gains_;
  std::vector<std::size_t> partners_;
};

struct Record {
  std::vector<Sample> samples;    // in rising order of position
  double rounding = 0;            // the largest error at the early positions
  std::optional<Sample> failure;  // the first that is no rotation; `samples` ends before it
};

inline Record record_of(const Sampler& sampler, const Expectation& expected) {
  Record record;
  for (const Index position : positions_to_probe(expected.last)) {
    const bool early = position <= early_positions;
    const double limit = early ? expected.gross_error() : max_of(expected.tolerance, 4 * record.rounding);
    Sample sample = sampler(position);
    if (sample.error > limit) {
      const Index passing = record.samples.empty() ? -1 : record.samples.back().position;
      const Index first = first_failure(passing, position, [&](Index at) { return sampler(at).error > limit; });
      record.failure = first == position ? sample : sampler(first);
      break;
    }
    if (early) record.rounding = max_of(record.rounding, sample.error);
    record.samples.push_back(std::move(sample));
  }
  return record;
}

}  // namespace posenc::detail::diagnosis
