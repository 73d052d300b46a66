#pragma once

#include <cmath>
#include <posenc/posenc.hpp>
#include <span>

#include "support/oracle.hpp"

namespace posenc::test {

/// An encoding that the library has never heard of. It acts at all four stages, treats queries and
/// keys differently, and has a bias that is neither symmetric nor monotonic, so no assumption that
/// holds only for the built-in encodings survives it.
template <class T>
struct Ripple {
  using Scalar = T;
  static constexpr Stages stages = Stages::embedding | Stages::query | Stages::key | Stages::score;

  Limits limits() const { return {}; }
  void encode_embeddings(View<T, 3> x, const Tokens& tokens) const { stretch(x, tokens, 0.3); }
  void encode_queries(View<T, 3> q, const Tokens& tokens) const { stretch(q, tokens, 0.5); }
  void encode_keys(View<T, 3> k, const Tokens& tokens) const { stretch(k, tokens, 0.25); }
  T bias(Index head, double distance) const { return static_cast<T>(wave(head, distance)); }

  void encode_embeddings_backward(View<T, 3> d_x, const Tokens& tokens, View<T, 2>) const {
    encode_embeddings(d_x, tokens);
  }
  void encode_queries_backward(View<T, 3> d_q, const Tokens& tokens) const { encode_queries(d_q, tokens); }
  void encode_keys_backward(View<T, 3> d_k, const Tokens& tokens) const { encode_keys(d_k, tokens); }
  void bias_backward(Index, double, T, View<T, 2>) const {}

  static oracle::Formula formula() {
    const auto stretch_at = [](double rate) {
      return [rate](std::span<double> x, const oracle::Point& point) {
        for (double& channel : x) channel *= gain(rate, point[0]);
      };
    };
    return {stretch_at(0.3), stretch_at(0.5), stretch_at(0.25), wave};
  }

 private:
  static double gain(double rate, double position) { return 1 + std::sin(rate * position) / 4; }
  static double wave(Index head, double distance) { return 2 * std::sin(distance / 8 + static_cast<double>(head)); }

  static void stretch(View<T, 3> x, const Tokens& tokens, double rate) {
    for (Index t = 0; t < x.extent(1); ++t) {
      const auto factor = static_cast<T>(gain(rate, tokens.position(t)));
      for (Index row = 0; row < x.extent(0); ++row) {
        for (Index c = 0; c < x.extent(2); ++c) x(row, t, c) *= factor;
      }
    }
  }
};

/// One that has not opted in to gradients.
template <class T>
struct ForwardOnly {
  using Scalar = T;
  static constexpr Stages stages = Stages::score;

  Limits limits() const { return {}; }
  T bias(Index, double distance) const { return static_cast<T>(distance); }
};

}  // namespace posenc::test
