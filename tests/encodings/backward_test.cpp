// The backward pass of each of the four calls, against finite differences of the forward call.
#include <gtest/gtest.h>

#include <posenc/posenc.hpp>
#include <vector>

#include "support/buffer.hpp"
#include "support/custom_encoding.hpp"
#include "support/expect_error.hpp"
#include "support/finite_difference.hpp"
#include "support/watched_pool.hpp"

namespace posenc::test {
namespace {

static_assert(DifferentiableEncoding<NoPE<>> && DifferentiableEncoding<Ripple<float>>);
static_assert(PositionalEncoding<ForwardOnly<float>> && !DifferentiableEncoding<ForwardOnly<float>>);

struct StaleAdjoint : Rope<float> {
  void encode_queries(View<float, 3>, const Tokens&) const {}
};
struct FreshAdjoint : StaleAdjoint {
  void encode_queries_backward(View<float, 3>, const Tokens&) const {}
};
struct SwappedArguments : ForwardOnly<float> {
  void bias_backward(double, Index, float, View<float, 2>) const {}
};
static_assert(DifferentiableEncoding<FreshAdjoint> && !DifferentiableEncoding<StaleAdjoint>);
static_assert(!DifferentiableEncoding<SwappedArguments>);

/// Swaps two channels, so that it does not commute with a rotation.
struct Swap {
  using Scalar = double;
  static constexpr Stages stages = Stages::query | Stages::key;

  Limits limits() const { return {}; }
  void encode_queries(View<double, 3> q, const Tokens& tokens) const { encode_keys(q, tokens); }
  void encode_queries_backward(View<double, 3> d_q, const Tokens& tokens) const { encode_keys(d_q, tokens); }
  void encode_keys_backward(View<double, 3> d_k, const Tokens& tokens) const { encode_keys(d_k, tokens); }
  void encode_keys(View<double, 3> k, const Tokens&) const {
    for_each_index({1, 1, k.extent(0), k.extent(1)},
                   [&](Index, Index, Index h, Index t) { std::swap(k(h, t, 0), k(h, t, 1)); });
  }
};

/// For 10 channels and 3 heads.
std::vector<AnyEncoding<double>> differentiable_encodings() {
  const Learnable<double> learned({.d_model = 10, .max_length = 300, .offset = 2});
  const Rope<double> yarn({.head_dim = 10, .scaling = Yarn{.factor = 8, .original_length = 64}});
  return {NoPE<double>(),
          Sinusoidal<double>({.d_model = 10}),
          learned,
          yarn,
          Rope<double>({.head_dim = 10, .layout = PairLayout::interleaved, .rotary_dim = 6, .rotary_offset = 2}),
          Alibi<double>({.heads = 3}),
          T5Bias<double>({.heads = 3}),
          QueryScale<double>({.interval = 16}),
          Ripple<double>(),
          Chain(learned, Ripple<double>()),
          Chain(Ripple<double>(), learned),
          Chain(yarn, Swap())};
}

class CallsBackward : public testing::TestWithParam<int> {
 protected:
  /// Of `call` at the encoding's present weights.
  template <class Call>
  void expect_weight_gradient(const Grid& gradient, const Grid& d_y, const Call& call) const {
    const auto moved = [&](const Grid& table) {
      AnyEncoding<double> other = encoding_;
      load(other.weights(), table);
      return call(other);
    };
    EXPECT_TRUE(is_gradient(gradient, moved, grid_of(encoding_.weights()), d_y));
  }

