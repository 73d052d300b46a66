// A score bias of your own, with learned weights: KERPLE's logarithmic form (Chi et al. 2022, arXiv 2205.09921).
//
//   score -= r1 ln(1 + r2 |key - query|),   with an r1 > 0 and an r2 > 0 for each head
#pragma once

#include <posenc/posenc.hpp>

#include <cmath>
#include <string>

namespace example {

template <class T = float>
class Kerple {
 public:
  using Scalar = T;
  static constexpr posenc::Stages stages = posenc::Stages::score;

  /// Every r1 and r2 starts at 1.
  explicit Kerple(posenc::Index heads) {
    if (heads < 1) throw posenc::Error("Kerple: heads must be at least 1, got " + std::to_string(heads));
    logarithms_.resize(heads, 2);
    logarithms_.setZero();
  }

  /// posenc checks each call against these, so the members below never see another head.
  posenc::Limits limits() const { return {.heads = logarithms_.dimension(0), .relative = true}; }

  /// It is also asked about distances that a mask hides, so it must be finite at both signs.
  Scalar bias(posenc::Index head, double distance) const {
    return static_cast<Scalar>(-r1(head) * std::log1p(r2(head) * std::abs(distance)));
  }

  double r1(posenc::Index head) const { return std::exp(double{logarithms_(head, 0)}); }
  double r2(posenc::Index head) const { return std::exp(double{logarithms_(head, 1)}); }

  // The next three members opt in to gradients.

  /// [heads, 2]: ln r1 and ln r2, so that no step of an optimiser can make r1 or r2 negative.
  posenc::View<Scalar, 2> weights() { return logarithms_; }
  posenc::View<const Scalar, 2> weights() const { return logarithms_; }

  /// Adds d_score x the derivative of the bias by each weight.
  void bias_backward(posenc::Index head, double distance, Scalar d_score, posenc::View<Scalar, 2> d_weights) const {
    const double reach = r2(head) * std::abs(distance);
    d_weights(head, 0) += d_score * bias(head, distance);
    d_weights(head, 1) += d_score * static_cast<Scalar>(-r1(head) * reach / (1 + reach));
  }

 private:
  Eigen::Tensor<Scalar, 2, Eigen::RowMajor> logarithms_;
};

static_assert(posenc::DifferentiableEncoding<Kerple<>>);

}  // namespace example
