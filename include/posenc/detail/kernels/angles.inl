// cos and sin for one token after another, by the split that angle_table.hpp describes.
//
//   for each run of tokens    if it has left the last one's 32 positions:  base = cos, sin of its base, by series
//     for each token          angles = base x the table's row for its offset, a complex product for each pack

template <class Scalar>
struct Phasor {
  Pack<Scalar> cos, sin;

  /// Opaque, or g++ would load each again for its second use.
  POSENC_INLINE static Phasor load(const Scalar* from_cos, const Scalar* from_sin) {
    return {Pack<Scalar>::load(from_cos).opaque(), Pack<Scalar>::load(from_sin).opaque()};
  }
};

/// Of an angle in turns, within [-1/2, 1/2]. Taylor's series, after a half turn brings it within a quarter.
template <class Scalar>
POSENC_INLINE Phasor<Scalar> phasor_of(Pack<Scalar> turns) {
  using P = Pack<Scalar>;
  constexpr std::size_t terms = std::is_same_v<Scalar, float> ? 7 : 11;
  constexpr auto series = taylor_series<Scalar, 2 * terms>(2 * std::numbers::pi_v<long double>);
  const P halves = nearest_whole(turns + turns);
  const P x = multiply_add(halves, P::all(Scalar{-0.5}), turns), minus_square = x * x * P::all(-1);
  const P sign = multiply_add(magnitude(halves), P::all(-2), P::all(1));
  P cos = P::all(series[2 * terms - 2]), sin = P::all(series[2 * terms - 1]);
  POSENC_UNROLL
  for (std::size_t n = terms - 1; n > 0; --n) {
    cos = multiply_add(cos, minus_square, P::all(series[2 * n - 2]));
    sin = multiply_add(sin, minus_square, P::all(series[2 * n - 1]));
  }
  return {cos * sign, sin * x * sign};
}

/// Tokens that share their base, and whose offsets rise by one. It gives the angles of one after another.
template <class Scalar>
struct AngleRun {
  const Scalar *base_cos, *base_sin, *offset_cos, *offset_sin;
  Index stride;  // of the offsets' rows
  Index end;     // the first token after the run

  POSENC_INLINE Phasor<Scalar> operator()(Index column) const {
    const auto a = Phasor<Scalar>::load(base_cos + column, base_sin + column);
    const auto b = Phasor<Scalar>::load(offset_cos + column, offset_sin + column);
    return {multiply_subtract(a.cos, b.cos, a.sin * b.sin), multiply_add(a.sin, b.cos, a.cos * b.sin)};
  }

  POSENC_INLINE void advance() { offset_cos += stride, offset_sin += stride; }
};

/// Walks over tokens, and gives gain x (cos, sin) for up to `most_columns` columns of a table. It lives on the stack.
template <class Scalar>
class Angles {
  using P = Pack<Scalar>;
  using Table = AngleTable<Scalar>;

 public:
  static constexpr Index most_columns = 256;

  /// `shift` is added to every position.
  Angles(const Table& table, Span columns, Index shift = 0)
      : table_(table), first_(columns.first), count_(align_up(columns.size(), P::size)), shift_(shift) {}

  /// The run with which some tokens begin, for the columns of one axis. It is good until the next is asked for.
  POSENC_INLINE AngleRun<Scalar> run_from(const Tokens& tokens, Span some, Index axis = 0) {
    const double position = tokens.position(some.first, axis);
    const auto whole = static_cast<Index>(position);
    const double fraction = position - static_cast<double>(whole);
    const Index offset = (whole + shift_) & (Table::offsets - 1), base = whole + shift_ - offset;
    Base& held = bases_[to_size(axis)];
    if (base != held.whole || fraction != held.fraction) move_base(axis, base, fraction);
    held = {base, fraction};

    const auto follows = [&](Index n) {
      return tokens.position(some.first + n, axis) == position + static_cast<double>(n);
    };
    const Index most = fraction == 0 ? min_of(some.size(), Table::offsets - offset) : 1;
    Index length = tokens.consecutive() && follows(most - 1) ? most : 1;
    while (length < most && follows(length)) ++length;
    const Index row = offset * table_.columns + first_;
    return {base_cos_.data(),        base_sin_.data(), table_.cos.data() + row,
            table_.sin.data() + row, table_.columns,   some.first + length};
  }

