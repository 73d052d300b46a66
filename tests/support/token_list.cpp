#include "support/token_list.hpp"

#include <algorithm>

namespace posenc::test {

void TokenList::append(const Grid& k, const Grid& v) {
  for (Index t = 0; t < k.extent(2); ++t) {
    tokens_.push_back({size() + evicted(), k.slice(2, t, 1), v.slice(2, t, 1)});
    if (size() > capacity_) tokens_.erase(tokens_.begin() + sinks_.value_or(0));
  }
}

void TokenList::truncate(Index count) { tokens_.erase(tokens_.begin() + count, tokens_.end()); }

bool TokenList::lacks_queries_of(const oracle::Problem& p) const {
  return evicted() > 0 && !p.query_offset && p.q.extent(2) > size() - sinks_.value_or(0);
}

bool TokenList::lacks_window_of(const oracle::Problem& p) const {
  if (!p.window || *p.window > capacity_) return false;
  const Index sinks = sinks_.value_or(0), offset = p.query_offset.value_or(size() - p.q.extent(2));
  const Index promised = std::min(*p.window, capacity_ - sinks);
  for (Index index = std::max(offset, sinks); index < offset + p.q.extent(2); ++index) {
    const Index place = index + evicted();
    for (Index gone = sinks; gone < sinks + evicted(); ++gone) {
      if (place - gone < promised) return true;
    }
  }
  return false;
}

Grid TokenList::joined(Grid Token::*part, Shape token) const {
  Grid all({token[0], token[1], size(), token[3]});
  for_each_index({token[0], token[1], size(), 1}, [&](Index b, Index h, Index t, Index) {
    const auto row = (tokens_[static_cast<std::size_t>(t)].*part).row(b, h, 0);
    std::copy(row.begin(), row.end(), all.row(b, h, t).begin());
  });
  return all;
}

}  // namespace posenc::test
