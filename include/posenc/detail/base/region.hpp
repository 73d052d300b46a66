// Region: a tensor's bytes without its element type. Checks and kernels written on regions are compiled once.
#pragma once

#include <cstdint>

#include "../../core/view.hpp"

namespace posenc::detail {

/// Spelt out at each use, as nvcc 13 passes on broken code for a std::array whose type it has deduced.
using Extents = std::array<Index, 4>;

/// Always four axes: a view of lower rank gains axes of extent 1 at the front.
struct Region {
  std::byte* data = nullptr;
  Index element_size = 0;
  Extents extents = {1, 1, 1, 1};
  std::array<Index, 4> strides = {};  // in bytes

  template <class T, int Rank>
  explicit Region(const View<T, Rank>& view)
      : data(reinterpret_cast<std::byte*>(const_cast<std::remove_const_t<T>*>(view.data()))), element_size(sizeof(T)) {
    for (int axis = 0; axis < Rank; ++axis) {
      extents[to_size(4 - Rank + axis)] = view.extent(axis);
      strides[to_size(4 - Rank + axis)] = data == nullptr ? 0 : view.stride(axis) * element_size;
    }
  }

  bool empty() const { return has_no_elements(extents); }
  Index width() const { return extents[3]; }
  std::byte* row(Index a, Index b, Index c) const { return data + (a * strides[0] + b * strides[1] + c * strides[2]); }
};

/// The byte addresses of one or more regions, as base + the sum of stride * (0 ... steps) over some terms.
class Addresses {
 public:
  /// Adds the region's addresses (sign 1) or takes them away (sign -1).
  void add(const Region& region, Index sign) {
    base_ += sign * static_cast<Index>(reinterpret_cast<std::uintptr_t>(region.data));
    add_term(sign, region.element_size * region.width() - 1);
    for (std::size_t axis = 0; axis < 3; ++axis) add_term(sign * region.strides[axis], region.extents[axis] - 1);
  }

  /// Whether some choice of steps gives 0. A search that takes too long, which no layout in use does, answers yes.
  bool reach_zero() const {
    Index budget = 1 << 20;
    return reach(0, -base_, budget);
  }

 private:
  struct Term {
    Index stride = 0, steps = 0;
  };

  // Terms are kept positive, merged where their strides are equal, and in falling order.
  POSENC_NOINLINE void add_term(Index stride, Index steps) {
    if (stride == 0 || steps == 0) return;
    if (stride < 0) base_ += stride * steps;
    Term term{std::abs(stride), steps};
    for (Term& held : terms_) {
      if (held.stride == term.stride) {
        held.steps += term.steps;
        return;
      }
      if (held.stride < term.stride) std::swap(held, term);
    }
  }

  POSENC_NOINLINE bool reach(std::size_t index, Index target, Index& budget) const {
    if (index == terms_.size() || terms_[index].stride == 0) return target == 0;
    Index rest = 0;
    for (std::size_t later = index + 1; later < terms_.size(); ++later)
      rest += terms_[later].stride * terms_[later].steps;
    const auto [stride, steps] = terms_[index];
    if (target < 0) return false;
    for (Index step = min_of(steps, target / stride); step >= 0 && target - step * stride <= rest; --step) {
      if (--budget < 0 || reach(index + 1, target - step * stride, budget)) return true;
    }
    return false;
  }

  Index base_ = 0;
  std::array<Term, 8> terms_{};
};

/// Whether two regions share a byte. Slices that interleave in one buffer, as q, k and v often do, share none.
POSENC_NOINLINE inline bool overlap(const Region& a, const Region& b) {
  if (a.empty() || b.empty()) return false;
  Addresses differences;
  differences.add(a, 1);
  differences.add(b, -1);
  return differences.reach_zero();
}

/// Two elements of an output must not be one. They first differ on some axis, where one can be moved to index 0.
POSENC_NOINLINE inline void check_writable(const Check& check, std::string_view name, const Region& output) {
  if (output.empty()) return;
  Region first = output;
  for (std::size_t axis = 0; axis < 3; ++axis) {
    Region others = first;
    first.extents[axis] = 1;
    if (--others.extents[axis] == 0) continue;
    others.data += others.strides[axis];
    check(!overlap(first, others), "{} must not overlap itself, got a stride of {} on an axis of extent {}", name,
          output.strides[axis] / output.element_size, output.extents[axis]);
  }
}

POSENC_NOINLINE inline void check_apart(const Check& check, std::string_view output_name, const Region& output,
                                        std::string_view input_name, const Region& input) {
  const auto address = [](const Region& region) { return reinterpret_cast<std::intptr_t>(region.data); };
  check(!overlap(output, input), "{} must not overlap {}, got tensors that start {} bytes apart", output_name,
        input_name, address(output) - address(input));
}

struct NamedRegion {
  std::string_view name;
  Region region;
};

POSENC_NOINLINE inline void check_all_apart(const Check& check, std::initializer_list<NamedRegion> outputs,
                                            std::initializer_list<NamedRegion> inputs) {
  for (const NamedRegion& input : inputs) {
    if (input.region.empty()) continue;
    for (const NamedRegion& output : outputs) check_apart(check, output.name, output.region, input.name, input.region);
  }
}

/// No output may overlap itself, another output or an input.
inline void check_written(const Check& check, std::initializer_list<NamedRegion> outputs,
                          std::initializer_list<NamedRegion> inputs) {
  for (const NamedRegion& output : outputs) {
    if (output.region.empty()) continue;
    check_writable(check, output.name, output.region);
    check_all_apart(check, {output}, inputs);
    for (const NamedRegion* earlier = outputs.begin(); earlier != &output; ++earlier) {
      check_apart(check, output.name, output.region, earlier->name, earlier->region);
    }
  }
}

}  // namespace posenc::detail
