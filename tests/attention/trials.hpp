// Seeded random attention problems, with every option, beside an encoding and its formula.
#pragma once

#include <algorithm>
#include <limits>
#include <optional>
#include <ostream>
#include <posenc/posenc.hpp>

#include "subjects.hpp"
#include "support/buffer.hpp"

namespace posenc::test {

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

inline Shape draw_broadcast(Random& random, Shape shape) {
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

/// The options that decide which keys are in reach of a query.
inline oracle::Problem draw_reach(Random& random, Index queries, Index keys) {
  oracle::Problem p = {.causal = random.chance(0.5)};
  if (random.chance(0.3)) p.window = random.whole(1, random.chance(0.5) ? 8 : keys + 2);
  if (random.chance(0.35)) p.query_offset = random.whole(-queries - 1, keys + 1);
  return p;
}

/// The options that change the scores, for a problem that has its queries.
inline void draw_scoring(Random& random, oracle::Problem& p, Index keys) {
  const Shape scores = {p.q.extent(0), p.q.extent(1), p.q.extent(2), keys};
  if (random.chance(0.3)) p.scale = random.real(-0.5, 1);
  if (random.chance(0.25)) p.softcap = random.real(0.5, 30);
  if (random.chance(0.35)) {
    p.mask = Grid(draw_broadcast(random, scores), 1);
    hide_keys(random, p.mask, 0);
  }
  if (random.chance(0.35)) {
    p.bias = noise(draw_broadcast(random, scores), random);
    const double lowest = std::numeric_limits<float>::lowest();
    if (random.chance(0.6)) hide_keys(random, p.bias, random.chance(0.5) ? minus_infinity() : lowest);
  }
}

/// Short or long, near their query or far apart, and some empty, reversed or reaching past the keys.
inline Grid draw_key_ranges(Random& random, Index batch, Index queries, Index keys) {
  Grid ranges({random.chance(0.5) ? 1 : batch, 1, queries, 2});
  const Index longest = random.pick({3, 40, keys + 2}), kind = random.whole(0, 2);
  const std::array<Index, 2> islands = {random.whole(-2, keys / 8), random.whole(keys - keys / 8, keys)};
  for_each_index({ranges.extent(0), 1, queries, 1}, [&](Index b, Index, Index i, Index) {
    const Index first = kind == 0   ? random.whole(-3, keys + 1)
                        : kind == 1 ? keys - queries + i - random.whole(0, longest)
                                    : islands[random.chance(0.5) ? 0 : 1] - 7 * b;
    ranges(b, 0, i, 0) = static_cast<double>(first);
    ranges(b, 0, i, 1) = static_cast<double>(first + random.whole(-1, longest));
  });
  return ranges;
}

/// Those of a model's layers that go beyond a window, for a problem that has its queries.
inline void draw_layer_options(Random& random, oracle::Problem& p, Index keys) {
  if (random.chance(0.25)) p.chunk = random.whole(1, random.chance(0.5) ? 12 : keys + 2);
  if (random.chance(0.3)) p.key_ranges = draw_key_ranges(random, p.q.extent(0), p.q.extent(2), keys);
  if (random.chance(0.3)) {
    p.sink_logits = noise({1, 1, 1, p.q.extent(1)}, random);
    for (double& logit : p.sink_logits.cells()) logit *= static_cast<double>(random.pick({1, 4, 4, 16}));
    if (random.chance(0.2)) p.sink_logits(0, 0, 0, 0) = minus_infinity();
  }
}

/// The sizes to draw from, and how many problems to draw.
struct Regime {
  const char* name;
  Index min_queries, max_queries, min_keys, max_keys, max_rows;
  std::uint64_t problems;
  bool for_threads = false;
};

/// Its problems all have two tasks or more.
constexpr Regime for_threads(Regime regime) {
  regime.for_threads = true;
  return regime;
}

inline void PrintTo(const Regime& regime, std::ostream* out) { *out << regime.name; }

// Few rows per KV head read the keys in place, in parts when there are many. More rows turn
// into panels of columns. Each regime crosses the edges of those parts, tiles and blocks of rows.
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

inline Memory draw_memory(Random& random) {
  return {.tokens_before_heads = random.chance(0.5),
          .tokens_backwards = random.chance(0.2),
          .row_padding = random.pick({0, 0, 1, 5}),
          .misalignment = random.whole(0, 3)};
}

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
  Index batch = multiplier({1, 2, 3});
  const Index kv_heads = multiplier({1, 2, 3});
  const Index head_dim = random.pick({1, 2, 7, 8, 16, 17, 24, 33, 64, 80});
  const Index value_dim = random.chance(0.6) ? head_dim : random.pick({1, 5, 16, 31, 72, 130});
  const Index heads = group * kv_heads;

  Trial<Scalar> trial = {draw_subject<Scalar>(random, heads, head_dim), draw_reach(random, queries, keys),
                         draw_memory(random)};
  oracle::Problem& p = trial.problem;
  if (regime.for_threads) batch = std::max<Index>(batch, 2);
  p.q = noise({batch, heads, queries, head_dim}, random);
  p.k = noise({batch, kv_heads, keys, head_dim}, random);
  p.v = noise({batch, kv_heads, keys, value_dim}, random);
  p.keys_encoded = random.chance(0.3);
  draw_scoring(random, p, keys);
  draw_positions(random, p, trial.subject.axes, trial.subject.whole_positions);
  draw_layer_options(random, p, keys);
  return trial;
}

}  // namespace posenc::test
