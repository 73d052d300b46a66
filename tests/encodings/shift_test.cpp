// shift_keys: keys that were encoded at one place become those encoded at another.
#include <gtest/gtest.h>

#include <posenc/posenc.hpp>

#include "attention/trials.hpp"
#include "support/expect_error.hpp"
#include "support/watched_pool.hpp"

namespace posenc::test {
namespace shifts {

template <class T = float>
Grid shifted(const AnyEncoding<float>& encoding, const Grid& k, const Positions& from, const Positions& to,
             Threads threads = {}, Memory memory = awkward) {
  Buffer<T> buffer(k, memory);
  shift_keys(encoding, buffer.view(), from, to, threads);
  return buffer.grid();
}

TEST(ShiftKeys, GivesTheKeysOfTheNewPositions) {
  for (std::uint64_t seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    Random random(seed);
    const Shape shape = {random.whole(1, 3), random.whole(1, 3), random.pick({1, 5, 33, 200}),
                         random.pick({2, 7, 24, 80})};
    Subject<float> subject = draw_rope<float>(random, shape[3]);
    if (seed % 2 == 0)
      subject = chained(subject, chained(draw_query_scale<float>(random), draw_rope<float>(random, shape[3])));
    const Shape ids = {1, subject.axes, shape[0], shape[2]};
    const oracle::Places from = draw_places(random, ids, false), to = draw_places(random, ids, false);
    const Grid raw = noise(shape, random), expected = oracle::transformed(subject.formula.key, raw, to);
    const Grid old = oracle::transformed(subject.formula.key, raw, from);

    // Up to two Ropes with gains of 1.25 mix four channels below 2. Each of four turns has angles within 1e-6.
    constexpr double size = 4 * 1.25 * 1.25, arithmetic = 4 * 2e-6 * size;
    const Memory memory = draw_memory(random);
    const Positions a = positions_of(from), b = positions_of(to);
    EXPECT_TRUE(near(shifted(subject.encoding, old, a, b, {}, memory), expected, arithmetic));
    EXPECT_TRUE(
        near(shifted<Eigen::half>(subject.encoding, old, a, b, {}, memory), expected, 2 * epsilon<Eigen::half> * size));
  }
}

TEST(ShiftKeys, DoesNotApplyYarnsFactorAgain) {
  const Rope<float> yarn({.head_dim = 2, .scaling = Yarn{.factor = 4, .original_length = 64}});
  const Grid at_nine = encoded_keys(yarn, row_of({1, 0}), Positions::from(9));
  EXPECT_TRUE(near(shifted(yarn, at_nine, Positions::from(9), {}), row_of({1.138629, 0}), 2 * six_decimals));
}

TEST(ShiftKeys, ThreadsChangeNoBit) {
  const Rope<float> rope({.head_dim = 64, .scaling = Yarn{.factor = 4, .original_length = 64}});
  const Grid k = noise({3, 4, 700, 64}, 1);
  const Positions from = positions_of({.ids = noise({1, 1, 3, 700}, 2)}), to = Positions::from(4000);
  WatchedPool pool(3);
  EXPECT_TRUE(identical(shifted(rope, k, from, to, pool), shifted(rope, k, from, to)));
  EXPECT_TRUE(pool.was_used());
}

TEST(ShiftKeys, DoesNothingWithoutAKeyStage) {
  const Grid k = noise({1, 2, 3, 4}, 1);
  EXPECT_TRUE(identical(shifted(Alibi<float>({.heads = 2}), k, {}, Positions::from(7)), k));
  Buffer<float> direct(k);
  shift_keys(QueryScale<float>({.interval = 2}), direct.view(), {}, Positions::from(7));
  EXPECT_TRUE(identical(direct.grid(), k));
}

/// It inherits a decode_keys that does not undo its own key stage.
struct Doubled : Rope<float> {
  using Rope::Rope;
  void encode_keys(View<float, 3> k, const Tokens& tokens) const {
    Rope::encode_keys(k, tokens);
    Rope::encode_keys(k, tokens);
  }
};

TEST(ShiftKeys, RefusesWhatItCannotShiftAndWritesNothing) {
  const Grid cells = noise({1, 2, 3, 4}, 1);
  Buffer<float> k(cells);
  const auto shift = [&](const AnyEncoding<float>& encoding, const Positions& from = {}, const Positions& to = {}) {
    shift_keys(encoding, k.view(), from, to);
  };
  const Rope<float> rope({.head_dim = 4, .scaling = DynamicNtk{.factor = 2, .original_length = 8}});
  POSENC_EXPECT_ERROR(shift(Ripple<float>()), "no member decode_keys");
  POSENC_EXPECT_ERROR(shift(Chain(Ripple<float>(), rope)), "no member decode_keys");
  POSENC_EXPECT_ERROR(shift(Doubled({.head_dim = 4})), "no member decode_keys");
  POSENC_EXPECT_ERROR(shift(Rope<float>({.head_dim = 8})), "head_dim of 8");
  POSENC_EXPECT_ERROR(shift(rope, Positions::from(6)), "from must be below the context length 8");
  POSENC_EXPECT_ERROR(shift(rope, {}, Positions::from(6)), "to must be below the context length 8");
  POSENC_EXPECT_ERROR(shift(rope, {}, Positions::of({1, 2})), "to must have one position for each of 3 tokens");
  EXPECT_TRUE(identical(k.grid(), cells));
}

}  // namespace shifts
}  // namespace posenc::test
