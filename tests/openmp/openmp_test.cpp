// Calls on an OpenMP team. The compiled library that they run in was built without OpenMP.
#include <gtest/gtest.h>
#include <omp.h>

#include <array>
#include <atomic>
#include <chrono>
#include <posenc/openmp.hpp>
#include <posenc/posenc.hpp>
#include <thread>

#include "support/buffer.hpp"
#include "support/expect_error.hpp"

namespace posenc::test {
namespace {

/// Adds 1 to each key, and notes the team that it runs on. It holds a thread until `wanted` threads have come.
struct RollCall {
  using Scalar = float;
  static constexpr Stages stages = Stages::key;

  struct Roll {
    std::atomic<int> arrivals = 0, team = 0;
  };

  Roll* roll;
  int wanted;

  Limits limits() const { return {}; }
  void encode_keys(View<float, 3> k, const Tokens& /*tokens*/) const {
    roll->team = omp_get_num_threads();
    ++roll->arrivals;
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
    while (roll->arrivals < wanted && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
    EXPECT_GE(roll->arrivals, wanted) << "too few threads took a task";
    for_each_index({1, k.extent(0), k.extent(1), k.extent(2)}, [&](Index, Index h, Index t, Index c) { ++k(h, t, c); });
  }
};

/// The size of the team that a large call runs on, where at least `wanted` threads must work at once.
int team_of(Threads threads, int wanted) {
  constexpr Shape shape = {1, 4, 1500, 64};
  RollCall::Roll roll;
  EXPECT_TRUE(identical(encoded_keys(RollCall{&roll, wanted}, Grid(shape, 1), {}, threads), Grid(shape, 2)));
  return roll.team;
}

/// A key stage, and attention by both of its schedules.
std::array<Grid, 3> results_on(Threads threads) {
  const Rope<float> rope({.head_dim = 32});
  const Grid keys = noise({2, 2, 1200, 32}, 1);
  Buffer<float> k(keys);
  const auto attended = [&](Index queries) {
    Buffer<float> q(noise({2, 4, queries, 32}, 2)), out(Shape{2, 4, queries, 32});
    attention(rope, q.view(), k.view(), k.view(), out.view(), {.causal = true, .threads = threads});
    return out.grid();
  };
  return {encoded_keys(rope, keys, {}, threads), attended(1), attended(70)};
}

void expect_bits_of_one_thread(Threads threads) {
  const std::array<Grid, 3> actual = results_on(threads), expected = results_on({});
  for (std::size_t i = 0; i < actual.size(); ++i) EXPECT_TRUE(identical(actual[i], expected[i])) << "result " << i;
}

/// Fixes what the environment could otherwise set.
class OpenMp : public testing::Test {
  void SetUp() override {
    omp_set_dynamic(0);
    omp_set_num_threads(3);
    omp_set_max_active_levels(1);
  }
};

TEST_F(OpenMp, GivesTheThreadsAskedForOrItsOwnNumber) {
  EXPECT_EQ(team_of(openmp_threads(1), 1), 1);
  EXPECT_EQ(team_of(openmp_threads(2), 2), 2);
  EXPECT_EQ(team_of(openmp_threads(4), 4), 4);
  EXPECT_EQ(team_of(openmp_threads(), 3), 3);
}

TEST_F(OpenMp, GivesTheBitsOfOneThread) {
  for (const Index count : {2, 3, 40}) expect_bits_of_one_thread(openmp_threads(count));
}

TEST_F(OpenMp, DoesAllTasksOnFewerThreadsThanAskedFor) {
  omp_set_max_active_levels(0);
  EXPECT_EQ(team_of(openmp_threads(4), 1), 1);
  expect_bits_of_one_thread(openmp_threads(4));
}

TEST_F(OpenMp, WorksFromInsideAParallelRegion) {
  for (const int levels : {1, 2}) {
    omp_set_max_active_levels(levels);
#pragma omp parallel num_threads(2)
    {
#pragma omp single
      EXPECT_EQ(team_of(openmp_threads(2), levels), levels);
      expect_bits_of_one_thread(openmp_threads(2));
    }
  }
}

TEST_F(OpenMp, RejectsANegativeCount) { POSENC_EXPECT_ERROR(openmp_threads(-1), "openmp_threads", "count", "got -1"); }

}  // namespace
}  // namespace posenc::test
