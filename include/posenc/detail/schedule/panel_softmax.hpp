// One step of the online softmax, as in softmax.hpp, for a panel whose queries run along the lanes.
//
// Under an encoding's bias, a panel leaves out keys that are each proved to weigh less than 2^-24 / keys (2^-53 in
// double) of every query's sum so far: all that is left out is then below the rounding of that sum. The proof is
// Cauchy-Schwarz, score <= |q| x the longest key + the largest bias, and keys whose values are larger than the least
// seen so far must weigh less in proportion.
#pragma once

#include "key_packer.hpp"
#include "panel_bias.hpp"
#include "tile_terms.hpp"

namespace posenc::detail {

/// One worker's.
template <class Scalar>
class PanelSoftmax {
  using Panel = QueryPanel<Scalar>;
  using Tile = KeyTile<Scalar>;

 public:
  POSENC_NOINLINE PanelSoftmax(const AttentionCall<Scalar>& problem, const BiasTable<Scalar>& biases, Scratch& scratch)
      : p_(problem),
        has_bias_(biases.active()),
        negligible_(static_cast<Scalar>(std::log(std::numeric_limits<Scalar>::epsilon() / 2 /
                                                 static_cast<double>(max_of<Index>(problem.keys, 1))))),
        bias_(problem, biases, scratch),
        scores_(scratch.take<Scalar>(panel_keys * widest_panel())),
        transposed_(
            scratch.take<Scalar>(min_of(panel_keys, align_up(problem.keys, most_panel_columns)) * problem.head_dim)) {}

  /// The tile holds rows of Scalars. The first product keeps up with its ReadAhead, and the second with `later`.
  POSENC_NOINLINE void run(std::span<Panel> panels, Index batch, Tile& tile, ReadAhead& later) {
    for (Panel& panel : panels) {
      const Span keys = bias_.trimmed(panel, batch, tile.keys.within(panel.any));
      if (!keys.empty() && score(panel, batch, tile, keys)) add_values(panel, tile, keys, later);
    }
  }

  /// Packs the tile's keys, so that a Scorer gives rows the same bits as panels get.
  POSENC_NOINLINE Tile& for_rows(Tile& tile) const {
    const KeyPacker<Scalar> packer(p_);
    tile.unpacked = tile.rows(tile.k, tile.keys);
    packer.write_transposed(tile.unpacked, 0, transposed_);
    tile.k = packer.transposed(transposed_, 0, p_.head_dim);
    return tile;
  }

 private:
  using Columns = std::array<Scalar, most_panel_columns>;

  Index widest_panel() const { return min_of(kernels_.most_queries, align_up(p_.group() * p_.queries, pack_)); }
  const auto& products(const Panel& panel) const { return kernels_.products[to_size(panel.packs - 1)]; }

  /// The pack from a column on.
  Matrix<Scalar> scores(const Panel& panel, Span keys, Index column = 0) const {
    return {scores_ + column, keys.size(), pack_, panel.stride};
  }

  /// False if the keys cannot matter.
  bool score(const Panel& panel, Index batch, Tile& tile, Span keys) {
    const auto softcap = static_cast<Scalar>(p_.options.softcap.value_or(0));
    if (has_bias_) {
      std::array<Scalar, query_packs> largest;
      bias_.find(panel, batch, keys, largest.data());
      const auto bound = [&](Index r) {
        const Scalar product = panel.norms[r] * tile.bounds.key_norm;
        return (softcap > 0 ? min_of(product, softcap) : product) + largest[to_size(r / pack_)];
      };
      if (is_negligible(panel, tile, bound)) return false;
    }
    multiply_keys(panel, tile, keys);
    const std::span<const RunningRow<Scalar>> rows(panel.rows, to_size(panel.count));
    if (p_.hooks.tile_products) {
      TileTerms<Scalar>(p_, batch).add_products(rows, keys, {scores_, 1, panel.stride}, panel.q_rows,
                                                tile.rows(tile.k, keys));
    }
    for (Index i = 0; softcap > 0 && i < panel.count; i += pack_) kernels_.softcap(scores(panel, keys, i), softcap);
    if (has_bias_) bias_.add_found(panel, scores(panel, keys));
    if (p_.hooks.tile_bias) TileTerms<Scalar>(p_, batch).add_bias(rows, keys, {scores_, 1, panel.stride});
    if (p_.visible.has_masks()) bias_.add_given(panel, batch, keys, scores(panel, keys));
    const bool is_ragged = keys.within(panel.all).size() < keys.size();
    if (is_ragged) hide_outside_ranges(panel, keys);
    if (softcap > 0 || has_bias_ || has_tiles_ || p_.visible.has_masks() || is_ragged) {  // the maxima are out of date
      for (Index i = 0; i < panel.count; i += pack_) kernels_.maxima(scores(panel, keys, i), maxima_.data() + i);
    }
    return !is_negligible(panel, tile, [this](Index r) { return maxima_[to_size(r)]; });
  }

