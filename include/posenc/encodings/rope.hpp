// Rotary position embedding (Su et al. 2021, arXiv 2104.09864). Pair i of every query and key head is turned by the
// angle position x frequencies[i], so q . k depends on the distance between two tokens and not on where they stand.
//
//   head_dim 12, rotary_offset 2, rotary_dim 8        a letter is a pair; a dot is left as it is
//   half_split     . . a b c d a b c d . .
//   interleaved    . . a a b b c c d d . .
#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "../core/encoding.hpp"
#include "../detail/base/ownership.hpp"
#include "../detail/call/hooks.hpp"
#include "../detail/kernels/tables.hpp"
#include "pair_layout.hpp"
#include "rope_scaling.hpp"

namespace posenc {

struct RopeOptions {
  Index head_dim = 0;
  double theta = 1e4;
  PairLayout layout = PairLayout::half_split;
  RopeScaling scaling = {};
  std::optional<Index> rotary_dim = {};  ///< how many channels turn; head_dim
  Index rotary_offset = 0;               ///< the first of them
  std::vector<Index> pair_axes = {};     ///< the position axis of each pair, for M-RoPE and 2-D RoPE; all 0
};

/// One fixed set of frequencies.
template <detail::Arithmetic ScalarType = float>
class Rope {
 public:
  using Scalar = ScalarType;
  static constexpr Stages stages = Stages::query | Stages::key;

  explicit Rope(RopeOptions options);

  Rope(const Rope&) = default;
  Rope(Rope&&) noexcept = default;
  Rope& operator=(Rope&&) noexcept = default;
  Rope& operator=(const Rope& other) { return *this = Rope(other); }
  ~Rope();

  const RopeOptions& options() const {
    intact_.check("Rope");
    return options_;
  }

  /// In radians per position, one for each pair.
  const std::vector<double>& frequencies() const& {
    intact_.check("Rope");
    return scaled_.frequencies;
  }
  std::vector<double> frequencies() && { return frequencies(); }

  /// Multiplies the turned channels of both q and k.
  double attention_factor() const { return scaled_.attention_factor; }

  /// The encoding for a context of `length` tokens. Only DynamicNtk and LongRope depend on it. It is never inferred
  /// from a call, as queries and cached keys would then get different frequencies.
  [[nodiscard]] Rope at_length(Index length) const {
    detail::Check("Rope::at_length").between("length", length, 0, detail::max_position);
    return limits().extensible ? Rope(options_, length) : *this;
  }

  Limits limits() const {
    return {.head_dim = options().head_dim,
            .max_length = scaled_.max_length,
            .axes = angles_.axes,
            .relative = true,
            .fingerprint = fingerprint_,
            .extensible = scaled_.max_length != 0};
  }

  void encode_queries(View<Scalar, 3> q, const Tokens& tokens) const { turn(angles_, q, tokens); }
  void encode_keys(View<Scalar, 3> k, const Tokens& tokens) const { turn(angles_, k, tokens); }

  /// The inverse turns back, and divides by the attention factor.
  void decode_keys(View<Scalar, 3> k, const Tokens& tokens) const;

  /// The adjoint turns back, and multiplies by the attention factor again.
  void encode_queries_backward(View<Scalar, 3> d_q, const Tokens& tokens) const { turn(reversed_, d_q, tokens); }
  void encode_keys_backward(View<Scalar, 3> d_k, const Tokens& tokens) const { turn(reversed_, d_k, tokens); }

 private:
  friend struct detail::PlainRotation<Rope>;

  Rope(RopeOptions options, Index length);

  detail::Rotation<Scalar> rotation(const detail::AngleTable<Scalar>& angles) const {
    return {&angles, options().layout == PairLayout::interleaved, options_.rotary_offset,
            std::ssize(scaled_.frequencies)};
  }

  void turn(const detail::AngleTable<Scalar>& angles, const View<Scalar, 3>& x, const Tokens& tokens) const;

  RopeOptions options_;
  detail::ScaledFrequencies scaled_;
  detail::AngleTable<Scalar> angles_, reversed_;
  std::uint64_t fingerprint_ = 0;
  detail::Intact intact_;
};

template <detail::Arithmetic Scalar>
struct detail::PlainRotation<Rope<Scalar>> {
  static Rotation<Scalar> of(const Rope<Scalar>& rope) { return rope.rotation(rope.angles_); }
};

}  // namespace posenc

#if defined(POSENC_NEEDS_DEFINITIONS)
#include "../detail/encodings/rope.inl"
#endif

POSENC_COMPILED(class posenc::Rope<float>);
POSENC_COMPILED(class posenc::Rope<double>);
