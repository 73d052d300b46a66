// ReadAhead: fetches the next tile into cache at the pace at which products use up this one, so that memory and
// arithmetic run side by side. Decoding is bound by memory, and the hardware alone looks too short a way ahead.
//
// One core gets the most from memory with many streams at once. So it reads two tensors in turn, each in four parts
// side by side, and a row of each part at a time, as a processor drops the requests of a longer burst.
#pragma once

#include <array>
#include <cstdint>

#include "../base/memory.hpp"
#include "../base/numbers.hpp"

namespace posenc::detail {

/// The first level gets more from memory, and the second leaves alone what products keep in the first.
enum class CacheLevel { second_level = 2, first_level = 3 };

/// Asks for the line at `bytes` past `base`. It never faults, so the address may be any.
template <CacheLevel Into = CacheLevel::second_level>
POSENC_INLINE void prefetch([[maybe_unused]] const void* base, [[maybe_unused]] Index bytes) {
#if defined(__GNUC__)
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<std::intptr_t>(base) + bytes), 0,
                     static_cast<int>(Into));
#endif
}

class ReadAhead {
 public:
  /// Row i lies i x stride bytes from `first` or, where there are some, offsets[i] bytes.
  struct Rows {
    const std::byte* first = nullptr;
    Index count = 0, bytes = 0, stride = 0;
    const Index* offsets = nullptr;
  };

  ReadAhead() = default;
  ReadAhead(const Rows& a, const Rows& b) : tensors_{a, b}, bursts_(2 * (max_of(a.count, b.count) / parts)) {}

  /// It will have fetched all after that many multiplications.
  void spread_over(Index work) { work_per_burst_ = work / (bursts_ + 1); }

  bool active() const { return done_ < bursts_; }

  /// How many steps, each of so much work, may pass between two calls of keep_up_with.
  Index steps_between(Index work) const { return active() ? work_per_burst_ / work + 16 : max_elements; }

  /// Inlined, as a call would spill a product's whole tile of registers.
  template <CacheLevel Into>
  POSENC_INLINE void keep_up_with(Index work) {
    for (credit_ += work; credit_ >= work_per_burst_ && active(); credit_ -= work_per_burst_, ++done_) {
      const Rows& x = tensors_[to_size(done_) % 2];
      const auto row = static_cast<Index>(to_size(done_) / 2), part = static_cast<Index>(to_size(x.count) / parts);
      if (row >= part) continue;
      Index starts[parts];
      POSENC_UNROLL
      for (Index i = 0; i < parts; ++i)
        starts[i] = x.offsets == nullptr ? (row + i * part) * x.stride : x.offsets[row + i * part];
      for (Index byte = 0; byte < x.bytes; byte += alignment) {
        POSENC_UNROLL
        for (const Index start : starts) prefetch<Into>(x.first, start + byte);
      }
    }
  }

 private:
  static constexpr Index parts = 4;

  std::array<Rows, 2> tensors_ = {};
  Index bursts_ = 0, work_per_burst_ = 0, done_ = 0, credit_ = 0;
};

}  // namespace posenc::detail
