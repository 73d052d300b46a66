// What a diagnosis starts from: the expectation, the positions to try, and a safe way to call the user's kernel.
#pragma once

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstring>
#include <numbers>
#include <optional>
#include <string>
#include <vector>

#include "../../encodings/rope.hpp"
#include "../encodings/scalings.hpp"

namespace posenc::detail::diagnosis {

using Numbers = std::vector<double>;
using Kernel = Callback<void(float*, Index)>;

inline constexpr double full_turn = 2 * std::numbers::pi;

/// Every position up to this one is probed. What a kernel does there is taken for what it means to do.
inline constexpr Index early_positions = 64;

/// The same angle, between -pi and pi.
inline double wrapped(double angle) { return angle - full_turn * std::round(angle / full_turn); }

inline std::string number(double value, int digits = 6) {
  std::array<char, 32> text{};
  char* const first = text.data();
  return {first, std::to_chars(first, first + text.size(), value, std::chars_format::general, digits).ptr};
}

/// A Rope without its Scalar, and how closely the kernel must follow it.
struct Expectation {
  const RopeOptions& options;
  const Numbers& frequencies;
  double attention_factor;
  Index context;  // the length that a DynamicNtk or LongRope stands at; 0 for other scalings
  Index last;     // the largest position that the kernel may be given
  double tolerance;

  std::size_t head_dim() const { return to_size(options.head_dim); }

  /// An error that no rounding explains, not even that of arithmetic in bfloat16.
  double gross_error() const { return max_of(1.0 / 32, 2 * tolerance); }
};

/// The early positions, 17 in each later octave, and the last. Most are odd, which a short mantissa cannot hold.
inline std::vector<Index> positions_to_probe(Index last) {
  std::vector<Index> positions;
  const auto add = [&](Index position) {
    if (position < last) positions.push_back(position);
  };
  for (Index position = 0; position < early_positions; ++position) add(position);
  for (Index octave = early_positions; octave < last; octave *= 2) {
    add(octave);
    add(octave + 1);
    for (Index step = octave / 16, start = octave + step; start < 2 * octave; start += step) {
      add((start + static_cast<Index>(hash_with(0, to_size(start)) % to_size(step))) | 1);
    }
  }
  positions.push_back(last);
  return positions;
}

/// Where failure begins, between a position that passes and one that fails. Rounding fails only at some positions, so
/// the last stretch is walked and not halved.
template <class Fails>
Index first_failure(Index passing, Index failing, const Fails& fails) {
  while (failing - passing > 2 * early_positions) {
    const Index middle = (passing + (failing - passing) / 2) | 1;
    (fails(middle) ? failing : passing) = middle;
  }
  for (Index position = passing + 1; position < failing; ++position) {
    if (fails(position)) return position;
  }
  return failing;
}

/// Calls the kernel on an aligned head that lies between guard cells.
class Probe {
 public:
  Probe(Kernel kernel, std::size_t head_dim)
      : kernel_(kernel),
        head_dim_(head_dim),
        margin_(to_size(round_up(4 * static_cast<Index>(head_dim), 256))),
        guards_(margin_),
        cells_(2 * margin_ + head_dim) {
    for (std::size_t cell = 0; cell < margin_; ++cell) guards_[cell] = 0.1F * static_cast<float>(3 + cell % 7);
    std::copy(guards_.begin(), guards_.end(), cells_.data());
    std::copy(guards_.begin(), guards_.end(), head() + head_dim_);
  }

  Numbers operator()(const Numbers& input, Index position) {
    for (std::size_t channel = 0; channel < head_dim_; ++channel)
      head()[channel] = static_cast<float>(scale_ * input[channel]);
    kernel_(head(), position);
    if (!stray_write_) stray_write_ = changed_guard(head() + head_dim_);
    if (!stray_write_) stray_write_ = changed_guard(cells_.data());
    Numbers output(head(), head() + head_dim_);
    for (double& value : output) value /= scale_;
    return output;
  }

  /// From now on inputs are multiplied by `scale`, a power of two, and outputs divided by it.
  void scale_by(double scale) { scale_ = scale; }

  std::size_t head_dim() const { return head_dim_; }

  /// The first index outside the head that the kernel has written.
  std::optional<Index> stray_write() const { return stray_write_; }

 private:
  float* head() { return cells_.data() + margin_; }

  std::optional<Index> changed_guard(const float* cells) {
    if (std::memcmp(cells, guards_.data(), margin_ * sizeof(float)) == 0) return {};
    std::size_t cell = 0;
    while (std::memcmp(cells + cell, &guards_[cell], sizeof(float)) == 0) ++cell;
    return cells + cell - head();
  }

  Kernel kernel_;
  std::size_t head_dim_, margin_;
  AlignedVector<float> guards_, cells_;
  std::optional<Index> stray_write_;
  double scale_ = 1;
};

/// Values of both signs from 1/2 to 4, which bfloat16 holds exactly.
inline Numbers mixed_head(std::size_t head_dim, Index seed) {
  Numbers head(head_dim);
  for (std::size_t channel = 0; channel < head_dim; ++channel) {
    const std::uint64_t bits = hash_with(hash_with(0, to_size(seed)), channel);
    head[channel] = static_cast<double>(4 + bits / 2 % 29) / (bits % 2 == 0 ? 8 : -8);
  }
  return head;
}

}  // namespace posenc::detail::diagnosis
