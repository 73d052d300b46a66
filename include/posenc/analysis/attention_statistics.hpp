// Two analyses of attention weights, from Kazemnejad et al. 2023 (arXiv 2305.19466): how far back heads look, and how
// alike the heads of two models are.
//
// Weights are [batch, heads, queries, keys], as AttentionOptions::attention_weights gives them. A row of zeros is a
// query that sees no key, and is left out. A row may sum to less than 1, as it does after a slice of the keys.
#pragma once

#include "../detail/diagnosis/weight_statistics.hpp"

namespace posenc {

/// (t - n) / (t + 1) for each row in row-major order, where t is the query's key index and n its most attended key, the
/// first among equals. It is 0 for the query's own token, nearly 1 for the first token, and negative for a later one.
/// `query_offset` is the key index of query 0, as in AttentionOptions: by default the queries are the last tokens.
template <detail::TensorLike Weights>
std::vector<double> attended_distances(const Weights& weights, std::optional<Index> query_offset = {}) {
  return detail::distances_of(detail::Operand<double>(detail::input_view<4>(weights)), query_offset);
}

/// [heads_a][heads_b]: the mean Jensen-Shannon divergence between the rows of two heads on the same inputs, in bits.
/// It is 0 for equal heads, and 1 for heads that never attend to the same key. Rows are first scaled to sum to 1.
template <detail::TensorLike A, detail::TensorLike B>
std::vector<std::vector<double>> head_divergences(const A& weights_a, const B& weights_b) {
  return detail::divergences_of(detail::Check("head_divergences"),
                                detail::Operand<double>(detail::input_view<4>(weights_a)),
                                detail::Operand<double>(detail::input_view<4>(weights_b)));
}

/// The least of head_divergences: how near two models come at one layer, whatever the order of their heads.
template <detail::TensorLike A, detail::TensorLike B>
double layer_divergence(const A& weights_a, const B& weights_b) {
  return detail::least_divergence(detail::Operand<double>(detail::input_view<4>(weights_a)),
                                  detail::Operand<double>(detail::input_view<4>(weights_b)));
}

}  // namespace posenc
