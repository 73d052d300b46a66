// An engine in C decodes with YaRN and its own cache, through the wrapper in posenc_c.h.
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "../support/output.h"
#include "posenc_c.h"

enum { heads = 4, kv_heads = 2, tokens = 6, head_dim = 16, head_size = tokens * head_dim };

// Each is [heads, tokens, head_dim].
static float q[heads * head_size], k[kv_heads * head_size], v[kv_heads * head_size];
static float prefilled[heads * head_size], decoded[heads * head_size];

static void check(PosencStatus status) {
  if (status == posenc_ok) return;
  fprintf(stderr, "%s\n", posenc_last_error());
  exit(EXIT_FAILURE);
}

static void fill(float* x, int head_count) {
  for (int i = 0; i < head_count * head_size; ++i) x[i] = (float)(rand() % 2001 - 1000) / 1000;
}

/// `count` tokens from `first`, of every head, where they lie.
static PosencTensor output(float* x, int head_count, int first, int count) {
  return (PosencTensor){x + first * head_dim, {1, head_count, count, head_dim}, {0, head_size, head_dim, 1}};
}

static PosencConstTensor input(const float* x, int head_count, int first, int count) {
  return (PosencConstTensor){x + first * head_dim, {1, head_count, count, head_dim}, {0, head_size, head_dim, 1}};
}

static void prefill(const PosencRope* rope) {
  check(posenc_attention(rope, input(q, heads, 0, tokens), input(k, kv_heads, 0, tokens), input(v, kv_heads, 0, tokens),
                         output(prefilled, heads, 0, tokens), (PosencAttentionOptions){.causal = true}));
}

/// k is now the cache: each key is turned once, in place, as it arrives.
static void decode(const PosencRope* rope, int token) {
  const int64_t position = token;
  check(posenc_rope_apply(rope, output(k, kv_heads, token, 1), &position));
  check(posenc_attention(rope, input(q, heads, token, 1), input(k, kv_heads, 0, token + 1),
                         input(v, kv_heads, 0, token + 1), output(decoded, heads, token, 1),
                         (PosencAttentionOptions){.causal = true, .keys_encoded = true}));
}

static bool decoded_as_prefilled(void) {
  for (int i = 0; i < heads * head_size; ++i) {
    if (!(fabsf(decoded[i] - prefilled[i]) <= head_dim * FLT_EPSILON)) return false;
  }
  return true;
}

int main(void) {
  check_output_at_exit();
  PosencRopeOptions options = {
      .head_dim = head_dim, .theta = 1e4, .scaling = posenc_yarn, .factor = 4, .original_length = 2048};
  PosencRope* rope = NULL;
  check(posenc_rope_create(&options, &rope));
  fill(q, heads);
  fill(k, kv_heads);
  fill(v, kv_heads);

  printf("The first output of each token, from one call and from a call for each:\n\n");
  printf("%5s%12s%12s\n", "token", "prefill", "decode");
  prefill(rope);
  for (int token = 0; token < tokens; ++token) {
    decode(rope, token);
    printf("%5d%12.6f%12.6f\n", token, prefilled[token * head_dim], decoded[token * head_dim]);
  }
  const bool passed = decoded_as_prefilled();
  printf("\nThe two %s.\n", passed ? "agree in every output" : "DIFFER");
  posenc_rope_destroy(rope);

  options.head_dim = 15;
  const PosencStatus status = posenc_rope_create(&options, &rope);
  printf("\nA mistake gives a status, here %d, and a message:\n  %s\n", (int)status, posenc_last_error());
  return passed && status == posenc_invalid_argument && rope == NULL ? EXIT_SUCCESS : EXIT_FAILURE;
}
