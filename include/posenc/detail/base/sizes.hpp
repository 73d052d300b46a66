// Rules about a layer's sizes that several calls share.
#pragma once

#include <optional>

#include "../../core/view.hpp"

namespace posenc::detail {

/// A tensor's size against one of an encoding's Limits, where 0 accepts any.
inline void check_size(const Check& check, std::string_view tensor, std::string_view size, Index limit, Index value) {
  check(limit == 0 || value == limit, "{} must have the encoding's {} of {}, got {}", tensor, size, limit, value);
}

/// Of a view that may be left out.
template <class T, int Rank>
void check_shape(const Check& check, std::string_view name, const View<T, Rank>& view,
                 const std::type_identity_t<std::array<Index, Rank>>& shape, std::string_view meaning) {
  check(!is_given(view) || extents_of(view) == shape, "{} must have the shape {} ({}), got {}", name, shape, meaning,
        extents_of(view));
}

/// The given head_dim, or else d_model / heads.
inline Index head_dim_of(const Check& check, std::optional<Index> head_dim, Index d_model, Index heads) {
  if (head_dim) {
    check.width("head_dim", *head_dim);
    return *head_dim;
  }
  check.width("d_model", d_model);
  check.width("heads", heads);
  check(d_model % heads == 0, "without head_dim, heads must divide d_model ({}), got {}", d_model, heads);
  return d_model / heads;
}

}  // namespace posenc::detail
