// Attention, the cache and the caller's threads, through posenc.h.
#include <cmath>
#include <limits>
#include <thread>
#include <utility>
#include <vector>

#include "c/handles.hpp"
#include "support/attend.hpp"

namespace posenc::test {
namespace {

const oracle::Formula rope_of_16 = oracle::rope({oracle::frequencies(16)});

/// The solution's tolerance, and one rounding of the output to T.
template <class T>
testing::AssertionResult is_rounded(const Grid& out, const oracle::Solution& solution) {
  Grid tolerance(out.shape());
  const auto smallest = static_cast<double>(std::numeric_limits<T>::min());
  for_each_index(tolerance.shape(), [&](auto... i) {
    tolerance(i...) = solution.tolerance.out(i...) + epsilon<T> / 2 * (std::abs(solution.exact.out(i...)) + smallest);
  });
  return near(out, solution.exact.out, tolerance);
}

/// In float, with every option of the problem.
oracle::Answer answer_of(const Encoding& encoding, const oracle::Problem& p, const PosencThreads* threads = nullptr,
                         const PosencTensor* weights = nullptr) {
  Staged<float> s(p, {.memory = awkward});
  const Described mask(s.mask), bias(s.bias), log_sum_exp(s.log_sum_exp.rows());
  const Described key_ranges(s.options.key_ranges), sink_logits(s.options.sink_logits);
  const Placed queries(p.query_positions.value_or(oracle::Places{})), keys(p.key_positions.value_or(oracle::Places{}));
  const std::int64_t query_offset = p.query_offset.value_or(0);
  auto options = sized<PosencAttentionOptions>({.causal = p.causal,
                                                .window = p.window.value_or(0),
                                                .softcap = p.softcap.value_or(0),
                                                .keys_encoded = p.keys_encoded,
                                                .log_sum_exp = log_sum_exp,
                                                .threads = threads,
                                                .attention_weights = weights,
                                                .chunk = p.chunk.value_or(0)});
  if (p.scale) options.scale = &*p.scale;
  if (p.query_offset) options.query_offset = &query_offset;
  if (p.query_positions) options.query_positions = queries;
  if (p.key_positions) options.key_positions = keys;
  if (!p.mask.empty()) options.mask = mask;
  if (!p.bias.empty()) options.bias = bias;
  if (!p.key_ranges.empty()) options.key_ranges = key_ranges;
  if (!p.sink_logits.empty()) options.sink_logits = sink_logits;
  EXPECT_TRUE(succeeds(
      posenc_attention(encoding.get(), Described(s.q), Described(s.k), Described(s.v), Described(s.out), &options)));
  return s.answer();
}

TEST(CAttention, MatchesTheOracleWithEachOption) {
  const Encoding rope = plain_rope(16);
  const auto check = [&](const char* name, void (*change)(oracle::Problem&)) {
    oracle::Problem p = oracle::problem({2, 4, 3, 16}, 2, 7);
    change(p);
    EXPECT_TRUE(agrees(answer_of(rope, p), oracle::attention(rope_of_16, p, epsilon<float>))) << " with " << name;
  };
  check("none", [](oracle::Problem&) {});
  check("causal", [](oracle::Problem& p) { p.causal = true; });
  check("window", [](oracle::Problem& p) { p.window = 2; });
  check("scale", [](oracle::Problem& p) { p.scale = 0.5; });
  check("a scale of 0", [](oracle::Problem& p) { p.scale = 0; });
  check("softcap", [](oracle::Problem& p) { p.softcap = 1.5; });
  check("a query_offset of 0", [](oracle::Problem& p) { p.query_offset = 0; });
  check("keys_encoded", [](oracle::Problem& p) { p.keys_encoded = true; });
  check("key_positions", [](oracle::Problem& p) { p.key_positions = {.ids = row_of({9, 1, 4, 4, 30, 2, 11})}; });
  check("query_positions",
        [](oracle::Problem& p) { p.query_positions = {.first = 50}, p.key_positions = {.first = 3}; });
  check("mask", [](oracle::Problem& p) { p.mask = row_of({1, 0, 0, 1, 1, 0, 1}); });
  check("bias", [](oracle::Problem& p) { p.bias = noise({1, 4, 3, 7}, 5); });
  check("chunk", [](oracle::Problem& p) { p.chunk = 5; });
  check("key_ranges", [](oracle::Problem& p) { p.key_ranges = Grid({1, 1, 3, 2}, {0, 2, 3, 7, 1, 5}); });
  check("sink_logits", [](oracle::Problem& p) { p.sink_logits = noise({1, 1, 1, 4}, 6); });
}

TEST(CAttention, GivesEachPackedSequenceItsSoloResult) {
  const oracle::Problem p = oracle::problem({1, 4, 9, 16}, 2, 9);
  const std::vector<std::int32_t> starts = {0, 2, 2, 9};
  const Described cuts(starts);
  const auto options = sized<PosencAttentionOptions>({.sequence_starts = cuts});
  Buffer<float> q(p.q), k(p.k), v(p.v), out(p.q.shape());
  ASSERT_TRUE(succeeds(
      posenc_attention(plain_rope(16).get(), Described(q), Described(k), Described(v), Described(out), &options)));
  for (std::size_t i = 0; i + 1 < starts.size(); ++i) {
    const auto own = [&](const Grid& all) { return all.slice(2, starts[i], starts[i + 1] - starts[i]); };
    EXPECT_TRUE(is_rounded<float>(own(out.grid()),
                                  oracle::attention(rope_of_16, {own(p.q), own(p.k), own(p.v)}, epsilon<float>)));
  }
}

/// A prompt of 4 queries over 7 keys and a single token over 5, which share the first of their pages of 3.
template <class K, class V>
void expect_paged_attention_on() {
  const std::vector<std::int32_t> table = {3, 0, 2, 3, 1, -1}, lengths = {7, 5}, starts = {0, 4, 5};
  const View<const std::int32_t, 2> pages(table.data(), {2, 3});
  const Grid all_q = noise({1, 4, 5, 16}, 1), all_k = rounded_to<K>(noise({4, 2, 3, 16}, 2)),
             all_v = rounded_to<V>(noise({4, 2, 3, 5}, 3));
  for (const std::int64_t scalar : {posenc_float32, posenc_float64}) {
    Buffer<float> q(all_q), out(Shape{1, 4, 5, 5});
    Buffer<K> k(all_k, awkward);
    Buffer<V> v(all_v);
    const Described keys(k), values(v), numbers(pages), sizes(lengths), cuts(starts);
    const auto paged = sized<PosencPagedKv>({.keys = keys, .values = values, .pages = numbers, .lengths = sizes});
    const auto options = sized<PosencAttentionOptions>({.causal = 1, .sequence_starts = cuts});
    ASSERT_TRUE(
        succeeds(posenc_paged_attention(plain_rope(16, scalar).get(), Described(q), &paged, Described(out), &options)));
    for (std::size_t s = 0; s < lengths.size(); ++s) {
      const auto own = [&](const Grid& all) { return all.slice(2, starts[s], starts[s + 1] - starts[s]); };
      const auto gathered = [&](const Grid& all) {
        Grid dense({1, 2, lengths[s], all.extent(3)});
        for_each_index(dense.shape(), [&](Index, Index h, Index t, Index c) {
          dense(0, h, t, c) = all(pages(s, t / 3), h, t % 3, c);
        });
        return dense;
      };
      const oracle::Problem p = {
          .q = own(all_q), .k = gathered(all_k), .v = gathered(all_v), .causal = true, .keys_encoded = true};
      EXPECT_TRUE(is_rounded<float>(own(out.grid()), oracle::attention(rope_of_16, p, epsilon<float>)))
          << " in sequence " << s << " with keys of type " << type_of<K>() << " and scalar " << scalar;
    }
  }
}

TEST(CPagedAttention, GivesEachSequenceItsSoloResult) {
  expect_paged_attention_on<float, Eigen::half>();
  expect_paged_attention_on<Eigen::bfloat16, double>();
}

TEST(CShiftKeys, GivesKeysThatAttendAtTheirNewPositions) {
  const Encoding rope = plain_rope(16);
  oracle::Problem p = oracle::problem({2, 4, 3, 16}, 2, 4);
  const oracle::Places from = {.first = 900}, to = {.ids = row_of({7, 2, 40, 11})};
  p.key_positions = to;
  const oracle::Solution solution = oracle::attention(rope_of_16, p, epsilon<float>);
  Buffer<double> k(oracle::transformed(rope_of_16.key, p.k, from), awkward);
  ASSERT_TRUE(succeeds(posenc_shift_keys(rope.get(), Described(k), Placed(from), Placed(to), nullptr)));
  p.k = k.grid(), p.keys_encoded = true;
  EXPECT_TRUE(agrees(answer_of(rope, p), solution));
}

TEST(CAttention, WritesTheWeights) {
  const oracle::Problem p = oracle::problem({2, 2, 3, 16}, 1, 7);
  Buffer<float> weights(Shape{2, 2, 3, 7}, awkward);
  answer_of(encoding_of(sized<PosencAlibiOptions>({.heads = 2})), p, nullptr, Described(weights));
  EXPECT_TRUE(
      is_rounded<float>(weights.grid(), oracle::weights(oracle::alibi({1. / 16, 1. / 256}), p, epsilon<float>)));
}

template <class Q, class K, class V, class Out>
void expect_attention_on() {
  oracle::Problem p = oracle::problem({1, 4, 3, 16}, 2, 9);
  p.q = rounded_to<Q>(p.q), p.k = rounded_to<K>(p.k), p.v = rounded_to<V>(p.v.slice(3, 0, 5));
  for (const std::int64_t scalar : {posenc_float32, posenc_float64}) {
    Buffer<Q> q(p.q, awkward);
    Buffer<K> k(p.k, {.tokens_backwards = true});
    Buffer<V> v(p.v, awkward);
    Buffer<Out> out(Shape{1, 4, 3, 5}, awkward);
    ASSERT_TRUE(succeeds(posenc_attention(plain_rope(16, scalar).get(), Described(q), Described(k), Described(v),
                                          Described(out), nullptr)));
    const double arithmetic = scalar == posenc_float32 ? epsilon<float> : epsilon<double>;
    EXPECT_TRUE(is_rounded<Out>(out.grid(), oracle::attention(rope_of_16, p, arithmetic)))
        << " with q of type " << type_of<Q>() << " and scalar " << scalar;
  }
}

TEST(CAttention, EachTensorTakesEachElementType) {
  expect_attention_on<float, double, Eigen::half, Eigen::bfloat16>();
  expect_attention_on<double, Eigen::half, Eigen::bfloat16, float>();
  expect_attention_on<Eigen::half, Eigen::bfloat16, float, double>();
  expect_attention_on<Eigen::bfloat16, float, double, Eigen::half>();
}

/// Appends some tokens of the problem's k and v.
PosencStatus append(const Cache& cache, const Encoding& encoding, const oracle::Problem& p, Index first, Index count) {
  Buffer<float> k(p.k.slice(2, first, count), awkward);
  Buffer<double> v(p.v.slice(2, first, count));
  return posenc_cache_append(cache.get(), encoding.get(), Described(k), Described(v));
}

Grid attended(const Encoding& encoding, const oracle::Problem& p, const Cache& cache) {
  Buffer<float> q(p.q, awkward), out(Shape{p.q.extent(0), p.q.extent(1), p.q.extent(2), p.v.extent(3)}, awkward);
  const auto options = sized<PosencAttentionOptions>({.causal = p.causal});
  EXPECT_TRUE(succeeds(posenc_cache_attention(encoding.get(), Described(q), cache.get(), Described(out), &options)));
  return out.grid();
}

TEST(CCache, StoresEachElementType) {
  for_each_element([]<class T>(T) {
    for (const std::int64_t scalar : {posenc_float32, posenc_float64}) {
      const Encoding rope = plain_rope(16, scalar);
      const Cache cache = cache_of(sized<PosencCacheOptions>(
          {.type = type_of<T>(), .batch = 2, .kv_heads = 2, .head_dim = 16, .capacity = 8, .value_dim = 5}));
      oracle::Problem p = oracle::problem({2, 4, 3, 16}, 2, 7);
      p.v = p.v.slice(3, 0, 5), p.causal = true;
      ASSERT_TRUE(succeeds(append(cache, rope, p, 0, 4)));
      ASSERT_TRUE(succeeds(append(cache, rope, p, 4, 3)));
      EXPECT_EQ(size_of(cache), 7);
      p.v = rounded_to<T>(p.v);
      EXPECT_TRUE(is_rounded<float>(attended(rope, p, cache),
                                    oracle::attention(rope_of_16, p, epsilon<float>, storage_error<float, T>)))
          << " with type " << type_of<T>() << " and scalar " << scalar;
    }
  });
}

TEST(CCache, RoundsToItsOwnType) {
  const Encoding nope = encoding_of(sized<PosencNopeOptions>({.scalar = posenc_float64}));
  const auto check = [&]<class T>(std::int64_t type, T) {
    const Cache cache =
        cache_of(sized<PosencCacheOptions>({.type = type, .kv_heads = 1, .head_dim = 1, .capacity = 1}));
    Buffer<double> third(row_of({1. / 3})), out(Shape{1, 1, 1, 1});
    ASSERT_TRUE(succeeds(posenc_cache_append(cache.get(), nope.get(), Described(third), Described(third))));
    ASSERT_TRUE(succeeds(posenc_cache_attention(nope.get(), Described(third), cache.get(), Described(out), nullptr)));
    EXPECT_TRUE(near(out.grid(), rounded_to<T>(third.grid()), epsilon<double>)) << " with type " << type;
  };
  for_each_element([&]<class T>(T element) { check(type_of<T>(), element); });
  check(0, float{});
}

TEST(CCache, TruncatesAndClears) {
  const Encoding rope = plain_rope(16);
  const Cache cache = cache_of(sized<PosencCacheOptions>({.kv_heads = 1, .head_dim = 16, .capacity = 6}));
  const oracle::Problem p = oracle::problem({1, 2, 1, 16}, 1, 6);
  ASSERT_TRUE(succeeds(append(cache, rope, p, 0, 4)));
  ASSERT_TRUE(succeeds(append(cache, rope, p, 0, 2)));
  EXPECT_TRUE(refuses(append(cache, rope, p, 0, 1), {"posenc_cache_append: ", "full"}));
  EXPECT_TRUE(refuses(posenc_cache_truncate(cache.get(), 7), {"posenc_cache_truncate: count", "got 7"}));
  ASSERT_TRUE(succeeds(posenc_cache_truncate(cache.get(), 4)));
  EXPECT_TRUE(refuses(append(cache, encoding_of(sized<PosencNopeOptions>()), p, 4, 2), {"stale"}));
  EXPECT_EQ(size_of(cache), 4);
  ASSERT_TRUE(succeeds(append(cache, rope, p, 4, 2)));
  EXPECT_TRUE(is_rounded<float>(attended(rope, p, cache), oracle::attention(rope_of_16, p, epsilon<float>)));
  ASSERT_TRUE(succeeds(posenc_cache_clear(cache.get())));
  EXPECT_EQ(size_of(cache), 0);
}

TEST(CCache, StreamsWithSinksEvenIfThereAreNone) {
  const Encoding rope = plain_rope(16);
  for (const std::int64_t sinks : {0, 2}) {
    const Cache cache =
        cache_of(sized<PosencCacheOptions>({.kv_heads = 1, .head_dim = 16, .capacity = 5, .sinks = &sinks}));
    const oracle::Problem kept = oracle::problem({1, 2, 1, 16}, 1, 5),
                          evicted = oracle::problem({1, 2, 1, 16}, 1, 3, 2);
    ASSERT_TRUE(succeeds(append(cache, rope, kept, 0, sinks)));
    ASSERT_TRUE(succeeds(append(cache, rope, evicted, 0, 3)));
    ASSERT_TRUE(succeeds(append(cache, rope, kept, sinks, 5 - sinks)));
    EXPECT_TRUE(is_rounded<float>(attended(rope, kept, cache), oracle::attention(rope_of_16, kept, epsilon<float>)));
  }
}

TEST(CCache, AppendsAtPositionsAndKeepsSomeTokensAtTheirs) {
  const Encoding rope = plain_rope(16);
  const Cache cache = cache_of(sized<PosencCacheOptions>({.kv_heads = 1, .head_dim = 16, .capacity = 6}));
  oracle::Problem p = oracle::problem({1, 2, 1, 16}, 1, 4);
  p.key_positions = {.ids = row_of({0, 30, 8, 31})};
  Buffer<float> k(p.k.slice(2, 1, 2)), v(p.v.slice(2, 1, 2));
  ASSERT_TRUE(succeeds(append(cache, rope, p, 0, 3)));
  ASSERT_TRUE(succeeds(
      posenc_cache_append_at(cache.get(), rope.get(), Described(k), Described(v), Placed({.ids = row_of({30, 8})}))));
  const std::vector<std::int64_t> kept = {0, 3, 4};
  ASSERT_TRUE(succeeds(posenc_cache_keep(cache.get(), kept.data(), 3)));
  ASSERT_TRUE(succeeds(append(cache, rope, p, 3, 1)));
  EXPECT_TRUE(is_rounded<float>(attended(rope, p, cache), oracle::attention(rope_of_16, p, epsilon<float>)));
  ASSERT_TRUE(succeeds(posenc_cache_keep(cache.get(), nullptr, 0)));
  EXPECT_EQ(size_of(cache), 0);
}

TEST(CCache, GoesOnAfterACopyOutAndBackWithItsSinks) {
  const Encoding rope = plain_rope(16);
  const std::int64_t sinks = 2;
  const oracle::Problem p = oracle::problem({1, 2, 1, 16}, 1, 9);
  for_each_element([&]<class T>(T) {
    const auto options = sized<PosencCacheOptions>(
        {.type = type_of<T>(), .kv_heads = 1, .head_dim = 16, .capacity = 5, .sinks = &sinks});
    const Cache first = cache_of(options), second = cache_of(options);
    ASSERT_TRUE(succeeds(append(first, rope, p, 0, 8)));
    Buffer<T> k(Shape{1, 1, 5, 16}, awkward), v(k), raw(Shape{1, 1, sinks, 16});
    const Described keys(k), values(v), raw_sinks(raw);
    auto contents = sized<PosencCacheContents>({.keys = keys, .values = values, .raw_sinks = raw_sinks});
    ASSERT_TRUE(succeeds(posenc_cache_copy_to(first.get(), &contents)));
    EXPECT_EQ(contents.evicted, 3);
    EXPECT_TRUE(identical(v.grid().slice(2, sinks, 3), rounded_to<T>(p.v.slice(2, 5, 3))));

    const Encoding other = encoding_of(sized<PosencRopeOptions>({.head_dim = 16, .theta = 500}));
    EXPECT_TRUE(refuses(posenc_cache_copy_from(second.get(), other.get(), &contents), {"fingerprint"}));
    ASSERT_TRUE(succeeds(posenc_cache_copy_from(second.get(), rope.get(), &contents)));
    for (const Cache* cache : {&first, &second}) ASSERT_TRUE(succeeds(append(*cache, rope, p, 8, 1)));
    EXPECT_TRUE(identical(attended(rope, p, second), attended(rope, p, first))) << " with type " << type_of<T>();
  });
}

TEST(CCache, CopiesPositionsOnSeveralAxes) {
  const std::vector<std::int32_t> pair_axes = {0, 1, 0, 1, 0, 1, 0, 1};
  const Encoding rope = encoding_of(sized<PosencRopeOptions>({.head_dim = 16, .pair_axes = Described(pair_axes)}));
  const auto options = sized<PosencCacheOptions>({.kv_heads = 1, .head_dim = 16, .capacity = 3});
  const Cache first = cache_of(options), second = cache_of(options);
  oracle::Problem p = oracle::problem({1, 2, 2, 16}, 1, 3);
  p.key_positions = {.ids = Grid({1, 2, 1, 3}, {4, 4, 5, 9, 2, 7})};
  Buffer<float> k(p.k), v(p.v);
  const Described keys(k), values(v);
  ASSERT_TRUE(succeeds(posenc_cache_append_at(first.get(), rope.get(), keys, values, Placed(*p.key_positions))));

  double next = 0;
  ASSERT_TRUE(succeeds(posenc_cache_next_position(first.get(), 0, &next)));
  EXPECT_EQ(next, 10);

  std::int64_t axes = 0;
  ASSERT_TRUE(succeeds(posenc_cache_axes(first.get(), &axes)));
  Buffer<double> ids(Shape{axes, 1, 1, 3});
  const Described positions(ids.rows());
  auto contents = sized<PosencCacheContents>({.keys = keys, .values = values, .positions = positions});
  ASSERT_TRUE(succeeds(posenc_cache_copy_to(first.get(), &contents)));
  ASSERT_TRUE(succeeds(posenc_cache_copy_from(second.get(), rope.get(), &contents)));
  const oracle::Formula formula =
      oracle::rope({.frequencies = oracle::frequencies(16), .pair_axes = {pair_axes.begin(), pair_axes.end()}});
  EXPECT_TRUE(is_rounded<float>(attended(rope, p, second), oracle::attention(formula, p, epsilon<float>)));
}

/// A pool that starts a thread for each job, runs it at once, or keeps it until the pool ends.
class JobRunner {
 public:
  enum class When { on_a_thread, at_once, too_late };

