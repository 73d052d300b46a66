// Succeeds if ALiBi takes 1/256 from a key one step away, and a refusal, which is an exception inside, gives a status.
#include <posenc/posenc.h>
#include <stdlib.h>

int main(void) {
  const PosencAlibiOptions options = {.struct_size = sizeof options, .heads = 1};
  const PosencPositions query = {.first = 1}, key = {.first = 0};
  float score = 0;
  const PosencTensor scores = {&score, posenc_float32, 4, (int64_t[]){1, 1, 1, 1}, NULL};
  PosencEncoding* alibi = NULL;
  if (posenc_alibi_create(NULL, &alibi) != posenc_invalid_argument) return EXIT_FAILURE;
  if (posenc_alibi_create(&options, &alibi) != posenc_ok) return EXIT_FAILURE;
  const PosencStatus status = posenc_add_bias(alibi, &scores, &query, &key);
  posenc_encoding_destroy(alibi);
  return status == posenc_ok && score == -1.0F / 256 ? EXIT_SUCCESS : EXIT_FAILURE;
}
