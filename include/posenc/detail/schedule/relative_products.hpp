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
// of a score, which is one dot product whatever its block. All this takes about 80 KB of the stack.
#pragma once

#include "../base/callback.hpp"
#include "gathered.hpp"

namespace posenc::detail {

template <class Scalar>
struct RelativeTerm {
  const TileData<Scalar>& tile;
  const View<const Scalar, 2>& table;
  Callback<void(Index first, Index step, Index count, Index* rows)> rows_of;  // of some distances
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
        channel_(term.table.extent(1) > x_.extent(1) ? term.tile.queries.head(0) * x_.extent(1) : 0),
        turns_table_(gradients == nullptr && !term.tile.has_few_queries && x_.extent(1) <= widest_turned) {}

  void run() {
    const TileData<Scalar>& tile = t_.tile;
    const Span own{0, x_.extent(0)}, others{0, t_.of_keys ? tile.query_count : tile.key_count};
    read(t_.of_keys ? tile.keys : tile.queries, own.last, own_);
    read(t_.of_keys ? tile.queries : tile.keys, others.last, others_);
    run(own, others);
  }

 private:
  using Line = std::array<Index, most_tile_keys>;
  using Terms = GatherTable<Scalar, 4096>;
  using Turned = GatherTable<Scalar, (36 << 10) / Index{sizeof(Scalar)}>;
  static constexpr Index most_rows = most_tile_keys + most_panel_columns;  // of the table, and distances, in a block
  static constexpr Index products_stride = most_rows + most_panel_columns;
  static constexpr Index widest_turned = 96;  // with wider heads, `dot` is as quick

  static Span span_of(const Index* values, Span some) {
    Index least = values[some.first], most = least;
    for (Index i = some.first; i < some.last; ++i) least = min_of(least, values[i]), most = max_of(most, values[i]);
    return {least, most + 1};
  }

