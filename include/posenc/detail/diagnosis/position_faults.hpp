// Faults in how the angles follow the position: where they start, and from where they drift.
#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include "motion.hpp"
#include "record.hpp"
#include "report.hpp"

namespace posenc::detail::diagnosis {

/// The angles that the kernel would have without rounding, its other faults included.
struct Course {
  Numbers frequencies;
  Numbers phases;
  double shift = 0;

  double angle(std::size_t pair, Index position) const {
    return wrapped(phases[pair] + frequencies[pair] * static_cast<double>(position));
  }

  double error(const Sample& sample, std::size_t pair) const {
    return std::abs(wrapped(sample.angles[pair] - angle(pair, sample.position)));
  }

  /// The most that rounding the position, the frequency and their product to 16 bits can do. Half's least step is
  /// 2^-24.
  double worst_rounding(std::size_t pair, Index position) const {
    return (std::abs(frequencies[pair]) * 0x1p-6 + 0x1p-23) * (static_cast<double>(position) + 2 * std::abs(shift));
  }
};

/// The least error of an angle that counts. Rounded outputs blur it, and are reported on their own.
inline double angle_tolerance(const Record& record, const Expectation& expected) {
  return max_of(expected.tolerance, 4 * record.rounding);
}

/// Fills in where the course starts.
inline void explain_start(const std::vector<Motion>& motions, double tolerance, Course& course, Report& report) {
  course.phases.assign(motions.size(), 0);
  std::size_t worst = 0;
  for (std::size_t pair = 0; pair < motions.size(); ++pair) {
    if (std::abs(motions[pair].phase) > std::abs(motions[worst].phase)) worst = pair;
  }
  if (std::abs(motions[worst].phase) <= tolerance) return;
  for (std::size_t pair = 0; pair < motions.size(); ++pair) course.phases[pair] = motions[pair].phase;
  if (const std::optional<double> shift = shift_of(motions)) {
    course.shift = *shift;
    report.add("offset", filled_in("the kernel takes position 0 for position {}, expected 0",
                                   number(*shift, is_whole(2 * *shift) ? 16 : 4)));
  } else {
    report.add("phase", filled_in("at position 0 the kernel turns pair {} by {} radians, expected 0", worst,
                                  number(motions[worst].phase)));
  }
}

/// Tells rounding, whose errors grow in step with the position, from a break: a table ends, or the frequencies change.
class Drift {
 public:
  Drift(const Sampler& sampler, const Record& record, const Course& course, double tolerance)
      : sampler_(sampler), record_(record), course_(course), tolerance_(tolerance) {
    Numbers errors(course.frequencies.size());
    for (const Sample& sample : record.samples) {
      for (std::size_t pair = 0; pair < errors.size(); ++pair) {
        errors[pair] = max_of(errors[pair], course.error(sample, pair));
      }
      errors_so_far_.push_back(errors);
    }
  }

  void explain(Report& report) const {
    const std::optional<Sample> drift =
        first_astray([&](Index) { return Numbers(course_.frequencies.size(), tolerance_); });
    if (!drift) return;
    const std::optional<Sample> broken = first_broken(*drift);
    if (!broken || drift->position < broken->position) {
      const Index end = broken ? broken->position - 1 : record_.samples.back().position;
      const double largest = max_of(largest_error(end), error_of(*drift));
      report.add(
          "precision",
          filled_in("the angles drift from position {}, {}; up to position {} the largest error seen is {} radians",
                    drift->position, values_text(*drift), end, number(largest, 2)));
    }
    if (broken) {
      report.add("range", filled_in("the angles leave their course from position {}, {}", broken->position,
                                    values_text(*broken)));
    }
  }

