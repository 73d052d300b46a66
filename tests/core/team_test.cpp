// How a team hands out tasks. These pools start a job at once or too late, so the order is fixed.
#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <numeric>
#include <posenc/posenc.hpp>
#include <utility>
#include <vector>

#include "support/buffer.hpp"

namespace posenc::test {
namespace {

struct ScriptedPool {
  int threads;
  bool at_once;
  std::vector<std::function<void()>> kept = {};

  int NumThreads() const { return threads; }
  void Schedule(std::function<void()> job) { at_once ? job() : kept.push_back(std::move(job)); }
};

using TaskList = std::vector<Index>;

TaskList tasks_in_order_of_start(ScriptedPool pool, Index tasks, bool in_shares) {
  TaskList started;
  const auto note = [&](Index task, Index /*worker*/) { started.push_back(task); };
  const detail::Team team(pool, pool.threads);
  in_shares ? team.run_in_shares(tasks, note) : team.run(tasks, note);
  for (const auto& late : pool.kept) late();
  return started;
}

TEST(Team, StartsTasksInRisingOrder) {
  EXPECT_EQ(tasks_in_order_of_start({3, true}, 6, false), (TaskList{0, 1, 2, 3, 4, 5}));
}

TEST(Team, AWorkerBeginsWithItsOwnShareAndThenHelps) {
  EXPECT_EQ(tasks_in_order_of_start({3, true}, 6, true), (TaskList{2, 3, 4, 5, 0, 1}));
  EXPECT_EQ(tasks_in_order_of_start({3, false}, 6, true), (TaskList{0, 1, 2, 3, 4, 5}));
}

TEST(Team, SharesHoldEachTaskOnce) {
  for (const int threads : {2, 7, 32, 33, 100}) {
    for (const Index tasks : {0, 1, 5, 33, 257}) {
      TaskList started = tasks_in_order_of_start({threads, true}, tasks, true), all(static_cast<std::size_t>(tasks));
      std::sort(started.begin(), started.end());
      std::iota(all.begin(), all.end(), 0);
      EXPECT_EQ(started, all) << threads << " threads";
    }
  }
}

TEST(Team, AnEncodeCallWakesAThreadOnlyForEnoughWork) {
  const auto jobs_for = [](Index tokens) {
    ScriptedPool pool{8, false};
    encoded_keys(Rope<float>({.head_dim = 128}), Grid({1, 32, tokens, 128}), {}, pool);
    return pool.kept.size();
  };
  EXPECT_EQ(jobs_for(127), 0U);
  EXPECT_EQ(jobs_for(128), 1U);
}

}  // namespace
}  // namespace posenc::test
