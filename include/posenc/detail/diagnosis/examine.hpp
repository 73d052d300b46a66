// The order of a diagnosis. Each step takes what the earlier ones found as given, so one fault does not hide another
// or appear twice:   safe and repeatable -> clipping -> pairs -> a rotation -> frequencies -> gains -> start -> drift
#pragma once

#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include "channel_faults.hpp"
#include "clipping.hpp"
#include "frequency_faults.hpp"
#include "position_faults.hpp"

namespace posenc::detail::diagnosis {

inline std::string failure_text(const Sample& failure) {
  return filled_in("at position {}, {}", failure.position, failure.flaw);
}

/// Empty unless the kernel makes something out of zeros.
inline std::string addition_text(Probe& probe, const Expectation& expected) {
  const Numbers output = probe(Numbers(probe.head_dim()), 1);
  for (std::size_t channel = 0; channel < output.size(); ++channel) {
    if (!is_finite(output[channel])) return filled_in("at position 1, channel {} is not finite", channel);
    if (std::abs(output[channel]) <= expected.gross_error()) continue;
    return filled_in("at position 1, it adds {} to channel {} of a head of zeros", number(output[channel]), channel);
  }
  return {};
}

/// Empty unless two outputs for one input differ.
inline std::string change_text(const Numbers& before, const Numbers& after, Index position, double tolerance) {
  for (std::size_t channel = 0; channel < before.size(); ++channel) {
    if (!is_finite(before[channel])) continue;
    const double limit = tolerance * max_of(4.0, std::abs(before[channel]));  // inputs reach 4
    if (is_finite(after[channel]) && std::abs(after[channel] - before[channel]) <= limit) continue;
    return filled_in("for one input at position {}, channel {} is first {} and later {}", position, channel,
                     number(before[channel]), number(after[channel]));
  }
  return {};
}

inline void explain_angles(const Sampler& sampler, const Record& record, const Expectation& expected, Report& report) {
  const std::vector<Motion> motions = motions_of(record, expected);
  Course course{explain_frequencies(motions, expected, report), {}};
  explain_gains(sampler, record, expected, report);
  const Numbers signs = explain_direction(motions, expected, report);
  for (std::size_t pair = 0; pair < signs.size(); ++pair) {
    course.frequencies[pair] = signs[pair] * std::abs(course.frequencies[pair]);
  }
  const double tolerance = angle_tolerance(record, expected);
  explain_start(motions, tolerance, course, report);
  Drift(sampler, record, course, tolerance).explain(report);
  if (record.rounding > expected.tolerance) {
    report.add("precision",
               filled_in("from position 0 the outputs are rounded by {} of their size, expected at most {}",
                         number(record.rounding, 2), number(expected.tolerance)));
  }
  if (record.failure) report.add("range", failure_text(*record.failure));
}

inline void explain_map(Probe& probe, const Expectation& expected, Report& report) {
  if (const std::string flaw = addition_text(probe, expected); !flaw.empty()) return report.add("no rotation", flaw);
  if (const std::optional<Clipping> clipping = ClippingSearch(probe, expected).first_clipping()) {
    report.add("range", clipping->words);
    probe.scale_by(clipping->safe_scale);
  }
  const Pairing pairing(probe, expected);
  if (const std::string flaw = pairing.flaw(expected); !flaw.empty()) return report.add("no rotation", flaw);
  const Sampler sampler(probe, pairing.pairs(), expected.tolerance);
  const Record record = record_of(sampler, expected);
  if (record.failure && record.failure->position <= early_positions) {
    return report.add("no rotation", failure_text(*record.failure));
  }
  if (pairing.pairs().empty()) {
    return report.add("no rotation", filled_in("the kernel turns no channel, expected {}",
                                               channels_text(slice_of(expected, expected.options.layout))));
  }
  if (!pairing.slice()) return explain_irregular_pairs(pairing.pairs(), expected, report);
  explain_slice(*pairing.slice(), expected, report);
  explain_angles(sampler, record, expected, report);
}

/// The faults of a kernel, one to a line; empty where it has none.
inline std::string examine(Kernel kernel, const Expectation& expected) {
  Probe probe(kernel, expected.head_dim());
  const Numbers input = mixed_head(probe.head_dim(), 0);
  const Index position = min_of(early_positions - 1, expected.last);
  const Numbers first = probe(input, position);
  const auto change = [&] { return change_text(first, probe(input, position), position, expected.tolerance); };

  Report report;
  std::string state = change();
  if (state.empty() && !probe.stray_write()) explain_map(probe, expected, report);
  probe.scale_by(1);
  if (state.empty()) state = change();  // a table may have been rebuilt for the far positions

  // Either of these makes all that was measured worthless.
  Report verdict;
  if (probe.stray_write()) {
    verdict.add("memory", filled_in("the kernel writes head[{}], expected only head[0] to head[{}]",
                                    *probe.stray_write(), probe.head_dim() - 1));
  } else if (!state.empty()) {
    verdict.add("state", state);
  }
  return verdict.text().empty() ? report.text() : verdict.text();
}

}  // namespace posenc::detail::diagnosis
