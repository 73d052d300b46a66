// Operand: a user's tensor as the schedule sees it. Its rows are read and written as Scalar, whatever they hold.
#pragma once

#include <cstring>

#include "../base/region.hpp"
#include "../kernels/tables.hpp"

namespace posenc::detail {

template <int Rank, class T, int Given>
View<const T, Rank> checked_view(const View<T, Given>& view) {
  static_assert(Given == Rank, "this tensor has the wrong number of axes for this call");
  static_assert(Element<std::remove_const_t<T>>, "tensors hold float, double, Eigen::half or Eigen::bfloat16");
  return view;
}

/// A tensor argument that is read.
template <int Rank, TensorLike Tensor>
auto input_view(const Tensor& tensor) {
  return checked_view<Rank>(View(tensor));
}

/// A tensor argument that is written.
template <int Rank, TensorLike Tensor>
auto output_view(Tensor& tensor) {
  const View view(tensor);
  static_assert(!std::is_const_v<ElementOf<decltype(view)>>, "this tensor is written, so it must not be const");
  checked_view<Rank>(view);
  return view;
}

template <class Scalar>
class Operand : public Region {
 public:
  template <class T, int Rank>
  explicit Operand(const View<T, Rank>& view)
      : Region(view),
        holds_scalars_(std::is_same_v<const T, const Scalar>),
        holds_bfloat16_(std::is_same_v<const T, const Eigen::bfloat16>),
        conversion_(&kernels<ConversionKernels<Scalar, std::remove_const_t<T>>>()) {}

  /// Whether the elements are Scalars already, so that they can be used where they are.
  bool holds_scalars() const { return holds_scalars_; }
  bool holds_bfloat16() const { return holds_bfloat16_; }

  Operand transposed(std::size_t a, std::size_t b) const {
    Operand other = *this;
    std::swap(other.extents[a], other.extents[b]);
    std::swap(other.strides[a], other.strides[b]);
    return other;
  }

  Operand slice(std::size_t axis, Span some) const {
    Operand part = *this;
    part.extents[axis] = some.size();
    if (!part.empty()) part.data += some.first * strides[axis];
    return part;
  }

  /// Rows c and on of [a, b], where they lie. The elements must be Scalars.
  Matrix<Scalar> in_place(Index a, Index b, Index c, Index count) const {
    return {reinterpret_cast<Scalar*>(row(a, b, c)), count, width(), strides[2] / Index{sizeof(Scalar)}};
  }

  /// Rows c and on of [a, b]. In Scalars they lie `stride` apart, or by default one after another.
  void load(Index a, Index b, Index c, Scalar* to, Index count = 1, Index stride = 0) const {
    if (width() > 0) conversion_->load(row(a, b, c), strides[2], {to, count, width(), max_of(stride, width())});
  }

  void store(Index a, Index b, Index c, const Scalar* from, Index count = 1, Index stride = 0) const {
    if (width() > 0) conversion_->store({from, count, width(), max_of(stride, width())}, row(a, b, c), strides[2]);
  }

  /// Stores rows that were loaded and changed in part. Doubles whose float has not changed keep all their digits.
  void update(Index a, Index b, Index c, const Scalar* from, Index count) const {
    if (element_size <= Index{sizeof(Scalar)}) return store(a, b, c, from, count);
    for (Index r = 0; r < count; ++r, from += width()) {
      auto* const to = reinterpret_cast<double*>(row(a, b, c + r));
      for (Index i = 0; i < width(); ++i) {
        const auto loaded = static_cast<Scalar>(to[i]);
        if (std::memcmp(&loaded, from + i, sizeof(Scalar)) != 0) to[i] = from[i];
      }
    }
  }

 private:
  bool holds_scalars_, holds_bfloat16_;
  const Conversion<Scalar>* conversion_;
};

}  // namespace posenc::detail
