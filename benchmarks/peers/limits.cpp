// The machine's limits, in arithmetic and in memory, with the registers of the instruction set that posenc uses.
#include <omp.h>

#include <cstring>
#include <posenc/core/index.hpp>
#include <posenc/core/instruction_set.hpp>

using posenc::Index;

namespace {

template <Index bytes, Index count>
struct Registers {
  using Floats [[gnu::vector_size(bytes)]] = float;
  static constexpr Index lanes = bytes / Index{sizeof(float)};
  static constexpr Index chains = count * 3 / 4;  ///< of sums: enough to hide the latency, and few enough not to spill
};

/// Returns how many floating-point operations it did.
struct MultiplyAdd {
  template <class R>
  [[gnu::always_inline]] double run() const {
    using Floats = typename R::Floats;
    constexpr Index steps = 1 << 18;
    const volatile float opaque = 0.5F;
    Floats sums[R::chains];
#pragma GCC unroll 24
    for (Floats& sum : sums) sum = Floats{} + opaque;
    const Floats a = Floats{} + opaque, b = Floats{} + opaque;
    for (Index step = 0; step < steps; ++step) {
#pragma GCC unroll 24
      for (Floats& sum : sums) sum = sum * a + b;
    }
#pragma GCC unroll 24
    for (const Floats& sum : sums) [[maybe_unused]]
      const volatile Floats kept = sum;
    return 2.0 * steps * R::chains * R::lanes;
  }
};

/// Passes over `count` floats, less up to a page for each stream. Returns how many bytes that was.
struct Sweep {
  float* data;
  Index count;
  bool write;  ///< stores each float back, times 1
  Index streams;

  template <class R>
  [[gnu::always_inline]] double run() const {
    return write ? pass<R, true>(data, streams) : pass<R, false>(data, streams);
  }

  template <class R, bool writes>
  [[gnu::always_inline]] double pass(float* first, Index ways) const {
    using Floats = typename R::Floats;
    constexpr Index line = 16, page = 1024, run = 4 * line;
    const Index length = (count / ways - run) / page * page + run;  // keeps the streams off the same cache sets
    const Index ahead = page / ways;
    const volatile float opaque = 1;
    const Floats one = Floats{} + opaque;
    for (Index i = 0; i < length; i += run) {
      const Index lead = i + ahead < length ? ahead : 0;
      for (Index stream = 0; stream < ways; ++stream) {
        float* const at = first + stream * length + i;
#pragma GCC unroll 16
        for (Index j = 0; j < run; j += writes ? R::lanes : line) {
          if (j % line == 0) __builtin_prefetch(at + j + lead);
          if constexpr (writes) {
            Floats floats;
            std::memcpy(&floats, at + j, sizeof floats);
            floats *= one;
            std::memcpy(at + j, &floats, sizeof floats);
          } else {
            [[maybe_unused]] const float brings_its_line = static_cast<const volatile float*>(at)[j];
          }
        }
      }
    }
    return static_cast<double>(ways * length) * sizeof(float);
  }
};

#if defined(__x86_64__)
template <class Loop>
[[gnu::target("avx512f")]] double with_avx512(const Loop& loop) {
  return loop.template run<Registers<64, 32>>();
}

template <class Loop>
[[gnu::target("avx2,fma")]] double with_avx2(const Loop& loop) {
  return loop.template run<Registers<32, 16>>();
}

template <class Loop>
double with_widest_registers(const Loop& loop) {
  if (posenc::instruction_set() == "avx512") return with_avx512(loop);
  if (posenc::instruction_set() == "avx2") return with_avx2(loop);
  return loop.template run<Registers<16, 16>>();
}
#else
template <class Loop>
double with_widest_registers(const Loop& loop) {
  return loop.template run<Registers<16, 32>>();
}
#endif

/// The sum of what the loops of all threads return.
template <class LoopOf>
double on_each_thread(int threads, const LoopOf& loop_of) {
  if (threads == 1) return with_widest_registers(loop_of(0));
  double sum = 0;
#pragma omp parallel for num_threads(threads) reduction(+ : sum)
  for (int thread = 0; thread < threads; ++thread) sum += with_widest_registers(loop_of(thread));
  return sum;
}

}  // namespace

extern "C" {

double multiply_add_loop(int threads) {
  return on_each_thread(threads, [](int /*thread*/) { return MultiplyAdd(); });
}

/// `data` must have a few pages for each stream of each thread.
double sweep(float* data, Index count, bool write, int streams, int threads) {
  const Index share = count / threads / 16 * 16;
  return on_each_thread(threads, [=](int thread) { return Sweep{data + thread * share, share, write, streams}; });
}
}
