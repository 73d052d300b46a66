// Every encoding alone, in place, on one thread. bytes/s counts each element once, though it is read and written.
#include <posenc/posenc.hpp>

#include <benchmark/benchmark.h>

#include <cmath>

#include "benchmarks/support/data.hpp"
#include "benchmarks/support/main.hpp"
#include "benchmarks/support/timing.hpp"

namespace {

using posenc::Index;
using posenc::PairLayout;

constexpr Index tokens = 4096;
constexpr Index heads = 32;
constexpr Index head_dim = 128;
constexpr Index d_model = heads * head_dim;
constexpr double activation_bytes = tokens * d_model * sizeof(float);

// The checks visit every 63rd token: an odd step that divides 4,095 reaches both ends and every place in a vector.
constexpr Index check_step = 63;

double angle(Index position, Index pair, Index width) {
  return static_cast<double>(position) * std::pow(1e4, -2.0 * static_cast<double>(pair) / static_cast<double>(width));
}

// ---- Embeddings: x [1, 4096, 4096]

void check_embeddings(const auto& encoding, bench::Tensor<3>& x, const auto& expected_addend) {
  const bench::Tensor<3> before = x;
  posenc::encode_embeddings(encoding, x);
  for (Index token = 0; token < tokens; token += check_step) {
    for (Index channel = 0; channel < d_model; ++channel) {
      bench::require_close("encode_embeddings", x(0, token, channel),
                           before(0, token, channel) + expected_addend(token, channel));
    }
  }
}

void time_embeddings(benchmark::State& state, const auto& encoding, const auto& expected_addend) {
  auto x = bench::random_tensor(1, tokens, d_model);
  check_embeddings(encoding, x, expected_addend);
  bench::time_rate(state, "bytes", activation_bytes, [&] { posenc::encode_embeddings(encoding, x); });
}

void sinusoidal(benchmark::State& state) {
  time_embeddings(state, posenc::Sinusoidal<float>({.d_model = d_model}), [](Index token, Index channel) {
    const double radians = angle(token, channel / 2, d_model);
    return channel % 2 == 0 ? std::sin(radians) : std::cos(radians);
  });
}

void learnable(benchmark::State& state) {
  const posenc::Learnable<float> encoding({.d_model = d_model, .max_length = tokens});
  time_embeddings(state, encoding, encoding.weights());
}

// NoPE moves no bytes: this is the cost of a call at a stage that an encoding lacks.
void none(benchmark::State& state) {
  const posenc::NoPE<float> encoding;
  auto x = bench::random_tensor(1, tokens, d_model);
  check_embeddings(encoding, x, [](Index, Index) { return 0.0; });
  bench::time_rate(state, "calls", 1, [&] { posenc::encode_embeddings(encoding, x); });
}

// ---- Queries and keys: 32 heads x 128 x 4,096 tokens

enum class Memory { heads_first, tokens_first };

posenc::View<float, 4> view_as_heads(bench::Tensor<1>& buffer, Memory memory) {
  if (memory == Memory::heads_first) return {buffer.data(), {1, heads, tokens, head_dim}};
  return posenc::View<float, 4>(buffer.data(), {1, tokens, heads, head_dim}).transpose(1, 2);
}

// Checks the rotation of `buffer`, and returns the call that repeats it.
auto checked_rope(bench::Tensor<1>& buffer, PairLayout layout, Memory memory) {
  const posenc::Rope<float> encoding({.head_dim = head_dim, .layout = layout});
  bench::Tensor<1> copy = buffer;
  const auto before = view_as_heads(copy, memory);
  const auto q = view_as_heads(buffer, memory);
  posenc::encode_queries(encoding, q);

  for (Index token = 0; token < tokens; token += check_step) {
    for (Index pair = 0; pair < head_dim / 2; ++pair) {
      const Index first = layout == PairLayout::half_split ? pair : 2 * pair;
      const Index second = layout == PairLayout::half_split ? pair + head_dim / 2 : 2 * pair + 1;
      const double cos = std::cos(angle(token, pair, head_dim));
      const double sin = std::sin(angle(token, pair, head_dim));
      for (Index head = 0; head < heads; ++head) {
        const double x = before(0, head, token, first);
        const double y = before(0, head, token, second);
        bench::require_close("encode_queries", q(0, head, token, first), x * cos - y * sin);
        bench::require_close("encode_queries", q(0, head, token, second), x * sin + y * cos);
      }
    }
  }
  return [encoding, q] { posenc::encode_queries(encoding, q); };
}

// The floor for anything in place: one read and one write of each element.
auto checked_multiply(bench::Tensor<1>& buffer) {
  const auto multiply = [&buffer] {
    float factor = -1;
    benchmark::DoNotOptimize(&factor);
    benchmark::ClobberMemory();
    Eigen::Map<Eigen::ArrayXf>(buffer.data(), buffer.size()) *= factor;
  };
  const bench::Tensor<1> before = buffer;
  multiply();
  for (Index i = 0; i < buffer.size(); i += check_step) bench::require_close("the multiply", buffer(i), -before(i));
  return multiply;
}

void rope(benchmark::State& state, PairLayout layout, Memory memory) {
  auto buffer = bench::random_tensor(tokens * d_model);
  bench::time_rate(state, "bytes", activation_bytes, checked_rope(buffer, layout, memory));
}

void in_place_multiply(benchmark::State& state) {
  auto buffer = bench::random_tensor(tokens * d_model);
  bench::time_rate(state, "bytes", activation_bytes, checked_multiply(buffer));
}

void rope_against_multiply(benchmark::State& state, Memory memory) {
  auto buffer = bench::random_tensor(tokens * d_model);
  bench::time_ratio(state, "times_as_long", checked_rope(buffer, PairLayout::half_split, memory),
                    checked_multiply(buffer));
}

// ---- Scores: 32 heads x 128 queries x 4,096 keys

constexpr Index queries = 128;
constexpr Index first_query = tokens - queries;

void time_bias(benchmark::State& state, const auto& encoding, const auto& expected_bias) {
  auto scores = bench::random_tensor(1, heads, queries, tokens);
  const bench::Tensor<4> before = scores;
  const auto add = [&] { posenc::add_bias(encoding, scores, posenc::Positions::from(first_query), {}); };
  add();
  for (Index head = 0; head < heads; ++head) {
    for (Index query = 0; query < queries; ++query) {
      for (Index key = 0; key < tokens; key += check_step) {
        bench::require_close("add_bias", scores(0, head, query, key),
                             before(0, head, query, key) + expected_bias(head, key - first_query - query));
      }
    }
  }
  bench::time_rate(state, "bytes", static_cast<double>(scores.size()) * sizeof(float), add);
}

void alibi(benchmark::State& state) {
  time_bias(state, posenc::Alibi<float>({.heads = heads}), [](Index head, Index distance) {
    return -std::exp2(-8.0 * static_cast<double>(head + 1) / heads) * static_cast<double>(std::abs(distance));
  });
}

void t5(benchmark::State& state) {
  const posenc::T5Bias<float> encoding({.heads = heads});
  time_bias(state, encoding,
            [&](Index head, Index distance) { return encoding.weights()(encoding.bucket(distance), head); });
}

constexpr auto ms = benchmark::kMillisecond;
constexpr int ratio_rounds = 41;

BENCHMARK(none);
BENCHMARK(sinusoidal)->Unit(ms);
BENCHMARK(learnable)->Unit(ms);
BENCHMARK_CAPTURE(rope, half_split_heads_first, PairLayout::half_split, Memory::heads_first)->Unit(ms);
BENCHMARK_CAPTURE(rope, half_split_tokens_first, PairLayout::half_split, Memory::tokens_first)->Unit(ms);
BENCHMARK_CAPTURE(rope, interleaved_heads_first, PairLayout::interleaved, Memory::heads_first)->Unit(ms);
BENCHMARK_CAPTURE(rope, interleaved_tokens_first, PairLayout::interleaved, Memory::tokens_first)->Unit(ms);
BENCHMARK(alibi)->Unit(ms);
BENCHMARK(t5)->Unit(ms);
BENCHMARK(in_place_multiply)->Unit(ms);
BENCHMARK_CAPTURE(rope_against_multiply, heads_first, Memory::heads_first)->Unit(ms)->Iterations(ratio_rounds);
BENCHMARK_CAPTURE(rope_against_multiply, tokens_first, Memory::tokens_first)->Unit(ms)->Iterations(ratio_rounds);

}  // namespace

int main(int argc, char** argv) { return bench::run_benchmarks(argc, argv); }
