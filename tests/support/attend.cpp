#include "support/attend.hpp"

#include <cmath>
#include <latch>
#include <limits>

#include "support/watched_pool.hpp"

namespace posenc::test {

testing::AssertionResult agrees(const oracle::Answer& actual, const oracle::Solution& solution) {
  if (auto result = near(actual.out, solution.exact.out, solution.tolerance.out); !result) {
    return result << " in the output";
  }
  return near(actual.log_sum_exp, solution.exact.log_sum_exp, solution.tolerance.log_sum_exp) << " in the log-sum-exp";
}

testing::AssertionResult identical(const oracle::Answer& actual, const oracle::Answer& expected) {
  if (auto result = identical(actual.out, expected.out); !result) return result << " in the output";
  return identical(actual.log_sum_exp, expected.log_sum_exp) << " in the log-sum-exp";
}

template <class Scalar, class Q, class Kv>
oracle::Answer attend(const AnyEncoding<Scalar>& encoding, const oracle::Problem& problem, const Route& route) {
  Staged<Q, Kv> staged(problem, route);
  auto& [q, out, k, v, mask, bias, log_sum_exp, key_ranges, sink_logits, options] = staged;

  if (route.reference) {
    reference_attention(encoding, q.view(), k.view(), v.view(), out.view(), options);
  } else {
    attention(encoding, q.view(), k.view(), v.view(), out.view(), options);
  }

  EXPECT_TRUE(identical(q.grid(), rounded_to<Q>(problem.q)));
  EXPECT_TRUE(identical(k.grid(), rounded_to<Kv>(problem.k)));
  EXPECT_TRUE(identical(v.grid(), rounded_to<Kv>(problem.v)));
  return staged.answer();
}

template <class Scalar, class Q, class Kv>
testing::AssertionResult matches_oracle(const AnyEncoding<Scalar>& encoding, const oracle::Formula& formula,
                                        oracle::Problem problem, const Route& route) {
  problem.q = rounded_to<Q>(problem.q);
  problem.k = rounded_to<Kv>(problem.k);
  problem.v = rounded_to<Kv>(problem.v);
  const oracle::Answer actual = attend<Scalar, Q, Kv>(encoding, problem, route);
  const oracle::Solution solution = oracle::attention(formula, problem, epsilon<Scalar>);

  // The output is rounded once: by half a unit in the last place, which is fixed for subnormals.
  Grid tolerance(actual.out.shape());
  const auto smallest = static_cast<double>(std::numeric_limits<Q>::min());
  for_each_index(tolerance.shape(), [&](auto... i) {
    tolerance(i...) = solution.tolerance.out(i...) + epsilon<Q> / 2 * (std::abs(solution.exact.out(i...)) + smallest);
  });

  if (route.only_output) return near(actual.out, solution.exact.out, tolerance);
  return agrees(actual, {solution.exact, {tolerance, solution.tolerance.log_sum_exp}});
}

#define POSENC_INSTANTIATE(Scalar, Q, Kv)                                                                             \
  template oracle::Answer attend<Scalar, Q, Kv>(const AnyEncoding<Scalar>&, const oracle::Problem&, const Route&);    \
  template testing::AssertionResult matches_oracle<Scalar, Q, Kv>(const AnyEncoding<Scalar>&, const oracle::Formula&, \
                                                                  oracle::Problem, const Route&)

POSENC_INSTANTIATE(float, float, float);
POSENC_INSTANTIATE(double, double, double);
POSENC_INSTANTIATE(float, float, Eigen::half);
POSENC_INSTANTIATE(float, Eigen::bfloat16, Eigen::bfloat16);
POSENC_INSTANTIATE(double, Eigen::half, float);

#undef POSENC_INSTANTIATE

std::array<Grid, 2> attend_inside_a_full_pool(const AnyEncoding<float>& encoding, const oracle::Problem& problem) {
  std::array<Grid, 2> results;
  std::latch all_busy(2), all_done(2);
  WatchedPool pool(2);
  for (Grid& result : results) {
    pool.Schedule([&, out = &result] {
      all_busy.arrive_and_wait();
      *out = attend(encoding, problem, {.threads = pool}).out;
      all_done.count_down();
    });
  }
  all_done.wait();
  EXPECT_GE(pool.jobs(), 4) << "each of the two calls must add a job of its own";
  return results;
}

}  // namespace posenc::test
