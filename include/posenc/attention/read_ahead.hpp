// ReadAhead: fetches the next tile into cache at the pace at which products use up this one, so that memory and
// arithmetic run side by side. Decoding is bound by memory, and the hardware alone looks too short a way ahead.
//
// It reads two tensors in turn, as two streams get more from memory than one, and a row at a time, as a processor
// drops the requests of a longer burst.
#pragma once

#include <algorithm>

#include "../core/simd.hpp"

namespace posenc::detail {
inline namespace POSENC_ISA {

class ReadAhead {
 public:
  struct Rows {
    const void* first = nullptr;
    Index bytes = 0, stride = 0;  // of one row, and from it to the next
  };

  /// Fetches nothing.
  ReadAhead() = default;

  /// `count` rows of both, one for every `work_per_row` multiplications.
  ReadAhead(Rows a, Rows b, Index count, Index work_per_row)
      : a_(a), b_(b), count_(count), work_per_row_(work_per_row) {}

  bool active() const { return next_ < count_; }

  POSENC_INLINE void keep_up_with(Index work) {
    for (credit_ += work; credit_ >= work_per_row_ && active(); credit_ -= work_per_row_, ++next_) {
      const Index a = next_ * a_.stride, b = next_ * b_.stride, both = min_of(a_.bytes, b_.bytes);
      for (Index byte = 0; byte < both; byte += cache_line) {
        prefetch(a_.first, a + byte);
        prefetch(b_.first, b + byte);
      }
      // One line of the tile after that, so that its page is translated by the time it is fetched.
      prefetch(a_.first, a + count_ * a_.stride);
      prefetch(b_.first, b + count_ * b_.stride);
      if (a_.bytes > both) prefetch_bytes(a_.first, a + both, a_.bytes - both);
      if (b_.bytes > both) prefetch_bytes(b_.first, b + both, b_.bytes - both);
    }
  }

 private:
  Rows a_, b_;
  Index count_ = 0, work_per_row_ = 0;
  Index next_ = 0, credit_ = 0;
};

}  // namespace POSENC_ISA
}  // namespace posenc::detail
