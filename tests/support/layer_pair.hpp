// A MultiHeadAttention must equal the oracle's attention between four plain products.
//
// Its inputs and its first three projections hold so few digits that q, k and v are exact. Attention is then held to
// the oracle's own bound, and only the last projection rounds.
#pragma once

#include <posenc/posenc.hpp>

#include "support/attend.hpp"

namespace posenc::test {

/// [batch, 1, tokens, d_model], in sixteenths below 2.
Grid layer_input(Shape shape, std::uint64_t seed);

/// The oracle's copy of one projection: y = W x + b.
struct Affine {
  Grid weight;
  Grid bias;

  /// Takes [batch, heads, tokens, width] with its heads side by side, and splits the result into `heads`.
  Grid operator()(const Grid& x, Index heads) const;
};

/// A layer with random weights, beside the oracle's copy of them. layer_pair.cpp lists the instances.
template <class Scalar>
class LayerPair {
 public:
  explicit LayerPair(const MultiHeadOptions& options);

  // A problem gives the options. Its own q, k and v are not used.

  oracle::Answer self(const AnyEncoding<Scalar>& encoding, const Grid& x, const oracle::Problem& p,
                      const Route& route = {}) const;
  oracle::Answer cross(const AnyEncoding<Scalar>& encoding, const Grid& x, const Grid& memory, const oracle::Problem& p,
                       const Route& route = {}) const;
  template <class T>
  oracle::Answer cached(const AnyEncoding<Scalar>& encoding, const Grid& x, KvCache<T>& cache, const oracle::Problem& p,
                        const Route& route = {}) const;

  /// With queries from x, and keys and values from `memory` that were stored as T.
  template <class T = Scalar>
  oracle::Solution solve(const oracle::Formula& formula, const Grid& x, const Grid& memory, oracle::Problem p) const;

  KvCacheOptions cache_options(Index batch, Index capacity, std::optional<Index> sinks = {}) const {
    return {.batch = batch, .kv_heads = kv_heads_, .head_dim = head_dim_, .capacity = capacity, .sinks = sinks};
  }

 private:
  template <class Forward>
  oracle::Answer run(const Grid& x, oracle::Problem p, const Route& route, const Forward& forward) const;

  Index heads_, kv_heads_, head_dim_;
  MultiHeadAttention<Scalar> layer_;
  Affine query_, key_, value_, output_;
};

}  // namespace posenc::test
