// merge_attention: joins the results of the same queries over two disjoint sets of keys, such as two machines' shards.
// With a and b their log-sum-exps,
//
//   out = (e^a out + e^b part) / (e^a + e^b)        log_sum_exp = ln(e^a + e^b)
//
// Any number of parts may be joined in any order. One that saw no key, with lowest(), changes nothing.
#pragma once

#include "../detail/schedule/merge.hpp"

namespace posenc {

/// Joins `part` into `out`, both [batch, heads, queries, value_dim], each with the log_sum_exp that attention wrote.
/// It works in double, and rounds to out's elements once in each call.
template <detail::TensorLike Out, detail::TensorLike Part>
void merge_attention(Out&& out, View<double, 3> log_sum_exp, const Part& part, View<const double, 3> part_log_sum_exp) {
  detail::run_merge(detail::Operand<double>(detail::output_view<4>(out)), log_sum_exp,
                    detail::Operand<double>(detail::input_view<4>(part)), part_log_sum_exp);
}

}  // namespace posenc
