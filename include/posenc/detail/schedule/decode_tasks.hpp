// DecodeTasks: the tasks of all sequences that have few queries, as one list, so that a few short sequences still give
// many threads work.
#pragma once

#include <algorithm>
#include <memory>

#include "decode.hpp"

namespace posenc::detail {

template <class Scalar>
class DecodeTasks {
  using Pass = DecodePass<Scalar>;

 public:
  /// Takes all the memory of all the calls.
  DecodeTasks(AttentionCalls<Scalar> calls, const Threads& threads, Scratch& scratch) : count_(std::ssize(calls)) {
    if (calls.empty()) return;
    Index work = 0;
    for (const AttentionCall<Scalar>* call : calls) work = min_of(work + work_of(*call), max_elements);
    team_ = team_for(threads, work);
    const Index task_work = team_.size() == 1 ? work : divide_up(work, 4 * team_.size());
    passes_ = scratch.take<Pass>(count_);
    ends_ = scratch.take<Ends>(count_);
    const auto plan = [&](Scratch& shared) {
      // Each has its own table of biases, and sequences that share their pages could so take more than their keys do.
      for (Index i = 0, room = 1 << 21; i < count_; ++i) {
        const AttentionCall<Scalar>& call = *calls[to_size(i)];
        std::construct_at(passes_ + i, call, work_of(call) / task_work, room > 0, shared);
        room -= call.heads * passes_[i].biases().distances().size();
      }
    };
    Scratch shared(scratch.take<std::byte>(Scratch::bytes_taken_by(plan)));
    plan(shared);

    Ends all;
    for (Index i = 0; i < count_; ++i) {
      const Pass& pass = passes_[i];
      ends_[i] = all = {all.tasks + pass.tasks(), all.unfinished + pass.unfinished()};
      stride_ = max_of(stride_, Scratch::bytes_taken_by([&](Scratch& own) { pass.workspace(own); }));
    }
    team_ = team_.at_most(all.tasks);
    // Merging is little work, unless the weights are wanted.
    finishers_ = calls.front()->wants_weights() ? all.unfinished : all.unfinished / 32;
    workspaces_ = scratch.take<std::byte>(team_.size() * stride_);
  }

  void run() const {
    if (count_ == 0) return;
    if (passes_->biases().active()) {
      team_.run(count_, [this](Index i, Index /*worker*/) {
        passes_[i].biases().fill(team_.at_most(count_ > 1 ? 1 : team_.size()));
      });
    }
    for_each(team_, &Ends::tasks, &Pass::run);
    for_each(team_.at_most(finishers_), &Ends::unfinished, &Pass::finish);
  }

 private:
  /// Of a pass and all those before it.
  struct Ends {
    Index tasks = 0, unfinished = 0;
  };

  void for_each(const Team& team, Index Ends::*end, void (Pass::*step)(Index, typename Pass::Workspace&) const) const {
    team.run_in_shares(ends_[count_ - 1].*end, [&](Index index, Index worker) {
      const Index i =
          std::partition_point(ends_, ends_ + count_, [&](const Ends& e) { return e.*end <= index; }) - ends_;
      Scratch own(workspaces_ + worker * stride_);
      typename Pass::Workspace workspace = passes_[i].workspace(own);
      (passes_[i].*step)(index - (i > 0 ? ends_[i - 1].*end : 0), workspace);
    });
  }

  Index count_, finishers_ = 0, stride_ = 0;
  Pass* passes_ = nullptr;
  Ends* ends_ = nullptr;
  Team team_{{}, 1};
  std::byte* workspaces_ = nullptr;
};

}  // namespace posenc::detail
