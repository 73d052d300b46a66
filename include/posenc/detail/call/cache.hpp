// CacheCall: a KvCache without its element type, and the checks of what one call does with it and one encoding.
#pragma once

#include "attention_call.hpp"
#include "cache_state.hpp"

namespace posenc::detail {

template <class Scalar>
class CacheCall {
 public:
  Check check;
  Hooks<Scalar> hooks;
  CacheState& state;
  StoredPositions<>& positions;
  KeyTensor<Scalar> keys, values;  // [batch, kv_heads, capacity, width]
  Operand<Scalar> raw_sinks;
  double overflow;  // the least size that becomes infinite in the cache; 0 where none does

  /// Only an append writes to the cache.
  template <class Cache>
  CacheCall(const Check& call, const Hooks<Scalar>& encoding, const Cache& cache)
      : check(call),
        hooks(encoding),
        state(const_cast<CacheState&>(cache.checked_state(call))),
        positions(const_cast<StoredPositions<>&>(cache.positions_)),
        keys(cache.rows_of(cache.keys_, cache.capacity(), cache.options_.head_dim)),
        values(cache.rows_of(cache.values_, cache.capacity(), cache.value_dim())),
        raw_sinks(cache.rows_of(cache.raw_sinks_, cache.sinks(), cache.options_.head_dim)),
        overflow(keys.element_size < Index{sizeof(Scalar)} ? overflows_from<typename Cache::Stored> : 0),
        evicts_(cache.options_.sinks.has_value()) {
    check(state.size == 0 || state.fingerprint == key_fingerprint(hooks),
          "the cache is stale: its keys must come from this encoding, got {} from another, or from another at_length; "
          "clear() it and append them again, or use at_length(the longest context) from the start",
          state.size);
  }

  /// Checks an append, whose positions may be `given`, and leaves what the cache holds as it is.
  CacheState state_after(const Region& k, const Region& v, const CallPositions* given = nullptr) const {
    const Index tokens = k.extents[2];
    const auto shape = [&](const Region& own) { return Extents{own.extents[0], own.extents[1], tokens, own.width()}; };
    check(k.extents == shape(keys), "k must have the cache's shape {} (batch, kv_heads, tokens, head_dim), got {}",
          shape(keys), k.extents);
    check(v.extents == shape(values), "v must have the cache's shape {} (batch, kv_heads, tokens, value_dim), got {}",
          shape(values), v.extents);
    const Index excess = max_of<Index>(state.size + tokens - capacity(), 0);
    check(excess == 0 || evicts_,
          "a full cache takes no more: tokens must fit its capacity of {}, got {} on top of {}; enlarge it, or set "
          "sinks to stream",
          capacity(), tokens, state.size);
    check(given == nullptr || state.order.sinks == 0,
          "a cache with sinks counts its own positions, got others for one with {}", state.order.sinks);
    const bool stores = tokens > 0 && (given != nullptr || state.axes > 0);
    CacheState next = stores ? with_positions(tokens, given) : state;
    next.size = state.size + tokens - excess;
    next.order.evicted += excess;
    next.fingerprint = key_fingerprint(hooks);
    if (stores) next.column += state.size + min_of(tokens, capacity()) - next.size;
    const Limits limits = limits_at(next);
    if (hooks.keys) check_size(check, "k", "head_dim", limits.head_dim, keys.width());
    if (given != nullptr && (hooks.keys || hooks.add_bias || hooks.has_tiles())) given->check_limits(check, limits);
    for (Index row = 0; given == nullptr && row < (state.axes > 0 ? keys.extents[0] : 1); ++row) {
      const double first = positions.next(state, row);
      check(tokens == 0 || first <= static_cast<double>(max_position - tokens),
            "positions must stay below 2^53, got {} tokens from {}", tokens, first);
      const CallPositions counted("positions", {&first}, tokens);
      if (hooks.keys || hooks.has_tiles()) counted.check_limits(check, limits);
    }
    return next;
  }

