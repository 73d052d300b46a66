// Scorer: from the products q . k to the scores that a softmax takes. The softcap, the biases and the masks are applied
// here alone, so the forward pass, the backward pass and the attention weights agree on them.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "../core/rows.hpp"
#include "bias_table.hpp"
#include "problem.hpp"

namespace posenc::detail {
inline namespace POSENC_ISA {

/// The score of a hidden key. Finite, so that -Ofast keeps its meaning.
template <class Scalar>
inline constexpr Scalar hidden = std::numeric_limits<Scalar>::lowest();

template <class Scalar>
class Scorer {
  using P = Pack<Scalar>;
  using Bits = BitsOf<Scalar>;

 public:
  /// What one query sees of the tile. Column j belongs to the tile's key j.
  struct Sight {
    Span columns;
    const Scalar* bias = nullptr;  // the encoding's, from the first of those columns
  };

  /// `wary` lets the encoding's bias hide a key whose product is NaN, at the cost of speed.
  Scorer(const Problem& problem, const BiasTable<Scalar>& biases, Index batch, bool wary)
      : p_(problem),
        biases_(biases),
        batch_(batch),
        wary_(wary),
        masked_(is_given(problem.mask)),
        biased_(is_given(problem.bias)) {}

  void move_to(Span tile) {
    tile_ = tile;
    keys_in_a_run_ = biases_.is_run(batch_, tile.within({0, p_.keys}));
  }

  bool keys_in_a_run() const { return keys_in_a_run_; }

  /// Narrows the tile to the keys between the first and the last that the row may see. `room` holds a tile's biases.
  POSENC_INLINE Sight look(const Query& row, Scalar* room) const {
    Span keys = tile_.within(row.reach);
    if (masked_ && !keys.empty()) keys = trim(keys, p_.mask, row, [](bool visible) { return !visible; });
    if (biased_ && !keys.empty()) keys = trim(keys, p_.bias, row, [](float bias) { return bias <= hiding_bias; });
    if (keys.empty()) return {};
    return {keys.shifted(-tile_.first),
            biases_.active() ? biases_.row(batch_, row, keys, keys_in_a_run_, room) : nullptr};
  }

  /// Applies the softcap, biases and masks, hides the rest of `packs`, and returns the largest score.
  POSENC_INLINE Scalar finish(const Query& row, const Sight& sight, Span packs, Scalar* scores) const {
    const Span columns = sight.columns.empty() ? Span{packs.last, packs.last} : sight.columns;
    const auto hide_the_rest = [&] {
      std::fill(scores + packs.first, scores + columns.first, hidden<Scalar>);
      std::fill(scores + columns.last, scores + packs.last, hidden<Scalar>);
    };
    hide_the_rest();
    if (columns.empty()) return hidden<Scalar>;
    if (p_.options.softcap) {
      cap(static_cast<Scalar>(*p_.options.softcap), packs, scores);
      hide_the_rest();
    }
    Scalar* const seen = scores + columns.first;
    const Span keys = columns.shifted(tile_.first);
    if (sight.bias != nullptr && !biased_ && !masked_ && !wary_)
      return add_row_for_largest(sight.bias, keys.size(), seen);
    if (sight.bias != nullptr) add_row(sight.bias, keys.size(), seen);
    for (Index i = 0; wary_ && sight.bias != nullptr && i < keys.size(); ++i) {
      if (is_lowest_or_less(sight.bias[i])) seen[i] = hidden<Scalar>;
    }
    if (biased_) add_users_bias(row_of(p_.bias, row), keys, seen);
    if (masked_ && p_.mask.extent(3) > 1) apply_mask(row_of(p_.mask, row) + keys.first, keys.size(), seen);
    return largest_in_row(scores + packs.first, packs.size());
  }

 private:
  template <class T>
  const T* row_of(const View<const T, 4>& view, const Query& row) const {
    return &view(batch_, row.head, row.query, 0);
  }

  template <class T, class Hides>
  Span trim(Span keys, const View<const T, 4>& view, const Query& row, const Hides& hides) const {
    const T* const values = row_of(view, row);
    if (view.extent(3) == 1) return hides(values[0]) ? Span{} : keys;
    if constexpr (std::is_same_v<T, bool>) {
      if (std::memchr(values + keys.first, 1, to_size(keys.size())) == nullptr) return {};
    }
    while (!keys.empty() && hides(values[keys.first])) ++keys.first;
    while (!keys.empty() && hides(values[keys.last - 1])) --keys.last;
    return keys;
  }

  static void cap(Scalar softcap, Span packs, Scalar* scores) {
    const P limit = P::all(softcap), inverse = P::all(1 / softcap);
    for (Index i = packs.first; i < packs.last; i += P::size)
      ((P::load(scores + i) * inverse).tanh() * limit).store(scores + i);
  }

  void add_users_bias(const float* row, Span keys, Scalar* scores) const {
    if (p_.bias.extent(3) == 1) {
      for (Index i = 0; i < keys.size(); ++i) scores[i] += row[0];
      return;
    }
    const float* const bias = row + keys.first;
    const P least_visible = P::all(std::nextafter(hiding_bias, 0.0F));
    for_each_pack<Scalar>(
        keys.size(),
        [=](Index i) {
          const P added = P::load(bias + i);
          select(is_less(added, least_visible), P::all(hidden<Scalar>), P::load(scores + i) + added).store(scores + i);
        },
        [=](Index i) { scores[i] = bias[i] <= hiding_bias ? hidden<Scalar> : scores[i] + bias[i]; });
  }

  // On the bits, so that a ragged mask costs no mispredicted branches and the loop vectorises.
  static void apply_mask(const bool* visible, Index count, Scalar* scores) {
    if (std::memchr(visible, 0, to_size(count)) == nullptr) return;
    const auto* const bytes = reinterpret_cast<const unsigned char*>(visible);
    for (Index i = 0; i < count; ++i) {
      const Bits hide = Bits{bytes[i]} - 1;
      scores[i] = std::bit_cast<Scalar>((std::bit_cast<Bits>(scores[i]) & ~hide) |
                                        (std::bit_cast<Bits>(hidden<Scalar>) & hide));
    }
  }

  const Problem& p_;
  const BiasTable<Scalar>& biases_;
  Index batch_;
  bool wary_, masked_, biased_, keys_in_a_run_ = true;
  Span tile_;
};

}  // namespace POSENC_ISA
}  // namespace posenc::detail
