// Positions as a kernel reads them.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

#include "../../core/index.hpp"

namespace posenc::detail::gpu {

/// A start, or ids of [axes, batch, tokens]. A stride is 0 where one row serves all.
struct TokenPositions {
  Index first = 0;
  const void* ids = nullptr;
  Index id_size = 0;  // in bytes; 0 for a start
  Index axis_stride = 0, batch_stride = 0;

  __host__ __device__ std::int64_t operator()(Index batch, Index token, Index axis = 0) const {
    if (id_size == 0) return first + token;
    const Index at = axis * axis_stride + batch * batch_stride + token;
    return id_size == 4 ? static_cast<const std::int32_t*>(ids)[at] : static_cast<const std::int64_t*>(ids)[at];
  }
};

/// Nobody has checked the ids, so their sums wrap round where they would overflow.
__host__ __device__ inline std::int64_t wrapped_sum(std::int64_t a, std::int64_t b) {
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(a) + static_cast<std::uint64_t>(b));
}

__host__ __device__ inline std::int64_t wrapped_difference(std::int64_t a, std::int64_t b) {
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(a) - static_cast<std::uint64_t>(b));
}

}  // namespace posenc::detail::gpu
