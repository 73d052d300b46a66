// The products of a tile's queries or keys with the rows of a table, chosen by distance, and their gradient.
//
// Call the side that meets the table "own". A block of the tile goes through three steps, and gradients go back:
//
//   products   [a few own tokens, the table's rows that they need]    one matrix product
//   terms      [own tokens, the positions of the other side]          picked from those by distance
//   scores     [own tokens, other tokens]                             each takes the term of its position
//
// In a grid many tokens share a position on one axis, and far from the diagonal a clipped table has one row for all, so
// there the terms are few. A block whose positions or rows lie far apart is halved until it fits. That changes no bit
// of a score, which is one dot product whatever its block.
#pragma once

#include "../base/callback.hpp"
#include "gathered.hpp"

namespace posenc::detail {

template <class Scalar>
struct RelativeTerm {
  const TileData<Scalar>& tile;
  const View<const Scalar, 2>& table;
  Callback<Index(Index)> row_of;
  bool of_keys;
  Index axis;
  Scalar factor;
};

template <class Scalar>
class RelativeProducts {
 public:
  /// With `gradients`, it runs backward.
  RelativeProducts(const RelativeTerm<Scalar>& term, const TileGradients<Scalar>* gradients)
      : t_(term),
        d_(gradients),
        x_(term.of_keys ? term.tile.k : term.tile.q),
        channel_(term.table.extent(1) > x_.extent(1) ? term.tile.queries.head(0) * x_.extent(1) : 0) {}

  void run() {
    const TileData<Scalar>& tile = t_.tile;
    const Span own{0, x_.extent(0)}, others{0, t_.of_keys ? tile.query_count : tile.key_count};
    read(t_.of_keys ? tile.keys : tile.queries, own, own_);
    read(t_.of_keys ? tile.queries : tile.keys, others, others_);
    run(own, others);
  }

 private:
  using Line = std::array<Index, most_tile_keys>;
  using Terms = GatherTable<Scalar, 4096>;
  static constexpr Index most_rows = 2 * most_tile_keys;  // of the table, and distances, in a block

  static Span span_of(const Index* values, Span some) {
    Span all{values[some.first], values[some.first] + 1};
    for (Index i = some.first; i < some.last; ++i)
      all = {min_of(all.first, values[i]), max_of(all.last, values[i] + 1)};
    return all;
  }

  void read(const Tokens& tokens, Span some, Line& to) const {
    for (Index i = 0; i < some.last; ++i) to[to_size(i)] = static_cast<Index>(tokens.position(i, t_.axis));
  }

  void run(Span own, Span others) {  // NOLINT(misc-no-recursion): at most 16 deep
    own_positions_ = span_of(own_.data(), own), other_positions_ = span_of(others_.data(), others);
    if (find_rows(own, others)) return d_ != nullptr ? backward(own, others) : forward(own, others);
    const bool cuts_own = own_positions_.size() > other_positions_.size();
    const Span whole = cuts_own ? own : others;
    for (Index half = 0; half < 2; ++half) {
      const Span part = whole.piece(half, divide_up(whole.size(), 2));
      run(cuts_own ? part : own, cuts_own ? others : part);
    }
  }

  /// Gives each distance its row, and each token its place among the terms. False if the block does not fit.
  bool find_rows(Span own, Span others) {
    const Index distances = own_positions_.size() + other_positions_.size() - 1;
    if (distances > min_of(most_rows, 4 * (own.size() + others.size()))) return false;
    const Index least = other_positions_.first - (own_positions_.last - 1);
    for (Index i = 0; i < distances; ++i) rows_[to_size(i)] = t_.row_of(t_.of_keys ? -(least + i) : least + i);
    const Index rows = span_of(rows_.data(), {0, distances}).size();
    width_ = rows == 1 ? 1 : other_positions_.size();
    if (rows > min_of(most_rows, 4 * distances) || width_ * own.size() > Terms::capacity) return false;

    const bool own_along_memory = d_ == nullptr && (t_.tile.key_step == 1) == t_.of_keys;  // as in the scores
    own_step_ = own_along_memory ? 1 : width_, other_step_ = own_along_memory ? own.size() : 1;
    for (Index i = 0; i < own.size(); ++i) own_offsets_[to_size(i)] = i * own_step_;
    for (Index i = 0; i < others.size(); ++i) {
      other_offsets_[to_size(i)] =
          width_ == 1 ? 0 : (others_[to_size(others.first + i)] - other_positions_.first) * other_step_;
    }
    return true;
  }

  /// The rows of the table for one own token's terms.
  const Index* rows_of(Index token) const { return rows_.data() + (own_positions_.last - 1 - own_[to_size(token)]); }

