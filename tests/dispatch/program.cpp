// A program as users ship it: header-only, with no -march. It prints the instruction set in use, once RoPE and
// attention have given the results of their formulas. After an Error it prints the message, and whether anything was
// written.
#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <iostream>
#include <limits>
#include <posenc/posenc.hpp>
#include <vector>

namespace {

using posenc::Index;

/// Enough queries for packed keys, and a width that leaves a tail in every instruction set.
constexpr Index tokens = 70, pairs = 19, head_dim = 2 * pairs;

/// The rounding of a sum over the tokens and of one over the channels, with terms of about 1.
constexpr double tolerance = (tokens + head_dim) * std::numeric_limits<float>::epsilon();

template <class T>
struct Rows {
  /// Multiples of 1/32 in (-1, 1), which a half holds exactly.
  explicit Rows(Index seed) {
    for (Index i = 0; i < tokens * head_dim; ++i)
      cells.emplace_back(static_cast<float>((i * i + seed * i) % 61 - 30) / 32);
  }
  posenc::View<T, 4> view() { return {cells.data(), {1, 1, tokens, head_dim}}; }
  double operator()(Index token, Index channel) { return static_cast<float>(view()(0, 0, token, channel)); }

  std::vector<T> cells;
};

template <class T>
double turned(Rows<T>& x, Index token, Index channel) {
  const Index pair = channel % pairs;
  const double angle = static_cast<double>(token) * std::pow(1e4, -static_cast<double>(pair) / pairs);
  const double partner = channel < pairs ? -x(token, pair + pairs) : x(token, pair);
  return x(token, channel) * std::cos(angle) + partner * std::sin(angle);
}

bool rope_is_right(const posenc::Rope<float>& rope, Rows<float>& k) {
  Rows<float> given = k;
  posenc::encode_keys(rope, k.view());
  for (Index i = 0; i < tokens * head_dim; ++i) {
    if (!(std::abs(k(i / head_dim, i % head_dim) - turned(given, i / head_dim, i % head_dim)) <= tolerance))
      return false;
  }
  return true;
}

/// Of the last `queries` tokens, over keys and values in half.
bool attention_is_right(const posenc::Rope<float>& rope, Index queries, Rows<float>& out) {
  Rows<float> q(1);
  Rows<Eigen::half> k(2), v(3);
  const Index first = tokens - queries;
  posenc::attention(rope, q.view().slice(2, first, queries), k.view(), v.view(), out.view().slice(2, first, queries),
                    {.causal = true});
  for (Index query = first; query < tokens; ++query) {
    Eigen::ArrayXd sums = Eigen::ArrayXd::Zero(head_dim);
    double total = 0;
    for (Index key = 0; key <= query; ++key) {
      double product = 0;
      for (Index c = 0; c < head_dim; ++c) product += turned(q, query, c) * turned(k, key, c);
      const double weight = std::exp(product / std::sqrt(head_dim));
      total += weight;
      for (Index c = 0; c < head_dim; ++c) sums(c) += weight * v(key, c);
    }
    for (Index c = 0; c < head_dim; ++c) {
      if (!(std::abs(out(query, c) - sums(c) / total) <= tolerance)) return false;
    }
  }
  return true;
}

}  // namespace

int main() {
  const posenc::Rope<float> rope({.head_dim = head_dim});
  bool right = true;
  for (const Index queries : {Index{0}, Index{1}, tokens}) {
    Rows<float> written(4);
    try {
      right = (queries == 0 ? rope_is_right(rope, written) : attention_is_right(rope, queries, written)) && right;
    } catch (const posenc::Error& error) {
      std::cout << error.what() << (written.cells == Rows<float>(4).cells ? "; nothing" : "; something")
                << " written\n";
      right = false;
    }
  }
  if (right) std::cout << posenc::instruction_set() << '\n';
  return right ? EXIT_SUCCESS : EXIT_FAILURE;
}
