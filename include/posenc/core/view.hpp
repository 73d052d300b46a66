// View: a pointer, extents and strides over memory that the user owns. Row-major: the last axis is contiguous.
//
//   View<float, 4> q(data, {batch, tokens, heads, head_dim});   // as the projection wrote it
//   encode_queries(rope, q.transpose(1, 2));                     // as posenc names the axes; nothing is copied
#pragma once

#include <cassert>

#include "../detail/base/shape.hpp"

// With these clang warns of a view that outlives its temporary. g++ has no such attribute.
#if defined(__clang__)
#define POSENC_LIFETIME_BOUND [[clang::lifetimebound]]
#define POSENC_POINTER [[gsl::Pointer]]
#else
#define POSENC_LIFETIME_BOUND
#define POSENC_POINTER
#endif

namespace posenc {

template <class T, int Rank>
class POSENC_POINTER View {
  static_assert(Rank >= 1);

 public:
  /// No data, and every extent 0. As an option it means "not given".
  View() = default;

  /// Over dense row-major memory.
  View(T* data, detail::Shape<Rank> extents) : data_(data), extents_(extents) {
    detail::set_dense_strides(extents_, strides_);
    detail::check_view(data != nullptr, extents_, strides_);
  }

  /// Strides count elements. All but the last may be zero or negative.
  View(T* data, detail::Shape<Rank> extents, detail::Shape<Rank> strides)
      : data_(data), extents_(extents), strides_(strides) {
    detail::check_view(data != nullptr, extents_, strides_);
  }

  template <detail::TensorOf<T, Rank> Tensor>
    requires detail::Borrowed<Tensor>
  View(Tensor&& tensor)  // NOLINT(bugprone-forwarding-reference-overload): constrained to Eigen's tensors
      : View(tensor.data(), detail::extents_of_tensor(tensor)) {}

  /// As with std::span, a temporary Tensor gives only a view of const elements, which is good until the statement ends.
  template <detail::TensorOf<T, Rank> Tensor>
    requires(std::is_const_v<T> && !detail::Borrowed<Tensor>)
  View(Tensor&& tensor POSENC_LIFETIME_BOUND)  // NOLINT(bugprone-forwarding-reference-overload): likewise
      : View(tensor.data(), detail::extents_of_tensor(tensor)) {}

  template <class Mutable>
    requires(std::is_const_v<T> && std::same_as<Mutable, std::remove_const_t<T>>)
  View(const View<Mutable, Rank>& other) : data_(other.data_), extents_(other.extents_), strides_(other.strides_) {}

  View(const View&) = default;

  /// Rebinds the view and copies no element. It is &-qualified, or `weights() = tensor` would compile and do nothing.
  View& operator=(const View&) & = default;

  T* data() const { return data_; }
  Index extent(int axis) const { return extents_[at(axis)]; }
  Index stride(int axis) const { return strides_[at(axis)]; }

  /// One element. Like Eigen's, the indices are checked only where NDEBUG is not defined.
  template <std::integral... Indices>
    requires(sizeof...(Indices) == Rank)
  T& operator()(Indices... indices) const {
    Index offset = 0;
    int axis = 0;
    ((offset += step(axis++, static_cast<Index>(indices))), ...);
    return data_[offset];
  }

  /// Indices first <= i < first + count of one axis.
  View slice(int axis, Index first, Index count) const {
    const detail::Check check("View::slice");
    check.between("axis", axis, 0, Rank - 1);
    check(first >= 0 && count >= 0 && count <= extent(axis) - first,
          "the slice must lie inside the extent {} of axis {}, got first {} and count {}", extent(axis), axis, first,
          count);
    View part = *this;
    part.extents_[at(axis)] = count;
    if (!detail::has_no_elements(part.extents_)) part.data_ += first * stride(axis);
    return part;
  }

  /// With two axes exchanged. The last axis must stay contiguous.
  View transpose(int a, int b) const {
    const detail::Check check("View::transpose");
    check.between("axis", a, 0, Rank - 1);
    check.between("axis", b, 0, Rank - 1);
    View turned = *this;
    std::swap(turned.extents_[at(a)], turned.extents_[at(b)]);
    std::swap(turned.strides_[at(a)], turned.strides_[at(b)]);
    detail::check_last_axis(check, turned.extents_, turned.strides_);
    return turned;
  }

 private:
  template <class, int>
  friend class View;

  static std::size_t at(int axis) {
    assert(axis >= 0 && axis < Rank);
    return static_cast<std::size_t>(axis);
  }

  Index step(int axis, Index index) const {
    assert(index >= 0 && index < extent(axis));
    return index * stride(axis);
  }

  T* data_ = nullptr;
  std::array<Index, Rank> extents_{}, strides_{};
};

template <detail::EigenTensor Tensor>
View(Tensor&&) -> View<detail::ElementOf<Tensor>, std::remove_cvref_t<Tensor>::NumIndices>;

namespace detail {

template <class T>
inline constexpr bool is_view = false;
template <class T, int Rank>
inline constexpr bool is_view<View<T, Rank>> = true;

/// What a public call takes as a tensor.
template <class T>
concept TensorLike = EigenTensor<T> || is_view<std::remove_cvref_t<T>>;

template <class T, int Rank>
std::array<Index, Rank> extents_of(const View<T, Rank>& view) {
  std::array<Index, Rank> extents{};
  for (int axis = 0; axis < Rank; ++axis) extents[to_size(axis)] = view.extent(axis);
  return extents;
}

/// False only for a default-constructed view, so that an empty tensor of the wrong shape is still checked.
template <class T, int Rank>
bool is_given(const View<T, Rank>& view) {
  return view.data() != nullptr || extents_of(view) != std::array<Index, Rank>{};
}

}  // namespace detail
}  // namespace posenc
