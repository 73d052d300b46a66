// Stretches a table that was learned for one grid of patches over another, to run a vision model at a new resolution.
// It equals PyTorch's interpolate(size = ...). Each axis is resampled on its own, from n cells to m:
//
//                   output i is read at, in the table's cells       4 cells to 2:   0   1   2   3
//   by default      (i + 1/2) n / m - 1/2                                             ^       ^
//   align_corners   i (n - 1) / (m - 1)                                             ^           ^
#pragma once

#include "../detail/encodings/resize.hpp"

namespace posenc {

enum class Interpolation { bicubic, bilinear };

struct ResizeOptions {
  Interpolation method = Interpolation::bicubic;
  bool align_corners = false;  ///< the centres of the corner cells coincide, not the edges of the grids
  /// In shrinking, the filter widens to cover every cell. As in PyTorch, this also chooses another cubic and another
  /// rule at the edges, so it matters in enlarging too.
  bool antialias = false;
};

/// `table` and `out` are [rows, columns, width], with the same width, and must not overlap. Their element types may
/// differ: it works in double, and rounds once. Leave out rows that are no patch, such as a class token's.
template <detail::TensorLike Table, detail::TensorLike Out>
void resize_grid(const Table& table, Out&& out, const ResizeOptions& options = {}) {
  detail::run_resize(detail::Operand<double>(detail::input_view<3>(table)),
                     detail::Operand<double>(detail::output_view<3>(out)), options);
}

}  // namespace posenc
