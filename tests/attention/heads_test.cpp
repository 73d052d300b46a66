// Tokens::head: wherever a call is cut by heads, a member must still know which ones it has.
#include <gtest/gtest.h>

#include <posenc/posenc.hpp>

#include "backward_pass.hpp"

namespace posenc::test {
namespace {

/// Multiplies head h by 2^-h, less the whole fives, which is exact.
struct HeadGains {
  using Scalar = float;
  static constexpr Stages stages = Stages::query | Stages::key;

  static double gain(Index head) { return 1.0 / (1 << head % 5); }

  Limits limits() const { return {.relative = true}; }
  void encode_queries(View<float, 3> x, const Tokens& tokens) const { multiply(x, tokens, false); }
  void encode_keys(View<float, 3> x, const Tokens& tokens) const { multiply(x, tokens, false); }
  void decode_keys(View<float, 3> x, const Tokens& tokens) const { multiply(x, tokens, true); }
  void encode_queries_backward(View<float, 3> x, const Tokens& tokens) const { multiply(x, tokens, false); }
  void encode_keys_backward(View<float, 3> x, const Tokens& tokens) const { multiply(x, tokens, false); }

  static void multiply(const View<float, 3>& x, const Tokens& tokens, bool undo) {
    for_each_index({1, x.extent(0), x.extent(1), x.extent(2)}, [&](Index, Index h, Index t, Index i) {
      x(h, t, i) *= static_cast<float>(undo ? 1 / gain(tokens.head(h)) : gain(tokens.head(h)));
    });
  }
};

Grid with_head_gains(Grid x) {
  for_each_index(x.shape(), [&](Index b, Index h, Index t, Index i) { x(b, h, t, i) *= HeadGains::gain(h); });
  return x;
}

TEST(TokensHead, HoldsWhereManyHeadsAreConvertedInBlocks) {
  const Grid x = rounded_to<Eigen::bfloat16>(noise({2, 37, 3, 256}, 1)), expected = with_head_gains(x);
  EXPECT_TRUE(identical(encoded_queries<Eigen::bfloat16>(HeadGains(), x), expected));
  EXPECT_TRUE(identical(encoded_keys<Eigen::bfloat16>(HeadGains(), x), expected));

  struct Forgetful : HeadGains {  // so that shifting shows the heads of either step
    void decode_keys(View<float, 3> k, const Tokens& tokens) const { multiply(k, tokens, false); }
  };
  Buffer<Eigen::bfloat16> k(x);
  shift_keys(Forgetful(), k.view(), {}, Positions::from(5));
  EXPECT_TRUE(identical(k.grid(), with_head_gains(expected)));

  KvCache<float> cache({.batch = 2, .kv_heads = 37, .head_dim = 256, .capacity = 3});
  Buffer<float> raw(x), keys(x.shape()), values(x.shape());
  cache.append(HeadGains(), raw.view(), raw.view());
  KvCacheContents<float> contents = {keys.view(), values.view()};
  cache.copy_to(contents);
  EXPECT_TRUE(identical(keys.grid(), expected));
}

TEST(TokensHead, HoldsInAttentionAndItsGradients) {
  const AnyEncoding<float> gains = HeadGains(), nope = NoPE<float>();
  for (const Index queries : {1, 20, 90}) {
    const oracle::Problem p = oracle::problem({2, 6, queries, 8}, 3, 90);
    oracle::Problem encoded = p;
    encoded.q = with_head_gains(p.q), encoded.k = with_head_gains(p.k);
    const oracle::Solution solution = oracle::attention({}, encoded, epsilon<float>);
    EXPECT_TRUE(agrees(attend(gains, p), solution));
    EXPECT_TRUE(agrees(attend(gains, p, {.reference = true}), solution));

    Gradients expected = Pass<float>(nope, encoded).backward();
    expected[0] = with_head_gains(expected[0]), expected[1] = with_head_gains(expected[1]);
    expect_within_rounding(Pass<float>(gains, p).backward(), expected, {}, encoded);
  }
}

}  // namespace
}  // namespace posenc::test
