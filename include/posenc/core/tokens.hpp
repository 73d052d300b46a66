// Tokens: the positions of the tokens that an encoding's member is given.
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

 private:
  friend class detail::CallPositions;

  Tokens(const double* ids, Index axis_stride, Index first, bool consecutive)
      : ids_(ids), axis_stride_(axis_stride), first_(first), consecutive_(consecutive) {}

  const double* ids_;
  Index axis_stride_, first_;
  bool consecutive_;
};

}  // namespace posenc
