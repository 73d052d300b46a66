// Loops along rows of any length: whole packs, and then what is left, one element at a time.
//
//   a row   [ pack | pack | pack | . . . ]

template <class Scalar, class T>
void load_rows(const std::byte* from, Index stride, const Matrix<Scalar>& matrix) {
  using P = Pack<Scalar>;
  constexpr Index rows_ahead = 8;
  const Matrix<Scalar> to = matrix;  // a copy, which no store can change
  for (Index r = 0; r < to.rows; ++r) {
    const auto* const row = reinterpret_cast<const T*>(from + r * stride);
    for (Index byte = 0; byte < to.columns * Index{sizeof(T)}; byte += alignment)
      prefetch(row, rows_ahead * stride + byte);
    Index i = 0;
    for (; P::template loads<T> && i + P::size <= to.columns; i += P::size) P::load(row + i).store(to[r] + i);
    for (; i < to.columns; ++i) to[r][i] = convert<Scalar>(row[i]);
  }
}

/// Rounds to nearest, ties to even, on the bits: as a loop of known length, it is vectorised at -O2.
template <Index Count>
POSENC_INLINE void store_bfloat16(const float* from, void* to) {
  std::uint16_t halves[Count];
  for (Index i = 0; i < Count; ++i) {
    const auto bits = std::bit_cast<std::uint32_t>(from[i]);
    const bool is_nan = static_cast<std::int32_t>(bits & 0x7fffffffU) > 0x7f800000;
    halves[i] = static_cast<std::uint16_t>((is_nan ? bits | 0x400000U : bits + 0x7fffU + (bits >> 16 & 1U)) >> 16);
  }
  std::memcpy(to, halves, sizeof(halves));
}

template <class Scalar, class T>
void store_rows(const Matrix<const Scalar>& matrix, std::byte* to, Index stride) {
  using P = Pack<Scalar>;
  const Matrix<const Scalar> from = matrix;
  for (Index r = 0; r < from.rows; ++r) {
    auto* const row = reinterpret_cast<T*>(to + r * stride);
    Index i = 0;
    if constexpr (std::is_same_v<T, Scalar>) {
      for (; i + P::size <= from.columns; i += P::size) P::load(from[r] + i).store(row + i);
    } else if constexpr (P::template narrows<T>) {
      for (; i + P::size <= from.columns; i += P::size) simd::narrow(P::load(from[r] + i).lanes, row + i);
    } else if constexpr (std::is_same_v<T, Eigen::bfloat16> && std::is_same_v<Scalar, float>) {
      for (; i + 32 <= from.columns; i += 32) store_bfloat16<32>(from[r] + i, row + i);
    }
    for (; i < from.columns; ++i) row[i] = convert<T>(from[r][i]);
  }
}

/// to += from, in the precision of `to`.
template <class To, class From = To>
POSENC_NOINLINE void add_rows(const Matrix<const From>& matrix, To* to, Index to_stride) {
  using P = Pack<To>;
  const Matrix<const From> from = matrix;
  for (Index r = 0; r < from.rows; ++r) {
    To* const row = to + r * to_stride;
    Index i = 0;
    for (; i + P::size <= from.columns; i += P::size) (P::load(row + i) + P::load(from[r] + i)).store(row + i);
    for (; i < from.columns; ++i) row[i] += from[r][i];
  }
}

template <class Scalar>
POSENC_INLINE void scale_rows(const Matrix<Scalar>& matrix, Scalar factor) {
  using P = Pack<Scalar>;
  const Matrix<Scalar> rows = matrix;
  for (Index r = 0; r < rows.rows; ++r) {
    Index i = 0;
    for (; i + P::size <= rows.columns; i += P::size) (P::load(rows[r] + i) * P::all(factor)).store(rows[r] + i);
    for (; i < rows.columns; ++i) rows[r][i] *= factor;
  }
}

template <class Scalar>
void scale_each_row(const Matrix<Scalar>& matrix, const Scalar* factors) {
  const Matrix<Scalar> rows = matrix;
  for (Index r = 0; r < rows.rows; ++r) scale_rows<Scalar>({rows[r], 1, rows.columns, 0}, factors[r]);
}

template <class Scalar>
double flush(Scalar* partial, Index count, double* totals, double beta, double alpha) {
  using P = Pack<double>;
  P sums = P::all(0);
  Index i = 0;
  for (; i + P::size <= count; i += P::size) {
    multiply_add(P::load(partial + i), P::all(alpha), P::load(totals + i) * P::all(beta)).store(totals + i);
    sums = sums + P::load(totals + i);
  }
  double sum = sums.sum();
  for (; i < count; ++i) sum += totals[i] = multiply_add<double>(partial[i], alpha, totals[i] * beta);
  std::fill_n(partial, count, Scalar{0});
  return sum;
}

