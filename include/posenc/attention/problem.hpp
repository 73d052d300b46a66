// Problem: the arguments of an attention call, checked once, with every default filled in.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <string_view>

#include "../core/hooks.hpp"
#include "../core/region.hpp"
#include "../core/sizes.hpp"
#include "../core/timeline.hpp"
#include "options.hpp"

namespace posenc::detail {

/// A user's bias at or below this hides its key.
inline constexpr float hiding_bias = std::numeric_limits<float>::lowest();

/// One KV head of one batch row.
struct KvHead {
  Index batch, head;
};

struct AttentionShape {
  Index batch, heads, kv_heads, queries, keys, head_dim, value_dim;

  AttentionShape(const Check& check, const Region& q, const Region& k, const Region& v, const Region& out)
      : batch(q.extents[0]),
        heads(q.extents[1]),
        kv_heads(k.extents[1]),
        queries(q.extents[2]),
        keys(k.extents[2]),
        head_dim(q.width()),
        value_dim(v.width()) {
    check(head_dim >= 1 && head_dim <= max_width, "q must have a head_dim between 1 and {}, got shape {}", max_width,
          q.extents);
    check(value_dim <= max_width, "v must have a width of at most {}, got shape {}", max_width, v.extents);
    check(k.extents[0] == batch, "k must have q's batch of {}, got shape {}", batch, k.extents);
    check(k.width() == head_dim, "k must have q's head_dim of {}, got shape {}", head_dim, k.extents);
    check(kv_heads > 0 ? heads % kv_heads == 0 : heads == 0, "k's heads must divide q's {} heads, got shape {}", heads,
          k.extents);
    check(v.extents == Extents{batch, kv_heads, keys, value_dim},
          "v must have the batch, heads and keys of k {}, got shape {}", k.extents, v.extents);
    const Extents wanted{batch, heads, queries, value_dim};
    check(out.extents == wanted, "out must have the shape {} (batch, heads, queries, v's width), got {}", wanted,
          out.extents);
  }

  /// The query heads that share one KV head.
  Index group() const { return heads / kv_heads; }
  bool has_queries() const { return batch > 0 && heads > 0 && queries > 0; }

  /// KV heads are counted through all batch rows.
  Index kv_head_count() const { return batch * kv_heads; }
  KvHead kv_head(Index index) const { return {index / kv_heads, index % kv_heads}; }

  /// Whether keys are read where they lie, and scored by `dot`. More rows repay packing them for `multiply`. The two
  /// round differently, and large scores magnify that, so whatever scores the keys again must make the same choice.
  bool streams_keys() const { return queries == 1 || group() * queries <= 64; }

  /// Of q and out, and of k and v.
  Index query_elements() const { return batch * heads * queries * (head_dim + value_dim); }
  Index key_elements() const { return batch * kv_heads * keys * (head_dim + value_dim); }

  /// How many KV heads go at a time. Threads wait for each other after each wave, so theirs has several tasks apiece
  /// and is not very small.
  Index heads_per_wave(const Team& team, Index tasks_per_head, Index head_bytes) const {
    if (team.size() == 1) return 1;
    constexpr Index wave_bytes = 4 << 20;
    return min_of(max_of(divide_up(4 * team.size(), tasks_per_head), wave_bytes / head_bytes), kv_head_count());
  }
};

/// Refers to its options, which must outlive it.
struct Problem : AttentionShape {
  const AttentionOptions& options;
  double scale;
  Index query_offset;
  Timeline key_line, query_line;
  View<const bool, 4> mask;   // broadcast to the full shape; null if not given
  View<const float, 4> bias;  // likewise

  template <class Scalar>
  Problem(const Check& check, const Hooks<Scalar>& hooks, const Region& q, const Region& k, const Region& v,
          const Region& out, const AttentionOptions& given)
      : AttentionShape(check, q, k, v, out),
        options(given),
        scale(given.scale.value_or(1 / std::sqrt(static_cast<double>(head_dim)))),
        query_offset(given.query_offset.value_or(keys - queries)),
        key_line(check, "key_positions", given.key_positions ? *given.key_positions : counting(), batch, keys),
        query_line(place_queries(check)),
        mask(broadcast(check, "mask", given.mask)),
        bias(broadcast(check, "bias", given.bias)) {
    check.finite<Scalar>("scale", scale);
    if (given.softcap) check.positive<Scalar>("softcap", *given.softcap);
    if (given.window) check(*given.window >= 1, "window must be at least 1, got {}", *given.window);
    check_encoding(check, hooks.stages(), hooks.limits);
    check_outputs(check, q, k, v, out);
  }

