// Several sequences, each a problem of its own, and the same as one packed or paged call.
#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <vector>

#include "support/attend.hpp"
#include "trials.hpp"

namespace posenc::test {

enum class Joining { packed, paged_in_one_row, paged_by_rows };

/// `whole` has the call's queries and options. Its keys lie along one row, each sequence's from `key_starts`.
template <class Scalar>
struct Sequences {
  Joining joining;
  Subject<Scalar> subject;
  oracle::Problem whole;
  std::vector<std::int32_t> starts = {0}, key_starts = {0};
  Index shared = 0;  // tokens with which all long enough sequences begin
  Memory memory = {};

  Index count() const { return std::ssize(starts) - 1; }
  Index first(Index i) const { return starts[static_cast<std::size_t>(i)]; }
  Index first_key(Index i) const { return key_starts[static_cast<std::size_t>(i)]; }
  Index queries(Index i) const { return first(i + 1) - first(i); }
  Index keys(Index i) const { return first_key(i + 1) - first_key(i); }
  View<const std::int32_t, 1> starts_view() const { return {starts.data(), {std::ssize(starts)}}; }

  /// One sequence's part of a grid whose axes 0 and 2 are those of q, or broadcast.
  Grid rows_of(const Grid& x, Index i) const {
    if (x.empty()) return x;
    if (joining == Joining::paged_by_rows) return x.extent(0) == 1 ? x : x.slice(0, i, 1);
    return x.extent(2) == 1 ? x : x.slice(2, first(i), queries(i));
  }

  /// Likewise of a mask, a bias or weights.
  Grid scores_of(const Grid& x, Index i) const {
    const Grid rows = rows_of(x, i);
    return x.empty() || x.extent(3) == 1 ? rows : rows.slice(3, joining == Joining::packed ? first(i) : 0, keys(i));
  }

