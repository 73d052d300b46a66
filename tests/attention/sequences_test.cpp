// Each packed or paged sequence equals its solo call. A failure prints the seed that reproduces it.
#include "sequences.hpp"

#include <gtest/gtest.h>

#include <posenc/posenc.hpp>

#include "backward_pass.hpp"
#include "support/watched_pool.hpp"

namespace posenc::test {
namespace joined {

template <class Scalar>
oracle::Answer attend_packed(const Sequences<Scalar>& all, const Route& route) {
  Staged<Scalar> call(all.whole, route);
  call.options.sequence_starts = all.starts_view();
  if (route.reference) {
    reference_attention(all.subject.encoding, call.q.view(), call.k.view(), call.v.view(), call.out.view(),
                        call.options);
  } else {
    attention(all.subject.encoding, call.q.view(), call.k.view(), call.v.view(), call.out.view(), call.options);
  }
  return call.answer();
}

template <class Scalar, class T>
oracle::Answer attend_paged(const Sequences<Scalar>& all, Pages<T> pages, const Route& route) {
  Staged<Scalar> call(all.whole, route);
  call.options.keys_encoded = false;  // those in pages are, whatever this says
  if (all.joining == Joining::paged_in_one_row) call.options.sequence_starts = all.starts_view();
  attention(all.subject.encoding, call.q.view(), pages.view(), call.out.view(), call.options);
  return call.answer();
}

template <class Scalar>
oracle::Answer part_of(const Sequences<Scalar>& all, const oracle::Answer& whole, Index i) {
  return {all.rows_of(whole.out, i), all.rows_of(whole.log_sum_exp, i)};
}

template <class Scalar>
void expect_solo_results(const Sequences<Scalar>& all, const oracle::Answer& whole) {
  for (Index i = 0; i < all.count(); ++i) {
    if (all.queries(i) == 0) continue;
    EXPECT_TRUE(agrees(part_of(all, whole, i), oracle::attention(all.subject.formula, all.solo(i), epsilon<Scalar>)))
        << " of sequence " << i;
  }
}

/// The weights of other sequences' keys, and those past a sequence's end, are zero.
void expect_solo_weights(const Sequences<float>& all, const Grid& weights) {
  for (Index i = 0; i < all.count(); ++i) {
    if (all.queries(i) == 0) continue;
    const oracle::Solution solo = oracle::weights(all.subject.formula, all.solo(i), epsilon<float>);
    const Grid rows = all.rows_of(weights, i);
    Grid expected(rows.shape());
    const Index first = all.joining == Joining::packed ? all.first(i) : 0;
    for_each_index(solo.exact.out.shape(), [&](Index, Index h, Index t, Index j) {
      expected(0, h, t, first + j) = solo.exact.out(0, h, t, j);
    });
    EXPECT_TRUE(near(rows, expected, solo.tolerance.out)) << " of sequence " << i;
  }
}

Shape weights_shape(const oracle::Problem& p, Index keys) {
  return {p.q.extent(0), p.q.extent(1), p.q.extent(2), std::max({keys, p.mask.extent(3), p.bias.extent(3)})};
}

Joining paged_way(std::uint64_t seed) { return seed % 2 == 0 ? Joining::paged_in_one_row : Joining::paged_by_rows; }
Index page_size_for(std::uint64_t seed) { return Random(seed).pick({1, 2, 3, 8, 16, 16, 16, 24, 32, 100, 256}); }

TEST(PackedSequences, EachHasTheBitsOfItsSoloCall) {
  for (std::uint64_t seed = 0; seed < 80; ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    const auto all = draw_sequences<float>(Joining::packed, seed, seed % 10 == 0 ? 700 : 120);
    const oracle::Answer whole = attend_packed(all, {.memory = all.memory});
    expect_solo_results(all, whole);
    for (Index i = 0; i < all.count(); ++i) {
      if (all.queries(i) == 0) continue;
      EXPECT_TRUE(identical(part_of(all, whole, i), attend(all.subject.encoding, all.solo(i), {.memory = all.memory})));
    }
  }
}

TEST(PackedSequences, EachGetsItsOwnWeightsInBothImplementations) {
  for (std::uint64_t seed = 100; seed < 140; ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    const auto all = draw_sequences<float>(Joining::packed, seed, 80);
    for (const bool reference : {false, true}) {
      Buffer<float> weights(weights_shape(all.whole, all.whole.k.extent(2)), all.memory);
      expect_solo_results(all, attend_packed(all, {.reference = reference, .weights = weights.view()}));
      expect_solo_weights(all, weights.grid());
    }
  }
}

template <class Scalar>
Gradients packed_gradients(const Sequences<Scalar>& all, Threads threads = {}) {
  Pass<Scalar> pass(all.subject.encoding, all.whole, {.memory = all.memory}, all.starts_view());
  pass.options.threads = threads;
  return pass.backward();
}

TEST(PackedSequences, GradientsAreThoseOfTheSoloCalls) {
  for (std::uint64_t seed = 200; seed < 260; ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    const auto all = draw_sequences<double>(Joining::packed, seed, 70);
    const auto side_by_side = [&all](const oracle::Formula& formula, const oracle::Problem& whole) {
      Sequences<double> moved = all;
      moved.whole = whole;
      Grid out(d_out_for(whole).shape());
      for (Index i = 0; i < all.count(); ++i) {
        if (all.queries(i) == 0) continue;
        const Grid solo = oracle::attention(formula, moved.solo(i), 0).exact.out;
        for_each_index(solo.shape(),
                       [&](Index, Index h, Index t, Index c) { out(0, h, all.first(i) + t, c) = solo(0, h, t, c); });
      }
      return out;
    };
    expect_finite_differences(packed_gradients(all), all.subject, all.whole, side_by_side);
  }
}

template <class Scalar, class T>
void expect_paged_results(std::uint64_t first_seed, std::uint64_t seeds) {
  for (std::uint64_t seed = first_seed; seed < first_seed + seeds; ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    auto all = draw_sequences<Scalar>(paged_way(seed), seed, seed % 5 == 0 ? 250 : 60);
    all.whole.k = rounded_to<T>(all.whole.k), all.whole.v = rounded_to<T>(all.whole.v);
    const oracle::Answer whole = attend_paged(all, Pages<T>(all, page_size_for(seed), seed), {.memory = all.memory});
    expect_solo_results(all, whole);
  }
}

TEST(PagedSequences, EachEqualsItsSoloCallInFloat) { expect_paged_results<float, float>(0, 120); }

TEST(PagedSequences, EachEqualsItsSoloCallWithOtherElements) {
  expect_paged_results<float, Eigen::half>(200, 40);
  expect_paged_results<float, Eigen::bfloat16>(300, 20);
  expect_paged_results<float, double>(400, 20);
  expect_paged_results<double, double>(500, 20);
  expect_paged_results<double, Eigen::half>(600, 10);
}

TEST(PagedSequences, EachHasTheBitsOfDenseTensorsOfItsLayout) {
  for (std::uint64_t seed = 1000; seed < 1040; ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    const auto all = draw_sequences<float>(paged_way(seed), seed, seed % 4 == 0 ? 600 : 60);
    const oracle::Answer whole = attend_paged(all, Pages<float>(all, page_size_for(seed), seed, all.memory), {});
    for (Index i = 0; i < all.count(); ++i) {
      if (all.queries(i) == 0) continue;
      EXPECT_TRUE(identical(part_of(all, whole, i), attend(all.subject.encoding, all.solo(i), {.memory = all.memory})));
    }
  }
}

TEST(PagedSequences, EachGetsItsOwnWeights) {
  for (std::uint64_t seed = 700; seed < 730; ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    const auto all = draw_sequences<float>(paged_way(seed), seed, 30);
    Index longest = 0;
    for (Index i = 0; i < all.count(); ++i) longest = std::max(longest, all.keys(i));
    Buffer<float> weights(weights_shape(all.whole, longest), all.memory);
    attend_paged(all, Pages<float>(all, page_size_for(seed), seed), {.weights = weights.view()});
    expect_solo_weights(all, weights.grid());
  }
}

TEST(Sequences, ThreadCountChangesNoBit) {
  WatchedPool two(2), five(5);
  std::array<int, 3> shared = {};  // calls that gave the pool a job
  for (std::uint64_t seed = 800; seed < 830; ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    const auto packed = draw_sequences<float>(Joining::packed, seed, 300, 4);
    const auto paged = draw_sequences<float>(paged_way(seed), seed, 500, 4);
    const Pages<float> pages(paged, page_size_for(seed), seed);
    const oracle::Answer packed_alone = attend_packed(packed, {}), paged_alone = attend_paged(paged, pages, {});
    const Gradients gradients_alone = packed_gradients(packed);
    for (WatchedPool* pool : {&two, &five}) {
      EXPECT_TRUE(identical(attend_packed(packed, {.threads = *pool}), packed_alone));
      shared[0] += pool->was_used() ? 1 : 0;
      EXPECT_TRUE(identical(attend_paged(paged, pages, {.threads = *pool}), paged_alone));
      shared[1] += pool->was_used() ? 1 : 0;
      expect_identical(packed_gradients(packed, *pool), gradients_alone);
      shared[2] += pool->was_used() ? 1 : 0;
    }
  }
  for (const int calls : shared) EXPECT_GT(calls, 30) << "most of the 60 must be large enough for their pool";
}

TEST(PagedSequences, ANaNInOneHeadChangesNoBitOfTheOthers) {
  Sequences<float> all{
      Joining::paged_by_rows, {NoPE<float>()}, oracle::problem({1, 8, 4, 16}, 8, 480), {0, 4}, {0, 480}};
  Random random(1);
  all.whole.mask = Grid({1, 1, 4, 480}, 1);
  for (double& cell : all.whole.mask.cells()) cell = random.chance(0.5) ? 1 : 0;
  const Grid clean = attend_paged(all, Pages<float>(all, 16, 1), {}).out.slice(1, 1, 7);
  all.whole.q(0, 0, 2, 3) = not_a_number();
  WatchedPool pool(4);
  for (const Threads& threads : {Threads(), Threads(pool)}) {
    EXPECT_TRUE(identical(attend_paged(all, Pages<float>(all, 16, 1), {.threads = threads}).out.slice(1, 1, 7), clean));
  }
  EXPECT_TRUE(pool.was_used());
}

TEST(PagedSequences, IdleSlotsAloneTakeABroadcastMaskAndNoWeights) {
  Sequences<float> all{
      Joining::paged_by_rows, {NoPE<float>()}, oracle::problem({2, 2, 1, 4}, 1, 0), {0, 1, 2}, {0, 0, 0}};
  all.whole.mask = Grid({2, 1, 1, 1}, 1);
  Buffer<float> weights(Shape{2, 2, 1, 0});
  EXPECT_TRUE(
      identical(attend_paged(all, Pages<float>(all, 4, 1), {.weights = weights.view()}).out, Grid({2, 2, 1, 4})));
}

TEST(Sequences, ThoseThatAreEachTooSmallForThreadsShareThemTogether) {
  for (const std::int32_t length : {7, 17}) {  // few queries, and many
    Sequences<float> all{Joining::packed, {NoPE<float>()}, oracle::problem({1, 4, 200 * length, 8}, 1, 200 * length)};
    for (int i = 0; i < 200; ++i) all.starts.push_back(all.starts.back() + length);
    all.key_starts = all.starts;
    UsersPool pool(3);
    attend(all.subject.encoding, all.solo(0), {.threads = pool});
    EXPECT_FALSE(pool.was_used());
    expect_solo_results(all, attend_packed(all, {.threads = pool}));
    EXPECT_EQ(pool.jobs(), 2);
  }
}

}  // namespace joined
}  // namespace posenc::test
