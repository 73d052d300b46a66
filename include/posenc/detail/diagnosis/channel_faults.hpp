// Faults in what happens to channels at any one position: which pair up, which turn, and how they are stretched.
#pragma once

#include <cmath>
#include <string>
#include <vector>

#include "pairing.hpp"
#include "record.hpp"
#include "report.hpp"

namespace posenc::detail::diagnosis {

inline std::string layout_text(PairLayout layout, const Pair& example) {
  return filled_in("{} (channel {} with {})", layout == PairLayout::interleaved ? "interleaved" : "half_split",
                   example.first, example.second);
}

inline std::string channels_text(const Slice& slice) {
  const Pair first = slice.pair(0), last = slice.pair(slice.pairs - 1);
  if (slice.distance <= slice.pairs)
    return filled_in("{} channels ({} to {})", 2 * slice.pairs, first.first, last.second);
  return filled_in("{} channels ({} to {} and {} to {})", 2 * slice.pairs, first.first, last.first, first.second,
                   last.second);
}

inline void explain_irregular_pairs(const std::vector<Pair>& pairs, const Expectation& expected, Report& report) {
  const Slice wanted = slice_of(expected, expected.options.layout);
  Pair odd = pairs.back();
  for (std::size_t index = pairs.size(); index-- > 0;) {
    if (!wanted.holds(pairs[index].first, pairs[index].second)) odd = pairs[index];
  }
  report.add("layout", filled_in("the kernel has pairs in an order of its own (channel {} with {}), expected {}",
                                 odd.first, odd.second, layout_text(expected.options.layout, wanted.pair(0))));
}

inline void explain_slice(const Slice& found, const Expectation& expected, Report& report) {
  const Slice wanted = slice_of(expected, expected.options.layout);
  const PairLayout layout = found.distance == 1 ? PairLayout::interleaved : PairLayout::half_split;
  const bool either_layout = found.pairs == 1 && found.distance == 1;
  const bool halves_apart = found.distance > found.pairs && found.distance != wanted.distance;
  if ((layout != expected.options.layout && !either_layout) || halves_apart) {
    report.add("layout", filled_in("the kernel has {}, expected {}", layout_text(layout, found.pair(0)),
                                   layout_text(expected.options.layout, wanted.pair(0))));
  }
  if (found.pairs != wanted.pairs || found.start != wanted.start) {
    report.add("rotary_dim",
               filled_in("the kernel turns {}, expected {}", channels_text(found), channels_text(wanted)));
  }
}

inline void explain_gains(const Sampler& sampler, const Record& record, const Expectation& expected, Report& report) {
  const Numbers& gains = record.samples[0].gains;
  const auto differ = [&](double a, double b) {
    return std::abs(a / b - 1) > max_of(expected.tolerance, 2 * record.rounding);
  };
  std::vector<std::size_t> turned, wrong, stretched;
  for (std::size_t channel = 0; channel < gains.size(); ++channel) {
    const bool paired = sampler.is_paired(channel);
    if (paired) turned.push_back(channel);
    if (differ(gains[channel], paired ? expected.attention_factor : 1)) (paired ? wrong : stretched).push_back(channel);
  }
  if (!wrong.empty()) {
    const std::string which = wrong.size() == turned.size() ? "the turned channels" : filled_in("channel {}", wrong[0]);
    report.add("attention factor", filled_in("the kernel multiplies {} by {}, expected {}", which,
                                             number(gains[wrong[0]]), number(expected.attention_factor)));
  }
  if (!stretched.empty()) {
    const double gain = gains[stretched[0]];
    report.add(differ(gain, gains[turned[0]]) ? "no rotation" : "attention factor",
               filled_in("the kernel multiplies channel {}, which does not turn, by {}, expected 1", stretched[0],
                         number(gain)));
  }
}

}  // namespace posenc::detail::diagnosis
