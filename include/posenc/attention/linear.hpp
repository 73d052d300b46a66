// The parameters of a layer's projection, y = x W^T + b.
#pragma once

#include "../core/threads.hpp"
#include "../core/view.hpp"

namespace posenc {

/// Views of one projection's parameters.
template <class T>
struct Projection {
  View<T, 2> weight;  ///< [out, in], as PyTorch stores it
  View<T, 1> bias;    ///< [out]; empty in a layer without biases

  Projection() = default;
  Projection(View<T, 2> weight_view, View<T, 1> bias_view) : weight(weight_view), bias(bias_view) {}
  Projection(const Projection&) = default;

  /// As in View: `a.query() = b.query()` would copy no weight, so it must not compile.
  Projection& operator=(const Projection&) & = default;
};

}  // namespace posenc
