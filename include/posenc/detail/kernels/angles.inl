// cos and sin for one token after another, by the split that angle_table.hpp describes.
//
//   for each token    if it has left the last one's 32 positions:  base = cos, sin of its base position, by series
//                     angles = base x the table's row for its offset, one complex product for each pack of columns

template <class Scalar>
struct Phasor {
  Pack<Scalar> cos, sin;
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

  POSENC_INLINE void seek(const Tokens& tokens, Index token) {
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

  /// Writes a token's angles, in whole packs.
  POSENC_NOINLINE void store(const Tokens& tokens, Index token, Scalar* cos, Scalar* sin) {
    seek(tokens, token);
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
    return {multiply_subtract(cos, offset.cos, sin * offset.sin), multiply_add(sin, offset.cos, cos * offset.sin)};
  }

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

/// x, [rows, tokens, d_model], gains the cosine of each channel where `is_cosine` is 1, and else the sine.
template <class Scalar>
void add_sinusoids(const AngleTable<Scalar>& table, const Scalar* is_cosine, Index shift, const View<Scalar, 3>& x,
                   const Tokens& tokens) {
  using P = Pack<Scalar>;
  constexpr Index most = Angles<Scalar>::most_columns;
  alignas(alignment) std::array<Scalar, most> wave;
  for (Index piece = 0; piece < divide_up(x.extent(2), most) && x.extent(0) > 0; ++piece) {
    const Span channels = Span{0, x.extent(2)}.piece(piece, most);
    Angles<Scalar> angles(table, channels, shift);
    for (Index token = 0; token < x.extent(1); ++token) {
      angles.seek(tokens, token);
      const auto angles_at = angles.one_axis();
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
