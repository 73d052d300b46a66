// Which two channels share a frequency. With 8 channels:
//
//   half_split    a b c d a b c d     pairs (i, i + d/2)
//   interleaved   a a b b c c d d     pairs (2i, 2i + 1)
#pragma once

#include <optional>

#include "../detail/base/check.hpp"

namespace posenc {

enum class PairLayout { half_split, interleaved };

namespace detail {

inline void check_layout(const Check& check, PairLayout layout) {
  check(layout == PairLayout::half_split || layout == PairLayout::interleaved,
        "layout must be half_split or interleaved, got {}", static_cast<int>(layout));
}

/// The channels that turn must be whole pairs inside the head. Without a rotary_dim, they are all of it.
inline void check_turned_channels(const Check& check, Index head_dim, std::optional<Index> rotary_dim,
                                  Index rotary_offset) {
  const char* const name = rotary_dim ? "rotary_dim" : "head_dim";
  const Index turned = rotary_dim.value_or(head_dim);
  check(turned % 2 == 0, "{} must be even, got {}", name, turned);
  check.between(name, turned, 2, head_dim);
  check.between("rotary_offset", rotary_offset, 0, head_dim - turned);
}

}  // namespace detail
}  // namespace posenc
