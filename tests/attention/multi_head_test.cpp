#include <gtest/gtest.h>

#include <posenc/posenc.hpp>

#include "support/expect_error.hpp"
#include "support/layer_pair.hpp"
#include "support/watched_pool.hpp"

namespace posenc::test {
namespace {

TEST(MultiHeadAttention, WeightsAreOutByIn) {
  MultiHeadAttention<float> layer({.d_model = 10, .heads = 4, .kv_heads = 2, .head_dim = 6, .biases = true});
  EXPECT_EQ(grid_of(layer.query().weight).shape(), (Shape{1, 1, 24, 10}));
  EXPECT_EQ(grid_of(layer.key().weight).shape(), (Shape{1, 1, 12, 10}));
  EXPECT_EQ(grid_of(layer.value().weight).shape(), (Shape{1, 1, 12, 10}));
  EXPECT_EQ(grid_of(layer.output().weight).shape(), (Shape{1, 1, 10, 24}));
  EXPECT_EQ(layer.key().bias.extent(0), 12);
  EXPECT_EQ(layer.output().bias.extent(0), 10);
}

TEST(MultiHeadAttention, DefaultsToSquareWeightsWithoutBiases) {
  const MultiHeadAttention<float> layer({.d_model = 12, .heads = 3});
  EXPECT_EQ(grid_of(layer.key().weight).shape(), (Shape{1, 1, 12, 12}));
  EXPECT_EQ(layer.key().bias.extent(0), 0);
}

TEST(MultiHeadAttention, WeightsFollowTheSeedAndBelongToOneLayer) {
  const MultiHeadAttention<float> layer({.d_model = 12, .heads = 3, .seed = 1});
  const MultiHeadAttention<float> other({.d_model = 12, .heads = 3, .seed = 2});
  MultiHeadAttention<float> same({.d_model = 12, .heads = 3, .seed = 1});
  EXPECT_FALSE(identical(grid_of(layer.query().weight), grid_of(layer.key().weight)));
  EXPECT_FALSE(identical(grid_of(layer.query().weight), grid_of(other.query().weight)));

  MultiHeadAttention<float> copy = same;
  copy.query().weight(0, 0) = 9;
  EXPECT_TRUE(identical(grid_of(layer.query().weight), grid_of(same.query().weight)));
}

TEST(MultiHeadAttention, SelfAttentionMatchesTheOracle) {
  const Rope<float> rope({.head_dim = 6});
  const oracle::Problem options = {.causal = true, .window = 50};
  for (const bool biases : {false, true}) {
    const LayerPair<float> pair({.d_model = 21, .heads = 4, .kv_heads = 2, .head_dim = 6, .biases = biases});
    for (const Index tokens : {1, 7, 131}) {
      const Grid x = layer_input({2, 1, tokens, 21}, 1);
      EXPECT_TRUE(agrees(pair.self(rope, x, options, {.memory = awkward}),
                         pair.solve(oracle::rope({oracle::frequencies(6)}), x, x, options)));
    }
  }
}

TEST(MultiHeadAttention, CrossAttentionMatchesTheOracle) {
  const LayerPair<double> pair({.d_model = 20, .heads = 2, .biases = true});
  const Grid x = layer_input({2, 1, 5, 20}, 1);
  const Grid memory = layer_input({2, 1, 3, 20}, 2);
  const oracle::Problem options = {.scale = 1, .mask = Grid({2, 1, 1, 3}, {1, 1, 1, 1, 1, 0})};
  EXPECT_TRUE(agrees(pair.cross(Alibi<double>({.heads = 2}), x, memory, options),
                     pair.solve(oracle::alibi({1. / 16, 1. / 256}), x, memory, options)));
}

// In double, inputs with all of a float's digits still project exactly.
TEST(MultiHeadAttention, KeepsEveryDigitOfItsInput) {
  const LayerPair<double> pair({.d_model = 20, .heads = 2, .biases = true});
  const Grid x = noise({2, 1, 5, 20}, 1);
  EXPECT_TRUE(agrees(pair.self(NoPE<double>{}, x, {}), pair.solve({}, x, x, {})));
}

TEST(MultiHeadAttention, AddsNoEmbeddings) {
  const LayerPair<float> pair({.d_model = 12, .heads = 3});
  const Grid x = noise({2, 1, 5, 12}, 1);
  EXPECT_TRUE(identical(pair.self(Sinusoidal<float>({.d_model = 12}), x, {}), pair.self(NoPE<float>{}, x, {})));
}

TEST(MultiHeadAttention, ThreadsChangeNoBit) {
  const LayerPair<float> pair({.d_model = 72, .heads = 3, .biases = true});
  const Rope<float> rope({.head_dim = 24});
  WatchedPool pool(3);
  // The second has too few scores to share, so its jobs are the projections'.
  for (const Grid& x : {noise({2, 1, 150, 72}, 1), noise({150, 1, 2, 72}, 2)}) {
    EXPECT_TRUE(identical(pair.self(rope, x, {}, {.threads = pool}), pair.self(rope, x, {})));
    EXPECT_TRUE(pool.was_used());
  }
}

TEST(MultiHeadAttention, NoTokensAreValid) {
  const LayerPair<float> pair({.d_model = 12, .heads = 3});
  const Grid none({2, 1, 0, 12});
  pair.self(NoPE<float>{}, none, {});  // it checks the guards
  EXPECT_TRUE(near(pair.cross(NoPE<float>{}, noise({2, 1, 5, 12}, 1), none, {}).out, Grid({2, 1, 5, 12}), 0));
}

TEST(MultiHeadAttention, RejectsBadOptions) {
  using Layer = MultiHeadAttention<float>;
  POSENC_EXPECT_ERROR(Layer({.heads = 2}), "MultiHeadAttention", "d_model", "got 0");
  POSENC_EXPECT_ERROR(Layer({.d_model = 8}), "MultiHeadAttention", "heads", "got 0");
  POSENC_EXPECT_ERROR(Layer({.d_model = 8, .heads = 3}), "MultiHeadAttention", "heads", "3");
  POSENC_EXPECT_ERROR(Layer({.d_model = 8, .heads = 4, .kv_heads = 3}), "MultiHeadAttention", "kv_heads", "3");
  POSENC_EXPECT_ERROR(Layer({.d_model = 8, .heads = 4, .kv_heads = 0}), "MultiHeadAttention", "kv_heads", "0");
  POSENC_EXPECT_ERROR(Layer({.d_model = 8, .heads = 4, .head_dim = -2}), "MultiHeadAttention", "head_dim", "-2");
  POSENC_EXPECT_ERROR(Layer({.d_model = Index{1} << 40, .heads = 1}), "MultiHeadAttention", "1099511627776");
}

TEST(MultiHeadAttention, RejectsBadInputBeforeWriting) {
  const MultiHeadAttention<float> layer({.d_model = 12, .heads = 3});
  const AnyEncoding<float> rope = Rope<float>({.head_dim = 4});
  const AnyEncoding<float> too_wide = Rope<float>({.head_dim = 12});
  const Grid before({2, 1, 5, 12}, 7);
  Buffer<float> input(before);
  Buffer<float> output(before);
  const View<float, 3> x = input.rows();
  const View<float, 3> out = output.rows();

  POSENC_EXPECT_ERROR(layer.forward(rope, x.slice(2, 0, 11), out), "forward", "x must", "[2, 5, 11]");
  POSENC_EXPECT_ERROR(layer.forward(rope, x, out.slice(1, 0, 4)), "forward", "out must", "[2, 4, 12]");
  POSENC_EXPECT_ERROR(layer.forward(rope, x, x.slice(2, 0, 11), out), "forward", "memory must", "[2, 5, 11]");
  POSENC_EXPECT_ERROR(layer.forward(rope, x, x.slice(0, 0, 1), out), "forward", "memory must", "[1, 5, 12]");
  POSENC_EXPECT_ERROR(layer.forward(rope, out, out), "forward", "overlap");
  POSENC_EXPECT_ERROR(layer.forward(too_wide, x, out), "head_dim", "got 4");
  POSENC_EXPECT_ERROR(layer.forward(rope, x, out, {.window = 0}), "window", "got 0");
  EXPECT_TRUE(identical(output.grid(), before));
}

}  // namespace
}  // namespace posenc::test
