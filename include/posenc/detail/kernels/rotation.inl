// The one rotation that serves every kind of RoPE. It never allocates.
//
//   for up to 256 pairs, and each block of tokens        their angles, on the stack
//     for each group of heads, each token, each head     turn a row, and fetch one that comes some KB later
//
// The work is bound by memory, so rows go in the order in which they lie: a group is all the heads where a token's lie
// together, and else 4. Only the fetching hops between 4 streams, which get about a fifth more from memory than one.

/// Turns some pairs in every row of x, [1, heads, tokens, head_dim].
template <class Scalar, class T, bool Interleaved>
class Turner {
  using P = Pack<Scalar>;
  using Row = RowOfPairs<Scalar, T, Interleaved>;

 public:
  static void run(const Rotation<Scalar>& rotation, const Region& x, const Tokens& tokens) {
    constexpr Index most = Angles<Scalar>::most_columns;
    for (Index piece = 0; piece < divide_up(rotation.pairs, most); ++piece) {
      const Span columns = Span{0, rotation.pairs}.piece(piece, most);
      const Turner turner(rotation, x, columns);
      Angles<Scalar> angles(*rotation.angles, columns);
      if (x.extents[1] == 1 && rotation.angles->axes == 1 && columns.size() >= P::size) {
        turner.turn_one_head(angles, tokens);
      } else {
        turner.turn_heads(angles, tokens);
      }
    }
  }

 private:
  static constexpr Index streams = 4, room = 2048;

  /// While some tokens of a group are turned, as many after them are fetched, a row from each stream in turn.
  struct Window {
    Index tokens;
    Index step;  // from row to row in a stream, in bytes
    std::array<Index, streams> starts;

    Index offset_of_row(std::size_t n) const { return starts[n % streams] + static_cast<Index>(n / streams) * step; }
  };

  Turner(const Rotation<Scalar>& rotation, const Region& x, Span columns)
      : pairs_{columns.size(), rotation.pairs},
        first_(x.data + (rotation.offset + (Interleaved ? 2 : 1) * columns.first) * Index{sizeof(T)}),
        heads_(x.extents[1]),
        tokens_(x.extents[2]),
        head_stride_(heads_ > 1 ? x.strides[1] : 0),  // an axis of extent 1 may have any stride, however large
        token_stride_(tokens_ > 1 ? x.strides[2] : 0) {}

  T* row(Index head, Index token) const {
    return reinterpret_cast<T*>(first_ + (head * head_stride_ + token * token_stride_));
  }

  /// Of a row that need not exist.
  std::intptr_t address(Index head, Index token) const {
    return reinterpret_cast<std::intptr_t>(first_) + head * head_stride_ + token * token_stride_;
  }

  // With no other head to share them, angles go from registers straight into the rotation.
  POSENC_NOINLINE void turn_one_head(Angles<Scalar>& angles, const Tokens& tokens) const {
    const Turner own = *this;  // a copy, which no store can change
    const Index lead = divide_up(2048, 2 * pairs_.count * Index{sizeof(T)});
    for (Index token = 0; token < own.tokens_;) {
      for (auto run = angles.run_from(tokens, {token, own.tokens_}); token < run.end; ++token, run.advance()) {
        own.pairs_.turn(own.row(0, token), own.address(0, token + lead), run);
      }
    }
  }

  void turn_heads(Angles<Scalar>& angles, const Tokens& tokens) const {
    alignas(alignment) std::array<Scalar, room> cos, sin;
    const Index group = heads_together() ? heads_ : streams;
    const Index block = align_down(room / align_up(pairs_.count, P::size), streams);
    for (Index first = 0; first < tokens_; first += block) {
      const Span some{first, min_of(first + block, tokens_)};
      angles.store(tokens, some, cos.data(), sin.data());
      for (Index head = 0; head < heads_; head += group) {
        const Span heads{head, min_of(head + group, heads_)};
        const std::intptr_t next = heads.last < heads_ ? address(heads.last, some.first) : address(0, some.last);
        turn_block(heads, some, next, cos.data(), sin.data());
      }
    }
  }

  bool heads_together() const { return tokens_ == 1 || std::abs(head_stride_) < std::abs(token_stride_); }

  /// The streams are a group's heads or, where heads lie together, the quarters of up to 16 KB of tokens.
  Window window() const {
    if (!heads_together()) return {streams, token_stride_, {0, head_stride_, 2 * head_stride_, 3 * head_stride_}};
    constexpr Index page = 4096;
    const Index bytes = heads_ * std::abs(head_stride_);
    if (bytes <= page) return {4, head_stride_, {0, token_stride_, 2 * token_stride_, 3 * token_stride_}};
    const Index half = divide_up(heads_, 2) * head_stride_, quarter = divide_up(heads_, 4) * head_stride_;
    if (bytes <= 2 * page) return {2, head_stride_, {0, half, token_stride_, token_stride_ + half}};
    return {1, head_stride_, {0, quarter, 2 * quarter, 3 * quarter}};
  }

  /// `next` is where the block after this one begins.
  POSENC_NOINLINE void turn_block(Span heads, Span some, std::intptr_t next, const Scalar* cos,
                                  const Scalar* sin) const {
    const Turner own = *this;
    const Window ahead = window();
    const Index stride = align_up(pairs_.count, P::size);
    const auto angles_at = [&](Index i) { return Phasor<Scalar>::load(cos + i, sin + i); };
    if (own.pairs_.count < P::size) {
      for (Index token = some.first; token < some.last; ++token, cos += stride, sin += stride) {
        for (Index h = heads.first; h < heads.last; ++h) own.pairs_.turn_singly(own.row(h, token), cos, sin);
      }
      return;
    }
    for (Index token = some.first; token < some.last;) {
      const Index end = min_of(token + ahead.tokens, some.last);
      const std::intptr_t later = end < some.last ? own.address(heads.first, end) : next;
      for (std::size_t n = 0; token < end; ++token, cos += stride, sin += stride) {
        for (Index h = heads.first; h < heads.last; ++h, ++n) {
          own.pairs_.turn(own.row(h, token), later + ahead.offset_of_row(n), angles_at);
        }
      }
    }
  }

  Row pairs_;
  std::byte* first_;
  Index heads_, tokens_;
  Index head_stride_, token_stride_;  // in bytes
};

template <class Scalar, class T>
void rotate_rows(const Rotation<Scalar>& rotation, const Region& x, const Tokens& tokens) {
  if (x.empty()) return;
  if constexpr (narrower::Pack<Scalar>::size < Pack<Scalar>::size) {
    if (rotation.pairs < Pack<Scalar>::size) return narrower::rotate_rows<Scalar, T>(rotation, x, tokens);
  }
  (rotation.interleaved ? Turner<Scalar, T, true>::run : Turner<Scalar, T, false>::run)(rotation, x, tokens);
}

template <class Scalar, class T>
constexpr void fill_table(RotationKernel<Scalar, T>& table) {
  if constexpr (std::is_same_v<T, Scalar> || Pack<Scalar>::template narrows<T>) table.rotate = rotate_rows<Scalar, T>;
}
