// Visibility: the one statement of which keys a query sees.
//
// `causal`, `window`, `chunk` and `key_ranges` leave each query a range of keys, and tiles outside it are never
// visited. Inside it, `mask` and `bias` may hide any key.
#pragma once

#include <cstring>

#include "sequences.hpp"

namespace posenc::detail {

class Visibility {
 public:
  View<const bool, 4> mask;   // broadcast to all batch rows, heads and queries; null if not given
  View<const float, 4> bias;  // likewise

  /// The shape is [batch, heads, queries, keys]. Chunks count the `evicted` tokens before key 0 too.
  Visibility(const Check& check, const AttentionOptions& options, const Extents& shape, Index query_offset,
             Index evicted)
      : mask(broadcast(check, "mask", options.mask, shape)),
        bias(broadcast(check, "bias", options.bias, shape)),
        ranges_(options.key_ranges),
        queries_(shape[2]),
        keys_(shape[3]),
        query_offset_(query_offset),
        chunk_(min_of(options.chunk.value_or(0), endless)),
        evicted_(evicted) {
    const Index window = min_of(options.window.value_or(endless), endless);
    check(window >= 1, "window must be at least 1, got {}", window);
    offsets_ = {1 - window, options.causal ? 1 : window};
    check(!options.chunk || chunk_ >= 1, "chunk must be at least 1, got {}", chunk_);
    check(!is_given(ranges_) || ((ranges_.extent(0) == 1 || ranges_.extent(0) == shape[0]) &&
                                 ranges_.extent(1) == queries_ && ranges_.extent(2) == 2),
          "key_ranges must have the shape [{} or 1, {}, 2] (batch, queries, first and last), got {}", shape[0],
          queries_, extents_of(ranges_));
  }

  /// That of one sequence, which has queries.
  POSENC_NOINLINE Visibility of(const Sequence& sequence, Index query_offset) const {
    const auto [batch, query, key] = sequence.origin;
    const auto part = [&, row = batch, first = query, column = key](const auto& view) {
      if (view.data() == nullptr) return view;
      const auto rows = view.slice(0, row, 1).slice(2, first, sequence.queries);
      return view.extent(3) == 1 ? rows : rows.slice(3, column, sequence.keys);
    };
    Visibility own = *this;
    own.mask = part(mask), own.bias = part(bias);
    if (has_ranges()) own.ranges_ = ranges_.slice(0, row_of(batch), 1).slice(1, query, sequence.queries);
    own.queries_ = sequence.queries, own.keys_ = sequence.keys, own.query_offset_ = query_offset;
    return own;
  }

  /// Only `key_ranges` can differ between batch rows, or leave a gap between the ranges of neighbouring queries.
  bool has_ranges() const { return ranges_.data() != nullptr; }
  bool has_masks() const { return mask.data() != nullptr || bias.data() != nullptr; }

  /// Whether the mask and the bias are the same all along an axis.
  bool repeats(int axis) const { return mask.stride(axis) == 0 && bias.stride(axis) == 0; }

  Span range(Index batch, Index query) const {
    const Span keys = offsets_.shifted(query_offset_ + query).within(chunk_of(query_offset_ + query));
    if (!has_ranges()) return keys.within({0, keys_});
    return keys.within({0, keys_}).within({ranges_(row_of(batch), query, 0), ranges_(row_of(batch), query, 1)});
  }

  /// From the first of `keys` that is in the range of any of these queries, at least one, to the last.
  POSENC_NOINLINE Span reach(Index batch, Span queries, Span keys) const {
    if (!has_ranges()) return keys.within({range(batch, queries.first).first, range(batch, queries.last - 1).last});
    Span all;
    for (; !queries.empty(); ++queries.first) all = all.joined(range(batch, queries.first).within(keys));
    return all;
  }

  /// What the options add to a score in the query's range: lowest() or less if they hide the key.
  float added(Index batch, Index head, Index query, Index key) const {
    const auto at = [&](const auto& view) { return view(batch, head, query, view.extent(3) == 1 ? 0 : key); };
    if (mask.data() != nullptr && !at(mask)) return std::numeric_limits<float>::lowest();
    return bias.data() != nullptr ? at(bias) : 0;
  }

  bool shows(Index batch, Index head, Index query, Index key) const {
    return !is_lowest_or_less(added(batch, head, query, key));
  }

  /// Some keys in a query's range, less the hidden ones at either end.
  POSENC_NOINLINE Span trimmed(Index batch, Index head, Index query, Span keys) const {
    if (keys.empty() || !has_masks()) return keys;
    const bool* const flags = mask.extent(3) > 1 ? &mask(batch, head, query, 0) : nullptr;
    const float* const biases = bias.extent(3) > 1 ? &bias(batch, head, query, 0) : nullptr;
    if (mask.extent(3) == 1 && !mask(batch, head, query, 0)) return {};
    if (bias.extent(3) == 1 && is_lowest_or_less(bias(batch, head, query, 0))) return {};
    if (flags != nullptr && std::memchr(flags + keys.first, 1, to_size(keys.size())) == nullptr) return {};
    const auto trim = [&keys](const auto& hides) {
      while (!keys.empty() && hides(keys.first)) ++keys.first;
      while (!keys.empty() && hides(keys.last - 1)) --keys.last;
    };
    if (flags != nullptr) trim([=](Index key) { return !flags[key]; });
    if (biases != nullptr) trim([=](Index key) { return is_lowest_or_less(biases[key]); });
    return keys;
  }

  /// Whether any query of some heads sees a key.
  POSENC_NOINLINE bool is_seen(Index batch, Span heads, Index key) const {
    if (repeats(1)) heads = heads.piece(0, 1);
    const auto shows_to = [&](Index query) {
      for (Index head = heads.first; head < heads.last; ++head) {
        if (shows(batch, head, query, key)) return true;
      }
      return false;
    };
    if (repeats(2) && !shows_to(0)) return false;
    const Span indices = Span{1 - offsets_.last, 1 - offsets_.first}.shifted(key).within(chunk_of(key));
    for (Span queries = indices.shifted(-query_offset_).within({0, queries_}); !queries.empty(); ++queries.first) {
      const bool in_range = !has_ranges() || !range(batch, queries.first).within({key, key + 1}).empty();
      if (in_range && shows_to(queries.first)) return true;
    }
    return false;
  }

 private:
  static constexpr Index endless = 2 * max_elements;

  template <class T>
  static View<T, 4> broadcast(const Check& check, std::string_view name, const View<T, 4>& view, const Extents& full) {
    if (!is_given(view)) return {};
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

  Index row_of(Index batch) const { return ranges_.extent(0) == 1 ? 0 : batch; }

  /// The indices that share a chunk with this one, which may be negative.
  Span chunk_of(Index index) const {
    if (chunk_ == 0) return {-endless, endless};
    const Index inside = (index + evicted_) % chunk_;
    return Span{0, chunk_}.shifted(index - inside - (inside < 0 ? chunk_ : 0));
  }

  View<const std::int32_t, 3> ranges_;
  Index queries_, keys_, query_offset_;
  Index chunk_, evicted_;  // a chunk of 0 is none
  Span offsets_;           // from a query's own key index to those in its window
};

}  // namespace posenc::detail
