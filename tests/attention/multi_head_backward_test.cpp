// MultiHeadAttention::backward against finite differences of the forward pass, which multi_head_test.cpp checks.
#include <gtest/gtest.h>

#include <array>
#include <posenc/posenc.hpp>
#include <vector>

#include "support/buffer.hpp"
#include "support/custom_encoding.hpp"
#include "support/expect_error.hpp"
#include "support/finite_difference.hpp"
#include "support/watched_pool.hpp"

namespace posenc::test {
namespace {

/// Each weight and bias, as a matrix.
std::vector<View<double, 2>> parameters_of(MultiHeadAttention<double>& layer) {
  std::vector<View<double, 2>> all;
  for (const Projection<double>& p : {layer.query(), layer.key(), layer.value(), layer.output()}) {
    all.push_back(p.weight);
    if (p.bias.extent(0) > 0) all.push_back({p.bias.data(), {1, p.bias.extent(0)}});
  }
  return all;
}

/// A layer, its inputs and room for every gradient. An empty memory means self-attention.
struct Training {
  MultiHeadAttention<double> layer, sums;
  AnyEncoding<double> encoding;
  Grid x, memory, d_out;
  AttentionOptions options = {.causal = true};
  Buffer<double> d_x{x.shape(), awkward}, d_memory{memory.shape(), awkward};
  Buffer<double> d_weights{Grid(grid_of(encoding.weights()).shape())};
  MultiHeadGradients<double> to = {.x = d_x.rows(),
                                   .memory = memory.empty() ? View<double, 3>() : d_memory.rows(),
                                   .query = sums.query(),
                                   .key = sums.key(),
                                   .value = sums.value(),
                                   .output = sums.output(),
                                   .weights = d_weights.matrix()};

  Training(const MultiHeadOptions& shape, Index queries, Index keys)
      : layer(shape),
        sums(shape),
        encoding(Chain(Rope<double>({.head_dim = shape.head_dim.value_or(0)}), T5Bias<double>({.heads = shape.heads}))),
        x(noise({2, 1, queries, shape.d_model}, 1)),
        memory(noise({2, 1, keys, shape.d_model}, 2)),
        d_out(noise(x.shape(), 3)) {
    sums.set_zero();
  }

  Grid forward() const {
    Buffer<double> input(x), source(memory), out(x.shape());
    memory.empty() ? layer.forward(encoding, input.rows(), out.rows(), options)
                   : layer.forward(encoding, input.rows(), source.rows(), out.rows(), options);
    return out.grid();
  }

  void backward() const {
    Buffer<double> input(x, awkward), source(memory, awkward), d(d_out, awkward);
    memory.empty() ? layer.backward(encoding, input.rows(), d.rows(), to, options)
                   : layer.backward(encoding, input.rows(), source.rows(), d.rows(), to, options);
  }

  void expect_gradient(const Grid& gradient, const View<double, 2>& of) const {
    const Grid before = grid_of(of);
    const auto moved = [&](const Grid& values) {
      load(of, values);
      return forward();
    };
    EXPECT_TRUE(is_gradient(gradient, moved, before, d_out));
    load(of, before);
  }

