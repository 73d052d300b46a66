// PanelBias: what is added to a panel's scores over some keys. Biases and masks lie along the keys, and a panel's lanes
// along the queries, so in general they are gathered a row at a time and transposed. Two common cases need less:
//
//   a table of biases   neighbouring queries read it one entry apart, so each key takes a run of it, reversed
//   a padding mask      all queries read the same row, and most of its tiles change nothing
#pragma once

#include "query_panel.hpp"

namespace posenc::detail {

/// One worker's. It takes no memory for a call that has no bias and no mask.
template <class Scalar>
class PanelBias {
  using Panel = QueryPanel<Scalar>;

 public:
  PanelBias(const Problem& problem, const BiasTable<Scalar>& biases, Scratch& scratch)
      : p_(problem),
        biases_(biases),
        rows_(scratch.take<Scalar>(biases.active() || problem.visible.has_masks() ? (query_packs + 2) * size() : 0)) {}

  /// Some keys, less those at either end that the options hide from all of the panel.
  Span trimmed(const Panel& panel, Index batch, Span keys) const {
    if (!p_.visible.has_masks()) return keys;
    if (is_shared(panel)) return p_.visible.trimmed(batch, panel.rows->head, 0, keys);
    Span seen;
    for (Index r = panel.count - 1; r >= 0 && seen.size() < keys.size(); --r) {
      const Query& query = panel.rows[r];
      seen = seen.joined(p_.visible.trimmed(batch, query.head, query.query, keys.within(query.range)));
    }
    return seen;
  }

  /// Finds the encoding's bias, and for each pack of queries the largest.
  POSENC_NOINLINE void find(const Panel& panel, Index batch, Span keys, Scalar* largest) {
    const bool keys_in_a_run = biases_.is_run(batch, keys);
    for (Index pack = 0; pack < panel.packs; ++pack) {
      const Queries queries = queries_of(panel, pack);
      Scalar* const rows = rows_ + pack * size();
      Run& run = runs_[to_size(pack)] = {};
      if (keys_in_a_run && is_run(batch, queries)) {
        run = {biases_.row(batch, queries.back(), keys, true, nullptr), keys.size() + std::ssize(queries) - 1};
        run.is_level = std::memcmp(run.first, run.first + 1, to_size(run.size - 1) * sizeof(Scalar)) == 0;
        largest[pack] = run.is_level ? *run.first : tiles_.maximum(run.first, run.size);
        continue;
      }
      for (Index r = 0; r < tiles_.pack; ++r) {
        const Span own = r < std::ssize(queries) ? keys.within(queries[to_size(r)].range) : Span();
        if (own.size() < panel_keys) std::fill_n(rows + r * panel_keys, panel_keys, hidden<Scalar>);
        if (own.empty()) continue;
        Scalar* const to = rows + r * panel_keys + (own.first - keys.first);
        const Scalar* const bias = biases_.row(batch, queries[to_size(r)], own, keys_in_a_run, to);
        if (bias != to) std::copy_n(bias, own.size(), to);
      }
      largest[pack] = tiles_.maximum(rows, size());
    }
  }

  /// Whether what has been found holds NaN, which its largest may not show.
  POSENC_NOINLINE bool found_nan(const Panel& panel) const {
    for (Index pack = 0; pack < panel.packs; ++pack) {
      const Run found =
          runs_[to_size(pack)].first != nullptr ? runs_[to_size(pack)] : Run{rows_ + pack * size(), size()};
      Scalar squares = 0;
      tiles_.squared_norms({found.first, 1, found.size, 0}, &squares);
      if (is_nan(squares)) return true;
    }
    return false;
  }

