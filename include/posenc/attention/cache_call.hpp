// CacheCall: how keys get into a KvCache and how attention reads them, with the checks of both.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>

#include "fused.hpp"
#include "key_order.hpp"

namespace posenc::detail {

/// Which tokens a cache holds. Kept token i was token i of the stream if it is a sink, and token i + evicted if not.
struct CacheState {
  Index size = 0;
  KeyOrder order = {};
  std::uint64_t fingerprint = 0;  // of the encoding of the keys
};

/// 0 for all encodings that leave keys as they are.
template <class Scalar>
std::uint64_t key_fingerprint(const Hooks<Scalar>& hooks) {
  return hooks.keys == nullptr ? 0 : hash_with(hooks.limits.fingerprint, 0) | 1U;
}

inline namespace POSENC_ISA {

/// What one call does with one cache and one encoding.
template <class Scalar, class Cache>
class CacheCall {
 public:
  CacheCall(const Check& check, const Hooks<Scalar>& hooks, const Cache& cache)
      : check_(check), hooks_(hooks), cache_(cache), shape_(cache.options_) {
    check(static_cast<bool>(cache.intact_), "the cache must have its memory, got one that has been moved from");
    check(cache.size() == 0 || cache.state_.fingerprint == key_fingerprint(hooks),
          "the cache is stale: its keys must come from this encoding, got {} from another, or from another at_length; "
          "clear() it and append them again, or use at_length(the longest context) from the start",
          cache.size());
  }

  const CacheState& state() const { return cache_.state_; }

  /// Checks an append, and changes nothing.
  CacheState state_after(const Region& k, const Region& v) const {
    const Index tokens = k.extents[2];
    const Extents keys{shape_.batch, shape_.kv_heads, tokens, shape_.head_dim};
    const Extents values{shape_.batch, shape_.kv_heads, tokens, cache_.value_dim()};
    check_(k.extents == keys, "k must have the cache's shape {} (batch, kv_heads, tokens, head_dim), got {}", keys,
           k.extents);
    check_(v.extents == values, "v must have the cache's shape {} (batch, kv_heads, tokens, value_dim), got {}", values,
           v.extents);
    const Index excess = max_of<Index>(cache_.size() + tokens - shape_.capacity, 0);
    check_(excess == 0 || shape_.sinks.has_value(),
           "a full cache takes no more: tokens must fit its capacity of {}, got {} on top of {}; enlarge it, or set "
           "sinks to stream",
           shape_.capacity, tokens, cache_.size());
    CacheState next = state();
    next.size += tokens - excess;
    next.order.evicted += excess;
    next.fingerprint = key_fingerprint(hooks_);
    const Hooks<Scalar> hooks = hooks_at(next);
    if (hooks.keys != nullptr) {
      check_size(check_, "k", "head_dim", hooks.limits.head_dim, shape_.head_dim);
      const Positions positions = Positions::from(next.order.evicted);
      Timeline(check_, "positions", positions, shape_.batch, next.size).check_limits(check_, hooks.limits);
    }
    return next;
  }

  void append(Cache& cache, const CacheState& next, const Operand<Scalar>& k, const Operand<Scalar>& v) const {
    const Index start = state().size + state().order.evicted, end = start + k.extents[2], evicted = next.order.evicted;
    const Operand<Scalar> keys(rows_of(cache.keys_, shape_.capacity)), values(rows_of(cache.values_, shape_.capacity));
    Scratch scratch;
    Scalar* const stage = scratch.take<Scalar>(shape_.kv_heads * block_tokens * max_of(k.width(), v.width()));
    const Span new_sinks{start, min_of(end, cache.sinks())};
    check_range("k", k, {0, end - start}, stage, hooks_.keys, start);
    check_range("v", v, {0, end - start}, stage, nullptr, start);
    if (hooks_.keys != nullptr) check_range("k", k, new_sinks.shifted(-start), stage, nullptr, start);

    const auto store = [&](Span places, Index first_key) {  // places in the stream, and the key that the first becomes
      next.order.for_each_run(places.shifted(first_key - places.first), [&](Span run, Span rows) {
        const Span tokens = run.shifted(places.first - first_key - start);
        copy(k, tokens, keys, rows.first, stage, hooks_.keys, start);
        copy(v, tokens, values, rows.first, stage, nullptr, start);
      });
    };
    const Span recent{max_of(start, cache.sinks() + evicted), end};
    store(new_sinks, start);
    store(recent, recent.first - evicted);
    if (!new_sinks.empty()) {
      copy(k, new_sinks.shifted(-start), Operand<Scalar>(rows_of(cache.raw_sinks_, cache.sinks())), start, stage,
           nullptr, 0);
    }
    cache.state_ = next;
  }

  /// Checks attention over the cache in the state `at`, then calls `prepare` to bring it there, then attends.
  template <class Prepare>
  void attend(const CacheState& at, const Operand<Scalar>& q, const Operand<Scalar>& out, AttentionOptions options,
              const Prepare& prepare) const {
    check_(!options.key_positions && !options.query_positions, "a cache has its own positions, got {}",
           options.key_positions ? "key_positions" : "query_positions");
    const Index recent = at.size - cache_.sinks();
    check_(at.order.evicted == 0 || options.query_offset || q.extents[2] <= recent,
           "the queries' own tokens must not have been evicted, so at most {} may go at once, got {}", recent,
           q.extents[2]);
    options.key_positions = Positions::from(at.order.evicted);
    options.keys_encoded = true;
    const Hooks<Scalar> hooks = hooks_at(at, options.query_offset.value_or(at.size - q.extents[2]), q.extents[2]);
    KeyValues<Scalar> kv(rows_of(cache_.keys_, shape_.capacity).slice(2, 0, at.size),
                         rows_of(cache_.values_, shape_.capacity).slice(2, 0, at.size));
    kv.order = at.order;
    if (at.order.evicted > 0 && cache_.sinks() > 0) kv.raw_sinks.emplace(rows_of(cache_.raw_sinks_, cache_.sinks()));
    const Problem problem(check_, hooks, q, kv.k, kv.v, out, options);
    if (!problem.has_queries()) return prepare();
    if (options.window) check_window(at, problem, *options.window);
    FusedAttention<Scalar>(problem, hooks, q, kv, out, std::cref(prepare)).run();
  }

 private:
  using Encode = typename Hooks<Scalar>::Encode;
  static constexpr Index block_tokens = 16;

  template <class Vector>
  auto rows_of(Vector& data, Index rows) const {
    const Index heads = shape_.batch * shape_.kv_heads;
    return View<ElementOf<Vector>, 4>(data.data(),
                                      {shape_.batch, shape_.kv_heads, rows, std::ssize(data) / (heads * rows)});
  }

  /// Once tokens are evicted, places in the stream grow without end, and only distances mean anything. A context
  /// length then bounds the side-by-side sequence, with `queries` from index `first`, and not those places.
  Hooks<Scalar> hooks_at(const CacheState& at, Index first = 0, Index queries = 0) const {
    Hooks<Scalar> hooks = hooks_;
    if (at.order.evicted == 0) return hooks;
    check_(hooks.limits.relative,
           "to evict, the encoding must be relative, got one that depends on absolute position after {} tokens; "
           "use a larger capacity, or clear() the cache",
           shape_.capacity);
    if (hooks.limits.extensible) {
      const Index length = max_of(at.size, min_of(first, max_position) + queries);
      check_(length <= hooks.limits.max_length,
             "the kept tokens must fit the context length {}, got {}; use at_length(capacity)", hooks.limits.max_length,
             length);
      hooks.limits.max_length = 0;
    }
    return hooks;
  }

  /// A cache that is at least as large as the window promises each query the keys that it would see in decoding token
  /// by token: its whole window or, where the sinks leave less room than that, a full ring. A smaller cache evicts by
  /// intent.
  void check_window(const CacheState& at, const Problem& problem, Index window) const {
    const Index first = max_of(problem.query_offset, at.order.sinks), held = first - at.order.sinks + 1;
    if (at.order.evicted == 0 || window > shape_.capacity || first >= problem.query_offset + problem.queries) return;
    check_(held >= min_of(window, at.order.ring),
           "keys inside the window of {} must not have been evicted, which here needs a capacity of {}, got {}; "
           "enlarge it, or append and truncate fewer tokens at once",
           window, shape_.capacity + window - held, shape_.capacity);
  }

  /// Calls use(batch, head, token, its Scalars) for some tokens of `from`, whose token 0 is at `start` in the stream.
  template <class Use>
  void for_each_encoded(const Operand<Scalar>& from, Span tokens, Scalar* stage, Encode encode, Index start,
                        const Use& use) const {
    for (Index batch = 0; batch < shape_.batch; ++batch) {
      for (Index piece = 0; piece < divide_up(tokens.size(), block_tokens); ++piece) {
        const Span some = tokens.piece(piece, block_tokens);
        const View<Scalar, 3> block(stage, {shape_.kv_heads, some.size(), from.width()});
        const auto position = static_cast<double>(start + some.first);
        for (Index head = 0; head < shape_.kv_heads; ++head) from.load_rows(batch, head, some, &block(head, 0, 0));
        if (encode != nullptr) encode(hooks_.encoding, block, Timeline::counting_from(position));
        for (Index head = 0; head < shape_.kv_heads; ++head) {
          for (Index t = 0; t < some.size(); ++t) use(batch, head, some.first + t, &block(head, t, 0));
        }
      }
    }
  }

  /// To the rows from `row` on.
  void copy(const Operand<Scalar>& from, Span tokens, const Operand<Scalar>& to, Index row, Scalar* stage,
            Encode encode, Index start) const {
    for_each_encoded(from, tokens, stage, encode, start, [&](Index batch, Index head, Index token, const Scalar* x) {
      to.store(batch, head, row + token - tokens.first, x);
    });
  }

  /// A number that overflowed would spoil every later query, and a key could silently lose its weight.
  void check_range(std::string_view name, const Operand<Scalar>& from, Span tokens, Scalar* stage, Encode encode,
                   Index start) const {
    using Stored = typename decltype(Cache::keys_)::value_type;
    const bool load_narrows = from.element_size > Index{sizeof(Scalar)};
    if (sizeof(Stored) >= sizeof(Scalar) && !load_narrows) return;
    for_each_encoded(from, tokens, stage, encode, start, [&](Index batch, Index head, Index token, const Scalar* x) {
      const auto* const doubles = reinterpret_cast<const double*>(from.row(batch, head, token));
      std::optional<double> excess = first_overflow<Stored>(x, from.width());
      if (!excess && load_narrows) excess = first_overflow<Scalar>(doubles, from.width());
      check_(!excess,
             "{} must not overflow the cache's elements or the encoding's Scalar, got {} in token {}; use wider ones",
             name, excess.value_or(0), token);
    });
  }

  Check check_;
  Hooks<Scalar> hooks_;
  const Cache& cache_;
  const decltype(Cache::options_)& shape_;
};

}  // namespace POSENC_ISA
}  // namespace posenc::detail
