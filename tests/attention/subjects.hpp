// Seeded random encodings, each beside its formula.
#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <posenc/posenc.hpp>
#include <vector>

#include "support/buffer.hpp"
#include "support/custom_encoding.hpp"
#include "support/tile_encodings.hpp"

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
  bool relative = true;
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
Subject<Scalar> draw_query_scale(Random& random) {
  const QueryScaleOptions options = {
      .beta = random.real(0.05, 0.25), .interval = random.pick({1, 3, 100}), .offset = random.whole(-2, 2)};
  return {.encoding = QueryScale<Scalar>(options),
          .formula = oracle::query_scale(options.beta, options.interval, options.offset),
          .relative = false};
}

template <class Scalar>
Subject<Scalar> ripple_subject() {
  return {.encoding = Ripple<Scalar>{}, .formula = Ripple<Scalar>::formula(), .relative = false};
}

template <class Scalar>
Subject<Scalar> draw_relative_keys(Random& random, Index head_dim) {
  const Index left = random.pick({0, 3, 64, 700}), right = random.pick({0, 8, 300});
  const Grid table = noise({1, 1, left + right + 1, head_dim}, random);
  RelativeKeys<Scalar> shaw({.head_dim = head_dim, .left = left, .right = right});
  load(shaw.weights(), table);
  const auto formula = [left](const Grid& weights) { return oracle::relative_keys(weights, left); };
  return {shaw, formula(table), 1, true, table, formula};
}

template <class Scalar>
Subject<Scalar> draw_weave(Random& random, Index heads, Index head_dim) {
  const Index axes = random.pick({1, 3});
  const Grid table = noise({1, 1, Weave<Scalar>::rows, heads * head_dim}, random);
  Weave<Scalar> weave(heads, head_dim, axes);
  load(weave.weights(), table);
  const auto formula = [axes](const Grid& weights) { return Weave<Scalar>::formula(weights, axes); };
  return {weave, formula(table), axes, true, table, formula};
}

/// At most one of the two may have weights.
template <class Scalar>
Subject<Scalar> chained(const Subject<Scalar>& a, const Subject<Scalar>& b) {
  return {.encoding = Chain<Scalar>(a.encoding, b.encoding),
          .formula = oracle::chain(a.formula, b.formula),
          .axes = std::max(a.axes, b.axes),
          .whole_positions = a.whole_positions || b.whole_positions,
          .table = a.table.empty() ? b.table : a.table,
          .formula_with =
              [a, b](const Grid& table) {
                return oracle::chain(a.table.empty() ? a.formula : a.formula_with(table),
                                     b.table.empty() ? b.formula : b.formula_with(table));
              },
          // Two rotations that pair the channels differently do not commute, and so do not cancel to a distance.
          // Nor does one cancel in a product with a table.
          .relative = a.relative && b.relative && !(a.formula.key && b.formula.key) &&
                      !(a.formula.key && b.formula.tile_product) && !(b.formula.key && a.formula.tile_product)};
}

template <class Scalar>
Subject<Scalar> draw_link(Random& random, Index heads, Index head_dim) {
  const Index kind = random.whole(0, 11);
  if (kind < 3 && head_dim >= 2) return draw_rope<Scalar>(random, head_dim);
  if (kind < 5) return draw_alibi<Scalar>(random, heads);
  if (kind == 5) return draw_t5<Scalar>(random, heads);
  if (kind == 6) return ripple_subject<Scalar>();
  if (kind == 7) return draw_query_scale<Scalar>(random);
  if (kind == 8) return draw_relative_keys<Scalar>(random, head_dim);
  if (kind == 9) return draw_weave<Scalar>(random, heads, head_dim);
  if (kind == 10) return {.encoding = Slant<Scalar>{}, .formula = Slant<Scalar>::formula(), .relative = false};
  return {NoPE<Scalar>{}};
}

/// One encoding, or a chain of two or three.
template <class Scalar>
Subject<Scalar> draw_subject(Random& random, Index heads, Index head_dim) {
  Subject<Scalar> subject = draw_link<Scalar>(random, heads, head_dim);
  for (int links = 1; links < 3 && random.chance(0.3); ++links) {
    const Subject<Scalar> link = draw_link<Scalar>(random, heads, head_dim);
    if (!link.table.empty() && !subject.table.empty()) continue;
    subject = random.chance(0.5) ? chained(subject, link) : chained(link, subject);
  }
  return subject;
}

}  // namespace posenc::test
