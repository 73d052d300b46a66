// The two matrix products behind attention. Each takes up to six rows of A and a B of any element type, and keeps a
// tile of C in registers over the whole depth.
//
//   multiply   C = A B     for each panel of B's columns, each step of the depth:
//                            C[6 x a panel] += a broadcast of each row's A[step] x B[step, the panel]
//   dot        C = A B^T   for a few of B's rows, each pack of the depth:
//                            C[6 x a few] += a pack of A x a pack of B; at the end each is summed across its lanes
//
// So multiply wants B packed, and dot reads B as it lies. Tiles come in few sizes, as each costs compile time. One
// that is too large repeats its last row or column, and drops those results.

/// 6 x 2 accumulators leave four of 16 registers for operands, and 6 x 4 leave eight of 32.
inline constexpr Index panel_packs = simd::registers / 8;

/// AVX2 and NEON have a tile of three rows. With AVX-512 a fourth is free, as decoding waits for memory.
inline constexpr Index rows_for_three = simd::fused && Pack<float>::size < 16 ? 3 : 4;

template <class Scalar>
inline constexpr Index panel_columns = panel_packs * Pack<Scalar>::size;

template <class Scalar>
void to_panels(const Matrix<const Scalar>& matrix, Scalar* to, Index panel_stride) {
  using P = Pack<Scalar>;
  constexpr Index panel = panel_columns<Scalar>;
  static_assert(panel <= most_panel_columns);
  const Matrix<const Scalar> from = matrix;
  const auto place = [=](Index r, Index i) { return to + i / panel * panel_stride + r * panel + i % panel; };
  for (Index r = 0; r < from.rows; ++r) {
    Index i = 0;
    for (; i + P::size <= from.columns; i += P::size) P::load(from[r] + i).store(place(r, i));
    if (i == from.columns) continue;
    P::all(0).store(place(r, i));
    std::memcpy(place(r, i), from[r] + i, to_size(from.columns - i) * sizeof(Scalar));
  }
}

template <class Scalar, class T>
POSENC_INLINE const T* column_of(const MatrixB& b, Index column) {
  constexpr Index panel = panel_columns<Scalar>;
  return static_cast<const T*>(b.data) +
         (b.panel_stride == 0 ? column : column / panel * b.panel_stride + column % panel);
}

/// From an element of what would be row 0 at an offset of 0.
template <class T>
POSENC_INLINE const T* row_of(const MatrixB& b, const T* top, Index row) {
  if (b.offsets == nullptr) return top + row * b.stride;
  return reinterpret_cast<const T*>(reinterpret_cast<const std::byte*>(top) + b.offsets[row]);
}

template <Index Rows, Index Packs, class Scalar, class T>
POSENC_INLINE void add_step(const Scalar* const* a, Index step, const T* row, Pack<Scalar>* sums) {
  using P = Pack<Scalar>;
  P packs[Packs];
  POSENC_UNROLL
  for (Index j = 0; j < Packs; ++j) packs[j] = P::load(row + j * P::size);
  POSENC_UNROLL
  for (Index i = 0; i < Rows * Packs; ++i)
    sums[i] = multiply_add(P::all(a[i / Packs][step]), packs[i % Packs], sums[i]);
}

/// For some columns, which are whole tiles of Packs packs.
template <class Scalar, class T, Index Rows, Index Packs>
POSENC_NOINLINE void multiply_tiles(const RowPanel<Scalar>& p, const MatrixB& b, Span columns) {
  using P = Pack<Scalar>;
  const Index stride = b.stride, depth = b.rows;
  const Index run = b.ahead != nullptr ? 16 : depth;  // steps between two looks ahead
  const Scalar* a[Rows];
  POSENC_UNROLL
  for (Index r = 0; r < Rows; ++r) a[r] = p.a + min_of(r, p.rows - 1) * p.a_stride;
  for (Index column = columns.first; column < columns.last; column += Packs * P::size) {
    const T* const top = column_of<Scalar, T>(b, column);
    P sums[Rows * Packs];
    POSENC_UNROLL
    for (P& sum : sums) sum = P::all(0);
    for (Index first = 0; first < depth; first += run) {
      const Index last = min_of(depth, first + run);
      if (b.ahead != nullptr) [[unlikely]] {
        b.ahead->keep_up_with<CacheLevel::first_level>(p.rows * Packs * P::size * (last - first));
      }
      if (b.offsets == nullptr) {
        for (Index step = first; step < last; ++step) add_step<Rows, Packs>(a, step, top + step * stride, sums);
      } else {
        for (Index step = first; step < last; ++step) add_step<Rows, Packs>(a, step, row_of(b, top, step), sums);
      }
    }
    Scalar* c = p.c + column;
    POSENC_UNROLL
    for (Index r = 0; r < Rows; ++r) {
      if (r >= p.rows) break;
      c += r > 0 ? p.c_stride : 0;
      if (p.beta != nullptr) {
        const P beta = P::all(p.beta[r]);
        POSENC_UNROLL
        for (Index j = 0; j < Packs; ++j)
          sums[r * Packs + j] = multiply_add(P::load(c + j * P::size), beta, sums[r * Packs + j]);
      }
      POSENC_UNROLL
      for (Index j = 0; j < Packs; ++j) sums[r * Packs + j].store(c + j * P::size);
    }
  }
}

