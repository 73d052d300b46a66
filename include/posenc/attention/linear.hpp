// A layer's projection, y = x W^T + b, on the same product as attention's scores.
#pragma once

#include <algorithm>
#include <cmath>

#include "../core/memory.hpp"
#include "../core/ownership.hpp"
#include "../core/random.hpp"
#include "../core/rows.hpp"
#include "../core/threads.hpp"
#include "../core/view.hpp"
#include "products.hpp"

namespace posenc {

/// Views of one projection's parameters.
template <class T>
struct Projection {
  View<T, 2> weight;  ///< [out, in], as PyTorch stores it
  View<T, 1> bias;    ///< [out]; empty in a layer without biases

  Projection() = default;
  Projection(View<T, 2> weight_view, View<T, 1> bias_view) : weight(weight_view), bias(bias_view) {}
  Projection(const Projection&) = default;

  /// As in View: `a.query() = b.query()` would copy no weight, so it must not compile.
  Projection& operator=(const Projection&) & = default;
};

namespace detail {

/// Owns what a Projection shows.
template <class Scalar>
class Linear {
 public:
  Linear() = default;

  /// With weights that keep the variance of the input, and biases of zero.
  Linear(Index outputs, Index inputs, bool biases, NormalSource& normal)
      : outputs_(outputs), inputs_(inputs), weight_(to_size(outputs * inputs)), bias_(to_size(biases ? outputs : 0)) {
    normal.fill<Scalar>(weight_, 1 / std::sqrt(static_cast<double>(inputs)));
  }

  void set_zero() {
    std::fill(weight_.begin(), weight_.end(), Scalar{0});
    std::fill(bias_.begin(), bias_.end(), Scalar{0});
  }

  Projection<Scalar> views() { return {{weight_.data(), shape()}, {bias_.data(), {bias_.size()}}}; }
  Projection<const Scalar> views() const { return {{weight_.data(), shape()}, {bias_.data(), {bias_.size()}}}; }

  /// Whether a copy of the other needs no new memory.
  bool has_sizes_of(const Linear& other) const {
    return weight_.size() == other.weight_.size() && bias_.size() == other.bias_.size();
  }

 private:
  Shape<2> shape() const {
    intact_.check("MultiHeadAttention");
    return {outputs_, inputs_};
  }

  Index outputs_ = 0, inputs_ = 0;
  AlignedVector<Scalar> weight_, bias_;
  Intact intact_;
};

inline namespace POSENC_ISA {

/// From dense x, [rows, in], to dense y, [rows, out].
template <class Scalar>
void project(const Projection<const Scalar>& projection, const Scalar* x, Index rows, Scalar* y,
             const Threads& threads) {
  constexpr Index block_rows = 16 * strip_rows, block_columns = 24, products_per_thread = 1 << 17;
  const Index outputs = projection.weight.extent(0), inputs = projection.weight.extent(1);
  const Index across = divide_up(outputs, block_columns);
  const Team team(threads, capped_product(rows, outputs * inputs) / products_per_thread);
  team.run(divide_up(rows, block_rows) * across, [&](Index task, Index /*worker*/) {
    const Span some = Span{0, rows}.piece(task / across, block_rows);
    const Span columns = Span{0, outputs}.piece(task % across, block_columns);
    const Factor weights{&projection.weight(columns.first, 0), columns.size(), inputs, inputs, 0};
    for (Index row = some.first; row < some.last; row += strip_rows) {
      dot<Scalar, Scalar>(
          {min_of(strip_rows, some.last - row), x + row * inputs, inputs, y + row * outputs + columns.first, outputs},
          weights);
    }
    for (Index row = some.first; row < some.last && projection.bias.extent(0) > 0; ++row) {
      add_row(&projection.bias(columns.first), columns.size(), y + row * outputs + columns.first);
    }
  });
}

}  // namespace POSENC_ISA
}  // namespace detail
}  // namespace posenc
