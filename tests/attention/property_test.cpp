// Seeded random problems against the oracle. A failure prints the seed that reproduces it.
#include <gtest/gtest.h>

#include <posenc/posenc.hpp>
#include <vector>

#include "support/attend.hpp"
#include "support/expect_error.hpp"
#include "support/watched_pool.hpp"
#include "trials.hpp"

namespace posenc::test {
namespace {

class RandomAttention : public testing::TestWithParam<Regime> {
 protected:
  /// Runs one in `thinning` of the regime's problems.
  template <class Scalar, class Q = Scalar, class Kv = Q>
  static void check(bool reference, std::uint64_t first_seed, std::uint64_t thinning) {
    const std::uint64_t end = first_seed + GetParam().problems / thinning;
    for (std::uint64_t seed = first_seed; seed < end; ++seed) {
      const auto [subject, problem, memory] = draw_trial<Scalar>(GetParam(), seed);
      EXPECT_TRUE(
          (matches_oracle<Scalar, Q, Kv>(subject.encoding, subject.formula, problem,
                                         {.reference = reference, .memory = memory, .only_output = seed % 3 == 2})))
          << "seed " << seed;
    }
  }
};

TEST_P(RandomAttention, MatchesTheOracleInFloat) { check<float>(false, 0, 1); }

TEST_P(RandomAttention, MatchesTheOracleInDouble) { check<double>(false, 1000, 2); }

TEST_P(RandomAttention, MatchesTheOracleWithOtherElements) {
  check<float, float, Eigen::half>(false, 2000, 4);
  check<float, Eigen::bfloat16>(false, 3000, 4);
  check<double, Eigen::half, float>(false, 4000, 8);
}

TEST_P(RandomAttention, ReferenceMatchesTheOracle) {
  check<float>(true, 5000, 4);
  check<double>(true, 6000, 8);
  check<float, float, Eigen::half>(true, 7000, 16);
  check<float, Eigen::bfloat16>(true, 8000, 16);
}

TEST_P(RandomAttention, ThreadCountChangesNoBit) {
  WatchedPool one(1), two(2), five(5);
  for (std::uint64_t seed = 9000; seed < 9000 + GetParam().problems / 4; ++seed) {
    const auto [subject, problem, memory] = draw_trial<float>(for_threads(GetParam()), seed);
    const oracle::Answer alone = attend(subject.encoding, problem, {.memory = memory});
    for (WatchedPool* pool : {&one, &two, &five}) {
      SCOPED_TRACE(testing::Message() << "seed " << seed << ", threads " << pool->NumThreads());
      EXPECT_TRUE(identical(attend(subject.encoding, problem, {.memory = memory, .threads = *pool}), alone));
      EXPECT_EQ(bool{pool->was_used()}, pool != &one) << "the caller is the first of a pool's threads";
    }
  }
}

/// Without it, panels of queries write the output themselves, unless they find NaN.
TEST_P(RandomAttention, TheLogSumExpChangesNoBitOfTheOutput) {
  for (std::uint64_t seed = 11000; seed < 11000 + GetParam().problems / 2; ++seed) {
    auto [subject, problem, memory] = draw_trial<float>(GetParam(), seed);
    if (seed % 2 == 1 && !problem.v.empty()) problem.v(0, 0, problem.v.extent(2) - 1, 0) = not_a_number();
    const Grid with = attend(subject.encoding, problem, {.memory = memory}).out;
    const Grid without = attend(subject.encoding, problem, {.memory = memory, .only_output = true}).out;
    EXPECT_TRUE(identical(without, with)) << "seed " << seed;
  }
}

TEST_P(RandomAttention, WeightsMatchTheOracle) {
  for (std::uint64_t seed = 10000; seed < 10000 + GetParam().problems / 8; ++seed) {
    const auto [subject, problem, memory] = draw_trial<float>(GetParam(), seed);
    const oracle::Solution solution = oracle::weights(subject.formula, problem, epsilon<float>);
    for (const bool reference : {false, true}) {
      Buffer<float> weights(solution.exact.out.shape(), memory);
      attend(subject.encoding, problem, {.reference = reference, .memory = memory, .weights = weights.view()});
      EXPECT_TRUE(near(weights.grid(), solution.exact.out, solution.tolerance.out)) << "seed " << seed;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Sizes, RandomAttention, testing::Values(tiny, decode, threshold, prefill),
                         testing::PrintToStringParamName());

TEST(AttentionWeights, MustHaveTheirShapeAndMemoryOfTheirOwn) {
  Staged<float> call(oracle::problem({1, 2, 4, 4}, 2, 4), {});
  const auto with_weights = [&](const View<float, 4>& weights) {
    attention(NoPE(), call.q.view(), call.k.view(), call.v.view(), call.out.view(), {.attention_weights = weights});
  };
  Buffer<float> small(Shape{1, 2, 4, 3});
  POSENC_EXPECT_ERROR(with_weights(small.view()), "attention_weights must have the shape [1, 2, 4, 4]");
  POSENC_EXPECT_ERROR(with_weights(call.k.view()), "attention_weights must not overlap k");
  POSENC_EXPECT_ERROR(with_weights(call.out.view()), "attention_weights must not overlap out");
}

TEST(AttentionThreads, CallsFromInsideAFullPoolFinish) {
  const AnyEncoding<float> rope = Rope<float>({.head_dim = 32});
  const oracle::Problem problem = oracle::problem({2, 4, 200, 32}, 2, 300);
  const auto results = attend_inside_a_full_pool(rope, problem);

  const Grid alone = attend(rope, problem).out;
  for (const Grid& result : results) EXPECT_TRUE(identical(result, alone));
}

}  // namespace
}  // namespace posenc::test
