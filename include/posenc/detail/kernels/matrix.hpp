// Matrix: rows of elements, as kernels take them.
#pragma once

#include <type_traits>

#include "../../core/index.hpp"

namespace posenc::detail {

/// Row-major. The stride counts elements, and may be 0.
template <class T>
struct Matrix {
  T* data;
  Index rows, columns, stride;

  T* operator[](Index row) const { return data + row * stride; }
  operator Matrix<const T>() const
    requires(!std::is_const_v<T>)
  {
    return {data, rows, columns, stride};
  }
};

}  // namespace posenc::detail
