// The core tests, small enough to compile for each configuration of `run` and to run in an emulator.
#include <gtest/gtest.h>

#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <functional>
#include <posenc/posenc.hpp>
#include <unsupported/Eigen/CXX11/ThreadPool>
#include <utility>
#include <vector>

#include "attention/backward_pass.hpp"
#include "support/dense.hpp"
#include "support/expect_error.hpp"

/// The main of README.md, which `run` extracts.
void readme_program();

namespace posenc::test {
namespace {
class CountingPool;
}
}  // namespace posenc::test

template <>
inline constexpr bool posenc::detail::is_eager<posenc::test::CountingPool> = true;

namespace posenc::test {
namespace {

// Few rows for each KV head stream their keys, and more than 64 pack them.
constexpr Regime streamed{"Streamed", 1, 8, 1, 600, 32, 24};
constexpr Regime packed{"Packed", 65, 100, 60, 200, 140, 12};

/// An odd count of pairs, so that every width of packet leaves a tail.
constexpr Index odd_width = 38;

TEST(Portable, TheReadmesProgramRuns) { readme_program(); }

#if defined(POSENC_CLAIMS_NEON)
TEST(Portable, ArmUsesNeon) { EXPECT_EQ(instruction_set(), "neon"); }
#endif

template <class Scalar>
void expect_the_four_calls() {
  const Grid x = noise({2, 3, 40, odd_width}, 1), rows = x.slice(1, 0, 1), table = noise({1, 1, 40, odd_width}, 2);
  // Two terms of at most 2, each with the error of a sine, a product and an angle of up to 40.
  const double tolerance = 4 * (3 * epsilon<Scalar> + 40 * epsilon<double>);
  const auto expect = [&](const Grid& actual, const Grid& expected) { EXPECT_TRUE(near(actual, expected, tolerance)); };

  expect(embedded(Sinusoidal<Scalar>({.d_model = odd_width}), rows),
         oracle::transformed(oracle::sinusoidal().embedding, rows));
  Learnable<Scalar> learned({.d_model = odd_width, .max_length = 40});
  load(learned.weights(), table);
  expect(embedded(learned, rows), oracle::transformed(oracle::learnable(table).embedding, rows));
  for (const bool interleaved : {false, true}) {
    const oracle::Rotation rotation = {.frequencies = oracle::frequencies(odd_width), .interleaved = interleaved};
    const Grid turned = oracle::transformed(oracle::rope(rotation).query, x);
    expect(encoded_queries(rope_of<Scalar>(odd_width, rotation), x), turned);
    expect(encoded_keys(rope_of<Scalar>(odd_width, rotation), x), turned);
  }
  const std::vector<double> slopes = {1. / 16, 1. / 32, 1. / 64};
  expect(with_bias(Alibi<Scalar>({.slopes = slopes}), x), oracle::biased(oracle::alibi(slopes).bias, x, {}, {}));
}

TEST(Portable, TheFourCallsMatchTheOracle) {
  expect_the_four_calls<float>();
  expect_the_four_calls<double>();
}

TEST(Portable, RopeIsExactAtFarPositions) {
  constexpr Index pairs = 64, tokens = 3;
  const Rope<float> rope({.head_dim = 2 * pairs});
  for (const Index first : {Index{1} << 20, (Index{1} << 31) - tokens, -(Index{1} << 31)}) {
    Grid unit({1, 1, tokens, 2 * pairs}), expected = unit;
    for_each_index({1, 1, tokens, pairs}, [&](Index, Index, Index t, Index i) {
      const long double angle = (first + t) * std::pow(1e4L, -static_cast<long double>(i) / pairs);
      unit(0, 0, t, i) = 1;
      expected(0, 0, t, i) = static_cast<double>(std::cos(angle));
      expected(0, 0, t, i + pairs) = static_cast<double>(std::sin(angle));
    });
    EXPECT_TRUE(near(encoded_keys(rope, unit, Positions::from(first)), expected, 1e-6)) << "from position " << first;
  }
}

TEST(Portable, SixteenBitElementsAreRoundedOnce) {
  const Rope<float> rope({.head_dim = odd_width});
  const Grid x = rounded_to<Eigen::half>(rounded_to<Eigen::bfloat16>(noise({1, 3, 40, odd_width}, 1)));
  const Grid wide = encoded_keys(rope, x);
  EXPECT_TRUE(identical(encoded_keys<Eigen::half>(rope, x), rounded_to<Eigen::half>(wide)));
  EXPECT_TRUE(identical(encoded_keys<Eigen::bfloat16>(rope, x), rounded_to<Eigen::bfloat16>(wide)));
  const Rope<double> exact({.head_dim = odd_width});
  EXPECT_TRUE(identical(encoded_keys<Eigen::half>(exact, x), rounded_to<Eigen::half>(encoded_keys(exact, x))));
}

/// Draws problems with every option, masks and biases among them.
template <class Scalar, class Q = Scalar, class Kv = Q>
void expect_attention(std::uint64_t first_seed, std::uint64_t thinning, bool reference = false) {
  for (const Regime& regime : {streamed, packed}) {
    for (std::uint64_t seed = first_seed; seed < first_seed + regime.problems / thinning; ++seed) {
      const auto [subject, problem, memory] = draw_trial<Scalar>(regime, seed);
      EXPECT_TRUE((matches_oracle<Scalar, Q, Kv>(subject.encoding, subject.formula, problem,
                                                 {.reference = reference, .memory = memory})))
          << regime.name << ", seed " << seed;
    }
  }
}

TEST(Portable, AttentionMatchesTheOracle) {
  expect_attention<float>(0, 1);
  expect_attention<double>(100, 2);
  expect_attention<float, float, Eigen::half>(200, 3);
  expect_attention<float, Eigen::bfloat16>(300, 3);
  expect_attention<float>(400, 6, true);
}

TEST(Portable, NanShowsOnlyWhereItIsVisible) {
  constexpr Index keys = 150, spoilt = 77;
  const AnyEncoding<float> none = NoPE<float>();
  for (const Index queries : {2, 70}) {
    oracle::Problem open = oracle::problem({1, 1, queries, 8}, 1, keys);
    open.k(0, 0, spoilt, 1) = open.v(0, 0, spoilt, 1) = not_a_number();
    oracle::Problem masked = open, biased = open;
    masked.mask = Grid({1, 1, 1, keys}, 1);
    masked.mask(0, 0, 0, spoilt) = 0;
    biased.bias = Grid({1, 1, 1, keys});
    biased.bias(0, 0, 0, spoilt) = minus_infinity();
    const oracle::Solution hidden = oracle::attention({}, masked, epsilon<float>);
    EXPECT_TRUE(near(attend(none, masked).out, hidden.exact.out, hidden.tolerance.out)) << queries;
    EXPECT_TRUE(near(attend(none, biased).out, hidden.exact.out, hidden.tolerance.out)) << queries;
    EXPECT_TRUE(is_nan(attend(none, open).out(0, 0, 1, 5))) << queries;
    open.v(0, 0, spoilt, 1) = 0;  // so that only the exponential carries it
    EXPECT_TRUE(is_nan(attend(none, open).out(0, 0, 1, 5))) << queries;
  }
}

TEST(Portable, NanIsNotLostUnderABias) {
  const Alibi<float> alibi({.heads = 1});
  const oracle::Problem clean = oracle::problem({1, 1, 96, 8}, 1, 40);
  oracle::Problem queries = clean, key = clean, bias = clean;
  queries.q = Grid(clean.q.shape(), not_a_number());
  key.k(0, 0, 9, 1) = not_a_number();
  bias.bias = Grid({1, 1, 1, 40});
  bias.bias(0, 0, 0, 9) = not_a_number();
  for (const bool reference : {false, true}) {
    const auto spoils = [&](const oracle::Problem& problem) {
      return is_nan(attend<float>(alibi, problem, {.reference = reference, .only_output = true}).out(0, 0, 50, 5));
    };
    EXPECT_TRUE(spoils(queries)) << reference;
    EXPECT_TRUE(spoils(key)) << reference;
    EXPECT_TRUE(spoils(bias)) << reference;
  }
}

/// Rounded as a number, a NaN whose bits are all ones would carry over to 0.
TEST(Portable, AnyNanStaysOneInBfloat16) {
  Dense zeros({1, 1, 1, 3}), v(zeros.shape);
  Dense<Eigen::bfloat16> out(zeros.shape);
  std::memset(v.cells.data(), 0xff, v.cells.size() * sizeof(float));
  attention(NoPE<float>(), zeros.view(), zeros.view(), v.view(), out.view());
  EXPECT_GT(std::bit_cast<std::uint16_t>(out.cells[1]) & 0x7fff, 0x7f80);
}

TEST(Portable, ACacheThatEvictsAttendsOverItsKeptTokens) {
  constexpr Index tokens = 100, capacity = 40, sinks = 3;
  const Rope<float> rope({.head_dim = odd_width});
  const Grid stream = noise({1, 2, tokens, odd_width}, 1);
  KvCache<float> cache({.kv_heads = 2, .head_dim = odd_width, .capacity = capacity, .sinks = sinks});
  Buffer<float> rows(stream), out(Shape{1, 4, 1, odd_width});
  for (Index t = 0; t < tokens; t += 5) cache.append(rope, rows.view().slice(2, t, 5), rows.view().slice(2, t, 5));

  oracle::Problem kept = oracle::problem({1, 4, 1, odd_width}, 2, capacity);
  for_each_index(kept.k.shape(), [&](Index, Index h, Index t, Index c) {
    kept.k(0, h, t, c) = kept.v(0, h, t, c) = stream(0, h, t < sinks ? t : tokens - capacity + t, c);
  });
  attention(rope, Buffer<float>(kept.q).view(), cache, out.view());
  const auto solution = oracle::attention(oracle::rope({oracle::frequencies(odd_width)}), kept, epsilon<float>);
  EXPECT_TRUE(near(out.grid(), solution.exact.out, solution.tolerance.out));
}

TEST(Portable, GradientsMatchFiniteDifferences) {
  for (const Regime& regime : {Regime{"Tiny", 1, 9, 1, 20, 20, 16}, Regime{"Blocks", 20, 70, 60, 150, 70, 3}}) {
    for (std::uint64_t seed = 0; seed < regime.problems; ++seed) {
      SCOPED_TRACE(testing::Message() << regime.name << ", seed " << seed);
      const auto [subject, problem, memory] = draw_trial<double>(regime, seed);
      const Gradients exact = Pass<double>(subject.encoding, problem, {.memory = memory}).backward();
      expect_finite_differences(exact, subject, problem);
      expect_within_rounding(Pass<float>(draw_trial<float>(regime, seed).subject.encoding, problem).backward(), exact,
                             subject.formula, problem);
    }
  }
}

TEST(Portable, MisuseIsAnError) {
  POSENC_EXPECT_ERROR(Rope<float>({.head_dim = 7}), "Rope", "even", "7");
  POSENC_EXPECT_ERROR(Rope<float>({.head_dim = 8, .theta = not_a_number()}), "Rope", "theta", "nan");
  POSENC_EXPECT_ERROR(Rope<float>({.head_dim = 8, .theta = infinity()}), "Rope", "theta", "inf");
  POSENC_EXPECT_ERROR(attend<float>(Rope<float>({.head_dim = 4}), oracle::problem({1, 1, 2, 8}, 1, 2)), "attention",
                      "head_dim");
}

/// Fails if a call was too small to be shared, as it would then test no thread.
class CountingPool {
 public:
  void Schedule(std::function<void()> job) {
    ++jobs_;
    pool_.Schedule(std::move(job));
  }
  int NumThreads() const { return pool_.NumThreads(); }

