// What a View is made from: Eigen's tensors, or extents and strides, which are checked here.
#pragma once

#include <Eigen/Core>
#include <algorithm>
#include <concepts>

#include "check.hpp"

namespace posenc::detail {

/// Exactly Rank whole numbers. A plain std::array would fill a forgotten extent with 0, and the call would do nothing.
template <int Rank>
struct Shape : std::array<Index, Rank> {
  template <std::integral... Numbers>
    requires(sizeof...(Numbers) == Rank)
  constexpr Shape(Numbers... numbers) : std::array<Index, Rank>{static_cast<Index>(numbers)...} {}
  constexpr Shape(const std::array<Index, Rank>& numbers) : std::array<Index, Rank>(numbers) {}
};

/// Eigen's Tensor, TensorMap or TensorFixedSize.
template <class T>
concept EigenTensor = requires(T& tensor) {
  std::remove_cvref_t<T>::NumIndices;
  std::remove_cvref_t<T>::Layout;
  tensor.data();
  tensor.dimension(0);
};

template <class T>
using ElementOf = std::remove_pointer_t<decltype(std::declval<T&>().data())>;

/// Whether the memory outlives an argument of type T&&, as it does for a named tensor or any TensorMap.
template <class T>
concept Borrowed = std::is_lvalue_reference_v<T> || requires { typename T::StoragePointerType; };

template <class From, class To>
concept SameOrMoreConst = std::same_as<From, To> || std::same_as<const From, To>;

template <class Tensor, class T, int Rank>
concept TensorOf =
    EigenTensor<Tensor> && std::remove_cvref_t<Tensor>::NumIndices == Rank && SameOrMoreConst<ElementOf<Tensor>, T>;

template <EigenTensor T>
constexpr auto extents_of_tensor(const T& tensor) {
  static_assert(T::NumIndices == 1 || static_cast<int>(T::Layout) == static_cast<int>(Eigen::RowMajor),
                "posenc needs row-major tensors: write Eigen::Tensor<float, 4, Eigen::RowMajor>");
  std::array<Index, T::NumIndices> extents{};
  for (unsigned char axis = 0; axis < T::NumIndices; ++axis) {  // dimension() takes a size_t or an Index, by class
    extents[axis] = static_cast<Index>(tensor.dimension(axis));
  }
  return extents;
}

using Axes = std::span<const Index>;

inline bool has_no_elements(Axes extents) {
  bool empty = false;
  for (const Index extent : extents) empty = empty || extent == 0;
  return empty;
}

POSENC_NOINLINE inline void set_dense_strides(Axes extents, std::span<Index> strides) {
  Index stride = 1;
  for (std::size_t axis = extents.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride = capped_product(stride, max_of<Index>(extents[axis], 1));
  }
}

inline void check_last_axis(const Check& check, Axes extents, Axes strides) {
  check(extents.back() == 1 || strides.back() == 1 || has_no_elements(extents),
        "the last axis must be contiguous (stride 1), got strides {}", strides);
}

template <class = void>
POSENC_NOINLINE void check_view(bool has_data, Axes extents, Axes strides) {
  const Check check("View");
  Index count = 1, reach = 0;
  for (std::size_t axis = 0; axis < extents.size(); ++axis) {
    check(extents[axis] >= 0, "extents must not be negative, got {}", extents);
    count = capped_product(count, max_of<Index>(extents[axis], 1));
    check(count <= max_elements, "the size must not overflow, got extents {}", extents);
    const bool in_range = strides[axis] >= -max_elements && strides[axis] <= max_elements;
    if (in_range) reach += capped_product(std::abs(strides[axis]), max_of<Index>(extents[axis] - 1, 0));
    check(in_range && reach <= max_elements, "offsets must not overflow, got extents {} and strides {}", extents,
          strides);
  }
  check(has_data || has_no_elements(extents), "data must not be null, got null for extents {}", extents);
  check_last_axis(check, extents, strides);
}

POSENC_COMPILED(decltype(check_view<>) check_view<>);

}  // namespace posenc::detail
