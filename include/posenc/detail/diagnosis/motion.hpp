// From recorded angles to each pair's frequency and to the shift of the positions, with bounds on their errors.
//
// No model of the kernel's arithmetic is assumed. The angles' scatter about a straight line tells how far to trust
// them.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include "record.hpp"

namespace posenc::detail::diagnosis {

/// One pair turns by phase + frequency x position.
struct Motion {
  double phase = 0, phase_error = full_turn;
  double frequency = 0, frequency_error = full_turn;

  bool surely_turns() const { return std::abs(frequency) > 4 * frequency_error; }
};

/// The angles of one pair since position 0, with their whole turns. Each is foreseen from the one before.
inline Numbers unwrapped_angles(const std::vector<Sample>& samples, std::size_t pair) {
  Numbers angles;
  double frequency = 0;
  for (const Sample& sample : samples) {
    const auto position = static_cast<double>(sample.position);
    const double foreseen = frequency * position;
    angles.push_back(foreseen + wrapped(sample.angles[pair] - samples[0].angles[pair] - foreseen));
    if (sample.position > 0) frequency = angles.back() / position;
  }
  return angles;
}

/// The largest distance of the first `count` angles from frequency x position.
inline double scatter_about(double frequency, const std::vector<Sample>& samples, const Numbers& angles,
                            std::size_t count) {
  double scatter = 0;
  for (std::size_t index = 0; index < count; ++index) {
    scatter = max_of(scatter, std::abs(angles[index] - frequency * static_cast<double>(samples[index].position)));
  }
  return scatter;
}

/// The largest scatter of any pair at the early positions: how coarsely the kernel rounds its angles from the start.
inline double early_scatter(const std::vector<Sample>& samples) {
  const std::size_t end = min_of(to_size(early_positions), samples.size() - 1);
  double scatter = 0;
  for (std::size_t pair = 0; pair < samples[0].angles.size(); ++pair) {
    const Numbers angles = unwrapped_angles(samples, pair);
    scatter = max_of(scatter, scatter_about(angles[end] / static_cast<double>(end), samples, angles, end));
  }
  return scatter;
}

/// Of the lines from position 0 to each power of two, takes the one that fixes the frequency best. That is the longest
/// for a good kernel, and ends at 256 for one that holds positions in bfloat16.
inline Motion motion_of(const Record& record, std::size_t pair, double usual_scatter) {
  const std::vector<Sample>& samples = record.samples;
  const Numbers angles = unwrapped_angles(samples, pair);
  const double noise = max_of(1e-6, 2 * record.rounding);
  Motion motion{.phase = samples[0].angles[pair]};
  for (std::size_t end = 1; end < samples.size(); ++end) {
    const Index reach = samples[end].position;
    const bool ends_octave = reach >= early_positions && std::has_single_bit(to_size(reach));
    if (end + 1 < samples.size() && (!ends_octave || angles[end] == 0)) continue;  // 0: rounding may hide the motion
    const double frequency = angles[end] / static_cast<double>(reach);
    const double scatter = scatter_about(frequency, samples, angles, end);
    const double error = (4 * scatter + noise) / static_cast<double>(reach);
    const double change = std::abs(frequency - motion.frequency);
    const bool contradicts = change > error + motion.frequency_error;
    // Rounding can make a short stretch straight by chance. Any other break in the line is the kernel's own.
    const bool by_chance = scatter < 4 * usual_scatter && change < std::abs(frequency) / 32;
    if (scatter > 1 || (contradicts && !by_chance)) break;
    if (contradicts) motion = {.phase = motion.phase};
    motion.phase_error = min_of(motion.phase_error, 2 * scatter + noise);
    if (error < motion.frequency_error) motion = {motion.phase, motion.phase_error, frequency, error};
  }
  return motion;
}

/// Whole positions cannot tell frequencies that are a full turn apart. Where one of them is the expected one, or
/// continues the slower pairs' progression, that one is meant.
inline void resolve_aliases(std::vector<Motion>& motions, const Numbers& expected) {
  for (std::size_t pair = motions.size(); pair-- > 0;) {
    const double wanted = pair < expected.size() ? expected[pair] : 0;
    double continued = 0;
    if (pair + 2 < motions.size() && motions[pair + 2].surely_turns()) {
      continued = motions[pair + 1].frequency * motions[pair + 1].frequency / motions[pair + 2].frequency;
    }
    for (const double guess : {wanted, -wanted, continued}) {
      const double miss = wrapped(motions[pair].frequency - guess);
      if (std::abs(guess) < full_turn / 2 - 0.01 || std::abs(miss) > 0.01) continue;
      motions[pair].frequency = guess + miss;
      break;
    }
  }
}

/// Frequencies that rise from pair to pair, where they should fall, soon pass half a turn. Follows them there.
inline void resolve_rising_aliases(std::vector<Motion>& motions, const Numbers& expected) {
  if (motions.size() < 3 || expected.size() < 2 || std::abs(expected[1]) >= std::abs(expected[0])) return;
  if (!motions[0].surely_turns() || motions[1].frequency / motions[0].frequency < 1.01) return;
  for (std::size_t pair = 2; pair < motions.size(); ++pair) {
    const double guess = motions[pair - 1].frequency * motions[1].frequency / motions[0].frequency;
    const double doubt = motions[0].frequency_error + motions[1].frequency_error;
    const double room = 0.01 + std::abs(guess) * (0x1p-20 + doubt / std::abs(motions[0].frequency));
    const double miss = wrapped(motions[pair].frequency - guess);
    if (std::abs(miss) > room + motions[pair].frequency_error) return;
    motions[pair].frequency = guess + miss;
    if (room > 1) motions[pair].frequency_error += room;  // its whole turns are in doubt
  }
}

/// How many samples come before the end of a table so short that it wraps, or stays at its last row, within the early
/// positions. All of them where there is none.
inline std::size_t samples_in_table(const std::vector<Sample>& samples) {
  for (std::size_t rows = 3; rows < samples.size() && samples[rows].position <= early_positions; ++rows) {
    const Numbers& last_row = samples[rows - 1].angles;
    if (last_row == samples[rows - 2].angles) break;
    const bool stays = std::all_of(samples.begin() + static_cast<Index>(rows), samples.end(),
                                   [&](const Sample& sample) { return sample.angles == last_row; });
    if (stays || samples[rows].angles == samples[0].angles) return rows;
  }
  return samples.size();
}

/// The most early positions in a row that get the same angles, as they do once a large shift is rounded to 16 bits.
inline double longest_stall(const std::vector<Sample>& samples) {
  double longest = 1, stall = 1;
  for (std::size_t index = 1; index < samples.size() && samples[index].position <= early_positions; ++index) {
    if (samples[index].angles == samples[index - 1].angles) {
      ++stall;
    } else {
      longest = max_of(longest, std::exchange(stall, 1));
    }
  }
  return longest;
}

inline std::vector<Motion> motions_of(Record record, const Expectation& expected) {
  record.samples.resize(samples_in_table(record.samples));
  const double usual_scatter = early_scatter(record.samples);
  std::vector<Motion> motions;
  for (std::size_t pair = 0; pair < record.samples[0].angles.size(); ++pair)
    motions.push_back(motion_of(record, pair, usual_scatter));
  const double stall = longest_stall(record.samples);
  for (std::size_t pair = 0; stall > 1 && pair < min_of(motions.size(), expected.frequencies.size()); ++pair) {
    // A fast pair that moves in leaps would pass for a slow one.
    if (std::abs(expected.frequencies[pair]) * stall > 2) motions[pair] = {.phase = motions[pair].phase};
  }
  resolve_aliases(motions, expected.frequencies);
  resolve_rising_aliases(motions, expected.frequencies);
  return motions;
}

struct Shift {
  double positions = 0, error = 0;
};

/// Reads the phases like the hands of a clock, slowest first, given the whole turns that the slowest has made.
inline std::optional<Shift> read_shift(const std::vector<Motion>& hands, int turns) {
  std::optional<Shift> shift;
  for (const Motion& hand : hands) {
    const double rate = std::abs(hand.frequency);
    const double guess = shift ? shift->positions : (hand.phase + full_turn * turns) / hand.frequency;
    const double in_float = 0x1p-22 * std::abs(guess);  // a large angle's rounding need not show as scatter
    const double error = (hand.phase_error + hand.frequency_error * std::abs(guess)) / rate + in_float;
    if (!shift) shift = Shift{guess, error};
    if ((shift->error + error) * rate > 2) continue;  // the hand's whole turns are in doubt
    const double miss = wrapped(hand.phase - hand.frequency * guess) / hand.frequency;
    if (std::abs(miss) > shift->error + error) return {};
    const double weight = shift->error * shift->error / (shift->error * shift->error + error * error);
    shift = Shift{guess + weight * miss, min_of(shift->error, error)};
  }
  return shift;
}

/// What the kernel adds to every position: the least round number that explains the phases, or else the least of any.
inline std::optional<double> shift_of(std::vector<Motion> hands) {
  constexpr int most_turns = 1024;
  std::erase_if(hands, [](const Motion& motion) { return !motion.surely_turns(); });
  for (auto hand = hands.begin(); hand != hands.end(); ++hand) {
    std::iter_swap(hand, std::min_element(hand, hands.end(), [](const Motion& a, const Motion& b) {
                     return std::abs(a.frequency) < std::abs(b.frequency);
                   }));
  }
  std::optional<double> real;
  for (int turns = 0; turns <= most_turns; turns = turns > 0 ? -turns : 1 - turns) {
    const std::optional<Shift> shift = read_shift(hands, turns);
    if (!shift || (turns != 0 && shift->error > 0.01 * std::abs(shift->positions))) continue;
    const double step = shift->error < 1e-4 ? 0.5 : 1, rounded = step * std::round(shift->positions / step);
    if (rounded != 0 && std::abs(shift->positions - rounded) <= shift->error) return rounded;
    if (!real) real = shift->positions;
  }
  return real;
}

}  // namespace posenc::detail::diagnosis