  void expect_finite_differences() {
    backward();
    const auto cells = [](Grid& grid) { return View<double, 2>(grid.cells().data(), {1, grid.cells().size()}); };
    expect_gradient(d_x.grid(), cells(x));
    if (!memory.empty()) expect_gradient(d_memory.grid(), cells(memory));
    expect_gradient(d_weights.grid(), encoding.weights());
    for (std::size_t i = 0; i < parameters_of(layer).size(); ++i) {
      SCOPED_TRACE(testing::Message() << "parameter " << i);
      expect_gradient(grid_of(parameters_of(sums)[i]), parameters_of(layer)[i]);
    }
  }
};

constexpr MultiHeadOptions small_layer = {.d_model = 10, .heads = 4, .kv_heads = 2, .head_dim = 6, .biases = true};

TEST(MultiHeadBackward, SelfAttentionMatchesFiniteDifferences) {
  Training(small_layer, 7, 0).expect_finite_differences();
}

TEST(MultiHeadBackward, CrossAttentionMatchesFiniteDifferences) {
  Training training(small_layer, 5, 9);
  training.options = {.window = 3, .softcap = 4};
  training.expect_finite_differences();
}

// More rows and columns than one block of the products has.
TEST(MultiHeadBackward, AWideLayerIsRightAndTheSameOnAnyThreads) {
  const MultiHeadOptions wide = {.d_model = 131, .heads = 2, .kv_heads = 1, .head_dim = 50};
  Training alone(wide, 130, 0), shared(wide, 130, 0);
  WatchedPool pool(3);
  shared.options.threads = pool;
  shared.backward();
  EXPECT_TRUE(pool.was_used());
  alone.expect_finite_differences();
  EXPECT_TRUE(identical(shared.d_x.grid(), alone.d_x.grid()));
  EXPECT_TRUE(identical(shared.d_weights.grid(), alone.d_weights.grid()));
  for (std::size_t i = 0; i < parameters_of(alone.sums).size(); ++i) {
    EXPECT_TRUE(identical(grid_of(parameters_of(shared.sums)[i]), grid_of(parameters_of(alone.sums)[i]))) << i;
  }
}

TEST(MultiHeadBackward, OverwritesXAndAddsToTheParameters) {
  Training training(small_layer, 7, 0);
  training.backward();
  const Grid d_x = training.d_x.grid();
  Grid twice = grid_of(training.sums.value().weight);
  for (double& cell : twice.cells()) cell *= 2;
  training.backward();
  EXPECT_TRUE(identical(training.d_x.grid(), d_x));
  EXPECT_TRUE(identical(grid_of(training.sums.value().weight), twice));
}

// As a trainer with one flat buffer passes them.
TEST(MultiHeadBackward, EmptyGradientsMayPointAnywhere) {
  Training training({.d_model = 4, .heads = 1, .head_dim = 4}, 3, 0);
  Buffer<double> flat(Grid({1, 1, 1, 4}));
  training.encoding = NoPE<double>();
  training.to.weights = {flat.view().data(), {0, 0}};
  training.to.query.bias = {flat.view().data(), {0}};
  training.backward();
  EXPECT_TRUE(identical(flat.grid(), Grid({1, 1, 1, 4})));
}

TEST(MultiHeadBackward, RefusesMisuseAndWritesNothing) {
  const auto refuses = [](const char* words, const auto& spoil) {
    Training training(small_layer, 5, 0);
    spoil(training);
    POSENC_EXPECT_ERROR(training.backward(), "MultiHeadAttention::backward", words);
    EXPECT_TRUE(identical(grid_of(training.sums.output().weight), Grid({1, 1, 10, 24})));
  };
  refuses("d_out must have x's shape", [](Training& t) { t.d_out = t.d_out.slice(2, 0, 4); });
  refuses("gradients.x must have the shape", [](Training& t) { t.to.x = t.to.x.slice(1, 0, 4); });
  refuses("gradients.memory must be empty", [](Training& t) { t.to.memory = t.to.x; });
  refuses("gradients.key must have the shape [12, 10]", [](Training& t) { t.to.key = t.to.query; });
  refuses("must not overlap gradients.key.weight", [](Training& t) { t.to.value = t.to.key; });
  refuses("must not overlap the weights", [](Training& t) { t.to.query = t.layer.query(); });
  refuses("window must be at least 1", [](Training& t) { t.options.window = 0; });
  refuses("keys_encoded", [](Training& t) { t.options.keys_encoded = true; });
  refuses("DifferentiableEncoding", [](Training& t) { t.encoding = ForwardOnly<double>(); });
}

}  // namespace
}  // namespace posenc::test
