// The one rotation that serves every kind of RoPE: (x, y) becomes (x cos - y sin, y cos + x sin). It never allocates.
//
// The half-split layout has a column of angles for each pair. The interleaved layout has one for each channel, with
// frequencies -f, f, so that the same step, x cos + neighbour sin, is right for both channels of a pair.
#pragma once

#include <array>
#include <cstdlib>

#include "../core/simd.hpp"
#include "../core/view.hpp"
#include "angles.hpp"
#include "pair_layout.hpp"

namespace posenc::detail {
inline namespace POSENC_ISA {

/// Turns some columns of x, [heads, tokens, rotary_dim]. The work is bound by memory, so its order follows the layout,
/// and it keeps four streams going, which get about a third more from memory than one.
template <class Scalar, PairLayout Layout>
class Rotation {
  using P = Pack<Scalar>;
  static constexpr bool interleaved = Layout == PairLayout::interleaved;

 public:
  static void run(const AngleTable<Scalar>& table, const View<Scalar, 3>& x, const Tokens& tokens) {
    const Span columns{0, interleaved ? x.extent(2) : x.extent(2) / 2};
    const bool heads_together = std::abs(x.stride(0)) < std::abs(x.stride(1));
    const bool beyond_cache = x.extent(0) * x.extent(1) * x.extent(2) * Index{sizeof(Scalar)} > cached_bytes;
    for (Index piece = 0; piece < divide_up(columns.size(), most_columns); ++piece) {
      const Rotation rotation(table, x, tokens, columns.piece(piece, most_columns));
      if (x.extent(0) == 1 && table.axes == 1 && rotation.packed_ == rotation.columns_.size()) {
        rotation.turn_one_head();
      } else if (heads_together && beyond_cache) {
        rotation.turn_distant_tokens();
      } else {
        rotation.turn_distant_heads(heads_together);
      }
    }
  }

 private:
  static constexpr Index most_columns = Angles<Scalar>::most_columns;
  static constexpr Index streams = 4;
  static constexpr Index cached_bytes = 12 << 20;  // a guess at one core's share of the last cache

  Rotation(const AngleTable<Scalar>& table, const View<Scalar, 3>& x, const Tokens& tokens, Span columns)
      : table_(table),
        x_(x),
        tokens_(tokens),
        columns_(columns),
        packed_(P::size > 1 ? round_down(columns.size(), P::size) : 0),
        partner_(interleaved ? 1 : x.extent(2) / 2) {}

  Scalar* row(Index head, Index token) const { return &x_(head, token, columns_.first); }

  // With no other head to share them, angles go from registers straight into the rotation.
  void turn_one_head() const {
    constexpr Index tokens_ahead = 8;
    Angles<Scalar> angles(table_, columns_);
    for (Index token = 0; token < x_.extent(1); ++token) {
      angles.seek(tokens_, token);
      turn_packs<1, tokens_ahead>(row(0, token), 0, angles.one_axis());
    }
  }

  // The streams are heads, which share each load of the angles. Unless a token's heads lie together, a block of tokens
  // goes at a time.
  void turn_distant_heads(bool heads_together) const {
    constexpr Index room = 2048;
    alignas(alignment) std::array<Scalar, room> cos, sin;
    Angles<Scalar> angles(table_, columns_);
    const Index stride = round_up(columns_.size(), P::size), block = heads_together ? 1 : room / stride;
    const Index apart = x_.extent(0) / streams;
    for (Index first = 0; first < x_.extent(1); first += block) {
      const Index count = min_of(block, x_.extent(1) - first);
      for (Index t = 0; t < count; ++t) {
        angles.seek(tokens_, first + t);
        angles.store(cos.data() + t * stride, sin.data() + t * stride);
      }
      for (Index head = 0; head < apart; ++head) {
        for (Index t = 0; t < count; ++t) {
          turn_rows<streams>(row(head, first + t), apart * x_.stride(0), cos.data() + t * stride,
                             sin.data() + t * stride);
        }
      }
      for (Index head = apart * streams; head < x_.extent(0); ++head) {
        for (Index t = 0; t < count; ++t)
          turn_rows<1>(row(head, first + t), 0, cos.data() + t * stride, sin.data() + t * stride);
      }
    }
  }

  // The streams are quarters of the sequence. A token's heads are too short a run for the hardware to read ahead in.
  void turn_distant_tokens() const {
    struct Stream {
      Angles<Scalar> angles;
      alignas(alignment) std::array<Scalar, most_columns> cos = {}, sin = {};
    };
    const auto start = [&] { return Stream{Angles<Scalar>(table_, columns_)}; };
    std::array<Stream, streams> all = {start(), start(), start(), start()};
    const Index apart = divide_up(x_.extent(1), streams);
    for (Index first = 0; first < apart; ++first) {
      const Index count = divide_up(x_.extent(1) - first, apart);
      for (Index s = 0; s < count; ++s) {
        Stream& stream = all[to_size(s)];
        stream.angles.seek(tokens_, first + s * apart);
        stream.angles.store(stream.cos.data(), stream.sin.data());
      }
      for (Index head = 0; head < x_.extent(0); ++head) {
        for (Index s = 0; s < count; ++s)
          turn_rows<1>(row(head, first + s * apart), 0, all[to_size(s)].cos.data(), all[to_size(s)].sin.data());
      }
    }
  }

  /// Rows that share their angles, `apart` elements from each other.
  template <Index Rows>
  POSENC_INLINE void turn_rows(Scalar* first, Index apart, const Scalar* cos, const Scalar* sin) const {
    turn_packs<Rows>(first, apart, [=](Index i) { return Phasor<Scalar>{P::load(cos + i), P::load(sin + i)}; });
    for (Index i = packed_; i < columns_.size(); i += interleaved ? 2 : 1) {
      for (Index r = 0; r < Rows; ++r) {
        Scalar* const pair = first + r * apart + i;
        const Scalar x = pair[0], y = pair[partner_], c = cos[i], s = sin[interleaved ? i + 1 : i];
        pair[0] = multiply_add(x, c, -(y * s));
        pair[partner_] = multiply_add(y, c, x * s);
      }
    }
  }

  template <Index Rows, Index TokensAhead = 0, class AnglesAt>
  POSENC_INLINE void turn_packs(Scalar* first, Index apart, const AnglesAt& angles_at) const {
    if constexpr (P::size > 1) {
      const Index packed = packed_, partner = partner_, ahead = TokensAhead * x_.stride(1);
      for (Index i = 0; i < packed; i += P::size) {
        const Phasor<Scalar> angle = angles_at(i);
        if (TokensAhead > 0) prefetch(first, (ahead + (interleaved ? i : 2 * i)) * Index{sizeof(Scalar)});
        POSENC_UNROLL
        for (Index r = 0; r < Rows; ++r) {
          Scalar* const at = first + r * apart + i;
          const P x = P::load(at);
          if constexpr (interleaved) {
            multiply_add(x, angle.cos, x.swap_neighbours() * angle.sin).store(at);
          } else {
            const P y = P::load(at + partner);
            multiply_add(x, angle.cos, -(y * angle.sin)).store(at);
            multiply_add(y, angle.cos, x * angle.sin).store(at + partner);
          }
        }
      }
    }
  }

  const AngleTable<Scalar>& table_;
  View<Scalar, 3> x_;
  const Tokens& tokens_;
  Span columns_;
  Index packed_;   // how many of them whole packs cover
  Index partner_;  // from a pair's first channel to its second
};

}  // namespace POSENC_ISA
}  // namespace posenc::detail
