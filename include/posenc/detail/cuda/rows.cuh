// A tensor as the kernels see it: rows of elements, which a thread reads and writes a pack at a time.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <cstring>

#include "../base/region.hpp"

#if defined(__CUDA_ARCH__)
#define POSENC_DEVICE_UNROLL _Pragma("unroll")  // an array stays in registers only where its indices are constants
#else
#define POSENC_DEVICE_UNROLL
#endif

namespace posenc::detail::gpu {

template <class T>
concept Element = std::same_as<T, float> || std::same_as<T, __half> || std::same_as<T, __nv_bfloat16>;

// By name, as PyTorch's extensions are built with the conversion operators turned off.
__host__ __device__ inline float to_float(float value) { return value; }
__host__ __device__ inline float to_float(__half value) { return __half2float(value); }
__host__ __device__ inline float to_float(__nv_bfloat16 value) { return __bfloat162float(value); }
__host__ __device__ inline void store_rounded(float value, float& to) { to = value; }
__host__ __device__ inline void store_rounded(float value, __half& to) { to = __float2half_rn(value); }
__host__ __device__ inline void store_rounded(float value, __nv_bfloat16& to) { to = __float2bfloat16_rn(value); }

/// The elements of the widest load, which is 16 bytes.
template <class T>
inline constexpr int wide = 16 / sizeof(T);

/// One element or a wide load of them. It keeps them as bits, as taking them apart would wait for the load.
template <class T, int Width>
class Pack {
  using Bits = std::conditional_t<Width == 1, T, uint4>;

 public:
  __host__ __device__ void load(const T* from) { bits_ = *reinterpret_cast<const Bits*>(from); }

  __host__ __device__ void widen(float* values) const {
    T elements[Width];
    memcpy(static_cast<void*>(elements), &bits_, sizeof(Bits));
    POSENC_DEVICE_UNROLL
    for (int i = 0; i < Width; ++i) values[i] = to_float(elements[i]);
  }

  __host__ __device__ static void store(const float* values, T* to) {
    T elements[Width];
    POSENC_DEVICE_UNROLL
    for (int i = 0; i < Width; ++i) store_rounded(values[i], elements[i]);
    Bits bits;
    memcpy(static_cast<void*>(&bits), elements, sizeof(Bits));
    write(bits, reinterpret_cast<Bits*>(to));
  }

 private:
  __host__ __device__ static void write(Bits bits, Bits* to) {
#if defined(__CUDA_ARCH__)
    __stwb(to, bits);  // an ordinary store, but one that nvcc cannot cut into narrow ones
#else
    *to = bits;
#endif
  }

  Bits bits_;
};

/// [batch, heads, tokens, width]
template <class T>
struct Strided {
  T* data = nullptr;
  Index batch = 0, heads = 0, tokens = 0, width = 0;
  Index batch_stride = 0, head_stride = 0, token_stride = 0;

  Strided() = default;

  explicit Strided(const Region& region)
      : data(reinterpret_cast<T*>(region.data)),
        batch(region.extents[0]),
        heads(region.extents[1]),
        tokens(region.extents[2]),
        width(region.extents[3]),
        batch_stride(stride_of(region, 0)),
        head_stride(stride_of(region, 1)),
        token_stride(stride_of(region, 2)) {}

  __host__ __device__ T* row(Index b, Index head, Index token) const {
    return data + (b * batch_stride + head * head_stride + token * token_stride);
  }

  /// Whether in every row a wide pack may start at `column`.
  bool aligned_at(Index column) const {
    const auto first = static_cast<Index>(reinterpret_cast<std::uintptr_t>(data) / sizeof(T)) + column;
    return heads == 0 || (first | batch_stride | head_stride | token_stride) % wide<T> == 0;
  }

 private:
  static Index stride_of(const Region& region, std::size_t axis) {
    return region.extents[axis] > 1 ? region.strides[axis] / Index{sizeof(T)} : 0;
  }
};

}  // namespace posenc::detail::gpu
