// BackwardHooks: a differentiable encoding without its type, as Hooks is for the forward pass.
#pragma once

#include <string_view>

#include "differentiable.hpp"
#include "error.hpp"
#include "hooks.hpp"
#include "isa.hpp"
#include "region.hpp"
#include "sums.hpp"
#include "timeline.hpp"

namespace posenc::detail {

/// Refers to its encoding, which must outlive it. A hook is null where there is nothing to do.
template <class Scalar>
struct BackwardHooks {
  const void* encoding = nullptr;
  void (*embeddings)(const void* encoding, View<Scalar, 3> d_x, const Tokens&, View<Scalar, 2> d_weights) = nullptr;
  typename Hooks<Scalar>::Encode queries = nullptr, keys = nullptr;
  void (*bias)(const void* encoding, Index head, double query, const Tokens& keys, Index count, const Scalar* d_scores,
               View<Scalar, 2> d_weights) = nullptr;
  Stages learned = Stages::none;  // those that may use weights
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
    check(has(hooks.learned, Stages::embedding | Stages::score),
          "only weights of the embedding and score stages have a gradient, got {} for weights of neither", name);
    check_writable(check, name, Region(d_weights));
    check_apart(check, name, Region(d_weights), "the encoding's weights", Region(weights));
  }
};

inline namespace POSENC_ISA {

/// The hook `bias` for one query and `count` keys.
template <class Scalar>
void add_bias_gradient(const BackwardHooks<Scalar>& hooks, Index head, double query, const Tokens& keys, Index count,
                       const Scalar* d_scores, WeightSums<Scalar>& sums) {
  sums.add(count, [&](Span some, const View<Scalar, 2>& to) {
    hooks.bias(hooks.encoding, head, query, Timeline::skip(keys, some.first), some.size(), d_scores + some.first, to);
  });
}

/// For those of E's members that are `wanted`, of which `learned` may use weights.
template <class E, class Scalar = typename E::Scalar>
BackwardHooks<Scalar> backward_hooks_of_members(const E& encoding, [[maybe_unused]] Stages wanted, Stages learned) {
  BackwardHooks<Scalar> hooks{.encoding = &encoding, .learned = learned};
  if constexpr (has(E::stages, Stages::embedding)) {
    const auto hook = [](const void* e, Rows<E> d_x, const Tokens& t, View<Scalar, 2> d_weights) {
      static_cast<const E*>(e)->encode_embeddings_backward(d_x, t, d_weights);
    };
    if (has(wanted, Stages::embedding)) hooks.embeddings = hook;
  }
  if constexpr (has(E::stages, Stages::query)) {
    const auto hook = [](const void* e, Rows<E> d_q, const Tokens& t) {
      static_cast<const E*>(e)->encode_queries_backward(d_q, t);
    };
    if (has(wanted, Stages::query)) hooks.queries = hook;
  }
  if constexpr (has(E::stages, Stages::key)) {
    const auto hook = [](const void* e, Rows<E> d_k, const Tokens& t) {
      static_cast<const E*>(e)->encode_keys_backward(d_k, t);
    };
    if (has(wanted, Stages::key)) hooks.keys = hook;
  }
  if constexpr (has(E::stages, Stages::score)) {
    const auto hook = [](const void* e, Index head, double query, const Tokens& keys, Index count,
                         const Scalar* d_scores, View<Scalar, 2> d_weights) {
      for (Index key = 0; key < count; ++key) {
        if (d_scores[key] == 0) continue;  // as for every hidden key, whose bias may have no derivative
        static_cast<const E*>(e)->bias_backward(head, keys.position(key) - query, d_scores[key], d_weights);
      }
    };
    if (has(learned, Stages::score)) hooks.bias = hook;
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

}  // namespace POSENC_ISA
}  // namespace posenc::detail
