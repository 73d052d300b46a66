// Stands in for CUDA's bfloat16, as cuda_runtime.h here does for its runtime.
#pragma once

#include <Eigen/Core>

// NOLINTBEGIN(readability-identifier-naming): the names are CUDA's
struct __nv_bfloat16 {
  Eigen::bfloat16 value;
};

inline float __bfloat162float(__nv_bfloat16 x) { return static_cast<float>(x.value); }
inline __nv_bfloat16 __float2bfloat16_rn(float x) { return {Eigen::bfloat16(x)}; }
// NOLINTEND(readability-identifier-naming)
