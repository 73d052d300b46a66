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
  return std::max(expected.tolerance, 4 * record.rounding);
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
    report.add("offset", format("the kernel takes position 0 for position {}, expected 0",
                                number(*shift, is_whole(2 * *shift) ? 16 : 4)));
  } else {
    report.add("phase", format("at position 0 the kernel turns pair {} by {} radians, expected 0", worst,
                               number(motions[worst].phase)));
  }
}

class Drift {
 public:
  Drift(const Sampler& sampler, const Record& record, const Course& course, double tolerance)
      : sampler_(sampler), record_(record), course_(course), tolerance_(tolerance) {}

  void explain(Report& report) const {
    const std::optional<Sample> drift = first_astray(false), leap = first_astray(true);
    if (!drift) return;
    // An error that outgrows rounding within an octave was never rounding: a table ended, or the frequencies changed.
    const bool rounding = !leap || drift->position < leap->position / 2;
    if (rounding) {
      const Index end = leap ? leap->position / 2 : record_.samples.back().position;
      report.add("precision",
                 format("the angles drift from position {}, {}; up to position {} the largest error seen is {} radians",
                        drift->position, values_text(*drift), end, number(largest_error(end), 2)));
    }
    if (leap) {
      const Sample& first = rounding ? *leap : *drift;
      report.add("range",
                 format("the angles leave their course from position {}, {}", first.position, values_text(first)));
    }
  }

 private:
  bool is_astray(const Sample& sample, bool beyond_rounding) const {
    for (std::size_t pair = 0; pair < sample.angles.size(); ++pair) {
      const double limit =
          beyond_rounding ? 4 * tolerance_ + course_.worst_rounding(pair, sample.position) : tolerance_;
      if (course_.error(sample, pair) > limit) return true;
    }
    return false;
  }

  std::optional<Sample> first_astray(bool beyond_rounding) const {
    Index passing = -1;
    for (const Sample& sample : record_.samples) {
      if (is_astray(sample, beyond_rounding)) {
        Sample first = sample;
        first_failure(passing, sample.position, [&](Index position) {
          Sample tried = sampler_(position);
          if (!is_astray(tried, beyond_rounding)) return false;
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

  double largest_error(Index end) const {
    double largest = tolerance_;
    for (const Sample& sample : record_.samples) {
      if (sample.position <= end) largest = std::max(largest, course_.error(sample, worst_pair(sample)));
    }
    return largest;
  }

  std::string values_text(const Sample& sample) const {
    const std::size_t pair = worst_pair(sample);
    return format("where pair {} is at {} radians, expected {}", pair, number(sample.angles[pair]),
                  number(course_.angle(pair, sample.position)));
  }

  const Sampler& sampler_;
  const Record& record_;
  const Course& course_;
  double tolerance_;
};

}  // namespace posenc::detail::diagnosis
