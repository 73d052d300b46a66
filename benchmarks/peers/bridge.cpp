// posenc behind a C interface, so that one Python process can time it in turn with its peers, on the same memory.
// It is built with no -march, as the encodings' own templates are compiled here.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <map>
#include <posenc/openmp.hpp>
#include <posenc/posenc.hpp>
#include <string>
#include <string_view>
#include <unsupported/Eigen/CXX11/ThreadPool>
#include <variant>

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

bool on_eigen_pool = false;

posenc::Threads threads_of(int count) {
  static std::map<int, Eigen::ThreadPool> pools;
  if (count == 1) return {};
  if (on_eigen_pool) return pools.try_emplace(count, count).first->second;
  return posenc::openmp_threads(count);
}

}  // namespace

/// An encoding and the positions of its keys.
struct Setting {
  Encoding encoding;
  posenc::Positions positions;
  bool causal = true;
};

extern "C" {

/// Null, after a message, if POSENC_MAX_ISA is not valid.
const char* instruction_set() try {
  static const std::string name(posenc::instruction_set());
  return name.c_str();
} catch (const posenc::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return nullptr;
}

/// In place of OpenMP's team.
void use_eigen_pool() { on_eigen_pool = true; }

/// With `erase`, it is held in an AnyEncoding. `positions` is null or has `tokens` entries.
Setting* make_setting(const char* name, bool erase, bool causal, Index heads, Index head_dim, const float* t5_weights,
                      const double* positions, Index tokens) {
  Setting setting{encoding_named(name, heads, head_dim, t5_weights), {}, causal};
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

/// q and out hold floats, or else bfloat16 like k and v.
void attention(const Setting* setting, const Tensor* q, const Tensor* k, const Tensor* v, const Tensor* out,
               int threads) {
  const posenc::AttentionOptions options{
      .causal = setting->causal, .key_positions = setting->positions, .threads = threads_of(threads)};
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
}
