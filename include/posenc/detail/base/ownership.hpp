// What a class that owns memory needs so that neither a move nor a failed copy leaves it half there.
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

/// A vector's next value, which is copied aside if it does not fit. Otherwise its memory stays, and views of it stay
/// good.
template <class Vector>
class Replacement {
 public:
  /// Only this can run out of memory, so a class makes all its replacements before it commits one.
  Replacement(Vector& to, const Vector& from)
      : to_(to), from_(from), aside_(to.capacity() < from.size() ? from : Vector()) {}

  void commit() noexcept {
    if (aside_.empty()) {
      to_ = from_;
    } else {
      to_.swap(aside_);
    }
  }

 private:
  Vector& to_;
  const Vector& from_;
  Vector aside_;
};

template <class... Replacements>
void commit_all(Replacements&&... replacements) noexcept {
  (replacements.commit(), ...);
}

}  // namespace posenc::detail
