// Attention for a panel of queries, which run along the lanes: a few packs of them, each query a column.
//
//   scores [keys x queries]       =  k [keys x head_dim]  q [head_dim x queries]
//   out    [value_dim x queries] +=  v^T [value_dim x keys]  weights [keys x queries]
//
// Both products broadcast the elements of k and v, so those are read as they lie, and any head size fills the lanes.
// The other factor is narrow and stays in the first-level cache. The softmax never works across lanes.

inline constexpr Index most_packs = simd::registers > 16 ? 4 : 3;

/// A strip of 8 x 3 accumulators leaves eight of 32 registers for operands, and one of 4 x 3 leaves four of 16. Four
/// packs take five keys, as six would overlap more at the end of a tile. Their values have strips of their own.
template <Index Packs>
inline constexpr Index strip_rows = Packs == 1   ? 8
                                    : Packs == 4 ? 5
                                                 : simd::registers / 4;

template <class Scalar>
void to_columns(const Matrix<const Scalar>& q, Scalar scale, Scalar* to, Index stride) {
  transpose_with<Scaled::alike>(q, &scale, to, stride);
}

/// It divides in double, as a row does: -Ofast would only estimate a quotient of packs of floats.
template <class Scalar>
bool to_rows(const Matrix<const Scalar>& out, const Scalar* sums, Scalar* to, Index stride) {
  using P = Pack<double>;
  const Index count = align_up(out.columns, Pack<Scalar>::size);
  double exact[most_panel_columns];
  for (Index i = 0; i < count; i += P::size) {
    const P sum = P::load(sums + i), one = P::all(1);
    (one / if_equal(sum, P::all(0), one, sum)).store(exact + i);
  }
  Scalar inverses[most_panel_columns];
  round_totals(exact, count, inverses);
  return is_finite(transpose_with<Scaled::by_column>(out, inverses, to, stride));
}

/// What a strip multiplies. In `pairs`, each element holds the bits of two bfloat16.
enum class Factors { keys, pairs, values };

/// A strip of A B, whose every sum runs through the depth in order, as in `multiply`. a(row, step) is an element of A.
/// It looks ahead after each `run` of steps.
template <Factors Kind, Index Rows, Index Packs, class Scalar, class A>
POSENC_INLINE void multiply_strip(const A& a, const Scalar* b, Index depth, ReadAhead& ahead, Index run,
                                  Pack<Scalar>* sums) {
  using P = Pack<Scalar>;
  const auto add_step = [&](Index step) {
    P packs[Packs];
    POSENC_UNROLL
    for (Index j = 0; j < Packs; ++j) packs[j] = P::load(b + (step * Packs + j) * P::size);
    POSENC_UNROLL
    for (Index i = 0; i < Rows * Packs; ++i) {
      if constexpr (Kind == Factors::pairs) {
        sums[i] = {simd::multiply_add_pairs(P::all(a(i / Packs, step)).lanes, packs[i % Packs].lanes, sums[i].lanes)};
      } else {
        sums[i] = multiply_add(P::all(a(i / Packs, step)), packs[i % Packs], sums[i]);
      }
    }
  };
  // Each step takes a new line of v, and the processor fetches further ahead for a longer loop. That needs registers.
  constexpr bool by_twos = Kind == Factors::values && simd::registers > 16;
  POSENC_UNROLL
  for (Index i = 0; i < Rows * Packs; ++i) sums[i] = P::all(0);
  for (Index step = 0; step < depth;) {
    const Index last = min_of(depth, step + run);
    if (ahead.active()) ahead.keep_up_with<CacheLevel::second_level>(Rows * Packs * P::size * (last - step));
    if constexpr (by_twos) {
      for (; step + 2 <= last; step += 2) add_step(step), add_step(step + 1);
    }
    for (; step < last; ++step) add_step(step);
  }
}

