// Stands in for CUDA's half, as cuda_runtime.h here does for its runtime.
#pragma once

#include <Eigen/Core>

// NOLINTBEGIN(readability-identifier-naming): the names are CUDA's
struct __half {
  Eigen::half value;
};

inline float __half2float(__half x) { return static_cast<float>(x.value); }
inline __half __float2half_rn(float x) { return {Eigen::half(x)}; }
// NOLINTEND(readability-identifier-naming)