template <class Scalar>
void round_totals(const double* totals, Index count, Scalar* to) {
  Index first = 0;
  for (; first + Pack<Scalar>::size <= count; first += Pack<Scalar>::size) {
    for (Index i = 0; i < Pack<Scalar>::size; ++i) to[first + i] = static_cast<Scalar>(totals[first + i]);
  }
  for (; first < count; ++first) to[first] = static_cast<Scalar>(totals[first]);
}

template <class Scalar>
void magnitudes(const Matrix<const Scalar>& rows, Scalar* to) {
  using P = Pack<Scalar>;
  for (Index r = 0; r < rows.rows; ++r) {
    P maxima = P::all(0), sums = P::all(0);
    Index i = 0;
    for (; i + 2 * P::size <= rows.columns; i += 2 * P::size) {  // which hides half the latency
      const P a = P::load(rows[r] + i), b = P::load(rows[r] + i + P::size);
      maxima = larger(maxima, larger(magnitude(a), magnitude(b)));
      sums = sums + (a + b);
    }
    for (; i + P::size <= rows.columns; i += P::size) {
      const P values = P::load(rows[r] + i);
      maxima = larger(maxima, magnitude(values));
      sums = sums + values;
    }
    Scalar most = maxima.maximum(), sum = sums.sum();
    for (; i < rows.columns; ++i) most = max_of(most, std::abs(rows[r][i])), sum += rows[r][i];
    to[r] = is_finite(sum) ? most : -1;
  }
}

template <class Scalar>
POSENC_INLINE Scalar dot_rows(const Scalar* a, const Scalar* b, Index count) {
  using P = Pack<Scalar>;
  P sums = P::all(0);
  Scalar rest = 0;
  Index i = 0;
  for (; i + P::size <= count; i += P::size) sums = multiply_add(P::load(a + i), P::load(b + i), sums);
  for (; i < count; ++i) rest += a[i] * b[i];
  return sums.sum() + rest;
}

template <class Scalar>
void squared_norms(const Matrix<const Scalar>& rows, Scalar* to) {
  for (Index r = 0; r < rows.rows; ++r) to[r] = dot_rows(rows[r], rows[r], rows.columns);
}

/// Of a row's elements, after `addend`, if given, has been added to them. With a NaN among them, any of them.
template <class Scalar, class T>
POSENC_INLINE Scalar row_maximum(T* row, Index count, [[maybe_unused]] const Scalar* addend = nullptr) {
  using P = Pack<Scalar>;
  constexpr bool adds = !std::is_const_v<T>;
  const auto at = [=](Index i) {
    if constexpr (adds) (P::load(row + i) + P::load(addend + i)).store(row + i);
    return P::load(row + i);
  };
  P maxima = P::all(hidden<Scalar>);
  Index i = 0;
  for (; i + 4 * P::size <= count; i += 4 * P::size) {  // as a tree, which hides the latency
    const P a = at(i), b = at(i + P::size), c = at(i + 2 * P::size), d = at(i + 3 * P::size);
    maxima = larger(maxima, larger(larger(a, b), larger(c, d)));
  }
  for (; i + P::size <= count; i += P::size) maxima = larger(maxima, at(i));
  Scalar most = maxima.maximum();
  for (; i < count; ++i) {
    if constexpr (adds) row[i] += addend[i];
    most = max_of<Scalar>(most, row[i]);
  }
  return most;
}

template <class Scalar>
POSENC_NOINLINE Scalar maximum(const Scalar* row, Index count) {
  return row_maximum<Scalar>(row, count);
}

template <class Scalar>
void transpose(const Matrix<const Scalar>& matrix, Scalar* to, Index to_stride) {
  constexpr Index height = Pack<Scalar>::size, width = simd::transposed_columns<Scalar>;
  const Matrix<const Scalar> from = matrix;
  const Index rows = align_down(from.rows, height), columns = align_down(from.columns, width);
  for (Index r = 0; r < rows; r += height) {
    for (Index i = 0; i < columns; i += width)
      simd::transpose(from[r] + i, from.stride, to + i * to_stride + r, to_stride);
  }
  for (Index r = columns == from.columns ? rows : 0; r < from.rows; ++r) {
    for (Index i = r < rows ? columns : 0; i < from.columns; ++i) to[i * to_stride + r] = from[r][i];
  }
}

template <class Scalar, class T>
constexpr void fill_table(ConversionKernels<Scalar, T>& table) {
  table = {{load_rows<Scalar, T>, store_rows<Scalar, T>}};
}

template <class Scalar>
constexpr void fill_table(RowKernels<Scalar>& table) {
  table = {add_rows<Scalar>,   scale_rows<Scalar>, scale_each_row<Scalar>,
           magnitudes<Scalar>, flush<Scalar>,      round_totals<Scalar>};
}
