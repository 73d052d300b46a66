// Shaw's relative keys (Shaw et al. 2018, arXiv 1803.02155), as in Wav2Vec2-BERT: a key is seen with a learned vector
// for its distance added, which all heads share.
//
//   q . k += q . weights[clamp(key - query, -left, right) + left]        before the scale
//
// A checkpoint that indexes by query - key, as BERT's does, is copied in with its rows reversed.
#pragma once

#include <algorithm>
#include <cstdint>

#include "../core/encoding.hpp"
#include "../core/relative_products.hpp"
#include "../detail/base/ownership.hpp"
#include "../detail/base/seeded_table.hpp"

namespace posenc {

struct RelativeKeysOptions {
  Index head_dim = 0;
  Index left = 0, right = 0;  ///< the farthest distances before and after the query that have rows of their own
  std::uint64_t seed = 0;
};

template <detail::Arithmetic ScalarType = float>
class RelativeKeys {
 public:
  using Scalar = ScalarType;
  static constexpr Stages stages = Stages::tile;

  explicit RelativeKeys(const RelativeKeysOptions& options) : options_(options) {
    const detail::Check check("RelativeKeys");
    check.width("head_dim", options.head_dim);
    check.between("left", options.left, 0, detail::max_width);
    check.between("right", options.right, 0, detail::max_width);
    check(rows() * options.head_dim <= detail::max_weights,
          "the table must not overflow {} weights, got left + right + 1 = {} x head_dim {}", detail::max_weights,
          rows(), options.head_dim);
    table_ = {detail::to_size(rows() * options.head_dim), options.seed};
  }

  RelativeKeys(const RelativeKeys&) = default;
  RelativeKeys(RelativeKeys&&) noexcept = default;
  RelativeKeys& operator=(RelativeKeys&&) noexcept = default;
  RelativeKeys& operator=(const RelativeKeys& other) {
    table_ = other.table_;
    options_ = other.options_;
    intact_ = other.intact_;
    return *this;
  }

  const RelativeKeysOptions& options() const { return options_; }

  /// [left + right + 1, head_dim]: seeded normal with deviation 0.02, until a checkpoint is copied in.
  View<Scalar, 2> weights() { return {table_.values(), {rows(), options_.head_dim}}; }
  View<const Scalar, 2> weights() const { return {table_.values(), {rows(), options_.head_dim}}; }

  Limits limits() const {
    intact_.check("RelativeKeys");
    return {.head_dim = options_.head_dim, .whole_positions = true, .relative = true};
  }

  void encode_tile(const ProductTile<Scalar>& tile) const {
    add_relative_products(tile, weights(), [this](Index distance) { return row_of(distance); });
  }

  void encode_tile_backward(const ProductTile<Scalar>& tile, const TileGradients<Scalar>& gradients) const {
    const auto row = [this](Index distance) { return row_of(distance); };
    add_relative_products_backward(tile, weights(), row, gradients);
  }

 private:
  Index row_of(Index distance) const { return std::clamp(distance, -options_.left, options_.right) + options_.left; }

  Index rows() const {
    intact_.check("RelativeKeys");
    return options_.left + options_.right + 1;
  }

  RelativeKeysOptions options_;
  detail::SeededTable<Scalar> table_;
  detail::Intact intact_;
};

}  // namespace posenc
