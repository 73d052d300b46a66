// The decoder's memory: row-major matrices with a row for each token, and their views for posenc.
#pragma once

#include <Eigen/Core>
#include <posenc/posenc.hpp>

namespace training {

using posenc::Index;
using Matrix = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using Rows = Eigen::Map<Matrix>;

/// A matrix whose shape changes with each batch. It allocates only when it is larger than ever before.
class Buffer {
 public:
  /// With any content.
  Rows resize(Index rows, Index columns) {
    if (rows * columns > storage_.size()) storage_.resize(rows * columns);
    rows_ = rows;
    columns_ = columns;
    return get();
  }

  Rows get() { return {storage_.data(), rows_, columns_}; }

 private:
  Eigen::VectorXf storage_;
  Index rows_ = 0, columns_ = 0;
};

/// Neighbouring sequences of one length, which one call of posenc can take together.
struct Group {
  Index first_row = 0;
  Index sequences = 0;
  Index length = 0;

  /// [sequences, length, columns]
  posenc::View<float, 3> tokens(Rows x) const {
    return {x.data() + first_row * x.cols(), {sequences, length, x.cols()}};
  }

  /// [sequences, columns / head_dim, length, head_dim]
  posenc::View<float, 4> heads(Rows x, Index head_dim) const {
    const posenc::View<float, 4> split(tokens(x).data(), {sequences, length, x.cols() / head_dim, head_dim});
    return split.transpose(1, 2);
  }
};

struct Qkv {
  posenc::View<float, 4> q, k, v;

  /// From the heads of a fused projection.
  explicit Qkv(const posenc::View<float, 4>& fused) : q(third(fused, 0)), k(third(fused, 1)), v(third(fused, 2)) {}

 private:
  static posenc::View<float, 4> third(const posenc::View<float, 4>& fused, Index which) {
    return fused.slice(1, which * fused.extent(1) / 3, fused.extent(1) / 3);
  }
};

}  // namespace training
