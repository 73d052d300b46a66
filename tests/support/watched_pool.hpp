// A small call ignores its pool, and a quick one may end before a job starts. Neither would test any thread.
#pragma once

#include <gtest/gtest.h>

#include <atomic>
#include <functional>
#include <posenc/core/threads.hpp>
#include <thread>
#include <unsupported/Eigen/CXX11/ThreadPool>
#include <utility>

namespace posenc::test {

/// Counts its jobs, and lets each one start before the caller goes on. Every call that has two tasks uses it.
class WatchedPool {
 public:
  explicit WatchedPool(int threads) : pool_(threads, /*allow_spinning=*/false) {}

  void Schedule(std::function<void()> job) {
    const int ticket = ++jobs_;
    pool_.Schedule([this, work = std::move(job)] {
      ++started_;
      work();
    });
    const bool may_be_full = pool_.CurrentThreadId() >= 0;  // a call from inside may find no thread to wait for
    while (!may_be_full && started_ < ticket) std::this_thread::yield();
  }
  int NumThreads() const { return pool_.NumThreads(); }

  int jobs() const { return jobs_; }

  /// Whether it has been given a job since this was last asked.
  testing::AssertionResult was_used() {
    if (std::exchange(reported_, jobs()) < jobs()) return testing::AssertionSuccess() << "the pool was given a job";
    return testing::AssertionFailure() << "the pool was given no job";
  }

 private:
  std::atomic<int> jobs_ = 0, started_ = 0;
  int reported_ = 0;
  Eigen::ThreadPool pool_;  // last, so that its jobs end before the counts do
};

/// Gets jobs only where a user's pool would.
struct UsersPool : WatchedPool {
  using WatchedPool::WatchedPool;
};

}  // namespace posenc::test

template <>
inline constexpr bool posenc::detail::is_eager<posenc::test::WatchedPool> = true;
