// Seeded random lives of a KvCache, beside a plain list of tokens. A failure prints the seed and the step.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <functional>
#include <optional>
#include <posenc/posenc.hpp>
#include <type_traits>
#include <utility>
#include <vector>

#include "support/cache_pair.hpp"
#include "support/expect_error.hpp"
#include "support/watched_pool.hpp"
#include "trials.hpp"

namespace posenc::test {
namespace lives {

constexpr Index kinds_of_subject = 8;

/// The last two are absolute, so their caches must refuse to evict.
Subject<float> subject_of_kind(Index kind, Random& random, Index heads, Index head_dim) {
  if (kind == 0) return {NoPE<float>()};
  if (kind == 1) return draw_alibi<float>(random, heads);
  if (kind == 7) return draw_weave<float>(random, heads, head_dim);
  const Subject<float> rope = draw_rope<float>(random, head_dim);
  if (kind < 4) return rope;
  if (kind == 4) return chained(draw_t5<float>(random, heads), rope);
  return kind == 5 ? chained(rope, draw_query_scale<float>(random)) : ripple_subject<float>();
}

template <class T>
class Life {
  using Pair = CachePair<float, T>;

 public:
  Life(std::uint64_t seed, Index kind, Index capacity, std::optional<Index> sinks)
      : random_(seed),
        options_{.batch = random_.whole(1, 2),
                 .kv_heads = random_.whole(1, 2),
                 .head_dim = random_.pick({2, 7, 16}),
                 .capacity = capacity,
                 .value_dim = random_.pick({1, 5, 16}),
                 .sinks = sinks},
        heads_(options_.kv_heads * random_.whole(1, 3)),
        subject_(subject_of_kind(kind, random_, heads_, options_.head_dim)),
        pair_(subject_.encoding, options_),
        saved_(pair_) {}

  /// Every change is followed by a query with random options.
  void step() {
    const Index action = random_.whole(0, 28);
    if (action < 11) {
      append(random_.pick({0, 1, 1, 1, 2, 3, 17, room(), room() + 1, options_.capacity, 2 * options_.capacity + 1}));
    } else if (action < 14) {
      pair_.truncate(random_.chance(0.6) ? std::max<Index>(size() - random_.whole(0, 3), 0) : random_.whole(0, size()));
    } else if (action == 14) {
      pair_.truncate(std::clamp<Index>(options_.sinks.value_or(0) + random_.whole(-1, 1), 0, size()));
    } else if (action == 15) {
      pair_.clear();
    } else if (action < 18) {
      copy_or_go_back();
    } else if (action < 22) {
      append_at_positions(random_.pick({0, 1, 2, 3, 17, room(), 2 * options_.capacity + 1}));
    } else if (action < 25) {
      keep();
    } else if (action < 27) {
      park();
    } else {
      misuse(random_.whole(0, kinds_of_misuse - 1));
    }
    query();
  }

  /// Whatever the steps drew, each life also fills its cache, overfills it, suffers each misuse and uses a pool.
  void finish(WatchedPool& pool) {
    append(room());
    append(random_.whole(1, options_.capacity));
    for (Index kind = 0; kind < kinds_of_misuse; ++kind) misuse(kind);
    const Index many = 300;                                  // two blocks
    if (pair_.list.places()) pair_.clear(), append(room());  // so many queries would have no positions
    oracle::Problem p = {.q = queries(many), .query_offset = 0};
    draw_scoring(random_, p, size());
    EXPECT_TRUE(pair_.matches(subject_.formula, p, {.threads = pool}));
    EXPECT_TRUE(pool.was_used());
  }

 private:
  static constexpr Index kinds_of_misuse = 6;

  Index size() const { return pair_.list.size(); }
  Index room() const { return options_.capacity - size(); }
  Grid queries(Index count) { return noise({options_.batch, heads_, count, options_.head_dim}, random_); }

  void append(Index tokens) {
    const auto call = [&] { pair_.append_noise(tokens, random_); };
    if (tokens > room() && !options_.sinks) return expect_refusal("a full cache", call);
    if (tokens > room() && !subject_.relative) return expect_refusal("must be relative", call);
    call();
  }

  void append_at_positions(Index tokens) {
    const oracle::Places places =
        draw_places(random_, {1, subject_.axes, options_.batch, tokens}, subject_.whole_positions);
    const auto call = [&] { pair_.append_noise(tokens, random_, places); };
    if (tokens > room() && !options_.sinks) return expect_refusal("a full cache", call);
    if (options_.sinks > 0) return expect_refusal("counts its own positions", call);
    if (tokens > room() && !subject_.relative) return expect_refusal("must be relative", call);
    call();
  }

  void keep() {
    std::vector<Index> indices;
    const double share = random_.chance(0.2) ? 0.1 : 0.8;
    for (Index index = 0; index < size(); ++index) {
      if (random_.chance(share)) indices.push_back(index);
    }
    if (options_.sinks > 0) return expect_refusal("sinks must be 0", [&] { pair_.keep(indices); });
    pair_.keep(indices);
  }

  void park() {
    const oracle::Problem probe = {.q = queries(1)};
    const oracle::Answer before = pair_.attend(probe);
    pair_.park(random_);
    EXPECT_TRUE(identical(pair_.attend(probe), before)) << " after parking";
  }

