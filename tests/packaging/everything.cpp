// Instantiates the whole public API, so that the compilers' warnings and clang-tidy see every template. Never run.
#include <posenc/gguf.hpp>
#include <posenc/hf.hpp>
#include <posenc/posenc.hpp>

#include <unsupported/Eigen/CXX11/ThreadPool>

#include <vector>

template <class Element, int Rank>
using Tensor = Eigen::Tensor<Element, Rank, Eigen::RowMajor>;

template <class Element>
struct Buffers {
  Tensor<Element, 3> x, memory, y;
  Tensor<Element, 4> q, k, v, out, scores;
};

template <class Element>
void call_every_stage(const posenc::PositionalEncoding auto& encoding, Buffers<Element>& buffers,
                      const posenc::AttentionOptions& options) {
  posenc::encode_embeddings(encoding, buffers.x);
  posenc::encode_queries(encoding, buffers.q, posenc::Positions::from(1));
  posenc::encode_keys(encoding, buffers.k, {}, options.threads);
  posenc::add_bias(encoding, buffers.scores, {}, {});
  posenc::attention(encoding, buffers.q, buffers.k, buffers.v, buffers.out, options);
  posenc::reference_attention(encoding, buffers.q, buffers.k, buffers.v, buffers.out, options);
  posenc::encode_embeddings_backward(encoding, buffers.x, {});
  posenc::encode_queries_backward(encoding, buffers.q);
  posenc::encode_keys_backward(encoding, buffers.k);
  posenc::add_bias_backward(encoding, buffers.scores, {}, {}, {});
  posenc::attention_backward(encoding, buffers.q, buffers.k, buffers.v, buffers.out, buffers.out, {}, options);
}

template <class Scalar>
void use_every_encoding(Buffers<Scalar>& buffers, const posenc::AttentionOptions& options) {
  const posenc::MultiHeadAttention<Scalar> layer({.d_model = 8, .heads = 2});
  posenc::KvCache<Eigen::half> cache({.kv_heads = 2, .head_dim = 4, .capacity = 8});
  posenc::merge_attention(buffers.out, {}, buffers.q, {});
  const auto use = [&](const auto& encoding) {
    call_every_stage(encoding, buffers, options);
    layer.forward(encoding, buffers.x, buffers.y, options);
    layer.forward(encoding, buffers.x, cache, buffers.y, options);
    cache.append(encoding, buffers.k, buffers.v);
    posenc::attention(encoding, buffers.q, cache, buffers.out, options);
    layer.forward(encoding, buffers.x, buffers.memory, buffers.y, options);
    layer.backward(encoding, buffers.x, buffers.y, {.x = buffers.memory}, options);
    layer.backward(encoding, buffers.x, buffers.memory, buffers.y, {}, options);
  };
  use(posenc::NoPE<Scalar>());
  use(posenc::Sinusoidal<Scalar>({.d_model = 8}));
  use(posenc::Learnable<Scalar>({.d_model = 8, .max_length = 4}));
  use(posenc::Rope<Scalar>({.head_dim = 4}));
  use(posenc::Alibi<Scalar>({.heads = 2}));
  use(posenc::T5Bias<Scalar>({.heads = 2}));
  use(posenc::GridSinusoidal<Scalar>({.d_model = 8}));
  use(posenc::GridBias<Scalar>({.heads = 2, .rows = 2, .columns = 3}));
  use(posenc::RelativeKeys<Scalar>({.head_dim = 4, .left = 2, .right = 1}));
  use(posenc::make_encoding<Scalar>({.type = "rope", .d_model = 8, .heads = 2}));
}

posenc::Positions use_grids(const Tensor<Eigen::half, 3>& table, Tensor<float, 3>& resized, bool with_text) {
  posenc::resize_grid(table, resized);
  if (!with_text) return posenc::Positions::grid({2, 3});
  return posenc::mrope_positions({{.text = 2}, {.rows = 2, .columns = 4}}).positions;
}

void use_every_element_type(const posenc::AnyEncoding<float>& encoding, Buffers<Eigen::half>& halves,
                            Buffers<Eigen::bfloat16>& bfloats, Buffers<double>& doubles, Buffers<float>& floats) {
  call_every_stage(encoding, halves, {});
  call_every_stage(encoding, bfloats, {});
  call_every_stage(encoding, doubles, {});
  posenc::attention(encoding, floats.q, halves.k, halves.v, floats.out);
}

std::vector<posenc::RopeScaling> every_scaling() {
  return {posenc::PositionInterpolation{.factor = 2},
          posenc::Ntk{.factor = 2},
          posenc::DynamicNtk{.factor = 2, .original_length = 8},
          posenc::Yarn{.factor = 2, .original_length = 8},
          posenc::Llama3{.factor = 2, .original_length = 8},
          posenc::LongRope{.factor = 2, .original_length = 8, .short_factors = {1}, .long_factors = {2}},
          posenc::Frequencies{.values = {1}}};
}

std::vector<posenc::Positions> every_kind_of_positions(const Tensor<int, 2>& rows, const Tensor<float, 3>& axes) {
  return {posenc::Positions::of(std::vector<posenc::Index>{1, 2}), posenc::Positions::of(std::vector<double>{0.5}),
          posenc::Positions::of(rows), posenc::Positions::of(axes)};
}

posenc::Threads threads_of(Eigen::ThreadPool& pool) { return pool; }

const posenc::Rope<float>* rope_in(const posenc::AnyEncoding<float>& encoding) {
  return encoding.get_if<posenc::Rope<float>>();
}

bool matches_after_reordering(const posenc::Rope<double>& rope, void (*kernel)(float*, posenc::Index),
                              Tensor<Eigen::half, 2>& weight, const Tensor<float, 1>& bias, Tensor<float, 1>& out) {
  posenc::reorder_pairs(weight, {});
  posenc::reorder_pairs(bias, out, {});
  return posenc::diagnose_rope(rope, kernel).matches;
}

double scales_in_both_scalars(const char* path, const char* text) {
  return posenc::hf::Config::load(path).layer<float>(0).scale + posenc::hf::Config::parse(text).layer<double>(0).scale +
         posenc::gguf::Config::load(path).layer<float>(0).scale;
}

template void use_every_encoding(Buffers<float>&, const posenc::AttentionOptions&);
template void use_every_encoding(Buffers<double>&, const posenc::AttentionOptions&);

// These reach the members that no call above uses.
template class posenc::View<float, 4>;
template class posenc::Sinusoidal<float>;
template class posenc::Learnable<float>;
template class posenc::Rope<float>;
template class posenc::Alibi<float>;
template class posenc::T5Bias<float>;
template class posenc::QueryScale<float>;
template class posenc::Chain<float>;
template class posenc::AnyEncoding<float>;
template class posenc::MultiHeadAttention<float>;