  void multiply_keys(const Panel& panel, Tile& tile, Span keys) {
    Matrix<const Scalar> k = tile.rows(tile.k, keys);
    const Index pairs = p_.head_dim / 2;
    if (tile.pairs != nullptr) k = {tile.pairs + (keys.first - tile.keys.first) * pairs, k.rows, pairs, pairs};
    const auto score = tile.pairs != nullptr ? products(panel).score_pairs : products(panel).score;
    score(k, panel.q, static_cast<Scalar>(p_.scale), scores_, maxima_.data(), tile.ahead);
  }

  void add_values(Panel& panel, const Tile& tile, Span keys, ReadAhead& ahead) {
    if (panel.tiles == Panel::most_tiles) panel.flush();
    alignas(alignment) Columns beta;
    for (Index i = 0; i < panel.count; i += pack_)
      kernels_.exponentiate(scores(panel, keys, i), maxima_.data() + i, panel.max + i, panel.sum + i, beta.data() + i);
    products(panel).add_values(tile.rows(tile.v, keys), scores_, panel.tiles > 0 ? beta.data() : nullptr, panel.out,
                               ahead);
    ++panel.tiles;
    panel.log_least_value =
        min_of(panel.log_least_value, tile.bounds.known ? tile.bounds.log_least_value : hidden<Scalar> / 2);
  }

  void hide_outside_ranges(const Panel& panel, Span keys) const {
    for (Index i = 0; i < panel.count; i += pack_) {
      Columns first{}, last{};
      Span all{0, keys.size()};
      for (Index r = 0; r < min_of(pack_, panel.count - i); ++r) {
        const Span own = panel.rows[i + r].range.shifted(-keys.first).within({0, keys.size()});
        first[to_size(r)] = static_cast<Scalar>(own.first), last[to_size(r)] = static_cast<Scalar>(own.last);
        all = all.within(own);
      }
      if (all.empty()) all = {};
      kernels_.hide(scores(panel, keys, i), {0, all.first}, first.data(), last.data());
      kernels_.hide(scores(panel, keys, i), {all.last, keys.size()}, first.data(), last.data());
    }
  }

  /// Whether no score of any query r up to bound(r) can matter. The options' bias and a tile's terms are not
  /// bounded, and a NaN in any bias must be seen.
  template <class Bound>
  bool is_negligible(const Panel& panel, const Tile& tile, const Bound& bound) const {
    if (!tile.bounds.known || has_tiles_ || p_.visible.bias.data() != nullptr) return false;
    const Scalar allowed = negligible_ - max_of<Scalar>(tile.bounds.log_most_value - panel.log_least_value, 0);
    for (Index r = 0; r < panel.count; ++r) {
      if (!is_finite(panel.norms[r])) return false;
      const Scalar excess = bound(r) - panel.max[r] - allowed;
      if (!(excess < 0 || (panel.sum[r] > 1 && excess < std::log(panel.sum[r])))) return false;
    }
    return !bias_.found_nan(panel);
  }

  const AttentionCall<Scalar>& p_;
  const ColumnKernels<Scalar>& kernels_ = kernels<ColumnKernels<Scalar>>();
  Index pack_ = kernels<TileKernels<Scalar>>().pack;
  bool has_bias_, has_tiles_ = p_.hooks.has_tiles();
  Scalar negligible_;  // the logarithm of the relative weight below which a key may be left out
  PanelBias<Scalar> bias_;
  Scalar *scores_, *transposed_;
  alignas(alignment) Columns maxima_;
};

}  // namespace posenc::detail
