// AnyEncoding: any encoding, held by value, for a model that chooses its encoding at run time. It is as fast as the
// encoding that it holds, as kernels reach both through the same hooks.
#pragma once

#include "../core/hooks.hpp"
#include "../detail/call/call_positions.hpp"
#include "../detail/call/held_encoding.hpp"

namespace posenc {

template <detail::Arithmetic ScalarType = float>
class AnyEncoding : detail::MakesOwnHooks {
 public:
  using Scalar = ScalarType;

  /// Those for which it has members. stages_of(encoding) gives those that it has, which may include the tile stage.
  static constexpr Stages stages = Stages::embedding | Stages::query | Stages::key | Stages::score;

  /// There is no default constructor: a forgotten encoding must not pass for NoPE.
  template <class E>
    requires(!std::derived_from<E, AnyEncoding> && PositionalEncoding<E> && std::same_as<typename E::Scalar, Scalar>)
  AnyEncoding(E encoding) : held_(std::make_shared<E>(std::move(encoding))) {}

  AnyEncoding(const AnyEncoding& other) : AnyEncoding(other.held().copy()) {}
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
    return const_cast<E*>(std::as_const(*this).template get_if<E>());
  }
  template <PositionalEncoding E>
  const E* get_if() const {
    const bool holds = held().type == &detail::type_marker<std::remove_const_t<E>>;
    return holds ? static_cast<const E*>(held_.encoding.get()) : nullptr;
  }

  Limits limits() const { return hooks().limits; }
  void encode_embeddings(View<Scalar, 3> x, const Tokens& tokens) const { encode(hooks().embeddings, x, tokens); }
  void encode_queries(View<Scalar, 3> q, const Tokens& tokens) const { encode(hooks().queries, q, tokens); }
  void encode_keys(View<Scalar, 3> k, const Tokens& tokens) const { encode(hooks().keys, k, tokens); }

  /// An Error if the held encoding has a key stage and no such member.
  void decode_keys(View<Scalar, 3> k, const Tokens& tokens) const {
    const auto own = hooks();
    own.check_decodes(detail::Check("AnyEncoding"));
    encode(own.decode_keys, k, tokens);
  }

  /// An Error if the held encoding has a tile stage, whose terms this would leave out.
  Scalar bias(Index head, double distance) const {
    const auto own = hooks();
    check_no_tiles(own, "AnyEncoding::bias");
    Scalar score = 0;
    if (own.add_bias) own.add_bias(head, 0, detail::CallPositions::counting_from(distance), 1, &score);
    return score;
  }

  /// These are an Error if the held encoding is not differentiable.
  void encode_embeddings_backward(View<Scalar, 3> d_x, const Tokens& tokens, View<Scalar, 2> d_weights) const {
    if (const auto own = backward_hooks(); own.embeddings) own.embeddings(d_x, tokens, d_weights);
  }
  void encode_queries_backward(View<Scalar, 3> d_q, const Tokens& tokens) const {
    if (const auto own = backward_hooks(); own.queries) own.queries(d_q, tokens);
  }
  void encode_keys_backward(View<Scalar, 3> d_k, const Tokens& tokens) const {
    if (const auto own = backward_hooks(); own.keys) own.keys(d_k, tokens);
  }
  void bias_backward(Index head, double distance, Scalar d_score, View<Scalar, 2> d_weights) const {
    check_no_tiles(hooks(), "AnyEncoding::bias_backward");
    if (const auto own = backward_hooks(); own.bias)
      own.bias(head, 0, detail::CallPositions::counting_from(distance), 1, &d_score, d_weights);
  }

 private:
  friend struct detail::MakesOwnHooks;
  using Held = detail::HeldEncoding<AnyEncoding, Scalar>;

  const Held& held() const {
    detail::Check("AnyEncoding")(held_.encoding != nullptr,
                                 "it must hold an encoding, got one that has been moved from");
    return held_;
  }

  detail::Hooks<Scalar> hooks() const { return held().hooks(); }
  detail::BackwardHooks<Scalar> backward_hooks(const detail::Check& check = detail::Check("AnyEncoding")) const {
    return held().backward_hooks(check);
  }

  static void check_no_tiles(const detail::Hooks<Scalar>& own, const char* call) {
    const detail::Check check(call);
    check(!own.has_tiles(), "the scores must depend on a distance alone, got an encoding with a tile stage");
  }

  static void encode(const detail::Encode<Scalar>& hook, const View<Scalar, 3>& x, const Tokens& tokens) {
    if (hook) hook(x, tokens);
  }

  Held held_;
};

template <PositionalEncoding E>
AnyEncoding(E) -> AnyEncoding<typename E::Scalar>;

}  // namespace posenc
