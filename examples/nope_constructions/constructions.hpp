// Two layers with hand-set weights that give a causal decoder positions with no encoding: those of
// Kazemnejad et al. 2023 (arXiv 2305.19466). Positions count from 1, as they do there.
#pragma once

#include <posenc/posenc.hpp>

#include <span>

namespace nope {

using posenc::Index;

enum Word { start, the, cat, ate, mouse, vocabulary_size };

/// The residual stream. The embedding fills `one`, and one channel from `first_word` on; the layers fill the others.
enum Channel : Index { one, reciprocal, position, first_word };

inline constexpr Index d_model = Index{first_word} + vocabulary_size;

/// What the relative head adds to the score of a key that is the query's own word.
inline constexpr double same_word_score = 2;

using Matrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using Layer = posenc::MultiHeadAttention<double>;

inline Index channel_of(Index word) { return first_word + word; }

/// [tokens, d_model]. A row depends on its word alone.
inline Matrix embed(std::span<const Word> words) {
  Matrix x = Matrix::Zero(std::ssize(words), d_model);
  x.col(one).setOnes();
  for (Index token = 0; const Word word : words) x(token++, channel_of(word)) = 1;
  return x;
}

/// One head, with every weight 0.
inline Layer blank_head() {
  Layer layer({.d_model = d_model, .heads = 1});
  for (const auto& projection : {layer.query(), layer.key(), layer.value(), layer.output()}) {
    Eigen::Map<Matrix>(projection.weight.data(), d_model, d_model).setZero();
  }
  return layer;
}

/// Its keys are all equal, so token t gives 1/t of its attention to each token that it sees. Only `start`, which must
/// come first and only there, has a value. So the head writes 1/t.
inline Layer counting_head() {
  Layer layer = blank_head();
  layer.value().weight(0, channel_of(start)) = 1;
  layer.output().weight(Index{reciprocal}, 0) = 1;
  return layer;
}

/// The query (1, -t, word) and the key (i, 1, word) give the score content - (t - i).
inline Layer relative_head() {
  Layer layer = blank_head();
  const posenc::View<double, 2> query = layer.query().weight, key = layer.key().weight;
  query(0, Index{one}) = 1;
  query(1, Index{position}) = -1;
  key(0, Index{position}) = 1;
  key(1, Index{one}) = 1;
  for (Index word = 0; word < vocabulary_size; ++word) {
    query(2 + word, channel_of(word)) = same_word_score;
    key(2 + word, channel_of(word)) = 1;
  }
  return layer;
}

/// Adds the head's output to x, and returns its weights, [queries, keys].
inline Matrix attend(const Layer& head, Matrix& x) {
  const Index tokens = x.rows();
  Matrix out(tokens, d_model);
  const auto view = [&](Matrix& rows) { return posenc::View<double, 3>(rows.data(), {1, tokens, d_model}); };
  Eigen::Tensor<float, 4, Eigen::RowMajor> written(1, 1, tokens, tokens);
  head.forward(posenc::NoPE<double>(), view(x), view(out), {.causal = true, .scale = 1, .attention_weights = written});
  x += out;
  return Eigen::Map<Eigen::MatrixXf>(written.data(), tokens, tokens).transpose().cast<double>();
}

/// A feed-forward layer that turns 1/t into t, for t up to its number of hidden units:
///
///   t = relu(1) + the sum over 0 < s < t of 2s relu(1/s - 1/t)
///
/// The units from s = t on are off, so the sum can run over all of them.
inline void invert_reciprocal(Matrix& x, Index units) {
  Matrix up = Matrix::Zero(d_model, units), down = Matrix::Zero(units, d_model);
  up(one, 0) = down(0, position) = 1;
  for (Index s = 1; s < units; ++s) {
    up(one, s) = 1 / static_cast<double>(s);
    up(reciprocal, s) = -1;
    down(s, position) = 2 * static_cast<double>(s);
  }
  x += (x * up).cwiseMax(0.0) * down;
}

/// The residual stream after the first layer, whose `position` channel holds 1, 2, 3... up to `max_length`.
inline Matrix first_layer(std::span<const Word> words, Index max_length) {
  Matrix x = embed(words);
  attend(counting_head(), x);
  invert_reciprocal(x, max_length);
  return x;
}

}  // namespace nope
