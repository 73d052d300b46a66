// The one rotation that serves every kind of RoPE: (x, y) becomes (x cos - y sin, y cos + x sin). It never allocates.
//
//   for up to 256 columns of angles, and each block of tokens      their angles, on the stack
//     for 4 heads at a time, each token, each pack of columns      one load of the angles turns all 4 heads
//
// A single head, and a tensor beyond the cache whose heads lie together, each have another order of these loops.
//
// The half-split layout has a column of angles for each pair. The interleaved layout has one for each channel, with
// frequencies -f, f, so that the same step, x cos + neighbour sin, is right for both channels of a pair.

/// Turns some columns of x, [heads, tokens, rotary_dim]. The work is bound by memory, so its order follows the layout,
/// and it keeps four streams going, which get about a third more from memory than one.
template <class Scalar>
class Rotation {
  using P = Pack<Scalar>;

 public:
  static void run(const AngleTable<Scalar>& table, bool interleaved, const View<Scalar, 3>& x, const Tokens& tokens) {
    const Span columns{0, interleaved ? x.extent(2) : x.extent(2) / 2};
    const bool heads_together = std::abs(x.stride(0)) < std::abs(x.stride(1));
    const bool beyond_cache = x.extent(0) * x.extent(1) * x.extent(2) * Index{sizeof(Scalar)} > cached_bytes;
    for (Index piece = 0; piece < divide_up(columns.size(), most_columns); ++piece) {
      const Span some = columns.piece(piece, most_columns);
      const Index packed = P::size > 1 ? align_down(some.size(), P::size) : 0;
      const Rotation rotation{table, x, tokens, some, packed, interleaved ? 0 : columns.size()};
      if (x.extent(0) == 1 && table.axes == 1 && packed == some.size()) {
        rotation.turn_one_head();
      } else if (heads_together && beyond_cache) {
        rotation.turn_across_tokens();
      } else {
        rotation.turn_across_heads(heads_together);
      }
    }
  }

  const AngleTable<Scalar>& table;
  View<Scalar, 3> x;
  const Tokens& tokens;
  Span columns;
  Index packed;  // how many of them whole packs cover
  Index half;    // from a pair's first channel to its second; 0 if they are interleaved

 private:
  static constexpr Index most_columns = Angles<Scalar>::most_columns;
  static constexpr Index streams = 4, room = 2048;
  static constexpr Index cached_bytes = 12 << 20;  // a guess at one core's share of the last cache

  Scalar* row(Index head, Index token) const { return &x(head, token, columns.first); }

  // With no other head to share them, angles go from registers straight into the rotation.
  void turn_one_head() const {
    const Index ahead = 8 * x.stride(1), count = packed, partner = half;
    Angles<Scalar> angles(table, columns);
    for (Index token = 0; token < x.extent(1); ++token) {
      angles.seek(tokens, token);
      const auto angles_at = angles.one_axis();
      Scalar* const first = row(0, token);
      for (Index i = 0; partner == 0 && i < count; i += P::size) {  // -O2 would test the layout at every pack
        prefetch(first, (ahead + i) * Index{sizeof(Scalar)});
        turn_pack(first + i, 0, angles_at(i));
      }
      for (Index i = 0; partner != 0 && i < count; i += P::size) {
        prefetch(first, (ahead + 2 * i) * Index{sizeof(Scalar)});
        turn_pack(first + i, partner, angles_at(i));
      }
    }
  }

  // The streams are heads. Unless a token's heads lie together, a block of tokens goes at a time.
  void turn_across_heads(bool heads_together) const {
    alignas(alignment) std::array<Scalar, room> cos, sin;
    Angles<Scalar> angles(table, columns);
    const Index stride = align_up(columns.size(), P::size), block = heads_together ? 1 : room / stride;
    const Index apart = x.extent(0) / streams;
    for (Index first = 0; first < x.extent(1); first += block) {
      const Index count = min_of(block, x.extent(1) - first);
      for (Index t = 0; t < count; ++t)
        angles.store(tokens, first + t, cos.data() + t * stride, sin.data() + t * stride);
      turn_rows<streams>({0, apart}, {first, first + count}, 1, apart * x.stride(0), cos.data(), sin.data());
      turn_rows<1>({apart * streams, x.extent(0)}, {first, first + count}, 1, 0, cos.data(), sin.data());
    }
  }