  const AnyEncoding<double> encoding_ = differentiable_encodings().at(static_cast<std::size_t>(GetParam()));
  const Positions positions_ = Positions::of(std::vector<std::vector<int>>{{7, 0, 7, 299, 33}, {1, 2, 3, 4, 7}});
  Buffer<double> d_weights_{Grid(grid_of(encoding_.weights()).shape()), awkward};
};

TEST_P(CallsBackward, Embeddings) {
  const Grid x = noise({2, 1, 5, 10}, 1), d_y = noise(x.shape(), 2);
  Buffer<double> d_x(d_y, awkward), without_weights(d_y);
  encode_embeddings_backward(encoding_, d_x.rows(), d_weights_.matrix(), positions_);
  encode_embeddings_backward(encoding_, without_weights.rows(), {}, positions_);
  EXPECT_TRUE(is_gradient(
      d_x.grid(), [&](const Grid& at) { return embedded(encoding_, at, positions_); }, x, d_y));
  EXPECT_TRUE(identical(without_weights.grid(), d_x.grid()));
  expect_weight_gradient(d_weights_.grid(), d_y, [&](const auto& other) { return embedded(other, x, positions_); });
}

TEST_P(CallsBackward, QueriesAndKeys) {
  const Grid x = noise({2, 3, 5, 10}, 1), d_y = noise(x.shape(), 2);
  Buffer<double> d_q(d_y, awkward), d_k(d_y);
  encode_queries_backward(encoding_, d_q.view(), positions_);
  encode_keys_backward(encoding_, d_k.view(), positions_);
  EXPECT_TRUE(is_gradient(
      d_q.grid(), [&](const Grid& q) { return encoded_queries(encoding_, q, positions_); }, x, d_y));
  EXPECT_TRUE(is_gradient(
      d_k.grid(), [&](const Grid& k) { return encoded_keys(encoding_, k, positions_); }, x, d_y));
}

TEST_P(CallsBackward, Bias) {
  const Grid scores = noise({2, 3, 4, 5}, 1), d_y = noise(scores.shape(), 2);
  Buffer<float> d_scores(d_y, awkward);
  add_bias_backward(encoding_, d_scores.view(), d_weights_.matrix(), Positions::from(5), positions_);
  EXPECT_TRUE(identical(d_scores.grid(), d_y));
  expect_weight_gradient(d_weights_.grid(), d_y,
                         [&](const auto& other) { return with_bias(other, scores, Positions::from(5), positions_); });
}

INSTANTIATE_TEST_SUITE_P(Each, CallsBackward, testing::Range(0, 12));

TEST(CallsBackwardOfRope, TurnsBackFarAndFractionalPositionsOnEachAxis) {
  const oracle::Rotation rotation = {.frequencies = oracle::frequencies(8), .gain = 2, .pair_axes = {0, 1, 1, 0}};
  const Rope<double> rope = rope_of<double>(8, rotation);
  const Positions positions =
      Positions::of(std::vector<std::vector<std::vector<double>>>{{{0x1p31, -2.5}}, {{0.75, 1e9}}});
  Grid x = noise({1, 2, 2, 8}, 1);
  Buffer<double> there_and_back(encoded_keys(rope, x, positions));
  encode_keys_backward(rope, there_and_back.view(), positions);
  for (double& cell : x.cells()) cell *= rotation.gain * rotation.gain;
  EXPECT_TRUE(near(there_and_back.grid(), x, 8 * 8 * epsilon<double>));  // eight roundings of values up to 8
}

TEST(CallsBackwardOnThreads, ChangeNoBit) {
  const AnyEncoding<double> ripple = Ripple<double>();
  const Grid d_y = noise({2, 1, 600, 512}, 1);
  const auto backward = [&](Stages stage, Threads threads) {
    Buffer<double> d_x(d_y);
    if (stage == Stages::embedding) encode_embeddings_backward(ripple, d_x.rows(), {}, {}, threads);
    if (stage == Stages::query) encode_queries_backward(ripple, d_x.view(), {}, threads);
    if (stage == Stages::key) encode_keys_backward(ripple, d_x.view(), {}, threads);
    return d_x.grid();
  };
  WatchedPool pool(3);
  for (const Stages stage : {Stages::embedding, Stages::query, Stages::key}) {
    EXPECT_TRUE(identical(backward(stage, pool), backward(stage, {})));
    EXPECT_TRUE(pool.was_used());
  }
}

// The tensor is as large as the one above. Threads would race for the one row, which shows only now and then.
TEST(CallsBackwardOnThreads, LeaveTheSharedRowsOfATableToTheCaller) {
  const Learnable<float> learned({.d_model = 512, .max_length = 1});
  Buffer<float> d_x(Grid({2, 1, 600, 512}, 1)), d_weights(Grid({1, 1, 1, 512}, 5));
  WatchedPool pool(3);
  encode_embeddings_backward(learned, d_x.rows(), d_weights.matrix(), Positions::of(std::vector<int>(600)), pool);
  EXPECT_TRUE(identical(d_weights.grid(), Grid({1, 1, 1, 512}, 1205)));
  EXPECT_FALSE(pool.was_used());
}

/// Its weights act on the keys, where the backward pass does not see the input.
struct LearnedGain : Swap {
  View<const double, 2> weights() const { return {&gain, {1, 1}}; }
  double gain = 1;
};

TEST(CallsBackwardMisuse, IsRefusedBeforeAnythingIsWritten) {
  Learnable<double> learned({.d_model = 4, .max_length = 3});
  const T5Bias<double> t5({.heads = 2});
  const Rope<double> rope({.head_dim = 8});
  const AnyEncoding<double> forward_only = ForwardOnly<double>();
  Buffer<double> d_x(Grid({1, 1, 3, 4}, 1)), d_weights(Grid({1, 1, 3, 4}));
  const View<double, 2> table = d_weights.matrix(), one_weight = table.slice(0, 0, 1).slice(1, 0, 1);

  POSENC_EXPECT_ERROR(encode_embeddings_backward(learned, d_x.rows(), table, Positions::from(1)),
                      "encode_embeddings_backward", "max_length 3");
  POSENC_EXPECT_ERROR(encode_embeddings_backward(learned, d_x.rows(), one_weight), "the shape [3, 4]", "got [1, 1]");
  POSENC_EXPECT_ERROR(encode_embeddings_backward(learned, d_x.rows(), learned.weights()), "the encoding's weights");
  POSENC_EXPECT_ERROR(encode_embeddings_backward(learned, d_weights.rows(), table), "must not overlap d_x");
  POSENC_EXPECT_ERROR(encode_embeddings_backward(LearnedGain(), d_x.rows(), one_weight),
                      "embedding, score and tile stages");
  const AnyEncoding<double> beside_a_bias = Chain(LearnedGain(), Alibi<double>({.heads = 1}));
  POSENC_EXPECT_ERROR(add_bias_backward(beside_a_bias, d_x.view(), one_weight, {}, {}),
                      "embedding, score and tile stages");
  POSENC_EXPECT_ERROR(encode_queries_backward(rope, d_x.view()), "encode_queries_backward", "d_q", "head_dim of 8");
  POSENC_EXPECT_ERROR(encode_keys_backward(forward_only, d_x.view()), "encode_keys_backward", "DifferentiableEncoding");
  POSENC_EXPECT_ERROR(add_bias_backward(t5, d_x.view(), {}, {}, {}), "add_bias_backward", "d_scores", "heads of 2");
  EXPECT_TRUE(identical(d_weights.grid(), Grid({1, 1, 3, 4})));
}

}  // namespace
}  // namespace posenc::test
