// HeldEncoding: what an AnyEncoding owns. It is an encoding on the heap, with a callback for each thing that is asked
// of it.
#pragma once

#include <memory>

#include "backward_hooks.hpp"

namespace posenc::detail {

template <class T, class Owner>
View<T, 2> weights_of([[maybe_unused]] Owner& owner) {
  if constexpr (requires { owner.weights(); }) {
    using Weights = decltype(owner.weights());
    static_assert(is_view<Weights> || Borrowed<Weights>, "weights() must return a View, not a copy of a tensor");
    static_assert(std::is_convertible_v<Weights, View<const T, 2>>, "weights() must be a matrix of Scalar");
    if constexpr (std::is_convertible_v<Weights, View<T, 2>>) {
      return owner.weights();
    } else {
      Check("AnyEncoding::weights").fail("the weights must be writable, got const ones; use a const AnyEncoding");
    }
  } else {
    return {};
  }
}

/// Any is the AnyEncoding, which is not complete yet.
template <class Any, class Scalar>
struct HeldEncoding {
  std::shared_ptr<void> encoding;  // shared with nothing: it knows how to destroy a type that is forgotten
  const void* type;
  Callback<Any()> copy;
  Callback<Any(Index)> at_length;
  Callback<Hooks<Scalar>()> hooks;
  Callback<BackwardHooks<Scalar>(const Check&)> backward_hooks;
  Callback<View<Scalar, 2>()> weights;
  Callback<View<const Scalar, 2>()> const_weights;

  template <class E>
  explicit HeldEncoding(const std::shared_ptr<E>& held)
      : encoding(held),
        type(&type_marker<E>),
        copy(*held, [](const E& e) { return Any(e); }),
        at_length(*held, [](const E& e, Index length) { return at_length_of(e, length); }),
        hooks(*held, [](const E& e) { return hooks_of(e); }),
        backward_hooks(*held, [](const E& e, const Check& check) { return checked_backward_hooks(check, e); }),
        weights(*held, [](E& e) { return weights_of<Scalar>(e); }),
        const_weights(*held,
                      [](std::conditional_t<ShowsWeights<E>, const E, E>& e) { return weights_of<const Scalar>(e); }) {}

  template <class E>
  static Any at_length_of(const E& e, [[maybe_unused]] Index length) {
    if constexpr (requires { e.at_length(length); }) {
      return e.at_length(length);
    } else {
      return e;
    }
  }

  template <class E>
  static BackwardHooks<Scalar> checked_backward_hooks(const Check& check, [[maybe_unused]] const E& encoding) {
    if constexpr (DifferentiableEncoding<E>) {
      return backward_hooks_of(check, encoding);
    } else {
      check.fail(
          "the encoding must be a DifferentiableEncoding, got one with no backward pass: give each of its stages a "
          "*_backward member, and its weights() a const overload");
    }
  }
};

}  // namespace posenc::detail
