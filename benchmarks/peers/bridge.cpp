// posenc behind a C interface, so that one Python process can time it in turn with its peers, on the same memory.
#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <map>
#include <memory>
#include <posenc/posenc.hpp>
#include <string_view>
#include <unsupported/Eigen/CXX11/ThreadPool>
#include <variant>

#include "examples/support/decoder/linear.hpp"
#include "tensor.hpp"

using posenc::Index;

namespace {

/// KERPLE's bias, standing for one that a user wrote.
struct UsersBias {
  using Scalar = float;
  static constexpr posenc::Stages stages = posenc::Stages::score;

  posenc::Limits limits() const { return {}; }
  float bias(Index /*head*/, double distance) const { return static_cast<float>(-std::log1p(std::abs(distance))); }
};

using Encoding =
    std::variant<posenc::NoPE<>, posenc::Rope<>, posenc::Alibi<>, posenc::T5Bias<>, UsersBias, posenc::AnyEncoding<>>;

Encoding encoding_named(std::string_view name, Index heads, Index head_dim, const float* t5_weights) {
  if (name == "rope") return posenc::Rope<>({.head_dim = head_dim});
  if (name == "interleaved") return posenc::Rope<>({.head_dim = head_dim, .layout = posenc::PairLayout::interleaved});
  if (name == "alibi") return posenc::Alibi<>({.heads = heads});
  if (name == "user") return UsersBias();
  if (name != "t5") return posenc::NoPE<>();
  posenc::T5Bias<> t5({.heads = heads, .bidirectional = false});
  std::copy_n(t5_weights, t5.weights().extent(0) * heads, t5.weights().data());
  return t5;
}

template <class Visit>
void with_view(const Tensor& tensor, const Visit& visit) {
  switch (tensor.element) {
    case Tensor::float32:
      return visit(tensor.view<float>());
    case Tensor::float16:
      return visit(tensor.view<Eigen::half>());
    case Tensor::bfloat16:
      return visit(tensor.view<Eigen::bfloat16>());
  }
}

Eigen::ThreadPool& pool_of(int count) {
  static std::map<int, Eigen::ThreadPool> pools;
  return pools.try_emplace(count, count).first->second;
}

posenc::Threads threads_of(int count) { return count == 1 ? posenc::Threads() : posenc::Threads(pool_of(count)); }

/// One SIMD register, as wide as Eigen's and so as posenc's.
using Floats [[gnu::vector_size(EIGEN_MAX_ALIGN_BYTES)]] = float;
constexpr Index lanes = sizeof(Floats) / sizeof(float);

Floats floats_at(const float* from) {
  Floats floats;
  std::memcpy(&floats, from, sizeof floats);
  return floats;
}

/// So that the compiler must compute them.
void keep(Floats floats) { [[maybe_unused]] const volatile Floats kept = floats; }

}  // namespace

/// An encoding and the positions of its keys.
struct Setting {
  Encoding encoding;
  posenc::Positions positions;
};

