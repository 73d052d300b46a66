// The relative encodings behind a C interface, so that main.py can time them in turn with PyTorch, on the same memory.
// A call that fails prints why, and returns null or false.
#include <algorithm>
#include <cmath>
#include <posenc/posenc.hpp>
#include <utility>

#include "benchmarks/peers/tensor.hpp"
#include "benchmarks/support/report_errors.hpp"
#include "examples/relative_encodings/deberta.hpp"
#include "examples/relative_encodings/fire.hpp"
#include "examples/relative_encodings/sam.hpp"
#include "examples/relative_encodings/transformer_xl.hpp"

struct Method {
  posenc::AnyEncoding<> encoding;
  posenc::AttentionOptions options = {};
};

namespace {

/// `weights` is laid out as the encoding's weights().
Method* with_table(posenc::AnyEncoding<> encoding, const float* weights, const posenc::AttentionOptions& options = {}) {
  std::copy_n(weights, encoding.weights().extent(0) * encoding.weights().extent(1), encoding.weights().data());
  return new Method{std::move(encoding), options};
}

}  // namespace

extern "C" {

Method* open_nope(const float* /*weights*/) { return new Method{posenc::NoPE<>()}; }

Method* open_grid_bias(const float* weights, int heads, int rows, int columns) {
  return or_report([&] {
    return with_table(posenc::GridBias<>({.heads = heads, .rows = rows, .columns = columns}), weights,
                      {.key_positions = posenc::Positions::grid({rows, columns})});
  });
}

Method* open_relative_keys(const float* weights, int head_dim, int left, int right) {
  return or_report([&] {
    return with_table(posenc::RelativeKeys<>({.head_dim = head_dim, .left = left, .right = right}), weights);
  });
}

Method* open_transformer_xl(const float* weights, int heads, int head_dim, int tokens) {
  return or_report([&] {
    return with_table(example::TransformerXl<>({.heads = heads, .head_dim = head_dim, .max_length = tokens}), weights);
  });
}

Method* open_deberta(const float* weights, int heads, int head_dim) {
  return or_report([&] {
    return with_table(example::Deberta<>({.heads = heads, .head_dim = head_dim}), weights,
                      {.scale = 1 / std::sqrt(3.0 * head_dim)});
  });
}

Method* open_sam(const float* weights, int head_dim, int rows, int columns) {
  return or_report([&] {
    return with_table(example::SamBias<>({.head_dim = head_dim, .rows = rows, .columns = columns}), weights,
                      {.key_positions = posenc::Positions::grid({rows, columns})});
  });
}

/// `weights` holds the weight and then the bias of each of three layers.
Method* open_fire(const float* weights, int heads, int hidden, int tokens) {
  return or_report([&] {
    example::FireOptions options{.max_length = tokens};
    posenc::Index inputs = 1;
    for (const posenc::Index outputs : {hidden, hidden, heads}) {
      options.layers.push_back({{weights, {outputs, inputs}}, {weights + outputs * inputs, {outputs}}});
      weights += outputs * (inputs + 1);
      inputs = outputs;
    }
    return new Method{example::Fire<>(options), {.causal = true}};
  });
}

void close_method(const Method* method) { delete method; }

bool run_method(const Method* method, const Tensor* q, const Tensor* k, const Tensor* v, const Tensor* out) {
  return or_report([&] {
    posenc::attention(method->encoding, q->view<const float>(), k->view<const float>(), v->view<const float>(),
                      out->view<float>(), method->options);
    return true;
  });
}

}  // extern "C"
