// Rotary position embedding (Su et al. 2021, arXiv 2104.09864). Pair i of every query and key head is turned by the
// angle position x frequencies[i], so q . k depends on the distance between two tokens and not on where they stand.
//
//   head_dim 12, rotary_offset 2, rotary_dim 8        a letter is a pair; a dot is left as it is
//   half_split     . . a b c d a b c d . .
//   interleaved    . . a a b b c c d d . .
#pragma once

#include <bit>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "../core/encoding.hpp"
#include "../detail/base/ownership.hpp"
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

  explicit Rope(RopeOptions options) : Rope(std::move(options), 0) {}

  Rope(const Rope&) = default;
  Rope(Rope&&) noexcept = default;
  Rope& operator=(Rope&&) noexcept = default;
  Rope& operator=(const Rope& other) { return *this = Rope(other); }

  const RopeOptions& options() const {
    intact_.check("Rope");
    return options_;
  }

  /// In radians per position, one for each pair.
  const std::vector<double>& frequencies() const& {
    intact_.check("Rope");
    return schedule_.frequencies;
  }
  std::vector<double> frequencies() && { return frequencies(); }

  /// Multiplies the turned channels of both q and k.
  double attention_factor() const { return schedule_.attention_factor; }

  /// The encoding for a context of `length` tokens. Only DynamicNtk and LongRope depend on it. It is never inferred
  /// from a call, as queries and cached keys would then get different frequencies.
  [[nodiscard]] Rope at_length(Index length) const {
    detail::Check("Rope::at_length").between("length", length, 0, detail::max_position);
    return limits().extensible ? Rope(options_, length) : *this;
  }

  Limits limits() const {
    return {.head_dim = options().head_dim,
            .max_length = schedule_.max_length,
            .axes = angles_.axes,
            .relative = true,
            .fingerprint = fingerprint_,
            .extensible = schedule_.max_length != 0};
  }

  void encode_queries(View<Scalar, 3> q, const Tokens& tokens) const { turn(angles_, q, tokens); }
  void encode_keys(View<Scalar, 3> k, const Tokens& tokens) const { turn(angles_, k, tokens); }

  /// The adjoint turns back, and multiplies by the attention factor again.
  void encode_queries_backward(View<Scalar, 3> d_q, const Tokens& tokens) const { turn(reversed_, d_q, tokens); }
  void encode_keys_backward(View<Scalar, 3> d_k, const Tokens& tokens) const { turn(reversed_, d_k, tokens); }

 private:
  Rope(RopeOptions options, Index length);

  void turn(const detail::AngleTable<Scalar>& angles, const View<Scalar, 3>& x, const Tokens& tokens) const {
    detail::kernels<detail::RotationKernel<Scalar>>().rotate(angles, options().layout == PairLayout::interleaved,
                                                             x.slice(2, options_.rotary_offset, rotary_dim()), tokens);
  }

  Index rotary_dim() const { return options_.rotary_dim.value_or(options_.head_dim); }

  void check_options(const detail::Check& check) const {
    check.width("head_dim", options_.head_dim);
    check.positive("theta", options_.theta);
    detail::check_layout(check, options_.layout);
    detail::check_turned_channels(check, options_.head_dim, options_.rotary_dim, options_.rotary_offset);
    check(options_.pair_axes.empty() || std::ssize(options_.pair_axes) == rotary_dim() / 2,
          "pair_axes must have one axis for each of {} pairs, got {}", rotary_dim() / 2, options_.pair_axes.size());
    for (const Index axis : options_.pair_axes) check.between("each of pair_axes", axis, 0, detail::max_axes - 1);
  }

  std::vector<detail::AngleColumn> columns() const {
    std::vector<detail::AngleColumn> all;
    for (std::size_t pair = 0; pair < schedule_.frequencies.size(); ++pair) {
      const Index axis = options_.pair_axes.empty() ? 0 : options_.pair_axes[pair];
      if (options_.layout == PairLayout::interleaved) all.push_back({-schedule_.frequencies[pair], axis});
      all.push_back({schedule_.frequencies[pair], axis});
    }
    return all;
  }

  std::uint64_t fingerprint() const {
    std::uint64_t hash = 0;
    const auto mix = [&hash](auto value) { hash = detail::hash_with(hash, std::bit_cast<std::uint64_t>(value)); };
    mix(static_cast<std::int64_t>(options_.layout));
    mix(std::int64_t{options_.rotary_offset});
    mix(schedule_.attention_factor);
    for (const detail::AngleColumn& column : columns()) {
      mix(column.frequency);
      mix(std::int64_t{column.axis});
    }
    return hash;
  }

  RopeOptions options_;
  detail::Schedule schedule_;
  detail::AngleTable<Scalar> angles_, reversed_;
  std::uint64_t fingerprint_ = 0;
  detail::Intact intact_;
};

template <detail::Arithmetic ScalarType>
Rope<ScalarType>::Rope(RopeOptions options, Index length) : options_(std::move(options)) {
  const detail::Check check("Rope");
  check_options(check);
  schedule_ = detail::ScalingAccess::schedule({check, options_.theta, rotary_dim() / 2, length}, options_.scaling);
  for (const double frequency : schedule_.frequencies) check.finite("each frequency", frequency);
  check.positive<Scalar>("attention_factor", schedule_.attention_factor);
  angles_ = {columns(), schedule_.attention_factor};
  reversed_ = angles_.reversed();
  fingerprint_ = fingerprint();
}

POSENC_COMPILED(class Rope<float>);
POSENC_COMPILED(class Rope<double>);

}  // namespace posenc