/// The last strip overlaps the one before it or, with too few keys for that, repeats the last key.
template <Factors Kind, Index Packs, class Scalar>
void score_columns(const Matrix<const Scalar>& keys, const Scalar* q, [[maybe_unused]] Scalar scale, Scalar* scores,
                   Scalar* maxima, ReadAhead& ahead) {
  using P = Pack<Scalar>;
  constexpr Index rows = strip_rows<Packs>;
  const Matrix<const Scalar> k = keys;  // a copy, which no store can change
  const Index run = ahead.steps_between(rows * Packs * P::size);
  Index offsets[rows];
  POSENC_UNROLL
  for (Index r = 0; r < rows; ++r) offsets[r] = min_of(r, k.rows - 1) * k.stride;
  POSENC_UNROLL
  for (Index j = 0; j < Packs; ++j) P::all(hidden<Scalar>).store(maxima + j * P::size);
  for (Index key = 0; key < k.rows; key += rows) {
    const Index first = min_of(key, max_of<Index>(k.rows - rows, 0));
    const auto element = [&](Index r, Index step) { return (k[first] + step)[offsets[r]]; };
    P sums[rows * Packs];
    multiply_strip<Kind, rows, Packs>(element, q, k.columns, ahead, run, sums);
    Scalar* const to = scores + first * Packs * P::size;
    POSENC_UNROLL
    for (Index i = 0; i < rows * Packs; ++i) {
      if constexpr (Kind == Factors::pairs) sums[i] = sums[i] * P::all(scale);
      sums[i].store(to + i * P::size);
      sums[i] = larger(sums[i], i < Packs ? P::load(maxima + i * P::size) : sums[i - Packs]);
      if (i >= (rows - 1) * Packs) sums[i].store(maxima + i % Packs * P::size);
    }
  }
}

/// Four packs go by strips of six channels, which walk down v less often, and end with strips of four.
template <class Scalar, Index Packs, Index Rows = Packs == 4 ? 6 : strip_rows<Packs>>
void add_column_values(const Matrix<const Scalar>& values, const Scalar* weights, const Scalar* beta, Scalar* out,
                       ReadAhead& ahead) {
  using P = Pack<Scalar>;
  Matrix<const Scalar> v = values;
  const Index run = ahead.steps_between(Rows * Packs * P::size);
  for (; v.columns >= Rows && (Rows != 6 || v.columns != 8); v.columns -= Rows, v.data += Rows) {
    const auto element = [&](Index r, Index key) { return v[key][r]; };
    P sums[Rows * Packs];
    multiply_strip<Factors::values, Rows, Packs>(element, weights, v.rows, ahead, run, sums);
    if (beta != nullptr) {
      POSENC_UNROLL
      for (Index i = 0; i < Rows * Packs; ++i)
        sums[i] = multiply_add(P::load(out + i * P::size), P::load(beta + i % Packs * P::size), sums[i]);
    }
    POSENC_UNROLL
    for (Index i = 0; i < Rows * Packs; ++i, out += P::size) sums[i].store(out);
  }
  if constexpr (Rows > 1) {
    if (v.columns > 0) add_column_values<Scalar, Packs, Rows == 6 ? 4 : 1>(v, weights, beta, out, ahead);
  }
}

// The rest take one pack of columns, with a row for each key.

template <class Scalar>
void cap_columns(const Matrix<Scalar>& scores, Scalar softcap) {
  for (Index key = 0; key < scores.rows; ++key)
    apply_softcap<Scalar>(softcap, {0, Pack<Scalar>::size}, scores[key], nullptr);
}

template <class Scalar>
void add_to_columns(const Matrix<Scalar>& matrix, const Scalar* bias, Index stride) {
  using P = Pack<Scalar>;
  const Matrix<Scalar> scores = matrix;  // a copy, which no store can change
  const P least_visible = P::all(std::bit_cast<Scalar>(std::bit_cast<BitsOf<Scalar>>(hidden<Scalar>) - 1));
  for (Index key = 0; key < scores.rows; ++key) {
    const P added = P::load(bias + key * stride);
    if_less(added, least_visible, P::all(hidden<Scalar>), P::load(scores[key]) + added).store(scores[key]);
  }
}

