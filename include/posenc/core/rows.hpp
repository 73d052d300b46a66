// Vectorised loops over contiguous rows of any length.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <optional>

#include "convert.hpp"
#include "numbers.hpp"
#include "simd.hpp"

namespace posenc::detail {
inline namespace POSENC_ISA {

/// Calls on_pack(i) at the start of each whole pack, then on_element(i) for what is left.
template <class Scalar, class OnPack, class OnElement>
POSENC_INLINE void for_each_pack(Index count, const OnPack& on_pack, const OnElement& on_element) {
  const Index packed = round_down(count, Pack<Scalar>::size);
  for (Index i = 0; i < packed; i += Pack<Scalar>::size) on_pack(i);
  for (Index i = packed; i < count; ++i) on_element(i);
}

/// The whole packs that cover some elements.
template <class Scalar>
constexpr Span packs_over(Span elements) {
  return {round_down(elements.first, Pack<Scalar>::size), round_up(elements.last, Pack<Scalar>::size)};
}

/// Calls use(i, e^power(i)) at the start of each pack, for powers of at most 0. Four packs go in step.
template <class Scalar, class Power, class Use>
POSENC_INLINE void for_each_exponential(Span packs, const Power& power, const Use& use) {
  using P = Pack<Scalar>;
  const auto step = [&]<std::size_t Count>(std::array<P, Count> x, Index first) {
    POSENC_UNROLL
    for (Index p = 0; p < Index{Count}; ++p) x[to_size(p)] = power(first + p * P::size);
    P::exp(x);
    POSENC_UNROLL
    for (Index p = 0; p < Index{Count}; ++p) use(first + p * P::size, x[to_size(p)]);
  };
  Index i = packs.first;
  for (; i + 4 * P::size <= packs.last; i += 4 * P::size) step(std::array<P, 4>{}, i);
  for (; i < packs.last; i += P::size) step(std::array<P, 1>{}, i);
}

/// Copies between Scalar and any element type, either way.
template <class Scalar, class From, class To>
void convert_row(const From* from, Index count, To* to) {
  for_each_pack<Scalar>(
      count, [=](Index i) { Pack<Scalar>::load(from + i).store(to + i); },
      [=](Index i) { to[i] = convert<To>(from[i]); });
}

/// to += from, in the precision of `to`.
template <class Scalar, class From>
void add_row(const From* from, Index count, Scalar* to) {
  using P = Pack<Scalar>;
  for_each_pack<Scalar>(
      count, [=](Index i) { (P::load(to + i) + P::load(from + i)).store(to + i); }, [=](Index i) { to[i] += from[i]; });
}

/// row *= factor
template <class Scalar>
void scale_row(Scalar factor, Index count, Scalar* row) {
  using P = Pack<Scalar>;
  for_each_pack<Scalar>(
      count, [=](Index i) { (P::load(row + i) * P::all(factor)).store(row + i); }, [=](Index i) { row[i] *= factor; });
}

template <class Scalar>
POSENC_INLINE Scalar dot_rows(const Scalar* a, const Scalar* b, Index count) {
  using P = Pack<Scalar>;
  P packs = P::all(0);
  Scalar rest = 0;
  for_each_pack<Scalar>(
      count, [&](Index i) { packs = multiply_add(P::load(a + i), P::load(b + i), packs); },
      [&](Index i) { rest += a[i] * b[i]; });
  return packs.sum() + rest;
}

template <class Scalar>
Scalar squared_norm(const Scalar* row, Index count) {
  return dot_rows(row, row, count);
}

/// At least the norm of a row whose squared_norm is `square`, with room for underflow and for rounding in both that sum
/// and a later dot product.
template <class Scalar>
Scalar norm_bound(Scalar square, Index count) {
  const auto terms = static_cast<Scalar>(count + 2);
  return std::sqrt(square + terms * least_normal<Scalar>) * (1 + terms * std::numeric_limits<Scalar>::epsilon());
}

template <class Scalar>
Scalar sum_of_row(const Scalar* row, Index count) {
  using P = Pack<Scalar>;
  P packs = P::all(0);
  Scalar rest = 0;
  for_each_pack<Scalar>(
      count, [&](Index i) { packs = packs + P::load(row + i); }, [&](Index i) { rest += row[i]; });
  return packs.sum() + rest;
}

/// Of at least one element. With a NaN among them, any of them.
template <class Scalar>
POSENC_INLINE Scalar largest_in_row(const Scalar* row, Index count) {
  using P = Pack<Scalar>;
  if (count < P::size) return *std::max_element(row, row + count);
  // The last pack may overlap the one before it, and four chains hide the latency.
  P a = P::load(row + count - P::size), b = a, c = a, d = a;
  Index i = 0;
  for (; i + 4 * P::size <= count; i += 4 * P::size) {
    a = larger(a, P::load(row + i));
    b = larger(b, P::load(row + i + P::size));
    c = larger(c, P::load(row + i + 2 * P::size));
    d = larger(d, P::load(row + i + 3 * P::size));
  }
  for (; i + P::size <= count; i += P::size) a = larger(a, P::load(row + i));
  return larger(larger(a, b), larger(c, d)).largest();
}

/// add_row and largest_in_row in one pass.
template <class Scalar>
POSENC_INLINE Scalar add_row_for_largest(const Scalar* from, Index count, Scalar* to) {
  using P = Pack<Scalar>;
  const auto add = [=](Index i) {
    const P sum = P::load(to + i) + P::load(from + i);
    sum.store(to + i);
    return sum;
  };
  P most = P::all(std::numeric_limits<Scalar>::lowest());
  Index i = 0;
  for (; i + 4 * P::size <= count; i += 4 * P::size) {
    const P a = add(i), b = add(i + P::size), c = add(i + 2 * P::size), d = add(i + 3 * P::size);
    most = larger(most, larger(larger(a, b), larger(c, d)));
  }
  for (; i + P::size <= count; i += P::size) most = larger(most, add(i));
  Scalar largest = most.largest();
  for (; i < count; ++i) largest = max_of(largest, to[i] += from[i]);
  return largest;
}

/// The first finite element that would become infinite as a To.
template <class To, class Scalar>
std::optional<double> first_overflow([[maybe_unused]] const Scalar* row, [[maybe_unused]] Index count) {
  if constexpr (sizeof(To) < sizeof(Scalar)) {
    using P = Pack<Scalar>;
    const auto limit = convert<Scalar>((std::numeric_limits<To>::max)());
    P suspects = P::all(0);
    const Index packed = round_down(count, P::size);
    for (Index i = 0; i < packed; i += P::size) {
      suspects = select(is_less(P::all(limit), P::load(row + i).abs()), P::all(1), suspects);
    }
    for (Index i = suspects.sum() > 0 ? 0 : packed; i < count; ++i) {
      if (std::abs(row[i]) > limit && is_finite(row[i]) && !is_finite(convert<double>(convert<To>(row[i])))) {
        return row[i];
      }
    }
  }
  return {};
}

/// From `rows` rows of `columns` elements to `columns` rows of `rows`.
template <class Scalar>
void transpose(const Scalar* from, Index from_stride, Index rows, Index columns, Scalar* to, Index to_stride) {
  using P = Pack<Scalar>;
  const auto copy = [=](Index row, Index column) { to[column * to_stride + row] = from[row * from_stride + column]; };
  const auto pack_of_rows = [=](Index row) {
    for_each_pack<Scalar>(
        columns,
        [=](Index i) { P::transpose(from + row * from_stride + i, from_stride, to + i * to_stride + row, to_stride); },
        [=](Index i) {
          for (Index lane = 0; lane < P::size; ++lane) copy(row + lane, i);
        });
  };
  for_each_pack<Scalar>(rows, pack_of_rows, [=](Index row) {
    for (Index i = 0; i < columns; ++i) copy(row, i);
  });
}

}  // namespace POSENC_ISA
}  // namespace posenc::detail
