// What lies between attention's two products, for up to six queries over one tile of keys. Lanes run along the keys, so
// masks and biases are read as they lie, and decoding shares these loops with the backward pass.
//
//   a row of scores   [ hidden | the columns that its query may see | hidden ]     in whole packs
//
//   finish_scores      softcap, + the encoding's bias, + the options' bias, mask, and the row's maximum
//   exponentiate       e^(score - running maximum), and the row's sum
//   softmax_backward   p = e^(score - log_sum_exp),  d_score = p x (d_out . v - d_out . out)

template <class Scalar>
POSENC_NOINLINE void hide_the_rest(Scalar* scores, Span columns, Span packs) {
  using P = Pack<Scalar>;
  for (const Span some : std::array<Span, 2>{{{packs.first, columns.first}, {columns.last, packs.last}}}) {
    Index i = some.first;
    for (; i + P::size <= some.last; i += P::size) P::all(hidden<Scalar>).store(scores + i);
    for (; i < some.last; ++i) scores[i] = hidden<Scalar>;
  }
}

/// The softcap's derivative is 1 - tanh^2.
template <class Scalar>
void apply_softcap(Scalar softcap, Span packs, Scalar* scores, Scalar* derivatives) {
  using P = Pack<Scalar>;
  for (Index i = packs.first; i < packs.last; i += P::size) {
    const P tanh = hyperbolic_tangent(P::load(scores + i) * P::all(1 / softcap));
    (tanh * P::all(softcap)).store(scores + i);
    if (derivatives != nullptr) multiply_add(tanh, P::all(0) - tanh, P::all(1)).store(derivatives + i);
  }
}

template <class Scalar>
void add_given_bias(const float* bias, bool varies, Span columns, Scalar* scores) {
  using P = Pack<Scalar>;
  const P least_visible = P::all(-0x1.fffffcp127F);  // the float after lowest()
  Index i = columns.first;
  for (; i + P::size <= columns.last; i += P::size) {
    const P added = varies ? P::load(bias + i) : P::all(*bias);
    if_less(added, least_visible, P::all(hidden<Scalar>), P::load(scores + i) + added).store(scores + i);
  }
  for (; i < columns.last; ++i) {
    const float added = bias[varies ? i : 0];
    scores[i] = is_lowest_or_less(added) ? hidden<Scalar> : scores[i] + added;
  }
}

/// On the bits, so that a ragged mask costs no mispredicted branch. As a loop of known length, it is vectorised at -O2.
template <Index Count, class Scalar>
POSENC_INLINE void apply_mask(const bool* visible, Scalar* scores) {
  using Bits = BitsOf<Scalar>;
  unsigned char bytes[Count];
  std::memcpy(bytes, visible, Count);
  for (Index i = 0; i < Count; ++i) {
    const Bits hide = Bits{bytes[i]} - 1;
    scores[i] =
        std::bit_cast<Scalar>((std::bit_cast<Bits>(scores[i]) & ~hide) | (std::bit_cast<Bits>(hidden<Scalar>) & hide));
  }
}

template <class Scalar>
void add_given(const ScoreRow<Scalar>& row, Scalar* scores) {
  const Span columns = row.columns;
  if (row.given_bias != nullptr) add_given_bias(row.given_bias, row.given_bias_varies, columns, scores);
  if (row.mask == nullptr || std::memchr(row.mask + columns.first, 0, to_size(columns.size())) == nullptr) return;
  Index i = columns.first;
  for (; i + 64 <= columns.last; i += 64) apply_mask<64>(row.mask + i, scores + i);
  for (; i < columns.last; ++i) apply_mask<1>(row.mask + i, scores + i);
}

template <class Scalar>
void finish_scores(ScorePanel<Scalar>& panel) {
  const Span packs = panel.columns.aligned(Pack<Scalar>::size);
  for (Index r = 0; r < panel.scores.rows; ++r) {
    ScoreRow<Scalar>& row = panel.rows[to_size(r)];
    Scalar* const scores = panel.scores[r];
    const Span columns = row.columns.empty() ? Span{packs.last, packs.last} : row.columns;
    const bool ragged = columns.size() < packs.size();
    if (ragged) hide_the_rest(scores, columns, packs);
    if (panel.softcap > 0) {
      apply_softcap(panel.softcap, packs, scores,
                    panel.derivatives == nullptr ? nullptr : panel.derivatives + r * panel.scores.stride);
      if (ragged) hide_the_rest(scores, columns, packs);
    }
    if (row.bias != nullptr) {
      row.max = row_maximum(scores + columns.first, columns.size(), row.bias);
      if (row.given_bias == nullptr && row.mask == nullptr && !panel.nan_safe) continue;
      for (Index i = 0; panel.nan_safe && i < columns.size(); ++i) {
        if (is_lowest_or_less(row.bias[i])) scores[columns.first + i] = hidden<Scalar>;
      }
    }
    add_given(row, scores);
    row.max = maximum(scores + packs.first, packs.size());
  }
}

