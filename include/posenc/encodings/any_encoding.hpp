// AnyEncoding: any encoding, held by value, for a model that chooses its encoding at run time. It is as fast as the
// encoding that it holds, as kernels reach both through the same hooks.
#pragma once

#include <concepts>
#include <memory>
#include <type_traits>
#include <utility>

#include "../core/backward_hooks.hpp"
#include "../core/encoding.hpp"
#include "../core/error.hpp"
#include "../core/hooks.hpp"
#include "../core/isa.hpp"
#include "../core/timeline.hpp"

namespace posenc {

template <detail::Arithmetic ScalarType>
class AnyEncoding;

namespace detail {

template <class Scalar>
struct HeldEncoding {
  virtual ~HeldEncoding() = default;
  virtual std::unique_ptr<HeldEncoding> copy() const = 0;
  virtual AnyEncoding<Scalar> at_length(Index length) const = 0;
  virtual Hooks<Scalar> hooks() const = 0;
  virtual BackwardHooks<Scalar> backward_hooks(const Check& check) const = 0;
  virtual View<Scalar, 2> weights() = 0;
  virtual View<const Scalar, 2> const_weights() = 0;
  virtual void* get_if(const void* marker) = 0;
};

inline namespace POSENC_ISA {

template <class E, class Scalar = typename E::Scalar>
struct Held final : HeldEncoding<Scalar> {
  E encoding;

  explicit Held(E value) : encoding(std::move(value)) {}

  std::unique_ptr<HeldEncoding<Scalar>> copy() const override { return std::make_unique<Held>(encoding); }
  Hooks<Scalar> hooks() const override { return hooks_of(encoding); }
  void* get_if(const void* marker) override { return marker == &type_marker<E> ? &encoding : nullptr; }

  BackwardHooks<Scalar> backward_hooks(const Check& check) const override {
    if constexpr (DifferentiableEncoding<E>) {
      return backward_hooks_of(check, encoding);
    } else {
      check.fail(
          "the encoding must be a DifferentiableEncoding, got one with no backward pass: give each of its stages a "
          "*_backward member, and its weights() a const overload");
    }
  }

  AnyEncoding<Scalar> at_length([[maybe_unused]] Index length) const override {
    if constexpr (requires { encoding.at_length(length); }) {
      return encoding.at_length(length);
    } else {
      return encoding;
    }
  }

  View<Scalar, 2> weights() override { return weights_as<Scalar>(encoding); }
  View<const Scalar, 2> const_weights() override {
    if constexpr (ShowsWeights<E>) {
      return weights_as<const Scalar>(std::as_const(encoding));
    } else {
      return weights_as<const Scalar>(encoding);
    }
  }

  template <class T, class Owner>
  static View<T, 2> weights_as([[maybe_unused]] Owner& owner) {
    if constexpr (requires { owner.weights(); }) {
      using Weights = decltype(owner.weights());
      static_assert(is_view<Weights> || Borrowed<Weights>, "weights() must return a View, not a copy of a tensor");
      static_assert(std::is_convertible_v<Weights, View<const Scalar, 2>>, "weights() must be a matrix of Scalar");
      if constexpr (std::is_convertible_v<Weights, View<T, 2>>) {
        return owner.weights();
      } else {
        Check("AnyEncoding::weights").fail("the weights must be writable, got const ones; use a const AnyEncoding");
      }
    } else {
      return {};
    }
  }
};

}  // namespace POSENC_ISA
}  // namespace detail

template <detail::Arithmetic ScalarType = float>
class AnyEncoding : detail::MakesOwnHooks {
 public:
  using Scalar = ScalarType;

  /// Those that it may have. stages_of(encoding) gives those that it has.
  static constexpr Stages stages = Stages::embedding | Stages::query | Stages::key | Stages::score;

  /// There is no default constructor: a forgotten encoding must not pass for NoPE.
  template <class E>
    requires(!std::derived_from<E, AnyEncoding> && PositionalEncoding<E> && std::same_as<typename E::Scalar, Scalar>)
  POSENC_ISA_TAG AnyEncoding(E encoding) : held_(std::make_unique<detail::Held<E>>(std::move(encoding))) {}

