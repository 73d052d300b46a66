// BiasGradient: carries the gradient of one task's scores to the weights of the encoding's bias.
//
// Where the bias has a table by distance, so does its gradient, and the encoding is asked once for each distance.
#pragma once

#include <algorithm>

#include "../core/backward_hooks.hpp"
#include "bias_table.hpp"
#include "scorer.hpp"

namespace posenc::detail {
inline namespace POSENC_ISA {

template <class Scalar>
class BiasGradient {
 public:
  /// `table` has room for the distances of a group of heads. `d_weights` is the task's own, and empty if not wanted.
  BiasGradient(const Problem& problem, const BackwardHooks<Scalar>& hooks, Span distances, KvHead head, Scalar* table,
               const View<Scalar, 2>& d_weights)
      : p_(problem), hooks_(hooks), distances_(distances), head_(head), table_(table), d_weights_(d_weights) {
    if (!wanted()) return;
    std::fill_n(table, p_.group() * distances.size(), Scalar{0});
    std::fill_n(d_weights.data(), d_weights.extent(0) * d_weights.extent(1), Scalar{0});
  }

  bool wanted() const { return is_given(d_weights_); }

  /// `run`: whether the keys follow one another.
  void add(const Query& row, Span keys, bool run, const Scalar* d_scores) const {
    const Tokens tokens = p_.key_line.tokens(head_.batch, keys.first);
    if (distances_.empty()) {
      return hooks_.bias(hooks_.encoding, row.head, row.position, tokens, keys.size(), d_scores, d_weights_);
    }
    Scalar* const sums = table_ + row.head % p_.group() * distances_.size();
    const Index origin = static_cast<Index>(row.position) + distances_.first;
    if (run) return add_row(d_scores, keys.size(), sums + (static_cast<Index>(tokens.position(0)) - origin));
    for (Index i = 0; i < keys.size(); ++i) sums[static_cast<Index>(tokens.position(i)) - origin] += d_scores[i];
  }

  void finish() const {
    const auto least = static_cast<double>(distances_.first);
    for (Index member = 0; wanted() && member < p_.group(); ++member) {
      hooks_.bias(hooks_.encoding, head_.head * p_.group() + member, 0, Timeline::counting_from(least),
                  distances_.size(), table_ + member * distances_.size(), d_weights_);
    }
  }

 private:
  const Problem& p_;
  const BackwardHooks<Scalar>& hooks_;
  Span distances_;
  KvHead head_;
  Scalar* table_;
  View<Scalar, 2> d_weights_;
};

}  // namespace POSENC_ISA
}  // namespace posenc::detail
