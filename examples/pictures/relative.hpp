// The numbers for the pictures of docs/relative-encodings.md. Where a table's rows hold their own indices, the term of
// a pair tells which row it used.
#pragma once

#include <cmath>
#include <string>

#include <posenc/posenc.hpp>

#include "examples/relative_encodings/deberta.hpp"
#include "examples/relative_encodings/fire.hpp"
#include "examples/relative_encodings/sam.hpp"
#include "examples/relative_encodings/transformer_xl.hpp"
#include "rows.hpp"

namespace pictures {

/// Gives `count` rows, from `first` on, the values 0, 1, 2...
inline void number_rows(posenc::View<float, 2> weights, Index first, Index count) {
  for (Index row = 0; row < count; ++row) weights(first + row, 0) = static_cast<float>(row);
}

/// [queries, keys]: the scores of one head of one channel. Attention stores none, but each is the logarithm of its
/// weight plus its row's log-sum-exp.
inline Matrix scores_of(const posenc::PositionalEncoding auto& encoding, Matrix q, Matrix k,
                        const posenc::Positions& positions = {}) {
  Matrix out(q.rows(), 1), scores(q.rows(), k.rows());
  Eigen::VectorXd log_sum_exp(q.rows());
  posenc::attention(encoding, one_head(q), one_head(k), one_head(k), one_head(out),
                    {.key_positions = positions,
                     .log_sum_exp = {log_sum_exp.data(), {1, 1, q.rows()}},
                     .attention_weights = one_head(scores)});
  for (Index query = 0; query < q.rows(); ++query) {
    for (float& score : scores.row(query)) score = std::log(score) + static_cast<float>(log_sum_exp(query));
  }
  return scores;
}

/// With q = 1 and k = 0, a score is the value in the table's row.
inline Matrix rows_used(const posenc::PositionalEncoding auto& encoding, Index tokens,
                        const posenc::Positions& positions = {}) {
  return scores_of(encoding, Matrix::Ones(tokens, 1), Matrix::Zero(tokens, 1), positions);
}

inline void print_grid_bias() {
  constexpr Index rows = 3, columns = 4;
  posenc::GridBias<float> swin({.heads = 1, .rows = rows, .columns = columns});
  number_rows(swin.weights(), 0, swin.weights().extent(0));
  print_rows("grid_bias", "rows", rows_used(swin, rows * columns, posenc::Positions::grid({rows, columns})));
  print_rows("grid_bias", "columns", Matrix::Constant(1, 1, columns));
}

inline void print_relative_keys() {
  for (const Index right : {2, 0}) {
    posenc::RelativeKeys<float> shaw({.head_dim = 1, .left = 4, .right = right});
    number_rows(shaw.weights(), 0, shaw.weights().extent(0));
    print_rows("relative_keys", "left 4, right " + std::to_string(right), rows_used(shaw, 10));
  }
}

inline void print_transformer_xl() {
  constexpr Index tokens = 8, distances = 2 * tokens - 1, u = distances, v = distances + 1;
  const Matrix zeros = Matrix::Zero(tokens, 1);
  example::TransformerXl<float> xl({.heads = 1, .head_dim = 1, .max_length = tokens});
  number_rows(xl.weights(), 0, distances);
  print_rows("transformer_xl", "rows", rows_used(xl, tokens));

  for (Index row = 0; row < distances; ++row) xl.weights()(row, 0) = std::cos(static_cast<float>(row - (tokens - 1)));
  xl.weights()(u, 0) = xl.weights()(v, 0) = 1;
  print_rows("transformer_xl", "v . R goes by the distance", scores_of(xl, zeros, zeros));

  for (Index row = 0; row < distances; ++row) xl.weights()(row, 0) = 0;
  print_rows("transformer_xl", "u . k goes by the key", scores_of(xl, zeros, Matrix::Random(tokens, 1)));
}

inline void print_deberta() {
  example::Deberta<float> small({.heads = 1, .head_dim = 1, .buckets = 6, .max_distance = 12});
  number_rows(small.weights(), 0, small.weights().extent(0) / 2);
  print_rows("deberta", "buckets 6, max_distance 12", rows_used(small, 12));

  constexpr Index reach = 700;
  const example::Deberta<float> v3({.heads = 1, .head_dim = 1});
  Matrix rows(1, 2 * reach + 1);
  for (Index key = 0; key < rows.size(); ++key) rows(key) = static_cast<float>(v3.row(key - reach));
  print_rows("deberta", "buckets 256, max_distance 512", rows);
}

inline void print_sam() {
  constexpr Index rows = 5, columns = 7;
  const auto print_table = [](const std::string& label, Index first, Index count) {
    example::SamBias<float> sam({.head_dim = 1, .rows = rows, .columns = columns});
    number_rows(sam.weights(), first, count);
    print_rows("sam", label, rows_used(sam, rows * columns, posenc::Positions::grid({rows, columns})));
  };
  print_table("H", 0, 2 * rows - 1);
  print_table("W", 2 * rows - 1, 2 * columns - 1);
  print_rows("sam", "columns", Matrix::Constant(1, 1, columns));
}

/// Head 0 gives the net's input as it is, and head 1 peaks where that is 1/2.
inline void print_fire() {
  const float first[] = {1, 1}, first_bias[] = {0, -0.5}, second[] = {1, 0, 2, -4}, second_bias[] = {0, 0};
  const example::Fire<float> fire(
      {.layers = {{{first, {2, 1}}, {first_bias, {2}}}, {{second, {2, 2}}, {second_bias, {2}}}}, .max_length = 8193});
  for (const Index query : {512, 2048, 8192}) {
    Matrix biases = Matrix::Zero(2, query + 1);
    posenc::add_bias(fire, posenc::View<float, 4>(biases.data(), {1, 2, 1, query + 1}), posenc::Positions::from(query),
                     posenc::Positions::from(0));
    print_rows("fire", "query at " + std::to_string(query), biases);
  }
}

}  // namespace pictures