template <class Scalar>
void hide_in_columns(const Matrix<Scalar>& matrix, Span keys, const Scalar* first, const Scalar* last) {
  using P = Pack<Scalar>;
  const Matrix<Scalar> scores = matrix;
  const P firsts = P::load(first), lasts = P::load(last), hide = P::all(hidden<Scalar>);
  P index = P::all(static_cast<Scalar>(keys.first));
  for (Index key = keys.first; key < keys.last; ++key, index = index + P::all(1))
    if_less(index, firsts, hide, if_less(index, lasts, P::load(scores[key]), hide)).store(scores[key]);
}

template <class Scalar>
void column_maxima(const Matrix<Scalar>& scores, Scalar* to) {
  using P = Pack<Scalar>;
  const auto at = [&](Index key) { return P::load(scores[key]); };
  P maxima = P::all(hidden<Scalar>);
  Index key = 0;
  for (; key + 8 <= scores.rows; key += 8) {  // as a tree, which hides the latency
    const P a = larger(larger(at(key), at(key + 1)), larger(at(key + 2), at(key + 3)));
    const P b = larger(larger(at(key + 4), at(key + 5)), larger(at(key + 6), at(key + 7)));
    maxima = larger(maxima, larger(a, b));
  }
  for (; key < scores.rows; ++key) maxima = larger(maxima, at(key));
  maxima.store(to);
}

/// A running maximum moves only by more than 1. Else, in a slow rise, beta would round the same way at every tile.
template <class Scalar>
void exponentiate_columns(const Matrix<Scalar>& matrix, const Scalar* tile_max, Scalar* running_max,
                          Scalar* running_sum, Scalar* beta) {
  using P = Pack<Scalar>;
  const Matrix<Scalar> scores = matrix;
  const P before = P::load(running_max), highest = P::load(tile_max);
  const P max = if_less(before + P::all(1), highest, highest, before);
  P shrink[] = {before - max};
  P a = P::all(0), b = a, c = a, d = a;  // four sums take turns, so that each stays short
  exponentials(shrink);
  for_each_exponential<Scalar>(
      {0, scores.rows * scores.stride}, scores.stride, [&](Index i) { return P::load(scores.data + i) - max; },
      [&](Index i, const P& weight) {
        weight.store(scores.data + i);
        const P sum = a + weight;
        a = b, b = c, c = d, d = sum;
      });
  multiply_add(P::load(running_sum), shrink[0], (a + b) + (c + d)).store(running_sum);
  max.store(running_max);
  shrink[0].store(beta);
}

template <Index Packs, class Scalar>
constexpr void fill_products(ColumnKernels<Scalar>& table) {
  auto& own = table.products[Packs - 1];
  own = {score_columns<Factors::keys, Packs>, add_column_values<Scalar, Packs>};
  if constexpr (std::is_same_v<Scalar, float> &&
                requires(Pack<Scalar> x) { simd::multiply_add_pairs(x.lanes, x.lanes, x.lanes); }) {
    own.score_pairs = score_columns<Factors::pairs, Packs>;
    table.pairs_are_quick = has_quick_bfloat16_products;
  }
  if constexpr (Packs > 1) fill_products<Packs - 1>(table);
}

template <class Scalar>
constexpr void fill_table(ColumnKernels<Scalar>& table) {
  static_assert(most_packs * Pack<Scalar>::size <= most_panel_columns);
  table = {
      most_packs * Pack<Scalar>::size, to_columns<Scalar>,      to_rows<Scalar>,       cap_columns<Scalar>,
      add_to_columns<Scalar>,          hide_in_columns<Scalar>, column_maxima<Scalar>, exponentiate_columns<Scalar>};
  fill_products<most_packs>(table);
}
