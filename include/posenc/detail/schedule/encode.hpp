// The four calls and shift_keys: their checks, and how their work is cut into tasks.
#pragma once

#include "../base/sizes.hpp"
#include "../base/team.hpp"
#include "../call/tile_stage.hpp"
#include "staging.hpp"

namespace posenc::detail {

/// The kernel that turns 16-bit elements in registers, or null.
template <class Scalar, class T, int Rank>
Rotate<Scalar> narrow_rotation(const View<T, Rank>& /*x*/) {
  if constexpr (std::is_same_v<Scalar, float> && SixteenBit<T>) {
    return kernels<RotationKernel<Scalar, T>>().rotate;
  } else {
    return nullptr;
  }
}

/// Encodes part of a tensor, [1, rows, tokens, channels], in its own element type.
using EncodeElements = Callback<void(const Region&, const Tokens&)>;

/// Runs one hook over x[group, row, token, channel], where the rows of a group share their positions. A `shortcut`
/// must give the hook's bits.
template <class Scalar>
POSENC_NOINLINE void encode_in_place(const Encode<Scalar>& hook, const Operand<Scalar>& x,
                                     const CallPositions& positions, const Threads& threads,
                                     EncodeElements shortcut = {}) {
  if (x.empty()) return;
  const Index groups = x.extents[0], tokens = x.extents[2], elements = groups * x.extents[1] * tokens * x.width();
  constexpr Index least_piece = 1 << 16;  // a few microseconds of work, and waking a thread costs tens
  const Team team(threads, elements, {.forked = least_piece, .pooled = 4 * least_piece});
  // Several pieces make up for a thread that is late or slow, but each starts with nothing fetched.
  const Index per_thread = std::clamp<Index>(elements / team.size() / least_piece, 1, 16);
  const Index parts = team.size() == 1 ? 1 : divide_up(per_thread * team.size(), groups);
  const Index length = divide_up(tokens, parts), pieces = divide_up(tokens, length);

  Scratch scratch;
  std::optional<Slots<Scalar>> buffers;
  if (!x.holds_scalars() && !shortcut) buffers.emplace(scratch, team.size(), Staging(x).size);
  team.run_in_shares(groups * pieces, [&](Index task, Index worker) {
    const Index group = task / pieces;
    const Span some = Span{0, tokens}.piece(task % pieces, length);
    const Operand<Scalar> part = x.slice(0, {group, group + 1}).slice(2, some);
    const Tokens own = positions.tokens(group, some.first);
    if (shortcut) return shortcut(part, own);
    const auto write_back = [&](const StagedBlock<Scalar>& block) { block.update(part); };
    if (buffers) return for_each_encoded(part, hook, own, (*buffers)[worker], write_back);
    constexpr Index bytes = sizeof(Scalar);
    hook({reinterpret_cast<Scalar*>(part.data),
          {x.extents[1], some.size(), x.width()},
          {x.strides[1] / bytes, x.strides[2] / bytes, 1}},
         own);
  });
}

template <class Scalar>
void run_embeddings(const Check& check, std::string_view name, const Hooks<Scalar>& hooks, const Operand<Scalar>& x,
                    const Positions& given, const Threads& threads) {
  const CallPositions positions(check, "positions", given, x.extents[1], x.extents[2]);
  if (!hooks.embeddings) return;
  check_size(check, name, "d_model", hooks.limits.d_model, x.width());
  positions.check_limits(check, hooks.limits);
  check_writable(check, name, x);
  // With positions of its own, each batch row is a group.
  encode_in_place(hooks.embeddings, positions.batch() > 1 ? x.transposed(0, 1) : x, positions, threads);
}

/// `rotate` is x's narrow_rotation.
template <class Scalar>
void run_heads(const Check& check, std::string_view name, const Hooks<Scalar>& hooks, Stages stage,
               const Operand<Scalar>& x, const Positions& given, const Threads& threads,
               Rotate<Scalar> rotate = nullptr) {
  const Encode<Scalar>& hook = stage == Stages::query ? hooks.queries : hooks.keys;
  const CallPositions positions(check, "positions", given, x.extents[0], x.extents[2]);
  if (!hook) return;
  if (stage == Stages::query) check_size(check, name, "heads", hooks.limits.heads, x.extents[1]);
  check_size(check, name, "head_dim", hooks.limits.head_dim, x.width());
  positions.check_limits(check, hooks.limits);
  check_writable(check, name, x);
  const auto turn = [&](const Region& part, const Tokens& tokens) { rotate(hooks.rotation, part, tokens); };
  const bool only_turns = rotate != nullptr && hooks.rotation.angles != nullptr;
  encode_in_place(hook, x, positions, threads, only_turns ? EncodeElements(turn) : EncodeElements());
}

template <class Scalar>
void run_shift(const Hooks<Scalar>& hooks, const Operand<Scalar>& k, const Positions& given_from,
               const Positions& given_to, const Threads& threads) {
  const Check check("shift_keys");
  const Index batch = k.extents[0], tokens = k.extents[2];
  const CallPositions from(check, "from", given_from, batch, tokens), to(check, "to", given_to, batch, tokens);
  if (!hooks.keys) return;
  hooks.check_decodes(check);
  check_size(check, "k", "head_dim", hooks.limits.head_dim, k.width());
  from.check_limits(check, hooks.limits);
  to.check_limits(check, hooks.limits);
  check_writable(check, "k", k);
  if (k.empty()) return;

  // A hook is told one set of positions. This one is told which tokens it has, counted through all batch rows.
  Scratch scratch;
  double* const starts = scratch.take<double>(batch);
  for (Index row = 0; row < batch; ++row) starts[row] = static_cast<double>(row * tokens);
  const auto shift = [&](const View<Scalar, 3>& some, const Tokens& indices) {
    constexpr Index length = 32;  // tokens that stay in cache between the two steps
    const auto index = static_cast<Index>(indices.position(0));
    for (Index first = 0; first < some.extent(1); first += length) {
      const View<Scalar, 3> piece = some.slice(1, first, min_of(length, some.extent(1) - first));
      hooks.decode_keys(piece, from.tokens(index / tokens, index % tokens + first, indices.head(0)));
      hooks.keys(piece, to.tokens(index / tokens, index % tokens + first, indices.head(0)));
    }
  };
  encode_in_place<Scalar>(shift, k, {"indices", {.ids = starts, .batch = batch, .batch_stride = 1}, tokens}, threads);
}

/// The rows of scores[batch, head, query, key], checked against their positions and an encoding.
struct ScoreRows {
  Extents shape;
  CallPositions queries, keys;

