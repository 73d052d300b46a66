// What a class that owns memory needs so that its use after a move is an Error.
#pragma once

#include "check.hpp"

namespace posenc::detail {

/// A member that knows whether its owner has been moved from, into itself too.
class Intact {
 public:
  Intact() = default;
  Intact(const Intact&) = default;
  Intact(Intact&& other) noexcept : intact_(other.intact_) { other.intact_ = false; }
  Intact& operator=(const Intact&) = default;
  Intact& operator=(Intact&& other) noexcept {
    intact_ = other.intact_;
    other.intact_ = false;
    return *this;
  }

  explicit operator bool() const { return intact_; }

  void check(const char* owner) const {
    if (!intact_) [[unlikely]] {
      Check(owner).fail("it must have its memory, got one that has been moved from; assign to it first");
    }
  }

 private:
  bool intact_ = true;
};

}  // namespace posenc::detail
