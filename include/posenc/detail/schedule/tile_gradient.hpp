// TileGradient: carries the gradient of some rows' scores through the encoding's tile stage, to q, k and its weights.
#pragma once

#include "sums.hpp"
#include "tile_terms.hpp"

namespace posenc::detail {

/// One task's. Its arguments are those of TileTerms.
template <class Scalar>
class TileGradient {
  using Maker = TileMaker<Scalar>;

 public:
  /// The sums are the task's own, and empty if not wanted.
  TileGradient(const AttentionCall<Scalar>& problem, const BackwardHooks<Scalar>& hooks, Index batch,
               WeightSums<Scalar>& sums)
      : hooks_(hooks), maker_(tile_maker<Scalar>(problem, batch)), sums_(sums) {}

  template <class Row>
  POSENC_NOINLINE void add_bias(std::span<const Row> rows, Span keys, const Matrix<const Scalar>& d_scores) {
    if (!hooks_.tile_bias || sums_.empty()) return;
    for_each_head(rows, [&](Span some, Index head, Span queries) {
      sums_.add_tile(hooks_.tile_bias, maker_.tile(head, queries, keys, {}), {Maker::view_of(part(d_scores, some))});
    });
  }

  /// `d_q` and `d_k` have no data where they are not wanted.
  template <class Row>
  POSENC_NOINLINE void add_products(std::span<const Row> rows, Span keys, const Matrix<const Scalar>& d_scores,
                                    const Scalar* q, const Matrix<const Scalar>& k, const Matrix<Scalar>& d_q,
                                    const Matrix<Scalar>& d_k) {
    const Matrix<const Scalar> all_q{q, std::ssize(rows), k.columns, k.columns};
    for_each_head(rows, [&](Span some, Index head, Span queries) {
      sums_.add_tile(hooks_.tile_products, maker_.tile(head, queries, keys, {}, part(all_q, some), k),
                     {Maker::view_of(part(d_scores, some)), Maker::view_of(part(d_q, some)), Maker::view_of(d_k)});
    });
  }

 private:
  template <class T>
  static Matrix<T> part(const Matrix<T>& all, Span some) {
    return {all.data != nullptr ? all[some.first] : nullptr, some.size(), all.columns, all.stride};
  }

  const BackwardHooks<Scalar>& hooks_;
  Maker maker_;
  WeightSums<Scalar>& sums_;
};

}  // namespace posenc::detail
