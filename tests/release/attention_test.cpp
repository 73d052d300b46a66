// Attention, its cache, its layer and its analyses as 0.1.0 declared them. This file has passed when it compiles.
#include <concepts>
#include <optional>
#include <posenc/posenc.hpp>
#include <type_traits>
#include <vector>

namespace posenc::released {
namespace {

template <class S, class Heads>
concept AttentionCalls =
    requires(const Rope<S> e, const Heads in, Heads out, const AttentionOptions options,
             const AttentionGradients<S> gradients, View<double, 3> sums, View<const double, 3> part_sums) {
      posenc::attention(e, in, in, in, out);
      posenc::attention(e, in, in, in, out, options);
      posenc::attention(e, in, in, in, out, {.causal = true});
      posenc::reference_attention(e, in, in, in, out);
      posenc::reference_attention(e, in, in, in, out, {.causal = true});
      posenc::attention_backward(e, in, in, in, in, in, gradients, options);
      posenc::attention_backward(e, in, in, in, in, in, {.q = gradients.q}, {.log_sum_exp = sums});
      posenc::merge_attention(out, sums, in, part_sums);
    };
static_assert(AttentionCalls<float, View<Eigen::half, 4>>);
static_assert(AttentionCalls<double, Eigen::Tensor<double, 4, Eigen::RowMajor>>);

template <class T>
concept CacheMembers = std::copyable<KvCache<T>> && requires(KvCache<T> cache, const KvCache<T> held, const Rope<> e,
                                                             View<const float, 4> in, View<float, 4> out, Index count) {
  KvCache<T>({.kv_heads = 1});
  { held.size() } -> std::same_as<Index>;
  { held.capacity() } -> std::same_as<Index>;
  cache.append(e, in, in);
  cache.truncate(count);
  cache.clear();
  posenc::attention(e, in, held, out);
  posenc::attention(e, in, held, out, {.causal = true});
};
static_assert(CacheMembers<float> && CacheMembers<double> && CacheMembers<Eigen::half> &&
              CacheMembers<Eigen::bfloat16>);
static_assert(std::same_as<KvCache<>, KvCache<float>>);

template <class T>
concept ProjectionMembers = std::semiregular<Projection<T>> && requires(Projection<T> own) {
  own = {own.weight, own.bias};
  { own.weight } -> std::same_as<View<T, 2>&>;
  { own.bias } -> std::same_as<View<T, 1>&>;
};
static_assert(ProjectionMembers<float> && ProjectionMembers<const double>);

template <class Layer, class T>
concept Projecting = requires(Layer layer) {
  { layer.query() } -> std::same_as<Projection<T>>;
  { layer.key() } -> std::same_as<Projection<T>>;
  { layer.value() } -> std::same_as<Projection<T>>;
  { layer.output() } -> std::same_as<Projection<T>>;
};

template <class S, class Layer = MultiHeadAttention<S>>
concept LayerMembers = std::copyable<Layer> && std::same_as<typename Layer::Scalar, S> && Projecting<Layer, S> &&
                       Projecting<const Layer, const S> &&
                       requires(Layer own, const Layer layer, const Rope<S> e, View<const S, 3> in, View<S, 3> out,
                                KvCache<Eigen::half> cache) {
                         Layer({.d_model = 2});
                         own.set_zero();
                         layer.forward(e, in, out);
                         layer.forward(e, in, out, {.causal = true});
                         layer.forward(e, in, in, out);
                         layer.forward(e, in, in, out, {.causal = true});
                         layer.forward(e, in, cache, out);
                         layer.forward(e, in, cache, out, {.causal = true});
                         layer.backward(e, in, in, {.x = out}, {.causal = true});
                         layer.backward(e, in, in, in, {.memory = out}, {.causal = true});
                       };
static_assert(LayerMembers<float> && LayerMembers<double>);
static_assert(std::same_as<MultiHeadAttention<>, MultiHeadAttention<float>>);

static_assert(requires(View<const float, 4> a, Eigen::Tensor<double, 4, Eigen::RowMajor> b,
                       std::optional<Index> offset) {
  { posenc::attended_distances(a) } -> std::same_as<std::vector<double>>;
  { posenc::attended_distances(b, offset) } -> std::same_as<std::vector<double>>;
  { posenc::head_divergences(a, b) } -> std::same_as<std::vector<std::vector<double>>>;
  { posenc::layer_divergence(a, b) } -> std::same_as<double>;
});

static_assert(requires(const Rope<float> rope, const Rope<double> exact, void (*kernel)(float*, Index)) {
  { posenc::diagnose_rope(rope, kernel) } -> std::same_as<Diagnosis>;
  { posenc::diagnose_rope(exact, kernel, {.tolerance = 1}) } -> std::same_as<Diagnosis>;
});

}  // namespace
}  // namespace posenc::released
