// What a KvCache refuses because the answer would be silently wrong.
#include <gtest/gtest.h>

#include <numeric>
#include <posenc/posenc.hpp>
#include <vector>

#include "support/dense.hpp"
#include "support/expect_error.hpp"

namespace posenc::test {
namespace {

/// Appends tokens whose k is 0 and whose v counts from `first`.
void append_counting(KvCache<float>& cache, float first, Index tokens) {
  Dense k({1, 1, tokens, 1}), v(k.shape);
  std::iota(v.cells.begin(), v.cells.end(), first);
  cache.append(NoPE(), k.view(), v.view());
}

/// The mean of the values that each of the last tokens sees.
std::vector<float> window_means(const KvCache<float>& cache, Index queries, Index window) {
  Dense q({1, 1, queries, 1}), out(q.shape);
  attention(NoPE(), q.view(), cache, out.view(), {.causal = true, .window = window});
  return out.cells;
}

KvCache<float> cache_of_seven_tokens(Index capacity, Index sinks) {
  KvCache<float> cache({.kv_heads = 1, .head_dim = 1, .capacity = capacity, .sinks = sinks});
  append_counting(cache, 0, 4);
  append_counting(cache, 4, 3);
  return cache;
}

TEST(CacheRefusals, AWindowMustNotReachEvictedKeys) {
  POSENC_EXPECT_ERROR(window_means(cache_of_seven_tokens(4, 0), 3, 4), "window of 4", "capacity of 6", "got 4");
  POSENC_EXPECT_ERROR(window_means(cache_of_seven_tokens(5, 0), 3, 4), "capacity of 6");
  EXPECT_EQ(window_means(cache_of_seven_tokens(6, 0), 3, 4), (std::vector{2.5F, 3.5F, 4.5F}));

  POSENC_EXPECT_ERROR(window_means(cache_of_seven_tokens(4, 1), 3, 2), "capacity of 5");
  EXPECT_EQ(window_means(cache_of_seven_tokens(5, 1), 3, 2), (std::vector{3.5F, 4.5F, 5.5F}));
}

TEST(CacheRefusals, TruncatingDoesNotBringAWindowsKeysBack) {
  KvCache<float> cache = cache_of_seven_tokens(4, 0);
  cache.truncate(2);
  append_counting(cache, 5, 1);
  POSENC_EXPECT_ERROR(window_means(cache, 1, 4), "capacity of 5");
  EXPECT_EQ(window_means(cache, 1, 2), std::vector{4.5F});
}

TEST(CacheRefusals, ACacheThatCannotHoldTheWindowEvictsByIntent) {
  EXPECT_EQ(window_means(cache_of_seven_tokens(2, 0), 2, 4), (std::vector{5.0F, 5.5F}));
  EXPECT_EQ(window_means(cache_of_seven_tokens(4, 1), 1, 4), std::vector{(0 + 4 + 5 + 6) / 4.0F});
}

TEST(CacheRefusals, ANumberMustFitTheElements) {
  const Index width = 18;  // whole packs, and more
  KvCache<Eigen::half> cache({.kv_heads = 1, .head_dim = width, .capacity = 2, .sinks = 0});
  Dense fine({1, 1, 2, width}, 65'519.0F), q({1, 1, 1, width}), out(q.shape);
  cache.append(NoPE(), fine.view(), fine.view());
  for (const Index channel : {Index{3}, width - 1}) {
    Dense large(fine.shape, 1.0F);
    large(0, 0, 0, 0) = large(0, 0, 1, 0) = static_cast<float>(not_a_number());  // as in padding, which is allowed
    KvCache<Eigen::half>(cache).append(NoPE(), large.view(), large.view());
    large(0, 0, 1, channel) = -70'000;
    POSENC_EXPECT_ERROR(cache.append(NoPE(), large.view(), fine.view()), "k must not overflow", "-70000", "token 1");
    POSENC_EXPECT_ERROR(cache.append(NoPE(), fine.view(), large.view()), "v must not overflow");
  }
  attention(NoPE(), q.view(), cache, out.view());
  EXPECT_EQ(out.cells, std::vector<float>(width, 65'504.0F)) << "the cache has changed";
}

TEST(CacheRefusals, AKeyMustFitOnceItIsEncoded) {
  KvCache<Eigen::half> cache({.kv_heads = 1, .head_dim = 2, .capacity = 2});
  Dense k({1, 1, 2, 2}, 60'000.0F);  // turned by one radian, it has a channel of 82,906
  POSENC_EXPECT_ERROR(cache.append(Rope<float>({.head_dim = 2}), k.view(), k.view()), "k must not overflow", "token 1");
  EXPECT_EQ(cache.size(), 0);
}

TEST(CacheRefusals, ANumberThatDoesNotFitLeavesNoTraceInFreeRows) {
  // After the truncation, two new tokens go to rows 3 and 0 and evict nothing.
  KvCache<Eigen::half> cache({.kv_heads = 1, .head_dim = 1, .capacity = 4, .sinks = 0});
  Dense k({1, 1, 5, 1}), v(k.shape), q({1, 1, 1, 1}), out(q.shape);
  std::iota(v.cells.begin(), v.cells.end(), 0.0F);
  cache.append(NoPE(), k.view(), v.view());
  cache.truncate(2);

  Dense fine({1, 1, 2, 1}, 7.0F), large = fine;
  large(0, 0, 1, 0) = 70'000;
  POSENC_EXPECT_ERROR(cache.append(NoPE(), fine.view(), large.view()), "v must not overflow", "token 1");
  attention(NoPE(), q.view(), cache, out.view());
  EXPECT_EQ(out.cells, std::vector{(1 + 2) / 2.0F});
}

TEST(CacheRefusals, ADoubleMustFitAFloat) {
  KvCache<float> cache({.kv_heads = 1, .head_dim = 1, .capacity = 2});
  Dense<double> k({1, 1, 1, 1}, 1e300);
  POSENC_EXPECT_ERROR(cache.append(NoPE<float>(), k.view(), k.view()), "overflow", "1e+300");
  POSENC_EXPECT_ERROR(cache.append(NoPE<double>(), k.view(), k.view()), "overflow", "1e+300");
}

template <int Factor>
struct KeysTimes {
  using Scalar = float;
  static constexpr Stages stages = Stages::key;

  Limits limits() const { return {}; }
  void encode_keys(View<float, 3> k, const Tokens& /*tokens*/) const { k(0, 0, 0) *= Factor; }
};

TEST(CacheRefusals, WithoutAFingerprintEncodingsDifferByType) {
  Dense x({1, 1, 1, 1}, 1.0F), out(x.shape);
  KvCache<float> plain({.kv_heads = 1, .head_dim = 1, .capacity = 2}), chained = plain;
  plain.append(KeysTimes<2>(), x.view(), x.view());
  POSENC_EXPECT_ERROR(attention(KeysTimes<3>(), x.view(), plain, out.view()), "stale");
  POSENC_EXPECT_ERROR(plain.append(AnyEncoding(KeysTimes<3>()), x.view(), x.view()), "stale");
  plain.append(AnyEncoding(KeysTimes<2>()), x.view(), x.view());
  EXPECT_EQ(plain.size(), 2);

  chained.append(Chain(KeysTimes<2>(), NoPE()), x.view(), x.view());
  POSENC_EXPECT_ERROR(chained.append(Chain(KeysTimes<3>(), NoPE()), x.view(), x.view()), "stale");
}

}  // namespace
}  // namespace posenc::test
