// T5's relative bias (Raffel et al. 2020, arXiv 1910.10683): score += weights[bucket(key - query), head].
//
// Half of one direction's buckets hold one distance each, and the rest widen logarithmically up to max_distance.
// Bidirectional: later keys take the upper half of all buckets. Causal: they all fall in bucket 0.
// T5 does not divide its scores by sqrt(head_dim), so its checkpoints need `.scale = 1`.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

#include "../core/encoding.hpp"
#include "../detail/base/ownership.hpp"
#include "../detail/base/seeded_table.hpp"

namespace posenc {

struct T5BiasOptions {
  Index heads = 0;
  Index buckets = 32;
  Index max_distance = 128;
  bool bidirectional = true;  ///< true in the encoder, false in the decoder
  std::uint64_t seed = 0;
};

template <detail::Arithmetic ScalarType = float>
class T5Bias {
 public:
  using Scalar = ScalarType;
  static constexpr Stages stages = Stages::score;

  explicit T5Bias(const T5BiasOptions& options) : options_(options) {
    const detail::Check check("T5Bias");
    check.width("heads", options.heads);
    check.between("buckets", options.buckets, options.bidirectional ? 4 : 2, detail::max_width);
    check.between("max_distance", options.max_distance, one_way_buckets() / 2 + 1, detail::max_width);
    check(options.buckets * options.heads <= detail::max_weights,
          "the table must not overflow {} weights, got buckets {} x heads {}", detail::max_weights, options.buckets,
          options.heads);
    for (Index distance = -options.max_distance; distance <= options.max_distance; ++distance) {
      const Index later = options.bidirectional ? one_way_buckets() + one_way_bucket(std::abs(distance)) : 0;
      buckets_.push_back(static_cast<std::int32_t>(distance > 0 ? later : one_way_bucket(-distance)));
    }
    table_ = {detail::to_size(options.buckets * options.heads), options.seed};
  }

  T5Bias(const T5Bias&) = default;
  T5Bias(T5Bias&&) noexcept = default;
  T5Bias& operator=(T5Bias&&) noexcept = default;
  T5Bias& operator=(const T5Bias& other) {
    buckets_.reserve(other.buckets_.size());  // so that nothing can fail once the table has changed
    table_ = other.table_;
    buckets_ = other.buckets_;
    options_ = other.options_;
    intact_ = other.intact_;
    return *this;
  }

  const T5BiasOptions& options() const { return options_; }

  /// [buckets, heads]: seeded normal with deviation 0.02, until a checkpoint is copied in.
  View<Scalar, 2> weights() { return {table_.values(), {options_.buckets, heads()}}; }
  View<const Scalar, 2> weights() const { return {table_.values(), {options_.buckets, heads()}}; }

  /// The row of weights() for distance = key - query.
  Index bucket(Index distance) const {
    intact_.check("T5Bias");
    const Index reach = options_.max_distance;
    return buckets_[detail::to_size(std::clamp(distance, -reach, reach) + reach)];
  }

  Limits limits() const { return {.heads = heads(), .whole_positions = true, .relative = true}; }

  Scalar bias(Index head, double distance) const {
    return table_.values()[bucket(static_cast<Index>(distance)) * options_.heads + head];
  }

  void bias_backward(Index head, double distance, Scalar d_score, View<Scalar, 2> d_weights) const {
    d_weights(bucket(static_cast<Index>(distance)), head) += d_score;
  }

 private:
  Index heads() const {
    intact_.check("T5Bias");
    return options_.heads;
  }

  Index one_way_buckets() const { return options_.bidirectional ? options_.buckets / 2 : options_.buckets; }

  Index one_way_bucket(Index distance) const {
    const Index count = one_way_buckets(), exact = count / 2;
    if (distance < exact) return distance;
    const auto growth = [exact](Index n) { return std::log(static_cast<double>(n) / static_cast<double>(exact)); };
    const double steps = growth(distance) / growth(options_.max_distance) * static_cast<double>(count - exact);
    constexpr double rounding = 1e-9;  // a distance exactly on an edge, such as 16 of 128, opens the next bucket
    return detail::min_of(exact + static_cast<Index>(steps + rounding), count - 1);
  }

  T5BiasOptions options_;
  std::vector<std::int32_t> buckets_;  // by distance + max_distance
  detail::SeededTable<Scalar> table_;
  detail::Intact intact_;
};

}  // namespace posenc
