// What a KvCache should hold, as a plain list: no ring, no encoded key, and nothing of the library.
#pragma once

#include <deque>
#include <optional>

#include "support/grid.hpp"
#include "support/oracle.hpp"

namespace posenc::test {

class TokenList {
 public:
  TokenList(Index capacity, std::optional<Index> sinks) : capacity_(capacity), sinks_(sinks) {}

  Index size() const { return std::ssize(tokens_); }
  Index capacity() const { return capacity_; }
  std::optional<Index> sinks() const { return sinks_; }
  /// How many tokens of the stream are missing before the last one.
  Index evicted() const { return tokens_.empty() ? 0 : tokens_.back().place + 1 - size(); }

  /// Raw keys and values, [batch, kv_heads, tokens, width].
  void append(const Grid& k, const Grid& v);
  void truncate(Index count);

  /// Side by side. `token` is the shape of one.
  Grid keys(Shape token) const { return joined(&Token::k, token); }
  Grid values(Shape token) const { return joined(&Token::v, token); }

  /// Whether some of the problem's queries would be tokens that are gone.
  bool lacks_queries_of(const oracle::Problem& p) const;
  /// Whether a window no longer than the capacity takes in a token that is gone, and that the query would have seen
  /// in decoding token by token.
  bool lacks_window_of(const oracle::Problem& p) const;

 private:
  struct Token {
    Index place = 0;  // in the whole stream
    Grid k = {}, v = {};
  };

  Grid joined(Grid Token::*part, Shape token) const;

  Index capacity_;
  std::optional<Index> sinks_;
  std::deque<Token> tokens_;
};

}  // namespace posenc::test
