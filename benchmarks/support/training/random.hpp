// Seeded numbers that are the same with every standard library, which those of its distributions are not.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numbers>
#include <random>

namespace training {

class Random {
 public:
  /// The streams of one seed are independent. A Model takes stream 0, and initial_encoding stream 1.
  explicit Random(std::uint32_t seed, std::uint32_t stream = 0) : bits_(std::uint64_t{stream} << 32 | seed) {}

  /// From `least` to `most`, both included.
  std::ptrdiff_t between(std::ptrdiff_t least, std::ptrdiff_t most) {
    return least + static_cast<std::ptrdiff_t>(bits_() % static_cast<std::uint64_t>(most - least + 1));
  }

  /// In (0, 1).
  double uniform() { return (static_cast<double>(bits_() >> 12) + 0.5) * 0x1p-52; }

  /// With mean 0 and deviation 1, by Box and Muller's transform.
  double normal() {
    const double radius = std::sqrt(-2 * std::log(uniform()));
    return radius * std::cos(2 * std::numbers::pi * uniform());
  }

 private:
  std::mt19937_64 bits_;
};

}  // namespace training
