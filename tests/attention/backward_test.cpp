// attention_backward against finite differences of the oracle. A failure prints the seed that reproduces it.
#include <gtest/gtest.h>

#include <algorithm>
#include <posenc/posenc.hpp>

#include "backward_pass.hpp"
#include "support/expect_error.hpp"
#include "support/watched_pool.hpp"

namespace posenc::test {
namespace {

/// The forward call has run without the pool, so any job is the backward pass's.
template <class Scalar>
Gradients backward_on(WatchedPool& pool, Pass<Scalar> pass) {
  pass.options.threads = pool;
  Gradients gradients = pass.backward();
  EXPECT_TRUE(pool.was_used());
  return gradients;
}

class RandomBackward : public testing::TestWithParam<Regime> {};

TEST_P(RandomBackward, MatchesFiniteDifferencesInDouble) {
  for (std::uint64_t seed = 0; seed < GetParam().problems; ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    const auto [subject, problem, memory] = draw_trial<double>(GetParam(), seed);
    expect_finite_differences(Pass<double>(subject.encoding, problem, {.memory = memory}).backward(), subject, problem);
  }
}

TEST_P(RandomBackward, FloatWithHalfKeysMatchesDouble) {
  for (std::uint64_t seed = 0; seed < GetParam().problems; ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    auto [subject, problem, memory] = draw_trial<float>(GetParam(), seed);
    problem.k = rounded_to<Eigen::half>(problem.k);
    problem.v = rounded_to<Eigen::half>(problem.v);
    expect_within_rounding(Pass<float, Eigen::half>(subject.encoding, problem, {.memory = memory}).backward(),
                           Pass<double>(draw_trial<double>(GetParam(), seed).subject.encoding, problem).backward(),
                           subject.formula, problem);
  }
}

TEST_P(RandomBackward, ThreadCountChangesNoBit) {
  WatchedPool two(2), five(5);
  for (std::uint64_t seed = 0; seed < std::min<std::uint64_t>(GetParam().problems, 16); ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    const auto [subject, problem, memory] = draw_trial<float>(for_threads(GetParam()), seed);
    const Gradients alone = Pass<float>(subject.encoding, problem).backward();
    for (WatchedPool* pool : {&two, &five}) {
      expect_identical(backward_on(*pool, Pass<float>(subject.encoding, problem)), alone);
    }
  }
}

// These cross the edges of a tile of keys, of a block of queries, and of the parts that one head is cut into.
INSTANTIATE_TEST_SUITE_P(Sizes, RandomBackward,
                         testing::Values(Regime{"Tiny", 1, 9, 1, 20, 200, 240}, Regime{"Wide", 1, 8, 200, 700, 32, 32},
                                         Regime{"Blocks", 20, 130, 20, 300, 200, 24},
                                         Regime{"Parts", 700, 1200, 1, 40, 2400, 12}),
                         testing::PrintToStringParamName());

Subject<double> some_t5(Index heads) {
  Random random(4);
  return draw_t5<double>(random, heads);
}

TEST(AttentionBackward, SumsT5sTableOverWavesOfThreads) {
  oracle::Problem problem = oracle::problem({3, 4, 400, 2}, 2, 400);
  problem.causal = true;
  problem.window = 20;
  const Subject<double> t5 = some_t5(4);
  WatchedPool pool(3);
  const Gradients shared = backward_on(pool, Pass<double>(t5.encoding, problem));
  expect_finite_differences(shared, t5, problem);
  expect_identical(shared, Pass<double>(t5.encoding, problem).backward());
}

TEST(AttentionBackward, GoesThroughAChainInReverse) {
  const oracle::Rotation rotation = {.frequencies = oracle::frequencies(8), .gain = 1.5};
  Subject<double> subject = some_t5(2);
  const auto with_rope = [rotation, t5 = subject.formula_with](const Grid& table) {
    oracle::Formula formula = oracle::rope(rotation);
    formula.bias = [own = t5(table).bias](Index head, double at) { return own(head, at) - std::abs(at) / 4; };
    return formula;
  };
  subject = {
      .encoding = Chain(Chain(rope_of<double>(8, rotation), subject.encoding), Alibi<double>({.slopes = {0.25, 0.25}})),
      .formula = with_rope(subject.table),
      .table = subject.table,
      .formula_with = with_rope};
  const oracle::Problem problem = oracle::problem({2, 2, 9, 8}, 1, 12);
  expect_finite_differences(Pass<double>(subject.encoding, problem).backward(), subject, problem);
}

TEST(AttentionBackward, OverwritesQkvAndAddsToTheWeights) {
  const Subject<double> t5 = some_t5(2);
  Pass<double> pass(t5.encoding, oracle::problem({1, 2, 5, 4}, 1, 7));
  Gradients expected = pass.backward();
  for (double& cell : expected[3].cells()) cell *= 2;
  expect_identical(pass.backward(), expected);
}

TEST(AttentionBackward, GivesAnyOneGradientAlone) {
  const Subject<double> t5 = some_t5(2);
  const oracle::Problem problem = oracle::problem({1, 2, 5, 4}, 1, 7);
  const Gradients all = Pass<double>(t5.encoding, problem).backward();
  for (std::size_t wanted = 0; wanted < all.size(); ++wanted) {
    Pass<double> pass(t5.encoding, problem);
    Gradients expected = pass.written();
    expected[wanted] = all[wanted];
    if (wanted != 0) pass.to.q = {};
    if (wanted != 1) pass.to.k = {};
    if (wanted != 2) pass.to.v = {};
    if (wanted != 3) pass.to.weights = {};
    expect_identical(pass.backward(), expected);
  }
}

TEST(AttentionBackward, LeavesALearnedEmbeddingTableAlone) {
  const AnyEncoding<double> learned = Learnable<double>({.d_model = 8, .max_length = 7});
  EXPECT_TRUE(identical(Pass<double>(learned, oracle::problem({1, 2, 5, 4}, 1, 7)).backward()[3], Grid({1, 1, 7, 8})));
}

TEST(AttentionBackward, HiddenKeysAndBlindQueriesMayHoldNaN) {
  const Subject<double> t5 = some_t5(2);
  oracle::Problem clean = oracle::problem({1, 2, 6, 4}, 1, 9);
  clean.softcap = 5;
  clean.mask = Grid({1, 1, 6, 9}, 1);
  for_each_index(clean.mask.shape(),
                 [&](Index, Index, Index i, Index j) { clean.mask(0, 0, i, j) = i != 2 && j != 4; });
  Pass<double> dirty(t5.encoding, clean);
  dirty.k.view()(0, 0, 4, 1) = dirty.v.view()(0, 0, 4, 3) = dirty.q.view()(0, 1, 2, 0) = not_a_number();
  const Gradients actual = dirty.backward(), expected = Pass<double>(t5.encoding, clean).backward();
  for (std::size_t i = 0; i < actual.size(); ++i) EXPECT_TRUE(near(actual[i], expected[i], 0)) << "gradient " << i;
}

TEST(AttentionBackward, NaNInAVisibleKeyOrValueReachesTheQueries) {
  const AnyEncoding<double> none = NoPE<double>();
  for (Grid oracle::Problem::*input : {&oracle::Problem::k, &oracle::Problem::v}) {
    oracle::Problem problem = oracle::problem({1, 1, 3, 4}, 1, 9);
    (problem.*input)(0, 0, 4, 1) = not_a_number();
    EXPECT_TRUE(is_nan(Pass<double>(none, problem).backward()[0](0, 0, 1, 2)));
  }
}

// In float that bias swallows the scores, so each of four keys weighs a quarter.
TEST(AttentionBackward, KeepsTheWeightsOfARowThatAHugeBiasCovers) {
  const AnyEncoding<float> none = NoPE<float>();
  oracle::Problem problem = oracle::problem({1, 1, 1, 2}, 1, 4);
  problem.bias = row_of({-1e9});
  const Grid d_v = Pass<float>(none, problem).backward()[2];
  EXPECT_NEAR(d_v(0, 0, 3, 1), d_out_for(problem)(0, 0, 0, 1) / 4, 4 * epsilon<float>);
}

TEST(AttentionBackward, NoQueriesOrNoKeysGiveZeros) {
  const AnyEncoding<double> rope = Rope<double>({.head_dim = 4});
  for (const oracle::Problem& p : {oracle::problem({2, 2, 0, 4}, 1, 3), oracle::problem({2, 2, 3, 4}, 1, 0)}) {
    const Gradients actual = Pass<double>(rope, p).backward();
    EXPECT_TRUE(near(actual[0], Grid(p.q.shape()), 0));
    EXPECT_TRUE(near(actual[1], Grid(p.k.shape()), 0));
    EXPECT_TRUE(near(actual[2], Grid(p.v.shape()), 0));
  }
}

TEST(AttentionBackward, RefusesMisuseAndWritesNothing) {
  const oracle::Problem problem = oracle::problem({1, 2, 5, 4}, 2, 5);
  AnyEncoding<double> t5 = some_t5(2).encoding;
  const auto refuses = [&](const AnyEncoding<double>& encoding, const char* words, const auto& spoil) {
    Pass<double> pass(encoding, problem);
    const Gradients before = pass.written();
    spoil(pass);
    POSENC_EXPECT_ERROR(pass.backward(), "attention_backward", words);
    expect_identical(pass.written(), before);
  };
  using P = Pass<double>;
  refuses(t5, "log_sum_exp that the forward call wrote", [](P& p) { p.options.log_sum_exp = {}; });
  refuses(t5, "d_out must have out's shape", [](P& p) { p.d_out = Buffer<double>(Shape{1, 2, 4, 4}); });
  refuses(t5, "gradients.q must have the shape [1, 2, 5, 4]", [](P& p) { p.to.q = p.to.q.slice(2, 0, 4); });
  refuses(t5, "gradients.k must have the shape", [](P& p) { p.to.k = p.to.k.slice(1, 0, 1); });
  refuses(t5, "gradients.v must have the shape", [](P& p) { p.to.v = p.to.v.slice(3, 0, 0); });
  refuses(t5, "must have the shape [32, 2]", [](P& p) { p.to.weights = p.to.weights.slice(0, 0, 8); });
  refuses(t5, "must not overlap the encoding's weights", [&](P& p) { p.to.weights = t5.weights(); });
  refuses(t5, "gradients.q must not overlap q", [](P& p) { p.to.q = p.q.view(); });
  refuses(t5, "gradients.v must not overlap d_out", [](P& p) { p.to.v = p.d_out.view(); });
  refuses(t5, "gradients.v must not overlap gradients.k", [](P& p) { p.to.v = p.to.k; });
  refuses(NoPE<double>(), "must have the shape [0, 0]", [&](P& p) { p.to.weights = t5.weights(); });
  refuses(ForwardOnly<double>(), "DifferentiableEncoding", [](P&) {});
  refuses(Chain(t5, ForwardOnly<double>()), "DifferentiableEncoding", [](P&) {});
}

}  // namespace
}  // namespace posenc::test
