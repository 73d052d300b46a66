// cos and sin of position x frequency on the device, in integers and floats alone.
//
// A frequency is the CPU's 64-bit fraction of a turn (kernels/angle_table.hpp), so its product with a position wraps
// round at whole turns and loses nothing. The product's top bits name the nearest quarter turn, and Taylor's series
// gives the rest. Every step is an explicit fmaf or a lone product, so that --use_fast_math finds nothing to change.
#pragma once

#include <cuda_runtime.h>

#include <cmath>
#include <cstdint>

namespace posenc::detail::gpu {

struct Phasor {
  float cos, sin;
};

/// `turns` is in units of 2^-64 turns per position.
__host__ __device__ inline Phasor phasor_at(std::uint64_t turns, std::int64_t position) {
  constexpr float radians_per_unit = 0x1.921fb6p-30F;  // 2 pi / 2^32
  const auto phase = static_cast<std::uint32_t>(turns * static_cast<std::uint64_t>(position) >> 32);
  const std::uint32_t quarters = (phase + (1U << 29)) >> 30;
  const float x = static_cast<float>(static_cast<std::int32_t>(phase - (quarters << 30))) * radians_per_unit;

  // Within an eighth of a turn, the first terms left out are below 3e-8.
  const float square = x * x;
  const float even = fmaf(fmaf(fmaf(1.0F / 40320, square, -1.0F / 720), square, 1.0F / 24), square, -1.0F / 2);
  const float odd = fmaf(fmaf(fmaf(1.0F / 362880, square, -1.0F / 5040), square, 1.0F / 120), square, -1.0F / 6);
  const float cos = fmaf(even, square, 1.0F), sin = fmaf(odd, square * x, x);

  const Phasor turned = (quarters & 1) != 0 ? Phasor{-sin, cos} : Phasor{cos, sin};
  return (quarters & 2) != 0 ? Phasor{-turned.cos, -turned.sin} : turned;
}

}  // namespace posenc::detail::gpu
