// reorder_pairs' checks and its loop. Options is ReorderOptions.
#pragma once

#include <vector>

#include "../../encodings/pair_layout.hpp"
#include "../base/region.hpp"

namespace posenc::detail {

/// For each channel of a reordered head, the channel that it comes from.
template <class Options>
std::vector<Index> source_channels(const Check& check, const Options& options, Index rows) {
  check.width("head_dim", options.head_dim);
  check(options.from && options.to, "from and to must both be given, got no {}", options.from ? "to" : "from");
  check_layout(check, *options.from);
  check_layout(check, *options.to);
  check_turned_channels(check, options.head_dim, options.rotary_dim, options.rotary_offset);
  check(rows % options.head_dim == 0, "the first extent of weight must be a multiple of head_dim ({}), got {}",
        options.head_dim, rows);

  const Index pairs = options.rotary_dim.value_or(options.head_dim) / 2;
  const auto channel = [&](PairLayout layout, Index pair, Index side) {
    return options.rotary_offset + (layout == PairLayout::interleaved ? 2 * pair + side : pair + side * pairs);
  };
  std::vector<Index> sources;
  for (Index same = 0; same < options.head_dim; ++same) sources.push_back(same);
  for (Index pair = 0; pair < pairs; ++pair) {
    for (const Index side : {0, 1})
      sources[to_size(channel(*options.to, pair, side))] = channel(*options.from, pair, side);
  }
  return sources;
}

/// A matrix as it is, and a vector as one column.
template <class T, int Rank>
View<T, 2> as_rows(const View<T, Rank>& view) {
  static_assert(Rank <= 2, "reorder_pairs takes a weight [heads x head_dim, in] or a vector [heads x head_dim]");
  if constexpr (Rank == 2) {
    return view;
  } else {
    return View<T, 2>(view.data(), {view.extent(0), 1});
  }
}

/// Each head goes through a copy, so `out` may be `weight`.
template <class T, class Options>
void reorder_rows(const View<const T, 2>& weight, const View<T, 2>& out, const Options& options) {
  const Check check("reorder_pairs");
  const std::vector<Index> sources = source_channels(check, options, weight.extent(0));
  check(extents_of(out) == extents_of(weight), "out must have weight's shape {}, got {}", extents_of(weight),
        extents_of(out));
  const bool in_place = out.data() == weight.data() && out.stride(0) == weight.stride(0);
  check_writable(check, in_place ? "weight" : "out", Region(out));
  if (!in_place) check_apart(check, "out", Region(out), "weight", Region(weight));

  const Index width = weight.extent(1);
  std::vector<T> head;
  for (Index first = 0; width > 0 && first < weight.extent(0); first += options.head_dim) {
    head.clear();
    for (const Index source : sources) {
      const T* const row = &weight(first + source, 0);
      head.insert(head.end(), row, row + width);
    }
    for (Index row = 0; row < options.head_dim; ++row)
      std::copy_n(head.begin() + row * width, width, &out(first + row, 0));
  }
}

}  // namespace posenc::detail
