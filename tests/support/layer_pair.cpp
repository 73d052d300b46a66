#include "support/layer_pair.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>
#include <vector>

namespace posenc::test {
namespace {

Grid in_steps_of(double step, Grid grid) {
  for (double& cell : grid.cells()) cell = std::trunc(cell / step) * step;
  return grid;
}

Grid magnitudes(Grid grid) {
  for (double& cell : grid.cells()) cell = std::abs(cell);
  return grid;
}

/// Weights below 1/4, so that no output exceeds the inputs' size by much, and biases below 2.
template <class Scalar>
Affine load_random(const Projection<Scalar>& projection, double step, Random& random) {
  const Index rows = projection.weight.extent(0);
  Grid weight = noise({1, 1, rows, projection.weight.extent(1)}, random);
  for (double& cell : weight.cells()) cell /= 8;
  Affine affine = {in_steps_of(step, weight), Grid({1, 1, 1, rows})};
  load(projection.weight, affine.weight);
  if (projection.bias.extent(0) > 0) affine.bias = in_steps_of(step, noise({1, 1, 1, rows}, random));
  for (Index i = 0; i < projection.bias.extent(0); ++i)
    projection.bias(i) = static_cast<Scalar>(affine.bias(0, 0, 0, i));
  return affine;
}

/// The errors of the heads pass through the weights, and a sum of n products rounds by sqrt(n) epsilons of its terms.
Grid projected_tolerance(const Affine& output, const oracle::Solution& heads, double arithmetic) {
  const double rounding = arithmetic * (1 + std::sqrt(static_cast<double>(output.weight.extent(3))));
  Grid errors = magnitudes(heads.exact.out);
  for_each_index(errors.shape(),
                 [&](auto... i) { errors(i...) = rounding * errors(i...) + heads.tolerance.out(i...); });
  Affine bound = {magnitudes(output.weight), magnitudes(output.bias)};
  for (double& cell : bound.bias.cells()) cell *= rounding;
  return bound(errors, 1);
}

}  // namespace

Grid layer_input(Shape shape, std::uint64_t seed) { return in_steps_of(0x1p-4, noise(shape, seed)); }

Grid Affine::operator()(const Grid& x, Index heads) const {
  const Index out = weight.extent(2) / heads;
  Grid y({x.extent(0), heads, x.extent(2), out});
  std::vector<double> token;
  for_each_index({x.extent(0), 1, x.extent(2), 1}, [&](Index b, Index, Index t, Index) {
    token.clear();
    for (Index h = 0; h < x.extent(1); ++h) token.insert(token.end(), x.row(b, h, t).begin(), x.row(b, h, t).end());
    const double *row = weight.cells().data(), *shift = bias.cells().data();
    for (Index h = 0; h < heads; ++h) {
      for (double& cell : y.row(b, h, t)) {
        cell = std::inner_product(token.begin(), token.end(), row, *shift++);
        row += token.size();
      }
    }
  });
  return y;
}

template <class Scalar>
LayerPair<Scalar>::LayerPair(const MultiHeadOptions& options)
    : heads_(options.heads),
      kv_heads_(options.kv_heads.value_or(options.heads)),
      head_dim_(options.head_dim.value_or(options.d_model / options.heads)),
      layer_(options) {
  // Products are multiples of 2^-14 below 1/2, so a float holds any sum of up to 2,000 of them.
  Random random(5);
  query_ = load_random(layer_.query(), 0x1p-10, random);
  key_ = load_random(layer_.key(), 0x1p-10, random);
  value_ = load_random(layer_.value(), 0x1p-10, random);
  output_ = load_random(layer_.output(), 0x1p-26, random);
}

template <class Scalar>
template <class Forward>
oracle::Answer LayerPair<Scalar>::run(const Grid& x, oracle::Problem p, const Route& route,
                                      const Forward& forward) const {
  p.q = Grid({x.extent(0), heads_, x.extent(2), 0});
  p.k = p.v = Grid();
  Staged<Scalar> call(p, route);
  Buffer<Scalar> input(x, route.memory), out(x.shape(), route.memory);
  forward(input.rows(), out.rows(), call.options);
  EXPECT_TRUE(identical(input.grid(), x));
  return {out.grid(), call.answer().log_sum_exp};
}

template <class Scalar>
oracle::Answer LayerPair<Scalar>::self(const AnyEncoding<Scalar>& encoding, const Grid& x, const oracle::Problem& p,
                                       const Route& route) const {
  return run(x, p, route, [&](View<Scalar, 3> input, View<Scalar, 3> out, const AttentionOptions& options) {
    layer_.forward(encoding, input, out, options);
  });
}

template <class Scalar>
oracle::Answer LayerPair<Scalar>::cross(const AnyEncoding<Scalar>& encoding, const Grid& x, const Grid& memory,
                                        const oracle::Problem& p, const Route& route) const {
  Buffer<Scalar> source(memory, awkward);
  return run(x, p, route, [&](View<Scalar, 3> input, View<Scalar, 3> out, const AttentionOptions& options) {
    layer_.forward(encoding, input, source.rows(), out, options);
  });
}

template <class Scalar>
template <class T>
oracle::Answer LayerPair<Scalar>::cached(const AnyEncoding<Scalar>& encoding, const Grid& x, KvCache<T>& cache,
                                         const oracle::Problem& p, const Route& route) const {
  return run(x, p, route, [&](View<Scalar, 3> input, View<Scalar, 3> out, const AttentionOptions& options) {
    layer_.forward(encoding, input, cache, out, options);
  });
}

template <class Scalar>
template <class T>
oracle::Solution LayerPair<Scalar>::solve(const oracle::Formula& formula, const Grid& x, const Grid& memory,
                                          oracle::Problem p) const {
  p.q = query_(x, heads_);
  p.k = key_(memory, kv_heads_);
  if (!formula.key) p.k = rounded_to<T>(p.k);
  p.v = rounded_to<T>(value_(memory, kv_heads_));
  const oracle::Solution heads =
      oracle::attention(formula, p, epsilon<Scalar>, formula.key ? storage_error<Scalar, T> : 0);
  return {{output_(heads.exact.out, 1), heads.exact.log_sum_exp},
          {projected_tolerance(output_, heads, epsilon<Scalar>), heads.tolerance.log_sum_exp}};
}

template class LayerPair<float>;
template class LayerPair<double>;

#define POSENC_INSTANTIATE(Scalar, T)                                                                        \
  template oracle::Answer LayerPair<Scalar>::cached<T>(const AnyEncoding<Scalar>&, const Grid&, KvCache<T>&, \
                                                       const oracle::Problem&, const Route&) const;          \
  template oracle::Solution LayerPair<Scalar>::solve<T>(const oracle::Formula&, const Grid&, const Grid&,    \
                                                        oracle::Problem) const

POSENC_INSTANTIATE(float, float);
POSENC_INSTANTIATE(double, double);
POSENC_INSTANTIATE(float, Eigen::half);

#undef POSENC_INSTANTIATE

}  // namespace posenc::test