  // The streams are quarters of the sequence. A token's heads are too short a run for the hardware to read ahead in.
  void turn_across_tokens() const {
    alignas(alignment) std::array<Scalar, room> cos, sin;
    Angles<Scalar> angles[streams] = {{table, columns}, {table, columns}, {table, columns}, {table, columns}};
    const Index stride = align_up(columns.size(), P::size), apart = divide_up(x.extent(1), streams);
    for (Index first = 0; first < apart; ++first) {
      for (Index s = 0; first + s * apart < x.extent(1); ++s) {
        angles[s].store(tokens, first + s * apart, cos.data() + s * stride, sin.data() + s * stride);
      }
      turn_rows<1>({0, x.extent(0)}, {first, x.extent(1)}, apart, 0, cos.data(), sin.data());
    }
  }

  /// Every `step`th of some tokens, whose angles are given, in some heads and in those `apart` elements on from each.
  template <Index Heads>
  POSENC_NOINLINE void turn_rows(Span heads, Span some, Index step, Index apart, const Scalar* all_cos,
                                 const Scalar* all_sin) const {
    const Index count = packed, partner = half, width = columns.size(), stride = align_up(width, P::size);
    for (Index head = heads.first; head < heads.last; ++head) {
      const Scalar *cos = all_cos, *sin = all_sin;
      for (Index token = some.first; token < some.last; token += step, cos += stride, sin += stride) {
        Scalar* const first = row(head, token);
        if (count < width) [[unlikely]] {
          for (Index h = 0; h < Heads; ++h) turn_ragged(first + h * apart, cos, sin);
          continue;
        }
        for (Index i = 0; i < count; i += P::size) {
          const Phasor<Scalar> angle{P::load(cos + i), P::load(sin + i)};
          POSENC_UNROLL
          for (Index h = 0; h < Heads; ++h) turn_pack(first + h * apart + i, partner, angle);
        }
      }
    }
  }

  POSENC_INLINE static void turn_pack(Scalar* at, Index partner, const Phasor<Scalar>& angle) {
    store_turned(P::load(at), P::load(at + partner), at, partner, angle);
  }

  POSENC_INLINE static void store_turned(P a, P b, Scalar* at, Index partner, const Phasor<Scalar>& angle) {
    if (partner != 0) {
      multiply_subtract(a, angle.cos, b * angle.sin).store(at);
      multiply_add(b, angle.cos, a * angle.sin).store(at + partner);
    } else if constexpr (P::size > 1) {
      multiply_add(a, angle.cos, a.swap_neighbours() * angle.sin).store(at);
    }
  }

  // The last pack overlaps the one before it, so it is read first. What is written twice gets the same bits.
  POSENC_NOINLINE void turn_ragged(Scalar* first, const Scalar* cos, const Scalar* sin) const {
    if (packed == 0) return turn_singly(first, cos, sin);
    const Index count = packed, partner = half, last = columns.size() - P::size;
    const P a = P::load(first + last), b = P::load(first + last + partner);
    for (Index i = 0; i < count; i += P::size) turn_pack(first + i, partner, {P::load(cos + i), P::load(sin + i)});
    store_turned(a, b, first + last, partner, {P::load(cos + last), P::load(sin + last)});
  }

  void turn_singly(Scalar* first, const Scalar* cos, const Scalar* sin) const {
    const Index partner = half == 0 ? 1 : half;
    for (Index i = 0; i < columns.size(); i += half == 0 ? 2 : 1) {
      const Scalar a = first[i], b = first[i + partner], c = cos[i], s = sin[half == 0 ? i + 1 : i];
      first[i] = multiply_add(a, c, -(b * s));
      first[i + partner] = multiply_add(b, c, a * s);
    }
  }
};

template <class Scalar>
constexpr void fill_table(RotationKernel<Scalar>& table) {
  table.rotate = Rotation<Scalar>::run;
}
