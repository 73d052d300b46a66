// Hooks: an encoding without its type. Kernels call a hook once for a whole tile, so they are compiled once for all
// encodings, and AnyEncoding and a user's own type run as fast as the built-in ones.
#pragma once

#include <cstdint>

#include "encoding.hpp"
#include "error.hpp"
#include "isa.hpp"
#include "tokens.hpp"
#include "view.hpp"

namespace posenc {
namespace detail {

/// Its address names a type, where typeid would need RTTI.
template <class E>
inline char type_marker = 0;

/// Refers to its encoding, which must outlive it. A hook is null at a stage that the encoding lacks.
template <class Scalar>
struct Hooks {
  using Encode = void (*)(const void* encoding, View<Scalar, 3>, const Tokens&);
  template <class Real>
  using AddBias = void (*)(const void* encoding, Index head, double query, const Tokens& keys, Index count,
                           Real* scores);

  const void* encoding = nullptr;
  Limits limits = {};
  Encode embeddings = nullptr, queries = nullptr, keys = nullptr;
  AddBias<Scalar> add_bias = nullptr;
  AddBias<double> add_unrounded_bias = nullptr;

  Stages stages() const {
    const auto stage = [](bool present, Stages value) { return present ? value : Stages::none; };
    return stage(embeddings != nullptr, Stages::embedding) | stage(queries != nullptr, Stages::query) |
           stage(keys != nullptr, Stages::key) | stage(add_bias != nullptr, Stages::score);
  }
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

inline namespace POSENC_ISA {

template <class E, class Real>
void add_bias_of(const void* erased, Index head, double query, const Tokens& keys, Index count, Real* scores) {
  const auto bias = [&encoding = *static_cast<const E*>(erased), head](double distance) {
    return static_cast<Real>(Unrounded<E>::bias(encoding, head, distance));
  };
  if (!keys.consecutive()) {
    for (Index key = 0; key < count; ++key) scores[key] += bias(keys.position(key) - query);
    return;
  }
  // Counting in int lets the compiler vectorise: only AVX-512 converts packets of 64-bit integers.
  constexpr Index run = 1 << 30;
  for (Index first = 0; first < count; first += run) {
    const double distance = keys.position(first) - query;
    const auto length = static_cast<int>(min_of(run, count - first));
    for (int key = 0; key < length; ++key) scores[first + key] += bias(distance + key);
  }
}

/// For those of E's members that are `wanted`.
template <class E>
Hooks<typename E::Scalar> hooks_of_members(const E& encoding, [[maybe_unused]] Stages wanted) {
  Hooks<typename E::Scalar> hooks{.encoding = &encoding, .limits = encoding.limits()};
  if constexpr (has(E::stages, Stages::embedding)) {
    const auto hook = [](const void* e, Rows<E> x, const Tokens& t) {
      static_cast<const E*>(e)->encode_embeddings(x, t);
    };
    if (has(wanted, Stages::embedding)) hooks.embeddings = hook;
  }
  if constexpr (has(E::stages, Stages::query)) {
    const auto hook = [](const void* e, Rows<E> q, const Tokens& t) { static_cast<const E*>(e)->encode_queries(q, t); };
    if (has(wanted, Stages::query)) hooks.queries = hook;
  }
  if constexpr (has(E::stages, Stages::key)) {
    const auto hook = [](const void* e, Rows<E> k, const Tokens& t) { static_cast<const E*>(e)->encode_keys(k, t); };
    if (has(wanted, Stages::key)) hooks.keys = hook;
    if (hooks.limits.fingerprint == 0) hooks.limits.fingerprint = reinterpret_cast<std::uintptr_t>(&type_marker<E>);
  }
  if constexpr (has(E::stages, Stages::score)) {
    if (has(wanted, Stages::score)) {
      hooks.add_bias = add_bias_of<E, typename E::Scalar>;
      hooks.add_unrounded_bias = add_bias_of<E, double>;
    }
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

}  // namespace POSENC_ISA
}  // namespace detail

/// The stages at which an encoding acts. For an AnyEncoding, those of the encoding that it holds.
template <PositionalEncoding E>
Stages stages_of([[maybe_unused]] const E& encoding) {
  if constexpr (std::is_base_of_v<detail::MakesOwnHooks, E>) {
    return detail::MakesOwnHooks::hooks(encoding).stages();
  } else {
    return E::stages;
  }
}

}  // namespace posenc