  void query() {
    const Index count = random_.pick({1, 1, 1, 2, 5, 9, 40});
    oracle::Problem p = draw_reach(random_, count, size());
    p.q = queries(count);
    if (size() > 0) draw_scoring(random_, p, size());
    draw_layer_options(random_, p, size());
    const auto call = [&] { pair_.attend(p); };
    if (pair_.list.lacks_queries_of(p)) return expect_refusal("evicted", call);
    if (p.chunk && options_.sinks > 0 && pair_.list.evicted() > 0)
      return expect_refusal("a chunk needs sinks of 0", call);
    if (pair_.list.lacks_places_of(p)) {
      if (pair_.list.has_counted_places())
        return;  // a cache may go back to counting, and then has a place for any query
      return expect_refusal("must lie among", call);
    }
    if (pair_.list.lacks_window_of(p)) return expect_refusal("keys inside the", call);
    EXPECT_TRUE(pair_.matches(subject_.formula, p, {.memory = draw_memory(random_)}));
    if (size() > 0 && count < 9 && random_.chance(0.2)) {
      EXPECT_TRUE(pair_.weights_match(subject_.formula, p));
    }
  }

  /// A copy must not feel what then happens to its original.
  void copy_or_go_back() {
    const Index way = random_.whole(0, 2);
    if (way == 0) saved_ = pair_;
    if (way == 1) saved_ = Pair(pair_);
    if (way == 2) std::swap(saved_, pair_);
  }

  void misuse(Index kind) {
    const Index tokens = random_.whole(1, 20);
    Grid k = noise(pair_.key_shape(tokens), random_), v = noise(pair_.value_shape(tokens), random_);
    const bool fits = tokens <= room() || (options_.sinks && subject_.relative);
    if (kind == 0) expect_refusal("count", [&] { pair_.cache.truncate(random_.chance(0.5) ? -1 : size() + 1); });
    if (kind == 1) expect_refusal("v must", [&] { pair_.append(k, v.slice(2, 1, tokens - 1)); });
    if (kind == 2) expect_refusal("own positions", [&] { pair_.attend({.q = k, .key_positions = oracle::Places{}}); });
    if (kind == 3 && size() > 0) expect_stale([&] { pair_.append(k, v); });
    if (kind == 4 && size() > 0) expect_stale([&] { pair_.attend({.q = queries(1)}); });
    if (kind == 5 && fits && std::is_same_v<T, Eigen::half>) {
      // In the last row to be stored, when all others could have been.
      (random_.chance(0.5) ? k : v).row(options_.batch - 1, options_.kv_heads - 1, tokens - 1).back() = 1e6;
      expect_refusal("KvCache::append", [&] { pair_.append(k, v); });
      Buffer<float> keys(k), values(v);
      expect_refusal("KvCache::append",
                     [&] { pair_.cache.append(pair_.encoding, keys.view(), values.view(), Positions::from(9000)); });
    }
  }

  void expect_stale(const std::function<void()>& call) {
    expect_refusal("stale", call, rope_of<float>(options_.head_dim, {.frequencies = {0.77}}));
  }

  /// The cache must then give the bits that it gave before, and those that the list asks for.
  void expect_refusal(const char* words, const std::function<void()>& call,
                      const std::optional<AnyEncoding<float>>& with = {}) {
    const oracle::Problem probe = {.q = queries(1)};
    const oracle::Answer before = pair_.attend(probe);
    if (with) pair_.encoding = *with;
    POSENC_EXPECT_ERROR(call(), words);
    pair_.encoding = subject_.encoding;
    EXPECT_TRUE(identical(pair_.attend(probe), before)) << " after the refusal: " << words;
    EXPECT_TRUE(pair_.matches(subject_.formula, probe)) << " after the refusal: " << words;
  }

  Random random_;
  KvCacheOptions options_;
  Index heads_;
  Subject<float> subject_;
  Pair pair_, saved_;
};

/// Every kind of encoding, in caches from one token to more than a tile, without sinks and with up to all but one.
template <class T>
void expect_lives(std::uint64_t seed) {
  constexpr int steps = 50;
  constexpr Index no_sinks = -1;
  constexpr std::array<std::array<Index, 2>, 9> sizes = {
      {{1, no_sinks}, {9, no_sinks}, {70, no_sinks}, {1, 0}, {4, 0}, {70, 0}, {5, 4}, {12, 3}, {150, 67}}};
  WatchedPool pool(3);
  for (const auto& [capacity, sinks] : sizes) {
    for (Index kind = 0; kind < kinds_of_subject; ++kind, ++seed) {
      SCOPED_TRACE(testing::Message() << "seed " << seed << ", capacity " << capacity << ", sinks " << sinks);
      Life<T> life(seed, kind, capacity, sinks == no_sinks ? std::nullopt : std::optional(sinks));
      for (int step = 0; step <= steps; ++step) {
        SCOPED_TRACE(testing::Message() << "step " << step);
        step < steps ? life.step() : life.finish(pool);
        if (testing::Test::HasFailure()) return;
      }
    }
  }
}

TEST(CacheModel, AFloatCacheFollowsAListOfTokens) { expect_lives<float>(0); }

TEST(CacheModel, AHalfCacheFollowsAListOfTokens) { expect_lives<Eigen::half>(1000); }

}  // namespace lives
}  // namespace posenc::test
