// Attention, its backward pass, the cache and the layer, each against an identity that it must keep. It needs no test
// framework, and compiles with the macros of <windows.h> in force.
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <limits>
#include <posenc/posenc.hpp>
#include <vector>

void readme_program();

namespace {

using posenc::Index;

constexpr Index heads = 2, tokens = 70, head_dim = 22, d_model = heads * head_dim, size = tokens * d_model;

/// The rounding of a sum over the tokens or the channels, with terms of about 1.
constexpr double tolerance = (tokens + d_model) * std::numeric_limits<float>::epsilon();

struct Values {
  /// In [-1, 1], and different for each seed.
  explicit Values(Index seed) {
    for (Index i = 0; i < size; ++i) data.push_back(static_cast<float>((i * i + seed * i) % 61 - 30) / 32);
  }
  posenc::View<float, 4> as_heads() { return {data.data(), {1, heads, tokens, head_dim}}; }
  posenc::View<float, 3> as_rows() { return {data.data(), {1, tokens, d_model}}; }

  std::vector<float> data;
};

bool expect(bool holds, const char* claim) {
  if (!holds) std::printf("It is not so that %s.\n", claim);
  return holds;
}

bool same(const Values& a, const Values& b) {
  for (std::size_t i = 0; i < a.data.size(); ++i) {
    if (!(std::abs(a.data[i] - b.data[i]) <= tolerance)) return false;
  }
  return true;
}

double inner_product(const float* a, const float* b, Index count) {
  double sum = 0;
  for (Index i = 0; i < count; ++i) sum += static_cast<double>(a[i]) * b[i];
  return sum;
}

/// Where `out` is linear in `x`, <d_x, x> = <out, out> for d_out = out.
bool adjoint(const float* d_x, const float* x, Index count, const Values& out) {
  const double square = inner_product(out.data.data(), out.data.data(), size);
  return square > 0 && std::abs(inner_product(d_x, x, count) - square) <= tolerance * square;
}

bool attention_holds(const posenc::Rope<float>& rope) {
  Values q(1), k(2), v(3), out(4), expected(5), cached(6), d_v(7);
  Eigen::Tensor<double, 3, Eigen::RowMajor> log_sum_exp(1, heads, tokens);
  const posenc::AttentionOptions options = {.causal = true, .log_sum_exp = log_sum_exp};
  posenc::attention(rope, q.as_heads(), k.as_heads(), v.as_heads(), out.as_heads(), options);
  posenc::reference_attention(rope, q.as_heads(), k.as_heads(), v.as_heads(), expected.as_heads(), {.causal = true});
  posenc::KvCache<float> cache({.kv_heads = heads, .head_dim = head_dim, .capacity = tokens});
  cache.append(rope, k.as_heads(), v.as_heads());
  posenc::attention(rope, q.as_heads(), cache, cached.as_heads(), {.causal = true});
  posenc::attention_backward(rope, q.as_heads(), k.as_heads(), v.as_heads(), out.as_heads(), out.as_heads(),
                             {.v = d_v.as_heads()}, options);
  return expect(same(out, expected), "attention matches the reference") &&
         expect(same(cached, expected), "attention over a cache matches the reference") &&
         expect(adjoint(d_v.data.data(), v.data.data(), size, out), "attention's backward pass is its adjoint");
}

bool layer_holds(const posenc::Rope<float>& rope) {
  const posenc::MultiHeadOptions shape = {.d_model = d_model, .heads = heads};
  posenc::MultiHeadAttention<float> layer(shape), sums(shape);
  posenc::KvCache<float> cache({.kv_heads = heads, .head_dim = head_dim, .capacity = tokens});
  Values x(1), out(2), cached(3);
  layer.forward(rope, x.as_rows(), out.as_rows(), {.causal = true});
  layer.forward(rope, x.as_rows(), cache, cached.as_rows(), {.causal = true});
  sums.set_zero();
  layer.backward(rope, x.as_rows(), out.as_rows(), {.value = sums.value()}, {.causal = true});
  return expect(same(cached, out), "a layer gives the same with a cache") &&
         expect(adjoint(sums.value().weight.data(), layer.value().weight.data(), d_model * d_model, out),
                "the layer's backward pass is its adjoint");
}

}  // namespace

int main() {
  readme_program();
  const posenc::Rope<float> rope({.head_dim = head_dim});
  return attention_holds(rope) && layer_holds(rope) ? EXIT_SUCCESS : EXIT_FAILURE;
}