  explicit JobRunner(When when) : when_(when) {}
  ~JobRunner() {
    for (std::thread& thread : threads_) thread.join();
    for (const auto& [job, argument] : kept_) job(argument);
  }

  const PosencThreads* threads() const { return &own_; }
  int take_count() { return std::exchange(jobs_, 0); }

 private:
  static void schedule(void* pool, void (*job)(void*), void* argument) {
    JobRunner& self = *static_cast<JobRunner*>(pool);
    ++self.jobs_;
    if (self.when_ == When::on_a_thread) self.threads_.emplace_back(job, argument);
    if (self.when_ == When::at_once) job(argument);
    if (self.when_ == When::too_late) self.kept_.emplace_back(job, argument);
  }

  When when_;
  int jobs_ = 0;
  PosencThreads own_{sizeof(PosencThreads), 3, schedule, this};
  std::vector<std::thread> threads_;
  std::vector<std::pair<void (*)(void*), void*>> kept_;
};

TEST(CThreads, GiveTheSameBitsWheneverTheirJobsRun) {
  const Encoding rope = plain_rope(16);
  const Encoding both = chain_of(rope, encoding_of(sized<PosencSinusoidalOptions>({.d_model = 16})));
  const oracle::Problem p = oracle::problem({1, 4, 200, 16}, 4, 200);
  const oracle::Answer alone = answer_of(rope, p);
  EXPECT_TRUE(agrees(alone, oracle::attention(rope_of_16, p, epsilon<float>)));
  constexpr Index tokens = 3 << 14;  // enough to repay three threads
  const auto encoded = [&](auto* call, const PosencThreads* threads) {
    std::vector<float> x(tokens * 16, 1);
    const Described rows(View<float, 3>(x.data(), {1, tokens, 16})),
        heads(View<float, 4>(x.data(), {1, 1, tokens, 16}));
    EXPECT_TRUE(succeeds(call(both.get(), call == posenc_encode_embeddings ? rows : heads, nullptr, threads)));
    return x;
  };
  const auto shift = [](const PosencEncoding* encoding, const PosencTensor* k, const PosencPositions*,
                        const PosencThreads* threads) {
    return posenc_shift_keys(encoding, k, Placed({.first = 0}), Placed({.first = 9}), threads);
  };
  for (const auto when : {JobRunner::When::on_a_thread, JobRunner::When::at_once, JobRunner::When::too_late}) {
    JobRunner pool(when);
    EXPECT_TRUE(identical(answer_of(rope, p, pool.threads()), alone));
    EXPECT_GE(pool.take_count(), 2);
    for (auto* call : {posenc_encode_embeddings, posenc_encode_queries, posenc_encode_keys}) {
      EXPECT_TRUE(encoded(call, pool.threads()) == encoded(call, nullptr));
      EXPECT_EQ(pool.take_count(), 2);
    }
    EXPECT_TRUE(encoded(+shift, pool.threads()) == encoded(+shift, nullptr));
    EXPECT_EQ(pool.take_count(), 2);
  }
}

TEST(CThreads, ServeACache) {
  const Encoding rope = plain_rope(16);
  const oracle::Problem p = oracle::problem({1, 4, 200, 16}, 4, 200);
  const Cache cache = cache_of(sized<PosencCacheOptions>({.kv_heads = 4, .head_dim = 16, .capacity = 200}));
  ASSERT_TRUE(succeeds(append(cache, rope, p, 0, 200)));
  JobRunner pool(JobRunner::When::on_a_thread);
  Buffer<float> q(p.q), out(p.q.shape());
  const auto options = sized<PosencAttentionOptions>({.threads = pool.threads()});
  ASSERT_TRUE(succeeds(posenc_cache_attention(rope.get(), Described(q), cache.get(), Described(out), &options)));
  EXPECT_GE(pool.take_count(), 2);
  EXPECT_TRUE(identical(out.grid(), attended(rope, p, cache)));
}

}  // namespace
}  // namespace posenc::test
