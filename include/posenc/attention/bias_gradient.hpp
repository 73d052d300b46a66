// BiasGradient: carries the gradient of one task's scores to the weights of the encoding's bias.
//
// Where the bias has a table by distance, so does its gradient, and the encoding is asked once for each distance.
#pragma once

#include <algorithm>
#include <array>

#include "../core/backward_hooks.hpp"
#include "../core/sums.hpp"
#include "bias_table.hpp"
#include "scorer.hpp"

namespace posenc::detail {
inline namespace POSENC_ISA {

template <class Scalar>
class BiasGradient {
 public:
  /// `table` has room for the distances of a group of heads. The sums are the task's own, and empty if not wanted.
  BiasGradient(const Problem& problem, const BackwardHooks<Scalar>& hooks, Span distances, KvHead head, double* table,
               const WeightSums<Scalar>& sums)
      : p_(problem), hooks_(hooks), distances_(distances), head_(head), table_(table), sums_(sums) {
    if (wanted()) std::fill_n(table, p_.group() * distances.size(), 0.0);
  }

  bool wanted() const { return !sums_.empty(); }

  /// `run`: whether the keys follow one another.
  void add(const Query& row, Span keys, bool run, const Scalar* d_scores) {
    const Tokens tokens = p_.key_line.tokens(head_.batch, keys.first);
    if (distances_.empty()) {
      return add_bias_gradient(hooks_, row.head, row.position, tokens, keys.size(), d_scores, sums_);
    }
    double* const sums = table_ + row.head % p_.group() * distances_.size();
    const Index origin = static_cast<Index>(row.position) + distances_.first;
    if (run) return add_row(d_scores, keys.size(), sums + (static_cast<Index>(tokens.position(0)) - origin));
    for (Index i = 0; i < keys.size(); ++i) sums[static_cast<Index>(tokens.position(i)) - origin] += d_scores[i];
  }

  /// Leaves the whole gradient in the totals of the sums.
  void finish() {
    constexpr Index piece_size = 256;
    std::array<Scalar, piece_size> d_scores;
    for (Index member = 0; wanted() && member < p_.group(); ++member) {
      for (Index piece = 0; piece < divide_up(distances_.size(), piece_size); ++piece) {
        const Span some = Span{0, distances_.size()}.piece(piece, piece_size);
        const auto least = static_cast<double>(distances_.first + some.first);
        convert_row<double>(table_ + member * distances_.size() + some.first, some.size(), d_scores.data());
        add_bias_gradient(hooks_, head_.head * p_.group() + member, 0, Timeline::counting_from(least), some.size(),
                          d_scores.data(), sums_);
      }
    }
    sums_.totals();
  }

 private:
  const Problem& p_;
  const BackwardHooks<Scalar>& hooks_;
  Span distances_;
  KvHead head_;
  double* table_;
  WeightSums<Scalar> sums_;
};

}  // namespace POSENC_ISA
}  // namespace posenc::detail
