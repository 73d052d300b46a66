// An encoding's bias for one query over a tile of keys, without a queries x keys matrix.
//
// A bias depends on the head and the distance alone. Where positions are whole and close together, each head gets one
// row indexed by distance, and a run of consecutive keys is a run of that row. Otherwise the encoding is asked each
// time.
#pragma once

#include <algorithm>

#include "../core/hooks.hpp"
#include "../core/memory.hpp"
#include "../core/simd.hpp"
#include "../core/threads.hpp"
#include "bias_shifts.hpp"
#include "problem.hpp"

namespace posenc::detail {
inline namespace POSENC_ISA {

/// One query of one head.
struct Query {
  Index head, query;
  Span reach;
  double position;
};

template <class Scalar>
class BiasTable {
 public:
  /// For the `needed` keys of a problem that has queries.
  BiasTable(const Problem& problem, const Hooks<Scalar>& hooks, Span needed, Scratch& scratch)
      : p_(problem),
        hooks_(hooks),
        distances_(distances(needed)),
        rows_(scratch, distances_.empty() ? 0 : problem.heads, distances_.size()),
        shifts_(problem, hooks, scratch) {}

  bool active() const { return hooks_.add_bias != nullptr; }

  /// Those in the table; none if there is no table.
  Span tabulated() const { return distances_; }

  void fill(const Team& team) const {
    if (!active()) return;
    const auto least = static_cast<double>(distances_.first);
    team.run(p_.heads, [&](Index head, Index /*worker*/) {
      shifts_.find(head);
      if (distances_.empty()) return;
      std::fill_n(rows_[head], distances_.size(), Scalar{0});
      hooks_.add_bias(hooks_.encoding, head, 0, Timeline::counting_from(least), distances_.size(), rows_[head]);
    });
  }

  /// Whether these keys follow one another, as most tiles of a padded or packed batch do.
  bool is_run(Index batch, Span keys) const {
    const Tokens tokens = p_.key_line.tokens(batch, keys.first);
    if (distances_.empty() || tokens.consecutive()) return true;
    for (Index key = 1; key < keys.size(); ++key) {
      if (tokens.position(key) != tokens.position(key - 1) + 1) return false;
    }
    return true;
  }

  /// What the query's biases, and so its scores, lack.
  double shift(Index batch, const Query& query) const { return shifts_(batch, query.head, query.query); }

  /// The bias of each of `keys`, either in the table or written to `room`.
  const Scalar* row(Index batch, const Query& query, Span keys, bool run, Scalar* room) const {
    if (shift(batch, query) != 0) {
      shifts_.write_shifted(batch, query.head, query.query, keys, room);
      return room;
    }
    const Tokens tokens = p_.key_line.tokens(batch, keys.first);
    if (distances_.empty()) {
      std::fill_n(room, keys.size(), Scalar{0});
      hooks_.add_bias(hooks_.encoding, query.head, query.position, tokens, keys.size(), room);
      return room;
    }
    const Scalar* const table = rows_[query.head];
    const Index origin = static_cast<Index>(query.position) + distances_.first;
    if (run) return table + (static_cast<Index>(tokens.position(0)) - origin);
    for (Index key = 0; key < keys.size(); ++key) room[key] = table[static_cast<Index>(tokens.position(key)) - origin];
    return room;
  }

 private:
  /// Those to tabulate: none unless the table is linear in the length and each entry is read several times.
  Span distances(Span needed) const {
    if (!active() || needed.empty()) return {};
    const PositionRange keys = p_.key_line.range(needed), queries = p_.query_line.range({0, p_.queries});
    const double least = keys.least - queries.most, most = keys.most - queries.least;
    const auto tokens = static_cast<double>(p_.queries + needed.size());
    const double scores = static_cast<double>(p_.batch * p_.queries) * static_cast<double>(needed.size());
    const bool worthwhile = most - least < min_of(16 * tokens, scores / 2);
    const bool exact = keys.whole() && queries.whole() && max_of(-least, most) < static_cast<double>(max_position);
    return worthwhile && exact ? Span{static_cast<Index>(least), static_cast<Index>(most) + 1} : Span{};
  }

  const Problem& p_;
  const Hooks<Scalar>& hooks_;
  Span distances_;
  Slots<Scalar> rows_;
  BiasShifts<Scalar> shifts_;
};

}  // namespace POSENC_ISA
}  // namespace posenc::detail
