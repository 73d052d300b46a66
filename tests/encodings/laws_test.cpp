// What must hold for every encoding. To add an encoding, describe it in a struct and list it below.
#include <gtest/gtest.h>

#include <array>
#include <functional>
#include <numeric>
#include <posenc/posenc.hpp>

#include "cache_and_layer_laws.hpp"
#include "support/custom_encoding.hpp"
#include "support/watched_pool.hpp"

namespace posenc::test {
namespace laws {

constexpr Index length = 400;

struct Single {
  static constexpr double errors = 1;  // as a multiple of what one encoding may have at one stage
};
struct Relative : Single {
  static constexpr bool relative = true;
};
struct Absolute : Single {
  static constexpr bool relative = false;
};

struct None : Relative {
  static NoPE<float> make() { return {}; }
  static oracle::Formula formula() { return {}; }
};

template <class Scalar>
struct Sines : Absolute {
  static auto make() { return Sinusoidal<Scalar>({.d_model = width}); }
  static oracle::Formula formula() { return oracle::sinusoidal(); }
};

template <class Scalar>
struct Table : Absolute {
  static Grid weights() { return noise({1, 1, length, width}, 11); }
  static auto make() {
    Learnable<Scalar> table({.d_model = width, .max_length = length});
    load(table.weights(), weights());
    return table;
  }
  static oracle::Formula formula() { return oracle::learnable(weights()); }
};

template <class Scalar, PairLayout layout>
struct Rotary : Relative {
  static auto make() { return Rope<Scalar>({.head_dim = width, .layout = layout}); }
  static oracle::Formula formula() {
    return oracle::rope({oracle::frequencies(width), layout == PairLayout::interleaved});
  }
};

template <class Scalar>
struct Slopes : Relative {
  static auto make() { return Alibi<Scalar>({.heads = heads}); }
  static oracle::Formula formula() { return oracle::alibi({1. / 4, 1. / 16, 1. / 64, 1. / 256}); }
};

template <class Scalar>
struct Buckets : Relative {
  static Grid weights() { return noise({1, 1, 32, heads}, 12); }
  static auto make() {
    T5Bias<Scalar> t5({.heads = heads});
    load(t5.weights(), weights());
    return t5;
  }
  static oracle::Formula formula() { return oracle::t5(weights(), 128, true); }
};

struct Shaw : Relative {
  static Grid weights() { return noise({1, 1, 21, width}, 13); }
  static auto make() {
    RelativeKeys<float> shaw({.head_dim = width, .left = 16, .right = 4});
    load(shaw.weights(), weights());
    return shaw;
  }
  static oracle::Formula formula() { return oracle::relative_keys(weights(), 16); }
};

template <class Scalar>
struct Sharpened : Absolute {
  static auto make() { return QueryScale<Scalar>({.interval = 8, .offset = 1}); }
  static oracle::Formula formula() { return oracle::query_scale(0.1, 8, 1); }
};

struct Custom : Absolute {
  static Ripple<float> make() { return {}; }
  static oracle::Formula formula() { return Ripple<float>::formula(); }
};

template <class Inner>
struct Erased : Inner {
  static AnyEncoding<float> make() { return Inner::make(); }
};

template <class First, class Second>
struct Chained {
  static constexpr bool relative = First::relative && Second::relative;
  static constexpr double errors = 2 * (First::errors + Second::errors);  // no link more than doubles its input
  static auto make() { return Chain(First::make(), Second::make()); }
  static oracle::Formula formula() { return oracle::chain(First::formula(), Second::formula()); }
};

using RotaryWithBiases = Chained<Chained<Slopes<float>, Rotary<float, PairLayout::half_split>>, Buckets<float>>;
using Ministral = Chained<Rotary<double, PairLayout::interleaved>, Sharpened<double>>;
// The sines are added and then stretched, so the order shows.
using SinesThenCustom = Chained<Sines<float>, Custom>;

using All = testing::Types<None, Sines<float>, Sines<double>, Table<double>, Rotary<float, PairLayout::half_split>,
                           Rotary<double, PairLayout::interleaved>, Slopes<float>, Buckets<float>, Sharpened<float>,
                           Custom, Erased<Custom>, RotaryWithBiases, SinesThenCustom, Ministral, Shaw>;

template <class Description>
class EncodingLaws : public testing::Test {
 protected:
  using Encoding = decltype(Description::make());
  using Scalar = typename Encoding::Scalar;
  static_assert(PositionalEncoding<Encoding>);

  /// One stage: two terms of at most 2, each with the error of a sine, a product and an angle in double.
  static double stage_tolerance() { return Description::errors * 4 * (3 * epsilon<Scalar> + length * epsilon<double>); }

  /// Calls attention with the encoding's own type, which `attend` would erase.
  Grid causal_attention(const Grid& q, const Grid& k, const Grid& v, AttentionOptions options = {}) const {
    Buffer<Scalar> queries(q);
    Buffer<Scalar> keys(k);
    Buffer<Scalar> values(v);
    Buffer<Scalar> out(q.shape());
    options.causal = true;
    attention(encoding, queries.view(), keys.view(), values.view(), out.view(), options);
    return out.grid();
  }

