// An encoding that has not opted in to gradients must not pass for one that leaves them as they are.
#include <posenc/core/backward_calls.hpp>

struct Double {
  using Scalar = float;
  static constexpr posenc::Stages stages = posenc::Stages::key;
  posenc::Limits limits() const { return {}; }
  void encode_keys(posenc::View<float, 3> k, const posenc::Tokens&) const { k(0, 0, 0) *= 2; }

#ifndef POSENC_MISTAKE
  void encode_keys_backward(posenc::View<float, 3> d_k, const posenc::Tokens&) const { d_k(0, 0, 0) *= 2; }
#endif
};

void backward(posenc::View<float, 4> d_k) { posenc::encode_keys_backward(Double{}, d_k); }
