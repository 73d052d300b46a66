// Stands in for the part of CUDA's runtime that posenc and its tests call, so that an ordinary compiler builds them and
// a sanitizer sees them. Device memory is the heap, and a launch runs every thread of its grid in turn.
//
// As on a GPU, a captured launch waits for its graph, and it is an error to allocate or synchronise meanwhile.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <map>
#include <utility>
#include <vector>

// NOLINTBEGIN(readability-identifier-naming): the names are CUDA's
#define POSENC_CUDA_ON_HOST
#define __host__
#define __device__
#define __global__
#define __grid_constant__
#define __launch_bounds__(...)

struct alignas(16) uint4 {
  unsigned x, y, z, w;
};

struct dim3 {
  unsigned x, y, z;
  constexpr dim3(unsigned x_size = 1, unsigned y_size = 1, unsigned z_size = 1) : x(x_size), y(y_size), z(z_size) {}
};

inline dim3 blockDim, blockIdx, threadIdx;

enum cudaError_t { cudaSuccess, cudaErrorInvalidValue, cudaErrorMemoryAllocation, cudaErrorStreamCaptureUnsupported };
enum cudaMemcpyKind { cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost };
enum cudaMemoryType { cudaMemoryTypeUnregistered, cudaMemoryTypeDevice };
enum cudaStreamCaptureMode { cudaStreamCaptureModeGlobal };
enum cudaStreamCaptureStatus { cudaStreamCaptureStatusNone, cudaStreamCaptureStatusActive };
inline constexpr unsigned cudaStreamNonBlocking = 1;

using cudaGraph_t = std::vector<std::function<void()>>*;
using cudaGraphExec_t = cudaGraph_t;
using cudaStream_t = struct CUstream_st*;

struct CUstream_st {
  cudaGraph_t capture = nullptr;
};

struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  cudaStream_t stream;
};

struct cudaPointerAttributes {
  cudaMemoryType type;
  int device;
  const void* devicePointer;
};

/// What a test may read or set.
namespace on_host {

inline int device = 0;                // the current one; all memory is that of device 0
inline int calls_until_failure = -1;  // negative for never
inline std::map<const std::byte*, std::size_t> allocations;
inline bool capturing = false;
inline cudaError_t last_error = cudaSuccess;
inline CUstream_st default_streams[2];

template <class Action>
cudaError_t attempt(cudaError_t failure, const Action& action) {
  if (calls_until_failure >= 0 && calls_until_failure-- == 0) return last_error = failure;
  action();
  return cudaSuccess;
}

template <class Action>
cudaError_t synchronously(cudaError_t failure, const Action& action) {
  return capturing ? last_error = cudaErrorStreamCaptureUnsupported : attempt(failure, action);
}

/// Backwards, as no order is promised.
template <class Action>
void for_each_cell(const dim3& size, dim3& index, const Action& action) {
  for (std::size_t n = std::size_t{size.x} * size.y * size.z; n-- > 0;) {
    index = {static_cast<unsigned>(n % size.x), static_cast<unsigned>(n / size.x % size.y),
             static_cast<unsigned>(n / size.x / size.y)};
    action();
  }
}

}  // namespace on_host

inline const cudaStream_t cudaStreamLegacy = &on_host::default_streams[0],
                          cudaStreamPerThread = &on_host::default_streams[1];

inline cudaError_t cudaGetLastError() { return std::exchange(on_host::last_error, cudaSuccess); }
inline const char* cudaGetErrorString(cudaError_t /*status*/) { return "on the host"; }
inline const char* cudaGetErrorName(cudaError_t status) {
  constexpr const char* names[] = {"cudaSuccess", "cudaErrorInvalidValue", "cudaErrorMemoryAllocation",
                                   "cudaErrorStreamCaptureUnsupported"};
  return names[status];
}

inline cudaError_t cudaGetDeviceCount(int* count) { return *count = 1, cudaSuccess; }
inline cudaError_t cudaGetDevice(int* device) {
  return on_host::attempt(cudaErrorInvalidValue, [&] { *device = on_host::device; });
}

template <class T>
cudaError_t cudaMalloc(T** memory, std::size_t bytes) {
  return on_host::synchronously(cudaErrorMemoryAllocation, [&] {
    *memory = static_cast<T*>(std::malloc(bytes));
    on_host::allocations[reinterpret_cast<const std::byte*>(*memory)] = bytes;
  });
}

inline cudaError_t cudaFree(void* memory) {
  on_host::allocations.erase(static_cast<const std::byte*>(memory));
  std::free(memory);
  return cudaSuccess;
}

inline cudaError_t cudaMemcpy(void* to, const void* from, std::size_t bytes, cudaMemcpyKind /*kind*/) {
  return on_host::synchronously(cudaErrorInvalidValue, [&] { std::memmove(to, from, bytes); });
}

inline cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
  const auto* const address = static_cast<const std::byte*>(pointer);
  const bool known = std::any_of(on_host::allocations.begin(), on_host::allocations.end(), [&](const auto& block) {
    return address >= block.first && address < block.first + block.second;
  });
  return on_host::attempt(cudaErrorInvalidValue, [&] {
    *attributes = {known ? cudaMemoryTypeDevice : cudaMemoryTypeUnregistered, 0,
                   known && on_host::device == 0 ? pointer : nullptr};
  });
}

inline cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  return *stream = new CUstream_st, cudaSuccess;
}
inline cudaError_t cudaStreamDestroy(cudaStream_t stream) { return delete stream, cudaSuccess; }
inline cudaError_t cudaStreamSynchronize(cudaStream_t /*stream*/) {
  return on_host::synchronously(cudaErrorInvalidValue, [] {});
}
inline cudaError_t cudaDeviceSynchronize() { return cudaStreamSynchronize(nullptr); }

inline cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  stream->capture = new std::vector<std::function<void()>>;
  return on_host::capturing = true, cudaSuccess;
}
inline cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  *graph = std::exchange(stream->capture, nullptr);
  return on_host::capturing = false, cudaSuccess;
}
inline cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  const bool active = stream != nullptr && stream->capture != nullptr;
  return *status = active ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone, cudaSuccess;
}
inline cudaError_t cudaGraphGetNodes(cudaGraph_t graph, std::nullptr_t, std::size_t* count) {
  return *count = graph->size(), cudaSuccess;
}
inline cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* ready, cudaGraph_t graph, unsigned /*flags*/) {
  return *ready = graph, cudaSuccess;
}
inline cudaError_t cudaGraphLaunch(cudaGraphExec_t graph, cudaStream_t /*stream*/) {
  for (const auto& launch : *graph) launch();
  return cudaSuccess;
}
inline cudaError_t cudaGraphExecDestroy(cudaGraphExec_t /*graph*/) { return cudaSuccess; }
inline cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return delete graph, cudaSuccess; }

template <class... Parameters, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                               const Arguments&... arguments) {
  const dim3 grid = config->gridDim, block = config->blockDim;
  if (std::min({grid.x, grid.y, grid.z, block.x, block.y, block.z}) == 0 || block.x * block.y * block.z > 1024) {
    return on_host::last_error = cudaErrorInvalidValue;
  }
  const auto run = [=] {
    blockDim = block;
    on_host::for_each_cell(grid, blockIdx,
                           [&] { on_host::for_each_cell(block, threadIdx, [&] { kernel(arguments...); }); });
  };
  if (config->stream == nullptr || config->stream->capture == nullptr) {
    return on_host::attempt(cudaErrorInvalidValue, run);
  }
  return config->stream->capture->emplace_back(run), cudaSuccess;
}
// NOLINTEND(readability-identifier-naming)
