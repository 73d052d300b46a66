// cuda::View: a pointer, extents and strides over memory on a GPU. It is made and cut as a posenc::View is, but neither
// converts to the other, so a tensor that goes to the wrong side does not compile. A kernel may take one by value.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include "../core/view.hpp"

namespace posenc::detail::gpu {
class Call;
}

namespace posenc::cuda {

template <class T, int Rank>
class View {
 public:
  /// No data, and every extent 0.
  View() = default;

  /// Over dense row-major memory.
  explicit View(T* data, detail::Shape<Rank> extents) : View(Layout(data, extents)) {}

  /// Strides count elements. The last axis is contiguous.
  explicit View(T* data, detail::Shape<Rank> extents, detail::Shape<Rank> strides)
      : View(Layout(data, extents, strides)) {}

  template <class Mutable>
    requires(std::is_const_v<T> && std::same_as<Mutable, std::remove_const_t<T>>)
  View(const View<Mutable, Rank>& other) : View(Layout(other.layout())) {}

  __host__ __device__ T* data() const { return data_; }
  __host__ __device__ Index extent(int axis) const { return extents_[axis]; }
  __host__ __device__ Index stride(int axis) const { return strides_[axis]; }

#if defined(__CUDACC__) || defined(POSENC_CUDA_ON_HOST)  // to other compilers __device__ means nothing
  /// One element, in device code alone. The indices are not checked.
  template <std::integral... Indices>
    requires(sizeof...(Indices) == Rank)
  __device__ T& operator()(Indices... indices) const {
    Index offset = 0;
    int axis = 0;
    ((offset += static_cast<Index>(indices) * strides_[axis++]), ...);
    return data_[offset];
  }
#endif

  /// Indices first <= i < first + count of one axis.
  View slice(int axis, Index first, Index count) const { return View(layout().slice(axis, first, count)); }

  /// With two axes exchanged. The last axis must stay contiguous.
  View transpose(int a, int b) const { return View(layout().transpose(a, b)); }

 private:
  template <class, int>
  friend class View;
  friend class detail::gpu::Call;

  using Layout = posenc::View<T, Rank>;  // for its checks and its arithmetic; its elements are never read

  explicit View(const Layout& layout) : data_(layout.data()) {
    for (int axis = 0; axis < Rank; ++axis) extents_[axis] = layout.extent(axis), strides_[axis] = layout.stride(axis);
  }

  Layout layout() const { return Layout(data_, std::to_array(extents_), std::to_array(strides_)); }

  T* data_ = nullptr;
  Index extents_[Rank] = {}, strides_[Rank] = {};  // device code cannot index a std::array
};

}  // namespace posenc::cuda