  /// From the first row that some own tokens need to the last.
  Span rows_of(Span some) const {
    const Span positions = span_of(own_.data(), some);
    return span_of(rows_.data(), Span{0, positions.size() + width_ - 1}.shifted(own_positions_.last - positions.last));
  }

  MatrixB table_rows(Span rows) const {
    return {&t_.table(rows.first, channel_), rows.size(), x_.extent(1), t_.table.stride(0)};
  }

  void forward(Span own, Span others) {
    Scalar* const terms = terms_.start(width_ * own.size());
    const Index width = width_, step = other_step_;  // copies, which no store can change
    const Scalar factor = t_.factor;
    for (Span some = own.piece(0, panel_rows); !some.empty(); some = Span{some.last, own.last}.piece(0, panel_rows)) {
      const Span rows = rows_of(some);
      kernels_.dot({some.size(), &x_(some.first, 0), x_.stride(0), products_.data(), most_rows}, table_rows(rows));
      for (Index token = some.first; token < some.last; ++token) {
        const Scalar* const products = products_.data() + (token - some.first) * most_rows;
        const Index* const row = rows_of(token);
        Scalar* const to = terms + (token - own.first) * own_step_;
        for (Index i = 0; i < width; ++i) to[i * step] = factor * products[row[i] - rows.first];
      }
    }
    if (t_.of_keys) return terms_.add_to(t_.tile, others, own, other_offsets_.data(), own_offsets_.data());
    terms_.add_to(t_.tile, own, others, own_offsets_.data(), other_offsets_.data());
  }

  void backward(Span own, Span others) {
    const View<Scalar, 2>&d_x = t_.of_keys ? d_->k : d_->q, &d_table = d_->weights;
    const Scalar* const add = accumulate<Scalar>.data();
    for (Span some = own.piece(0, panel_rows); !some.empty(); some = Span{some.last, own.last}.piece(0, panel_rows)) {
      const Span rows = rows_of(some);
      gather_gradient(some, others, rows);
      if (is_given(d_x)) {
        kernels_.multiply({some.size(), products_.data(), most_rows, &d_x(some.first, 0), d_x.stride(0), add},
                          table_rows(rows));
      }
      for (Index first = 0; is_given(d_table) && first < rows.size(); first += panel_rows) {
        const Index count = min_of(panel_rows, rows.size() - first);
        std::array<Scalar, panel_rows * panel_rows> turned;
        for (Index r = 0; r < count; ++r) {
          for (Index i = 0; i < some.size(); ++i)
            turned[to_size(r * panel_rows + i)] = products_[to_size(i * most_rows + first + r)];
        }
        kernels_.multiply(
            {count, turned.data(), panel_rows, &d_table(rows.first + first, channel_), d_table.stride(0), add},
            {&x_(some.first, 0), some.size(), x_.extent(1), x_.stride(0)});
      }
    }
  }

  /// That of the products of some own tokens.
  void gather_gradient(Span some, Span others, Span rows) {
    for (Index token = some.first; token < some.last; ++token) {
      Scalar* const to = products_.data() + (token - some.first) * most_rows;
      const Index* const row = rows_of(token);
      std::fill_n(to, rows.size(), Scalar{0});
      for (Index other = others.first; other < others.last; ++other) {
        const Scalar d_score = t_.of_keys ? d_->scores(other, token) : d_->scores(token, other);
        to[row[other_offsets_[to_size(other - others.first)]] - rows.first] += t_.factor * d_score;
      }
    }
  }

  const RelativeTerm<Scalar>& t_;
  const TileGradients<Scalar>* d_;
  const View<const Scalar, 2>& x_;  // the own tokens' vectors
  Index channel_;                   // the head's first, in the table
  const ProductKernels<Scalar>& kernels_ = kernels<ProductKernels<Scalar>>();
  Line own_, others_;  // positions

  // Of the current block.
  Span own_positions_, other_positions_;
  std::array<Index, most_rows> rows_;  // by the other's position - the own token's, from the least
  Index width_ = 0;                    // the terms of one own token
  Index own_step_ = 0, other_step_ = 0;
  Line own_offsets_, other_offsets_;
  std::array<Scalar, panel_rows * most_rows> products_;
  Terms terms_;
};

template <class Scalar>
void run_relative_products(const RelativeTerm<Scalar>& term, const TileGradients<Scalar>* gradients) {
  RelativeProducts<Scalar>(term, gradients).run();
}

POSENC_COMPILED_FUNCTION(run_relative_products);

}  // namespace posenc::detail
