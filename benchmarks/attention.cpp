// Causal attention on 8 heads x 64 x 2,048 tokens with every encoding, on one thread, beside plain Eigen.
// FLOP/s counts the two products over the visible half of the scores, for every contender.
#include <posenc/posenc.hpp>

#include <benchmark/benchmark.h>

#include <cmath>

#include "benchmarks/support/layer.hpp"
#include "benchmarks/support/main.hpp"
#include "benchmarks/support/timing.hpp"

namespace {

using bench::Layer;
using posenc::Index;
using Matrix = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

constexpr Index tokens = 2048;
constexpr Index heads = Layer::heads;
constexpr Index head_dim = Layer::head_dim;
constexpr double flop = 2.0 * heads * head_dim * tokens * (tokens + 1);

// Checks posenc's answer, and returns the call that repeats it.
auto checked_posenc(Layer& layer, const char* type) {
  const auto run = [&layer, encoding = layer.encoding(type)] { layer.attend(encoding, {.causal = true}); };
  layer.out.setZero();
  run();
  layer.check("attention", layer.encoding(type), {.causal = true});
  return run;
}

// The baseline: the whole score matrix, softmax, product. It reuses `scores`, and takes no exp of a hidden score.
void attend_with_eigen(Layer& layer, Matrix& scores) {
  const float scale = 1 / std::sqrt(float{head_dim});
  for (Index head = 0; head < heads; ++head) {
    const auto rows_of = [head](bench::Tensor<4>& all) { return Matrix::Map(&all(0, head, 0, 0), tokens, head_dim); };
    scores.noalias() = scale * rows_of(layer.q) * rows_of(layer.k).transpose();
    for (Index query = 0; query < tokens; ++query) {
      auto visible = scores.row(query).head(query + 1).array();
      visible = (visible - visible.maxCoeff()).exp();
      visible *= 1 / visible.sum();
      scores.row(query).tail(tokens - query - 1).setZero();
    }
    rows_of(layer.out).noalias() = scores * rows_of(layer.v);
  }
}

auto checked_eigen(Layer& layer, Matrix& scores) {
  const auto run = [&layer, &scores] { attend_with_eigen(layer, scores); };
  layer.out.setZero();
  run();
  layer.check("plain Eigen", layer.encoding("none"), {.causal = true});
  return run;
}

void attention(benchmark::State& state, const char* type) {
  Layer layer(tokens);
  bench::time_rate(state, "FLOP", flop, checked_posenc(layer, type));
}

void plain_eigen(benchmark::State& state) {
  Layer layer(tokens);
  Matrix scores;
  bench::time_rate(state, "FLOP", flop, checked_eigen(layer, scores));
}

void attention_against_plain_eigen(benchmark::State& state) {
  Layer layer(tokens);
  Matrix scores;
  bench::time_ratio(state, "times_as_fast", checked_eigen(layer, scores), checked_posenc(layer, "none"));
}

constexpr auto ms = benchmark::kMillisecond;
constexpr int ratio_rounds = 11;

BENCHMARK_CAPTURE(attention, none, "none")->Unit(ms);
BENCHMARK_CAPTURE(attention, sinusoidal, "sinusoidal")->Unit(ms);
BENCHMARK_CAPTURE(attention, learnable, "learnable")->Unit(ms);
BENCHMARK_CAPTURE(attention, rope, "rope")->Unit(ms);
BENCHMARK_CAPTURE(attention, alibi, "alibi")->Unit(ms);
BENCHMARK_CAPTURE(attention, t5, "t5")->Unit(ms);
BENCHMARK(plain_eigen)->Unit(ms);
BENCHMARK(attention_against_plain_eigen)->Unit(ms)->Iterations(ratio_rounds);

}  // namespace

int main(int argc, char** argv) { return bench::run_benchmarks(argc, argv); }
