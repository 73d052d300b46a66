// Problem: the arguments of an attention call, checked once, with every default filled in.
#pragma once

#include "../base/sizes.hpp"
#include "attention_shape.hpp"
#include "hooks.hpp"
#include "visibility.hpp"

namespace posenc::detail {

/// No output may overlap a tensor that the options read.
template <class = void>
void check_apart_from_options(const Check& check, std::initializer_list<NamedRegion> outputs,
                              const AttentionOptions& options) {
  check_all_apart(check, outputs,
                  {{"mask", Region(options.mask)},
                   {"bias", Region(options.bias)},
                   {"key_ranges", Region(options.key_ranges)},
                   {"sequence_starts", Region(options.sequence_starts)},
                   {"sink_logits", Region(options.sink_logits)}});
}

/// Refers to its options and its layout, which must outlive it. One that is cut into `sequences` has only been checked
/// as a whole: the work is done on the problem of each.
struct Problem : AttentionShape {
  const AttentionOptions& options;
  const KeyLayout& layout;
  Sequences sequences;
  Index key_axis;  // of the options' tensors. With pages it may have room to spare
  Origin origin = {};
  double scale;
  Index query_offset;
  CallPositions key_positions, query_positions;
  Visibility visible;

  template <class Scalar>
  POSENC_NOINLINE Problem(const Check& check, const Hooks<Scalar>& hooks, const Region& q, const Region& k,
                          const Region& v, const Region& out, const AttentionOptions& given,
                          const KeyLayout& keys_layout)
      : AttentionShape(check, q, k, v, out, keys_layout.table.has_value()),
        options(given),
        layout(keys_layout),
        sequences(check, given, keys_layout, q.extents, k.extents),
        key_axis(layout.table ? paged_key_axis() : keys),
        scale(given.scale.value_or(1 / std::sqrt(static_cast<double>(head_dim)))),
        query_offset(given.query_offset.value_or(keys - queries)),
        key_positions(place_keys(check)),
        query_positions(place_queries(check, hooks.stages())),
        visible(check, given, {batch, heads, queries, key_axis}, query_offset, layout.order.evicted) {
    check.finite<Scalar>("scale", scale);
    if (given.softcap) check.positive<Scalar>("softcap", *given.softcap);
    check_sink_logits(check);
    if (has(hooks.stages(), Stages::query | Stages::key | on_scores)) {
      check_size(check, "q", "heads", hooks.limits.heads, heads);
      check_size(check, "q", "head_dim", hooks.limits.head_dim, head_dim);
    }
    if (!sequences.cut()) finish(check, hooks.stages(), hooks.limits);
    check_outputs(check, q, k, v, out);
  }

  /// One of the sequences of a `whole`, which must have queries.
  template <class Scalar>
  POSENC_NOINLINE Problem(const Check& check, const Hooks<Scalar>& hooks, const Problem& whole, const Sequence& own)
      : Problem(whole) {
    batch = 1, queries = own.queries, keys = own.keys, origin = own.origin;
    query_offset = max_of<Index>(keys - queries, 0);  // only an empty sequence has too few keys
    key_positions = key_positions.part(0, Span{0, keys}.shifted(options.key_positions ? origin.key : 0));
    query_positions = options.query_positions
                          ? query_positions.part(origin.batch, Span{0, queries}.shifted(origin.query))
                          : key_positions.aligned(check, query_offset, queries);
    visible = visible.of(own, query_offset);
    finish(check, hooks.stages(), hooks.limits);
  }

  bool keys_encoded() const { return options.keys_encoded || layout.positions || layout.table; }

  /// From the first key in the range of any query to the last: of all batch rows, or of some queries of one.
  Span needed() const { return needed_; }
  Span needed(Index row, Span some) const { return visible.reach(row, some, needed_); }

  double& log_sum_exp(Index row, Index head, Index query) const {
    return options.log_sum_exp(origin.batch + row, head, origin.query + query);
  }

  bool wants_weights() const { return options.attention_weights.extent(3) > 0; }

