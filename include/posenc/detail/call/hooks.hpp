// Hooks: an encoding without its type. Kernels call a hook once for a whole tile, so they are compiled once for all
// encodings, and AnyEncoding and a user's own type run as fast as the built-in ones.
#pragma once

#include <cstdint>

#include "../../core/encoding.hpp"
#include "../base/callback.hpp"
#include "../kernels/tables.hpp"

namespace posenc::detail {

/// Its address names a type, where typeid would need RTTI.
template <class E>
inline char type_marker = 0;

template <class Scalar>
using Encode = Callback<void(const View<Scalar, 3>&, const Tokens&)>;

template <class Real>
using AddBias = Callback<void(Index head, double query, const Tokens& keys, Index count, Real* scores)>;

template <class Scalar>
using AddTile = Callback<void(const TileData<Scalar>&)>;

/// Refers to its encoding, which must outlive it. A hook is null at a stage that the encoding lacks.
template <class Scalar>
struct Hooks {
  Limits limits = {};
  Encode<Scalar> embeddings = {}, queries = {}, keys = {};
  AddBias<Scalar> add_bias = {};
  AddBias<double> add_unrounded_bias = {};
  Encode<Scalar> decode_keys = {};                     // null also where the encoding has not opted in
  Rotation<Scalar> rotation = {};                      // given where the query and key stages are just that
  AddTile<Scalar> tile_bias = {}, tile_products = {};  // after the softcap, and before it

  bool has_tiles() const { return tile_bias || tile_products; }

  /// What shift_keys needs of a key stage.
  void check_decodes(const Check& check) const {
    check(!keys || static_cast<bool>(decode_keys),
          "the encoding must be able to undo its key stage, got one with no member decode_keys");
  }

  Stages stages() const {
    const auto stage = [](const auto& hook, Stages value) { return hook ? value : Stages::none; };
    return stage(embeddings, Stages::embedding) | stage(queries, Stages::query) | stage(keys, Stages::key) |
           stage(add_bias, Stages::score) | stage(has_tiles(), Stages::tile);
  }
};

/// An encoding that only rotates may specialise this, and then its 16-bit tensors need no buffer. A member would not
/// do: a derived type would inherit it, whatever its own stages do.
template <class E>
struct PlainRotation {
  static Rotation<typename E::Scalar> of(const E& /*encoding*/) { return {}; }
};

/// The base of encodings whose stages are known only at run time. They make their own hooks.
struct MakesOwnHooks {
  template <class E>
  static auto hooks(const E& encoding) {
    return encoding.hooks();
  }

  template <class E>
  static auto backward_hooks(const Check& check, const E& encoding) {
    return encoding.backward_hooks(check);
  }
};

template <class Real, class E>
AddBias<Real> bias_hook_of(const E& encoding) {
  return {encoding, [](const E& e, Index head, double query, const Tokens& keys, Index count, Real* scores) {
            const auto bias = [&](double distance) { return static_cast<Real>(Unrounded<E>::bias(e, head, distance)); };
            constexpr int run = 32;   // -O2 vectorises only a loop of known length
            const Tokens own = keys;  // a copy, which no store can change
            Index key = 0;
            for (; key + run <= count; key += run) {
              Real biases[run];
              if (own.consecutive()) {
                for (int i = 0; i < run; ++i) biases[i] = bias(own.position(key) - query + i);
              } else {
                for (int i = 0; i < run; ++i) biases[i] = bias(own.position(key + i) - query);
              }
              for (int i = 0; i < run; ++i) scores[key + i] += biases[i];
            }
            for (; key < count; ++key) scores[key] += bias(keys.position(key) - query);
          }};
}

/// For those of E's members that are `wanted`.
template <class E, class Scalar = typename E::Scalar>
Hooks<Scalar> hooks_of_members(const E& encoding, [[maybe_unused]] Stages wanted) {
  Hooks<Scalar> hooks{.limits = encoding.limits(), .rotation = PlainRotation<E>::of(encoding)};
  if constexpr (has(E::stages, Stages::embedding)) {
    const auto member = [](const E& e, Rows<E> x, const Tokens& t) { e.encode_embeddings(x, t); };
    if (has(wanted, Stages::embedding)) hooks.embeddings = {encoding, member};
  }
  if constexpr (has(E::stages, Stages::query)) {
    const auto member = [](const E& e, Rows<E> q, const Tokens& t) { e.encode_queries(q, t); };
    if (has(wanted, Stages::query)) hooks.queries = {encoding, member};
  }
  if constexpr (has(E::stages, Stages::key)) {
    const auto member = [](const E& e, Rows<E> k, const Tokens& t) { e.encode_keys(k, t); };
    if (has(wanted, Stages::key)) hooks.keys = {encoding, member};
    if constexpr (DecodesKeys<E>) {
      if (hooks.keys)
        hooks.decode_keys = {encoding, [](const E& e, Rows<E> k, const Tokens& t) { e.decode_keys(k, t); }};
    }
    if (hooks.limits.fingerprint == 0) hooks.limits.fingerprint = reinterpret_cast<std::uintptr_t>(&type_marker<E>);
  }
  if constexpr (has(E::stages, Stages::score)) {
    if (has(wanted, Stages::score)) {
      hooks.add_bias = bias_hook_of<Scalar>(encoding);
      hooks.add_unrounded_bias = bias_hook_of<double>(encoding);
    }
  }
  if constexpr (has(E::stages, Stages::tile) && BiasesTiles<E>) {
    const auto member = [](const E& e, const TileData<Scalar>& tile) { e.encode_tile(BiasTile<Scalar>(tile)); };
    if (has(wanted, Stages::tile)) hooks.tile_bias = {encoding, member};
  }
  if constexpr (has(E::stages, Stages::tile) && ReadsTiles<E>) {
    const auto member = [](const E& e, const TileData<Scalar>& tile) { e.encode_tile(ProductTile<Scalar>(tile)); };
    if (has(wanted, Stages::tile)) hooks.tile_products = {encoding, member};
  }
  return hooks;
}

template <PositionalEncoding E>
Hooks<typename E::Scalar> hooks_of(const E& encoding) {
  if constexpr (std::is_base_of_v<MakesOwnHooks, E>) {
    return MakesOwnHooks::hooks(encoding);
  } else {
    return hooks_of_members(encoding, E::stages);
  }
}

}  // namespace posenc::detail
