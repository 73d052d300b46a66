// merge_attention's checks and its loop.
#pragma once

#include <cmath>

#include "../call/operand.hpp"

namespace posenc::detail {

template <class Real = double>
void run_merge(const Operand<Real>& out, const View<Real, 3>& log_sum, const Operand<Real>& part,
               const View<const Real, 3>& part_log_sum) {
  const Check check("merge_attention");
  const std::array<Index, 3> rows{out.extents[0], out.extents[1], out.extents[2]};
  check(part.extents == out.extents, "part must have out's shape {}, got {}", out.extents, part.extents);
  check(extents_of(log_sum) == rows, "log_sum_exp must have the shape {}, got {}", rows, extents_of(log_sum));
  check(extents_of(part_log_sum) == rows, "part_log_sum_exp must have the shape {}, got {}", rows,
        extents_of(part_log_sum));
  check_written(check, {{"log_sum_exp", Region(log_sum)}, {"out", out}},
                {{"part", part}, {"part_log_sum_exp", Region(part_log_sum)}});

  Scratch scratch;
  const Slots<Real> values(scratch, 2, out.width());
  for (Index index = 0; index < rows[0] * rows[1] * rows[2]; ++index) {
    const Index batch = index / (rows[1] * rows[2]), head = index / rows[2] % rows[1], query = index % rows[2];
    Real& a = log_sum(batch, head, query);
    const Real b = part_log_sum(batch, head, query);
    if (is_lowest_or_less(b)) continue;
    part.load(batch, head, query, values[1]);
    if (is_lowest_or_less(a)) {
      a = b;
    } else {
      const Real most = max_of(a, b), own = std::exp(a - most), other = std::exp(b - most);
      out.load(batch, head, query, values[0]);
      for (Index i = 0; i < out.width(); ++i)
        values[1][i] = (own * values[0][i] + other * values[1][i]) / (own + other);
      a = most + std::log(own + other);
    }
    out.store(batch, head, query, values[1]);
  }
}

}  // namespace posenc::detail
