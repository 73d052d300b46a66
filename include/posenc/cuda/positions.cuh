// cuda::Positions: where each token of a call on the GPU stands. Positions there are whole numbers.
//
//   Positions{}              0, 1, 2...
//   Positions::from(4096)    4096, 4097, 4098...; a CUDA graph keeps the start with which it was captured
//   Positions::of(ids)       in device memory, and read when the kernel runs; a graph reads them anew each time
//
// The host cannot see ids, so it cannot refuse one that lies outside a Learnable's table, or past the length of a Rope
// with DynamicNtk or LongRope. What that position would have changed becomes NaN, and no table is read for it.
#pragma once

#include "../detail/base/position_ids.hpp"
#include "../detail/cuda/token_positions.cuh"
#include "view.cuh"

namespace posenc::cuda {

class Positions {
 public:
  Positions() = default;

  template <std::integral Number>
  static Positions from(Number first) {
    Positions positions;
    positions.tokens_.first = static_cast<Index>(detail::to_position(detail::Check("cuda::Positions::from"), first));
    return positions;
  }

  /// [tokens], [batch, tokens] or [axes, batch, tokens]; a batch of 1 serves every row. Nothing is copied.
  template <class Id, int Rank>
  static Positions of(const View<Id, Rank>& ids) {
    static_assert(Rank <= 3, "positions are [tokens], [batch, tokens] or [axes, batch, tokens]");
    static_assert(std::same_as<const Id, const std::int32_t> || std::same_as<const Id, const std::int64_t>,
                  "positions on the device are std::int32_t or std::int64_t");
    Positions positions;
    positions.tokens_.ids = ids.data();
    positions.tokens_.id_size = sizeof(Id);
    for (int axis = 0; axis < Rank; ++axis) positions.shape_[detail::to_size(3 - Rank + axis)] = ids.extent(axis);
    if (positions.shape_[0] > 1) positions.tokens_.axis_stride = ids.stride(0);
    if (positions.shape_[1] > 1) positions.tokens_.batch_stride = ids.stride(Rank == 3 ? 1 : 0);
    return positions;
  }

 private:
  friend class detail::gpu::Call;

  detail::gpu::TokenPositions tokens_;
  std::array<Index, 3> shape_ = {1, 1, 1};
};

}  // namespace posenc::cuda
