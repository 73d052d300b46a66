// TaskQueue: the tasks of one run, cut into shares of neighbours. A worker begins with its own share, and then helps
// with the others, so all tasks get done however many workers come, and however late.
#pragma once

#include <array>
#include <atomic>

#include "callback.hpp"
#include "span.hpp"

namespace posenc::detail {

class TaskQueue {
 public:
  using Work = Callback<void(Index task, Index worker)>;

  /// With one share, tasks start in rising order.
  TaskQueue(Index tasks, Index shares, Work work) : tasks_(tasks), count_(min_of(shares, most_shares)), work_(work) {
    for (Index i = 0; i < count_; ++i) {
      shares_[to_size(i)].next = tasks * i / count_;
      shares_[to_size(i)].end = tasks * (i + 1) / count_;
    }
  }

  /// Runs tasks until none is left to start, and returns how many it ran.
  Index drain(Index worker) noexcept {
    Index done = 0;
    for (Index i = 0; i < count_; ++i) {
      Share& share = shares_[to_size((worker + i) % count_)];
      for (; share.next < share.end; ++done) {  // a read, unlike a claim, leaves the line in the others' caches
        const Index task = share.next++;
        if (task >= share.end) break;
        work_(task, worker);
      }
    }
    return done;
  }

  /// For workers that nothing else joins.
  void drain_and_report(Index worker) noexcept {
    const Index done = drain(worker);
    if (done > 0 && (reported_ += done) == tasks_) reported_.notify_all();
  }

  void wait_for_reports() const noexcept {
    constexpr int spins = 1 << 16;  // tens of microseconds: about what falling asleep and waking cost
    for (int spin = 0; spin < spins && reported_ != tasks_;) ++spin;
    for (Index seen = reported_; seen != tasks_; seen = reported_) reported_.wait(seen);
  }

 private:
  static constexpr Index most_shares = 32;

  struct Share {
    std::array<char, 56> padding;  // no two are claimed on one cache line
    std::atomic<Index> next;
    Index end;
  };

  Index tasks_, count_;
  Work work_;
  std::atomic<Index> reported_ = 0;
  std::array<Share, most_shares> shares_;
};

}  // namespace posenc::detail