  /// Adds what has been found.
  POSENC_NOINLINE void add_found(const Panel& panel, Matrix<Scalar> scores) const {
    const Index keys = scores.rows;
    for (Index pack = 0; pack < panel.packs; ++pack, scores.data += tiles_.pack) {
      const Run& run = runs_[to_size(pack)];
      if (run.first == nullptr) {
        add_rows({rows_ + pack * size(), tiles_.pack, keys, panel_keys}, scores);
      } else if (run.is_level) {
        std::fill_n(spare(), tiles_.pack, *run.first);
        columns_.add_bias(scores, spare(), 0);
      } else {
        std::fill(std::reverse_copy(run.first, run.first + run.size, spare()), spare() + keys - 1 + tiles_.pack,
                  Scalar{0});
        columns_.add_bias(scores, spare() + keys - 1, -1);
      }
    }
  }

  /// Adds the options' bias, and hides what they hide.
  POSENC_NOINLINE void add_given(const Panel& panel, Index batch, Span keys, Matrix<Scalar> scores) const {
    const bool shared = is_shared(panel);
    for (Index pack = 0; pack < panel.packs; ++pack, scores.data += tiles_.pack) {
      const Queries queries = queries_of(panel, pack);
      if (!shared || pack == 0) {
        const Matrix<Scalar> rows{given(), shared ? 1 : std::ssize(queries), panel_keys, panel_keys};
        std::fill_n(given(), shared ? panel_keys : size(), Scalar{0});
        for (Index r = 0; r < rows.rows; ++r) write_given(batch, queries[to_size(r)], keys, rows[r]);
        const bool changes_nothing = magnitude_of<Scalar>(given(), rows.rows * panel_keys) == 0;
        if (changes_nothing && shared) return;
        if (changes_nothing) continue;
      }
      add_rows({given(), tiles_.pack, keys.size(), shared ? 0 : panel_keys}, scores);
    }
  }

 private:
  using Queries = std::span<const RunningRow<Scalar>>;

  /// Of the table, from the last query's first key to the first query's last key.
  struct Run {
    const Scalar* first = nullptr;
    Index size = 0;
    bool is_level = false;  // as in a far bucket
  };

  Index size() const { return tiles_.pack * panel_keys; }
  Scalar* given() const { return rows_ + query_packs * size(); }  // for one pack's rows of the options
  Scalar* spare() const { return given() + size(); }              // for one pack's columns

  Queries queries_of(const Panel& panel, Index pack) const {
    return {panel.rows + pack * tiles_.pack, to_size(min_of(tiles_.pack, panel.count - pack * tiles_.pack))};
  }

  /// Whether the options say the same to all of a panel.
  bool is_shared(const Panel& panel) const {
    return p_.visible.repeats(2) && (p_.visible.repeats(1) || panel.is_of_one_head());
  }

  bool is_run(Index batch, Queries queries) const {
    if (biases_.distances().empty() || queries.front().head != queries.back().head) return false;
    double position = queries.front().position;
    return std::all_of(queries.begin(), queries.end(), [&](const Query& query) {
      return query.position == position++ && biases_.shift(batch, query) == 0;
    });
  }

  void write_given(Index batch, const Query& query, Span keys, Scalar* zeros) const {
    const Visibility& visible = p_.visible;
    ScoreRow<Scalar> row{{0, keys.size()}};
    set_given(row, visible, batch, query, keys.first);
    tiles_.add_given(row, zeros);
    if (visible.mask.extent(3) == 1 && !visible.mask(batch, query.head, query.query, 0))
      std::fill_n(zeros, keys.size(), hidden<Scalar>);
  }

  void add_rows(const Matrix<const Scalar>& rows, const Matrix<Scalar>& scores) const {
    tiles_.transpose(rows, spare(), tiles_.pack);
    columns_.add_bias(scores, spare(), tiles_.pack);
  }

  const Problem& p_;
  const BiasTable<Scalar>& biases_;
  const TileKernels<Scalar>& tiles_ = kernels<TileKernels<Scalar>>();
  const ColumnKernels<Scalar>& columns_ = kernels<ColumnKernels<Scalar>>();
  Scalar* rows_;                            // [pack][query][key], of the encoding
  std::array<Run, query_packs> runs_ = {};  // none for a pack that is in `rows_`
};

}  // namespace posenc::detail
