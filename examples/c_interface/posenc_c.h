// RoPE and attention in float, for an engine in C99 or any C++. Copy this header and posenc_c.cpp, which alone needs
// C++20 and Eigen, and link with the C++ compiler:
//
//   c++ -std=c++20 -O3 -march=native $(pkg-config --cflags posenc) -c posenc_c.cpp
//   cc -c engine.c && c++ engine.o posenc_c.o
//
// No exception leaves a call. A call that refuses its arguments writes to no tensor. Threads may share a PosencRope.
#ifndef POSENC_C_H
#define POSENC_C_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum PosencStatus {
  posenc_ok = 0,
  posenc_invalid_argument = 1,
  posenc_out_of_memory = 2,
  posenc_internal_error = 3
} PosencStatus;

/// Why this thread's latest failed call failed, or "" if none has. It is valid until its next failure.
const char* posenc_last_error(void);

/// Pairs are channels (i, i + rotary_dim / 2), or (2i, 2i + 1).
enum { posenc_half_split = 0, posenc_interleaved = 1 };

/// The settings of a scaling that PosencRopeOptions lacks keep posenc's defaults.
enum { posenc_unscaled = 0, posenc_position_interpolation = 1, posenc_yarn = 2, posenc_llama3 = 3 };

/// head_dim and theta are required. Leave at zero what does not apply.
typedef struct PosencRopeOptions {
  int64_t head_dim;
  double theta;
  int32_t layout;
  int32_t scaling;
  double factor;            ///< for every scaling: the new length over the trained one
  int64_t original_length;  ///< for YaRN and Llama 3: the trained length
  int64_t rotary_dim;       ///< how many channels turn; 0 for all
} PosencRopeOptions;

typedef struct PosencRope PosencRope;

/// Sets *rope to a new handle, or on failure to NULL.
PosencStatus posenc_rope_create(const PosencRopeOptions* options, PosencRope** rope);

/// Like free, it takes NULL too.
void posenc_rope_destroy(PosencRope* rope);

/// Your own memory, as [batch, heads, tokens, width]. Strides count floats and the last is 1; all zero means dense.
typedef struct PosencTensor {
  float* data;
  int64_t extents[4], strides[4];
} PosencTensor;

typedef struct PosencConstTensor {
  const float* data;
  int64_t extents[4], strides[4];
} PosencConstTensor;

/// Turns queries or keys in place. `positions` has one for each of [batch, tokens].
PosencStatus posenc_rope_apply(const PosencRope* rope, PosencTensor x, const int64_t* positions);

typedef struct PosencAttentionOptions {
  bool causal;
  bool keys_encoded;  ///< k has been through posenc_rope_apply, as in your cache; q never has
  int64_t window;     ///< a query sees keys less than this far away; 0 for all
} PosencAttentionOptions;

/// The keys stand at 0, 1, 2..., and the queries are the last tokens. k and v may have fewer heads than q.
PosencStatus posenc_attention(const PosencRope* rope, PosencConstTensor q, PosencConstTensor k, PosencConstTensor v,
                              PosencTensor out, PosencAttentionOptions options);

#ifdef __cplusplus
}
#endif

#endif
