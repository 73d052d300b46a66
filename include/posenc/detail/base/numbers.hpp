// Tests on numbers that stay true under -Ofast, which lets the compiler assume that NaN and infinity never occur.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "span.hpp"

namespace posenc::detail {

/// Positions travel as doubles, which hold every whole number up to this one.
inline constexpr Index max_position = Index{1} << 53;

/// The most channels, heads or buckets of an encoding: far above any model, and far below what exhausts memory.
inline constexpr Index max_width = Index{1} << 20;

/// The most weights of one learned table or projection, chosen likewise.
inline constexpr Index max_weights = Index{1} << 32;

/// The most elements of a tensor. Its size in bytes, and sums of a few such sizes, then fit an Index.
inline constexpr Index max_elements = Index{1} << 56;

template <class T>
inline constexpr T largest = (std::numeric_limits<T>::max)();

template <class T>
inline constexpr T least_normal = (std::numeric_limits<T>::min)();

inline bool is_finite(double value) {
  constexpr std::uint64_t exponent = std::uint64_t{0x7ff} << 52;
  const volatile auto bits = std::bit_cast<std::uint64_t>(value);  // volatile: clang sees through a plain bit test
  return (bits & exponent) != exponent;
}

inline bool is_nan(double value) {
  const volatile auto bits = std::bit_cast<std::uint64_t>(value);
  return bits << 1 > std::uint64_t{0x7ff} << 53;
}

template <class Scalar>
bool fits(double value) {
  return is_finite(value) && std::abs(value) <= static_cast<double>(largest<Scalar>);
}

template <class Scalar>
using BitsOf = std::conditional_t<sizeof(Scalar) == 4, std::uint32_t, std::uint64_t>;

/// True for lowest() and for the next bit pattern, which is -inf. False for NaN.
template <class Scalar>
bool is_lowest_or_less(Scalar value) {
  return std::bit_cast<BitsOf<Scalar>>(value) - std::bit_cast<BitsOf<Scalar>>(std::numeric_limits<Scalar>::lowest()) <=
         1;
}

inline bool is_whole(double value) { return std::floor(value) == value; }

/// a * b for sizes, or max_elements + 1 where it would be larger than max_elements.
constexpr Index capped_product(Index a, Index b) {
  const bool surely_fits = (a | b) < (1 << 28);  // which spares nearly every call a division
  return !surely_fits && a != 0 && b > max_elements / a ? max_elements + 1 : a * b;
}

/// Folds one more value into a fingerprint. The order of the values matters.
constexpr std::uint64_t hash_with(std::uint64_t hash, std::uint64_t value) {
  const std::uint64_t mixed = (std::rotl(hash, 23) + value + 1) * 0x9e3779b97f4a7c15U;  // 2^64 over the golden ratio
  return mixed ^ (mixed >> 32);
}

}  // namespace posenc::detail
