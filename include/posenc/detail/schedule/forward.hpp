// The forward pass: blocks of queries, which go to threads as tasks, and meet their keys a tile at a time.
//
//   few queries (decoding)    for each KV head, or each split of its keys:  tiles read where they lie; merge the splits
//   many queries (prefill)    for each wave of KV heads:  prepare their tiles;  for each block of queries, each tile
//
// Each sequence of a packed or paged call goes its own way. Where the work is cut depends on its shapes alone, so its
// result has the same bits on any number of threads, and beside any other sequences.
#pragma once

#include "decode_tasks.hpp"
#include "prefill.hpp"
#include "sequence_tasks.hpp"

namespace posenc::detail {

/// `prepare`, if given, is called once all checks are made and all memory is taken, and before a key is read.
template <class Scalar>
POSENC_NOINLINE void run_forward(const Check& check, const AttentionCall<Scalar>& whole,
                                 Callback<void()> prepare = {}) {
  Scratch scratch;
  const auto calls = calls_of(check, whole, scratch);
  std::size_t few = 0;
  for (auto& call : calls) {
    if (streams_keys(*call)) std::swap(call, calls[few++]);
  }
  const AttentionCalls<Scalar> prompts = calls.subspan(few);
  const auto pass_of = [&](Index i, const Threads& threads, Scratch& own) {
    return PrefillPass<Scalar>(*prompts[to_size(i)], threads, own);
  };
  const DecodeTasks<Scalar> decoding(calls.first(few), whole.options.threads, scratch);
  const SequenceTasks prefill(prompts, scratch, pass_of);
  if (prepare) prepare();
  decoding.run();
  prefill.run(pass_of, [](Index /*i*/, const PrefillPass<Scalar>& pass) { pass.run(); });
}

template <class Scalar>
void run_attention(const Check& check, const Hooks<Scalar>& hooks, const Operand<Scalar>& q,
                   const KeyValues<Scalar>& kv, const Operand<Scalar>& out, const AttentionOptions& options) {
  run_forward<Scalar>(check, {check, hooks, q, kv, out, options});
}

POSENC_COMPILED_FUNCTION(run_attention);

}  // namespace posenc::detail
