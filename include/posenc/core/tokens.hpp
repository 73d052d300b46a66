// Tokens: the positions of the tokens, and the heads, that an encoding's member is given.
#pragma once

#include "index.hpp"

namespace posenc {

namespace detail {
class CallPositions;
}

/// Made by the library, and valid during the call that receives it.
class Tokens {
 public:
  /// Where the positions have one axis, it answers for every axis.
  double position(Index token, Index axis = 0) const {
    const double* ids = ids_ + axis * axis_stride_;
    return consecutive_ ? *ids + static_cast<double>(first_ + token) : ids[first_ + token];
  }

  /// True only if every token is one position after the token before it, on every axis.
  bool consecutive() const { return consecutive_; }

  /// Which head of the call a member's i-th head is: a query head for queries, and a KV head for keys.
  Index head(Index i) const { return first_head_ + i; }

 private:
  friend class detail::CallPositions;

  Tokens(const double* ids, Index axis_stride, Index first, bool consecutive, Index first_head)
      : ids_(ids), axis_stride_(axis_stride), first_(first), first_head_(first_head), consecutive_(consecutive) {}

  const double* ids_;
  Index axis_stride_, first_, first_head_;
  bool consecutive_;
};

}  // namespace posenc
