// What has been moved from stays usable or raises an Error, and can be assigned to.
#include <gtest/gtest.h>

#include <posenc/posenc.hpp>
#include <string_view>
#include <utility>
#include <vector>

#include "support/dense.hpp"
#include "support/expect_error.hpp"

namespace posenc::test {
namespace {

/// `use` must refuse what a move by construction, by assignment or into itself leaves, and a copy of that.
template <class T, class Use>
void expect_refusal_after_a_move(const T& original, const Use& use) {
  T constructed_from = original, assigned_from = original, itself = original;
  T taker = std::move(constructed_from);
  taker = std::move(assigned_from);
  use(taker);
  T& same = itself;
  itself = std::move(same);
  // NOLINTNEXTLINE(bugprone-use-after-move): that is the test
  for (T* left : {&constructed_from, &assigned_from}) {
    POSENC_EXPECT_ERROR(use(*left), "moved from");
    POSENC_EXPECT_ERROR(use(T(*left)), "moved from");
    *left = original;
    use(*left);
  }
  try {
    use(itself);
  } catch (const Error& error) {
    EXPECT_NE(std::string_view(error.what()).find("moved from"), std::string_view::npos);
  }
}

void use_at_every_stage(const AnyEncoding<float>& encoding) {
  Dense x({1, 1, 2, 2});
  encode_embeddings(encoding, x.rows());
  encode_keys(encoding, x.view());
  add_bias(encoding, x.view(), {}, {});
}

TEST(MovedFrom, EncodingsRefuseEveryCall) {
  const Rope<float> rope({.head_dim = 2});
  expect_refusal_after_a_move(rope, use_at_every_stage);
  expect_refusal_after_a_move(Sinusoidal<float>({.d_model = 2}), use_at_every_stage);
  expect_refusal_after_a_move(Learnable<float>({.d_model = 2, .max_length = 2}), use_at_every_stage);
  expect_refusal_after_a_move(Alibi<float>({.heads = 1}), use_at_every_stage);
  const auto ask_for_limits = [](const auto& encoding) { static_cast<void>(encoding.limits()); };  // as each call does
  expect_refusal_after_a_move(GridBias<float>({.heads = 1, .rows = 2, .columns = 2}), ask_for_limits);
  expect_refusal_after_a_move(RelativeKeys<float>({.head_dim = 2}), ask_for_limits);
  expect_refusal_after_a_move(T5Bias<float>({.heads = 1}), use_at_every_stage);
  expect_refusal_after_a_move(AnyEncoding(rope), use_at_every_stage);
  expect_refusal_after_a_move(Chain(rope, NoPE()), use_at_every_stage);
}

TEST(MovedFrom, EncodingsRefuseToShowWhatTheyHaveLost) {
  const Rope<float> rope({.head_dim = 2});
  const T5Bias<float> t5({.heads = 1});
  const Alibi<float> alibi({.heads = 1});
  expect_refusal_after_a_move(rope, [](const auto& e) { return e.frequencies(); });
  expect_refusal_after_a_move(rope, [](const auto& e) { return e.at_length(8); });
  expect_refusal_after_a_move(alibi, [](const auto& e) { return e.slopes(); });
  expect_refusal_after_a_move(alibi, [](const auto& e) { return e.bias(0, 1); });
  expect_refusal_after_a_move(t5, [](const auto& e) { return e.bias(0, 1); });
  expect_refusal_after_a_move(t5, [](const auto& e) { return e.weights(); });
  expect_refusal_after_a_move(Learnable<float>({.d_model = 2, .max_length = 2}),
                              [](const auto& e) { return e.weights(); });
}

TEST(MovedFrom, ALayerAndACacheRefuse) {
  Dense x({1, 1, 1, 2}), out(x.shape);
  expect_refusal_after_a_move(MultiHeadAttention<float>({.d_model = 2, .heads = 1}),
                              [&](const auto& layer) { layer.forward(NoPE(), x.rows(), out.rows()); });
  KvCache<float> cache({.kv_heads = 1, .head_dim = 2, .capacity = 2});
  cache.append(NoPE(), x.view(), x.view());
  expect_refusal_after_a_move(cache, [&](const auto& kept) { attention(NoPE(), x.view(), kept, out.view()); });
  const KvCache<float> taker = std::move(cache);
  EXPECT_EQ(cache.size(), 0);  // NOLINT(bugprone-use-after-move): that is the test
}

TEST(MovedFrom, PositionsKeepTheirIds) {
  Positions ids = Positions::of({5, 7});
  const Positions taker = std::move(ids);  // NOLINT(performance-move-const-arg): that is the test
  Dense scores({1, 1, 1, 2});
  add_bias(Alibi<float>({.slopes = {1}}), scores.view(), {}, ids);  // NOLINT(bugprone-use-after-move): likewise
  EXPECT_EQ(scores.cells, (std::vector{-5.0F, -7.0F}));
}

}  // namespace
}  // namespace posenc::test
