// Arithmetic on indices, and half-open ranges of them.
#pragma once

#include "../../core/index.hpp"

namespace posenc::detail {

// <windows.h> makes min and max macros, so no header calls a function of either name.
template <class T>
constexpr T min_of(T a, T b) {
  return b < a ? b : a;
}

template <class T>
constexpr T max_of(T a, T b) {
  return a < b ? b : a;
}

constexpr Index divide_up(Index n, Index step) { return (n + step - 1) / step; }
constexpr Index round_up(Index n, Index step) { return divide_up(n, step) * step; }

// To multiples of a power of two. The widths of packs are known only at run time, where a division is slow.
constexpr Index align_down(Index n, Index step) { return n & -step; }
constexpr Index align_up(Index n, Index step) { return align_down(n + step - 1, step); }

constexpr std::size_t to_size(Index n) { return static_cast<std::size_t>(n); }

/// The indices first <= i < last.
struct Span {
  Index first = 0, last = 0;

  constexpr Index size() const { return max_of<Index>(last - first, 0); }
  constexpr bool empty() const { return last <= first; }
  constexpr Span shifted(Index by) const { return {first + by, last + by}; }
  constexpr Span within(Span other) const { return {max_of(first, other.first), min_of(last, other.last)}; }
  constexpr Span aligned(Index step) const { return {align_down(first, step), align_up(last, step)}; }

  /// The shortest span that holds both.
  constexpr Span joined(Span other) const {
    if (empty()) return other;
    if (other.empty()) return *this;
    return {min_of(first, other.first), max_of(last, other.last)};
  }

  /// Piece number `index`, when this span is cut into pieces of `length`.
  constexpr Span piece(Index index, Index length) const {
    return within({first + index * length, first + (index + 1) * length});
  }
};

}  // namespace posenc::detail
