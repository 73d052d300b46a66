// The weights of a learned encoding. They are seeded when they are first used, so a table that is only asked for its
// options costs no time, and none of its memory is touched.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "memory.hpp"
#include "random.hpp"

namespace posenc::detail {

/// The memory is taken at once, so that values() cannot fail. Several threads may call it. A moved-from table is empty.
template <class Scalar>
class SeededTable {
 public:
  SeededTable() = default;
  SeededTable(std::size_t weights, std::uint64_t seed) : weights_(weights), seed_(seed) { values_.reserve(weights); }

  SeededTable(const SeededTable& other) : SeededTable(other.weights_, other.seed_) {
    if (other.state_ != State::seeded) return;
    values_.assign(other.values_.begin(), other.values_.end());
    state_ = State::seeded;
  }

  SeededTable(SeededTable&& other) noexcept { *this = std::move(other); }
  ~SeededTable() = default;

  /// A table that has been used keeps its memory if the sizes agree, so views of it stay good.
  SeededTable& operator=(const SeededTable& other) {
    if (this == &other) return *this;
    if (state_ != State::seeded || weights_ != other.weights_) return *this = SeededTable(other);
    std::copy_n(other.values(), weights_, values_.data());
    return *this;
  }

  SeededTable& operator=(SeededTable&& other) noexcept {
    weights_ = std::exchange(other.weights_, 0);
    seed_ = other.seed_;
    values_ = std::exchange(other.values_, {});
    state_ = other.state_.exchange(State::blank);
    return *this;
  }

  Scalar* values() const {
    if (state_.load(std::memory_order_acquire) != State::seeded) [[unlikely]] {
      seed_once();
    }
    return values_.data();
  }

 private:
  enum class State { blank, seeding, seeded };

  void seed_once() const {
    if (State blank = State::blank; !state_.compare_exchange_strong(blank, State::seeding)) {
      return state_.wait(State::seeding);
    }
    values_.resize(weights_);
    NormalSource(seed_).fill<Scalar>(values_, table_deviation);
    state_ = State::seeded;
    state_.notify_all();
  }

  std::size_t weights_ = 0;
  std::uint64_t seed_ = 0;
  mutable AlignedVector<Scalar> values_;
  mutable std::atomic<State> state_ = State::blank;
};

}  // namespace posenc::detail