  void read(const Tokens& given, Index count, Line& to) const {
    const Tokens tokens = given;  // copies, which no store can change
    const Index axis = t_.axis;
    for (Index i = 0; i < count; ++i) to[to_size(i)] = static_cast<Index>(tokens.position(i, axis));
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

  /// Gives each distance its row. False if the block does not fit.
  bool find_rows(Span own, Span others) {
    const Index distances = own_positions_.size() + other_positions_.size() - 1;
    if (distances > min_of(most_rows, 4 * (own.size() + others.size()))) return false;
    const Index least = other_positions_.first - (own_positions_.last - 1), sign = t_.of_keys ? -1 : 1;
    t_.rows_of(sign * least, sign, distances, rows_.data());
    const Span all = span_of(rows_.data(), {0, distances});
    row_count_ = all.size(), width_ = row_count_ == 1 ? 1 : other_positions_.size();
    if (row_count_ > min_of(most_rows, 4 * distances) || width_ * own.size() > Terms::capacity) return false;
    if (turns_table_ && turned_stride() * x_.extent(1) > Turned::capacity) return false;

    const Index step = rows_[0] > rows_[to_size(distances - 1)] ? -1 : 1, first = step > 0 ? all.first : all.last - 1;
    Index bends = 0;
    for (Index i = 0; i < distances; ++i) bends |= (rows_[to_size(i)] = (rows_[to_size(i)] - first) * step) - i;
    first_row_ = first, row_step_ = step, is_straight_ = bends == 0;
    return true;
  }

  /// Of the block's rows of the table, or of its gradient.
  template <class T>
  Matrix<T> part_of(const View<T, 2>& table, Span rows) const {
    return {&table(first_row_ + rows.first * row_step_, channel_), rows.size(), x_.extent(1),
            row_step_ * table.stride(0)};
  }

  /// The rows for one own token's terms.
  const Index* rows_of(Index token) const { return rows_.data() + (own_positions_.last - 1 - own_[to_size(token)]); }

  /// From the first row that some own tokens need to the last.
  Span rows_of(Span some) const {
    const Span positions = span_of(own_.data(), some);
    const Span distances = Span{0, positions.size() + width_ - 1}.shifted(own_positions_.last - positions.last);
    return is_straight_ ? distances : span_of(rows_.data(), distances);
  }

  /// Which of an own token's terms belongs to another token.
  Index term_of(Index other) const { return width_ == 1 ? 0 : others_[to_size(other)] - other_positions_.first; }

  /// A product may end up to a pack after the last row. An odd number of lines spreads a column over the cache.
  Index turned_stride() const {
    constexpr Index line = alignment / Index{sizeof(Scalar)};
    return (divide_up(row_count_ + line - 1, line) | 1) * line;
  }

  /// [head_dim, the block's rows], with the factor.
  const Scalar* turn_table() {
    const Index stride = turned_stride();
    Scalar* const turned = turned_.start(stride * x_.extent(1));
    for (Index i = 0; i < x_.extent(1); ++i)
      std::fill_n(turned + i * stride + row_count_, stride - row_count_, Scalar{0});
    kernels<ColumnKernels<Scalar>>().to_columns(part_of(t_.table, {0, row_count_}), t_.factor, turned, stride);
    return turned;
  }

  void find_products(Span some, Span rows, const Scalar* turned) {
    const RowPanel<Scalar> panel{some.size(), &x_(some.first, 0), x_.stride(0), products_.data(), products_stride};
    if (turned != nullptr) {
      return kernels_.multiply(
          panel, {turned + rows.first, x_.extent(1), align_up(rows.size(), tiles_.pack), turned_stride()});
    }
    const Matrix<const Scalar> table = part_of(t_.table, rows);
    kernels_.dot(panel, {table.data, table.rows, table.columns, table.stride});
    kernels<RowKernels<Scalar>>().scale({products_.data(), some.size(), rows.size(), products_stride}, t_.factor);
  }

  void forward(Span own, Span others) {
    const Index width = width_;  // a copy, which no store can change
    const Scalar* const turned = turns_table_ ? turn_table() : nullptr;
    Scalar* const terms = terms_.start(own.size() * width);
    for (Index group = 0; group < divide_up(own.size(), panel_rows); ++group) {
      const Span some = own.piece(group, panel_rows), rows = rows_of(some);
      find_products(some, rows, turned);
      for (Index token = some.first; token < some.last; ++token) {
        const Scalar* const products = products_.data() + (token - some.first) * products_stride;
        const Index* const row = rows_of(token);
        Scalar* const to = terms + (token - own.first) * width;
        if (is_straight_) std::copy_n(products + (*row - rows.first), width, to);
        POSENC_UNROLL_BY(4)
        for (Index i = is_straight_ ? width : 0; i < width; ++i) to[i] = products[row[i] - rows.first];
      }
    }
    add_terms({terms, own.size(), width, width}, own, others);
  }

  /// Where own tokens lie along the scores' memory, their terms are first turned to lie so too.
  void add_terms(const Matrix<const Scalar>& terms, Span own, Span others) {
    const bool turns = (t_.tile.key_step == 1) == t_.of_keys && terms.columns > 1;
    Line of_own, of_others;
    for (Index i = 0; i < own.size(); ++i) of_own[to_size(i)] = i * (turns ? 1 : terms.columns);
    for (Index i = 0; i < others.size(); ++i)
      of_others[to_size(i)] = term_of(others.first + i) * (turns ? terms.rows : 1);
    const auto add = [&](const auto& table) {
      if (t_.of_keys) return table.add_to(t_.tile, others, own, of_others.data(), of_own.data());
      table.add_to(t_.tile, own, others, of_own.data(), of_others.data());
    };
    if (!turns) return add(terms_);
    static_assert(Turned::capacity >= Terms::capacity);
    tiles_.transpose(terms, turned_.start(terms.rows * terms.columns), terms.rows);
    add(turned_);
  }

  void backward(Span own, Span others) {
    const View<Scalar, 2>&d_x = t_.of_keys ? d_->k : d_->q, &d_table = d_->weights;
    const Scalar* const add = accumulate<Scalar>.data();
    for (Index group = 0; group < divide_up(own.size(), panel_rows); ++group) {
      const Span some = own.piece(group, panel_rows), rows = rows_of(some);
      find_gradient_of_products(some, others, rows);
      if (is_given(d_x)) {
        const Matrix<const Scalar> table = part_of(t_.table, rows);
        kernels_.multiply({some.size(), products_.data(), products_stride, &d_x(some.first, 0), d_x.stride(0), add},
                          {table.data, table.rows, table.columns, table.stride});
      }
      for (Index piece = 0; is_given(d_table) && piece < divide_up(rows.size(), panel_rows); ++piece) {
        const Matrix<Scalar> to = part_of(d_table, rows.piece(piece, panel_rows));
        std::array<Scalar, panel_rows * panel_rows> turned;
        tiles_.transpose({products_.data() + piece * panel_rows, some.size(), to.rows, products_stride}, turned.data(),
                         panel_rows);
        kernels_.multiply({to.rows, turned.data(), panel_rows, to.data, to.stride, add},
                          {&x_(some.first, 0), some.size(), x_.extent(1), x_.stride(0)});
      }
    }
  }

  void find_gradient_of_products(Span some, Span others, Span rows) {
    for (Index token = some.first; token < some.last; ++token) {
      Scalar* const to = products_.data() + (token - some.first) * products_stride;
      const Index* const row = rows_of(token);
      std::fill_n(to, rows.size(), Scalar{0});
      for (Index other = others.first; other < others.last; ++other) {
        const Scalar d_score = t_.of_keys ? d_->scores(other, token) : d_->scores(token, other);
        to[row[term_of(other)] - rows.first] += t_.factor * d_score;
      }
    }
  }

  const RelativeTerm<Scalar>& t_;
  const TileGradients<Scalar>* d_;
  const View<const Scalar, 2>& x_;  // the own tokens' vectors
  Index channel_;                   // the head's first, in the table
  bool turns_table_;                // for a product that needs no sums across lanes
  const ProductKernels<Scalar>& kernels_ = kernels<ProductKernels<Scalar>>();
  const TileKernels<Scalar>& tiles_ = kernels<TileKernels<Scalar>>();
  Line own_, others_;  // positions

  // Of the current block. Its rows count from `first_row_` of the table, up or down as the distances go.
  Span own_positions_, other_positions_;
  Index first_row_ = 0, row_step_ = 1, row_count_ = 0;
  std::array<Index, most_rows> rows_;  // by the other's position - the own token's, from the least
  bool is_straight_ = false;           // those are 0, 1, 2...
  Index width_ = 0;                    // the terms of one own token
  alignas(alignment) std::array<Scalar, panel_rows * products_stride> products_;
  Terms terms_;
  Turned turned_;
};

template <class Scalar>
void run_relative_products(const RelativeTerm<Scalar>& term, const TileGradients<Scalar>* gradients) {
  RelativeProducts<Scalar>(term, gradients).run();
}

POSENC_COMPILED_FUNCTION(run_relative_products);

}  // namespace posenc::detail