/// Calls use(i, e^power(i)) for packs that start `stride` apart, four in step while they last.
template <class Scalar, Index Count = 4, class Power, class Use>
POSENC_INLINE void for_each_exponential(Span packs, Index stride, const Power& power, const Use& use) {
  for (; packs.first + Count * stride <= packs.last; packs.first += Count * stride) {
    Pack<Scalar> x[Count];
    POSENC_UNROLL
    for (Index p = 0; p < Count; ++p) x[p] = power(packs.first + p * stride);
    exponentials(x);
    POSENC_UNROLL
    for (Index p = 0; p < Count; ++p) use(packs.first + p * stride, x[p]);
  }
  if constexpr (Count > 1) for_each_exponential<Scalar, 1>(packs, stride, power, use);
}

template <class Scalar>
void exponentiate(ScorePanel<Scalar>& panel) {
  using P = Pack<Scalar>;
  for (Index r = 0; r < panel.scores.rows; ++r) {
    Scalar* const scores = panel.scores[r];
    const P max = P::all(panel.rows[to_size(r)].max);
    P sum = P::all(0);
    for_each_exponential<Scalar>(
        panel.columns.aligned(P::size), P::size, [&](Index i) { return P::load(scores + i) - max; },
        [&](Index i, const P& weight) {
          weight.store(scores + i);
          sum = sum + weight;
        });
    panel.rows[to_size(r)].sum = sum.sum();
  }
}

/// weight x value, but 0 for a weight of 0 even where the value is NaN, as a hidden key's may be.
template <class P>
POSENC_INLINE P weighted(P weight, P value) {
  return if_equal(weight, P::all(0), weight, weight * value);
}

template <class Scalar>
void softmax_backward(const ScorePanel<Scalar>& panel, const SoftmaxRow<Scalar>* rows, Scalar* all_d_scores) {
  using P = Pack<Scalar>;
  for (Index r = 0; r < panel.scores.rows; ++r) {
    Scalar *const scores = panel.scores[r], *const d_scores = all_d_scores + r * panel.scores.stride;
    const P log_sum = P::all(rows[r].log_sum), rest = P::all(rows[r].log_sum_rest), delta = P::all(rows[r].delta);
    for_each_exponential<Scalar>(
        panel.columns.aligned(P::size), P::size,
        [&](Index i) { return (P::load(scores + i) - log_sum).opaque() - rest; },
        [&](Index i, const P& weight) {
          weight.store(scores + i);
          weighted(weight, P::load(d_scores + i) - delta).store(d_scores + i);
        });
  }
}

template <class Scalar>
void softcap_backward(const ScorePanel<Scalar>& panel, Scalar* d_scores) {
  using P = Pack<Scalar>;
  for (Index r = 0; r < panel.scores.rows; ++r) {
    const Span packs = panel.columns.aligned(P::size).shifted(r * panel.scores.stride);
    for (Index i = packs.first; i < packs.last; i += P::size) {
      weighted(P::load(d_scores + i), P::load(panel.derivatives + i)).store(d_scores + i);
    }
  }
}

template <class Scalar>
constexpr void fill_table(TileKernels<Scalar>& table) {
  table = {Pack<Scalar>::size, panel_columns<Scalar>, transpose<Scalar>,     to_panels<Scalar>,   squared_norms<Scalar>,
           maximum<Scalar>,    add_given<Scalar>,     finish_scores<Scalar>, exponentiate<Scalar>};
}

template <class Scalar>
constexpr void fill_table(GradientKernels<Scalar>& table) {
  table = {add_rows<double, Scalar>, dot_rows<Scalar>, softmax_backward<Scalar>, softcap_backward<Scalar>};
}
