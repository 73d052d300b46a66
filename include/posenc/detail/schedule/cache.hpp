// How keys get into a KvCache, and attention over it.
#pragma once

#include "../call/cache.hpp"
#include "cache_tokens.hpp"
#include "forward.hpp"

namespace posenc::detail {

/// Brings the cache to the state `next`, which state_after has given for these keys, values and positions.
template <class Scalar>
void store_tokens(const CacheCall<Scalar>& cache, const CacheState& next, const Operand<Scalar>& k,
                  const Operand<Scalar>& v, const CallPositions* given = nullptr) {
  const Index start = cache.state.size + cache.state.order.evicted, sinks = next.order.sinks, count = k.extents[2];
  double first_position = 0;
  const auto positions_of = [&](Index batch) {  // good until it is called again
    if (given != nullptr) return given->tokens(batch, 0);
    return CallPositions::counting_from(first_position = cache.positions.next(cache.state, batch));
  };
  Scratch scratch;
  Scalar* const buffer = count > 0 ? scratch.take<Scalar>(max_of(Staging(k).size, Staging(v).size)) : nullptr;

  // These count among the new tokens, of which some may be evicted at once.
  const Span new_sinks{0, min_of(count, sinks - start)},
      recent{max_of<Index>(0, sinks + next.order.evicted - start), count};
  const NewTokens<Scalar> keys{cache, "k", k, cache.hooks.keys, buffer}, values{cache, "v", v, {}, buffer},
      raw_keys{cache, "k", k, {}, buffer};

  // Rows that hold no token may be written before an Error, so then each number is checked only as it is stored.
  const bool evicts = next.order.evicted > cache.state.order.evicted;
  for (Index batch = 0; evicts && batch < k.extents[0]; ++batch) {
    const Tokens positions = positions_of(batch);
    keys.check(batch, {0, count}, positions);
    values.check(batch, {0, count}, positions);
    raw_keys.check(batch, new_sinks, positions);
  }
  // to_key: from a token to the key that it becomes
  const auto store = [&](Index batch, const Tokens& positions, Span tokens, Index to_key) {
    while (!tokens.empty()) {
      const Span run = next.order.first_run(tokens.shifted(to_key)), some = run.shifted(-to_key);
      keys.store(batch, some, positions, cache.keys, next.order.row(run.first), evicts);
      values.store(batch, some, positions, cache.values, next.order.row(run.first), evicts);
      tokens.first = some.last;
    }
  };
  for (Index batch = 0; batch < k.extents[0]; ++batch) {
    const Tokens positions = positions_of(batch);
    store(batch, positions, new_sinks, start);
    store(batch, positions, recent, start - next.order.evicted);
    if (!new_sinks.empty()) raw_keys.store(batch, new_sinks, positions, cache.raw_sinks, start, evicts);
  }
  cache.state = next;
}

template <class Scalar>
void run_append(const CacheCall<Scalar>& cache, const Operand<Scalar>& k, const Operand<Scalar>& v,
                const Positions* positions) {
  std::optional<CallPositions> given;
  if (positions != nullptr) given.emplace(cache.check, "positions", *positions, k.extents[0], k.extents[2]);
  const CallPositions* const own = given ? &*given : nullptr;
  store_tokens(cache, cache.state_after(k, v, own), k, v, own);
}

template <class Scalar>
void run_cached_attention(const CacheCall<Scalar>& cache, const Operand<Scalar>& q, const Operand<Scalar>& out,
                          const AttentionOptions& options) {
  cache.attend(cache.state, q, out, options,
               [&](const AttentionCall<Scalar>& call) { run_forward(cache.check, call); });
}

POSENC_COMPILED_FUNCTION(run_append);
POSENC_COMPILED_FUNCTION(run_cached_attention);

}  // namespace posenc::detail
