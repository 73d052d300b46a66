// The tables of attention's kernels, and the plain data that those take. It is a part of tables.hpp.
#pragma once

#include <array>
#include <limits>

#include "../base/convert.hpp"
#include "matrix.hpp"
#include "read_ahead.hpp"

namespace posenc::detail {

/// The most rows of A that a product takes at a time, and the most columns of B in any instruction set's panel.
inline constexpr Index panel_rows = 6, most_panel_columns = 64;

/// The rows of A and of C in one product.
template <class Scalar>
struct RowPanel {
  Index rows;
  const Scalar* a;
  Index a_stride;
  Scalar* c;
  Index c_stride;
  const Scalar* beta = nullptr;  // for multiply: C[row] = beta[row] x C[row] + the product; null overwrites
};

/// As `beta`, it makes multiply add to C.
template <class Scalar>
inline constexpr std::array<Scalar, panel_rows> accumulate = {1, 1, 1, 1, 1, 1};

/// Strides count B's own elements.
struct MatrixB {
  const void* data;
  Index rows, columns, stride;
  Index panel_stride = 0;      // for multiply: from one panel of columns to the next; 0 if B is not packed in panels
  ReadAhead* ahead = nullptr;  // of what the next product will need
  const Index* offsets = nullptr;  // if given, in place of the stride: where each row lies, in bytes from `data`
};

template <class Scalar>
using Product = void (*)(const RowPanel<Scalar>&, const MatrixB&);

/// With a B of elements T. Both are null where this instruction set has no quick way from T to Scalar.
template <class Scalar, Element T = Scalar>
struct ProductKernels {
  Product<Scalar> multiply;  // C = A B
  Product<Scalar> dot;       // C = A B^T
};

/// The score of a hidden key. Finite, so that -Ofast keeps its meaning.
template <class Scalar>
inline constexpr Scalar hidden = std::numeric_limits<Scalar>::lowest();

/// Weights that are smaller powers of two than this add nothing to a sum, and their subnormal products are slow.
template <class Scalar>
inline constexpr Scalar least_power = std::is_same_v<Scalar, float> ? -64 : -256;

/// One query over one tile of keys. Column j belongs to the tile's key j.
template <class Scalar>
struct ScoreRow {
  Span columns;                       // from the first key that it may see to the last
  const Scalar* bias = nullptr;       // the encoding's, from columns.first
  const float* given_bias = nullptr;  // the options', from column 0
  const bool* mask = nullptr;         // likewise
  bool given_bias_varies = true;      // along the keys
  Scalar max = 0, sum = 0;
};

/// Up to panel_rows queries over one tile of keys.
template <class Scalar>
struct ScorePanel {
  Matrix<Scalar> scores = {};
  Span columns = {};  // those of all its rows
  std::array<ScoreRow<Scalar>, panel_rows> rows = {};
  Scalar softcap = 0;             // 0 for none
  Scalar* derivatives = nullptr;  // if given, it gets the softcap's derivatives, laid out as the scores
  bool nan_safe = false;          // lets the encoding's bias hide a key whose product is NaN, at a cost
};

template <class Scalar>
struct TileKernels {
  Index pack, panel_columns;  // the Scalars in a pack, and the columns in a panel of B: powers of two
  void (*transpose)(const Matrix<const Scalar>& from, Scalar* to, Index to_stride);
  /// To [panel][row][panel's columns], with zeros up to a whole pack.
  void (*to_panels)(const Matrix<const Scalar>& from, Scalar* to, Index panel_stride);
  void (*squared_norms)(const Matrix<const Scalar>& rows, Scalar* to);
  Scalar (*maximum)(const Scalar* row, Index count);
  /// Adds the options' bias to a row, and hides what they hide.
  void (*add_given)(const ScoreRow<Scalar>&, Scalar* scores);
  /// From products to scores, in the whole packs that cover the columns. Each row's `max` becomes its largest.
  void (*finish_scores)(ScorePanel<Scalar>&);
  /// From scores to e^(score - the row's max). Each row's `sum` becomes their sum.
  void (*exponentiate)(ScorePanel<Scalar>&);
};

/// The most packs of queries that meet the keys at a time, in any instruction set.
inline constexpr Index query_packs = 4;

/// For arrays that hold a query in each column.
template <class Scalar>
struct ColumnKernels {
  /// For dense arrays of so many packs.
  struct Products {
    /// scores = k q, in 8 rows at least, and each column's largest. The scale is for pairs alone: other queries hold
    /// it already.
    using Score = void (*)(const Matrix<const Scalar>& k, const Scalar* q, Scalar scale, Scalar* scores, Scalar* maxima,
                           ReadAhead&);

    Score score;
    /// out = beta x out + v^T weights; a null beta overwrites
    void (*add_values)(const Matrix<const Scalar>& v, const Scalar* weights, const Scalar* beta, Scalar* out,
                       ReadAhead&);
    Score score_pairs = nullptr;  // where each element of k and q holds the bits of two bfloat16
  };

  Index most_queries;

  /// From a row for each query, which it scales.
  void (*to_columns)(const Matrix<const Scalar>& q, Scalar scale, Scalar* to, Index stride);
  /// To a row for each query, over its sum unless that is 0. True only if all the results are finite.
  bool (*to_rows)(const Matrix<const Scalar>& out, const Scalar* sums, Scalar* to, Index stride);

  // For one pack of columns, with a row for each key.
  void (*softcap)(const Matrix<Scalar>& scores, Scalar softcap);
  /// Each key's biases lie `stride` after the last one's. lowest() or less hides it.
  void (*add_bias)(const Matrix<Scalar>& scores, const Scalar* bias, Index stride);
  /// Of some keys, those outside each query's first <= key < last.
  void (*hide)(const Matrix<Scalar>& scores, Span keys, const Scalar* first, const Scalar* last);
  void (*maxima)(const Matrix<Scalar>& scores, Scalar* to);
  /// From scores to weights. It updates the running maxima and sums, and `beta` gets the factor by which those shrank.
  void (*exponentiate)(const Matrix<Scalar>& scores, const Scalar* tile_max, Scalar* max, Scalar* sum, Scalar* beta);

  std::array<Products, query_packs> products = {};  // for one pack, two and so on
  bool (*pairs_are_quick)() = nullptr;              // if given, whether this CPU has `score_pairs`, and gains by it
};

/// What the backward pass knows of a query's softmax.
template <class Scalar>
struct SoftmaxRow {
  // The log-sum-exp is the sum of these two. One float would lose the logarithm beside a bias of -1e9.
  Scalar log_sum = 0, log_sum_rest = 0;
  Scalar delta = 0;  // d_out . out, which is the mean of d_out . v under the row's weights
};

template <class Scalar>
struct GradientKernels {
  void (*add_to_totals)(const Matrix<const Scalar>& from, double* to, Index to_stride);
  Scalar (*dot_rows)(const Scalar* a, const Scalar* b, Index count);
  /// From scores to weights, and from d_out . v, laid out as they are, to the scores' gradient.
  void (*softmax_backward)(const ScorePanel<Scalar>&, const SoftmaxRow<Scalar>*, Scalar* d_scores);
  void (*softcap_backward)(const ScorePanel<Scalar>&, Scalar* d_scores);
};

}  // namespace posenc::detail
