// Problem: the arguments of an attention call, checked once, with every default filled in.
#pragma once

#include "../base/sizes.hpp"
#include "call_positions.hpp"
#include "hooks.hpp"
#include "visibility.hpp"

namespace posenc::detail {

/// One KV head of one batch row.
struct KvHead {
  Index batch, head;
};

struct AttentionShape {
  Index batch, heads, kv_heads, queries, keys, head_dim, value_dim;

  POSENC_NOINLINE AttentionShape(const Check& check, const Region& q, const Region& k, const Region& v,
                                 const Region& out)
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
  Span heads_of(KvHead kv) const { return Span{0, group()}.shifted(kv.head * group()); }
  bool has_queries() const { return batch > 0 && heads > 0 && queries > 0; }

  /// KV heads are counted through all batch rows.
  Index kv_head_count() const { return batch * kv_heads; }
  KvHead kv_head(Index index) const { return {index / kv_heads, index % kv_heads}; }

  /// Of q and out, and of k and v.
  Index query_elements() const { return batch * heads * queries * (head_dim + value_dim); }
  Index key_elements() const { return batch * kv_heads * keys * (head_dim + value_dim); }
};

/// Refers to its options, which must outlive it.
struct Problem : AttentionShape {
  const AttentionOptions& options;
  double scale;
  Index query_offset;
  CallPositions key_positions, query_positions;
  Visibility visible;

  template <class Scalar>
  POSENC_NOINLINE Problem(const Check& check, const Hooks<Scalar>& hooks, const Region& q, const Region& k,
                          const Region& v, const Region& out, const AttentionOptions& given)
      : AttentionShape(check, q, k, v, out),
        options(given),
        scale(given.scale.value_or(1 / std::sqrt(static_cast<double>(head_dim)))),
        query_offset(given.query_offset.value_or(keys - queries)),
        key_positions(check, "key_positions", given.key_positions ? *given.key_positions : counting(), batch, keys),
        query_positions(place_queries(check)),
        visible(check, given, {batch, heads, queries, keys}, query_offset) {
    check.finite<Scalar>("scale", scale);
    if (given.softcap) check.positive<Scalar>("softcap", *given.softcap);
    check_encoding(check, hooks.stages(), hooks.limits);
    check_outputs(check, q, k, v, out);
  }

  /// The keys in any query's range, in a problem that has queries.
  Span needed() const { return visible.range(Span{0, queries}); }

 private:
  static const Positions& counting() {
    static const Positions positions;
    return positions;
  }

  CallPositions place_queries(const Check& check) const {
    check.between("query_offset", query_offset, -max_position, max_position);
    if (!options.query_positions) return key_positions.aligned(check, query_offset, queries);
    check(options.key_positions.has_value(), "query_positions needs key_positions too, got none");
    return {check, "query_positions", *options.query_positions, batch, queries};
  }

  void check_encoding(const Check& check, Stages stages, const Limits& limits) const {
    if (has(stages, Stages::query | Stages::key | Stages::score)) {
      check_size(check, "q", "heads", limits.heads, heads);
      check_size(check, "q", "head_dim", limits.head_dim, head_dim);
    }
    if (has(stages, Stages::key | Stages::score)) key_positions.check_limits(check, limits);
    if (has(stages, Stages::query | Stages::score)) query_positions.check_limits(check, limits);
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
