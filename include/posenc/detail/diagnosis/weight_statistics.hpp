// The loops and checks behind analysis/attention_statistics.hpp.
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "../call/operand.hpp"

namespace posenc::detail {

/// A row of weights divided by its sum, or nothing where the query sees no key. It refuses one that no softmax gives.
inline std::vector<double> distribution(const Check& check, std::string_view name, const Operand<double>& weights,
                                        Index batch, Index head, Index query) {
  constexpr double largest_sum = 1 + 1.0 / 64;  // rounding to bfloat16 adds up to 1/256
  std::vector<double> row(to_size(weights.width()));
  weights.load(batch, head, query, row.data());
  double sum = 0;
  for (Index key = 0; key < weights.width(); ++key) {
    const double weight = row[to_size(key)];
    check(is_finite(weight) && weight >= 0, "{} must be finite and not negative, got {} at {}", name, weight,
          Extents{batch, head, query, key});
    sum += weight;
  }
  check(sum <= largest_sum, "each row of {} must sum to at most 1, got {} at {}", name, sum,
        std::array<Index, 3>{batch, head, query});
  if (sum == 0) return {};
  for (double& weight : row) weight /= sum;
  return row;
}

inline std::vector<double> distances_of(const Operand<double>& weights, std::optional<Index> query_offset) {
  const Check check("attended_distances");
  const auto [batches, heads, queries, keys] = weights.extents;
  const Index offset = query_offset.value_or(keys - queries);
  check.between("query_offset", offset, -max_position, max_position);

  std::vector<double> distances;
  for (Index index = 0; keys > 0 && index < batches * heads * queries; ++index) {
    const Index query = index % queries, own_key = offset + query;
    const auto row = distribution(check, "weights", weights, index / (heads * queries), index / queries % heads, query);
    if (row.empty()) continue;
    check(own_key >= 0, "a query that sees a key must not stand before key 0, got query {} with query_offset {}", query,
          offset);
    const Index attended = std::max_element(row.begin(), row.end()) - row.begin();
    distances.push_back(static_cast<double>(own_key - attended) / static_cast<double>(own_key + 1));
  }
  return distances;
}

/// (KL(p, m) + KL(q, m)) / 2 in bits, with m = (p + q) / 2.
inline double jensen_shannon(const std::vector<double>& p, const std::vector<double>& q) {
  const auto term = [](double own, double other) { return own > 0 ? own * std::log2(2 * own / (own + other)) : 0; };
  double sum = 0;
  for (std::size_t key = 0; key < p.size(); ++key) sum += term(p[key], q[key]) + term(q[key], p[key]);
  return std::clamp(sum / 2, 0.0, 1.0);
}

inline double mean_divergence(const Check& check, const Operand<double>& a, Index head_a, const Operand<double>& b,
                              Index head_b) {
  const Index queries = a.extents[2];
  double sum = 0;
  Index count = 0;
  for (Index index = 0; a.width() > 0 && index < a.extents[0] * queries; ++index) {
    const std::vector<double> p = distribution(check, "weights_a", a, index / queries, head_a, index % queries),
                              q = distribution(check, "weights_b", b, index / queries, head_b, index % queries);
    if (p.empty() || q.empty()) continue;
    sum += jensen_shannon(p, q);
    ++count;
  }
  check(count > 0, "some query must see a key in both heads, got none for head {} of weights_a and {} of weights_b",
        head_a, head_b);
  return sum / static_cast<double>(count);
}

inline std::vector<std::vector<double>> divergences_of(const Check& check, const Operand<double>& a,
                                                       const Operand<double>& b) {
  check(a.extents[0] == b.extents[0] && a.extents[2] == b.extents[2] && a.extents[3] == b.extents[3],
        "weights_a and weights_b must have the same batch, queries and keys, got shapes {} and {}", a.extents,
        b.extents);
  check.width("the heads of weights_a", a.extents[1]);
  check.width("the heads of weights_b", b.extents[1]);
  std::vector<std::vector<double>> divergences(to_size(a.extents[1]));
  for (Index head_a = 0; head_a < a.extents[1]; ++head_a) {
    for (Index head_b = 0; head_b < b.extents[1]; ++head_b)
      divergences[to_size(head_a)].push_back(mean_divergence(check, a, head_a, b, head_b));
  }
  return divergences;
}

inline double least_divergence(const Operand<double>& a, const Operand<double>& b) {
  double least = 1;
  for (const std::vector<double>& row : divergences_of(Check("layer_divergence"), a, b))
    least = min_of(least, *std::min_element(row.begin(), row.end()));
  return least;
}

}  // namespace posenc::detail
