// The backward pass of a projection y = x W^T + b:   d_x += d_y W      d_W += d_y^T x      d_b += the sum of d_y's rows
#pragma once

#include "linear.hpp"
#include "sums.hpp"

namespace posenc::detail {

/// Takes its memory when it is made, so that a layer cannot run out between two of its gradients.
template <class Scalar>
class ProjectionBackward {
 public:
  /// For projections of up to `rows` rows, and up to `width` inputs and outputs.
  ProjectionBackward(Index rows, Index width, const Threads& threads, Scratch& scratch)
      : threads_(threads),
        team_(team_for(threads, capped_product(rows, width * width))
                  .at_most(divide_up(max_of(rows, width), block_rows) * divide_up(width, block_columns))),
        a_blocks_(scratch, team_.size(), block_rows * block_depth),
        b_blocks_(scratch, team_.size(), block_depth * block_columns),
        c_totals_(scratch, team_.size(), block_rows * block_columns),
        bias_totals_(scratch.take<double>(width)) {}

  /// Matrices have a row for each token.
  void add_input_gradient(const Projection<const Scalar>& projection, const View<Scalar, 2>& d_y,
                          const View<Scalar, 2>& d_x) const {
    if (is_given(d_x)) add_product(d_y, false, projection.weight, d_x);
  }

  /// To those views of `gradient` that are given.
  void add_own_gradient(const View<Scalar, 2>& x, const View<Scalar, 2>& d_y,
                        const Projection<Scalar>& gradient) const {
    if (is_given(gradient.weight)) add_product(d_y, true, x, gradient.weight);
    const Index outputs = gradient.bias.extent(0);
    if (outputs == 0) return;
    std::fill_n(bias_totals_, outputs, 0.0);
    kernels<GradientKernels<Scalar>>().add_to_totals({d_y.data(), d_y.extent(0), outputs, d_y.stride(0)}, bias_totals_,
                                                     0);
    add_totals(bias_totals_, View<Scalar, 2>(gradient.bias.data(), {1, outputs}));
  }

 private:
  static constexpr Index block_rows = 16 * panel_rows, block_columns = 128, block_depth = 256;

  /// c += a b, or a^T b. Each block of c has one owner, so any number of threads gives the same bits.
  POSENC_NOINLINE void add_product(const View<const Scalar, 2>& a, bool transposed, const View<const Scalar, 2>& b,
                                   const View<Scalar, 2>& c) const {
    constexpr Index pieces_per_flush = 16;
    const Span all_rows{0, c.extent(0)}, all_columns{0, c.extent(1)}, all_steps{0, b.extent(0)};
    const Index across = divide_up(all_columns.size(), block_columns);
    const Index pieces = divide_up(all_steps.size(), block_depth);
    const Team team =
        team_.at_most(team_for(threads_, capped_product(all_steps.size(), c.extent(0) * c.extent(1))).size());
    team.run(divide_up(all_rows.size(), block_rows) * across, [&](Index task, Index worker) {
      const Span rows = all_rows.piece(task / across, block_rows),
                 columns = all_columns.piece(task % across, block_columns);
      const View<Scalar, 2> block = c.slice(0, rows.first, rows.size()).slice(1, columns.first, columns.size());
      double* const totals = c_totals_[worker];
      const bool flushes = pieces > pieces_per_flush;
      if (flushes) std::fill_n(totals, rows.size() * columns.size(), 0.0);
      for (Index piece = 0; piece < pieces; ++piece) {
        for (Index r = 0; flushes && piece % pieces_per_flush == 0 && r < rows.size(); ++r) {
          kernels<RowKernels<Scalar>>().flush(&block(r, 0), columns.size(), totals + r * columns.size(), 1, 1);
        }
        const Span steps = all_steps.piece(piece, block_depth);
        const Index depth = steps.size();
        if (transposed)
          tiles_.transpose({&a(steps.first, rows.first), depth, rows.size(), a.stride(0)}, a_blocks_[worker], depth);
        add_piece(transposed ? a_blocks_[worker] : &a(rows.first, steps.first), transposed ? depth : a.stride(0),
                  b.slice(0, steps.first, depth).slice(1, columns.first, columns.size()), block, b_blocks_[worker]);
      }
      if (flushes) add_totals(totals, block);
    });
  }

  /// c += a b, for one block.
  void add_piece(const Scalar* a, Index a_stride, const View<const Scalar, 2>& b, const View<Scalar, 2>& c,
                 Scalar* panels) const {
    const Index depth = b.extent(0), columns = b.extent(1);
    const Index panel = tiles_.panel_columns;
    tiles_.to_panels({b.data(), depth, columns, b.stride(0)}, panels, depth * panel);
    for (Index r = 0; r < c.extent(0); r += panel_rows) {
      multiply_({min_of(panel_rows, c.extent(0) - r), a + r * a_stride, a_stride, &c(r, 0), c.stride(0),
                 accumulate<Scalar>.data()},
                {panels, depth, columns, panel, depth * panel});
    }
  }

  const TileKernels<Scalar>& tiles_ = kernels<TileKernels<Scalar>>();
  Product<Scalar> multiply_ = kernels<ProductKernels<Scalar>>().multiply;
  Threads threads_;
  Team team_;
  Slots<Scalar> a_blocks_, b_blocks_;
  Slots<double> c_totals_;
  double* bias_totals_;
};

}  // namespace posenc::detail
