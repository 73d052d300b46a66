// What posenc asks of CUDA's runtime: its errors, memory for tables, and the launch of the one kernel.
//
// The tests' stand-in for that runtime defines POSENC_CUDA_ON_HOST, and runs each thread of a launch on the host.
#pragma once

#include <cuda_runtime.h>

#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "../base/check.hpp"

namespace posenc::detail::gpu {

inline void check_status(const Check& check, std::string_view action, cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // or the caller's next check would report it again
  check.fail("CUDA must {}, got {} ({})", action, cudaGetErrorName(status), cudaGetErrorString(status));
}

inline int current_device(const Check& check) {
  int device = 0;
  check_status(check, "have a device", cudaGetDevice(&device));
  return device;
}

/// The stream 0 by its name. What follows may be any file's copy, compiled with another default stream.
static inline cudaStream_t named_stream(cudaStream_t stream) {
#if defined(CUDA_API_PER_THREAD_DEFAULT_STREAM)
  return stream == nullptr ? cudaStreamPerThread : stream;
#else
  return stream == nullptr ? cudaStreamLegacy : stream;
#endif
}

/// A kernel that touched memory out of its reach would end the process's use of the GPU, and name no culprit.
inline void check_reach(const Check& check, std::string_view name, const void* data, int device, cudaStream_t stream) {
  cudaPointerAttributes memory = {};
  check_status(check, "know its memory", cudaPointerGetAttributes(&memory, data));
  if (memory.devicePointer != nullptr) return;
  check(memory.type != cudaMemoryTypeDevice || memory.device == device,
        "{} must be memory that device {} can reach, got that of device {}", name, device, memory.device);
  if (memory.type != cudaMemoryTypeUnregistered) return;
  // What a graph allocates has its address before it exists.
  cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
  check_status(check, "know the stream", cudaStreamIsCapturing(stream, &capture));
  check(capture != cudaStreamCaptureStatusNone, "{} must be memory that device {} can reach, got the host's", name,
        device);
}

/// A copy of some values, on the current device. It is complete when the constructor returns.
template <class T>
class DeviceArray {
 public:
  DeviceArray() = default;

  DeviceArray(const Check& check, std::span<const T> values) {
    void* memory = nullptr;
    check_status(check, "allocate a table", cudaMalloc(&memory, values.size_bytes()));
    data_.reset(static_cast<T*>(memory));
    check_status(check, "copy a table", cudaMemcpy(memory, values.data(), values.size_bytes(), cudaMemcpyHostToDevice));
    // cudaMemcpy may return before the bytes arrive, and a non-blocking stream would not wait for them.
    check_status(check, "copy a table", cudaStreamSynchronize(nullptr));
  }

  const T* data() const { return data_.get(); }

 private:
  struct Free {
    void operator()(T* memory) const { cudaFree(memory); }
  };

  std::unique_ptr<T, Free> data_;
};

/// A small table that code on either side may read.
template <class T>
struct Table {
  const T *on_host = nullptr, *on_device = nullptr;

  __host__ __device__ T operator[](Index i) const {
#if defined(__CUDA_ARCH__) || defined(POSENC_CUDA_ON_HOST)
    return on_device[i];
#else
    return on_host[i];
#endif
  }
};

template <class T>
class TableMemory {
 public:
  Table<T> hold(const Check& check, std::vector<T> values) {
    on_host_ = std::move(values);
    on_device_ = DeviceArray<T>(check, on_host_);
    return {on_host_.data(), on_device_.data()};
  }

 private:
  std::vector<T> on_host_;
  DeviceArray<T> on_device_;
};

inline constexpr unsigned block_threads = 256;

#if defined(__CUDACC__) || defined(POSENC_CUDA_ON_HOST)
template <class Body>
__global__ void __launch_bounds__(block_threads) run_threads(const __grid_constant__ Body body, Index threads) {
  const Index thread = Index{blockIdx.x} * block_threads + threadIdx.x;
  if (thread < threads) body(thread);
}
#else
template <class Body>
void run_threads(Body /*body*/, Index /*threads*/) {
  static_assert(sizeof(Body) == 0, "a file that makes a call of posenc::cuda must be compiled by nvcc");
}
#endif

/// Runs body(0), body(1)... for body.threads(), at least one. They share no memory and never wait for each other.
template <class Body>
void launch(const Check& check, const Body& body, cudaStream_t stream) {
  const Index threads = body.threads(), blocks = divide_up(threads, block_threads);
  check(blocks <= largest<int>, "the tensor must fit one launch, got {} blocks of threads", blocks);
  cudaLaunchConfig_t config = {};
  config.gridDim = dim3(static_cast<unsigned>(blocks));
  config.blockDim = dim3(block_threads);
  config.stream = stream;
  check_status(check, "launch the kernel", cudaLaunchKernelEx(&config, run_threads<Body>, body, threads));
}

/// Takes the fastest index off a thread's number, and leaves the number of the others.
__host__ __device__ inline Index take_index(Index& number, Index extent) {
  const Index rest = number / extent, index = number - rest * extent;
  number = rest;
  return index;
}

}  // namespace posenc::detail::gpu