  /// The keys that `causal` and `window` leave to one query.
  Span reach(Index query) const {
    const Index own = query_offset + query;
    return Span{own - window() + 1, own + (options.causal ? 1 : window())}.within({0, keys});
  }

  /// Likewise to any of several queries, at least one.
  Span reach(Span some) const { return {reach(some.first).first, reach(some.last - 1).last}; }

  /// The keys that any query can reach, in a problem that has queries.
  Span needed() const { return reach(Span{0, queries}); }

  /// Whether `mask` or `bias` may hide a key.
  bool has_masks() const { return is_given(mask) || is_given(bias); }

  /// Whether neither of them does.
  bool shows(Index batch_row, Index head, Index query, Index key) const {
    const auto at = [&](const auto& view) { return view(batch_row, head, query, view.extent(3) == 1 ? 0 : key); };
    return (!is_given(mask) || at(mask)) && !(is_given(bias) && at(bias) <= hiding_bias);
  }

  /// Whether any query of the heads that share a KV head may see a key.
  bool is_seen(KvHead kv_head, Index key) const {
    const auto distinct = [&](int axis, Span all) {  // one stands for all where both views repeat
      return mask.stride(axis) == 0 && bias.stride(axis) == 0 ? all.piece(0, 1) : all;
    };
    const Span own{key - (options.causal ? 0 : window() - 1), key + window()};
    const Span some = distinct(2, own.shifted(-query_offset).within({0, queries}));
    const Span members = distinct(1, Span{0, group()}.shifted(kv_head.head * group()));
    for (Index head = members.first; head < members.last; ++head) {
      for (Index query = some.first; query < some.last; ++query) {
        if (shows(kv_head.batch, head, query, key)) return true;
      }
    }
    return false;
  }

  /// As many of the options' threads as a problem that has queries repays.
  Team team() const {
    constexpr Index scores_per_thread = 2048;
    const Index scores = capped_product(batch * heads * queries, needed().size());
    return {options.threads, scores / scores_per_thread};
  }

 private:
  Index window() const { return min_of(options.window.value_or(2 * max_elements), 2 * max_elements); }

  static const Positions& counting() {
    static const Positions positions;
    return positions;
  }

  Timeline place_queries(const Check& check) const {
    check.between("query_offset", query_offset, -max_position, max_position);
    if (!options.query_positions) return key_line.aligned(check, query_offset, queries);
    check(options.key_positions.has_value(), "query_positions needs key_positions too, got none");
    return {check, "query_positions", *options.query_positions, batch, queries};
  }

  template <class T>
  View<T, 4> broadcast(const Check& check, std::string_view name, const View<T, 4>& view) const {
    if (!is_given(view)) return {};
    const Extents full{batch, heads, queries, keys};
    Extents extents = full, strides{};
    for (int axis = 0; axis < 4; ++axis) {
      check(view.extent(axis) == 1 || view.extent(axis) == full[to_size(axis)],
            "{} must have the shape {} (batch, heads, queries, keys) or extents of 1, got {}", name, full,
            extents_of(view));
      strides[to_size(axis)] = view.extent(axis) == 1 ? 0 : view.stride(axis);
    }
    extents[3] = view.extent(3);  // a view cannot repeat its last axis, so readers do
    return {view.data(), extents, strides};
  }

  void check_encoding(const Check& check, Stages stages, const Limits& limits) const {
    if (has(stages, Stages::query | Stages::key | Stages::score)) {
      check_size(check, "q", "heads", limits.heads, heads);
      check_size(check, "q", "head_dim", limits.head_dim, head_dim);
    }
    if (has(stages, Stages::key | Stages::score)) key_line.check_limits(check, limits);
    if (has(stages, Stages::query | Stages::score)) query_line.check_limits(check, limits);
  }

  void check_outputs(const Check& check, const Region& q, const Region& k, const Region& v, const Region& out) const {
    check_shape(check, "log_sum_exp", options.log_sum_exp, {batch, heads, queries}, "batch, heads, queries");
    check_shape(check, "attention_weights", options.attention_weights, {batch, heads, queries, keys},
                "batch, heads, queries, keys");
    check_written(check,
                  {{"out", out},
                   {"log_sum_exp", Region(options.log_sum_exp)},
                   {"attention_weights", Region(options.attention_weights)}},
                  {{"q", q}, {"k", k}, {"v", v}, {"mask", Region(options.mask)}, {"bias", Region(options.bias)}});
  }
};

}  // namespace posenc::detail
