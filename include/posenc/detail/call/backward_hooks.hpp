// BackwardHooks: a differentiable encoding without its type, as Hooks is for the forward pass.
#pragma once

#include "../../core/differentiable.hpp"
#include "../base/region.hpp"
#include "hooks.hpp"

namespace posenc::detail {

template <class Scalar>
using AddTileBackward = Callback<void(const TileData<Scalar>&, const TileGradients<Scalar>&)>;

/// Refers to its encoding, which must outlive it. A hook is null where there is nothing to do.
template <class Scalar>
struct BackwardHooks {
  using Weights = const View<Scalar, 2>&;

  Stages learned = Stages::none;  // those that may use weights
  Callback<void(const View<Scalar, 3>& d_x, const Tokens&, Weights d_weights)> embeddings = {};
  Encode<Scalar> queries = {}, keys = {};
  Callback<void(Index head, double query, const Tokens& keys, Index count, const Scalar* d_scores, Weights)> bias = {};
  AddTileBackward<Scalar> tile_bias = {}, tile_products = {};
};

/// An encoding in one backward call, with the gradient of its weights.
template <class Scalar>
struct Backward {
  Hooks<Scalar> forward;
  BackwardHooks<Scalar> hooks;
  View<const Scalar, 2> weights;  // only where their gradient is wanted
  View<Scalar, 2> d_weights;

  bool wants_weights() const { return is_given(d_weights); }

  void check_weights(const Check& check, std::string_view name) const {
    if (!wants_weights()) return;
    check(extents_of(d_weights) == extents_of(weights), "{} must have the shape {} of the encoding's weights, got {}",
          name, extents_of(weights), extents_of(d_weights));
    check(has(hooks.learned, Stages::embedding | Stages::score | Stages::tile),
          "only weights of the embedding, score and tile stages have a gradient, got {} for weights of none", name);
    check_writable(check, name, Region(d_weights));
    check_apart(check, name, Region(d_weights), "the encoding's weights", Region(weights));
  }
};

/// For those of E's members that are `wanted`, of which `learned` may use weights.
template <class E, class Scalar = typename E::Scalar>
BackwardHooks<Scalar> backward_hooks_of_members([[maybe_unused]] const E& encoding, [[maybe_unused]] Stages wanted,
                                                Stages learned) {
  BackwardHooks<Scalar> hooks{.learned = learned};
  if constexpr (has(E::stages, Stages::embedding)) {
    const auto member = [](const E& e, Rows<E> d_x, const Tokens& t, View<Scalar, 2> d_weights) {
      e.encode_embeddings_backward(d_x, t, d_weights);
    };
    if (has(wanted, Stages::embedding)) hooks.embeddings = {encoding, member};
  }
  if constexpr (has(E::stages, Stages::query)) {
    const auto member = [](const E& e, Rows<E> d_q, const Tokens& t) { e.encode_queries_backward(d_q, t); };
    if (has(wanted, Stages::query)) hooks.queries = {encoding, member};
  }
  if constexpr (has(E::stages, Stages::key)) {
    const auto member = [](const E& e, Rows<E> d_k, const Tokens& t) { e.encode_keys_backward(d_k, t); };
    if (has(wanted, Stages::key)) hooks.keys = {encoding, member};
  }
  if constexpr (has(E::stages, Stages::score)) {
    const auto member = [](const E& e, Index head, double query, const Tokens& keys, Index count,
                           const Scalar* d_scores, View<Scalar, 2> d_weights) {
      for (Index key = 0; key < count; ++key) {
        if (d_scores[key] == 0) continue;  // as for every hidden key, whose bias may have no derivative
        e.bias_backward(head, keys.position(key) - query, d_scores[key], d_weights);
      }
    };
    if (has(learned, Stages::score)) hooks.bias = {encoding, member};
  }
  if constexpr (has(E::stages, Stages::tile) && BiasesTiles<E>) {
    const auto member = [](const E& e, const TileData<Scalar>& tile, const TileGradients<Scalar>& gradients) {
      e.encode_tile_backward(BiasTile<Scalar>(tile), gradients);
    };
    if (has(learned, Stages::tile)) hooks.tile_bias = {encoding, member};
  }
  if constexpr (has(E::stages, Stages::tile) && ReadsTiles<E>) {
    const auto member = [](const E& e, const TileData<Scalar>& tile, const TileGradients<Scalar>& gradients) {
      e.encode_tile_backward(ProductTile<Scalar>(tile), gradients);
    };
    if (has(wanted, Stages::tile)) hooks.tile_products = {encoding, member};
  }
  return hooks;
}

/// An Error if the encoding holds one that is not differentiable.
template <DifferentiableEncoding E>
BackwardHooks<typename E::Scalar> backward_hooks_of([[maybe_unused]] const Check& check, const E& encoding) {
  if constexpr (std::is_base_of_v<MakesOwnHooks, E>) {
    return MakesOwnHooks::backward_hooks(check, encoding);
  } else {
    return backward_hooks_of_members(encoding, E::stages, ShowsWeights<E> ? E::stages : Stages::none);
  }
}

template <PositionalEncoding E, class Scalar = typename E::Scalar>
Backward<Scalar> backward_of(const Check& check, const E& encoding, const View<Scalar, 2>& d_weights = {}) {
  static_assert(DifferentiableEncoding<E>,
                "this encoding has no backward pass: give each of its stages a *_backward member, and its weights() a "
                "const overload (see posenc/core/differentiable.hpp)");
  Backward<Scalar> backward{hooks_of(encoding), {}, {}, {}};
  if (d_weights.extent(0) > 0 || d_weights.extent(1) > 0) backward.d_weights = d_weights;
  if constexpr (DifferentiableEncoding<E>) backward.hooks = backward_hooks_of(check, encoding);
  if constexpr (ShowsWeights<E>) {
    if (backward.wants_weights()) backward.weights = encoding.weights();
  }
  return backward;
}

}  // namespace posenc::detail
