// Visibility: the one statement of which keys a query sees.
//
// `causal` and `window` leave each query a range of keys, and tiles outside it are never visited. Inside it, `mask` and
// `bias` may hide any key.
#pragma once

#include <cstring>

#include "../../attention/options.hpp"
#include "../base/region.hpp"

namespace posenc::detail {

class Visibility {
 public:
  View<const bool, 4> mask;   // broadcast to all batch rows, heads and queries; null if not given
  View<const float, 4> bias;  // likewise

  /// The shape is [batch, heads, queries, keys].
  Visibility(const Check& check, const AttentionOptions& options, const Extents& shape, Index query_offset)
      : mask(broadcast(check, "mask", options.mask, shape)),
        bias(broadcast(check, "bias", options.bias, shape)),
        queries_(shape[2]),
        keys_(shape[3]),
        query_offset_(query_offset) {
    const Index window = min_of(options.window.value_or(2 * max_elements), 2 * max_elements);
    check(window >= 1, "window must be at least 1, got {}", window);
    offsets_ = {1 - window, options.causal ? 1 : window};
  }

  Span range(Index query) const { return offsets_.shifted(query_offset_ + query).within({0, keys_}); }

  /// From the first key of any of these queries, at least one, to the last.
  Span range(Span queries) const { return {range(queries.first).first, range(queries.last - 1).last}; }

  /// The queries whose range holds a key.
  Span queries_of(Index key) const {
    return Span{1 - offsets_.last, 1 - offsets_.first}.shifted(key - query_offset_).within({0, queries_});
  }

  bool has_masks() const { return mask.data() != nullptr || bias.data() != nullptr; }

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
    const auto distinct = [&](int axis, Span all) {  // one stands for all where both views repeat
      return mask.stride(axis) == 0 && bias.stride(axis) == 0 ? all.piece(0, 1) : all;
    };
    const Span queries = distinct(2, queries_of(key));
    for (Index head = heads.first; head < distinct(1, heads).last; ++head) {
      for (Index query = queries.first; query < queries.last; ++query) {
        if (shows(batch, head, query, key)) return true;
      }
    }
    return false;
  }

 private:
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

  Index queries_, keys_, query_offset_;
  Span offsets_;  // from a query's own key index to those in its range
};

}  // namespace posenc::detail
