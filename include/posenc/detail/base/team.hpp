// Team: the threads that share one call.
#pragma once

#include <algorithm>
#include <memory>
#include <new>

#include "../../core/threads.hpp"
#include "compiler.hpp"
#include "task_queue.hpp"

namespace posenc::detail {

class Team {
 public:
  using Work = TaskQueue::Work;

  /// The least work, in any unit, that repays a thread. A forked team's are awake, and a pool's may have to be woken.
  struct LeastWork {
    Index forked, pooled;
  };

  /// No more threads than `most`, the number that the work is large enough to repay.
  Team(const Threads& threads, Index most) : threads_(threads), size_(std::clamp<Index>(most, 1, threads.count_)) {}

  /// As many threads as get the least work each.
  Team(const Threads& threads, Index work, LeastWork least)
      : Team(threads, threads.is_eager_ ? work : work / (threads.fork_ != nullptr ? least.forked : least.pooled)) {}

  /// Threads that are forked and joined for each run, unlike a pool's.
  static Threads forked(Index count, Threads::Fork fork) {
    Threads threads;
    threads.count_ = count;
    threads.fork_ = fork;
    return threads;
  }

  Index size() const { return size_; }

  /// Calls work(task, worker) for every task, in rising order of start. No two running tasks share a worker.
  void run(Index tasks, Work work) const { run(tasks, 1, work); }

  /// Likewise for tasks of equal size, in any order. A thread gets neighbouring ones, and much the same ones in each
  /// run, so their data stays in its cache.
  void run_in_shares(Index tasks, Work work) const { run(tasks, min_of(size_, tasks), work); }

  /// With no more threads than `most`.
  Team at_most(Index most) const { return {threads_, min_of(size_, most)}; }

 private:
  POSENC_NOINLINE void run(Index tasks, Index shares, Work work) const {
    const Index workers = min_of(size_, tasks);
    if (workers > 1 && threads_.fork_ != nullptr) return fork(workers, tasks, shares, work);
    if (workers > 1 && hand_to_pool(workers, tasks, shares, work)) return;
    for (Index task = 0; task < tasks; ++task) work(task, 0);
  }

  // All the threads are forked, even if few get work: libgomp would end the others, and start them again next time.
  template <class = void>  // so that only a file that runs tasks compiles it
  void fork(Index workers, Index tasks, Index shares, Work work) const {
    TaskQueue queue(tasks, shares, work);
    threads_.fork_(threads_.count_, [&queue, workers](Index worker) {
      if (worker < workers) queue.drain(worker);
    });
  }

  /// Whether the tasks have been done. Earlier tasks may have written, so a lack of memory only costs threads. The jobs
  /// share the queue, since one may start after the call has returned. It then finds no task left.
  template <class = void>
  bool hand_to_pool(Index workers, Index tasks, Index shares, Work work) const {
    Caller caller;
    const auto start = [&] {
      caller.queue = std::make_shared<TaskQueue>(tasks, shares, work);
      for (Index worker = 1; worker < workers; ++worker) {
        threads_.schedule_([queue = caller.queue, worker] { queue->drain_and_report(worker); });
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

  // The caller works too, and waits only for tasks that have begun, so a call from inside a full pool cannot deadlock.
  // As a destructor this also holds if Schedule throws.
  struct Caller {
    std::shared_ptr<TaskQueue> queue;

    ~Caller() {
      if (queue == nullptr) return;
      queue->drain_and_report(0);
      queue->wait_for_reports();
    }
  };

  Threads threads_;
  Index size_;
};

/// For work that is counted in products, of which a core does about 75 in a nanosecond. Forking a thread costs a few
/// microseconds, and waking one tens.
inline Team team_for(const Threads& threads, Index products) {
  return {threads, products, {.forked = 1 << 19, .pooled = 1 << 21}};
}

}  // namespace posenc::detail
