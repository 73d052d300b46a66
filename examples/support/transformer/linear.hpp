// The matrix products of a model, y = x W^T + b, which take nearly all of its time.
#pragma once

#include <algorithm>
#include <atomic>
#include <memory>
#include <thread>

#include <Eigen/Core>
#include <unsupported/Eigen/CXX11/ThreadPool>

namespace examples {

using Eigen::Index;
using Matrix = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
/// Column-major, from which Eigen packs its panels without transposing them.
using Weights = Eigen::MatrixXf;
using Row = Eigen::RowVectorXf;

/// Calls work(first, count) on runs that cover 0..size, one for each thread. As in posenc, a pool of n means n threads
/// in all, the caller's among them, and the caller takes the run of a thread that is slow to wake.
template <class Work>
void split(Eigen::ThreadPool& pool, Index size, const Work& work) noexcept {
  struct Progress {
    std::atomic<Index> taken = 0, done = 0;
  };
  const Index step = (size + pool.NumThreads() - 1) / pool.NumThreads();
  // Shared, since a job may start after this call has returned. It then finds no run left.
  const auto progress = std::make_shared<Progress>();
  const auto take_runs = [progress, size, step, &work] {
    for (Index first = 0; (first = progress->taken.fetch_add(step)) < size; progress->done += step) {
      work(first, std::min(step, size - first));
    }
  };
  for (int thread = 1; thread < pool.NumThreads(); ++thread) pool.Schedule(take_runs);
  take_runs();
  // One token's product is so short that sleeping on a barrier would add a good part to it.
  while (progress->done < size) std::this_thread::yield();
}

struct Linear {
  Weights weight = {};  ///< [out, in]
  Row bias = {};        ///< [out], or empty

  /// From [tokens, in] to [tokens, out]. Threads share the outputs, so that each weight is read once.
  Matrix operator()(const Matrix& x, Eigen::ThreadPool& pool) const {
    Matrix y(x.rows(), weight.rows());
    split(pool, weight.rows(), [&](Index first, Index count) {
      auto own = y.middleCols(first, count);
      if (bias.size() > 0) {
        own.rowwise() = bias.segment(first, count);
      } else {
        own.setZero();
      }
      own.noalias() += x * weight.middleRows(first, count).transpose();
    });
    return y;
  }
};

/// One product that gives the outputs of both, so that the threads meet less often.
inline Linear join(const Linear& a, const Linear& b) {
  Linear both{Weights(a.weight.rows() + b.weight.rows(), a.weight.cols()), Row(a.bias.size() + b.bias.size())};
  both.weight << a.weight, b.weight;
  both.bias << a.bias, b.bias;
  return both;
}

}  // namespace examples
