// NewTokens: the keys or the values of an append, as they are encoded, checked and stored.
#pragma once

#include "../call/cache.hpp"
#include "staging.hpp"

namespace posenc::detail {

/// `positions` are those of all the new tokens of a batch row.
template <class Scalar>
struct NewTokens {
  const CacheCall<Scalar>& cache;
  std::string_view name;
  const Operand<Scalar>& tensor;
  Encode<Scalar> hook;  // may be null
  Scalar* buffer;       // for Staging(tensor)

  /// A number that overflowed would spoil every later query, and a key could silently lose its weight.
  void check(Index batch, Span some, const Tokens& positions) const {
    if (some.empty() || !may_overflow()) return;
    const Operand<Scalar> from = part(tensor, batch, some);
    for_each_encoded(from, hook, CallPositions::skip(positions, some.first), buffer,
                     [&](const StagedBlock<Scalar>& block) { check_block(block, from, some.first); });
  }

  /// To the rows of `memory` from `row` on. Unless they are `checked`, an Error may leave some of those written.
  void store(Index batch, Span some, const Tokens& positions, const Operand<Scalar>& memory, Index row,
             bool checked) const {
    const Operand<Scalar> from = part(tensor, batch, some), to = part(memory, batch, {row, row + some.size()});
    const auto store_block = [&](const StagedBlock<Scalar>& block) {
      if (!checked && may_overflow()) check_block(block, from, some.first);
      block.store(to);
    };
    for_each_encoded(from, hook, CallPositions::skip(positions, some.first), buffer, store_block);
  }

 private:
  static Operand<Scalar> part(const Operand<Scalar>& x, Index batch, Span tokens) {
    return x.slice(0, {batch, batch + 1}).slice(2, tokens);
  }

  bool load_narrows() const { return tensor.element_size > Index{sizeof(Scalar)}; }
  bool may_overflow() const { return cache.overflow > 0 || load_narrows(); }

  /// `from` is where the block was loaded, and starts at the new token `first`.
  void check_block(const StagedBlock<Scalar>& block, const Operand<Scalar>& from, Index first) const {
    const Index count = block.outer.size() * block.inner.size() * from.width();
    const auto magnitude = magnitude_of<Scalar>(block.values, count);
    if (!load_narrows() && magnitude >= 0 && magnitude < cache.overflow) return;
    const Operand<Scalar> given = block.ordered(from);
    const Scalar* value = block.values;
    for (Index outer = block.outer.first; outer < block.outer.last; ++outer) {
      for (Index inner = block.inner.first; inner < block.inner.last; ++inner) {
        const auto check_below = [&](double limit, double number) {
          cache.check(
              !(std::abs(number) >= limit && is_finite(number)),
              "{} must not overflow the cache's elements or the encoding's Scalar, got {} in token {}; use wider ones",
              name, number, first + (block.rows_together ? outer : inner));
        };
        for (Index i = 0; i < from.width(); ++i, ++value) {
          if (cache.overflow > 0) check_below(cache.overflow, *value);
          if (load_narrows())
            check_below(overflows_from<float>, reinterpret_cast<const double*>(given.row(0, outer, inner))[i]);
        }
      }
    }
  }
};

}  // namespace posenc::detail
