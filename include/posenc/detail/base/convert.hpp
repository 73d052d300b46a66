// The element types of tensors, and conversion between them with one rounding.
#pragma once

#include <Eigen/Core>
#include <bit>
#include <cmath>
#include <concepts>
#include <cstdint>

#include "compiler.hpp"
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

/// To nearest, with ties to even. Eigen tests for NaN in a way that -Ofast removes, and may then round one to 0.
POSENC_INLINE std::uint16_t bfloat16_bits(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const bool nan = static_cast<std::int32_t>(bits & 0x7fffffffU) > 0x7f800000;
  return static_cast<std::uint16_t>((nan ? bits | 0x400000U : bits + 0x7fffU + (bits >> 16 & 1U)) >> 16);
}

/// The least size that becomes infinite as a T, for the types narrower than double.
template <Element T>
inline constexpr double overflows_from = std::same_as<T, Eigen::half> ? 65520
                                         : SixteenBit<T>              ? 0x1.ffp127
                                                                      : 0x1.ffffffp127;

template <Element To, Element From>
To convert(From value) {
  if constexpr (SixteenBit<From>) {
    return convert<To>(static_cast<float>(value));
  } else if constexpr (SixteenBit<To> && std::same_as<From, double>) {
    return convert<To>(round_to_odd(value));
  } else if constexpr (std::same_as<To, Eigen::bfloat16>) {
    return std::bit_cast<To>(bfloat16_bits(value));
  } else {
    return static_cast<To>(value);
  }
}

}  // namespace posenc::detail