  /// Writes a row of whole packs for each token.
  POSENC_NOINLINE void store(const Tokens& tokens, Span some, Scalar* cos, Scalar* sin) {
    const Index count = count_;
    for (Index axis = 0; axis < table_.axes; ++axis) {
      for (Index token = some.first, row = 0; token < some.last;) {
        for (auto run = run_from(tokens, {token, some.last}, axis); token < run.end; ++token, run.advance()) {
          for (Index i = 0; i < count; i += P::size) store_on_axis(axis, i, run(i), cos + row, sin + row, axis == 0);
          row += count;
        }
      }
    }
  }

 private:
  struct Base {
    Index whole = std::numeric_limits<Index>::lowest();
    double fraction = 0;
  };

  /// Writes the columns that belong to `axis`, or all of them.
  POSENC_INLINE void store_on_axis(Index axis, Index i, Phasor<Scalar> value, Scalar* cos, Scalar* sin,
                                   bool all) const {
    if (!all) {
      const P own = P::load(table_.axis.data() + first_ + i), wanted = P::all(static_cast<Scalar>(axis));
      value = {if_equal(own, wanted, value.cos, P::load(cos + i)), if_equal(own, wanted, value.sin, P::load(sin + i))};
    }
    value.cos.store(cos + i);
    value.sin.store(sin + i);
  }

  POSENC_NOINLINE void move_base(Index axis, Index base, double fraction) {
    alignas(alignment) std::array<Scalar, most_columns> turns;
    const std::uint64_t* steps = table_.turns.data() + first_;
    const auto phase = [&](Index i) { return steps[i] * static_cast<std::uint64_t>(base); };
    if (fraction == 0) {
      for (Index first = 0; first < count_; first += P::size) {  // -O2 vectorises only a loop of known length
        for (Index i = 0; i < P::size; ++i)
          turns[to_size(first + i)] = Table::template to_fraction<Scalar>(phase(first + i));
      }
    } else {
      const double* frequencies = table_.frequencies.data() + first_;
      for (Index i = 0; i < count_; ++i) {
        const double sum =
            Table::template to_fraction<double>(phase(i)) + fraction / (2 * std::numbers::pi) * frequencies[i];
        turns[to_size(i)] = static_cast<Scalar>(sum - std::nearbyint(sum));
      }
    }
    const bool first_write = axis == 0 && bases_[0].whole == Base{}.whole;
    const P gain = P::all(table_.gain);
    for (Index i = 0; i < count_; i += P::size) {
      const Phasor<Scalar> unit = phasor_of(P::load(turns.data() + i));
      store_on_axis(axis, i, {unit.cos * gain, unit.sin * gain}, base_cos_.data(), base_sin_.data(),
                    first_write || table_.axes == 1);
    }
  }

  const Table& table_;
  Index first_, count_, shift_;
  std::array<Base, max_axes> bases_{};
  alignas(alignment) std::array<Scalar, most_columns> base_cos_, base_sin_;
};

/// x, [rows, tokens, d_model], gains the cosine of each channel where `is_cosine` is 1, and else the sine. All channels
/// follow one `axis` of the positions.
template <class Scalar>
void add_sinusoids(const AngleTable<Scalar>& table, const Scalar* is_cosine, Index shift, const View<Scalar, 3>& x,
                   const Tokens& tokens, Index axis) {
  using P = Pack<Scalar>;
  constexpr Index most = Angles<Scalar>::most_columns;
  alignas(alignment) std::array<Scalar, most> wave;
  for (Index piece = 0; piece < divide_up(x.extent(2), most) && x.extent(0) > 0; ++piece) {
    const Span channels = Span{0, x.extent(2)}.piece(piece, most);
    Angles<Scalar> angles(table, channels, shift);
    for (Index token = 0; token < x.extent(1); ++token) {
      const AngleRun<Scalar> angles_at = angles.run_from(tokens, {token, token + 1}, axis);
      for (Index i = 0; i < channels.size(); i += P::size) {
        const Phasor<Scalar> angle = angles_at(i);
        if_equal(P::load(is_cosine + channels.first + i), P::all(1), angle.cos, angle.sin).store(wave.data() + i);
      }
      add_rows<Scalar>({wave.data(), x.extent(0), channels.size(), 0}, &x(0, token, channels.first), x.stride(0));
    }
  }
}

template <class Scalar>
constexpr void fill_table(SinusoidKernel<Scalar>& table) {
  table.add = add_sinusoids<Scalar>;
}
