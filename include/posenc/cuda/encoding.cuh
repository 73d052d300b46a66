// cuda::Encoding: a copy of an encoding on the current device. Making one allocates and synchronises, and so does the
// end of its last copy. Keep it as long as any kernel or CUDA graph that uses it.
#pragma once

#include <memory>

#include "../detail/cuda/tables.cuh"
#include "pieces.cuh"
#include "view.cuh"

namespace posenc::cuda {

class Encoding {
 public:
  /// Of a Rope, Sinusoidal, Learnable, Alibi, T5Bias or NoPE in float, or an AnyEncoding that holds one. Learned
  /// weights are copied as they stand, so load the checkpoint first.
  template <PositionalEncoding E>
  explicit Encoding(const E& encoding) {
    constexpr bool supported = detail::gpu::Supported::has<E> || std::same_as<E, AnyEncoding<float>>;
    static_assert(supported, "the device takes a Rope, Sinusoidal, Learnable, Alibi, T5Bias or NoPE, in float");
    if constexpr (supported) tables_ = std::make_shared<const detail::gpu::Tables>(encoding);
  }

  /// Copies share their tables, which never change. A move copies.
  Encoding(const Encoding&) = default;
  Encoding& operator=(const Encoding&) = default;

  Limits limits() const { return tables_->limits; }

  RopeView rope_view() const& { return tables_->rope; }
  BiasView bias_view() const& { return tables_->bias; }
  void rope_view() const&& = delete;  // it would outlive its tables
  void bias_view() const&& = delete;

 private:
  friend class detail::gpu::Call;

  std::shared_ptr<const detail::gpu::Tables> tables_;
};

}  // namespace posenc::cuda
