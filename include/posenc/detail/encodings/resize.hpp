// resize_grid's checks and its loop. Options is ResizeOptions.
#pragma once

#include <algorithm>
#include <array>

#include "../call/operand.hpp"
#include "axis_filter.hpp"

namespace posenc::detail {

inline void add_multiple(double factor, const double* from, Index count, double* to) {
  for (Index i = 0; i < count; ++i) to[i] += factor * from[i];
}

/// For each row of `out`, rows of the table are blended into one, and then that row's cells into out's.
template <class Options>
void run_resize(const Operand<double>& table, const Operand<double>& out, const Options& options) {
  using Method = decltype(options.method);
  const Check check("resize_grid");
  const std::array<Index, 3> from{table.extents[1], table.extents[2], table.width()};
  const std::array<Index, 3> to{out.extents[1], out.extents[2], out.width()};
  check(options.method == Method::bicubic || options.method == Method::bilinear,
        "method must be bicubic or bilinear, got {}", static_cast<int>(options.method));
  check(out.width() == table.width(), "out must have the table's width of {}, as [rows, columns, width], got {}",
        table.width(), to);
  check(!table.empty() || out.empty(), "the table must have a row and a column to fill out {} from, got {}", to, from);
  check_written(check, {{"out", out}}, {{"table", table}});
  if (out.empty()) return;

  const FilterKind kind{options.method == Method::bicubic, options.align_corners, options.antialias};
  const Index width = out.width(), row_size = from[1] * width;
  Scratch scratch;
  AxisFilter rows(scratch, kind, from[0], to[0]), columns(scratch, kind, from[1], to[1]);
  const Slots<double> lines(scratch, 2, row_size);
  double *const loaded = lines[0], *const blend = lines[1], *const cell = scratch.take<double>(width);

  for (Index row = 0; row < to[0]; ++row) {
    std::fill_n(blend, row_size, 0.0);
    for (const Tap& tap : rows.taps(row)) {
      table.load(0, tap.cell, 0, loaded, from[1]);
      add_multiple(tap.weight, loaded, row_size, blend);
    }
    for (Index column = 0; column < to[1]; ++column) {
      std::fill_n(cell, width, 0.0);
      for (const Tap& tap : columns.taps(column)) add_multiple(tap.weight, blend + tap.cell * width, width, cell);
      out.store(0, row, column, cell);
    }
  }
}

}  // namespace posenc::detail
