// SequenceTasks: spreads the passes of several sequences over the threads, where each pass has its own schedule.
//
// A long sequence gets all the threads, and those go one after another. Each of the others is one task, longest first.
// A pass has the same bits on any number of threads, so this choice may depend on that number.
#pragma once

#include <bit>

#include "../call/attention_call.hpp"
#include "choices.hpp"

namespace posenc::detail {

class SequenceTasks {
 public:
  /// make(i, threads, scratch) gives the pass of call i, which takes its memory, writes none, and knows how many
  /// threads() it can use. All the memory of all passes is taken here.
  template <class Scalar, class Make>
  SequenceTasks(AttentionCalls<Scalar> calls, Scratch& scratch, const Make& make) : count_(std::ssize(calls)) {
    if (calls.empty()) return;
    threads_ = calls.front()->options.threads;
    const auto need = [&](Index i, const Threads& threads) {
      Need found{work_of(*calls[to_size(i)])};
      found.bytes = Scratch::bytes_taken_by([&](Scratch& own) { found.threads = make(i, threads, own).threads(); });
      return found;
    };
    plan(scratch, need);
  }

  /// Calls use(i, pass) with the pass of each call, or of `some`.
  template <class Make, class Use>
  void run(const Make& make, const Use& use, Span some = {0, largest<Index>}) const {
    run_each([&](Index i, const Threads& threads, Scratch& own) {
      if (i >= some.first && i < some.last) use(i, make(i, threads, own));
    });
  }

 private:
  struct Need {
    Index work = 0, bytes = 0, threads = 0;
  };

  template <class = void>
  void plan(Scratch& scratch, Callback<Need(Index, const Threads&)> need) {
    order_ = scratch.take<Index>(count_);
    Need* const alone = scratch.take<Need>(count_);
    Index work = 0, long_bytes = 0;
    for (Index i = 0; i < count_; ++i) work = min_of(work + (alone[i] = need(i, {})).work, max_elements);
    const Team all = team_for(threads_, work);
    for (Index i = 0; all.size() > 1 && i < count_; ++i) {
      if (alone[i].work < work / (4 * all.size())) continue;  // too short to keep the other threads waiting
      const Need shared = need(i, threads_);
      if (shared.threads < min_of(all.size(), work / shared.work)) continue;  // more work at once as tasks
      order_[long_++] = i, alone[i].work = 0;
      long_bytes = max_of(long_bytes, shared.bytes);
    }
    Index placed = long_;
    for (Index least = Index{1} << (std::bit_width(to_size(work + 1)) - 1); least > 0; least /= 2) {
      for (Index i = 0; i < count_; ++i) {
        if (alone[i].work < least) continue;
        order_[placed++] = i, alone[i].work = 0;
        stride_ = max_of(stride_, alone[i].bytes);
      }
    }
    team_ = all.at_most(count_ - long_);
    memory_ = scratch.take<std::byte>(max_of(long_bytes, team_.size() * stride_));
  }

  template <class = void>
  void run_each(Callback<void(Index, const Threads&, Scratch&)> run_one) const {
    for (Index i = 0; i < long_; ++i) {
      Scratch own(memory_);
      run_one(order_[i], threads_, own);
    }
    team_.run(count_ - long_, [&](Index task, Index worker) {
      Scratch own(memory_ + worker * stride_);
      run_one(order_[long_ + task], {}, own);
    });
  }

  Threads threads_;
  Index count_, long_ = 0;
  Index* order_ = nullptr;  // the long ones, and then the others
  Team team_{{}, 1};
  std::byte* memory_ = nullptr;
  Index stride_ = 0;  // from one worker's memory to the next's
};

}  // namespace posenc::detail
