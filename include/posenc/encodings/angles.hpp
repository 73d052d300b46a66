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

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numbers>
#include <vector>

#include "../core/memory.hpp"
#include "../core/numbers.hpp"
#include "../core/simd.hpp"
#include "../core/tokens.hpp"

namespace posenc::detail {

inline constexpr Index max_axes = 16;

/// One column of an angle table.
struct Wave {
  double frequency = 0;  // radians per position
  Index axis = 0;
};

/// What is fixed about a list of waves.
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

  AngleTable(std::vector<Wave> waves, double gain_value)
      : columns(round_up(std::ssize(waves), padding)), gain(static_cast<Scalar>(gain_value)) {
    waves.resize(to_size(columns));
    for (const Wave& wave : waves) {
      turns.push_back(to_turns(wave.frequency));
      frequencies.push_back(wave.frequency);
      axis.push_back(static_cast<Scalar>(wave.axis));
      axes = max_of(axes, wave.axis + 1);
    }
    for (std::uint64_t offset = 0; offset < offsets; ++offset) {
      for (const std::uint64_t step : turns) {
        const double angle = 2 * std::numbers::pi * to_fraction<double>(step * offset);
        cos.push_back(static_cast<Scalar>(std::cos(angle)));
        sin.push_back(static_cast<Scalar>(std::sin(angle)));
      }
    }
  }

  /// With every angle negated, and the same gain.
  AngleTable reversed() const {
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

inline namespace POSENC_ISA {

template <class Scalar>
struct Phasor {
  Pack<Scalar> cos, sin;
};

/// Of an angle in turns, within [-1/2, 1/2]. Taylor's series, after a half turn brings it within a quarter.
template <class Scalar>
POSENC_INLINE Phasor<Scalar> phasor_of(Pack<Scalar> turns) {
  using P = Pack<Scalar>;
  constexpr std::size_t terms = std::is_same_v<Scalar, float> ? 7 : 11;
  constexpr auto series = [] {  // (2 pi)^n / n!, with the signs of cos and sin
    std::array<Scalar, 2 * terms> coefficients{};
    long double term = 1;
    for (std::size_t n = 0; n < coefficients.size(); ++n) {
      coefficients[n] = static_cast<Scalar>(n % 4 < 2 ? term : -term);
      term *= 2 * std::numbers::pi_v<long double> / static_cast<long double>(n + 1);
    }
    return coefficients;
  }();
  const P halves = (turns + turns).nearest_whole();
  const P x = multiply_add(halves, P::all(Scalar{-0.5}), turns), square = x * x;
  const P sign = multiply_add(halves.abs(), P::all(-2), P::all(1));
  P cos = P::all(series[2 * terms - 2]), sin = P::all(series[2 * terms - 1]);
  POSENC_UNROLL
  for (std::size_t n = terms - 1; n > 0; --n) {
    cos = multiply_add(cos, square, P::all(series[2 * n - 2]));
    sin = multiply_add(sin, square, P::all(series[2 * n - 1]));
  }
  return {cos * sign, sin * x * sign};
}

/// Walks over tokens, and gives gain x (cos, sin) for up to `most_columns` columns of a table. It lives on the stack.
template <class Scalar>
class Angles {
  using P = Pack<Scalar>;
  using Table = AngleTable<Scalar>;

 public:
  static constexpr Index most_columns = 256;

  /// `shift` is added to every position.
  Angles(const Table& table, Span columns, Index shift = 0)
      : table_(table), first_(columns.first), count_(round_up(columns.size(), P::size)), shift_(shift) {}

  void seek(const Tokens& tokens, Index token) {
    for (Index axis = 0; axis < table_.axes; ++axis) {
      const double position = tokens.position(token, axis);
      const auto whole = static_cast<Index>(position);
      const double fraction = position - static_cast<double>(whole);
      const Index offset = (whole + shift_) & (Table::offsets - 1), base = whole + shift_ - offset;
      Place& place = places_[to_size(axis)];
      if (base != place.base || fraction != place.fraction) move_base(axis, base, fraction);
      place = {base, fraction, offset * table_.columns + first_};
    }
  }

  /// A function from a column, counted from the first, to its pack of angles at the latest token.
  POSENC_INLINE auto one_axis() const {
    const Scalar* cos = table_.cos.data() + places_[0].row;
    const Scalar* sin = table_.sin.data() + places_[0].row;
    return [this, cos, sin](Index i) { return turned(i, {P::load(cos + i), P::load(sin + i)}); };
  }

  /// Writes the latest token's angles, in whole packs.
  void store(Scalar* cos, Scalar* sin) const {
    for (Index axis = 0; axis < table_.axes; ++axis) {
      const Index row = places_[to_size(axis)].row;
      const Scalar *offset_cos = table_.cos.data() + row, *offset_sin = table_.sin.data() + row;
      for (Index i = 0; i < count_; i += P::size) {
        store_on_axis(axis, i, turned(i, {P::load(offset_cos + i), P::load(offset_sin + i)}), cos, sin, axis == 0);
      }
    }
  }

 private:
  struct Place {
    Index base = std::numeric_limits<Index>::lowest();
    double fraction = 0;
    Index row = 0;
  };

  POSENC_INLINE Phasor<Scalar> turned(Index i, Phasor<Scalar> offset) const {
    const P cos = P::load(base_cos_.data() + i), sin = P::load(base_sin_.data() + i);
    return {multiply_add(cos, offset.cos, -(sin * offset.sin)), multiply_add(sin, offset.cos, cos * offset.sin)};
  }

  /// Writes the columns that belong to `axis`, or all of them.
  POSENC_INLINE void store_on_axis(Index axis, Index i, Phasor<Scalar> value, Scalar* cos, Scalar* sin,
                                   bool all) const {
    if (!all) {
      const P mine = is_equal(P::load(table_.axis.data() + first_ + i), P::all(static_cast<Scalar>(axis)));
      value = {select(mine, value.cos, P::load(cos + i)), select(mine, value.sin, P::load(sin + i))};
    }
    value.cos.store(cos + i);
    value.sin.store(sin + i);
  }

  void move_base(Index axis, Index base, double fraction) {
    alignas(alignment) std::array<Scalar, most_columns> turns;
    const std::uint64_t* steps = table_.turns.data() + first_;
    const auto phase = [&](Index i) { return steps[i] * static_cast<std::uint64_t>(base); };
    if (fraction == 0) {
      for (Index i = 0; i < count_; ++i) turns[to_size(i)] = Table::template to_fraction<Scalar>(phase(i));
    } else {
      const double* frequencies = table_.frequencies.data() + first_;
      for (Index i = 0; i < count_; ++i) {
        const double sum =
            Table::template to_fraction<double>(phase(i)) + fraction / (2 * std::numbers::pi) * frequencies[i];
        turns[to_size(i)] = static_cast<Scalar>(sum - std::nearbyint(sum));
      }
    }
    const bool first_write = axis == 0 && places_[0].base == Place{}.base;
    const P gain = P::all(table_.gain);
    for (Index i = 0; i < count_; i += P::size) {
      const Phasor<Scalar> unit = phasor_of(P::load(turns.data() + i));
      store_on_axis(axis, i, {unit.cos * gain, unit.sin * gain}, base_cos_.data(), base_sin_.data(),
                    first_write || table_.axes == 1);
    }
  }

  const Table& table_;
  Index first_, count_, shift_;
  std::array<Place, max_axes> places_{};
  alignas(alignment) std::array<Scalar, most_columns> base_cos_, base_sin_;
};

}  // namespace POSENC_ISA
}  // namespace posenc::detail
