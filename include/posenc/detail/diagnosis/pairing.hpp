// Which channels a kernel turns together, found by sending it one channel at a time.
#pragma once

#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include "probe.hpp"

namespace posenc::detail::diagnosis {

struct Pair {
  std::size_t first = 0, second = 0;
};

/// Pairs in a regular order: interleaved where `distance` is 1, and else half_split.
struct Slice {
  std::size_t start = 0, pairs = 0, distance = 0;

  Pair pair(std::size_t index) const {
    const std::size_t first = start + (distance == 1 ? 2 * index : index);
    return {first, first + distance};
  }

  bool holds(std::size_t a, std::size_t b) const {
    const std::size_t first = min_of(a, b), step = distance == 1 ? 2 : 1;
    return max_of(a, b) == first + distance && first >= start && (first - start) % step == 0 &&
           (first - start) / step < pairs;
  }
};

inline Slice slice_of(const Expectation& expected, PairLayout layout) {
  const std::size_t pairs = expected.frequencies.size();
  return {to_size(expected.options.rotary_offset), pairs, layout == PairLayout::interleaved ? 1 : pairs};
}

/// The other channel that receives most of one channel. `strength` is the sine of the angle between the two.
struct Link {
  std::size_t partner = 0;
  double strength = 0;
  Index position = 0;
};

/// Positions grow until the link is plain, so that the slowest pair shows too.
inline Link link_of(Probe& probe, const Expectation& expected, std::size_t channel) {
  Numbers unit(probe.head_dim());
  unit[channel] = 1;
  Link link{channel};
  for (Index position = 1;; position = min_of(3 * position, expected.last)) {
    const Numbers output = probe(unit, position);
    if (!std::all_of(output.begin(), output.end(), is_finite)) return link;
    for (std::size_t other = 0; other < output.size(); ++other) {
      if (other == channel || output[other] == 0) continue;
      const double strength = std::abs(output[other]) / std::hypot(output[other], output[channel]);
      if (strength > link.strength) link = {other, strength, position};
    }
    if (link.strength > expected.gross_error() || position == expected.last) return link;
  }
}

class Pairing {
 public:
  Pairing(Probe& probe, const Expectation& expected) : tolerance_(expected.tolerance) {
    for (std::size_t channel = 0; channel < probe.head_dim(); ++channel) {
      links_.push_back(link_of(probe, expected, channel));
    }
    slice_ = choose_slice(expected);
    for (std::size_t index = 0; slice_ && index < slice_->pairs; ++index) pairs_.push_back(slice_->pair(index));
    for (std::size_t channel = 0; !slice_ && channel < links_.size(); ++channel) {
      if (leads_pair(channel)) pairs_.push_back({channel, links_[channel].partner});
    }
  }

  /// Nothing where there are no pairs, or they follow neither layout.
  const std::optional<Slice>& slice() const { return slice_; }
  const std::vector<Pair>& pairs() const { return pairs_; }

  /// Empty unless channels mix in some other way than two by two.
  std::string flaw(const Expectation& expected) const {
    for (std::size_t channel = 0; channel < links_.size(); ++channel) {
      const Link& link = links_[channel];
      if (link.strength <= expected.gross_error() || links_[link.partner].partner == channel) continue;
      return filled_in("at position {} it sends channel {} into channel {}, but not the reverse", link.position,
                       channel, link.partner);
    }
    return {};
  }

 private:
  bool leads_pair(std::size_t channel) const {
    const std::size_t partner = links_[channel].partner;
    return partner > channel && links_[partner].partner == channel;
  }

  bool covers_all_pairs(const Slice& slice) const {
    for (std::size_t channel = 0; channel < links_.size(); ++channel) {
      const Link& link = links_[channel];
      if (leads_pair(channel) && link.strength > tolerance_ && !slice.holds(channel, link.partner)) return false;
    }
    return true;
  }

  bool turns_where_expected(const Slice& slice, const Expectation& expected) const {
    for (std::size_t index = 0; index < slice.pairs; ++index) {
      const double reach = std::abs(wrapped(expected.frequencies[index])) * static_cast<double>(expected.last);
      if (reach > tolerance_ && links_[slice.pair(index).first].partner != slice.pair(index).second) return false;
    }
    return true;
  }

  /// From the first to the last pair whose channels lie as far apart as those of the plainest pair.
  std::optional<Slice> observed_slice() const {
    std::size_t distance = 0;
    double strongest = 0;
    for (std::size_t channel = 0; channel < links_.size(); ++channel) {
      if (!leads_pair(channel) || links_[channel].strength <= strongest) continue;
      strongest = links_[channel].strength;
      distance = links_[channel].partner - channel;
    }
    std::optional<Slice> slice;
    for (std::size_t channel = 0; channel < links_.size(); ++channel) {
      if (!leads_pair(channel) || links_[channel].partner != channel + distance) continue;
      if (!slice) slice = Slice{channel, 1, distance};
      slice->pairs = (channel - slice->start) / (distance == 1 ? 2 : 1) + 1;
    }
    if (!slice || (distance > 1 && slice->pairs > distance) || !covers_all_pairs(*slice)) return {};
    return slice;
  }

  // A pair that stands still shows no link, so the expected channels are tried before those that the links suggest.
  std::optional<Slice> choose_slice(const Expectation& expected) const {
    for (const PairLayout layout : {expected.options.layout, PairLayout::half_split, PairLayout::interleaved}) {
      const Slice slice = slice_of(expected, layout);
      if (covers_all_pairs(slice) && turns_where_expected(slice, expected)) return slice;
    }
    return observed_slice();
  }

  double tolerance_;
  std::vector<Link> links_;
  std::optional<Slice> slice_;
  std::vector<Pair> pairs_;
};

}  // namespace posenc::detail::diagnosis
