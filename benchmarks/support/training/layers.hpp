// The decoder's layers with weights. Each backward() adds to the gradients of its weights.
#pragma once

#include <algorithm>
#include <cmath>

#include "matrix.hpp"
#include "random.hpp"

namespace training {

struct Parameter {
  Matrix value;
  Matrix gradient;

  Parameter(Index rows, Index columns, float fill = 0)
      : value(Matrix::Constant(rows, columns, fill)), gradient(Matrix::Zero(rows, columns)) {}
};

/// y = x W, with no bias.
struct Linear {
  Parameter weight;  ///< [in, out]

  /// Uniform within 1 / sqrt(in), as in PyTorch.
  Linear(Index in, Index out, Random& random) : weight(in, out) {
    const double bound = 1 / std::sqrt(static_cast<double>(in));
    for (float& value : weight.value.reshaped<Eigen::RowMajor>()) {
      value = static_cast<float>(bound * (2 * random.uniform() - 1));
    }
  }

  Rows forward(Rows x, Buffer& y) const {
    add_to(x, y.resize(x.rows(), weight.value.cols()).setZero());
    return y.get();
  }

  /// y += x W
  void add_to(Rows x, Rows y) const {
    for (Index first = 0; first < x.rows(); first += strip) {
      strip_of(y, first).noalias() += strip_of(x, first) * weight.value;
    }
  }

  Rows backward(Rows x, Rows d_y, Buffer& d_x) {
    d_x.resize(x.rows(), x.cols()).setZero();
    for (Index first = 0; first < x.rows(); first += strip) {
      strip_of(d_x.get(), first).noalias() += strip_of(d_y, first) * weight.value.transpose();
      weight.gradient.noalias() += strip_of(x, first).transpose() * strip_of(d_y, first);
    }
    return d_x.get();
  }

 private:
  // Eigen packs this many rows of a small model on the stack, and they stay in cache between the two products.
  static constexpr Index strip = 128;

  static Rows strip_of(Rows x, Index first) {
    return {x.data() + first * x.cols(), std::min(strip, x.rows() - first), x.cols()};
  }
};

struct LayerNorm {
  /// What backward() needs of forward().
  struct Trace {
    Buffer standardised, inverse_deviations, output;
  };

  Parameter gain, shift;

  explicit LayerNorm(Index width) : gain(1, width, 1), shift(1, width) {}

  Rows forward(Rows x, Trace& trace) const {
    constexpr float epsilon = 1e-5F;
    Rows z = trace.standardised.resize(x.rows(), x.cols()), y = trace.output.resize(x.rows(), x.cols());
    Rows inverse = trace.inverse_deviations.resize(x.rows(), 1);
    const float share = 1 / static_cast<float>(x.cols());
    // Three loops, so that no row waits for the sum or the root of the one before.
    for (Index i = 0; i < x.rows(); ++i) z.row(i).array() = x.row(i).array() - x.row(i).sum() * share;
    for (Index i = 0; i < x.rows(); ++i) inverse(i, 0) = 1 / std::sqrt(z.row(i).squaredNorm() * share + epsilon);
    for (Index i = 0; i < x.rows(); ++i) {
      z.row(i) *= inverse(i, 0);
      y.row(i) = z.row(i).cwiseProduct(gain.value.row(0)) + shift.value.row(0);
    }
    return y;
  }

  /// Adds to d_x, as the residual stream needs, and spoils d_y.
  void backward(Trace& trace, Rows d_y, Rows d_x) {
    const Rows z = trace.standardised.get(), inverse = trace.inverse_deviations.get();
    const float share = 1 / static_cast<float>(z.cols());
    for (Index i = 0; i < z.rows(); ++i) {
      gain.gradient.row(0) += d_y.row(i).cwiseProduct(z.row(i));
      shift.gradient.row(0) += d_y.row(i);
      d_y.row(i).array() *= gain.value.row(0).array();
    }
    for (Index i = 0; i < z.rows(); ++i) {
      const float mean = d_y.row(i).sum() * share, along = d_y.row(i).dot(z.row(i)) * share;
      d_x.row(i).array() += inverse(i, 0) * (d_y.row(i).array() - mean - along * z.row(i).array());
    }
  }
};

}  // namespace training
