// One step of the online softmax (Milakov and Gimelshein 2018; Dao et al. 2022): a strip of rows meets a tile of keys.
//
// A row is one query of one head. It keeps the largest score so far, m, the sum of e^(score - m), and the values summed
// with those weights. When m rises, both sums shrink by e^(old m - new m).
//
// Values are summed in Scalar until these recent ones outweigh the next tile's by 8 to 1. They are then settled in
// double, so all the additions between tiles cost 9 roundings at most, however many keys there are.
//
// A row leaves out keys that are each proved to weigh less than 2^-24 / keys (2^-53 in double) of its sum so far: all
// that is left out is then below the rounding of that sum. The proof is Cauchy-Schwarz, score <= |q| x the longest key
// + the largest bias, and keys whose values are larger than the least seen so far must weigh less in proportion.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "../core/rows.hpp"
#include "../core/sums.hpp"
#include "bias_table.hpp"
#include "key_tiles.hpp"
#include "problem.hpp"
#include "scorer.hpp"

namespace posenc::detail {
inline namespace POSENC_ISA {

template <class Scalar>
struct Row : Query {
  Scalar norm;  // bounds |scale x q|; negative if that is not finite
  Scalar max = hidden<Scalar> * (1 - std::numeric_limits<Scalar>::epsilon());  // above hidden, which so weighs nothing
  Scalar log_sum = max;                                                // at most the logarithm of the sum of e^score
  Scalar log_least_value = std::numeric_limits<Scalar>::max_exponent;  // among the tiles seen
  double sum = 0;
  double recent_sum = 0;  // the part of it whose values are not settled
  bool has_totals = false;
  double shrink = 1;  // by which the totals have yet to be multiplied
  double unit = 1;    // likewise the recent values
};

/// The weighted sums of some rows' values.
template <class Scalar>
struct ValueSums {
  Scalar* recent;
  double* totals;
  Index stride;

  ValueSums from(Index r) const { return {recent + r * stride, totals + r * stride, stride}; }

  /// Of the first row.
  void settle_row(Row<Scalar>& row, double gain = 1) const {
    if (!row.has_totals) std::fill_n(totals, stride, 0.0);
    settle(recent, stride, totals, row.shrink, row.unit * gain);
    row.recent_sum = 0;
    row.has_totals = true;
    row.shrink = 1;
  }
};

template <class Scalar>
class SoftmaxStep {
  using P = Pack<Scalar>;
  using Tile = KeyTile<Scalar>;
  using Sight = typename Scorer<Scalar>::Sight;
  static constexpr Index most_keys = most_tile_keys;

 public:
  /// `wary` keeps NaN and infinity in hidden values out of the result, as 0 x NaN is NaN, and keeps sums of huge values
  /// from overflowing. It costs speed.
  SoftmaxStep(const Problem& problem, const BiasTable<Scalar>& biases, Index batch, bool wary)
      : p_(problem),
        biases_(biases),
        scorer_(problem, biases, batch, wary),
        wary_(wary),
        biased_(is_given(problem.bias)),
        negligible_(static_cast<Scalar>(std::log(std::numeric_limits<Scalar>::epsilon() / 2 /
                                                 static_cast<double>(max_of<Index>(problem.keys, 1))))) {}

  /// Rows have `head_dim` Scalars in `q`.
  void run(Tile tile, Index count, Row<Scalar>* rows, const Scalar* q, const ValueSums<Scalar>& out) {
    scorer_.move_to(tile.keys);
    for (Index first = 0; first < count; first += strip_rows) {
      run_strip(tile, min_of(strip_rows, count - first), rows + first, q + first * p_.head_dim, out.from(first));
    }
  }

 private:
  void run_strip(Tile& tile, Index count, Row<Scalar>* rows, const Scalar* q, const ValueSums<Scalar>& out) {
    std::array<Sight, strip_rows> sights;
    std::array<Scalar, strip_rows> peaks;
    Span columns;
    for (Index r = 0; r < count; ++r) {
      sights[to_size(r)] = look(tile, rows[r], bias_room_.data() + r * most_keys);
      columns = columns.joined(sights[to_size(r)].columns);
    }
    if (columns.empty()) return;

    tile.score({count, q, p_.head_dim, scores(0), most_keys}, columns);
    const Span packs = packs_over<Scalar>(columns);
    bool matters = false;
    for (Index r = 0; r < count; ++r) {
      const Sight& sight = sights[to_size(r)];
      peaks[to_size(r)] = scorer_.finish(rows[r], sight, packs, scores(r));
      matters = matters || !(sight.columns.empty() || is_negligible(tile, rows[r], peaks[to_size(r)]));
    }
    if (!matters) return;

    if (wary_) {
      for (Index r = 0; r < count; ++r) add_warily(tile, rows[r], peaks[to_size(r)], columns, scores(r), out.from(r));
      return;
    }
    const bool steps_round = p_.has_masks() && !tile.is_packed();  // packing has cleared what no query sees
    if (steps_round) note_hidden(count, scores(0), packs);
    std::array<Scalar, strip_rows> keep;
    for (Index r = 0; r < count; ++r) {
      keep[to_size(r)] = weigh(tile, rows[r], peaks[to_size(r)], packs, scores(r), out.from(r));
    }
    const Strip<Scalar> weights{count, scores(0), most_keys, out.recent, out.stride, keep.data()};
    if (steps_round) {
      add_visible_only(tile, weights, columns);
    } else {
      tile.add_values(weights, columns);
    }
  }

  void add_warily(Tile& tile, Row<Scalar>& row, Scalar peak, Span columns, Scalar* scores,
                  const ValueSums<Scalar>& out) {
    constexpr Scalar headroom = 16 * most_keys;  // above any recent_sum, and a power of two, which changes no digit
    row.unit = headroom;
    const Span packs = packs_over<Scalar>(columns);
    note_hidden(1, scores, packs);
    const Scalar keep = weigh(tile, row, peak, packs, scores, out);
    scale_row(1 / headroom, packs.size(), scores + packs.first);
    add_visible_only(tile, {1, scores, 0, out.recent, 0, &keep}, columns);
  }

  Scalar* scores(Index r) { return scores_.data() + r * most_keys; }

  /// What the row sees of the tile, less the keys at either end that its bias makes negligible.
  POSENC_INLINE Sight look(const Tile& tile, const Row<Scalar>& row, Scalar* room) const {
    const Sight sight = scorer_.look(row, room);
    if (sight.bias == nullptr) return sight;

    Span columns = sight.columns;
    const Scalar* bias = sight.bias;
    Scalar product = row.norm * tile.bounds.key_norm;
    if (p_.options.softcap) product = min_of(product, static_cast<Scalar>(*p_.options.softcap));
    const auto cannot_matter = [&](const Scalar* some, Index count) {  // its first test is a cheap way to say no
      return is_negligible(tile, row, product + some[0]) &&
             is_negligible(tile, row, product + largest_in_row(some, count));
    };
    const auto piece = [&] { return min_of<Index>(64, columns.size()); };
    while (!columns.empty() && cannot_matter(bias + columns.size() - piece(), piece())) columns.last -= piece();
    while (!columns.empty() && cannot_matter(bias, piece())) {
      bias += piece();
      columns.first += piece();
    }
    return {columns, bias};
  }

  /// Whether no score up to `bound` can matter. The user's bias is not bounded, and may hold a NaN that must be seen.
  POSENC_INLINE bool is_negligible(const Tile& tile, const Row<Scalar>& row, Scalar bound) const {
    if (!tile.bounds.known || row.norm < 0 || biased_) return false;
    return bound - row.log_sum + max_of<Scalar>(tile.bounds.log_most_value - row.log_least_value, 0) < negligible_;
  }

  /// Turns scores into weights, and returns the factor by which the row's recent values must shrink.
  POSENC_INLINE Scalar weigh(const Tile& tile, Row<Scalar>& row, Scalar peak, Span packs, Scalar* scores,
                             const ValueSums<Scalar>& out) const {
    constexpr Scalar faintest = P::least_power * std::numbers::ln2_v<Scalar>;
    double keep = 1;  // as a Scalar it would round the same way at every tile of a slow rise
    if (peak > row.max) {
      keep = row.max - peak < faintest ? 0 : std::exp(static_cast<double>(row.max) - peak);
      row.max = peak;
    }
    const P max = P::all(row.max);
    P sum = P::all(0);
    for_each_exponential<Scalar>(
        packs, [=](Index i) { return P::load(scores + i) - max; },
        [&](Index i, P weight) {
          weight.store(scores + i);
          sum = sum + weight;
        });
    const double weight = sum.sum();
    if (weight > 0 && row.recent_sum * keep > 8 * weight) out.settle_row(row);
    row.shrink *= keep;
    row.recent_sum = row.recent_sum * keep + weight;
    row.sum = row.sum * keep + weight;
    // Without a bias there is little to leave out, and the sum is at least its largest term.
    row.log_sum = row.max + (biases_.active() && row.sum > 1 ? std::log(static_cast<Scalar>(row.sum)) : 0);
    row.log_least_value =
        min_of(row.log_least_value, tile.bounds.known ? tile.bounds.log_least_value : hidden<Scalar> / 2);
    return static_cast<Scalar>(keep);
  }

  /// Weights do not show what was hidden, so each key's best score goes to the room for biases, which are spent.
  void note_hidden(Index count, const Scalar* scores, Span packs) {
    for (Index i = packs.first; i < packs.last; i += P::size) {
      P best = P::load(scores + i);
      for (Index r = 1; r < count; ++r) best = larger(best, P::load(scores + r * most_keys + i));
      best.store(bias_room_.data() + i);
    }
  }

  /// Adds the values of the runs of keys that note_hidden has left.
  void add_visible_only(Tile& tile, Strip<Scalar> strip, Span columns) const {
    for (Span run{columns.first, columns.first}; run.first < columns.last; run.first = ++run.last) {
      while (run.last < columns.last && !is_lowest_or_less(bias_room_[to_size(run.last)])) ++run.last;
      if (run.empty() && run.first > columns.first) continue;  // the first, even if empty, shrinks the sums
      tile.add_values(strip, run);
      strip.keep = keep_all<Scalar>.data();
    }
  }

  const Problem& p_;
  const BiasTable<Scalar>& biases_;
  Scorer<Scalar> scorer_;
  bool wary_, biased_;
  Scalar negligible_;  // the logarithm of the relative weight below which a key may be left out
  alignas(alignment) std::array<Scalar, strip_rows * most_keys> scores_, bias_room_;
};

}  // namespace POSENC_ISA
}  // namespace posenc::detail
