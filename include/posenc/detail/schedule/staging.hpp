// Runs a hook over a tensor that it cannot work on directly: a block at a time is converted to Scalar in a buffer that
// stays in cache, encoded there, and passed on. The four calls and the cache's append both go this way.
//
// Here a tensor is [1, rows, tokens, width], where rows are heads or batch rows, and share their positions.
#pragma once

#include <algorithm>

#include "../call/call_positions.hpp"
#include "../call/hooks.hpp"
#include "../call/operand.hpp"

namespace posenc::detail {

/// A block has enough rows to share their angles, and enough tokens to read memory in runs.
struct Staging {
  bool rows_together;  // a token's rows lie closer than a row's tokens
  Index rows, tokens, size;

  /// For a tensor that is not empty. A slice of its tokens needs no larger a buffer.
  explicit Staging(const Region& x)
      : rows_together(std::abs(x.strides[1]) < std::abs(x.strides[2])),
        rows(std::clamp<Index>(4096 / x.width(), 1, x.extents[1])),
        tokens(min_of(max_of<Index>(8192 / (rows * x.width()), rows_together ? 4 : 16), x.extents[2])),
        size(rows * tokens * x.width()) {}
};

/// A dense buffer, [outer, inner, width]: tokens and rows, or rows and tokens, as they lie in the tensor.
template <class Scalar>
struct StagedBlock {
  bool rows_together;
  Span outer, inner;
  Scalar* values;

  /// With its axes in the order of the buffer's.
  Operand<Scalar> ordered(const Operand<Scalar>& x) const { return rows_together ? x.transposed(1, 2) : x; }

  /// To its place in a tensor of the shape of the one that it came from.
  void store(const Operand<Scalar>& x) const {
    const Operand<Scalar> to = ordered(x);
    for (Index i = 0; i < outer.size(); ++i) to.store(0, outer.first + i, inner.first, line(i, x), inner.size());
  }

  /// Back to where it came from.
  void update(const Operand<Scalar>& x) const {
    const Operand<Scalar> to = ordered(x);
    for (Index i = 0; i < outer.size(); ++i) to.update(0, outer.first + i, inner.first, line(i, x), inner.size());
  }

  const Scalar* line(Index i, const Region& x) const { return values + i * inner.size() * x.width(); }
};

template <class Scalar>
POSENC_NOINLINE void for_each_encoded(const Operand<Scalar>& x, const Encode<Scalar>& hook, const Tokens& positions,
                                      Scalar* buffer,
                                      std::type_identity_t<Callback<void(const StagedBlock<Scalar>&)>> use) {
  const Staging staging(x);
  const bool together = staging.rows_together;
  for (Index t = 0; t < x.extents[2]; t += staging.tokens) {
    for (Index r = 0; r < x.extents[1]; r += staging.rows) {
      const Span tokens{t, min_of(t + staging.tokens, x.extents[2])}, rows{r, min_of(r + staging.rows, x.extents[1])};
      const StagedBlock<Scalar> block{together, together ? tokens : rows, together ? rows : tokens, buffer};
      const View<Scalar, 3> values(buffer, {block.outer.size(), block.inner.size(), x.width()});
      const Operand<Scalar> from = block.ordered(x);
      for (Index i = 0; i < block.outer.size(); ++i) {
        from.load(0, block.outer.first + i, block.inner.first, &values(i, 0, 0), block.inner.size());
      }
      if (hook) hook(together ? values.transpose(0, 1) : values, CallPositions::skip(positions, t, r));
      use(block);
    }
  }
}

}  // namespace posenc::detail
