// The element types of tensors, and conversion between them with one rounding.
#pragma once

#include <Eigen/Core>
#include <bit>
#include <cmath>
#include <concepts>
#include <cstdint>

#include "standard.hpp"

namespace posenc::detail {

template <class T>
concept SixteenBit = std::same_as<T, Eigen::half> || std::same_as<T, Eigen::bfloat16>;

template <class T>
concept Element = std::same_as<T, float> || std::same_as<T, double> || SixteenBit<T>;

/// Rounds an inexact value to the neighbour whose last bit is odd. A second, coarser rounding then meets no false tie.
inline float round_to_odd(double value) {
  const auto nearest = static_cast<float>(value);
  const auto bits = std::bit_cast<std::uint32_t>(nearest);
  const double back = std::abs(static_cast<double>(nearest));
  if (back > std::abs(value)) return std::bit_cast<float>((bits - 1) | 1U);
  return back < std::abs(value) ? std::bit_cast<float>(bits | 1U) : nearest;
}

/// The least size that becomes infinite as a T, for the types narrower than double.
template <Element T>
inline constexpr double overflows_from = std::same_as<T, Eigen::half> ? 65520
                                         : SixteenBit<T>              ? 0x1.ffp127
                                                                      : 0x1.ffffffp127;

template <Element To, Element From>
To convert(From value) {
  if constexpr (SixteenBit<From>) {
    return static_cast<To>(static_cast<float>(value));
  } else if constexpr (SixteenBit<To> && std::same_as<From, double>) {
    return static_cast<To>(round_to_odd(value));
  } else {
    return static_cast<To>(value);
  }
}

}  // namespace posenc::detail
