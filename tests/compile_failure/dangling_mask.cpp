// Options hold views, so one of a temporary tensor dangles. Only clang can warn of it.
#include <posenc/attention/options.hpp>
#include <unsupported/Eigen/CXX11/Tensor>

using Mask = Eigen::Tensor<bool, 4, Eigen::RowMajor>;

Mask make_mask();
void attend_with(const posenc::AttentionOptions& options);

void attend_with_masks(bool* cells) {
#ifdef POSENC_MISTAKE
  const posenc::AttentionOptions kept{.mask = make_mask()};
#else
  const posenc::AttentionOptions kept{.mask = Eigen::TensorMap<Mask>(cells, 1, 1, 1, 1)};
#endif
  attend_with(kept);
  attend_with({.mask = make_mask()});
}
