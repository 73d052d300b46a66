// The calls that take several tensors. Through the public templates, attention alone would be compiled for 4^4 choices
// of element types, so these go in below them. No other file of the C interface knows the library's inside.
#pragma once

#include <variant>

#include "../../attention/fused.hpp"
#include "../../attention/kv_cache.hpp"
#include "../../encodings/any_encoding.hpp"
#include "../../encodings/resize_grid.hpp"
#include "attention.hpp"
#include "status.hpp"
#include "tensors.hpp"

namespace posenc::detail::c {

template <class Scalar, int Rank>
Operand<Scalar> operand(const AnyView<Rank>& tensor) {
  return std::visit([](const auto& view) { return Operand<Scalar>(view); }, tensor);
}

template <class Scalar>
KeyValues<Scalar> any_key_values(const AnyView<4>& k, const AnyView<4>& v) {
  const auto key_tensor = [](const auto& view) { return KeyTensor<Scalar>(view); };
  return {std::visit(key_tensor, k), std::visit(key_tensor, v)};
}

template <class Scalar>
void attend_tensors(const AnyEncoding<Scalar>& encoding, const AnyView<4>& q, const AnyView<4>& k, const AnyView<4>& v,
                    const AnyView<4>& out, const AttentionOptions& options) {
  run_attention(check, hooks_of(encoding), operand<Scalar>(q), any_key_values<Scalar>(k, v), operand<Scalar>(out),
                options);
}

template <class Scalar>
void attend_pages(const AnyEncoding<Scalar>& encoding, const AnyView<4>& q, const AnyPagedKv& paged,
                  const AnyView<4>& out, const AttentionOptions& options) {
  KeyValues<Scalar> kv = any_key_values<Scalar>(paged.keys, paged.values);
  kv.layout.table = {paged.pages, paged.lengths};
  run_attention(check, hooks_of(encoding), operand<Scalar>(q), kv, operand<Scalar>(out), options);
}

template <class Scalar, class T>
void attend_cache(const AnyEncoding<Scalar>& encoding, const AnyView<4>& q, const KvCache<T>& cache,
                  const AnyView<4>& out, const AttentionOptions& options) {
  const CacheCall<Scalar> call(check, hooks_of(encoding), cache);
  run_cached_attention(call, operand<Scalar>(q), operand<Scalar>(out), options);
}

template <class Scalar, class T>
void append(KvCache<T>& cache, const AnyEncoding<Scalar>& encoding, const AnyView<4>& k, const AnyView<4>& v,
            const Positions* positions) {
  const Operand<Scalar> keys = operand<Scalar>(k), values = operand<Scalar>(v);
  const CacheCall<Scalar> call(check, hooks_of(encoding), cache);
  run_append(call, keys, values, positions);
}

inline void resize_table(const AnyView<3>& table, const AnyView<3>& out, const ResizeOptions& options) {
  run_resize(operand<double>(table), operand<double>(out), options);
}

}  // namespace posenc::detail::c