  /// Checks attention over the cache in the state `at`, and gives it to `run`.
  void attend(const CacheState& at, const Operand<Scalar>& q, const Operand<Scalar>& out,
              const AttentionOptions& options, Callback<void(const AttentionCall<Scalar>&)> run) const {
    check(!options.key_positions && !options.query_positions, "a cache has its own positions, got {}",
          options.key_positions ? "key_positions" : "query_positions");
    const Index recent = at.size - at.order.sinks;
    check(at.order.evicted == 0 || options.query_offset || q.extents[2] <= recent,
          "the queries' own tokens must not have been evicted, so at most {} may go at once, got {}", recent,
          q.extents[2]);
    check(!options.chunk || at.order.evicted == 0 || at.order.sinks == 0,
          "once tokens are evicted, a chunk needs sinks of 0, got {}", at.order.sinks);
    const Index offset = options.query_offset.value_or(at.size - q.extents[2]);
    check(at.axes == 0 || q.extents[2] == 0 || (offset >= 0 && offset <= at.size - q.extents[2]),
          "the queries take the positions of its tokens, so they must lie among those {}, got {} from index {}",
          at.size, q.extents[2], offset);
    const auto first = static_cast<double>(at.order.evicted);
    const PositionRows rows = at.axes > 0 ? positions.rows(at) : PositionRows{&first};
    Hooks<Scalar> own = hooks;
    own.limits = limits_at(at, offset, q.extents[2]);
    KeyValues<Scalar> kv{keys, values, {at.order, CallPositions("key_positions", rows, at.size)}};
    kv.k.extents[2] = kv.v.extents[2] = at.size;
    if (at.order.evicted > 0 && at.order.sinks > 0) kv.raw_sinks = raw_sinks;
    const AttentionCall<Scalar> call(check, own, q, kv, out, options);
    if (call.has_queries() && at.order.evicted > 0) check_reach(at, call);
    run(call);
  }

 private:
  Index capacity() const { return keys.extents[2]; }

  /// The state with its axes and its column once the positions of the last new tokens that fit are written.
  CacheState with_positions(Index tokens, const CallPositions* given) const {
    const Index axes = given != nullptr ? given->axes() : 1, count = min_of(tokens, capacity());
    check.between("the axes of positions", axes, 1, max_axes);
    check(axes == 1 || state.axes <= 1 || axes == state.axes,
          "positions must have one axis or the {} axes of those in the cache, got {}", state.axes, axes);
    const CacheState wider = positions.widened(state, max_of(axes, state.axes), count);
    Index start_row = -1;
    double start = 0;
    positions.write(wider, Span{0, count}.shifted(state.size), [&](Index axis, Index row, Index token) {
      const Index index = token - state.size + tokens - count;
      if (given != nullptr) return given->tokens(row, 0).position(index, axis);
      if (std::exchange(start_row, row) != row) start = positions.next(state, row);
      return start + static_cast<double>(index);
    });
    return wider;
  }

  /// Once tokens are evicted, places in the stream grow without end, and only distances mean anything. A context
  /// length then bounds the side-by-side sequence, with `queries` from index `first`, or the span of stored positions.
  Limits limits_at(const CacheState& at, Index first = 0, Index queries = 0) const {
    Limits limits = hooks.limits;
    if (at.order.evicted == 0) return limits;
    check(limits.relative,
          "to evict, the encoding must be relative, got one that depends on absolute position after {} tokens; "
          "use a larger capacity, or clear() the cache",
          capacity());
    if (limits.extensible) {
      auto length = static_cast<double>(at.axes > 0 ? 0 : max_of(at.size, min_of(first, max_position) + queries));
      for (Index row = 0; at.axes > 0 && row < keys.extents[0]; ++row) {
        const PositionRange held =
            CallPositions("", positions.rows(at), at.size).part(row, {0, at.size}).range({0, at.size});
        length = max_of(length, std::floor(held.most - held.least) + 1);
      }
      check(length <= static_cast<double>(limits.max_length),
            "the kept tokens must fit the context length {}, got {}; use at_length({})", limits.max_length, length,
            at.axes > 0 ? "their span" : "capacity");
      limits.max_length = 0;
    }
    return limits;
  }

  /// A cache that is at least as large as the window or the chunk promises each query the keys that it would see in
  /// decoding token by token: all of them or, where the sinks leave less room than that, a full ring. A smaller cache
  /// evicts by intent.
  void check_reach(const CacheState& at, const Problem& problem) const {
    const Index first = max_of(problem.query_offset, at.order.sinks), held = first - at.order.sinks + 1;
    const Index window = problem.options.window.value_or(largest<Index>),
                chunk = problem.options.chunk.value_or(largest<Index>);
    if (min_of(window, chunk) > capacity() || first >= problem.query_offset + problem.queries) return;
    const Index reach = problem.options.chunk ? min_of(window, (first + at.order.evicted) % chunk + 1) : window;
    check(held >= min_of(reach, at.order.ring),
          "keys inside the {} of {} must not have been evicted, which here needs a capacity of {}, got {}; "
          "give it that from the start, or append and drop fewer tokens at once",
          reach == window ? "window" : "chunk", reach == window ? window : chunk, capacity() + reach - held,
          capacity());
  }

  bool evicts_;
};

}  // namespace posenc::detail
