// Pool: a PosencThreads in the form that Threads takes.
#pragma once

#include <functional>
#include <memory>
#include <utility>

#include "../../core/threads.hpp"
#include "../../posenc.h"
#include "options.hpp"
#include "status.hpp"

namespace posenc::detail::c {

class Pool {
 public:
  explicit Pool(const PosencThreads* given) : threads_(read_options(given, "threads")) {
    constexpr Index most_threads = 1 << 20;
    check.between("the count of threads", threads_.count, 0, most_threads);
    check(threads_.count <= 1 || threads_.schedule != nullptr, "{} threads need a schedule function, got null",
          threads_.count);
  }

  /// It refers to this pool.
  Threads threads() const& { return threads_.count > 1 ? Threads(*this) : Threads(); }

  Index NumThreads() const { return threads_.count; }

  /// A job may start after the call has returned, so it owns its argument.
  void Schedule(std::function<void()> job) const { threads_.schedule(threads_.pool, run, new Job(std::move(job))); }

 private:
  using Job = std::function<void()>;

  static void run(void* argument) noexcept {
    const std::unique_ptr<Job> job(static_cast<Job*>(argument));
    (*job)();
  }

  PosencThreads threads_;
};

}  // namespace posenc::detail::c
