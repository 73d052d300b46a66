// The laws of laws_test.cpp that go through a cache, a layer or every option. They take an AnyEncoding, and so are
// compiled once for each Scalar.
#pragma once

#include <gtest/gtest.h>

#include <optional>
#include <posenc/posenc.hpp>

#include "support/cache_pair.hpp"
#include "support/expect_error.hpp"
#include "support/layer_pair.hpp"
#include "support/watched_pool.hpp"

namespace posenc::test::laws {

inline constexpr Index heads = 4;
inline constexpr Index width = 22;

template <class Scalar>
struct Erasure {
  AnyEncoding<Scalar> encoding;
  oracle::Formula formula;
  bool relative;
};

inline constexpr MultiHeadOptions grouped_layer = {
    .d_model = width, .heads = heads, .kv_heads = 2, .head_dim = width, .biases = true};

inline KvCacheOptions grouped_cache(Index capacity, std::optional<Index> sinks = {}) {
  return {.batch = 2, .kv_heads = 2, .head_dim = width, .capacity = capacity, .sinks = sinks};
}

/// Causal self-attention with a window, a softcap, a mask and a bias.
inline oracle::Problem with_every_option(Index tokens) {
  oracle::Problem p = oracle::problem({2, heads, tokens, width}, 2, tokens);
  p.causal = true;
  p.window = 45;
  p.softcap = 3;
  p.mask = noise({2, 1, tokens, tokens}, 2);
  for (double& cell : p.mask.cells()) cell = cell > -1 ? 1 : 0;
  p.bias = noise({1, heads, tokens, tokens}, 3);
  return p;
}

/// Some queries of such a problem, at the time when they are the last tokens.
inline oracle::Problem step_of(oracle::Problem p, Index first, Index count) {
  p.q = p.q.slice(2, first, count);
  for (Grid* grid : {&p.mask, &p.bias}) *grid = grid->slice(2, first, count).slice(3, 0, first + count);
  return p;
}

template <class Part>
oracle::Solution part_of(const oracle::Solution& whole, const Part& part) {
  return {{part(whole.exact.out), part(whole.exact.log_sum_exp)},
          {part(whole.tolerance.out), part(whole.tolerance.log_sum_exp)}};
}

/// Calls decode(what cuts out the step's rows, the step's problem, a route) for steps of all sizes, and compares each
/// with its rows of the prefill. The last one packs its keys, and is large enough for the pool.
template <class Decode>
void expect_steps(const oracle::Problem& p, const oracle::Solution& prefill, const Decode& decode) {
  WatchedPool pool(3);
  Index first = 0;
  for (const Index count : {1, 1, 0, 17, 1, 40}) {
    const auto rows = [&](const Grid& grid) { return grid.slice(2, first, count); };
    EXPECT_TRUE(agrees(decode(rows, step_of(p, first, count), Route{.threads = pool}), part_of(prefill, rows)))
        << count << " tokens from " << first;
    first += count;
  }
  EXPECT_EQ(first, p.q.extent(2));
  EXPECT_TRUE(pool.was_used());
}

template <class Scalar>
void expect_laws_with_options(const Erasure<Scalar>& subject) {
  const oracle::Problem p = with_every_option(60);
  WatchedPool pool(3);
  const oracle::Answer shared = attend(subject.encoding, p, {.threads = pool});
  EXPECT_TRUE(pool.was_used());
  EXPECT_TRUE(agrees(shared, oracle::attention(subject.formula, p, epsilon<Scalar>)));
  EXPECT_TRUE(identical(shared, attend(subject.encoding, p)));
}

template <class Scalar>
void expect_cache_decodes_as_prefill(const Erasure<Scalar>& subject) {
  const oracle::Problem p = with_every_option(60);
  CachePair<Scalar> pair(subject.encoding, grouped_cache(60));
  expect_steps(p, oracle::attention(subject.formula, p, epsilon<Scalar>),
               [&](const auto& rows, const oracle::Problem& step, const Route& route) {
                 pair.append(rows(p.k), rows(p.v));
                 return pair.attend(step, route);
               });
}

/// A relative encoding also evicts on the way.
template <class Scalar>
void expect_cache_ignores_splitting(const Erasure<Scalar>& subject) {
  const oracle::Problem p = oracle::problem({2, heads, 3, width}, 2, 40);
  CachePair<Scalar> whole(subject.encoding, grouped_cache(subject.relative ? 19 : 40, 2)), pieces = whole;
  whole.append(p.k, p.v);
  for (Index first = 0, count = 1; first < 40; first += count, count *= 3) {
    pieces.append(p.k.slice(2, first, count), p.v.slice(2, first, count));
  }
  EXPECT_TRUE(identical(pieces.attend(p), whole.attend(p)));
}

/// Eviction shifts the positions of the kept tokens.
template <class Scalar>
void expect_cache_evicts_only_if_relative(const Erasure<Scalar>& subject) {
  Random random(1);
  CachePair<Scalar> pair(subject.encoding, grouped_cache(20, 3));
  pair.append_noise(20, random);
  if (subject.relative) {
    pair.append_noise(300, random);
  } else {
    POSENC_EXPECT_ERROR(pair.append_noise(1, random), "KvCache::append", "relative");
  }
  EXPECT_TRUE(pair.matches(subject.formula, {.q = noise({2, heads, 5, width}, random), .causal = true}));
}

template <class Scalar>
void expect_layer_decodes_as_prefill(const Erasure<Scalar>& subject) {
  const oracle::Problem p = with_every_option(60);
  const LayerPair<Scalar> layer(grouped_layer);
  const Grid x = layer_input({2, 1, 60, width}, 1);
  const oracle::Solution prefill = layer.solve(subject.formula, x, x, p);
  EXPECT_TRUE(agrees(layer.self(subject.encoding, x, p), prefill));

  KvCache<Scalar> cache(layer.cache_options(2, 60));
  expect_steps(p, prefill, [&](const auto& rows, const oracle::Problem& step, const Route& route) {
    return layer.cached(subject.encoding, rows(x), cache, step, route);
  });
}

/// The layer adds no embeddings, so an encoding that has only those is relative in it.
template <class Scalar>
void expect_layer_shifts_only_if_absolute(const Erasure<Scalar>& subject) {
  const LayerPair<Scalar> layer(grouped_layer);
  const Grid x = layer_input({1, 1, 20, width}, 1);
  const oracle::Problem shifted = {.causal = true, .key_positions = oracle::Places{.first = 300}};
  const oracle::Answer actual = layer.self(subject.encoding, x, shifted);
  const oracle::Solution solution = layer.solve(subject.formula, x, x, shifted);
  EXPECT_TRUE(agrees(actual, solution));
  const bool same = agrees(actual, {layer.solve(subject.formula, x, x, {.causal = true}).exact, solution.tolerance});
  EXPECT_EQ(same, subject.relative || !subject.formula.query);
}

/// One row holds a sequence of 12 tokens and then one of 9, which must come out as it does alone.
template <class Scalar>
void expect_layer_packs_sequences(const Erasure<Scalar>& subject) {
  const LayerPair<Scalar> layer(grouped_layer);
  const Grid x = layer_input({1, 1, 21, width}, 1);
  oracle::Problem packed = {
      .causal = true, .key_positions = oracle::Places{.ids = Grid({1, 1, 1, 21})}, .mask = Grid({1, 1, 21, 21})};
  for_each_index(packed.mask.shape(), [&](Index, Index, Index i, Index j) {
    packed.key_positions->ids(0, 0, 0, j) = static_cast<double>(j % 12);
    packed.mask(0, 0, i, j) = i / 12 == j / 12 ? 1 : 0;
  });
  const auto second = [](const Grid& grid) { return grid.slice(2, 12, 9); };
  const oracle::Answer together = layer.self(subject.encoding, x, packed);
  EXPECT_TRUE(agrees({second(together.out), second(together.log_sum_exp)},
                     layer.solve(subject.formula, second(x), second(x), {.causal = true})));
}

}  // namespace posenc::test::laws
