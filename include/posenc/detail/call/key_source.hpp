// KeySource: the one source of keys and values, for the forward pass, the backward pass and the weights.
//
// It answers one question: where is the next run of this KV head's keys? In plain tensors, key i is row i. A streaming
// cache keeps its first tokens in place, and the others in a ring that has turned once for each token evicted:
//
//   sinks 2, ring 5, evicted 3        row   0 1 2 3 4 5 6
//                                     key   0 1 4 5 6 2 3
#pragma once

#include <optional>

#include "operand.hpp"
#include "problem.hpp"

namespace posenc::detail {

struct KeyOrder {
  Index sinks = 0, ring = 0, evicted = 0;

  Index row(Index key) const { return evicted == 0 || key < sinks ? key : sinks + (key - sinks + evicted) % ring; }

  /// The first of `keys` that lie in consecutive rows, and on one side of the sinks' end.
  Span first_run(Span keys) const {
    if (evicted == 0 || keys.empty()) return keys;
    return {keys.first, min_of(keys.last, keys.first < sinks ? sinks : keys.first + sinks + ring - row(keys.first))};
  }
};

/// A tensor of keys or values, with the products that read it as it lies.
template <class Scalar>
struct KeyTensor : Operand<Scalar> {
  Product<Scalar> multiply, dot;  // null where it must be converted first

  template <class T>
  explicit KeyTensor(const View<T, 4>& view)
      : KeyTensor(view, kernels<ProductKernels<Scalar, std::remove_const_t<T>>>()) {}

  template <class T, class Products>
  KeyTensor(const View<T, 4>& view, const Products& own)
      : Operand<Scalar>(view), multiply(own.multiply), dot(own.dot) {}
};

/// The memory of one call's keys and values.
template <class Scalar>
struct KeyValues {
  KeyTensor<Scalar> k, v;
  KeyOrder order = {};
  std::optional<Operand<Scalar>> raw_sinks = {};  // if given, these are encoded and used in place of the first keys
};

template <class Scalar, class K, class V>
KeyValues<Scalar> key_values(const View<K, 4>& k, const View<V, 4>& v) {
  return {KeyTensor<Scalar>(k), KeyTensor<Scalar>(v)};
}

/// Keys that lie at [batch, head, row] and in the rows after it, as do their values.
struct KeyRun {
  Span keys;
  Index batch, head, row;
  bool is_raw_sink, needs_encoding;
};

/// Refers to its arguments.
template <class Scalar>
class KeySource {
 public:
  const KeyValues<Scalar>& memory;

  KeySource(const Problem& problem, const Encode<Scalar>& encode, const KeyValues<Scalar>& kv)
      : memory(kv), p_(problem), encode_(encode) {}

  /// The first of `keys` that lie in one run.
  KeyRun run(KvHead head, Span keys) const {
    const bool is_raw_sink = memory.raw_sinks && keys.first < memory.order.sinks;
    return {memory.order.first_run(keys),
            head.batch,
            head.head,
            keys.empty() ? 0 : memory.order.row(keys.first),
            is_raw_sink,
            encode_ && (is_raw_sink || !p_.options.keys_encoded)};
  }

  /// As encoded Scalars, [keys, head_dim].
  POSENC_NOINLINE void load_keys(KvHead head, Span keys, Scalar* to) const {
    for (KeyRun now = run(head, keys); !now.keys.empty(); now = run(head, {now.keys.last, keys.last})) {
      Scalar* const rows = to + (now.keys.first - keys.first) * p_.head_dim;
      const Operand<Scalar>& k = now.is_raw_sink ? *memory.raw_sinks : memory.k;
      k.load(now.batch, now.head, now.row, rows, now.keys.size());
      if (!now.needs_encoding) continue;
      encode_({rows, {1, now.keys.size(), p_.head_dim}}, p_.key_positions.tokens(head.batch, now.keys.first));
    }
  }

  /// As Scalars, [keys, value_dim].
  POSENC_NOINLINE void load_values(KvHead head, Span keys, Scalar* to) const {
    for (KeyRun now = run(head, keys); !now.keys.empty(); now = run(head, {now.keys.last, keys.last})) {
      memory.v.load(now.batch, now.head, now.row, to + (now.keys.first - keys.first) * p_.value_dim, now.keys.size());
    }
  }

 private:
  const Problem& p_;
  const Encode<Scalar>& encode_;
};

/// A checked call of attention, with its encoding and its tensors, to which it refers.
template <class Scalar>
struct AttentionCall : Problem {
  const Hooks<Scalar>& hooks;
  const Operand<Scalar>&q, &out;
  KeySource<Scalar> source;

  AttentionCall(const Check& check, const Hooks<Scalar>& encoding, const Operand<Scalar>& given_q,
                const KeyValues<Scalar>& kv, const Operand<Scalar>& given_out, const AttentionOptions& given)
      : Problem(check, encoding, given_q, kv.k, kv.v, given_out, given),
        hooks(encoding),
        q(given_q),
        out(given_out),
        source(*this, encoding.keys, kv) {}
  AttentionCall(const AttentionCall&) = delete;
};

}  // namespace posenc::detail
