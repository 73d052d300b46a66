// Team: the threads that share one call.
#pragma once

#include <algorithm>
#include <atomic>
#include <new>

#include "../../core/threads.hpp"
#include "compiler.hpp"

namespace posenc::detail {

class Team {
 public:
  using Work = Callback<void(Index task, Index worker)>;

  /// No more threads than `most`, the number that the work is large enough to repay.
  Team(const Threads& threads, Index most) : threads_(threads), size_(std::clamp<Index>(most, 1, threads.count_)) {}

  /// Threads that are forked and joined for each run, unlike a pool's.
  static Threads forked(Index count, Threads::Fork fork) {
    Threads threads;
    threads.count_ = count;
    threads.fork_ = fork;
    return threads;
  }

  Index size() const { return size_; }

  /// Calls work(task, worker) for every task, in rising order of start. No two running tasks share a worker.
  POSENC_NOINLINE void run(Index tasks, Work work) const {
    const Index workers = min_of(size_, tasks);
    if (workers > 1 && threads_.fork_ != nullptr) return fork(tasks, workers, work);
    if (workers > 1 && share(tasks, workers, work)) return;
    for (Index task = 0; task < tasks; ++task) work(task, 0);
  }

  /// With no more threads than `most`.
  Team at_most(Index most) const { return {threads_, min_of(size_, most)}; }

 private:
  // All the threads are forked, even if few get work: libgomp would end the others, and start them again next time.
  template <class = void>
  void fork(Index tasks, Index workers, Work work) const {
    std::atomic<Index> next = 0;
    threads_.fork_(threads_.count_, [&](Index worker) noexcept {
      if (worker >= workers) return;
      for (Index task = next++; task < tasks; task = next++) work(task, worker);
    });
  }

  /// Whether the tasks have been done. Earlier tasks may have written, so a lack of memory only costs threads.
  template <class = void>  // so that only a file that runs tasks compiles it
  bool share(Index tasks, Index workers, Work work) const {
    Caller caller;
    const auto start = [&] {
      caller.queue = std::make_shared<Queue>(tasks, work);
      for (Index worker = 1; worker < workers; ++worker) {
        threads_.schedule_([queue = caller.queue, worker] { queue->drain(worker); });
      }
    };
#if defined(__cpp_exceptions) || defined(_CPPUNWIND)
    try {
      start();
    } catch (const std::bad_alloc&) {
      return caller.queue != nullptr;
    }
#else
    start();
#endif
    return true;
  }

  // Shared with the pool's jobs, since one may start after the call has returned. It then finds no task left.
  class Queue {
   public:
    Queue(Index tasks, Work work) : tasks_(tasks), work_(work) {}

    void drain(Index worker) noexcept {
      for (Index task = next_++; task < tasks_; task = next_++) {
        work_(task, worker);
        if (++done_ == tasks_) done_.notify_all();
      }
    }

    void wait() const noexcept {
      constexpr int spins = 1 << 16;  // tens of microseconds: about what falling asleep and waking cost
      for (int spin = 0; spin < spins && done_ != tasks_;) ++spin;
      for (Index done = done_; done != tasks_; done = done_) done_.wait(done);
    }

   private:
    Index tasks_;
    Work work_;
    std::atomic<Index> next_ = 0, done_ = 0;
  };

  // The caller works too, and waits only for tasks that have begun, so a call from inside a full pool cannot deadlock.
  // As a destructor this also holds if Schedule throws.
  struct Caller {
    std::shared_ptr<Queue> queue;

    ~Caller() {
      if (queue == nullptr) return;
      queue->drain(0);
      queue->wait();
    }
  };

  Threads threads_;
  Index size_;
};

}  // namespace posenc::detail