  template <class Scalar>
  ScoreRows(const Check& check, std::string_view name, const Hooks<Scalar>& hooks, const Region& scores,
            const Positions& query_positions, const Positions& key_positions)
      : shape(scores.extents),
        queries(check, "query positions", query_positions, shape[0], shape[2]),
        keys(check, "key positions", key_positions, shape[0], shape[3]) {
    check(!hooks.tile_products,
          "there is no q or k here, so the encoding must not read them, got one that does; use attention");
    if (!hooks.add_bias && !hooks.tile_bias) return;
    check_size(check, name, "heads", hooks.limits.heads, shape[1]);
    queries.check_limits(check, hooks.limits);
    keys.check_limits(check, hooks.limits);
  }

  void for_each(Callback<void(Index batch, Index head, Index query, double position, const Tokens& keys)> visit) const {
    for (Index index = 0; shape[3] > 0 && index < shape[0] * shape[1] * shape[2]; ++index) {
      const Index batch = index / (shape[1] * shape[2]), query = index % shape[2];
      visit(batch, index / shape[2] % shape[1], query, queries.tokens(batch, 0).position(query), keys.tokens(batch, 0));
    }
  }
};

template <class Scalar>
void run_bias(const Hooks<Scalar>& hooks, const Operand<Scalar>& scores, const Positions& query_positions,
              const Positions& key_positions) {
  const Check check("add_bias");
  const ScoreRows rows(check, "scores", hooks, scores, query_positions, key_positions);
  if ((!hooks.add_bias && !hooks.tile_bias) || scores.empty()) return;
  check_writable(check, "scores", scores);

  const Index count = scores.width();
  Distances distances;
  if (hooks.add_bias && rows.keys.consecutive())
    distances = {rows.keys, {0, count}, rows.queries, scores.extents[2], 1};
  Scratch scratch;
  Scalar* const table = scratch.take<Scalar>(distances.size());
  Scalar* const buffer = scratch.take<Scalar>(scores.holds_scalars() ? 0 : count);
  rows.for_each([&](Index batch, Index head, Index query, double position, const Tokens& keys) {
    Scalar* const row = scores.holds_scalars() ? reinterpret_cast<Scalar*>(scores.row(batch, head, query)) : buffer;
    if (row == buffer) scores.load(batch, head, query, buffer);
    if (distances.empty()) {
      if (hooks.add_bias) hooks.add_bias(head, position, keys, count, row);
    } else {
      if (query == 0) distances.fill(hooks.add_bias, head, table);
      kernels<RowKernels<Scalar>>().add({table + distances.entry(position, keys.position(0)), 1, count, 0}, row, 0);
    }
    TileMaker<Scalar>(rows.queries, rows.keys, batch).add_row(hooks.tile_bias, head, query, count, row);
    if (row == buffer) scores.store(batch, head, query, buffer);
  });
}

POSENC_COMPILED_FUNCTION(run_embeddings);
POSENC_COMPILED_FUNCTION(run_heads);
POSENC_COMPILED_FUNCTION(run_shift);
POSENC_COMPILED_FUNCTION(run_bias);

}  // namespace posenc::detail
