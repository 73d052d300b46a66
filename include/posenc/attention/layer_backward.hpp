// The backward pass of a MultiHeadAttention. A layer keeps no activations, so this first runs its attention again.
#pragma once

#include <algorithm>
#include <string_view>

#include "backward.hpp"
#include "fused.hpp"
#include "layer_pass.hpp"
#include "linear_backward.hpp"

namespace posenc {

/// Each has the shape of what it is the gradient of. An empty view means that it is not wanted.
template <class Scalar>
struct MultiHeadGradients {
  View<Scalar, 3> x = {}, memory = {};                               ///< overwritten; memory is for cross-attention
  Projection<Scalar> query = {}, key = {}, value = {}, output = {};  ///< added to
  View<Scalar, 2> weights = {};                                      ///< of the encoding's weights(); added to
};

namespace detail {
inline namespace POSENC_ISA {

template <class Scalar>
class LayerBackward : LayerPass<Scalar> {
  using Matrix = typename LayerPass<Scalar>::Matrix;
  using Heads = typename LayerPass<Scalar>::Heads;

 public:
  using LayerPass<Scalar>::LayerPass;

  void run(const Backward<Scalar>& encoding, const Operand<Scalar>& d_out, const MultiHeadGradients<Scalar>& to) {
    check_gradients(encoding, d_out, to);
    const LayerViews<Scalar>& layer = this->layer_;
    const Matrix x = this->gather(this->x_), memory = this->gather_memory(x);
    const Heads heads = this->project_heads(x, memory), d = this->take_heads();
    const Matrix d_y = this->gather(d_out);
    const Matrix d_x = zeros_like(to.x), d_memory = is_self_attention() ? d_x : zeros_like(to.memory);
    const ProjectionBackward<Scalar> projections(max_of(x.extent(0), memory.extent(0)),
                                                 max_of(layer.d_model, layer.heads * layer.head_dim),
                                                 this->options_.threads, this->scratch_);

    const AttentionOptions options = own_options();
    const KeyValues<Scalar> kv(input_view<4>(heads.k), input_view<4>(heads.v));
    const Operand<Scalar> q(heads.q), mixed(heads.mixed);
    attend(this->check_, encoding.forward, q, kv, mixed, options);  // the last that can refuse

    std::fill_n(d.mixed.data(), x.extent(0) * layer.heads * layer.head_dim, Scalar{0});
    projections.add_input_gradient(layer.output, d_y, rows_of(d.mixed));
    attend_backward(this->check_, encoding, {q, kv, mixed, Operand<Scalar>(d.mixed), {d.q, d.k, d.v, to.weights}},
                    options);

    // That was the last to take memory, and the first to write a gradient.
    projections.add_own_gradient(rows_of(heads.mixed), d_y, to.output);
    projections.add_own_gradient(x, rows_of(d.q), to.query);
    projections.add_own_gradient(memory, rows_of(d.k), to.key);
    projections.add_own_gradient(memory, rows_of(d.v), to.value);
    projections.add_input_gradient(layer.query, rows_of(d.q), d_x);
    projections.add_input_gradient(layer.key, rows_of(d.k), d_memory);
    projections.add_input_gradient(layer.value, rows_of(d.v), d_memory);
    if (is_given(to.x)) this->scatter(d_x, Operand<Scalar>(to.x));
    if (is_given(to.memory)) this->scatter(d_memory, Operand<Scalar>(to.memory));
  }

 private:
  bool is_self_attention() const { return &this->memory_ == &this->x_; }

  static Matrix rows_of(const View<Scalar, 4>& heads) {
    return {heads.data(), {heads.extent(0) * heads.extent(2), heads.extent(1) * heads.extent(3)}};
  }

  Matrix zeros_like(const View<Scalar, 3>& wanted) {
    if (!is_given(wanted)) return {};
    const Matrix rows = this->take(wanted.extent(1), wanted.extent(2));
    std::fill_n(rows.data(), rows.extent(0) * rows.extent(1), Scalar{0});
    return rows;
  }

  /// The outputs in the user's options belong to the forward call.
  AttentionOptions own_options() {
    AttentionOptions options = this->options_;
    const Index batch = this->batch(), heads = this->layer_.heads, queries = this->x_.extents[2];
    options.log_sum_exp = {this->scratch_.template take<double>(batch * heads * queries), {batch, heads, queries}};
    options.attention_weights = {};
    return options;
  }

  void check_gradients(const Backward<Scalar>& encoding, const Region& d_out,
                       const MultiHeadGradients<Scalar>& to) const {
    const Check& check = this->check_;
    check(d_out.extents == this->x_.extents, "d_out must have x's shape {}, got {}", this->shape_of(this->x_),
          this->shape_of(d_out));
    check(!is_self_attention() || !is_given(to.memory),
          "gradients.memory must be empty in self-attention, where gradients.x has it all, got shape {}",
          extents_of(to.memory));
    check_shape(check, "gradients.x", to.x, this->shape_of(this->x_), "that of x");
    check_shape(check, "gradients.memory", to.memory, this->shape_of(this->memory_), "that of memory");
    const auto check_projection = [&](std::string_view name, const Projection<Scalar>& gradient,
                                      const Projection<const Scalar>& own) {
      check_shape(check, name, gradient.weight, extents_of(own.weight), "that of its weight");
      check_shape(check, name, gradient.bias, extents_of(own.bias), "that of its bias");
    };
    check_projection("gradients.query", to.query, this->layer_.query);
    check_projection("gradients.key", to.key, this->layer_.key);
    check_projection("gradients.value", to.value, this->layer_.value);
    check_projection("gradients.output", to.output, this->layer_.output);
    encoding.check_weights(check, "gradients.weights");

    const std::initializer_list<NamedRegion> outputs = {{"gradients.x", Region(to.x)},
                                                        {"gradients.memory", Region(to.memory)},
                                                        {"gradients.query.weight", Region(to.query.weight)},
                                                        {"gradients.query.bias", Region(to.query.bias)},
                                                        {"gradients.key.weight", Region(to.key.weight)},
                                                        {"gradients.key.bias", Region(to.key.bias)},
                                                        {"gradients.value.weight", Region(to.value.weight)},
                                                        {"gradients.value.bias", Region(to.value.bias)},
                                                        {"gradients.output.weight", Region(to.output.weight)},
                                                        {"gradients.output.bias", Region(to.output.bias)},
                                                        {"gradients.weights", Region(to.weights)}};
    this->check_outputs(outputs);
    for (const auto& [name, output] : outputs) check_apart(check, name, output, "d_out", d_out);
  }
};

}  // namespace POSENC_ISA
}  // namespace detail
}  // namespace posenc
