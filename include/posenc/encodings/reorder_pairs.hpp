// Moves a checkpoint from one pair layout to the other. q . k does not depend on the order of a head's channels, so a
// model gives the same scores when the rows of its query and key projections are reordered along with its Rope.
//
//   half_split    a b c d A B C D
//   interleaved   a A b B c C d D
#pragma once

#include <algorithm>
#include <optional>
#include <type_traits>
#include <vector>

#include "../core/error.hpp"
#include "../core/region.hpp"
#include "../core/view.hpp"
#include "pair_layout.hpp"

namespace posenc {

struct ReorderOptions {
  Index head_dim = 0;
  std::optional<PairLayout> from = {};   ///< the layout that the weights are for; must be given
  std::optional<PairLayout> to = {};     ///< the one that they will be for; must be given
  std::optional<Index> rotary_dim = {};  ///< as in RopeOptions; other channels stay where they are
  Index rotary_offset = 0;
};

namespace detail {

/// For each channel of a reordered head, the channel that it comes from.
inline std::vector<Index> source_channels(const Check& check, const ReorderOptions& options, Index rows) {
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
template <class T>
void reorder_rows(const View<const T, 2>& weight, const View<T, 2>& out, const ReorderOptions& options) {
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

}  // namespace detail

/// Reorders the rows of a query or key projection, [heads x head_dim, in] as PyTorch stores it, or the elements of its
/// bias or of a norm's weight, [heads x head_dim] or [head_dim]. The number of heads follows from the shape, so q and
/// a k with fewer heads take the same options. Elements are only copied, and may be of any type.
template <detail::TensorLike Weight, detail::TensorLike Out>
void reorder_pairs(const Weight& weight, Out&& out, const ReorderOptions& options) {
  using T = detail::ElementOf<Out>;
  static_assert(!std::is_const_v<T>, "this tensor is written, so it must not be const");
  static_assert(std::is_same_v<const detail::ElementOf<const Weight>, const T>, "out must hold weight's element type");
  const View source(weight);
  const View target(out);
  detail::reorder_rows<T>(detail::as_rows(source), detail::as_rows(target), options);
}

/// In place.
template <detail::TensorLike Weight>
void reorder_pairs(Weight&& weight, const ReorderOptions& options) {
  reorder_pairs(weight, weight, options);
}

}  // namespace posenc