  oracle::Solution causal_solution(oracle::Problem problem) const {
    problem.causal = true;
    return oracle::attention(formula, problem, epsilon<Scalar>);
  }

  Erasure<Scalar> erased() const { return {encoding, formula, Description::relative}; }

  const Encoding encoding = Description::make();
  const oracle::Formula formula = Description::formula();
};

TYPED_TEST_SUITE(EncodingLaws, All, );

TYPED_TEST(EncodingLaws, DeclaresItsStagesAndWhetherItIsRelative) {
  const Stages stages = stages_of(this->encoding);
  EXPECT_EQ(has(stages, Stages::embedding), this->formula.embedding != nullptr);
  EXPECT_EQ(has(stages, Stages::query), this->formula.query != nullptr);
  EXPECT_EQ(has(stages, Stages::key), this->formula.key != nullptr);
  EXPECT_EQ(has(stages, Stages::score), this->formula.bias != nullptr);
  EXPECT_EQ(has(stages, Stages::tile), this->formula.tile_product != nullptr);
  EXPECT_EQ(this->encoding.limits().relative, TypeParam::relative);
}

TYPED_TEST(EncodingLaws, EachStageFollowsItsFormulaOrDoesNothing) {
  const auto& f = this->formula;
  const auto tolerance = [&](const auto& stage) { return stage ? this->stage_tolerance() : 0; };
  const Grid x = noise({2, heads, 3, width}, 1);
  const Grid embeddings = x.slice(1, 0, 1);
  const Grid scores = x.slice(3, 0, 7);
  for (const oracle::Places& places : {oracle::Places{}, oracle::Places{.first = length - 3},
                                       oracle::Places{.ids = Grid({1, 1, 2, 3}, {7, 300, 7, 2, 1, 0})}}) {
    const Positions positions = positions_of(places);
    EXPECT_TRUE(near(embedded(this->encoding, embeddings, positions),
                     oracle::transformed(f.embedding, embeddings, places), tolerance(f.embedding)));
    EXPECT_TRUE(near(encoded_queries(this->encoding, x, positions), oracle::transformed(f.query, x, places),
                     tolerance(f.query)));
    EXPECT_TRUE(
        near(encoded_keys(this->encoding, x, positions), oracle::transformed(f.key, x, places), tolerance(f.key)));
    if (f.tile_product) continue;  // add_bias refuses it
    // No bias here exceeds a quarter of the distance.
    EXPECT_TRUE(near(with_bias(this->encoding, scores, positions, Positions::from(2)),
                     oracle::biased(f.bias, scores, places, {.first = 2}),
                     f.bias ? TypeParam::errors * length / 4.0 * epsilon<typename TestFixture::Scalar> : 0));
  }
}

TYPED_TEST(EncodingLaws, SplittingTokensOverCallsThreadsOrIdsChangesNoBit) {
  constexpr Index first = 37;
  constexpr Index tokens = 350;
  WatchedPool pool(3);
  Grid ids({1, 1, 1, tokens});
  std::iota(ids.cells().begin(), ids.cells().end(), double{first});

  using Stage = std::function<Grid(const Grid&, const Positions&, Threads)>;
  const auto check = [&](const oracle::Transform& acts, Shape shape, const Stage& stage) {
    if (!acts) return;
    const Grid x = noise(shape, 1);
    const Grid whole = stage(x, Positions::from(first), {});
    EXPECT_TRUE(identical(stage(x, Positions::from(first), pool), whole));
    EXPECT_TRUE(pool.was_used());
    EXPECT_TRUE(identical(stage(x, positions_of({.ids = ids}), pool), whole));
    EXPECT_TRUE(pool.was_used());
    for (Index start = 0, count = 1; start + count <= tokens; start += count, count *= 3) {
      EXPECT_TRUE(
          identical(stage(x.slice(2, start, count), Positions::from(first + start), {}), whole.slice(2, start, count)));
    }
  };
  // 72 rows of tokens are the work of two threads.
  check(this->formula.embedding, {72, 1, tokens, width},
        [&](const auto&... arguments) { return embedded(this->encoding, arguments...); });
  check(this->formula.query, {18, heads, tokens, width},
        [&](const auto&... arguments) { return encoded_queries(this->encoding, arguments...); });
  check(this->formula.key, {18, heads, tokens, width},
        [&](const auto&... arguments) { return encoded_keys(this->encoding, arguments...); });
}

TYPED_TEST(EncodingLaws, AttentionIsTheStagesInTurn) {
  const oracle::Problem p = oracle::problem({2, heads, 40, width}, 2, 150);
  const oracle::Solution solution = this->causal_solution(p);
  EXPECT_TRUE(near(this->causal_attention(p.q, p.k, p.v), solution.exact.out, solution.tolerance.out));
}

TYPED_TEST(EncodingLaws, DecodeFromEncodedKeysEqualsPrefill) {
  constexpr Index tokens = 40;
  const oracle::Problem p = oracle::problem({2, heads, tokens, width}, 2, tokens);
  const oracle::Solution prefill = this->causal_solution(p);
  const Grid cache = encoded_keys(this->encoding, p.k);
  for (const Index t : {0, 1, 16, 39}) {
    const Grid step = this->causal_attention(p.q.slice(2, t, 1), cache.slice(2, 0, t + 1), p.v.slice(2, 0, t + 1),
                                             {.keys_encoded = true});
    EXPECT_TRUE(near(step, prefill.exact.out.slice(2, t, 1), prefill.tolerance.out.slice(2, t, 1))) << "token " << t;
  }
}

TYPED_TEST(EncodingLaws, ShiftingAllPositionsChangesOnlyAnAbsoluteEncoding) {
  const oracle::Problem p = oracle::problem({1, heads, 20, width}, 2, 20);
  const oracle::Solution unshifted = this->causal_solution(p);
  const Positions shifted = Positions::from(300);
  const Grid x = p.q.slice(1, 0, 1);

  oracle::Problem far = p;
  far.key_positions = oracle::Places{.first = 300};
  const bool same_attention = near(this->causal_attention(p.q, p.k, p.v, {.key_positions = shifted}),
                                   unshifted.exact.out, this->causal_solution(far).tolerance.out);
  const bool same_embeddings = identical(embedded(this->encoding, x, shifted), embedded(this->encoding, x));
  EXPECT_EQ(same_attention && same_embeddings, TypeParam::relative);
}

TYPED_TEST(EncodingLaws, LeftPaddingOrPackingMovesNoPosition) {
  // Row 0 has two padding tokens and then a sequence of three. Row 1 packs sequences of two and three.
  const Positions ids = positions_of({.ids = Grid({1, 1, 2, 5}, {0, 0, 0, 1, 2, 0, 1, 0, 1, 2})});
  const Grid sequence({2, 1, 1, 5}, {-1, -2, 0, 0, 0, 1, 1, 2, 2, 2});
  Grid same_sequence({2, 1, 5, 5});
  for_each_index(same_sequence.shape(), [&](Index b, Index, Index i, Index j) {
    same_sequence(b, 0, i, j) = sequence(b, 0, 0, i) == sequence(b, 0, 0, j) ? 1 : 0;
  });
  Buffer<bool> mask(same_sequence);

  const Grid q = noise({2, heads, 5, width}, 1);
  const Grid tokens = noise({2, 1, 5, width}, 2);
  const Grid x = embedded(this->encoding, tokens, ids);
  const Grid together = this->causal_attention(q, x, x, {.key_positions = ids, .mask = mask.view()});

  for (const auto& [row, start, count] : {std::array<Index, 3>{0, 2, 3}, {1, 0, 2}, {1, 2, 3}}) {
    const auto part = [b = row, first = start, n = count](const Grid& grid) {
      return grid.slice(0, b, 1).slice(2, first, n);
    };
    const Grid solo_x = embedded(this->encoding, part(tokens));
    const oracle::Solution solo = this->causal_solution({.q = part(q), .k = solo_x, .v = solo_x});
    EXPECT_TRUE(near(part(together), solo.exact.out, solo.tolerance.out));
  }
}

TYPED_TEST(EncodingLaws, HoldUnderEveryOptionOfAttention) { expect_laws_with_options(this->erased()); }

TYPED_TEST(EncodingLaws, HoldThroughACache) {
  expect_cache_decodes_as_prefill(this->erased());
  expect_cache_ignores_splitting(this->erased());
  expect_cache_evicts_only_if_relative(this->erased());
}

TYPED_TEST(EncodingLaws, HoldThroughALayer) {
  expect_layer_decodes_as_prefill(this->erased());
  expect_layer_shifts_only_if_absolute(this->erased());
  expect_layer_packs_sequences(this->erased());
}

TYPED_TEST(EncodingLaws, NoTokensAreValidWithNullData) {
  using T = typename TestFixture::Scalar;
  const View<T, 4> nothing(nullptr, {2, heads, 0, width});
  Buffer<T> tokens(noise({2, heads, 3, width}, 1));
  Buffer<T> out(Shape{2, heads, 3, width});

  encode_embeddings(this->encoding, View<T, 3>(nullptr, {2, 0, width}));
  encode_queries(this->encoding, nothing);
  encode_keys(this->encoding, View<T, 4>(nullptr, {0, heads, 3, width}));
  if (!this->formula.tile_product) add_bias(this->encoding, View<T, 4>(nullptr, {2, heads, 3, 0}), {}, {});
  attention(this->encoding, nothing, nothing, nothing, nothing);
  attention(this->encoding, nothing, tokens.view(), tokens.view(), nothing);
  attention(this->encoding, tokens.view(), nothing, nothing, out.view());
  EXPECT_TRUE(near(out.grid(), Grid({2, heads, 3, width}), 0));
}

}  // namespace laws
}  // namespace posenc::test
