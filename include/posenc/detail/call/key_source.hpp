// KeySource: the one source of keys and values, for the forward pass, the backward pass and the weights.
//
// It answers one question, for plain tensors, a cache's ring and pages alike: where is the next run of this KV head's
// keys?
#pragma once

#include <optional>

#include "operand.hpp"
#include "problem.hpp"

namespace posenc::detail {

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
  KeyLayout layout = {};
  std::optional<Operand<Scalar>> raw_sinks = {};  // if given, these are encoded and used in place of the first keys
};

template <class Scalar, class K, class V>
KeyValues<Scalar> key_values(const View<K, 4>& k, const View<V, 4>& v) {
  return {KeyTensor<Scalar>(k), KeyTensor<Scalar>(v)};
}

/// Keys that lie at [batch, head, row] and in the rows after it, as do their values.
struct KeyRun {
  Span keys;
  Index batch = 0, head = 0, row = 0;
  bool is_raw_sink = false, needs_encoding = false;
};

/// Refers to its arguments.
template <class Scalar>
class KeySource {
 public:
  const KeyValues<Scalar>& memory;

  /// `pages` are those of a paged sequence.
  KeySource(const Problem& problem, const Encode<Scalar>& encode, const KeyValues<Scalar>& kv,
            const std::int32_t* pages = nullptr)
      : memory(kv), p_(problem), encode_(encode), pages_(pages) {}

  /// Whether any run needs encoding.
  bool has_raw_keys() const { return encode_ && (memory.raw_sinks || !p_.keys_encoded()); }

  bool is_paged() const { return pages_ != nullptr; }

  /// Where some paged keys lie in k or v, in bytes from the start of their head in page 0.
  POSENC_NOINLINE void locate(Span keys, const Region& x, Index* offsets) const {
    const Index page_size = x.extents[2], page_stride = x.strides[0], stride = x.strides[2];
    const std::int32_t* page = pages_ + keys.first / page_size;
    for (Index i = 0, row = keys.first % page_size; i < keys.size(); ++page, row = 0) {
      for (const Index start = *page * page_stride; row < page_size && i < keys.size(); ++row)
        offsets[i++] = start + row * stride;
    }
  }

  /// The first of `keys` that lie in one run.
  KeyRun run(KvHead head, Span keys) const {
    if (keys.empty()) return {};
    if (pages_ != nullptr) {
      const Index page_size = memory.k.extents[2], row = keys.first % page_size;
      return {keys.piece(0, page_size - row), pages_[keys.first / page_size], head.head, row};
    }
    const KeyOrder& order = memory.layout.order;
    const bool is_raw_sink = memory.raw_sinks && keys.first < order.sinks;
    return {order.first_run(keys),
            head.batch,
            head.head,
            p_.origin.key + order.row(keys.first),
            is_raw_sink,
            encode_ && (is_raw_sink || !p_.keys_encoded())};
  }

  /// As encoded Scalars, [keys, head_dim].
  POSENC_NOINLINE void load_keys(KvHead head, Span keys, Scalar* to) const {
    for (KeyRun now = run(head, keys); !now.keys.empty(); now = run(head, {now.keys.last, keys.last})) {
      Scalar* const rows = to + (now.keys.first - keys.first) * p_.head_dim;
      const Operand<Scalar>& k = now.is_raw_sink ? *memory.raw_sinks : memory.k;
      k.load(now.batch, now.head, now.row, rows, now.keys.size());
      if (!now.needs_encoding) continue;
      encode_({rows, {1, now.keys.size(), p_.head_dim}},
              p_.key_positions.tokens(head.batch, now.keys.first, head.head));
    }
  }

  /// Keys that need no encoding, in their own element type.
  void copy_keys(KvHead head, Span keys, void* to) const {
    const Index bytes = p_.head_dim * memory.k.element_size;
    for (Index i = 0; i < keys.size(); ++i) {
      const KeyRun key = run(head, keys.piece(i, 1));
      std::memcpy(static_cast<std::byte*>(to) + i * bytes, memory.k.row(key.batch, key.head, key.row), to_size(bytes));
    }
  }

  /// As Scalars, [keys, value_dim], `stride` apart.
  POSENC_NOINLINE void load_values(KvHead head, Span keys, Scalar* to, Index stride) const {
    for (KeyRun now = run(head, keys); !now.keys.empty(); now = run(head, {now.keys.last, keys.last})) {
      memory.v.load(now.batch, now.head, now.row, to + (now.keys.first - keys.first) * stride, now.keys.size(), stride);
    }
  }

 private:
  const Problem& p_;
  const Encode<Scalar>& encode_;
  const std::int32_t* pages_;
};

}  // namespace posenc::detail
