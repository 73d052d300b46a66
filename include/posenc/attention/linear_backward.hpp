// The backward pass of a projection y = x W^T + b:   d_x += d_y W      d_W += d_y^T x      d_b += the sum of d_y's rows
#pragma once

#include <algorithm>

#include "linear.hpp"

namespace posenc::detail {
inline namespace POSENC_ISA {

/// c += a b, or a^T b. Each block of c has one owner, so any number of threads gives the same bits.
template <class Scalar>
void add_product(const View<const Scalar, 2>& a, bool transposed, const View<const Scalar, 2>& b,
                 const View<Scalar, 2>& c, const Threads& threads) {
  constexpr Index panel = panel_width<Scalar>, block_rows = 16 * strip_rows, block_columns = 128, block_depth = 256;
  constexpr Index products_per_thread = 1 << 17;
  const Span all_rows{0, c.extent(0)}, all_columns{0, c.extent(1)}, all_steps{0, b.extent(0)};
  const Index across = divide_up(all_columns.size(), block_columns);
  const Team team(threads, capped_product(all_steps.size(), c.extent(0) * c.extent(1)) / products_per_thread);
  Scratch scratch;
  const Slots<Scalar> a_blocks(scratch, team.size(), transposed ? block_rows * block_depth : 0);
  const Slots<Scalar> b_blocks(scratch, team.size(), block_depth * block_columns);

  team.run(divide_up(all_rows.size(), block_rows) * across, [&](Index task, Index worker) {
    const Span rows = all_rows.piece(task / across, block_rows),
               columns = all_columns.piece(task % across, block_columns);
    for (Index piece = 0; piece < divide_up(all_steps.size(), block_depth); ++piece) {
      const Span steps = all_steps.piece(piece, block_depth);
      const Index depth = steps.size(), a_stride = transposed ? depth : a.stride(0);
      if (transposed) transpose(&a(steps.first, rows.first), a.stride(0), depth, rows.size(), a_blocks[worker], depth);
      const Scalar* const a_rows = transposed ? a_blocks[worker] : &a(rows.first, steps.first);
      for (Index step = 0; step < depth; ++step) {
        for (Index j = 0; j < columns.size(); j += panel) {
          convert_row<Scalar>(&b(steps.first + step, columns.first + j), min_of(panel, columns.size() - j),
                              b_blocks[worker] + j * depth + step * panel);
        }
      }
      for (Index r = 0; r < rows.size(); r += strip_rows) {
        multiply<Scalar, Scalar>({min_of(strip_rows, rows.size() - r), a_rows + r * a_stride, a_stride,
                                  &c(rows.first + r, columns.first), c.stride(0), keep_all<Scalar>.data()},
                                 {b_blocks[worker], depth, columns.size(), panel, depth * panel});
      }
    }
  });
}

/// x is [rows, in] and d_y [rows, out]. It adds to the views of `gradient` and to d_x, where they are given.
template <class Scalar>
void project_backward(const Projection<const Scalar>& projection, const View<Scalar, 2>& x, const View<Scalar, 2>& d_y,
                      const Projection<Scalar>& gradient, const View<Scalar, 2>& d_x, const Threads& threads) {
  if (is_given(d_x)) add_product<Scalar>(d_y, false, projection.weight, d_x, threads);
  if (is_given(gradient.weight)) add_product<Scalar>(d_y, true, x, gradient.weight, threads);
  for (Index row = 0; gradient.bias.extent(0) > 0 && row < d_y.extent(0); ++row) {
    add_row(&d_y(row, 0), d_y.extent(1), gradient.bias.data());
  }
}

}  // namespace POSENC_ISA
}  // namespace posenc::detail
