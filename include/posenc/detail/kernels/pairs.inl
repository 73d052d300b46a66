// A pack of RoPE's pairs in two registers, whatever the layout and the element type, and the turn of one row.
//
//   half-split    [ x x x x . . . . y y y y . . . . ]      a load for each register
//   interleaved   [ x y x y x y x y . . . . . . . . ]      two loads, and they are unzipped

/// The pairs that are turned in each row. A row is given by the address of its first pair.
template <class Scalar, class T, bool Interleaved>
struct RowOfPairs {
  using P = Pack<Scalar>;

  Index count;
  Index half;  // from a half-split pair's first channel to its second

  /// (x, y) becomes (x cos - y sin, y cos + x sin), where angles_at(i) gives the angles of pair i and on. Meanwhile it
  /// fetches the row at `later`. There must be a pack of pairs at least.
  POSENC_INLINE void turn(T* row, std::intptr_t later, const auto& angles_at) const {
    // The last pack may overlap the one before it, so it is read first. What is written twice gets the same bits.
    const Index last = count - P::size;
    const Pairs last_pairs = load(row, last);
    for (Index i = 0; i < last; i += P::size) {
      fetch(later, i);
      store(turned(load(row, i), angles_at(i)), row, i);
    }
    fetch(later, last);
    store(turned(last_pairs, angles_at(last)), row, last);
  }

  /// For less than a pack of pairs. It rounds as `turn` does.
  POSENC_INLINE void turn_singly(T* row, const Scalar* cos, const Scalar* sin) const {
    for (Index i = 0; i < count; ++i) {
      T* const at = first(row, i);
      T* const partner = at + (Interleaved ? 1 : half);
      const Scalar x = convert<Scalar>(*at), y = convert<Scalar>(*partner), c = cos[i], s = sin[i];
      *at = convert<T>(multiply_add(x, c, -(y * s)));
      *partner = convert<T>(multiply_add(y, c, x * s));
    }
  }

 private:
  // Two bfloat16 fill a float's lane, and a shift and a mask part them.
  static constexpr bool pair_in_a_lane = Interleaved && std::is_same_v<T, Eigen::bfloat16>;
  static constexpr bool unzipped = Interleaved && !pair_in_a_lane;

  struct Pairs {
    P x, y;
  };

  POSENC_INLINE T* first(T* row, Index i) const { return row + (Interleaved ? 2 * i : i); }
  POSENC_INLINE T* second(T* row, Index i) const { return first(row, i) + (Interleaved ? P::size : half); }

  POSENC_INLINE Pairs load(T* row, Index i) const {
    Pairs pairs;
    if constexpr (pair_in_a_lane) {
      simd::widen_pairs(first(row, i), pairs.x.lanes, pairs.y.lanes);
    } else {
      pairs = {P::load(first(row, i)).opaque(), P::load(second(row, i)).opaque()};  // as in Phasor::load
      if constexpr (Interleaved) simd::unzip(pairs.x.lanes, pairs.y.lanes);
    }
    return pairs;
  }

  POSENC_INLINE static Pairs turned(Pairs pairs, Phasor<Scalar> by) {
    if constexpr (unzipped) by = {{simd::as_unzipped(by.cos.lanes)}, {simd::as_unzipped(by.sin.lanes)}};
    return {multiply_subtract(pairs.x, by.cos, pairs.y * by.sin), multiply_add(pairs.y, by.cos, pairs.x * by.sin)};
  }

  POSENC_INLINE void store(Pairs pairs, T* row, Index i) const {
    if constexpr (unzipped) simd::zip(pairs.x.lanes, pairs.y.lanes);
    if constexpr (std::is_same_v<T, Scalar>) {
      pairs.x.store(first(row, i));
      pairs.y.store(second(row, i));
    } else if constexpr (pair_in_a_lane) {
      simd::narrow_pairs(pairs.x.lanes, pairs.y.lanes, first(row, i));
    } else if constexpr (std::is_same_v<T, Eigen::bfloat16>) {
      simd::narrow_both(pairs.x.lanes, first(row, i), pairs.y.lanes, second(row, i));
    } else {
      simd::narrow(pairs.x.lanes, first(row, i));
      simd::narrow(pairs.y.lanes, second(row, i));
    }
  }

  // In rising order also where the pairs are half-split, as hardware reads ahead best in that order.
  POSENC_INLINE static void fetch(std::intptr_t row, Index i) {
    constexpr Index bytes = 2 * sizeof(T);
    prefetch<CacheLevel::first_level>(nullptr, row + i * bytes);
    if constexpr (P::size * bytes > alignment) prefetch<CacheLevel::first_level>(nullptr, row + i * bytes + alignment);
  }
};
