// The two register-blocked matrix products behind attention. Each takes a strip of up to six rows of Scalars and a
// matrix of any element type, and keeps a tile of the result in registers over the whole depth.
//
//   multiply   C = A B      lanes run along B's columns; one broadcast of A serves a panel of them
//   dot        C = A B^T    lanes run along the depth, so B is read as it lies; each result needs a horizontal sum
#pragma once

#include <array>
#include <type_traits>
#include <utility>

#include "../core/rows.hpp"
#include "../core/simd.hpp"
#include "read_ahead.hpp"

namespace posenc::detail {
inline namespace POSENC_ISA {

inline constexpr Index strip_rows = 6;

/// 6 x 2 accumulators leave four of 16 registers for operands, and 6 x 4 leave eight of 32.
inline constexpr Index panel_packs = vector_registers / 8;

template <class Scalar>
inline constexpr Index panel_width = panel_packs * Pack<Scalar>::size;

/// From [count, width] to [panel][width][panel_width], which multiply reads as a B of `width` rows. Whole panels only.
template <class Scalar>
void to_panels(const Scalar* from, Index count, Index width, Scalar* to) {
  constexpr Index panel = panel_width<Scalar>;
  for (Index i = 0; i < count; i += panel) transpose(from + i * width, width, panel, width, to + i * width, panel);
}

/// A and C.
template <class Scalar>
struct Strip {
  Index rows;
  const Scalar* a;
  Index a_stride;
  Scalar* c;
  Index c_stride;
  const Scalar* keep = nullptr;  // for multiply: C[row] = keep[row] x C[row] + the product; null overwrites
};

/// As `keep`, it makes multiply add to C.
template <class Scalar>
inline constexpr std::array<Scalar, strip_rows> keep_all = {1, 1, 1, 1, 1, 1};

/// B. Strides count its elements.
struct Factor {
  const void* data;
  Index rows, columns;
  Index stride;
  Index panel_stride;          // for multiply: from one panel of columns to the next
  ReadAhead* ahead = nullptr;  // of what the next product will need
};

/// Calls visit with `rows`, from 1 to strip_rows, as a compile-time constant.
template <class Visit>
POSENC_INLINE void with_rows(Index rows, const Visit& visit) {
  [&]<Index... Less>(std::integer_sequence<Index, Less...>) {
    ((rows == Less + 1 ? visit(std::integral_constant<Index, Less + 1>{}) : void()), ...);
  }(std::make_integer_sequence<Index, strip_rows>{});
}

template <Index Rows, Index Packs, class Scalar, class T>
POSENC_INLINE void multiply_tile(const Strip<Scalar>& strip, const Factor& factor, const T* b, Index column) {
  using P = Pack<Scalar>;
  P sums[Rows][Packs];
  POSENC_UNROLL
  for (Index i = 0; i < Rows * Packs; ++i) sums[i / Packs][i % Packs] = P::all(0);

  const Scalar* const a = strip.a;
  const Index a_stride = strip.a_stride, stride = factor.stride, depth = factor.rows;
  const Index run = factor.ahead != nullptr ? 16 : depth;  // steps between two looks ahead
  for (Index first = 0; first < depth; first += run) {
    const Index last = min_of(depth, first + run);
    if (factor.ahead != nullptr) factor.ahead->keep_up_with(Rows * Packs * P::size * (last - first));
    POSENC_UNROLL_BY_4
    for (Index step = first; step < last; ++step) {
      const T* const row = b + step * stride;
      P packs[Packs];
      POSENC_UNROLL
      for (Index p = 0; p < Packs; ++p) {
        packs[p] = P::load(row + p * P::size);
      }
      POSENC_UNROLL
      for (Index r = 0; r < Rows; ++r) {
        const P weight = P::all(a[r * a_stride + step]);
        POSENC_UNROLL
        for (Index p = 0; p < Packs; ++p) sums[r][p] = multiply_add(weight, packs[p], sums[r][p]);
      }
    }
  }

  Scalar* const c = strip.c + column;
  const Scalar* const keep = strip.keep;
  const Index c_stride = strip.c_stride;
  POSENC_UNROLL
  for (Index r = 0; r < Rows; ++r) {
    POSENC_UNROLL
    for (Index p = 0; p < Packs; ++p) {
      Scalar* const to = c + r * c_stride + p * P::size;
      (keep == nullptr ? sums[r][p] : multiply_add(P::load(to), P::all(keep[r]), sums[r][p])).store(to);
    }
  }
}

template <class Scalar, class T>
void multiply_column(const Strip<Scalar>& strip, const Factor& factor, const T* b, Index column) {
  for (Index r = 0; r < strip.rows; ++r) {
    Scalar sum = 0;
    for (Index step = 0; step < factor.rows; ++step) {
      sum += strip.a[r * strip.a_stride + step] * convert<Scalar>(b[step * factor.stride]);
    }
    Scalar& to = strip.c[r * strip.c_stride + column];
    to = strip.keep == nullptr ? sum : to * strip.keep[r] + sum;
  }
}

template <class Scalar, class T>
void multiply(const Strip<Scalar>& strip, const Factor& factor) {
  constexpr Index pack = Pack<Scalar>::size, panel = panel_width<Scalar>;
  const Index panels = round_down(factor.columns, panel), packs = round_down(factor.columns, pack);
  const auto b = [&](Index column) {
    return static_cast<const T*>(factor.data) + column / panel * factor.panel_stride + column % panel;
  };
  with_rows(strip.rows, [&]<Index Rows>(std::integral_constant<Index, Rows>) {
    for (Index j = 0; j < panels; j += panel) multiply_tile<Rows, panel_packs>(strip, factor, b(j), j);
    for (Index j = panels; j < packs; j += pack) multiply_tile<Rows, 1>(strip, factor, b(j), j);
  });
  for (Index j = packs; j < factor.columns; ++j) multiply_column(strip, factor, b(j), j);
}

template <Index Rows, Index Columns, class Scalar, class T>
POSENC_INLINE void dot_tile(const Strip<Scalar>& strip, const Factor& factor, Index column) {
  using P = Pack<Scalar>;
  P sums[Rows][Columns];
  POSENC_UNROLL
  for (Index i = 0; i < Rows * Columns; ++i) sums[i / Columns][i % Columns] = P::all(0);

  const Scalar* const a = strip.a;
  const Index a_stride = strip.a_stride, stride = factor.stride;
  const Index packed = round_down(factor.columns, P::size);
  const T* const b = static_cast<const T*>(factor.data) + column * stride;
  if (factor.ahead != nullptr) factor.ahead->keep_up_with(Rows * Columns * packed);
  POSENC_UNROLL_BY_4
  for (Index i = 0; i < packed; i += P::size) {
    P packs[Columns];
    POSENC_UNROLL
    for (Index j = 0; j < Columns; ++j) {
      packs[j] = P::load(b + j * stride + i);
    }
    POSENC_UNROLL
    for (Index r = 0; r < Rows; ++r) {
      const P row = P::load(a + r * a_stride + i);
      POSENC_UNROLL
      for (Index j = 0; j < Columns; ++j) sums[r][j] = multiply_add(row, packs[j], sums[r][j]);
    }
  }

  Scalar* const c = strip.c + column;
  const Index c_stride = strip.c_stride;
  POSENC_UNROLL
  for (Index r = 0; r < Rows; ++r) {
    if constexpr (Columns == 1) {  // in the order of the others, so that a result does not depend on its column
      Scalar twice[2];
      P::store_sums(sums[r][0], sums[r][0], twice);
      c[r * c_stride] = twice[0];
    }
    POSENC_UNROLL
    for (Index j = 0; j + 1 < Columns; j += 2) P::store_sums(sums[r][j], sums[r][j + 1], c + r * c_stride + j);
  }
}

template <class Scalar, class T>
void dot(const Strip<Scalar>& strip, const Factor& factor) {
  with_rows(strip.rows, [&]<Index Rows>(std::integral_constant<Index, Rows>) {
    constexpr Index columns = Rows <= 2 ? 4 : panel_packs;
    const Index tiled = round_down(factor.rows, columns);
    for (Index j = 0; j < tiled; j += columns) dot_tile<Rows, columns, Scalar, T>(strip, factor, j);
    for (Index j = tiled; j < factor.rows; ++j) dot_tile<Rows, 1, Scalar, T>(strip, factor, j);
  });
  for (Index i = round_down(factor.columns, Pack<Scalar>::size); i < factor.columns; ++i) {
    for (Index j = 0; j < factor.rows; ++j) {
      const auto b = convert<Scalar>(static_cast<const T*>(factor.data)[j * factor.stride + i]);
      for (Index r = 0; r < strip.rows; ++r) {
        Scalar& to = strip.c[r * strip.c_stride + j];
        to = multiply_add(strip.a[r * strip.a_stride + i], b, to);
      }
    }
  }
}

template <class Scalar>
using Product = void (*)(const Strip<Scalar>&, const Factor&);

}  // namespace POSENC_ISA
}  // namespace posenc::detail
