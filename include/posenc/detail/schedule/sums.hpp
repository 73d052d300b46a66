// Sums whose error does not grow with their length. A float sum of 10^6 terms can be off by 1%, so terms gather in
// Scalar only a few at a time, and that partial sum is then flushed: added to a total that is a double.
#pragma once

#include "../call/backward_hooks.hpp"
#include "../call/call_positions.hpp"
#include "../kernels/tables.hpp"

namespace posenc::detail {

/// to += totals, with one rounding. The totals are dense.
template <class Scalar>
void add_totals(const double* totals, const View<Scalar, 2>& to) {
  for (Index i = 0; i < to.extent(0); ++i) {
    for (Index j = 0; j < to.extent(1); ++j) to(i, j) = static_cast<Scalar>(to(i, j) + *totals++);
  }
}

/// The gradient of an encoding's weights, to which its members add in Scalar.
template <class Scalar>
class WeightSums {
 public:
  static Index size_of(const View<Scalar, 2>& weights) { return weights.extent(0) * weights.extent(1); }

  /// How many terms of `width` numbers each gather between two flushes, which cost a pass over the whole table.
  static Index interval(const View<Scalar, 2>& weights, Index width) {
    return max_of<Index>(256, size_of(weights) / max_of<Index>(width, 16));
  }

  /// Starts from zero, in memory for as many numbers as `like` has.
  WeightSums(const View<Scalar, 2>& like, Index term_width, Scalar* partial, double* totals)
      : partial_(partial, extents_of(like)), totals_(totals), interval_(interval(like, term_width)) {
    std::fill_n(partial, size_of(like), Scalar{0});
    std::fill_n(totals, size_of(like), 0.0);
  }

  bool empty() const { return size_of(partial_) == 0; }

  /// Calls add_some(some of the terms, the table to add them to) until all `count` are added.
  void add(Index count, Callback<void(Span, const View<Scalar, 2>&)> add_some) {
    for (Span some; some.last < count;) {
      if (gathered_ >= interval_) totals();
      some = {some.last, min_of(count, some.last + interval_ - gathered_)};
      add_some(some, partial_);
      gathered_ += some.size();
    }
  }

  /// The hook `bias`, for one query and `count` keys.
  void add_bias(const BackwardHooks<Scalar>& hooks, Index head, double query, const Tokens& keys, Index count,
                const Scalar* d_scores) {
    add(count, [&](Span some, const View<Scalar, 2>& to) {
      hooks.bias(head, query, CallPositions::skip(keys, some.first), some.size(), d_scores + some.first, to);
    });
  }

  /// A hook of the tile stage, whose `gradients` get these sums as their weights, unless those are empty.
  void add_tile(const AddTileBackward<Scalar>& hook, const TileData<Scalar>& tile, TileGradients<Scalar> gradients) {
    if (empty()) return hook(tile, gradients);
    if (gathered_ >= interval_) totals();
    gradients.weights = partial_;
    hook(tile, gradients);
    gathered_ += tile.query_count * tile.key_count;
  }

  /// Flushes all that has been added.
  const double* totals() {
    kernels<RowKernels<Scalar>>().flush(partial_.data(), size_of(partial_), totals_, 1, 1);
    gathered_ = 0;
    return totals_;
  }

 private:
  View<Scalar, 2> partial_;
  double* totals_;
  Index interval_, gathered_ = 0;
};

}  // namespace posenc::detail
