// Carries grids to the device and back. The device is a GPU where nvcc builds these tests, and else on_host/.
#pragma once

#include <gtest/gtest.h>

#include <memory>
#include <posenc/cuda.cuh>
#include <span>
#include <vector>

#include "support/buffer.hpp"
#include "support/expect_error.hpp"

#define POSENC_EXPECT_CUDA(call) EXPECT_STREQ(cudaGetErrorName(call), "cudaSuccess")

namespace posenc::test {

/// Empty if there is a device.
inline std::string why_no_device() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  return status == cudaSuccess ? "" : cudaGetErrorName(status);
}

class OnDevice : public testing::Test {
 protected:
  void SetUp() override {
    if (!why_no_device().empty()) GTEST_SKIP() << "CUDA finds no GPU (" << why_no_device() << ")";
    POSENC_EXPECT_CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  }

  void TearDown() override {
    if (stream == nullptr) return;
    POSENC_EXPECT_CUDA(cudaStreamDestroy(stream));
    POSENC_EXPECT_CUDA(cudaGetLastError());
  }

  cudaStream_t stream = nullptr;
};

template <class T>
class OnDeviceWith : public OnDevice {};
using DeviceElements = testing::Types<float, __half, __nv_bfloat16>;

/// The host's type with the same bits.
template <class T>
using HostTwin = std::conditional_t<std::is_same_v<T, __half>, Eigen::half,
                                    std::conditional_t<std::is_same_v<T, __nv_bfloat16>, Eigen::bfloat16, T>>;

template <class T>
std::shared_ptr<T> device_memory(std::size_t count) {
  T* memory = nullptr;
  POSENC_EXPECT_CUDA(cudaMalloc(&memory, count * sizeof(T)));
  return {memory, [](T* own) { cudaFree(own); }};
}

/// After all work before it, and before all after it.
inline void copy_bytes(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind) {
  POSENC_EXPECT_CUDA(cudaDeviceSynchronize());
  POSENC_EXPECT_CUDA(cudaMemcpy(to, from, bytes, kind));
  POSENC_EXPECT_CUDA(cudaDeviceSynchronize());
}

template <class T>
std::shared_ptr<T> uploaded(const std::vector<T>& values) {
  const auto memory = device_memory<T>(values.size());
  copy_bytes(memory.get(), values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice);
  return memory;
}

/// A Buffer on the device, with its guards.
template <class T>
class DeviceBuffer {
 public:
  explicit DeviceBuffer(const Grid& grid, Memory memory = {})
      : host_(grid, memory), device_(device_memory<T>(host_.all_cells().size())) {
    copy_bytes(device_.get(), host_.all_cells().data(), host_.all_cells().size_bytes(), cudaMemcpyHostToDevice);
  }

  cuda::View<T, 4> view() { return moved(host_.view()); }
  cuda::View<T, 3> rows() { return moved(host_.rows()); }

  /// Also checks the guards.
  Grid grid() {
    copy_bytes(host_.all_cells().data(), device_.get(), host_.all_cells().size_bytes(), cudaMemcpyDeviceToHost);
    return host_.grid();
  }

 private:
  template <int Rank>
  cuda::View<T, Rank> moved(const View<HostTwin<T>, Rank>& view) {
    std::array<Index, Rank> strides{};
    for (int axis = 0; axis < Rank; ++axis) strides[detail::to_size(axis)] = view.stride(axis);
    T* const data = device_.get() + (view.data() - host_.all_cells().data());
    return cuda::View<T, Rank>(data, detail::extents_of(view), strides);
  }

  Buffer<HostTwin<T>> host_;
  std::shared_ptr<T> device_;
};

/// The oracle's positions on the device. Rows of ids lie one apart, and a read of that gap gives a far position.
class DevicePlaces {
 public:
  explicit DevicePlaces(const oracle::Places& places, bool narrow = false)
      : positions_(cuda::Positions::from(places.first)) {
    if (places.ids.empty()) return;
    if (narrow) {
      upload<std::int32_t>(places.ids);
    } else {
      upload<std::int64_t>(places.ids);
    }
  }

  operator const cuda::Positions&() const { return positions_; }

 private:
  template <class Id>
  void upload(const Grid& ids) {
    const Index axes = ids.extent(1), batch = ids.extent(2), tokens = ids.extent(3), row = tokens + 1;
    std::vector<Id> cells(detail::to_size(axes * batch * row - 1), 123456789);
    for_each_index(ids.shape(), [&](Index, Index axis, Index b, Index token) {
      cells[detail::to_size((axis * batch + b) * row + token)] = static_cast<Id>(ids(0, axis, b, token));
    });
    const auto memory = uploaded(cells);
    memory_ = memory;
    if (axes > 1) {
      positions_ = cuda::Positions::of(cuda::View<Id, 3>(memory.get(), {axes, batch, tokens}, {batch * row, row, 1}));
    } else if (batch > 1) {
      positions_ = cuda::Positions::of(cuda::View<const Id, 2>(memory.get(), {batch, tokens}, {row, 1}));
    } else {
      positions_ = cuda::Positions::of(cuda::View<const Id, 1>(memory.get(), {tokens}));
    }
  }

  std::shared_ptr<void> memory_;
  cuda::Positions positions_;
};

/// A start, or ids with one or all of `axes` and `batch`, with every position in [least, most].
inline oracle::Places random_places(Random& random, Index axes, Index batch, Index tokens, Index least, Index most) {
  if (random.chance(0.3)) return {.first = random.whole(least, most - tokens + 1)};
  Grid ids({1, random.pick({1, axes, axes}), random.pick({1, batch, batch}), tokens});
  for (double& id : ids.cells()) id = static_cast<double>(random.whole(least, most));
  return {.ids = ids};
}

/// Half of them are aligned for wide packs, if their width is.
inline Memory random_memory(Random& random) {
  return {.tokens_before_heads = random.chance(0.5),
          .tokens_backwards = random.chance(0.2),
          .row_padding = random.pick({0, 0, 8, 8, 4, 3}),
          .misalignment = random.pick({0, 0, 0, 8, 4, 1})};
}

/// An error in float, and then one rounding of each cell to T.
template <class T>
Grid rounding_tolerance(Grid expected, double error) {
  for (double& cell : expected.cells()) cell = error + (std::abs(cell) + error) * epsilon<HostTwin<T>> / 2;
  return expected;
}

/// Which tokens of the first head hold NaN in every cell, in some or in none, as a letter for each.
inline std::string nan_pattern(const Grid& grid) {
  std::string pattern;
  for (Index token = 0; token < grid.extent(2); ++token) {
    const auto row = grid.row(0, 0, token);
    const auto count = std::count_if(row.begin(), row.end(), is_nan);
    pattern += count == 0 ? '.' : count == std::ssize(row) ? 'N' : 'n';
  }
  return pattern;
}

}  // namespace posenc::test
