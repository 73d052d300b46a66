// How a Rope is made from its options, and how it calls its kernel.
#include "scalings.hpp"

namespace posenc {

template <detail::Arithmetic ScalarType>
Rope<ScalarType>::Rope(RopeOptions options) : Rope(std::move(options), 0) {}

template <detail::Arithmetic ScalarType>
Rope<ScalarType>::~Rope() = default;

template <detail::Arithmetic ScalarType>
POSENC_COLD Rope<ScalarType>::Rope(RopeOptions options, Index length) : options_(std::move(options)) {
  const detail::Check check("Rope");
  check.width("head_dim", options_.head_dim);
  check.positive("theta", options_.theta);
  detail::check_layout(check, options_.layout);
  detail::check_turned_channels(check, options_.head_dim, options_.rotary_dim, options_.rotary_offset);
  const Index pairs = options_.rotary_dim.value_or(options_.head_dim) / 2;
  check(options_.pair_axes.empty() || std::ssize(options_.pair_axes) == pairs,
        "pair_axes must have one axis for each of {} pairs, got {}", pairs, options_.pair_axes.size());
  for (const Index axis : options_.pair_axes) check.between("each of pair_axes", axis, 0, detail::max_axes - 1);
  scaled_ = detail::scaled_frequencies_of({check, options_.theta, pairs, length}, options_.scaling);
  for (const double frequency : scaled_.frequencies) check.finite("each frequency", frequency);
  check.positive<Scalar>("attention_factor", scaled_.attention_factor);

  const auto mix = [this](auto value) {
    fingerprint_ = detail::hash_with(fingerprint_, std::bit_cast<std::uint64_t>(value));
  };
  mix(static_cast<std::int64_t>(options_.layout));
  mix(std::int64_t{options_.rotary_offset});
  mix(scaled_.attention_factor);
  std::vector<detail::AngleColumn> columns(scaled_.frequencies.size());
  for (std::size_t i = 0; i < columns.size(); ++i) {
    columns[i] = {scaled_.frequencies[i], options_.pair_axes.empty() ? 0 : options_.pair_axes[i]};
    mix(columns[i].frequency);
    mix(std::int64_t{columns[i].axis});
  }
  angles_ = {columns, scaled_.attention_factor};
  reversed_ = angles_.reversed();
}

template <detail::Arithmetic ScalarType>
void Rope<ScalarType>::decode_keys(View<Scalar, 3> k, const Tokens& tokens) const {
  turn(reversed_, k, tokens);
  const auto undo_both_gains = static_cast<Scalar>(1 / attention_factor() / attention_factor());
  for (Index head = 0; attention_factor() != 1 && k.extent(1) > 0 && head < k.extent(0); ++head) {
    detail::kernels<detail::RowKernels<Scalar>>().scale(
        {&k(head, 0, options_.rotary_offset), k.extent(1), 2 * std::ssize(scaled_.frequencies), k.stride(1)},
        undo_both_gains);
  }
}

template <detail::Arithmetic ScalarType>
void Rope<ScalarType>::turn(const detail::AngleTable<Scalar>& angles, const View<Scalar, 3>& x,
                            const Tokens& tokens) const {
  detail::kernels<detail::RotationKernel<Scalar>>().rotate(rotation(angles), detail::Region(x), tokens);
}

}  // namespace posenc
