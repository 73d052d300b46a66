// BiasGradient: carries the gradient of one task's scores to the weights of the encoding's bias.
//
// Where the bias has a table by distance, so does its gradient, and the encoding is asked once for each distance.
#pragma once

#include <algorithm>

#include "query_rows.hpp"
#include "sums.hpp"

namespace posenc::detail {

template <class Scalar>
class BiasGradient {
 public:
  /// `table` has room for the distances of a group of heads. The sums are the task's own, and empty if not wanted.
  BiasGradient(const Problem& problem, const BackwardHooks<Scalar>& hooks, const Distances& distances, KvHead head,
               double* table, WeightSums<Scalar>& sums)
      : p_(problem), hooks_(hooks), distances_(distances), head_(head), table_(table), sums_(sums) {
    if (wanted()) std::fill_n(table, p_.group() * distances.size(), 0.0);
  }

  bool wanted() const { return hooks_.bias && !sums_.empty(); }

  /// `run`: whether the keys follow one another.
  void add(const Query& row, Span keys, bool run, const Scalar* d_scores) {
    const Tokens tokens = p_.key_positions.tokens(head_.batch, keys.first);
    if (distances_.empty()) return sums_.add_bias(hooks_, row.head, row.position, tokens, keys.size(), d_scores);
    double* const sums = table_ + row.head % p_.group() * distances_.size();
    const auto sum_of = [&](Index key) { return sums + distances_.entry(row.position, tokens.position(key)); };
    if (run) return kernels<GradientKernels<Scalar>>().add_to_totals({d_scores, 1, keys.size(), 0}, sum_of(0), 0);
    for (Index i = 0; i < keys.size(); ++i) *sum_of(i) += d_scores[i];
  }

  /// Hands its table to the sums.
  void finish() {
    constexpr Index piece_size = 256;
    std::array<Scalar, piece_size> d_scores;
    for (Index member = 0; wanted() && member < p_.group(); ++member) {
      for (Index piece = 0; piece < divide_up(distances_.size(), piece_size); ++piece) {
        const Span some = Span{0, distances_.size()}.piece(piece, piece_size);
        const auto least = static_cast<double>(distances_.first + some.first);
        const double* const sums = table_ + member * distances_.size() + some.first;
        std::transform(sums, sums + some.size(), d_scores.data(), convert<Scalar, double>);
        sums_.add_bias(hooks_, p_.heads_of(head_).first + member, 0, CallPositions::counting_from(least), some.size(),
                       d_scores.data());
      }
    }
  }

 private:
  const Problem& p_;
  const BackwardHooks<Scalar>& hooks_;
  Distances distances_;
  KvHead head_;
  double* table_;
  WeightSums<Scalar>& sums_;
};

}  // namespace posenc::detail