  AnyEncoding(const AnyEncoding& other) : held_(other.held().copy()) {}
  AnyEncoding(AnyEncoding&&) noexcept = default;
  // Not one operator by value, which would make the copy assignment of a struct with such a member noexcept.
  AnyEncoding& operator=(const AnyEncoding& other) { return *this = AnyEncoding(other); }
  AnyEncoding& operator=(AnyEncoding&&) noexcept = default;
  ~AnyEncoding() = default;

  /// The learned weights; 0 x 0 if there are none.
  View<Scalar, 2> weights() { return held().weights(); }
  View<const Scalar, 2> weights() const { return held().const_weights(); }

  /// The encoding for a context of `length` tokens; a copy, for one that does not depend on it.
  [[nodiscard]] AnyEncoding at_length(Index length) const {
    detail::Check("AnyEncoding::at_length").between("length", length, 0, detail::max_position);
    return held().at_length(length);
  }

  /// The held encoding if it is an E, else null.
  template <PositionalEncoding E>
  E* get_if() {
    return static_cast<E*>(held().get_if(&detail::type_marker<std::remove_const_t<E>>));
  }
  template <PositionalEncoding E>
  const E* get_if() const {
    return static_cast<const E*>(held().get_if(&detail::type_marker<std::remove_const_t<E>>));
  }

  Limits limits() const { return hooks().limits; }
  void encode_embeddings(View<Scalar, 3> x, const Tokens& tokens) const { encode(&Hooks::embeddings, x, tokens); }
  void encode_queries(View<Scalar, 3> q, const Tokens& tokens) const { encode(&Hooks::queries, q, tokens); }
  void encode_keys(View<Scalar, 3> k, const Tokens& tokens) const { encode(&Hooks::keys, k, tokens); }

  Scalar bias(Index head, double distance) const {
    const Hooks own = hooks();
    Scalar score = 0;
    if (own.add_bias != nullptr)
      own.add_bias(own.encoding, head, 0, detail::Timeline::counting_from(distance), 1, &score);
    return score;
  }

  /// These are an Error if the held encoding is not differentiable.
  void encode_embeddings_backward(View<Scalar, 3> d_x, const Tokens& tokens, View<Scalar, 2> d_weights) const {
    if (const auto own = backward_hooks(); own.embeddings) own.embeddings(own.encoding, d_x, tokens, d_weights);
  }
  void encode_queries_backward(View<Scalar, 3> d_q, const Tokens& tokens) const {
    if (const auto own = backward_hooks(); own.queries) own.queries(own.encoding, d_q, tokens);
  }
  void encode_keys_backward(View<Scalar, 3> d_k, const Tokens& tokens) const {
    if (const auto own = backward_hooks(); own.keys) own.keys(own.encoding, d_k, tokens);
  }
  void bias_backward(Index head, double distance, Scalar d_score, View<Scalar, 2> d_weights) const {
    if (const auto own = backward_hooks(); own.bias)
      own.bias(own.encoding, head, 0, detail::Timeline::counting_from(distance), 1, &d_score, d_weights);
  }

 private:
  friend struct detail::MakesOwnHooks;
  using Hooks = detail::Hooks<Scalar>;

  detail::HeldEncoding<Scalar>& held() const {
    detail::Check("AnyEncoding")(held_ != nullptr, "it must hold an encoding, got one that has been moved from");
    return *held_;
  }

  Hooks hooks() const { return held().hooks(); }
  detail::BackwardHooks<Scalar> backward_hooks(const detail::Check& check = detail::Check("AnyEncoding")) const {
    return held().backward_hooks(check);
  }

  void encode(typename Hooks::Encode Hooks::*stage, const View<Scalar, 3>& x, const Tokens& tokens) const {
    const Hooks own = hooks();
    if (own.*stage != nullptr) (own.*stage)(own.encoding, x, tokens);
  }

  std::unique_ptr<detail::HeldEncoding<Scalar>> held_;
};

template <PositionalEncoding E>
AnyEncoding(E) -> AnyEncoding<typename E::Scalar>;

}  // namespace posenc
