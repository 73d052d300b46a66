// Every encoding for text and every one of its options, through the four calls of posenc.h.
#include <cmath>
#include <numbers>
#include <vector>

#include "c/handles.hpp"

namespace posenc::test {
namespace {

/// For results under 8 that a few operations make in T, at positions whose angles are still as exact.
template <class T>
constexpr double few_roundings = 8 * epsilon<T>;

/// An angle's error grows with its position, by the rounding of a frequency that two formulas compute differently.
constexpr Index far = 1000;
constexpr double far_rounding = far * few_roundings<double>;

template <class T = double>
Grid keys_at(const Encoding& encoding, const Grid& k, const PosencPositions* positions, Memory memory = awkward) {
  Buffer<T> buffer(k, memory);
  EXPECT_TRUE(succeeds(posenc_encode_keys(encoding.get(), Described(buffer), positions, nullptr)));
  return buffer.grid();
}

template <class T = double>
Grid queries_at(const Encoding& encoding, const Grid& q, const PosencPositions* positions) {
  Buffer<T> buffer(q, {.tokens_backwards = true});
  EXPECT_TRUE(succeeds(posenc_encode_queries(encoding.get(), Described(buffer), positions, nullptr)));
  return buffer.grid();
}

template <class T = double>
Grid embeddings_at(const Encoding& encoding, const Grid& x, const PosencPositions* positions) {
  Buffer<T> buffer(x, awkward);
  EXPECT_TRUE(succeeds(posenc_encode_embeddings(encoding.get(), Described(buffer.rows()), positions, nullptr)));
  return buffer.grid();
}

template <class T = double>
testing::AssertionResult biases_as(const Encoding& encoding, const oracle::Formula& formula, Index heads) {
  const Grid scores = rounded_to<T>(noise({2, heads, 3, 40}, 1));
  const oracle::Places queries{.first = 20}, keys{.first = 2};
  Buffer<T> buffer(scores, awkward);
  EXPECT_TRUE(succeeds(posenc_add_bias(encoding.get(), Described(buffer), Placed(queries), Placed(keys))));
  return near(buffer.grid(), oracle::biased(formula.bias, scores, queries, keys), 2 * few_roundings<T>);
}

testing::AssertionResult turns_as(const Encoding& rope, Index head_dim, const oracle::Rotation& rotation) {
  const Grid k = noise({1, 2, 3, head_dim}, 1);
  const oracle::Places places{.first = far - 3};
  return near(keys_at(rope, k, Placed(places)), oracle::transformed(oracle::rope(rotation).key, k, places),
              far_rounding);
}

/// Eight pairs, in double.
PosencRopeOptions scaled(std::int64_t scaling, double factor, Index original_length = 0) {
  return sized<PosencRopeOptions>({.scalar = posenc_float64,
                                   .head_dim = 16,
                                   .scaling = scaling,
                                   .factor = factor,
                                   .original_length = original_length});
}

/// The frequencies of eight pairs, each blended from w / factor at 0 to w at 1 by kept(i, w).
template <class Kept>
std::vector<double> blended(double factor, const Kept& kept) {
  std::vector<double> w = oracle::frequencies(16);
  for (std::size_t i = 0; i < w.size(); ++i) {
    w[i] *= std::lerp(1 / factor, 1.0, std::clamp<double>(kept(static_cast<double>(i), w[i]), 0, 1));
  }
  return w;
}

Encoding at_length(const Encoding& encoding, Index length) {
  PosencEncoding* result = nullptr;
  EXPECT_TRUE(succeeds(posenc_encoding_at_length(encoding.get(), length, &result)));
  return {result, posenc_encoding_destroy};
}

TEST(CEncodings, TheFourCallsTakeEveryElementTypeInEitherScalar) {
  for (const std::int64_t scalar : {posenc_float32, posenc_float64}) {
    const Encoding rope = plain_rope(8, scalar);
    const Encoding waves = encoding_of(sized<PosencSinusoidalOptions>({.scalar = scalar, .d_model = 8}));
    const Encoding alibi = encoding_of(sized<PosencAlibiOptions>({.scalar = scalar, .heads = 2}));
    for_each_element([&]<class T>(T) {
      SCOPED_TRACE(testing::Message() << "scalar " << scalar << ", type " << type_of<T>());
      const double tolerance = few_roundings<T> + (scalar == posenc_float32 ? few_roundings<float> : 0);
      const Grid x = rounded_to<T>(noise({2, 3, 5, 8}, 1)), rows = x.slice(1, 0, 1);
      const Grid turned = oracle::transformed(oracle::rope({oracle::frequencies(8)}).key, x);
      EXPECT_TRUE(near(keys_at<T>(rope, x, nullptr), turned, tolerance));
      EXPECT_TRUE(near(queries_at<T>(rope, x, nullptr), turned, tolerance));
      EXPECT_TRUE(near(embeddings_at<T>(waves, rows, nullptr),
                       oracle::transformed(oracle::sinusoidal().embedding, rows), tolerance));
      if (scalar == posenc_float64 || !std::is_same_v<T, double>) {
        EXPECT_TRUE(biases_as<T>(alibi, oracle::alibi({1. / 16, 1. / 256}), 2));
      }
    });
  }
}

TEST(CEncodings, NullStridesMeanRowMajor) {
  const Grid k = noise({2, 3, 5, 8}, 1);
  Buffer<float> buffer(k);
  Described dense(buffer);
  dense.strides = nullptr;
  ASSERT_TRUE(succeeds(posenc_encode_keys(plain_rope(8).get(), dense, nullptr, nullptr)));
  EXPECT_TRUE(
      near(buffer.grid(), oracle::transformed(oracle::rope({oracle::frequencies(8)}).key, k), few_roundings<float>));
}

TEST(CEncodings, PositionsComeInEveryRankAndType) {
  const std::vector<std::int32_t> pair_axes = {0, 1, 1, 0};
  const Described axes(pair_axes);
  const Encoding rope =
      encoding_of(sized<PosencRopeOptions>({.scalar = posenc_float64, .head_dim = 8, .pair_axes = axes}));
  const oracle::Formula formula = oracle::rope({.frequencies = oracle::frequencies(8), .pair_axes = {0, 1, 1, 0}});
  const Grid k = noise({2, 1, 3, 8}, 1);
  const auto check_type = [&]<class T>(T last) {
    const std::vector<T> ids = {4, -9, 2, 70, 0, 5, 1, 1, 8, 300, 6, last};
    const auto check = [&](const Described& tensor, Shape shape) {
      const PosencPositions positions{0, tensor};
      const oracle::Places places{.ids = Grid(shape, {ids.end() - shape[1] * shape[2] * shape[3], ids.end()})};
      EXPECT_TRUE(near(keys_at(rope, k, &positions), oracle::transformed(formula.key, k, places), far_rounding))
          << " with rank " << tensor.rank << " and type " << tensor.type;
    };
    check(Described(View<const T, 1>(&ids[9], {3})), {1, 1, 1, 3});
    check(Described(View<const T, 2>(&ids[6], {2, 3})), {1, 1, 2, 3});
    check(Described(View<const T, 3>(ids.data(), {2, 2, 3})), {1, 2, 2, 3});
  };
  check_type(std::int32_t{3});
  check_type(std::int64_t{3});
  check_type(3.5F);
  check_type(3.25);

  const PosencPositions real_start{-0.5, nullptr};
  const oracle::Places places{.ids = row_of({-0.5, 0.5, 1.5})};
  EXPECT_TRUE(near(keys_at(rope, k, &real_start), oracle::transformed(formula.key, k, places), far_rounding));
}

TEST(CEncodings, RopeTurnsAPartInEitherLayout) {
  for (const std::int64_t layout : {posenc_half_split, posenc_interleaved}) {
    const Encoding rope = encoding_of(sized<PosencRopeOptions>({.scalar = posenc_float64,
                                                                .head_dim = 13,
                                                                .theta = 500,
                                                                .layout = layout,
                                                                .rotary_dim = 8,
                                                                .rotary_offset = 3}));
    EXPECT_TRUE(turns_as(rope, 13, {oracle::frequencies(8, 500), layout == posenc_interleaved, 3}));
  }
}

TEST(CEncodings, RopeInterpolatesOrChangesItsBase) {
  const auto none = [](double, double) { return 0; };
  EXPECT_TRUE(turns_as(encoding_of(scaled(posenc_position_interpolation, 4)), 16, {blended(4, none)}));
  const auto rebased = [](double factor) { return oracle::frequencies(16, 1e4 * std::pow(factor, 16. / 14)); };
  EXPECT_TRUE(turns_as(encoding_of(scaled(posenc_ntk, 4)), 16, {rebased(4)}));
  const Encoding dynamic = encoding_of(scaled(posenc_dynamic_ntk, 4, far));
  EXPECT_TRUE(turns_as(dynamic, 16, {rebased(1)}));
  EXPECT_TRUE(turns_as(at_length(dynamic, 2 * far), 16, {rebased(4 * 2 - 4 + 1)}));
}

TEST(CEncodings, RopeTakesYarnWithItsDefaultsOrYourOwn) {
  const auto pair_that_turns = [](double turns) { return 2 * std::log10(2048 / (2 * std::numbers::pi * turns)); };
  const auto ramp = [](double low, double high) {
    return blended(4, [=](double i, double) { return (high - i) / (high - low); });
  };
  PosencRopeOptions options = scaled(posenc_yarn, 4, 2048);
  EXPECT_TRUE(turns_as(encoding_of(options), 16,
                       {.frequencies = ramp(std::floor(pair_that_turns(32)), std::ceil(pair_that_turns(1))),
                        .gain = 1 + 0.1 * std::log(4)}));
  options.beta_fast = 60, options.beta_slow = 2, options.no_truncate = 1, options.attention_factor = 1.5;
  EXPECT_TRUE(
      turns_as(encoding_of(options), 16, {.frequencies = ramp(pair_that_turns(60), pair_that_turns(2)), .gain = 1.5}));
}

TEST(CEncodings, RopeTakesLlama3WithItsDefaultsOrYourOwn) {
  const auto by_turns = [](double low, double high) {
    return blended(8, [=](double, double w) { return (w * 512 / (2 * std::numbers::pi) - low) / (high - low); });
  };
  PosencRopeOptions options = scaled(posenc_llama3, 8, 512);
  EXPECT_TRUE(turns_as(encoding_of(options), 16, {by_turns(1, 4)}));
  options.low_freq_factor = 0.5, options.high_freq_factor = 10;
  EXPECT_TRUE(turns_as(encoding_of(options), 16, {by_turns(0.5, 10)}));
}

TEST(CEncodings, RopeTakesListsOfFactorsOrFrequencies) {
  const std::vector<float> twos(8, 2);
  const std::vector<double> fives(8, 5), own = {0.5, 0, -0.25, 1, 0.125, 0.75, 0.01, 0.3};
  const Described short_factors(twos), long_factors(fives), frequencies(own);
  const auto none = [](double, double) { return 0; };
  PosencRopeOptions options = scaled(posenc_long_rope, 4, 1024);
  options.short_factors = short_factors, options.long_factors = long_factors;
  EXPECT_TRUE(turns_as(encoding_of(options), 16, {.frequencies = blended(2, none), .gain = std::sqrt(1.2)}));
  options.attention_factor = 1.25;
  EXPECT_TRUE(turns_as(at_length(encoding_of(options), 1025), 16, {.frequencies = blended(5, none), .gain = 1.25}));

  options = scaled(posenc_frequencies, 0);
  options.frequencies = frequencies;
  EXPECT_TRUE(turns_as(encoding_of(options), 16, {own}));
  options.attention_factor = 0.5;
  EXPECT_TRUE(turns_as(encoding_of(options), 16, {.frequencies = own, .gain = 0.5}));
}

TEST(CEncodings, SinusoidalTakesEveryOption) {
  const Encoding whisper = encoding_of(sized<PosencSinusoidalOptions>(
      {.scalar = posenc_float64, .d_model = 4, .theta = 100, .layout = posenc_half_split, .endpoint = 1, .offset = 2}));
  EXPECT_TRUE(near(embeddings_at(whisper, Grid({1, 1, 1, 4}), Placed({.first = 1})),
                   row_of({std::sin(3), std::sin(0.03), std::cos(3), std::cos(0.03)}), few_roundings<double>));
}

TEST(CEncodings, LearnableAddsTheWeightsThatAreCopiedIn) {
  const Encoding learnable = encoding_of(sized<PosencLearnableOptions>({.d_model = 6, .max_length = 5, .offset = 2}));
  const Grid table = noise({1, 1, 7, 6}, 1), x = noise({2, 1, 4, 6}, 2);
  ASSERT_EQ(grid_of(weights_in<float>(learnable)).shape(), table.shape());
  load(weights_in<float>(learnable), table);
  EXPECT_TRUE(near(embeddings_at<float>(learnable, x, Placed({.first = 1})),
                   oracle::transformed(oracle::learnable(table).embedding, x, {.first = 3}), few_roundings<float>));
}

TEST(CEncodings, SeedsChooseTheFirstWeights) {
  const auto learnable = [](std::uint64_t seed) {
    return grid_of(
        weights_in<float>(encoding_of(sized<PosencLearnableOptions>({.d_model = 2, .max_length = 3, .seed = seed}))));
  };
  const auto t5 = [](std::uint64_t seed) {
    return grid_of(weights_in<float>(encoding_of(sized<PosencT5BiasOptions>({.heads = 2, .seed = seed}))));
  };
  EXPECT_TRUE(identical(learnable(1), learnable(1)));
  EXPECT_FALSE(identical(learnable(1), learnable(2)));
  EXPECT_TRUE(identical(t5(1), t5(1)));
  EXPECT_FALSE(identical(t5(1), t5(2)));
}

TEST(CEncodings, T5BiasTakesItsDefaultsOrYourOwn) {
  const auto check = [](const PosencT5BiasOptions& options, Index buckets, Index max_distance, bool bidirectional) {
    const Encoding t5 = encoding_of(options);
    const Grid table = noise({1, 1, buckets, 3}, 1);
    ASSERT_EQ(grid_of(weights_in<double>(t5)).shape(), table.shape());
    load(weights_in<double>(t5), table);
    EXPECT_TRUE(biases_as(t5, oracle::t5(table, max_distance, bidirectional), 3));
  };
  check(sized<PosencT5BiasOptions>({.scalar = posenc_float64, .heads = 3}), 32, 128, true);
  check(sized<PosencT5BiasOptions>(
            {.scalar = posenc_float64, .heads = 3, .buckets = 8, .max_distance = 15, .unidirectional = 1}),
        8, 15, false);
}

TEST(CEncodings, AlibiTakesAMaxBiasOrSlopes) {
  EXPECT_TRUE(biases_as<float>(encoding_of(sized<PosencAlibiOptions>({.heads = 2, .max_bias = 4})),
                               oracle::alibi({0.25, 0.0625}), 2));
  const std::vector<double> slopes = {0.5, 0, 0.125};
  const Described own(slopes);
  EXPECT_TRUE(biases_as<float>(encoding_of(sized<PosencAlibiOptions>({.slopes = own})), oracle::alibi(slopes), 3));
}

TEST(CEncodings, QueryScaleTellsABetaOfZeroFromNone) {
  const Grid q = noise({1, 2, 9, 4}, 1);
  const double zero = 0, half = 0.5;
  for (const double* beta : {static_cast<const double*>(nullptr), &zero, &half}) {
    const Encoding scale = encoding_of(
        sized<PosencQueryScaleOptions>({.scalar = posenc_float64, .beta = beta, .interval = 3, .offset = 1}));
    const oracle::Formula formula = oracle::query_scale(beta == nullptr ? 0.1 : *beta, 3, 1);
    EXPECT_TRUE(near(queries_at(scale, q, nullptr), oracle::transformed(formula.query, q), few_roundings<double>));
  }
}

TEST(CEncodings, AChainActsInOrderAndOutlivesItsLinks) {
  const Encoding chain = chain_of(
      plain_rope(8, posenc_float64),
      encoding_of(sized<PosencRopeOptions>({.scalar = posenc_float64, .head_dim = 8, .layout = posenc_interleaved})));
  const oracle::Formula formula =
      oracle::chain(oracle::rope({oracle::frequencies(8)}), oracle::rope({oracle::frequencies(8), true}));
  const Grid k = noise({1, 2, 3, 8}, 1);
  EXPECT_TRUE(near(keys_at(chain, k, nullptr), oracle::transformed(formula.key, k), 2 * few_roundings<double>));
}

TEST(CEncodings, EachTellsItsStagesAndLeavesTheOthersAlone) {
  PosencEncoding* made = nullptr;
  ASSERT_TRUE(succeeds(posenc_nope_create(nullptr, &made)));
  const Encoding nope(made, posenc_encoding_destroy);
  const Encoding t5 = encoding_of(sized<PosencT5BiasOptions>({.heads = 2}));
  EXPECT_EQ(stages_in(nope), 0);
  EXPECT_EQ(stages_in(encoding_of(sized<PosencSinusoidalOptions>({.d_model = 4}))), posenc_embedding_stage);
  EXPECT_EQ(stages_in(chain_of(plain_rope(4), t5)), posenc_query_stage | posenc_key_stage | posenc_score_stage);

  const Grid k = noise({1, 2, 3, 4}, 1);
  EXPECT_TRUE(identical(keys_at(nope, k, nullptr), k));
  EXPECT_TRUE(identical(keys_at(encoding_of(sized<PosencQueryScaleOptions>({.interval = 1})), k, nullptr), k));
  EXPECT_EQ(grid_of(weights_in<float>(nope)).shape(), (Shape{1, 1, 0, 0}));
  EXPECT_TRUE(identical(grid_of(weights_in<float>(chain_of(nope, t5))), grid_of(weights_in<float>(t5))));
}

}  // namespace
}  // namespace posenc::test
