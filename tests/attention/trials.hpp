// Seeded random attention problems, with every option, beside an encoding and its formula.
#pragma once

#include <cmath>
#include <functional>
#include <limits>
#include <ostream>
#include <posenc/posenc.hpp>
#include <vector>

#include "support/buffer.hpp"
#include "support/custom_encoding.hpp"

namespace posenc::test {

/// An encoding beside its formula, and the positions that it accepts.
template <class Scalar>
struct Subject {
  AnyEncoding<Scalar> encoding;
  oracle::Formula formula = {};
  Index axes = 1;
  bool whole_positions = false;
  Grid table = {};  // its weights, if it has any
  std::function<oracle::Formula(const Grid& table)> formula_with = {};
};

template <class Scalar>
Subject<Scalar> draw_rope(Random& random, Index head_dim) {
  const Index width = 2 * (random.chance(0.6) ? head_dim / 2 : random.whole(1, head_dim / 2));
  oracle::Rotation rotation = {.frequencies = oracle::frequencies(width, 500),
                               .interleaved = random.chance(0.5),
                               .offset = random.whole(0, head_dim - width),
                               .gain = random.chance(0.3) ? 1.25 : 1};
  const Index axes = width >= 6 && random.chance(0.3) ? 3 : 1;
  for (Index pair = 0; axes > 1 && pair < width / 2; ++pair) rotation.pair_axes.push_back(pair % axes);

  return {rope_of<Scalar>(head_dim, rotation), oracle::rope(rotation), axes};
}

template <class Scalar>
Subject<Scalar> draw_alibi(Random& random, Index heads) {
  std::vector<double> slopes;
  for (Index h = 0; h < heads; ++h) slopes.push_back(std::exp2(random.real(-8, 0)));
  return {Alibi<Scalar>({.heads = heads, .slopes = slopes}), oracle::alibi(slopes)};
}

template <class Scalar>
Subject<Scalar> draw_t5(Random& random, Index heads) {
  const bool bidirectional = random.chance(0.5);
  const Grid table = noise({1, 1, 32, heads}, random);
  T5Bias<Scalar> t5({.heads = heads, .bidirectional = bidirectional});
  load(t5.weights(), table);
  const auto formula = [bidirectional](const Grid& weights) { return oracle::t5(weights, 128, bidirectional); };
  return {t5, formula(table), 1, true, table, formula};
}

template <class Scalar>
Subject<Scalar> draw_subject(Random& random, Index heads, Index head_dim) {
  const Index kind = random.whole(0, 7);
  if (kind < 3 && head_dim >= 2) return draw_rope<Scalar>(random, head_dim);
  if (kind < 5) return draw_alibi<Scalar>(random, heads);
  if (kind == 5) return draw_t5<Scalar>(random, heads);
  if (kind == 6) return {Ripple<Scalar>{}, Ripple<Scalar>::formula()};
  return {NoPE<Scalar>{}};
}

inline oracle::Places draw_places(Random& random, Shape ids, bool whole) {
  if (random.chance(0.3)) return {.first = random.whole(-300, 3000)};
  if (random.chance(0.3)) ids[1] = 1;
  if (random.chance(0.3)) ids[2] = 1;

  // Rising ids let the kernel skip tiles; scattered ones must stop it.
  const bool rising = random.chance(0.5);
  const double unit = whole || random.chance(0.5) ? 1 : 0.125;
  oracle::Places places = {.ids = Grid(ids)};
  for_each_index(ids, [&](Index, Index axis, Index b, Index t) {
    const Index id = rising ? 2 * t + random.whole(0, 1) + 5 * b : random.whole(-200, 200);
    places.ids(0, axis, b, t) = unit * static_cast<double>(id);
  });
  return places;
}

inline void draw_positions(Random& random, oracle::Problem& p, Index axes, bool whole) {
  if (random.chance(0.4)) return;
  const Index batch = p.q.extent(0);
  const Index queries = p.q.extent(2);
  const Index keys = p.k.extent(2);
  p.key_positions = draw_places(random, {1, axes, batch, keys}, whole);

  const Index offset = p.query_offset.value_or(keys - queries);
  const bool aligned = p.key_positions->ids.empty() || (offset >= 0 && offset + queries <= keys);
  if (!aligned || random.chance(0.4)) {
    p.query_positions = draw_places(random, {1, axes, batch, queries}, whole);
  }
}

inline Shape draw_broadcast(Random& random, const oracle::Problem& p) {
  Shape shape = {p.q.extent(0), p.q.extent(1), p.q.extent(2), p.k.extent(2)};
  for (Index& extent : shape) extent = random.chance(0.3) ? 1 : extent;
  return shape;
}

/// Hides scattered keys, and in some rows a run long enough to cover whole tiles.
inline void hide_keys(Random& random, Grid& grid, double hidden) {
  const Index keys = grid.extent(3);
  const Index first = random.chance(0.5) ? 0 : random.whole(0, keys);
  const Index last = random.whole(first, keys);
  const Index period = random.pick({1, 1, 3});
  const double density = random.chance(0.5) ? 0.2 : 0;
  for_each_index(grid.shape(), [&](Index b, Index h, Index i, Index j) {
    const bool in_run = (b + h + i) % period == 0 && first <= j && j < last;
    if (in_run || random.chance(density)) grid(b, h, i, j) = hidden;
  });
}

inline void draw_options(Random& random, oracle::Problem& p) {
  const Index keys = p.k.extent(2);
  p.causal = random.chance(0.5);
  p.keys_encoded = random.chance(0.3);
  if (random.chance(0.3)) p.window = random.whole(1, random.chance(0.5) ? 8 : keys + 2);
  if (random.chance(0.3)) p.scale = random.real(-0.5, 1);
  if (random.chance(0.25)) p.softcap = random.real(0.5, 30);
  if (random.chance(0.35)) p.query_offset = random.whole(-p.q.extent(2) - 1, keys + 1);
  if (random.chance(0.35)) {
    p.mask = Grid(draw_broadcast(random, p), 1);
    hide_keys(random, p.mask, 0);
  }
  if (random.chance(0.35)) {
    p.bias = noise(draw_broadcast(random, p), random);
    const double lowest = std::numeric_limits<float>::lowest();
    if (random.chance(0.6)) hide_keys(random, p.bias, random.chance(0.5) ? minus_infinity() : lowest);
  }
}

/// The sizes to draw from, and how many problems to draw.
struct Regime {
  const char* name;
  Index min_queries, max_queries, min_keys, max_keys, max_rows;
  std::uint64_t problems;
};

inline void PrintTo(const Regime& regime, std::ostream* out) { *out << regime.name; }

// Few rows per KV head read the keys in place, in parts when there are many. More rows pack the
// keys into tiles. Each regime crosses the edges of those parts, tiles and blocks of rows.
inline constexpr Regime tiny{"Tiny", 1, 9, 1, 20, 200, 240};
inline constexpr Regime decode{"Decode", 1, 8, 100, 1700, 64, 64};
inline constexpr Regime threshold{"Threshold", 9, 70, 1, 300, 200, 80};
inline constexpr Regime prefill{"Prefill", 65, 420, 100, 600, 450, 48};

template <class Scalar>
struct Trial {
  Subject<Scalar> subject;
  oracle::Problem problem;
  Memory memory;
};

template <class Scalar>
Trial<Scalar> draw_trial(const Regime& regime, std::uint64_t seed) {
  Random random(seed);
  const Index queries = random.whole(regime.min_queries, regime.max_queries);
  const Index keys =
      random.chance(0.25) && queries >= regime.min_keys ? queries : random.whole(regime.min_keys, regime.max_keys);
  Index rows = queries;
  const auto multiplier = [&](std::initializer_list<Index> choices) {
    const Index choice = random.pick(choices);
    if (rows * choice > regime.max_rows) return Index{1};
    rows *= choice;
    return choice;
  };
  const Index group = multiplier({1, 2, 3, 4, 7});
  const Index batch = multiplier({1, 2, 3});
  const Index kv_heads = multiplier({1, 2, 3});
  const Index head_dim = random.pick({1, 2, 7, 8, 16, 17, 24, 33, 64, 80});
  const Index value_dim = random.chance(0.6) ? head_dim : random.pick({1, 5, 16, 31, 72, 130});

  Trial<Scalar> trial = {draw_subject<Scalar>(random, group * kv_heads, head_dim),
                         {.q = noise({batch, group * kv_heads, queries, head_dim}, random),
                          .k = noise({batch, kv_heads, keys, head_dim}, random),
                          .v = noise({batch, kv_heads, keys, value_dim}, random)},
                         {.tokens_before_heads = random.chance(0.5),
                          .tokens_backwards = random.chance(0.2),
                          .row_padding = random.pick({0, 0, 1, 5}),
                          .misalignment = random.whole(0, 3)}};
  draw_options(random, trial.problem);
  draw_positions(random, trial.problem, trial.subject.axes, trial.subject.whole_positions);
  return trial;
}

}  // namespace posenc::test