extern "C" {

/// With `erase`, it is held in an AnyEncoding. `positions` is null or has `tokens` entries.
Setting* make_setting(const char* name, bool erase, Index heads, Index head_dim, const float* t5_weights,
                      const double* positions, Index tokens) {
  Setting setting{encoding_named(name, heads, head_dim, t5_weights), {}};
  if (erase)
    setting.encoding = std::visit([](const auto& held) { return posenc::AnyEncoding<>(held); }, setting.encoding);
  if (positions != nullptr)
    setting.positions = posenc::Positions::of(posenc::View<const double, 1>(positions, {tokens}));
  return new Setting(std::move(setting));
}

void free_setting(Setting* setting) { delete setting; }

void encode_keys(const Setting* setting, const Tensor* k, int threads) {
  const auto& rope = std::get<posenc::Rope<>>(setting->encoding);
  with_view(*k, [&](const auto& keys) { posenc::encode_keys(rope, keys, setting->positions, threads_of(threads)); });
}

/// Causal. q and out hold floats, or else bfloat16 like k and v.
void attention(const Setting* setting, const Tensor* q, const Tensor* k, const Tensor* v, const Tensor* out,
               int threads) {
  const posenc::AttentionOptions options{
      .causal = true, .key_positions = setting->positions, .threads = threads_of(threads)};
  const auto run = [&]<class Query, class Key>(const auto& encoding, Query, const posenc::View<Key, 4>& keys) {
    posenc::attention(encoding, q->view<Query>(), keys, v->view<Key>(), out->view<Query>(), options);
  };
  std::visit(
      [&](const auto& encoding) {
        if (q->element == Tensor::bfloat16) return run(encoding, Eigen::bfloat16(), k->view<Eigen::bfloat16>());
        with_view(*k, [&](const auto& keys) { run(encoding, float(), keys); });
      },
      setting->encoding);
}

/// Causal, in float, with no encoding.
void attention_and_backward(const Setting* setting, const Tensor* q, const Tensor* k, const Tensor* v,
                            const Tensor* out, const Tensor* d_out, const Tensor* d_q, const Tensor* d_k,
                            const Tensor* d_v, int threads) {
  const auto& encoding = std::get<posenc::NoPE<>>(setting->encoding);
  const auto view = [](const Tensor* tensor) { return tensor->view<float>(); };
  Eigen::Tensor<double, 3, Eigen::RowMajor> log_sum_exp(view(q).extent(0), view(q).extent(1), view(q).extent(2));
  const posenc::AttentionOptions options{.causal = true, .log_sum_exp = log_sum_exp, .threads = threads_of(threads)};
  posenc::attention(encoding, view(q), view(k), view(v), view(out), options);
  posenc::attention_backward(encoding, view(q), view(k), view(v), view(out), view(d_out),
                             {.q = view(d_q), .k = view(d_k), .v = view(d_v)}, options);
}

// The machine's limits, with the registers and the threads that posenc has.

/// Returns how many floating-point operations it did.
double multiply_add_loop(int threads) {
  constexpr Index steps = 1 << 20, chains = 12;
  examples::split(pool_of(threads), threads, 1, [](Index /*task*/, Index /*count*/) {
    volatile float opaque = 0.5F;
    Floats sums[chains];
    for (Floats& sum : sums) sum = Floats{} + opaque;
    const Floats a = Floats{} + opaque, b = Floats{} + opaque;
    for (Index step = 0; step < steps; ++step) {
#pragma GCC unroll 12
      for (Floats& sum : sums) sum = sum * a + b;
    }
#pragma GCC unroll 12
    for (const Floats& sum : sums) keep(sum);
  });
  return 2.0 * steps * chains * lanes * threads;
}

/// Reads `count` floats, less a page for each stream, and, with `write`, stores each back times 1. One core needs
/// several streams to fill its bus.
void sweep(float* data, Index count, bool write, int threads) {
  constexpr Index line = 16, streams = 8, page = 1024;
  examples::split(pool_of(threads), threads, 1, [=](Index task, Index /*count*/) {
    volatile float opaque = 1;
    const Index length = (count / (threads * streams) - 2 * line) / page * page + 2 * line;  // off the same cache sets
    const Floats one = Floats{} + opaque;
    float* const first = data + task * streams * length;
    const bool writes = write;  // both are copies, as a store could change what the lambda captured
    Floats seen = one;
    for (Index i = 0; i < length; i += line) {
      for (Index stream = 0; stream < streams; ++stream) {
        float* const at = first + stream * length + i;
        if (!writes) seen = floats_at(at) > seen ? floats_at(at) : seen;
        for (Index j = 0; writes && j < line; j += lanes) {
          const Floats product = floats_at(at + j) * one;
          std::memcpy(at + j, &product, sizeof product);
        }
      }
    }
    keep(seen);
  });
}
}
