// KeyOrder: which row of memory holds each key. For plain tensors, key i is row i. A streaming cache keeps its first
// tokens in place, and the others in a ring that has turned once for each token evicted:
//
//   sinks 2, ring 5, evicted 3        row   0 1 2 3 4 5 6
//                                     key   0 1 4 5 6 2 3
#pragma once

#include <algorithm>

#include "../core/index.hpp"

namespace posenc::detail {

struct KeyOrder {
  Index sinks = 0, ring = 0, evicted = 0;

  Index row(Index key) const { return evicted == 0 || key < sinks ? key : sinks + (key - sinks + evicted) % ring; }

  /// The first of `keys` that lie in consecutive rows, and on one side of the sinks' end.
  Span first_run(Span keys) const {
    if (evicted == 0 || keys.empty()) return keys;
    return {keys.first, min_of(keys.last, keys.first < sinks ? sinks : keys.first + sinks + ring - row(keys.first))};
  }

  /// Calls visit(some keys, their rows) for each run.
  template <class Visit>
  void for_each_run(Span keys, const Visit& visit) const {
    for (Span run = first_run(keys); !run.empty(); run = first_run({run.last, keys.last})) {
      visit(run, run.shifted(row(run.first) - run.first));
    }
  }
};

}  // namespace posenc::detail
