// Calls that are large or regular enough for a path of their own, which random problems seldom are.
#include <gtest/gtest.h>

#include <posenc/posenc.hpp>
#include <vector>

#include "support/attend.hpp"
#include "support/dense.hpp"
#include "support/watched_pool.hpp"
#include "trials.hpp"

namespace posenc::test {
namespace {

using Eigen::bfloat16;

/// Some CPUs multiply these in pairs. The output is in float, which shows what rounding to bfloat16 would hide.
TEST(Bfloat16, ScoresAreAsAccurateAsInFloat) {
  Random random(1);
  for (const Index head_dim : {2, 7, 38, 64}) {
    for (const Subject<float>& subject : {Subject<float>{NoPE<float>()}, draw_alibi<float>(random, 4)}) {
      oracle::Problem p = oracle::problem({2, 4, random.whole(33, 120), head_dim}, 2, random.whole(1, 300));
      p.q = rounded_to<bfloat16>(p.q), p.k = rounded_to<bfloat16>(p.k), p.v = rounded_to<bfloat16>(p.v);
      p.causal = random.chance(0.5), p.scale = 0.3;
      Staged<bfloat16> call(p, {.memory = draw_memory(random), .only_output = true});
      Buffer<float> out(call.out.grid().shape());
      attention(subject.encoding, call.q.view(), call.k.view(), call.v.view(), out.view(), call.options);
      const oracle::Solution solution = oracle::attention(subject.formula, p, epsilon<float>);
      EXPECT_TRUE(near(out.grid(), solution.exact.out, solution.tolerance.out)) << "head_dim " << head_dim;
    }
  }
}

TEST(Bfloat16, APromptHasTheSameBitsInPagesAndInAPackedRow) {
  Random random(2);
  const std::int32_t tokens = 320, before = 80, page_size = 16;
  Dense<bfloat16> q({1, 1, before + tokens, 24}, random), k(q.shape, random), v(q.shape, random);
  Dense solo({1, 1, tokens, 24}), paged(solo.shape), packed(q.shape);
  const auto own = [&](auto& x) { return x.view().slice(2, before, tokens); };
  attention(NoPE(), own(q), own(k), own(v), solo.view(), {.causal = true});

  const std::vector<std::int32_t> starts = {0, before, before + tokens};
  attention(NoPE(), q.view(), k.view(), v.view(), packed.view(),
            {.causal = true, .sequence_starts = View<const std::int32_t, 1>(starts.data(), {3})});
  EXPECT_TRUE(std::equal(solo.cells.begin(), solo.cells.end(), own(packed).data()));

  std::vector<std::int32_t> table;
  for (std::int32_t token = before; token < before + tokens; token += page_size) table.push_back(token / page_size);
  const auto pages = [&](Dense<bfloat16>& x) {
    return View<const bfloat16, 4>(x.cells.data(), {x.shape[2] / page_size, 1, page_size, 24});
  };
  const PagedKv<bfloat16> kv{pages(k), pages(v), {table.data(), {1, std::ssize(table)}}, {&tokens, {1}}};
  attention(NoPE(), own(q), kv, paged.view(), {.causal = true});
  EXPECT_TRUE(paged.cells == solo.cells);
}

/// One row of the mask or the bias serves all queries. It pads the start, the end, both or neither, or has holes.
TEST(ManyQueries, ShareAPaddingMask) {
  Random random(3);
  const Index keys = 300;
  for (const bool additive : {false, true}) {
    for (const Index heads : {1, 4}) {
      oracle::Problem p = oracle::problem({5, 4, 45, 8}, 2, keys);
      const Subject<float> t5 = draw_t5<float>(random, 4);
      Grid& given = additive ? p.bias : p.mask;
      given = Grid({5, heads, 1, keys}, additive ? 0 : 1);
      for_each_index(given.shape(), [&](Index b, Index h, Index, Index key) {
        const bool hides = (b % 2 == 1 && key < 140 + h) || (b / 2 == 1 && key > 200) || (b == 4 && key % 90 == h);
        if (hides) given(b, h, 0, key) = additive ? minus_infinity() : 0;
      });
      EXPECT_TRUE(matches_oracle<float>(t5.encoding, t5.formula, p)) << additive << ", " << heads << " heads";
    }
  }
}

/// Rows of 512 bytes are read where they lie by few blocks, and copied for many.
TEST(ManyQueries, ReadWideValuesInPlaceOrFromACopy) {
  for (const Index queries : {40, 520}) {
    oracle::Problem p = oracle::problem({1, 2, queries, 4}, 1, 140);
    Random random(4);
    p.v = noise({1, 1, 140, 128}, random);
    EXPECT_TRUE(matches_oracle<float>(NoPE<float>(), {}, p, {.only_output = true})) << queries << " queries";
  }
}

TEST(AttentionThreads, APoolIsWokenOnlyForWorkThatRepaysIt) {
  UsersPool pool(2);
  const auto wakes = [&](Index queries, Index keys) {
    Dense q({1, 8, queries, 64}), k({1, 8, keys, 64}), out(q.shape);
    attention(NoPE(), q.view(), k.view(), k.view(), out.view(), {.threads = pool});
    return bool{pool.was_used()};
  };
  EXPECT_FALSE(wakes(1, 64));
  EXPECT_FALSE(wakes(16, 16));
  EXPECT_TRUE(wakes(1, 2048));
  EXPECT_TRUE(wakes(128, 128));
}

}  // namespace
}  // namespace posenc::test
