// The four calls, one for each stage of a layer. They take any encoding, and write nothing at a stage that it lacks,
// so model code is written once for all encodings. Each works in place, on a row-major Eigen tensor or a View.
#pragma once

#include <algorithm>
#include <string_view>

#include "encoding.hpp"
#include "error.hpp"
#include "hooks.hpp"
#include "isa.hpp"
#include "memory.hpp"
#include "operand.hpp"
#include "positions.hpp"
#include "sizes.hpp"
#include "threads.hpp"
#include "timeline.hpp"

namespace posenc {
namespace detail {

inline namespace POSENC_ISA {

/// Runs one hook over x[group, row, token, channel], where the rows of a group share their positions.
template <class Scalar>
class InPlaceEncoder {
 public:
  InPlaceEncoder(const void* encoding, typename Hooks<Scalar>::Encode hook, const Operand<Scalar>& x,
                 const Timeline& timeline)
      : encoding_(encoding),
        hook_(hook),
        x_(x),
        timeline_(timeline),
        rows_together_(std::abs(x.strides[1]) < std::abs(x.strides[2])) {}

  void run(const Threads& threads) const {
    const Index groups = x_.extents[0], rows = x_.extents[1], tokens = x_.extents[2];
    const Index elements = groups * rows * tokens * x_.width();
    const Team team(threads, elements / elements_per_thread);
    // In a short call small pieces make up for a thread that wakes late. In a long one, large pieces stream better.
    const Index per_thread = elements < 64 * elements_per_thread ? 8 : 1;
    const Index parts = team.size() == 1 ? 1 : divide_up(per_thread * team.size(), groups);
    const Index length = divide_up(tokens, parts), pieces = divide_up(tokens, length);
    const auto piece = [&](Index task) { return Span{0, tokens}.piece(task % pieces, length); };
    if (x_.holds_scalars()) {
      team.run(groups * pieces, [&](Index task, Index /*worker*/) { encode_directly(task / pieces, piece(task)); });
      return;
    }
    Scratch scratch;
    const Slots<Scalar> stages(scratch, team.size(), staged_rows() * staged_tokens() * x_.width());
    team.run(groups * pieces,
             [&](Index task, Index worker) { encode_staged(task / pieces, piece(task), stages[worker]); });
  }

 private:
  static constexpr Index elements_per_thread = 1 << 16;

  // A stage holds enough heads to share their angles and enough tokens to read memory in runs, and stays in cache.
  Index staged_rows() const { return std::clamp<Index>(4096 / x_.width(), 1, x_.extents[1]); }
  Index staged_tokens() const {
    return min_of(max_of<Index>(8192 / (staged_rows() * x_.width()), rows_together_ ? 4 : 16), x_.extents[2]);
  }

  void encode_directly(Index group, Span tokens) const {
    const View<Scalar, 3> part(reinterpret_cast<Scalar*>(x_.row(group, 0, tokens.first)),
                               {x_.extents[1], tokens.size(), x_.width()},
                               {x_.strides[1] / x_.element_size, x_.strides[2] / x_.element_size, 1});
    hook_(encoding_, part, timeline_.tokens(group, tokens.first));
  }

  void encode_staged(Index group, Span tokens, Scalar* stage) const {
    for (Index t = 0; t < divide_up(tokens.size(), staged_tokens()); ++t) {
      for (Index r = 0; r < divide_up(x_.extents[1], staged_rows()); ++r) {
        encode_block(group, Span{0, x_.extents[1]}.piece(r, staged_rows()), tokens.piece(t, staged_tokens()), stage);
      }
    }
  }

  void encode_block(Index group, Span rows, Span tokens, Scalar* stage) const {
    const View<Scalar, 3> block = rows_together_
                                      ? View<Scalar, 3>(stage, {tokens.size(), rows.size(), x_.width()}).transpose(0, 1)
                                      : View<Scalar, 3>(stage, {rows.size(), tokens.size(), x_.width()});
    const auto each_row = [&](const auto& visit) {  // in the order of memory
      for (Index outer = 0; outer < (rows_together_ ? tokens : rows).size(); ++outer) {
        for (Index inner = 0; inner < (rows_together_ ? rows : tokens).size(); ++inner) {
          const Index r = rows_together_ ? inner : outer, t = rows_together_ ? outer : inner;
          visit(rows.first + r, tokens.first + t, &block(r, t, 0));
        }
      }
    };
    each_row([&](Index row, Index token, Scalar* values) { x_.load(group, row, token, values); });
    hook_(encoding_, block, timeline_.tokens(group, tokens.first));
    each_row([&](Index row, Index token, const Scalar* values) { x_.update(group, row, token, values); });
  }

  const void* encoding_;
  typename Hooks<Scalar>::Encode hook_;
  const Operand<Scalar>& x_;
  const Timeline& timeline_;
  bool rows_together_;  // a token's rows lie closer than a row's tokens
};

template <class Scalar>
void encode_embeddings(const Check& check, std::string_view name, const Hooks<Scalar>& hooks, Operand<Scalar> x,
                       const Positions& positions, const Threads& threads) {
  const Timeline timeline(check, "positions", positions, x.extents[1], x.extents[2]);
  if (hooks.embeddings == nullptr) return;
  check_size(check, name, "d_model", hooks.limits.d_model, x.width());
  timeline.check_limits(check, hooks.limits);
  check_writable(check, name, x);
  if (timeline.batch() > 1) {  // each batch row is a group of its own
    std::swap(x.extents[0], x.extents[1]);
    std::swap(x.strides[0], x.strides[1]);
  }
  if (!x.empty()) InPlaceEncoder<Scalar>(hooks.encoding, hooks.embeddings, x, timeline).run(threads);
}

template <class Scalar>
void encode_heads(const Check& check, std::string_view name, const Hooks<Scalar>& hooks, Stages stage,
                  const Operand<Scalar>& x, const Positions& positions, const Threads& threads) {
  const bool queries = stage == Stages::query;
  const auto hook = queries ? hooks.queries : hooks.keys;
  const Timeline timeline(check, "positions", positions, x.extents[0], x.extents[2]);
  if (hook == nullptr) return;
  if (queries) check_size(check, name, "heads", hooks.limits.heads, x.extents[1]);
  check_size(check, name, "head_dim", hooks.limits.head_dim, x.width());
  timeline.check_limits(check, hooks.limits);
  check_writable(check, name, x);
  if (!x.empty()) InPlaceEncoder<Scalar>(hooks.encoding, hook, x, timeline).run(threads);
}

/// The rows of scores[batch, head, query, key], checked against their positions and an encoding.
class ScoreRows {
 public:
  template <class Scalar>
  ScoreRows(const Check& check, std::string_view name, const Hooks<Scalar>& hooks, const Region& scores,
            const Positions& queries, const Positions& keys)
      : scores_(scores),
        query_line_(check, "query positions", queries, scores.extents[0], scores.extents[2]),
        key_line_(check, "key positions", keys, scores.extents[0], scores.extents[3]) {
    if (hooks.add_bias == nullptr) return;
    check_size(check, name, "heads", hooks.limits.heads, scores.extents[1]);
    query_line_.check_limits(check, hooks.limits);
    key_line_.check_limits(check, hooks.limits);
  }

  /// Calls visit(batch, head, query, the query's position, the keys' tokens).
  template <class Visit>
  void for_each(const Visit& visit) const {
    const auto [batch, heads, queries, keys] = scores_.extents;
    for (Index index = 0; keys > 0 && index < batch * heads * queries; ++index) {
      const Index b = index / (heads * queries), query = index % queries;
      visit(b, index / queries % heads, query, query_line_.tokens(b, 0).position(query), key_line_.tokens(b, 0));
    }
  }

 private:
  Region scores_;
  Timeline query_line_, key_line_;
};

template <class Scalar>
void add_bias(const Hooks<Scalar>& hooks, const Operand<Scalar>& scores, const Positions& query_positions,
              const Positions& key_positions) {
  const Check check("add_bias");
  const ScoreRows rows(check, "scores", hooks, scores, query_positions, key_positions);
  if (hooks.add_bias == nullptr) return;
  check_writable(check, "scores", scores);

  Scratch scratch;
  Scalar* const stage = scratch.take<Scalar>(scores.holds_scalars() || scores.empty() ? 0 : scores.width());
  rows.for_each([&](Index batch, Index head, Index query, double position, const Tokens& keys) {
    Scalar* const row = scores.holds_scalars() ? reinterpret_cast<Scalar*>(scores.row(batch, head, query)) : stage;
    if (row == stage) scores.load(batch, head, query, stage);
    hooks.add_bias(hooks.encoding, head, position, keys, scores.width(), row);
    if (row == stage) scores.store(batch, head, query, stage);
  });
}

}  // namespace POSENC_ISA
}  // namespace detail

inline namespace POSENC_ISA {

/// Adds the encoding to x, [batch, tokens, d_model]. Call it once, before the first layer.
template <PositionalEncoding E, detail::TensorLike X>
void encode_embeddings(const E& encoding, X&& x, const Positions& positions = {}, Threads threads = {}) {
  const detail::Operand<typename E::Scalar> operand(detail::output_view<3>(x));
  detail::encode_embeddings(detail::Check("encode_embeddings"), "x", detail::hooks_of(encoding), operand, positions,
                            threads);
}

/// Encodes q, [batch, heads, tokens, head_dim], for an engine with its own attention. posenc's takes raw queries.
template <PositionalEncoding E, detail::TensorLike Q>
void encode_queries(const E& encoding, Q&& q, const Positions& positions = {}, Threads threads = {}) {
  const detail::Operand<typename E::Scalar> operand(detail::output_view<4>(q));
  detail::encode_heads(detail::Check("encode_queries"), "q", detail::hooks_of(encoding), Stages::query, operand,
                       positions, threads);
}

/// Encodes k, [batch, kv_heads, tokens, head_dim], as on its way into a cache.
template <PositionalEncoding E, detail::TensorLike K>
void encode_keys(const E& encoding, K&& k, const Positions& positions = {}, Threads threads = {}) {
  const detail::Operand<typename E::Scalar> operand(detail::output_view<4>(k));
  detail::encode_heads(detail::Check("encode_keys"), "k", detail::hooks_of(encoding), Stages::key, operand, positions,
                       threads);
}

/// Adds the bias to scores, [batch, heads, queries, keys]. Both positions are required: in decoding they differ.
template <PositionalEncoding E, detail::TensorLike Scores>
void add_bias(const E& encoding, Scores&& scores, const Positions& queries, const Positions& keys) {
  const detail::Operand<typename E::Scalar> operand(detail::output_view<4>(scores));
  detail::add_bias(detail::hooks_of(encoding), operand, queries, keys);
}

}  // namespace POSENC_ISA
}  // namespace posenc