  /// From that of the query's key 0.
  float* weights(Index row, Index head, Index query) const {
    return &options.attention_weights(origin.batch + row, head, origin.query + query, 0) + origin.key;
  }

  /// Those of other sequences' keys too.
  void clear_weights(Index row, Index head, Index query) const {
    std::fill_n(weights(row, head, query) - origin.key, options.attention_weights.extent(3), 0.0F);
  }

  /// lowest() where there is none.
  double sink_logit(Index head) const {
    const bool has_one = is_given(options.sink_logits) && !is_lowest_or_less(options.sink_logits(head));
    return has_one ? options.sink_logits(head) : std::numeric_limits<double>::lowest();
  }

 private:
  static constexpr Stages on_scores = Stages::score | Stages::tile;

  Index paged_key_axis() const {
    const Index given = max_of(options.mask.extent(3), options.bias.extent(3));  // of which 1 broadcasts
    return max_of(max_of(sequences.longest(), options.attention_weights.extent(3)), given > 1 ? given : 0);
  }

  CallPositions place_keys(const Check& check) const {
    static const Positions counting;
    check(!layout.table || !options.key_positions, "the keys of a PagedKv are encoded already, got key_positions");
    if (layout.positions) return *layout.positions;
    return {check, "key_positions", options.key_positions ? *options.key_positions : counting, batch, key_axis};
  }

  CallPositions place_queries(const Check& check, Stages stages) const {
    check.between("query_offset", query_offset, -max_position, max_position);
    if (!options.query_positions) {
      return sequences.cut() ? key_positions : key_positions.aligned(check, query_offset, queries);
    }
    check(layout.table || options.key_positions, "query_positions needs key_positions too, got none");
    check(!layout.table || !has(stages, on_scores),
          "a PagedKv has no positions for a bias to go by, so with query_positions the encoding must have no score "
          "or tile stage, got one that has");
    return {check, "query_positions", *options.query_positions, batch, queries};
  }

  void check_sink_logits(const Check& check) const {
    check_shape(check, "sink_logits", options.sink_logits, {heads}, "heads");
    for (Index head = 0; head < options.sink_logits.extent(0); ++head) {
      check(is_finite(sink_logit(head)), "sink_logits must be finite, or -inf for none, got {} for head {}",
            sink_logit(head), head);
    }
  }

  /// What is left to do for a problem that is not cut further.
  POSENC_NOINLINE void finish(const Check& check, Stages stages, const Limits& limits) {
    const bool knows_keys = !layout.table || !options.query_positions;
    check(!layout.table || !has(stages, Stages::tile) || !limits.exact_axes || limits.axes <= 1,
          "the tokens of a PagedKv stand on one axis, got an encoding whose scores need {}; use a KvCache",
          limits.axes);
    if (knows_keys && has(stages, Stages::key | on_scores)) key_positions.check_limits(check, limits);
    if (has(stages, Stages::query | on_scores)) query_positions.check_limits(check, limits);
    for (Index row = 0; has_queries() && row < (visible.has_ranges() ? batch : 1); ++row) {
      needed_ = needed_.joined(visible.reach(row, {0, queries}, {0, keys}));
    }
  }

  void check_outputs(const Check& check, const Region& q, const Region& k, const Region& v, const Region& out) const {
    check_shape(check, "log_sum_exp", options.log_sum_exp, {batch, heads, queries}, "batch, heads, queries");
    check_shape(check, "attention_weights", options.attention_weights, {batch, heads, queries, key_axis},
                "batch, heads, queries, keys");
    const std::initializer_list<NamedRegion> outputs = {{"out", out},
                                                        {"log_sum_exp", Region(options.log_sum_exp)},
                                                        {"attention_weights", Region(options.attention_weights)}};
    check_written(check, outputs, {{"q", q}, {"k", k}, {"v", v}});
    check_apart_from_options(check, outputs, options);
    if (!layout.table) return;
    check_all_apart(check, outputs,
                    {{"pages", Region(layout.table->pages)}, {"lengths", Region(layout.table->lengths)}});
  }

  Span needed_;
};

}  // namespace posenc::detail
