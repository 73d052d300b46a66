// Sums whose error does not grow with their length. A float sum of 10^6 terms can be off by 1%, so terms gather in
// Scalar only a few at a time, and these recent ones are then settled: moved into totals that are doubles.
#pragma once

#include <algorithm>

#include "rows.hpp"
#include "view.hpp"

namespace posenc::detail {
inline namespace POSENC_ISA {

/// totals = keep x totals + gain x recent, and recent = 0.
template <class Scalar>
void settle(Scalar* recent, Index count, double* totals, double keep = 1, double gain = 1) {
  using P = Pack<double>;
  for_each_pack<double>(
      count,
      [=](Index i) {
        multiply_add(P::load(recent + i), P::all(gain), P::load(totals + i) * P::all(keep)).store(totals + i);
      },
      [=](Index i) { totals[i] = multiply_add<double>(recent[i], gain, totals[i] * keep); });
  std::fill_n(recent, count, Scalar{0});
}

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

  /// How many terms of `width` numbers each gather between two settlings, which cost a pass over the whole table.
  static Index interval(const View<Scalar, 2>& weights, Index width) {
    return max_of<Index>(256, size_of(weights) / max_of<Index>(width, 16));
  }

  /// Starts from zero, in memory for as many numbers as `like` has.
  WeightSums(const View<Scalar, 2>& like, Index term_width, Scalar* recent, double* totals)
      : recent_(recent, extents_of(like)), totals_(totals), interval_(interval(like, term_width)) {
    std::fill_n(recent, size_of(like), Scalar{0});
    std::fill_n(totals, size_of(like), 0.0);
  }

  bool empty() const { return size_of(recent_) == 0; }

  /// Calls add_some(some of the terms, the table to add them to) until all `count` are added.
  template <class AddSome>
  void add(Index count, const AddSome& add_some) {
    for (Span some; some.last < count;) {
      if (gathered_ == interval_) totals();
      some = {some.last, min_of(count, some.last + interval_ - gathered_)};
      add_some(some, recent_);
      gathered_ += some.size();
    }
  }

  /// Settles all that has been added.
  const double* totals() {
    settle(recent_.data(), size_of(recent_), totals_);
    gathered_ = 0;
    return totals_;
  }

 private:
  View<Scalar, 2> recent_;
  double* totals_;
  Index interval_, gathered_ = 0;
};

}  // namespace POSENC_ISA
}  // namespace posenc::detail
