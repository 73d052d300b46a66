// Seeded weights that are the same with every standard library, which std::normal_distribution's are not.
#pragma once

#include <cmath>
#include <cstdint>
#include <random>
#include <span>

#include "standard.hpp"

namespace posenc::detail {

/// The deviation of a new learned table, as in GPT-2 and BERT.
inline constexpr double table_deviation = 0.02;

class NormalSource {
 public:
  explicit NormalSource(std::uint64_t seed) : bits_(seed) {}

  /// By Marsaglia's polar method, which gives two values for each logarithm.
  template <class Scalar>
  void fill(std::span<Scalar> values, double deviation) {
    for (std::size_t i = 0; i < values.size();) {
      const std::uint64_t bits = bits_();
      const double x = uniform(bits >> 32), y = uniform(bits & 0xffffffffU), square = x * x + y * y;
      if (square >= 1) continue;
      const double gain = deviation * std::sqrt(-2 * std::log(square) / square);
      values[i++] = static_cast<Scalar>(x * gain);
      if (i < values.size()) values[i++] = static_cast<Scalar>(y * gain);
    }
  }

 private:
  /// From 32 bits to (-1, 1), and never 0.
  static double uniform(std::uint64_t bits) { return (static_cast<double>(bits) + 0.5) * 0x1p-31 - 1; }

  std::mt19937_64 bits_;
};

}  // namespace posenc::detail
