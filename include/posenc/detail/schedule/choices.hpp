// The choices that the forward and the backward pass make alike. Only those of threads depend on their number.
#pragma once

#include "../base/team.hpp"
#include "../call/attention_call.hpp"

namespace posenc::detail {

/// Whether each key is read once, by one block of queries.
inline bool streams_keys(const Problem& p) { return p.queries == 1 || p.group() * p.queries <= 64; }

/// Whether a block is too small to fill the lanes with queries, and so is scored by `dot`. That rounds differently from
/// the other products, and large scores magnify it, so whatever scores the keys again must make the same choice. Among
/// streamed keys, only that path steps over masked values, which may hold NaN.
template <class Scalar>
bool scores_by_dot(const AttentionCall<Scalar>& p) {
  return streams_keys(p) &&
         (4 * p.group() * p.queries < 7 * kernels<TileKernels<Scalar>>().pack || p.visible.has_masks());
}

/// Whether many queries are scored by products of bfloat16 as they are. The weights and the backward pass, which goes
/// by log_sum_exp, could not score them again with the same bits.
template <class Scalar>
bool scores_by_pairs(const AttentionCall<Scalar>& p) {
  if (!p.q.holds_bfloat16() || !p.source.memory.k.holds_bfloat16() || p.head_dim % 2 != 0) return false;
  if (streams_keys(p) || p.hooks.queries || p.hooks.tile_products || p.source.has_raw_keys()) return false;
  const auto are_quick = kernels<ColumnKernels<Scalar>>().pairs_are_quick;
  return !p.wants_weights() && !is_given(p.options.log_sum_exp) && are_quick != nullptr && are_quick();
}

/// A measure of the time, at least 1, in products. A key costs as much as 4 of its scores, and a query as 16.
inline Index work_of(const Problem& p) {
  const Index rows = p.batch * p.heads * p.queries, keys = p.needed().size();
  const Index scores = capped_product(rows + 4 * p.kv_head_count(), keys + 16);
  return capped_product(scores, p.head_dim + p.value_dim + 32);
}

/// How many KV heads go at a time. Threads wait for each other after each wave, so theirs has several tasks apiece and
/// is not very small.
inline Index heads_per_wave(const Problem& p, const Team& team, Index tasks_per_head, Index head_bytes) {
  if (team.size() == 1) return 1;
  constexpr Index wave_bytes = 4 << 20;
  return min_of(max_of(divide_up(4 * team.size(), tasks_per_head), wave_bytes / head_bytes), p.kv_head_count());
}

}  // namespace posenc::detail
