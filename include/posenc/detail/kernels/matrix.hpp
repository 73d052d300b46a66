// Matrix: rows of elements, as kernels take them.
#pragma once

#include <concepts>

#include "../../core/index.hpp"

namespace posenc::detail {

/// Row-major. The stride counts elements, and may be 0.
template <class T>
struct Matrix {
  T* data;
  Index rows, columns, stride;

  T* operator[](Index row) const { return data + row * stride; }

  /// A template, or nvcc warns that a Matrix<const T> would convert to itself.
  template <std::same_as<const T> Const>
  operator Matrix<Const>() const {
    return {data, rows, columns, stride};
  }
};

}  // namespace posenc::detail
