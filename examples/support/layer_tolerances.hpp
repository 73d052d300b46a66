// How far a right result may lie from a stored layer's. Both sides compute in float, so the limits follow from float's
// epsilon and from the sizes and magnitudes of the layer's data. They call nothing in posenc, so a fault there
// cannot widen them.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <stdexcept>

#include "examples/support/real_layer.hpp"

namespace examples {

/// The largest absolute difference. It is infinite where either side holds a NaN, so that no limit admits one.
template <int Rank>
double max_difference(const FloatTensor<Rank>& actual, const FloatTensor<Rank>& expected) {
  if (!Eigen::dimensions_match(actual.dimensions(), expected.dimensions())) {
    throw std::invalid_argument("max_difference: the tensors' shapes differ");
  }
  double largest = 0;
  for (Eigen::Index i = 0; i < actual.size(); ++i) {
    const double difference = std::abs(static_cast<double>(actual.data()[i]) - static_cast<double>(expected.data()[i]));
    if (std::isnan(difference)) return std::numeric_limits<double>::infinity();
    largest = std::max(largest, difference);
  }
  return largest;
}

namespace internal {

inline constexpr double epsilon = std::numeric_limits<float>::epsilon();

template <int Rank>
double max_magnitude(const FloatTensor<Rank>& tensor) {
  return Eigen::Map<const Eigen::ArrayXf>(tensor.data(), tensor.size()).abs().maxCoeff();
}

/// The length of the longest query or key.
inline double max_norm(const FloatTensor<4>& heads) {
  const Eigen::Index head_dim = heads.dimension(3);
  return Eigen::Map<const Eigen::MatrixXf>(heads.data(), head_dim, heads.size() / head_dim).colwise().norm().maxCoeff();
}

/// The same with each half-split pair weighted by the root of its RoPE frequency. An angle's error is in proportion to
/// its frequency, so by Cauchy-Schwarz a query's norm times a key's bounds what those errors do to their product.
inline double max_rotary_norm(FloatTensor<4> heads, double theta) {
  const Eigen::Index pairs = heads.dimension(3) / 2;
  for (Eigen::Index i = 0; i < heads.size(); ++i) {
    const double frequency = std::pow(theta, -static_cast<double>(i % pairs) / static_cast<double>(pairs));
    heads.data()[i] *= static_cast<float>(std::sqrt(frequency));
  }
  return max_norm(heads);
}

/// At frequency 1. transformers rounds a frequency to float, then its product with the position: half an epsilon each.
inline double angle_error(const RealLayer& layer) { return static_cast<double>(layer.k.dimension(2)) * epsilon; }

/// A bound on the bias: ALiBi's slopes are below 1, and T5's bias is an entry of its table.
inline double max_bias(const RealLayer& layer) {
  if (layer.encoding_name == "alibi") return static_cast<double>(layer.k.dimension(2));
  return layer.encoding_name == "t5" ? max_magnitude(layer.weights) : 0;
}

}  // namespace internal

inline double embedding_tolerance(const RealLayer& layer) {
  const double sum_error = internal::epsilon * internal::max_magnitude(layer.encoded_x);
  // Whisper's checkpoint holds its sinusoids ready-made. Rounding moves a value below 1 by a quarter epsilon at most.
  if (layer.encoding_name == "sinusoidal") return sum_error + internal::angle_error(layer) + layer.table_epsilon / 4;
  return layer.encoding_name == "learnable" ? sum_error : 0;
}

inline double attention_tolerance(const RealLayer& layer) {
  // The roundings of a sum of n terms grow as the root of n.
  const auto sum_error = [](Eigen::Index terms) { return std::sqrt(static_cast<double>(terms)) * internal::epsilon; };
  const double scale = layer.options.scale.value();
  const double max_score = scale * internal::max_norm(layer.q) * internal::max_norm(layer.k);
  double score_error = max_score * sum_error(layer.q.dimension(3)) + internal::max_bias(layer) * internal::epsilon;
  if (layer.encoding_name == "rope") {
    score_error += scale * internal::max_rotary_norm(layer.q, layer.theta) *
                   internal::max_rotary_norm(layer.k, layer.theta) * internal::angle_error(layer);
  }
  // To first order, scores that are off by e move the softmax's weights by e in all.
  return (score_error + sum_error(layer.k.dimension(2))) * internal::max_magnitude(layer.v);
}

}  // namespace examples
