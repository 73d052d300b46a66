// A layer's projection, y = x W^T + b, on the same product as attention's scores.
#pragma once

#include "../../attention/linear.hpp"
#include "../base/ownership.hpp"
#include "../base/random.hpp"
#include "../base/team.hpp"
#include "../kernels/tables.hpp"

namespace posenc::detail {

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

/// From dense x, [rows, in], to dense y, [rows, out].
template <class Scalar>
POSENC_NOINLINE void project(const Projection<const Scalar>& projection, const Scalar* x, Index rows, Scalar* y,
                             const Threads& threads) {
  constexpr Index block_rows = 16 * panel_rows, block_columns = 24;
  const Index outputs = projection.weight.extent(0), inputs = projection.weight.extent(1);
  const Index across = divide_up(outputs, block_columns);
  const Team team = team_for(threads, capped_product(rows + 4, outputs * inputs));  // a weight costs 4 products to read
  const Product<Scalar> dot = kernels<ProductKernels<Scalar>>().dot;
  team.run(divide_up(rows, block_rows) * across, [&](Index task, Index /*worker*/) {
    const Span some = Span{0, rows}.piece(task / across, block_rows);
    const Span columns = Span{0, outputs}.piece(task % across, block_columns);
    const MatrixB weights{&projection.weight(columns.first, 0), columns.size(), inputs, inputs};
    for (Index row = some.first; row < some.last; row += panel_rows) {
      dot({min_of(panel_rows, some.last - row), x + row * inputs, inputs, y + row * outputs + columns.first, outputs},
          weights);
    }
    if (projection.bias.extent(0) == 0) return;
    kernels<RowKernels<Scalar>>().add({&projection.bias(columns.first), some.size(), columns.size(), 0},
                                      y + some.first * outputs + columns.first, outputs);
  });
}

}  // namespace posenc::detail
