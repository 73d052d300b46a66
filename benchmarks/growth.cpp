// How causal attention on 8 heads x 64 grows with the length: its extra memory at the peak, and its time in a window.
#include <posenc/posenc.hpp>

#include <benchmark/benchmark.h>

#include <algorithm>
#include <cstdlib>
#include <new>
#include <thread>

#include "benchmarks/support/layer.hpp"
#include "benchmarks/support/main.hpp"
#include "benchmarks/support/timing.hpp"

namespace {

// One thread allocates at a time. Each block starts with its size, in a header that keeps any alignment in use.
constexpr std::size_t header_bytes = 64;
std::size_t held_bytes = 0, peak_bytes = 0;

[[gnu::noinline]] void* allocate(std::size_t bytes) {
  void* const block = std::aligned_alloc(header_bytes, (bytes / header_bytes + 2) * header_bytes);
  if (block == nullptr) throw std::bad_alloc();
  *static_cast<std::size_t*>(block) = bytes;
  peak_bytes = std::max(peak_bytes, held_bytes += bytes);
  return static_cast<std::byte*>(block) + header_bytes;
}

[[gnu::noinline]] void release(void* memory) {
  if (memory == nullptr) return;
  void* const block = static_cast<std::byte*>(memory) - header_bytes;
  held_bytes -= *static_cast<std::size_t*>(block);
  std::free(block);
}

}  // namespace

void* operator new(std::size_t bytes) { return allocate(bytes); }
void* operator new(std::size_t bytes, std::align_val_t) { return allocate(bytes); }
void operator delete(void* memory) noexcept { release(memory); }
void operator delete(void* memory, std::size_t) noexcept { release(memory); }
void operator delete(void* memory, std::align_val_t) noexcept { release(memory); }
void operator delete(void* memory, std::size_t, std::align_val_t) noexcept { release(memory); }

namespace {

using posenc::Index;

void peak_memory(benchmark::State& state, const char* type) {
  bench::Layer layer(state.range(0));
  const auto encoding = layer.encoding(type);
  double extra_bytes = 0;
  for ([[maybe_unused]] auto iteration : state) {
    // On a new thread, as a thread keeps working memory from its last call.
    std::thread([&] {
      const std::size_t before = peak_bytes = held_bytes;
      layer.attend(encoding, {.causal = true});
      extra_bytes = static_cast<double>(peak_bytes - before);
    }).join();
  }
  layer.check("attention", encoding, {.causal = true});
  state.counters["peak_bytes"] = extra_bytes;
}

void window_of_512(benchmark::State& state) {
  bench::Layer layer(state.range(0));
  const auto rope = layer.encoding("rope");
  const posenc::AttentionOptions options{.causal = true, .window = 512};
  layer.attend(rope, options);
  layer.check("attention", rope, options);
  bench::time_rate(state, "tokens", static_cast<double>(state.range(0)), [&] { layer.attend(rope, options); });
}

void once_at_two_lengths(benchmark::internal::Benchmark* run) {
  run->Arg(2048)->Arg(20480)->Iterations(1)->Unit(benchmark::kMillisecond);
}

BENCHMARK_CAPTURE(peak_memory, rope, "rope")->Apply(once_at_two_lengths);
BENCHMARK_CAPTURE(peak_memory, alibi, "alibi")->Apply(once_at_two_lengths);
BENCHMARK_CAPTURE(peak_memory, t5, "t5")->Apply(once_at_two_lengths);
BENCHMARK(window_of_512)->RangeMultiplier(2)->Range(4096, 32768)->Unit(benchmark::kMillisecond);

}  // namespace

int main(int argc, char** argv) { return bench::run_benchmarks(argc, argv); }
