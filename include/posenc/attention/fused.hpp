// attention: the encoding, the softmax and both products in one pass over tiles, in memory linear in the length.
// The result is the same, bit for bit, on any number of threads.
#pragma once

#include "../core/hooks.hpp"
#include "../detail/schedule/forward.hpp"
#include "options.hpp"

namespace posenc {

/// out = softmax(scale x encode(q) encode(k)^T + bias) v. It leaves q and k as they are, and does not add embeddings:
/// a stack would add them once per layer. Each tensor has its own element type. See AttentionOptions for the shapes.
template <PositionalEncoding E, detail::TensorLike Q, detail::TensorLike K, detail::TensorLike V,
          detail::TensorLike Out>
void attention(const E& encoding, const Q& q, const K& k, const V& v, Out&& out, const AttentionOptions& options = {}) {
  using Scalar = typename E::Scalar;
  detail::run_attention(detail::Check("attention"), detail::hooks_of(encoding),
                        detail::Operand<Scalar>(detail::input_view<4>(q)),
                        detail::key_values<Scalar>(detail::input_view<4>(k), detail::input_view<4>(v)),
                        detail::Operand<Scalar>(detail::output_view<4>(out)), options);
}

}  // namespace posenc
