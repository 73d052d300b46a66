// An engine in C99 decodes token by token with YaRN and a cache, and gets what one call over all tokens gives.
#include <float.h>
#include <math.h>
#include <posenc/posenc.h>
#include <stdio.h>
#include <stdlib.h>

#include "../support/output.h"

enum { heads = 4, tokens = 6, head_dim = 16, token_size = heads * head_dim };

// Each is [tokens, heads, head_dim], as a projection writes it.
static float q[tokens * token_size], k[tokens * token_size], v[tokens * token_size];
static float prefilled[tokens * token_size], decoded[tokens * token_size];

// posenc names the axes [batch, heads, tokens, head_dim], and the strides say where they lie.
static const int64_t all_tokens[] = {1, heads, tokens, head_dim}, one_token[] = {1, heads, 1, head_dim};
static const int64_t strides[] = {0, head_dim, token_size, 1};

static PosencTensor tensor(float* data, const int64_t* extents) {
  return (PosencTensor){.data = data, .type = posenc_float32, .rank = 4, .extents = extents, .strides = strides};
}

static void check(PosencStatus status) {
  if (status == posenc_ok) return;
  fprintf(stderr, "%s\n", posenc_last_error());
  exit(EXIT_FAILURE);
}

static const PosencAttentionOptions causal = {.struct_size = sizeof causal, .causal = 1};

static void prefill(const PosencEncoding* rope) {
  const PosencTensor queries = tensor(q, all_tokens), keys = tensor(k, all_tokens), values = tensor(v, all_tokens);
  const PosencTensor out = tensor(prefilled, all_tokens);
  check(posenc_attention(rope, &queries, &keys, &values, &out, &causal));
}

static void decode(const PosencEncoding* rope) {
  const PosencCacheOptions options = {
      .struct_size = sizeof options, .kv_heads = heads, .head_dim = head_dim, .capacity = tokens};
  PosencCache* cache = NULL;
  check(posenc_cache_create(&options, &cache));
  for (int at = 0; at < tokens * token_size; at += token_size) {
    const PosencTensor query = tensor(q + at, one_token), key = tensor(k + at, one_token);
    const PosencTensor value = tensor(v + at, one_token), out = tensor(decoded + at, one_token);
    check(posenc_cache_append(cache, rope, &key, &value));
    check(posenc_cache_attention(rope, &query, cache, &out, &causal));
  }
  posenc_cache_destroy(cache);
}

static float noise(void) { return (float)(rand() % 2001 - 1000) / 1000; }

int main(void) {
  check_output_at_exit();
  for (int i = 0; i < tokens * token_size; ++i) q[i] = noise(), k[i] = noise(), v[i] = noise();

  PosencRopeOptions options = {.struct_size = sizeof options,
                               .head_dim = head_dim,
                               .scaling = posenc_yarn,
                               .factor = 4,
                               .original_length = 2048};
  PosencEncoding* rope = NULL;
  check(posenc_rope_create(&options, &rope));
  prefill(rope);
  decode(rope);
  posenc_encoding_destroy(rope);

  printf("The first output of each token, from one call and from a call for each:\n\n");
  printf("%5s%12s%12s\n", "token", "prefill", "decode");
  for (int t = 0; t < tokens; ++t) printf("%5d%12.6f%12.6f\n", t, prefilled[t * token_size], decoded[t * token_size]);
  int agree = 1;
  for (int i = 0; i < tokens * token_size; ++i) agree &= fabsf(decoded[i] - prefilled[i]) <= head_dim * FLT_EPSILON;
  printf("\nThe two %s.\n", agree ? "agree in every output" : "DIFFER");

  options.head_dim = 15;
  const PosencStatus status = posenc_rope_create(&options, &rope);
  printf("\nA mistake gives a status, here %d, and a message:\n  %s\n", (int)status, posenc_last_error());
  return agree && status == posenc_invalid_argument ? EXIT_SUCCESS : EXIT_FAILURE;
}
