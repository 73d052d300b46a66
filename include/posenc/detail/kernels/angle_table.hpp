// cos and sin of position x frequency, with no table that grows with the position.
//
// In float that product is off by 0.06 at position 2^20. Here a frequency is held as a 64-bit fraction of a turn, so
// the integer product wraps round at whole turns and loses nothing, whatever the compiler's floating-point flags.
// What is left is the rounding of the frequency itself, which cancels between a query and a key.
//
// That is done once for every 32 positions. With position = base + offset, the rest is one complex product:
//
//   e^(i position f) = e^(i base f) x e^(i offset f)        the second factor comes from a table of 32 rows
//
// The split depends on the position alone, so a token gets the same bits however a sequence is cut into calls.
#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>
#include <vector>

#include "../base/memory.hpp"

namespace posenc::detail {

inline constexpr Index max_axes = 16;

struct AngleColumn {
  double frequency = 0;  // radians per position
  Index axis = 0;
};

/// What is fixed about some columns of angles.
template <class Scalar>
struct AngleTable {
  static constexpr Index offsets = 32;
  static constexpr Index padding = 16;  // the widest pack

  Index columns = 0;  // padded
  Index axes = 1;
  Scalar gain = 1;
  std::vector<std::uint64_t> turns;  // per position, in units of 2^-64, without whole turns
  std::vector<double> frequencies;
  AlignedVector<Scalar> axis;
  AlignedVector<Scalar> cos, sin;  // [offsets, columns]

  AngleTable() = default;

  POSENC_COLD AngleTable(const std::vector<AngleColumn>& given, double gain_value)
      : columns(round_up(std::ssize(given), padding)),
        gain(static_cast<Scalar>(gain_value)),
        turns(to_size(columns)),
        frequencies(to_size(columns)),
        axis(to_size(columns)),
        cos(to_size(offsets * columns)),
        sin(cos.size()) {
    for (std::size_t i = 0; i < given.size(); ++i) {
      turns[i] = to_turns(given[i].frequency);
      frequencies[i] = given[i].frequency;
      axis[i] = static_cast<Scalar>(given[i].axis);
      axes = max_of(axes, given[i].axis + 1);
    }
    for (std::size_t i = 0; i < cos.size(); ++i) {
      const double angle = 2 * std::numbers::pi * to_fraction<double>(turns[i % turns.size()] * (i / turns.size()));
      cos[i] = static_cast<Scalar>(std::cos(angle));
      sin[i] = static_cast<Scalar>(std::sin(angle));
    }
  }

  /// With every angle negated, and the same gain.
  POSENC_COLD AngleTable reversed() const {
    AngleTable table = *this;
    for (std::uint64_t& step : table.turns) step = 0 - step;
    for (double& frequency : table.frequencies) frequency = -frequency;
    for (Scalar& value : table.sin) value = -value;
    return table;
  }

  static std::uint64_t to_turns(double radians) {
    const long double all = std::abs(static_cast<long double>(radians)) / (2 * std::numbers::pi_v<long double>);
    const auto units = static_cast<std::uint64_t>((all - std::floor(all)) * 0x1p64L);
    return radians < 0 ? 0 - units : units;
  }

  /// In turns, within [-1/2, 1/2].
  template <class Real>
  static Real to_fraction(std::uint64_t units) {
    return static_cast<Real>(static_cast<std::int64_t>(units)) * static_cast<Real>(0x1p-64);
  }
};

/// Which channels of a head turn, with a column of angles for each pair.
template <class Scalar>
struct Rotation {
  const AngleTable<Scalar>* angles = nullptr;  // null for no rotation
  bool interleaved = false;
  Index offset = 0, pairs = 0;
};

}  // namespace posenc::detail