 private:
  /// The error of each pair that no rounding explains. Half holds every position up to 2048, so a kernel that is still
  /// close an octave later does not round to 16 bits.
  Numbers beyond_any_rounding(Index position) const {
    const double reach = static_cast<double>(position) + 2 * std::abs(course_.shift);
    const bool past_half = static_cast<double>(position) > 8192 + 2 * std::abs(course_.shift);
    const double far_above_earlier = 64 * max_of(tolerance_, largest_error(position / 2));
    Numbers limits;
    for (std::size_t pair = 0; pair < course_.frequencies.size(); ++pair) {
      const double in_16_bits = 4 * tolerance_ + course_.worst_rounding(pair, position);
      const double in_float = far_above_earlier + 0x1p-22 * std::abs(course_.frequencies[pair]) * reach;
      limits.push_back(past_half ? min_of(in_16_bits, in_float) : in_16_bits);
    }
    return limits;
  }

  /// An error that no rounding explains proves a break, but may come late: at a table's last row it grows from nothing.
  /// The break is where the errors first outgrow the kernel's own rounding, as seen a little earlier.
  std::optional<Sample> first_broken(const Sample& drift) const {
    const std::optional<Sample> proof = first_astray([&](Index position) { return beyond_any_rounding(position); });
    if (!proof) return {};
    const Index just_before = proof->position * 7 / 8, halfway = proof->position / 2;
    const bool gradual = largest_error(just_before) > 4 * max_of(largest_error(halfway), error_of(drift));
    const Numbers& rounding = errors_up_to(gradual ? halfway : just_before);
    return first_astray([&](Index position) {
      Numbers limits = beyond_any_rounding(position);
      for (std::size_t pair = 0; pair < limits.size(); ++pair) {
        limits[pair] = min_of(limits[pair], max_of(tolerance_, 8 * rounding[pair]));
      }
      return limits;
    });
  }

  bool is_astray(const Sample& sample, const Numbers& limits) const {
    for (std::size_t pair = 0; pair < sample.angles.size(); ++pair) {
      if (course_.error(sample, pair) > limits[pair]) return true;
    }
    return false;
  }

  /// `limits_at` gives the error that each pair may have at a position.
  template <class LimitsAt>
  std::optional<Sample> first_astray(const LimitsAt& limits_at) const {
    Index passing = -1;
    for (const Sample& sample : record_.samples) {
      if (is_astray(sample, limits_at(sample.position))) {
        Sample first = sample;
        first_failure(passing, sample.position, [&](Index position) {
          Sample tried = sampler_(position);
          if (!is_astray(tried, limits_at(position))) return false;
          first = std::move(tried);
          return true;
        });
        return first;
      }
      passing = sample.position;
    }
    return {};
  }

  std::size_t worst_pair(const Sample& sample) const {
    std::size_t worst = 0;
    for (std::size_t pair = 1; pair < sample.angles.size(); ++pair) {
      if (course_.error(sample, pair) > course_.error(sample, worst)) worst = pair;
    }
    return worst;
  }

  double error_of(const Sample& sample) const { return course_.error(sample, worst_pair(sample)); }

  /// The largest error of each pair among the recorded samples.
  const Numbers& errors_up_to(Index end) const {
    const auto after = std::partition_point(record_.samples.begin(), record_.samples.end(),
                                            [&](const Sample& sample) { return sample.position <= end; });
    return errors_so_far_[to_size(after - record_.samples.begin() - 1)];
  }

  double largest_error(Index end) const {
    const Numbers& errors = errors_up_to(end);
    return *std::max_element(errors.begin(), errors.end());
  }

  std::string values_text(const Sample& sample) const {
    const std::size_t pair = worst_pair(sample);
    return filled_in("where pair {} is at {} radians, expected {}", pair, number(sample.angles[pair]),
                     number(course_.angle(pair, sample.position)));
  }

  const Sampler& sampler_;
  const Record& record_;
  const Course& course_;
  double tolerance_;
  std::vector<Numbers> errors_so_far_;  // at each sample
};

}  // namespace posenc::detail::diagnosis
