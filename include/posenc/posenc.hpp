// posenc: Transformer positional encodings on Eigen. This header gives the whole core, and Eigen's Tensor.
#pragma once

#include "analysis/attention_statistics.hpp"
#include "analysis/diagnose_rope.hpp"
#include "attention/backward.hpp"
#include "attention/fused.hpp"
#include "attention/kv_cache.hpp"
#include "attention/merge.hpp"
#include "attention/multi_head.hpp"
#include "attention/paged.hpp"
#include "attention/reference.hpp"
#include "core/backward_calls.hpp"
#include "core/calls.hpp"
#include "core/instruction_set.hpp"
#include "core/mrope_positions.hpp"
#include "encodings/alibi.hpp"
#include "encodings/any_encoding.hpp"
#include "encodings/chain.hpp"
#include "encodings/grid_bias.hpp"
#include "encodings/grid_sinusoidal.hpp"
#include "encodings/learnable.hpp"
#include "encodings/make_encoding.hpp"
#include "encodings/nope.hpp"
#include "encodings/query_scale.hpp"
#include "encodings/relative_keys.hpp"
#include "encodings/reorder_pairs.hpp"
#include "encodings/resize_grid.hpp"
#include "encodings/rope.hpp"
#include "encodings/sinusoidal.hpp"
#include "encodings/t5_bias.hpp"
#include "version.hpp"

// The functions of posenc.h turn exceptions into status codes, so they cannot exist without exceptions.
#if defined(POSENC_IMPLEMENTATION) && (defined(__cpp_exceptions) || defined(_CPPUNWIND))
#include "detail/c/config_functions.hpp"
#include "detail/c/functions.hpp"
#endif
