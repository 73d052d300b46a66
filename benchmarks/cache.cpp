// One step of decoding through a KvCache (append, then attend) beside attention alone on plain tensors that hold the
// same encoded keys: 32/8 heads x 128 and 4,096 keys, with RoPE, on one thread.
#include <posenc/posenc.hpp>

#include <benchmark/benchmark.h>

#include "benchmarks/support/data.hpp"
#include "benchmarks/support/main.hpp"
#include "benchmarks/support/timing.hpp"

namespace {

using posenc::Index;

constexpr Index heads = 32, kv_heads = 8, head_dim = 128, keys = 4096, sinks = 4;

/// Tokens that are all alike, so that a cache and a tensor stay equal however many steps are timed.
template <class T>
Eigen::Tensor<T, 4, Eigen::RowMajor> repeated(const bench::Tensor<4>& token) {
  // In two steps: Eigen 3.4 writes past the end when it casts a broadcast to a narrower type.
  const bench::Tensor<4> tokens = token.broadcast(Eigen::array<Index, 4>{1, 1, keys, 1});
  return tokens.template cast<T>();
}

template <class T>
void cache_against_tensors(benchmark::State& state, T /*element*/, bool wrapped) {
  const posenc::Rope<float> rope({.head_dim = head_dim});
  const bench::Tensor<4> q = bench::random_tensor(1, heads, 1, head_dim);
  const bench::Tensor<4> new_k = bench::random_tensor(1, kv_heads, 1, head_dim);
  const bench::Tensor<4> new_v = bench::random_tensor(1, kv_heads, 1, head_dim);
  auto k = repeated<T>(new_k), v = repeated<T>(new_v);
  posenc::KvCache<T> cache({.kv_heads = kv_heads, .head_dim = head_dim, .capacity = keys, .sinks = sinks});
  cache.append(rope, k, v);
  for (Index token = 0; wrapped && token < keys / 3; ++token) cache.append(rope, new_k, new_v);
  posenc::encode_keys(rope, k);

  bench::Tensor<4> out(1, heads, 1, head_dim), expected(1, heads, 1, head_dim);
  Eigen::Tensor<double, 3, Eigen::RowMajor> sums(1, heads, 1), expected_sums(1, heads, 1);
  const auto through_cache = [&] {
    if (!wrapped) cache.truncate(keys - 1);
    cache.append(rope, new_k, new_v);
    posenc::attention(rope, q, cache, out, {.causal = true, .log_sum_exp = sums});
  };
  const auto on_tensors = [&] {
    posenc::attention(rope, q, k, v, expected, {.causal = true, .keys_encoded = true, .log_sum_exp = expected_sums});
  };
  through_cache();
  on_tensors();
  for (Index head = 0; head < heads; ++head) {  // equal values hide the weights, so the sums of those are compared too
    bench::require_close("the cache's output", out(0, head, 0, 0), expected(0, head, 0, 0));
    bench::require_close("the cache's log-sum-exp", sums(0, head, 0), expected_sums(0, head, 0));
  }
  bench::time_ratio(state, "times_as_long", through_cache, on_tensors);
}

void many_rounds(benchmark::internal::Benchmark* run) { run->Iterations(301)->Unit(benchmark::kMillisecond); }

BENCHMARK_CAPTURE(cache_against_tensors, float_full, float(), false)->Apply(many_rounds);
BENCHMARK_CAPTURE(cache_against_tensors, float_wrapped, float(), true)->Apply(many_rounds);
BENCHMARK_CAPTURE(cache_against_tensors, half_full, Eigen::half(), false)->Apply(many_rounds);
BENCHMARK_CAPTURE(cache_against_tensors, half_wrapped, Eigen::half(), true)->Apply(many_rounds);

}  // namespace

int main(int argc, char** argv) { return bench::run_benchmarks(argc, argv); }