  void expect_same_bits(const char* name, const std::function<Grid(Threads)>& call) {
    const int before = jobs_;
    EXPECT_TRUE(identical(call(*this), call({}))) << name;
    EXPECT_GT(jobs_, before) << name;
  }

 private:
  Eigen::ThreadPool pool_{3};
  int jobs_ = 0;
};

TEST(PortableThreads, ChangeNoBitOfTheCalls) {
  const Rope<float> rope({.head_dim = 64});
  const Sinusoidal<float> sinusoidal({.d_model = 64});
  const Grid x = noise({3, 1, 2800, 64}, 1);
  CountingPool pool;
  pool.expect_same_bits("embeddings", [&](Threads threads) { return embedded(sinusoidal, x, {}, threads); });
  pool.expect_same_bits("queries", [&](Threads threads) { return encoded_queries(rope, x, {}, threads); });
  pool.expect_same_bits("half keys", [&](Threads threads) { return encoded_keys<Eigen::half>(rope, x, {}, threads); });
}

TEST(PortableThreads, ChangeNoBitOfAttentionOrItsGradients) {
  const AnyEncoding<float> encoding = Chain(Rope<float>({.head_dim = 16}), T5Bias<float>({.heads = 4}));
  CountingPool pool;
  for (const auto& problem : {oracle::problem({1, 4, 4, 16}, 2, 2100), oracle::problem({1, 4, 130, 16}, 2, 200)}) {
    pool.expect_same_bits("out", [&](Threads threads) { return attend(encoding, problem, {.threads = threads}).out; });
    expect_identical(Pass<float>(encoding, problem, {.threads = pool}).backward(),
                     Pass<float>(encoding, problem).backward());
  }
}

TEST(PortableThreads, ChangeNoBitOfALayerOrItsGradients) {
  const MultiHeadOptions shape = {.d_model = 64, .heads = 2};
  const MultiHeadAttention<float> layer(shape);
  const Rope<float> rope({.head_dim = 32});
  Buffer<float> x(noise({1, 1, 110, 64}, 1)), out(Shape{1, 1, 110, 64}), d_x(Shape{1, 1, 110, 64});
  CountingPool().expect_same_bits("layer", [&](Threads threads) {
    MultiHeadAttention<float> sums(shape);
    layer.forward(rope, x.rows(), out.rows(), {.threads = threads});
    layer.backward(rope, x.rows(), out.rows(), {.x = d_x.rows(), .key = sums.key()}, {.threads = threads});
    return grid_of(sums.key().weight);
  });
}

TEST(PortableThreads, ShareAnEncodingInsideAFullPool) {
  const AnyEncoding<float> rope = Rope<float>({.head_dim = 16});
  const oracle::Problem problem = oracle::problem({1, 4, 130, 16}, 2, 200);
  const auto results = attend_inside_a_full_pool(rope, problem);
  for (const Grid& result : results) EXPECT_TRUE(identical(result, attend(rope, problem).out));
}

}  // namespace
}  // namespace posenc::test
