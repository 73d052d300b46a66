// The formulas of the papers as plain loops in double. Nothing here includes the library.
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "support/grid.hpp"

namespace posenc::test::oracle {

/// A token's position on each of up to three axes.
using Point = std::array<double, 3>;

/// The positions of a run of tokens: `ids`, as [1, axes, batch, tokens], or else consecutive ones.
struct Places {
  Index first = 0;
  Grid ids = {};

  Point at(Index batch, Index token) const;
};

/// Changes one token's channels in place.
using Transform = std::function<void(std::span<double> channels, const Point&)>;
using Bias = std::function<double(Index head, double distance)>;

/// A query and a key, both encoded, as the tile stage sees them.
struct Pair {
  Index head, kv_head;
  Point query, key;
  std::span<const double> q, k;
  double scale;
};

struct Added {
  double value = 0;
  double size = 0;  // of what it is the sum or product of, to which its error is in proportion
};
using PairTerm = std::function<Added(const Pair&)>;

/// What an encoding does at each stage. An empty member does nothing.
struct Formula {
  Transform embedding = {};
  Transform query = {};
  Transform key = {};
  Bias bias = {};
  PairTerm tile_bias = {}, tile_product = {};
};

struct Rotation {
  std::vector<double> frequencies = {};
  bool interleaved = false;
  Index offset = 0;
  double gain = 1;
  std::vector<Index> pair_axes = {};
};

/// theta^(-2i / width)
std::vector<double> frequencies(Index width, double theta = 1e4);
Index t5_bucket(Index distance, Index buckets, Index max_distance, bool bidirectional);

Formula rope(const Rotation& rotation);
Formula sinusoidal();
/// The table is [1, 1, rows, d_model].
Formula learnable(const Grid& table);
Formula alibi(const std::vector<double>& slopes);
/// The table is [1, 1, buckets, heads].
Formula t5(const Grid& table, Index max_distance, bool bidirectional);
/// The table is [1, 1, (2 rows - 1)(2 columns - 1), heads].
Formula grid_bias(const Grid& table, Index rows, Index columns);
/// The table is [1, 1, left + right + 1, head_dim].
Formula relative_keys(const Grid& table, Index left);
Added product_of(std::span<const double> a, std::span<const double> b, double factor);
Formula query_scale(double beta, Index interval, Index offset);
/// At each stage the first and then the second.
Formula chain(const Formula& first, const Formula& second);

Grid transformed(const Transform& transform, Grid x, const Places& places = {});
Grid biased(const Bias& bias, Grid scores, const Places& queries, const Places& keys);
Grid biased(const PairTerm& bias, Grid scores, const Places& queries, const Places& keys);

/// The inputs of attention. The fields mean what those of AttentionOptions do.
struct Problem {
  Grid q = {};
  Grid k = {};
  Grid v = {};
  bool causal = false;
  std::optional<Index> window = {};
  std::optional<double> scale = {};
  std::optional<double> softcap = {};
  std::optional<Index> query_offset = {};
  std::optional<Places> query_positions = {};
  std::optional<Places> key_positions = {};
  bool keys_encoded = false;
  Grid mask = {};
  Grid bias = {};
  std::optional<Index> chunk = {};
  Grid key_ranges = {};   // [batch, 1, queries, 2]
  Grid sink_logits = {};  // [1, 1, 1, heads]
  Index evicted = 0;      // tokens before key 0, which chunks count too
};

/// Random q, k and v.
Problem problem(Shape queries, Index kv_heads, Index keys, std::uint64_t seed = 1);

/// The log-sum-exp is [batch, heads, queries, 1].
struct Answer {
  Grid out;
  Grid log_sum_exp;
};

struct Solution {
  Answer exact;
  /// How far rounding may move each row of `exact`.
  Answer tolerance;
};

/// `epsilon` is that of the arithmetic under test. `key_error` is a further relative error in each encoded key, as
/// from storing it in 16 bits.
Solution attention(const Formula& formula, const Problem& problem, double epsilon, double key_error = 0);

/// The attention weights, as the output: they are what attention gives with the identity for v.
Solution weights(const Formula& formula, Problem problem, double epsilon, double key_error = 0);

}  // namespace posenc::test::oracle