template <class Scalar, class T>
void multiply(const RowPanel<Scalar>& p, const MatrixB& b) {
  const Index panels = align_down(b.columns, panel_columns<Scalar>), packs = align_down(b.columns, Pack<Scalar>::size);
  const auto tiles = p.rows > 4    ? multiply_tiles<Scalar, T, 6, panel_packs>
                     : p.rows == 3 ? multiply_tiles<Scalar, T, rows_for_three, panel_packs>
                     : p.rows > 2  ? multiply_tiles<Scalar, T, 4, panel_packs>
                                   : multiply_tiles<Scalar, T, 2, panel_packs>;
  if (panels > 0) tiles(p, b, {0, panels});
  if (packs > panels) multiply_tiles<Scalar, T, 6, 1>(p, b, {panels, packs});  // bound by latency, with any rows
  for (Index column = packs; column < b.columns; ++column) {
    const T* const top = column_of<Scalar, T>(b, column);
    for (Index r = 0; r < p.rows; ++r) {
      Pack<Scalar> sum = Pack<Scalar>::all(0);  // in every lane, which -Ofast cannot sum in another order
      for (Index step = 0; step < b.rows; ++step) {
        const auto element = Pack<Scalar>::all(convert<Scalar>(*row_of(b, top, step)));
        sum = multiply_add(Pack<Scalar>::all(p.a[r * p.a_stride + step]), element, sum).opaque();
      }
      Scalar& to = p.c[r * p.c_stride + column];
      to = p.beta == nullptr ? sum.maximum() : multiply_add(to, p.beta[r], sum.maximum());
    }
  }
}

/// Over the whole packs of the depth. Every result is summed in the same order, whatever its tile.
template <class Scalar, class T, Index Rows>
POSENC_NOINLINE void dot_tiles(const RowPanel<Scalar>& panel, const MatrixB& matrix) {
  using P = Pack<Scalar>;
  constexpr Index columns = Rows <= 3 ? 4 : panel_packs;
  const RowPanel<Scalar> p = panel;  // copies, which no store can change
  const MatrixB b = matrix;
  const Index depth = align_down(b.columns, P::size);
  const Scalar* a[Rows];
  POSENC_UNROLL
  for (Index r = 0; r < Rows; ++r) a[r] = p.a + min_of(r, p.rows - 1) * p.a_stride;
  for (Index first = 0; first < b.rows; first += columns) {
    if (b.ahead != nullptr) b.ahead->keep_up_with<CacheLevel::first_level>(p.rows * columns * depth);
    const Index count = min_of(columns, b.rows - first);
    const T* rows[columns];
    POSENC_UNROLL
    for (Index i = 0; i < columns; ++i)
      rows[i] = row_of(b, static_cast<const T*>(b.data), first + min_of(i, count - 1));
    P sums[Rows * columns];
    POSENC_UNROLL
    for (P& sum : sums) sum = P::all(0);
    const auto add_pack = [&](Index step) {
      P packs[columns], own{};
      POSENC_UNROLL
      for (Index i = 0; i < Rows * columns; ++i) {
        if (i < columns) packs[i] = P::load(rows[i] + step);
        if (i % columns == 0) own = P::load(a[i / columns] + step).opaque();  // or g++ loads it for each product
        sums[i] = multiply_add(own, packs[i % columns], sums[i]);
      }
    };
    if constexpr (Rows == 1) {  // it waits for memory, and so has more loads in flight
      POSENC_UNROLL_BY(4)
      for (Index step = 0; step < depth; step += P::size) add_pack(step);
    } else {
      for (Index step = 0; step < depth; step += P::size) add_pack(step);
    }
    Scalar c[Rows * columns];
    POSENC_UNROLL
    for (Index i = 0; i < Rows * columns; i += 4) {
      simd::store_sums(sums[i].lanes, sums[i + 1].lanes, sums[i + 2].lanes, sums[i + 3].lanes, c + i);
    }
    if (count == columns) [[likely]] {
      POSENC_UNROLL
      for (Index r = 0; r < Rows; ++r) {
        if (r < p.rows) std::memcpy(p.c + r * p.c_stride + first, c + r * columns, columns * sizeof(Scalar));
      }
    } else {
      for (Index i = 0; i < p.rows * count; ++i)
        p.c[i / count * p.c_stride + first + i % count] = c[i / count * columns + i % count];
    }
  }
}

template <class Scalar, class T>
void dot(const RowPanel<Scalar>& p, const MatrixB& b) {
  const auto tiles = p.rows > 4    ? dot_tiles<Scalar, T, 6>
                     : p.rows == 3 ? dot_tiles<Scalar, T, rows_for_three>
                     : p.rows > 2  ? dot_tiles<Scalar, T, 4>
                     : p.rows > 1  ? dot_tiles<Scalar, T, 2>
                                   : dot_tiles<Scalar, T, 1>;
  tiles(p, b);
  for (Index i = align_down(b.columns, Pack<Scalar>::size); i < b.columns; ++i) {
    for (Index j = 0; j < b.rows; ++j) {
      const auto element = convert<Scalar>(row_of(b, static_cast<const T*>(b.data), j)[i]);
      for (Index r = 0; r < p.rows; ++r) {
        Scalar& to = p.c[r * p.c_stride + j];
        to = multiply_add(p.a[r * p.a_stride + i], element, to);
      }
    }
  }
}

template <class Scalar, class T>
constexpr void fill_table([[maybe_unused]] ProductKernels<Scalar, T>& table) {
  if constexpr (Pack<Scalar>::template loads<T> && (std::is_same_v<T, Scalar> || SixteenBit<T>)) {
    table = {multiply<Scalar, T>, dot<Scalar, T>};
  }
}