  /// The call that a sequence, which has queries, would be alone.
  oracle::Problem solo(Index i) const {
    oracle::Problem p = whole;
    p.q = rows_of(whole.q, i), p.key_ranges = rows_of(whole.key_ranges, i);
    p.k = whole.k.slice(2, first_key(i), keys(i)), p.v = whole.v.slice(2, first_key(i), keys(i));
    p.mask = scores_of(whole.mask, i), p.bias = scores_of(whole.bias, i);
    for (std::optional<oracle::Places>* places : {&p.key_positions, &p.query_positions}) {
      if (!*places) continue;
      auto& [from, ids] = **places;
      if (joining != Joining::paged_by_rows) {
        from += first(i);
        if (!ids.empty()) ids = ids.slice(3, first(i), queries(i));
      } else if (ids.extent(2) > 1) {
        ids = ids.slice(2, i, 1);
      }
    }
    if (p.query_positions && !p.key_positions) p.key_positions = oracle::Places{};
    return p;
  }
};

/// Single tokens, short runs and prompts of up to `longest` tokens, and some that are empty.
template <class Scalar>
Sequences<Scalar> draw_sequences(Joining joining, std::uint64_t seed, Index longest, Index least_count = 1) {
  Random random(seed);
  const Index kv_heads = random.whole(1, 3), heads = kv_heads * random.pick({1, 2, 4}),
              count = random.whole(least_count, 7);
  const Index head_dim = random.pick({2, 7, 16, 24}), value_dim = random.pick({head_dim, 5, 32});
  Sequences<Scalar> all{joining, draw_subject<Scalar>(random, heads, head_dim), draw_reach(random, 1, longest)};
  const bool paged = joining != Joining::packed, by_rows = joining == Joining::paged_by_rows;
  const Index each = random.pick({1, 1, 3, 20});
  Index most_keys = 0;
  for (Index i = 0; i < count; ++i) {
    const Index queries =
        by_rows ? each : random.pick({i == 0 ? 2 : 0, 1, 1, 5, longest / 4, random.whole(1, longest)});
    const Index keys = !paged ? queries : i > 0 && random.chance(0.1) ? 0 : queries + random.whole(0, 4 * longest);
    all.starts.push_back(all.starts.back() + static_cast<std::int32_t>(queries));
    all.key_starts.push_back(all.key_starts.back() + static_cast<std::int32_t>(keys));
    most_keys = std::max(most_keys, keys);
  }

  oracle::Problem& p = all.whole;
  p.query_offset.reset();
  p.q = noise({by_rows ? count : 1, heads, by_rows ? each : all.first(count), head_dim}, random);
  p.k = noise({1, kv_heads, all.first_key(count), head_dim}, random);
  p.v = noise({1, kv_heads, all.first_key(count), value_dim}, random);
  p.keys_encoded = paged || random.chance(0.3);
  draw_scoring(random, p, paged ? most_keys + random.pick({0, 9}) : all.first(count));
  draw_layer_options(random, p, most_keys);
  if (!paged) draw_positions(random, p, all.subject.axes, all.subject.whole_positions);
  if (paged && !has(stages_of(all.subject.encoding), Stages::score | Stages::tile) && random.chance(0.4)) {
    p.query_positions = draw_places(random, {1, all.subject.axes, p.q.extent(0), p.q.extent(2)}, false);
  }
  all.shared = paged ? random.whole(0, all.keys(0)) : 0;
  for (Index i = 1; i < count; ++i) {
    for (Grid* x : {&p.k, &p.v}) {
      for_each_index({1, kv_heads, all.keys(i) >= all.shared ? all.shared : 0, x->extent(3)},
                     [&](Index, Index h, Index t, Index c) { (*x)(0, h, all.first_key(i) + t, c) = (*x)(0, h, t, c); });
    }
  }
  all.memory = draw_memory(random);
  return all;
}

/// The sequences' keys in shuffled pages of T, with whole pages of their common beginning stored once. All else is NaN,
/// and entries past a sequence's end name no page.
template <class T>
class Pages {
 public:
  template <class Scalar>
  Pages(const Sequences<Scalar>& all, Index page_size, std::uint64_t seed, std::optional<Memory> of_values = {})
      : most_(all.first_key(all.count()) / page_size + 2),
        table_(static_cast<std::size_t>(all.count() * most_), -7),
        keys_(Shape{}),
        values_(Shape{}) {
    Random random(seed);
    std::vector<std::int32_t> unused(static_cast<std::size_t>(most_ + all.count()));
    std::iota(unused.begin(), unused.end(), 0);
    const auto pool = [&](const Grid& x) {
      return Grid({std::ssize(unused), x.extent(1), page_size, x.extent(3)}, not_a_number());
    };
    Grid k = pool(all.whole.k), v = pool(all.whole.v);
    for (Index i = 0; i < all.count(); ++i) {
      lengths_.push_back(static_cast<std::int32_t>(all.keys(i)));
      for (Index t = 0; t < all.keys(i); ++t) {
        std::int32_t& page = table_[static_cast<std::size_t>(i * most_ + t / page_size)];
        if (page < 0 && i > 0 && all.keys(i) >= all.shared && t + page_size <= all.shared) {
          page = table_[static_cast<std::size_t>(t / page_size)];
        } else if (page < 0) {
          std::swap(unused.back(), unused[static_cast<std::size_t>(random.whole(0, std::ssize(unused) - 1))]);
          page = unused.back();
          unused.pop_back();
        }
        for (Index h = 0; h < k.extent(1); ++h) {
          std::ranges::copy(all.whole.k.row(0, h, all.first_key(i) + t), k.row(page, h, t % page_size).begin());
          std::ranges::copy(all.whole.v.row(0, h, all.first_key(i) + t), v.row(page, h, t % page_size).begin());
        }
      }
    }
    keys_ = Buffer<T>(k, all.memory);
    values_ = Buffer<T>(v, of_values.value_or(random.chance(0.8) ? all.memory : draw_memory(random)));
  }

  PagedKv<T> view() {
    const Index count = std::ssize(lengths_);
    return {keys_.view(), values_.view(), {table_.data(), {count, most_}}, {lengths_.data(), {count}}};
  }

 private:
  Index most_;
  std::vector<std::int32_t> table_, lengths_;
  Buffer<T> keys_, values_;
};

}  // namespace posenc::test
