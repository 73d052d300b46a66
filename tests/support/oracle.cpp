#include "support/oracle.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

namespace posenc::test::oracle {
namespace {

double dot(std::span<const double> x, std::span<const double> y) {
  return std::inner_product(x.begin(), x.end(), y.begin(), 0.0);
}

/// The length of each row, as [a, b, c, 1].
Grid row_norms(const Grid& x) {
  Grid norms({x.extent(0), x.extent(1), x.extent(2), 1});
  for_each_index(norms.shape(), [&](Index a, Index b, Index c, Index) {
    norms(a, b, c, 0) = std::sqrt(dot(x.row(a, b, c), x.row(a, b, c)));
  });
  return norms;
}

bool is_visible(const Problem& p, Index b, Index h, Index query, Index key, Index offset) {
  const Index behind = offset + query - key;
  if (p.causal && behind < 0) return false;
  if (p.window && std::abs(behind) >= *p.window) return false;
  const auto chunk_of = [&](Index index) {
    const Index place = index + p.evicted;
    return place >= 0 ? place / *p.chunk : -1;
  };
  if (p.chunk && chunk_of(offset + query) != chunk_of(key)) return false;
  const auto index = static_cast<double>(key);
  if (!p.key_ranges.empty() && (index < p.key_ranges(b, 0, query, 0) || index >= p.key_ranges(b, 0, query, 1)))
    return false;
  if (!p.mask.empty() && p.mask(b, h, query, key) == 0) return false;
  if (p.bias.empty()) return true;
  const double bias = p.bias(b, h, query, key);
  return is_finite(bias) && bias > double{std::numeric_limits<float>::lowest()};
}

/// One visible key, as one query sees it.
struct Term {
  double score = 0;
  double score_error = 0;
  std::span<const double> value;
};

struct RowSummary {
  double log_sum_exp = std::numeric_limits<double>::lowest();
  double log_sum_exp_error = 0;
  double out_error = 0;
};

// To first order, an error e in a score changes its weight by the fraction e, and every weight by
// the weighted mean of e. Rounding in a sum of n terms grows as sqrt(n); exp and the division add
// a few epsilons.
RowSummary softmax_average(const std::vector<Term>& terms, std::span<double> out, double epsilon) {
  if (terms.empty()) return {};
  double top = terms.front().score;
  for (const Term& term : terms) top = std::max(top, term.score);
  double sum = 0;
  for (const Term& term : terms) sum += std::exp(term.score - top);

  double shared_error = epsilon * (8 + std::sqrt(static_cast<double>(terms.size())));
  double mean_value = 0;
  double own_error = 0;
  for (const Term& term : terms) {
    const double weight = std::exp(term.score - top) / sum;
    double largest = 0;
    for (std::size_t c = 0; c < out.size(); ++c) {
      out[c] += weight * term.value[c];
      largest = std::max(largest, std::abs(term.value[c]));
    }
    shared_error += weight * term.score_error;
    mean_value += weight * largest;
    own_error += weight * largest * term.score_error;
  }
  // Beside a heavy sink the whole result may lie below float's range, where its steps no longer shrink.
  const double least_step =
      epsilon > std::numeric_limits<double>::epsilon() ? epsilon * double{std::numeric_limits<float>::min()} : 0;
  return {top + std::log(sum), shared_error, own_error + shared_error * mean_value + least_step};
}

}  // namespace

Point Places::at(Index batch, Index token) const {
  if (ids.empty()) {
    const auto position = static_cast<double>(first + token);
    return {position, position, position};
  }
  const auto on = [&](Index axis) { return ids(0, std::min(axis, ids.extent(1) - 1), batch, token); };
  return {on(0), on(1), on(2)};
}

std::vector<double> frequencies(Index width, double theta) {
  std::vector<double> values;
  for (Index channel = 0; channel < width; channel += 2) {
    values.push_back(std::pow(theta, -static_cast<double>(channel) / static_cast<double>(width)));
  }
  return values;
}

Index t5_bucket(Index distance, Index buckets, Index max_distance, bool bidirectional) {
  const Index per_side = bidirectional ? buckets / 2 : buckets;
  const Index side = bidirectional && distance > 0 ? per_side : 0;
  const Index far = bidirectional ? std::abs(distance) : std::max<Index>(-distance, 0);
  const Index exact = per_side / 2;
  if (far < exact) return side + far;

  const auto log_ratio = [&](Index n) { return std::log(static_cast<double>(n) / static_cast<double>(exact)); };
  // A distance that lies on an edge opens the next bucket, however the logarithms round.
  const double steps = static_cast<double>(per_side - exact) * log_ratio(far) / log_ratio(max_distance) + 1e-12;
  return side + std::min(exact + static_cast<Index>(steps), per_side - 1);
}

Formula rope(const Rotation& rotation) {
  const Transform turn = [r = rotation](std::span<double> head, const Point& point) {
    const std::span<double> x = head.subspan(static_cast<std::size_t>(r.offset));
    const std::size_t pairs = r.frequencies.size();
    for (std::size_t i = 0; i < pairs; ++i) {
      const auto axis = static_cast<std::size_t>(r.pair_axes.empty() ? 0 : r.pair_axes[i]);
      const double angle = point[axis] * r.frequencies[i];
      double& real = x[r.interleaved ? 2 * i : i];
      double& imaginary = x[r.interleaved ? 2 * i + 1 : i + pairs];
      const double turned_real = real * std::cos(angle) - imaginary * std::sin(angle);
      imaginary = r.gain * (real * std::sin(angle) + imaginary * std::cos(angle));
      real = r.gain * turned_real;
    }
  };
  return {.query = turn, .key = turn};
}

Formula sinusoidal() {
  return {.embedding = [](std::span<double> x, const Point& point) {
    const std::vector<double> f = frequencies(std::ssize(x));
    for (std::size_t c = 0; c < x.size(); ++c) {
      x[c] += c % 2 == 0 ? std::sin(point[0] * f[c / 2]) : std::cos(point[0] * f[c / 2]);
    }
  }};
}

Formula learnable(const Grid& table) {
  return {.embedding = [table](std::span<double> x, const Point& point) {
    const auto row = table.row(0, 0, static_cast<Index>(point[0]));
    for (std::size_t c = 0; c < x.size(); ++c) x[c] += row[c];
  }};
}

Formula alibi(const std::vector<double>& slopes) {
  return {.bias = [slopes](Index head, double distance) {
    return -slopes[static_cast<std::size_t>(head)] * std::abs(distance);
  }};
}

Formula t5(const Grid& table, Index max_distance, bool bidirectional) {
  return {.bias = [=](Index head, double distance) {
    const auto whole = static_cast<Index>(distance);
    return table(0, 0, t5_bucket(whole, table.extent(2), max_distance, bidirectional), head);
  }};
}

Formula grid_bias(const Grid& table, Index rows, Index columns) {
  return {.tile_bias = [=](const Pair& pair) {
    const auto down = static_cast<Index>(pair.query[0] - pair.key[0]),
               across = static_cast<Index>(pair.query[1] - pair.key[1]);
    const double bias = table(0, 0, (down + rows - 1) * (2 * columns - 1) + across + columns - 1, pair.head);
    return Added{bias, std::abs(bias)};
  }};
}

Added product_of(std::span<const double> a, std::span<const double> b, double factor) {
  return {factor * dot(a, b), std::abs(factor) * std::sqrt(dot(a, a) * dot(b, b))};
}

Formula relative_keys(const Grid& table, Index left) {
  return {.tile_product = [=](const Pair& pair) {
    const Index row = std::clamp<Index>(static_cast<Index>(pair.key[0] - pair.query[0]) + left, 0, table.extent(2) - 1);
    return product_of(pair.q, table.row(0, 0, row), pair.scale);
  }};
}

Formula query_scale(double beta, Index interval, Index offset) {
  return {.query = [=](std::span<double> q, const Point& point) {
    // Whole numbers, as -Ofast would round the quotient and miss a step.
    const Index place = static_cast<Index>(std::floor(point[0])) + offset;
    const Index steps = place < 0 ? 0 : place / interval;
    for (double& channel : q) channel *= 1 + beta * std::log(static_cast<double>(1 + steps));
  }};
}

Formula chain(const Formula& first, const Formula& second) {
  const auto in_turn = [](const Transform& a, const Transform& b) -> Transform {
    if (!a || !b) return a ? a : b;
    return [a, b](std::span<double> x, const Point& point) {
      a(x, point);
      b(x, point);
    };
  };
  Formula both = {in_turn(first.embedding, second.embedding), in_turn(first.query, second.query),
                  in_turn(first.key, second.key), first.bias ? first.bias : second.bias};
  if (first.bias && second.bias) {
    both.bias = [a = first.bias, b = second.bias](Index head, double at) { return a(head, at) + b(head, at); };
  }
  const auto summed = [](const PairTerm& a, const PairTerm& b) -> PairTerm {
    if (!a || !b) return a ? a : b;
    return [a, b](const Pair& pair) {
      const Added x = a(pair), y = b(pair);
      return Added{x.value + y.value, x.size + y.size};
    };
  };
  both.tile_bias = summed(first.tile_bias, second.tile_bias);
  both.tile_product = summed(first.tile_product, second.tile_product);
  return both;
}

Grid transformed(const Transform& transform, Grid x, const Places& places) {
  if (!transform) return x;
  for_each_index({x.extent(0), x.extent(1), x.extent(2), 1},
                 [&](Index b, Index h, Index t, Index) { transform(x.row(b, h, t), places.at(b, t)); });
  return x;
}

Grid biased(const Bias& bias, Grid scores, const Places& queries, const Places& keys) {
  if (!bias) return scores;
  for_each_index(scores.shape(), [&](Index b, Index h, Index i, Index j) {
    scores(b, h, i, j) += bias(h, keys.at(b, j)[0] - queries.at(b, i)[0]);
  });
  return scores;
}

Grid biased(const PairTerm& bias, Grid scores, const Places& queries, const Places& keys) {
  for_each_index(scores.shape(), [&](Index b, Index h, Index i, Index j) {
    scores(b, h, i, j) += bias({h, h, queries.at(b, i), keys.at(b, j), {}, {}, 0}).value;
  });
  return scores;
}

Problem problem(Shape queries, Index kv_heads, Index keys, std::uint64_t seed) {
  Random random(seed);
  const Shape cache = {queries[0], kv_heads, keys, queries[3]};
  return {.q = noise(queries, random), .k = noise(cache, random), .v = noise(cache, random)};
}

Solution attention(const Formula& formula, const Problem& p, double epsilon, double key_error) {
  const Shape rows = {p.q.extent(0), p.q.extent(1), p.q.extent(2), 1};
  const Index keys = p.k.extent(2);
  const Index group = p.q.extent(1) / p.k.extent(1);
  const Index offset = p.query_offset.value_or(keys - p.q.extent(2));
  const double root_width = std::sqrt(static_cast<double>(p.q.extent(3)));
  const double scale = p.scale.value_or(1 / root_width);
  const Places key_places = p.key_positions.value_or(Places{});
  const Grid k = p.keys_encoded ? p.k : transformed(formula.key, p.k, key_places);
  const Grid key_norms = row_norms(k);

  Solution solution = {{Grid({rows[0], rows[1], rows[2], p.v.extent(3)}), Grid(rows)}, {Grid(rows), Grid(rows)}};
  std::vector<Term> terms;
  const std::vector<double> zeros(static_cast<std::size_t>(p.v.extent(3)));
  for_each_index(rows, [&](Index b, Index h, Index i, Index) {
    const Point here = p.query_positions ? p.query_positions->at(b, i) : key_places.at(b, offset + i);
    std::vector<double> q(p.q.row(b, h, i).begin(), p.q.row(b, h, i).end());
    if (formula.query) formula.query(q, here);
    const double query_norm = std::abs(scale) * std::sqrt(dot(q, q));

    terms.clear();
    for (Index j = 0; j < keys; ++j) {
      if (!is_visible(p, b, h, i, j, offset)) continue;
      const Pair pair = {h, h / group, here, key_places.at(b, j), q, k.row(b, h / group, j), scale};
      const double there = pair.key[0];
      const Added tile_bias = formula.tile_bias ? formula.tile_bias(pair) : Added{};
      const Added tile_product = formula.tile_product ? formula.tile_product(pair) : Added{};
      if (!is_finite(tile_bias.value)) continue;
      double score = scale * dot(q, pair.k) + tile_product.value;
      if (p.softcap) score = *p.softcap * std::tanh(score / *p.softcap);
      const double encoded_bias = formula.bias ? formula.bias(h, there - here[0]) : 0;
      const double dense_bias = p.bias.empty() ? 0 : p.bias(b, h, i, j);

      // An angle is a position times a frequency that was rounded to double.
      const double angle_error = std::numeric_limits<double>::epsilon() * (std::abs(here[0]) + std::abs(there));
      const double product = query_norm * key_norms(b, h / group, j, 0) + tile_product.size;
      const double error = product * (epsilon * (4 + root_width) + angle_error + key_error) +
                           2 * epsilon * (std::abs(encoded_bias) + tile_bias.size + std::abs(dense_bias));
      terms.push_back({score + encoded_bias + tile_bias.value + dense_bias, error, p.v.row(b, h / group, j)});
    }
    if (const double sink = p.sink_logits.empty() ? minus_infinity() : p.sink_logits(0, 0, 0, h); is_finite(sink)) {
      terms.push_back({sink, 2 * epsilon * std::abs(sink), zeros});  // a key of zeros with this bias
    }

    const RowSummary row = softmax_average(terms, solution.exact.out.row(b, h, i), epsilon);
    solution.exact.log_sum_exp(b, h, i, 0) = row.log_sum_exp;
    solution.tolerance.log_sum_exp(b, h, i, 0) = row.log_sum_exp_error;
    solution.tolerance.out(b, h, i, 0) = row.out_error;
  });
  return solution;
}

Solution weights(const Formula& formula, Problem p, double epsilon, double key_error) {
  p.v = Grid({p.k.extent(0), p.k.extent(1), p.k.extent(2), p.k.extent(2)});
  for_each_index(p.v.shape(), [&](Index b, Index h, Index i, Index j) { p.v(b, h, i, j) = i == j ? 1 : 0; });
  return attention(formula, p, epsilon, key_error);
}

}  // namespace posenc::test::oracle
