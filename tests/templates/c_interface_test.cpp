// The wrapper of examples/c_interface, whose main.c calls it from C.
#include <gtest/gtest.h>

#include <cmath>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <new>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

// Compiled here, it shares this folder's kernels.
#include "examples/c_interface/posenc_c.cpp"
#include "support/buffer.hpp"

namespace posenc::test {
namespace c_interface {

using Handle = std::unique_ptr<PosencRope, decltype(&posenc_rope_destroy)>;

PosencRopeOptions plain(Index head_dim, double theta = 1e4) {
  PosencRopeOptions options{};
  options.head_dim = head_dim;
  options.theta = theta;
  return options;
}

PosencRopeOptions scaled(PosencRopeOptions options, int32_t scaling, double factor, Index original_length = 0) {
  options.scaling = scaling;
  options.factor = factor;
  options.original_length = original_length;
  return options;
}

Handle create(const PosencRopeOptions& options) {
  PosencRope* rope = nullptr;
  EXPECT_EQ(posenc_rope_create(&options, &rope), posenc_ok) << posenc_last_error();
  return {rope, posenc_rope_destroy};
}

template <class Tensor = PosencTensor>
Tensor tensor_of(Buffer<float>& buffer) {
  const View<float, 4> x = buffer.view();
  return {x.data(), {x.extent(0), x.extent(1), x.extent(2), x.extent(3)}, {x.stride(0), x.stride(1), x.stride(2), 1}};
}

PosencConstTensor input(Buffer<float>& buffer) { return tensor_of<PosencConstTensor>(buffer); }

/// One dense head, with its strides left at zero.
Grid turned(const PosencRopeOptions& options, const Grid& head, int64_t position) {
  Buffer<float> x(head);
  const PosencTensor dense = {x.view().data(), {1, 1, 1, head.extent(3)}, {}};
  EXPECT_EQ(posenc_rope_apply(create(options).get(), dense, &position), posenc_ok) << posenc_last_error();
  return x.grid();
}

testing::AssertionResult is_refusal(PosencStatus status, std::initializer_list<const char*> fragments) {
  const std::string message = posenc_last_error();
  if (status != posenc_invalid_argument) return testing::AssertionFailure() << "the status is " << status;
  for (const char* fragment : fragments) {
    if (message.find(fragment) == std::string::npos)
      return testing::AssertionFailure() << message << " lacks " << fragment;
  }
  return testing::AssertionSuccess();
}

TEST(CInterface, TurnsInEitherLayoutAndInPart) {
  PosencRopeOptions options = plain(6);
  options.rotary_dim = 4;
  const Grid x = row_of({1, 2, 3, 4, 5, 6});
  EXPECT_TRUE(near(turned(options, x, 1), row_of({-1.984111, 1.959901, 2.462378, 4.019800, 5, 6}), six_decimals));
  options.layout = posenc_interleaved;
  EXPECT_TRUE(near(turned(options, x, 1), row_of({-1.142640, 1.922076, 2.959851, 4.029800, 5, 6}), six_decimals));
}

TEST(CInterface, AppliesEachScaling) {
  const auto expect_pair = [](const PosencRopeOptions& options, Index pair, double frequency, double gain) {
    Grid x({1, 1, 1, 64}), expected = x;
    x(0, 0, 0, pair) = 1;
    expected(0, 0, 0, pair) = gain * std::cos(1000 * frequency);
    expected(0, 0, 0, pair + 32) = gain * std::sin(1000 * frequency);
    EXPECT_TRUE(near(turned(options, x, 1000), expected, six_decimals)) << " with scaling " << options.scaling;
  };
  expect_pair(scaled(plain(64), posenc_position_interpolation, 4), 16, 0.0025, 1);
  expect_pair(scaled(plain(64, 150'000), posenc_yarn, 32, 4096), 17, 2.279478e-4, 1.3465736);
  expect_pair(scaled(plain(64, 5e5), posenc_llama3, 32, 8192), 16, 4.295568e-4, 1);
}

TEST(CInterface, TurnsStridedMemoryWithPositionsForEachBatchRow) {
  const Grid before = noise({2, 3, 2, 8}, 1);
  const std::vector<int64_t> positions = {5, 9, 100'000, -3};
  Buffer<float> x(before, awkward);
  ASSERT_EQ(posenc_rope_apply(create(plain(8)).get(), tensor_of(x), positions.data()), posenc_ok);
  const oracle::Places places{.ids = Grid({1, 1, 2, 2}, {positions.begin(), positions.end()})};
  // A channel is the sum of two rounded products, each under 2.
  EXPECT_TRUE(near(x.grid(), oracle::transformed(oracle::rope({oracle::frequencies(8)}).key, before, places),
                   8 * epsilon<float>));
}

TEST(CInterface, AttendsAsTheOracleWithEachOption) {
  const Handle rope = create(plain(16));
  for (const PosencAttentionOptions options :
       {PosencAttentionOptions{}, {true, false, 0}, {false, true, 0}, {true, false, 4}}) {
    oracle::Problem p = oracle::problem({2, 4, 5, 16}, 2, 11);
    p.causal = options.causal;
    p.keys_encoded = options.keys_encoded;
    if (options.window != 0) p.window = options.window;
    Buffer<float> q(p.q, awkward), k(p.k), v(p.v, awkward), out(p.q.shape(), awkward);
    ASSERT_EQ(posenc_attention(rope.get(), input(q), input(k), input(v), tensor_of(out), options), posenc_ok);
    const oracle::Solution solution = oracle::attention(oracle::rope({oracle::frequencies(16)}), p, epsilon<float>);
    EXPECT_TRUE(near(out.grid(), solution.exact.out, solution.tolerance.out));
  }
}

TEST(CInterface, RefusesBadOptionsAndGivesNoHandle) {
  const Handle earlier = create(plain(8));
  const auto status_of = [&](const PosencRopeOptions& options) {
    PosencRope* rope = earlier.get();
    const PosencStatus status = posenc_rope_create(&options, &rope);
    EXPECT_EQ(rope, nullptr);
    return status;
  };
  PosencRopeOptions odd_layout = plain(8);
  odd_layout.layout = 7;
  EXPECT_TRUE(is_refusal(status_of(odd_layout), {"posenc_rope_create", "layout", "got 7"}));
  EXPECT_TRUE(is_refusal(status_of(plain(-2)), {"head_dim", "got -2"}));
  EXPECT_TRUE(is_refusal(status_of(plain(INT64_MAX)), {"head_dim", "got 9223372036854775807"}));
  EXPECT_TRUE(is_refusal(status_of(plain(8, 0)), {"theta", "got 0"}));
  EXPECT_TRUE(is_refusal(status_of(scaled(plain(8), 9, 2)), {"scaling", "got 9"}));
  EXPECT_TRUE(is_refusal(status_of(scaled(plain(8), posenc_unscaled, 2)), {"a factor needs a scaling"}));
  EXPECT_TRUE(is_refusal(status_of(scaled(plain(8), posenc_yarn, 2)), {"original_length", "got 0"}));

  PosencRope* rope = nullptr;
  EXPECT_TRUE(is_refusal(posenc_rope_create(nullptr, &rope), {"options must not be null"}));
  EXPECT_TRUE(is_refusal(posenc_rope_create(&odd_layout, nullptr), {"rope must not be null"}));
  posenc_rope_destroy(nullptr);
}

TEST(CInterface, RefusesNullsAndBadSizesAndWritesNothing) {
  const Handle rope = create(plain(8));
  const Grid before = noise({1, 1, 1, 8}, 1);
  Buffer<float> x(before), q(before), narrow(Grid({1, 1, 1, 4}));
  float* const data = x.view().data();
  const int64_t position = 3, too_far = INT64_MAX;

  const auto apply = [&](PosencTensor tensor) { return posenc_rope_apply(rope.get(), tensor, &position); };
  EXPECT_TRUE(is_refusal(posenc_rope_apply(nullptr, tensor_of(x), &position), {"posenc_rope_apply", "rope", "null"}));
  EXPECT_TRUE(is_refusal(posenc_rope_apply(rope.get(), tensor_of(x), nullptr), {"positions: ", "null"}));
  EXPECT_TRUE(is_refusal(posenc_rope_apply(rope.get(), tensor_of(x), &too_far), {"2^53"}));
  EXPECT_TRUE(is_refusal(apply({nullptr, {1, 1, 1, 8}, {}}), {"x: ", "null"}));
  EXPECT_TRUE(is_refusal(apply({data, {1, -1, 1, 8}, {}}), {"x: ", "negative"}));
  EXPECT_TRUE(is_refusal(apply({data, {INT64_MAX, 1, INT64_MAX, 8}, {}}), {"x: ", "overflow"}));
  EXPECT_TRUE(is_refusal(apply({data, {1, 1, 1, 8}, {0, 0, 0, 2}}), {"x: ", "contiguous"}));
  EXPECT_TRUE(is_refusal(apply({data, {1, 1, 1, 4}, {}}), {"head_dim", "8"}));
  EXPECT_EQ(posenc_rope_apply(rope.get(), {nullptr, {1, 1, 0, 8}, {}}, nullptr), posenc_ok) << "no tokens is valid";

  const auto attend = [&](const PosencRope* with, PosencConstTensor k, int64_t window = 0) {
    return posenc_attention(with, input(q), k, input(q), tensor_of(x), {true, false, window});
  };
  EXPECT_TRUE(is_refusal(attend(nullptr, input(q)), {"posenc_attention", "rope", "null"}));
  EXPECT_TRUE(is_refusal(attend(rope.get(), {nullptr, {1, 1, 1, 8}, {}}), {"k: ", "null"}));
  EXPECT_TRUE(is_refusal(attend(rope.get(), input(narrow)), {"head_dim of 8"}));
  EXPECT_TRUE(is_refusal(attend(rope.get(), input(x)), {"overlap"}));
  EXPECT_TRUE(is_refusal(attend(rope.get(), input(q), -1), {"window", "got -1"}));
  EXPECT_TRUE(identical(x.grid(), before));
}

TEST(CInterface, TurnsEveryOtherExceptionIntoAStatus) {
  EXPECT_EQ(guarded("call", [] { throw std::bad_alloc(); }), posenc_out_of_memory);
  EXPECT_STREQ(posenc_last_error(), "call: out of memory");
  EXPECT_EQ(guarded("call", [] { throw 1; }), posenc_internal_error);
  EXPECT_EQ(guarded("call", [] { throw std::runtime_error(std::string(1000, 'x')); }), posenc_internal_error);
  EXPECT_EQ(posenc_last_error(), "call: " + std::string(505, 'x'));
}

TEST(CInterface, EachThreadHasItsOwnMessage) {
  const PosencStatus status = posenc_rope_create(nullptr, nullptr);
  std::thread([] {
    EXPECT_STREQ(posenc_last_error(), "");
    EXPECT_TRUE(is_refusal(posenc_rope_apply(nullptr, {}, nullptr), {"posenc_rope_apply"}));
  }).join();
  EXPECT_TRUE(is_refusal(status, {"posenc_rope_create"}));
}

}  // namespace c_interface
}  // namespace posenc::test
