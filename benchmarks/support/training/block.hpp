// Block: a pre-LayerNorm layer, less its attention. The caller puts that between the two halves, over a whole batch or
// over a cache.
//
//   qkv = project(x);   attended = attention(qkv);   finish(attended, x): x += attended W, x += feed_forward(x)
#pragma once

#include "layers.hpp"

namespace training {

struct Block {
  /// What the backward pass needs of the forward pass.
  struct Trace {
    LayerNorm::Trace attention_norm, feed_forward_norm;
    Buffer qkv, hidden;
  };

  /// Shared by all blocks.
  struct Scratch {
    Buffer d_hidden, d_normed;
  };

  LayerNorm attention_norm, feed_forward_norm;
  Linear qkv, output, up, down;

  Block(Index d_model, Index d_ff, Random& random)
      : attention_norm(d_model),
        feed_forward_norm(d_model),
        qkv(d_model, 3 * d_model, random),
        output(d_model, d_model, random),
        up(d_model, d_ff, random),
        down(d_ff, d_model, random) {}

  Rows project(Rows x, Trace& trace) const {
    return qkv.forward(attention_norm.forward(x, trace.attention_norm), trace.qkv);
  }

  void finish(Rows attended, Rows x, Trace& trace) const {
    output.add_to(attended, x);
    Rows hidden = up.forward(feed_forward_norm.forward(x, trace.feed_forward_norm), trace.hidden);
    hidden = hidden.cwiseMax(0.0F);
    down.add_to(hidden, x);
  }

  /// Takes d_x back in place.
  Rows finish_backward(Rows attended, Rows d_x, Trace& trace, Scratch& scratch, Buffer& d_attended) {
    const Rows hidden = trace.hidden.get();
    const Rows d_hidden = down.backward(hidden, d_x, scratch.d_hidden);
    relu_backward(hidden, d_hidden);
    const Rows d_normed = up.backward(trace.feed_forward_norm.output.get(), d_hidden, scratch.d_normed);
    feed_forward_norm.backward(trace.feed_forward_norm, d_normed, d_x);
    return output.backward(attended, d_x, d_attended);
  }

  /// Adds to d_x.
  void project_backward(Rows d_qkv, Rows d_x, Trace& trace, Scratch& scratch) {
    const Rows d_normed = qkv.backward(trace.attention_norm.output.get(), d_qkv, scratch.d_normed);
    attention_norm.backward(trace.attention_norm, d_normed, d_x);
  }

 private:
  // A plain loop, since the compiler vectorises it and Eigen 3.4 does not vectorise select().
  static void relu_backward(Rows y, Rows d_y) {
    const float* const values = y.data();
    float* const gradients = d_y.data();
    for (Index i = 0; i < y.size(); ++i) gradients[i] = values[i] > 0 ? gradients[i] : 0;
  }
};

}  // namespace training
