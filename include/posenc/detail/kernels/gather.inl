// to[r][i] += table[of_rows[r] + of_columns[i]], without a gather instruction, which is slow or missing.
//
// In a pack of columns the offsets mostly rise by one, or stay level, with a jump or two. Each such run is then one
// load or broadcast for each row, of which the run's lanes are kept:
//
//   of_columns   20 21 22 23 47 48 49 50        table + 20:  x x x x . . . .        table + 43:  . . . . x x x x

template <bool Level, class Scalar>
POSENC_INLINE void add_run(const Scalar* table, const Index* of_rows, const Scalar* in_run, const Matrix<Scalar>& to) {
  using P = Pack<Scalar>;
  const P lanes = P::load(in_run);
  for (Index r = 0; r < to.rows; ++r) {
    const P old = P::load(to[r]), terms = Level ? P::all(table[of_rows[r]]) : P::load(table + of_rows[r]);
    if_less(P::all(0), lanes, old + terms, old).store(to[r]);
  }
}

template <class Scalar>
void add_gathered(const Scalar* table, const Index* of_rows, const Index* of_columns, const Matrix<Scalar>& matrix) {
  constexpr Index size = Pack<Scalar>::size, least_rows = 4;  // that repay the search for runs
  const Matrix<Scalar> to = matrix;
  Index first = 0;
  for (; size > 1 && to.rows >= least_rows && first + size <= to.columns; first += size) {
    const Index* const offsets = of_columns + first;
    const Matrix<Scalar> pack{to.data + first, to.rows, size, to.stride};
    for (Span run; run.last < size;) {
      run = {run.last, run.last + 1};
      const bool level = run.last == size || offsets[run.last] == offsets[run.first];
      while (run.last < size && offsets[run.last] == offsets[run.last - 1] + (level ? 0 : 1)) ++run.last;
      Scalar in_run[size] = {};
      for (Index i = run.first; i < run.last; ++i) in_run[i] = 1;
      if (level) {
        add_run<true>(table + offsets[run.first], of_rows, in_run, pack);
      } else {
        add_run<false>(table + offsets[run.first] - run.first, of_rows, in_run, pack);
      }
    }
  }
  for (Index r = 0; first < to.columns && r < to.rows; ++r) {
    for (Index i = first; i < to.columns; ++i) to[r][i] += table[of_rows[r] + of_columns[i]];
  }
}
