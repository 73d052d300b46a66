// merge_attention: joins the results of the same queries over two disjoint sets of keys, such as two machines' shards.
// With a and b their log-sum-exps,
//
//   out = (e^a out + e^b part) / (e^a + e^b)        log_sum_exp = ln(e^a + e^b)
//
// Any number of parts may be joined in any order. One that saw no key, with lowest(), changes nothing.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>

#include "../core/memory.hpp"
#include "../core/operand.hpp"

namespace posenc {
namespace detail {
inline namespace POSENC_ISA {

template <class Real = double>
void merge(const Operand<Real>& out, const View<Real, 3>& log_sum, const Operand<Real>& part,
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

}  // namespace POSENC_ISA
}  // namespace detail

inline namespace POSENC_ISA {

/// Joins `part` into `out`, both [batch, heads, queries, value_dim], each with the log_sum_exp that attention wrote.
/// It works in double, and rounds to out's elements once in each call.
template <detail::TensorLike Out, detail::TensorLike Part>
void merge_attention(Out&& out, View<double, 3> log_sum_exp, const Part& part, View<const double, 3> part_log_sum_exp) {
  detail::merge(detail::Operand<double>(detail::output_view<4>(out)), log_sum_exp,
                detail::Operand<double>(detail::input_view<4>(part)), part_log_sum_exp);
}

}  // namespace POSENC_ISA
}  // namespace posenc
