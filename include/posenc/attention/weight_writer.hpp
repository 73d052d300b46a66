// The attention weights, on request. The fused pass never holds a whole row of them, so this one scores the keys again.
#pragma once

#include <algorithm>
#include <cmath>

#include "../core/memory.hpp"
#include "../core/threads.hpp"
#include "key_tiles.hpp"
#include "query_rows.hpp"
#include "scorer.hpp"

namespace posenc::detail {
inline namespace POSENC_ISA {

template <class Scalar>
class WeightWriter {
 public:
  WeightWriter(const Problem& problem, const Hooks<Scalar>& hooks, const KeyValues<Scalar>& kv,
               const BiasTable<Scalar>& biases)
      : p_(problem), hooks_(hooks), kv_(kv), biases_(biases), needed_(problem.needed()) {}

  void run(const Operand<Scalar>& q, const Team& team, Scratch& scratch) const {
    if (p_.keys == 0) return;
    const Slots<Scalar> keys(scratch, team.size(), needed_.size() * p_.head_dim);
    const Slots<Scalar> queries(scratch, team.size(), p_.group() * p_.head_dim);
    const Slots<Scalar> scores(scratch, team.size(), needed_.size()), rooms(scratch, team.size(), needed_.size());
    team.run(p_.kv_head_count(), [&](Index task, Index worker) {
      const KvHead head = p_.kv_head(task);
      KeyReader<Scalar>(p_, hooks_, kv_).stage(head, needed_, keys[worker]);
      Scorer<Scalar> scorer(p_, biases_, head.batch, true);
      scorer.move_to(needed_);
      for (Index query = 0; query < p_.queries; ++query) {
        const QueryRows rows{p_, head, {query, query + 1}};
        rows.encode(hooks_, q, queries[worker]);
        for (Index r = 0; r < rows.count(); ++r) {
          float* const weights = &p_.options.attention_weights(head.batch, rows.head(r), query, 0);
          std::fill_n(weights, p_.keys, 0.0F);
          const auto sight = scorer.look(rows[r], rooms[worker]);
          if (sight.columns.empty()) continue;
          const Span packs =
              multiply_keys(queries[worker] + r * p_.head_dim, keys[worker], sight.columns, scores[worker]);
          const Scalar peak = scorer.finish(rows[r], sight, packs, scores[worker]);
          write_softmax(scores[worker], sight.columns, peak, weights + needed_.first);
        }
      }
    });
  }

 private:
  /// Returns the whole packs that cover the columns.
  Span multiply_keys(const Scalar* q, const Scalar* keys, Span columns, Scalar* scores) const {
    dot<Scalar, Scalar>({1, q, 0, scores + columns.first, 0},
                        {keys + columns.first * p_.head_dim, columns.size(), p_.head_dim, p_.head_dim, 0});
    return packs_over<Scalar>(columns);
  }

  static void write_softmax(const Scalar* scores, Span columns, Scalar peak, float* weights) {
    const auto each_visible = [&](const auto& visit) {
      for (Index i = columns.first; i < columns.last; ++i) {
        if (!is_lowest_or_less(scores[i])) visit(weights[i], scores[i]);
      }
    };
    double sum = 0;
    each_visible([&](float& weight, Scalar score) { sum += weight = static_cast<float>(std::exp(score - peak)); });
    each_visible([&](float& weight, Scalar /*score*/) { weight = static_cast<float>(weight / sum); });
  }

  const Problem& p_;
  const Hooks<Scalar>& hooks_;
  const KeyValues<Scalar>& kv_;
  const BiasTable<Scalar>& biases_;
  Span needed_;
};

}  // namespace POSENC_ISA
}  // namespace posenc::detail
