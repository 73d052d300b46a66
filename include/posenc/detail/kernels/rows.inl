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

/// As a loop of known length, it is vectorised at -O2.
template <Index Count>
POSENC_INLINE void store_bfloat16(const float* from, void* to) {
  std::uint16_t halves[Count];
  for (Index i = 0; i < Count; ++i) halves[i] = bfloat16_bits(from[i]);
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

enum class Scaled { no, alike, by_column };

/// to[i][r] = from[r][i] x a factor. It returns a sum in which every result occurs, as the last blocks overlap others.
template <Scaled Kind, class Scalar>
POSENC_INLINE Scalar transpose_with(const Matrix<const Scalar>& matrix, const Scalar* factors, Scalar* to,
                                    Index stride) {
  using P = Pack<Scalar>;
  constexpr Index width = simd::transposed_columns<Scalar>;
  constexpr Index step = Kind == Scaled::by_column ? 1 : 0;
  const Matrix<const Scalar> from = matrix;
  if (from.rows < P::size || from.columns < width) {
    Scalar sum = 0;
    for (Index r = 0; r < from.rows; ++r) {
      for (Index i = 0; i < from.columns; ++i)
        sum += to[i * stride + r] = Kind == Scaled::no ? from[r][i] : from[r][i] * factors[i * step];
    }
    return sum;
  }
  P sums = P::all(0);
  for (Index row = 0; row < from.rows; row += P::size) {
    for (Index column = 0; column < from.columns; column += width) {
      const Index r = min_of(row, from.rows - P::size), first = min_of(column, from.columns - width);
      Scalar turned[width * P::size];
      simd::transpose(from[r] + first, from.stride, turned, P::size);
      P own = P::all(0);
      POSENC_UNROLL
      for (Index i = 0; i < width; ++i) {
        P x = P::load(turned + i * P::size);
        if constexpr (Kind != Scaled::no) x = x * P::all(factors[(first + i) * step]);
        x.store(to + (first + i) * stride + r);
        own = i == 0 ? x : own + x;
      }
      sums = sums + own;
    }
  }
  return sums.sum();
}

template <class Scalar>
void transpose(const Matrix<const Scalar>& from, Scalar* to, Index to_stride) {
  transpose_with<Scaled::no, Scalar>(from, nullptr, to, to_stride);
}

template <class Scalar, class T>
constexpr void fill_table(ConversionKernels<Scalar, T>& table) {
  table = {{load_rows<Scalar, T>, store_rows<Scalar, T>}};
}

template <class Scalar>
constexpr void fill_table(RowKernels<Scalar>& table) {
  table = {add_rows<Scalar>, scale_rows<Scalar>,   scale_each_row<Scalar>, magnitudes<Scalar>,
           flush<Scalar>,    round_totals<Scalar>, add_gathered<Scalar>};
}
