// RoPE alone, in place, on an engine's own memory: the output of a fused QKV projection. Nothing is copied.
#include <posenc/posenc.hpp>

#include <cstdio>
#include <vector>

#include "support/output.h"

int main() {
  check_output_at_exit();
  constexpr posenc::Index tokens = 3;
  constexpr posenc::Index heads = 4;
  constexpr posenc::Index kv_heads = 2;
  constexpr posenc::Index head_dim = 4;
  constexpr posenc::Index cached_tokens = 100;

  // Each token's row is  [ 4 query heads | 2 key heads | 2 value heads ].
  constexpr posenc::Index all_heads = heads + 2 * kv_heads;
  std::vector<float> buffer(tokens * all_heads * head_dim, 1.0F);

  // posenc takes [batch, heads, tokens, head_dim]. Transposing and slicing a view move no data.
  const auto qkv = posenc::View<float, 4>(buffer.data(), {1, tokens, all_heads, head_dim}).transpose(1, 2);
  const auto q = qkv.slice(1, 0, heads);
  const auto k = qkv.slice(1, heads, kv_heads);
  const auto v = qkv.slice(1, heads + kv_heads, kv_heads);

  const posenc::Rope<float> rope({.head_dim = head_dim, .theta = 1e4, .layout = posenc::PairLayout::half_split});
  const auto positions = posenc::Positions::from(cached_tokens);
  posenc::encode_queries(rope, q, positions);
  posenc::encode_keys(rope, k, positions);

  const auto show = [](const char* name, posenc::View<float, 4> part, posenc::Index token) {
    std::printf("   %s:", name);
    for (posenc::Index channel = 0; channel < head_dim; ++channel) std::printf(" %6.3f", part(0, 0, token, channel));
  };
  std::printf("The buffer held only ones. Head 0 of q and k has turned with the position; v is untouched.\n");
  for (posenc::Index token = 0; token < tokens; ++token) {
    std::printf("position %td", cached_tokens + token);
    show("q", q, token);
    show("k", k, token);
    show("v", v, token);
    std::printf("\n");
  }
}
