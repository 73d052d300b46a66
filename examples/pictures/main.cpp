// Prints what each encoding does, for main.py to draw. Every number comes out of a public call.
#include <algorithm>
#include <exception>
#include <iostream>
#include <numbers>
#include <string>
#include <string_view>

#include <posenc/posenc.hpp>

#include "examples/support/output.h"
#include "examples/support/safetensors.hpp"
#include "grids.hpp"
#include "relative.hpp"
#include "rows.hpp"

namespace {

using pictures::Matrix;
using pictures::print_rows;
using posenc::Index;

/// The slice of a real model's learned table that the tests keep.
Matrix learned(const std::string& layer) {
  const examples::Safetensors file(POSENC_SOURCE_DIR "/tests/reference/layers/" + layer + ".safetensors");
  const auto weights = file.read<float, 2>("weights");
  return Matrix::Map(weights.data(), weights.dimension(0), weights.dimension(1));
}

/// [positions, d_model]: what the encoding adds to the embeddings.
Matrix table(const posenc::PositionalEncoding auto& encoding, Index positions) {
  Matrix x = Matrix::Zero(positions, encoding.limits().d_model);
  posenc::encode_embeddings(encoding, posenc::View<float, 3>(x.data(), {1, x.rows(), x.cols()}));
  return x;
}

/// [heads, keys]: what the encoding adds to the scores of a query at position 0, for keys from -reach to reach.
Matrix biases(const posenc::PositionalEncoding auto& encoding, Index reach) {
  Matrix scores = Matrix::Zero(encoding.limits().heads, 2 * reach + 1);
  posenc::add_bias(encoding, posenc::View<float, 4>(scores.data(), {1, scores.rows(), 1, scores.cols()}),
                   posenc::Positions::from(0), posenc::Positions::from(-reach));
  return scores;
}

/// [1, distances]: the cosine between a query and a key, by how far the key stands before the query.
Matrix rope_scores(double theta, const Matrix& query, Matrix key) {
  constexpr Index distances = 4097;
  const posenc::Rope<float> rope({.head_dim = query.cols(), .theta = theta});
  Matrix queries = query.replicate(distances, 1), scores(1, distances);
  posenc::encode_queries(rope, posenc::View<float, 4>(queries.data(), {1, 1, distances, query.cols()}));
  posenc::encode_keys(rope, posenc::View<float, 4>(key.data(), {1, 1, 1, key.cols()}));
  for (Index i = 0; i < distances; ++i) scores(i) = queries.row(i).dot(key.row(0)) / (query.norm() * key.norm());
  return scores;
}

void print_tables() {
  const posenc::Sinusoidal<float> paper({.d_model = 64});
  const posenc::Sinusoidal<float> marian({.d_model = 64, .layout = posenc::PairLayout::half_split});
  print_rows("sinusoidal", "interleaved, as in the paper", table(paper, 100));
  print_rows("sinusoidal", "half_split, as in Marian", table(marian, 100));

  const Matrix weights = learned("gpt2");
  posenc::Learnable<float> gpt2({.d_model = weights.cols(), .max_length = weights.rows()});
  std::copy_n(weights.data(), weights.size(), gpt2.weights().data());
  print_rows("learnable", "the first positions and channels of GPT-2's table", table(gpt2, weights.rows()));
}

void print_rope() {
  const Matrix ones = Matrix::Ones(1, 128), query = Matrix::Random(1, 128), key = Matrix::Random(1, 128);
  print_rows("rope", "q = k, theta 10,000", rope_scores(1e4, ones, ones));
  print_rows("rope", "q = k, theta 500,000", rope_scores(5e5, ones, ones));
  print_rows("rope", "random q and k, theta 10,000", rope_scores(1e4, query, key));
}

void print_scalings() {
  constexpr double factor = 8;
  constexpr Index trained = 4096, pairs = 64;
  const auto print_wavelengths = [](std::string_view label, const posenc::RopeScaling& scaling) {
    const auto rope = posenc::Rope<float>({.head_dim = 2 * pairs, .scaling = scaling}).at_length(3 * trained / 2);
    const auto frequencies = Eigen::ArrayXXd::Map(rope.frequencies().data(), 1, pairs);
    print_rows("scalings", label, (2 * std::numbers::pi / frequencies).cast<float>());
  };
  print_rows("scalings", "trained length", Matrix::Constant(1, 1, trained));
  print_wavelengths("none", {});
  print_wavelengths("PositionInterpolation", posenc::PositionInterpolation{.factor = factor});
  print_wavelengths("Ntk", posenc::Ntk{.factor = factor});
  print_wavelengths("DynamicNtk", posenc::DynamicNtk{.factor = factor, .original_length = trained});
  print_wavelengths("Yarn", posenc::Yarn{.factor = factor, .original_length = trained});
  print_wavelengths("Llama3", posenc::Llama3{.factor = factor, .original_length = trained});
}

void print_biases() {
  print_rows("alibi", "biases", biases(posenc::Alibi<float>({.heads = 8}), 64));

  constexpr Index reach = 135;
  for (const bool bidirectional : {true, false}) {
    const posenc::T5Bias<float> t5({.heads = 1, .bidirectional = bidirectional});
    Matrix buckets(1, 2 * reach + 1);
    for (Index key = 0; key < buckets.size(); ++key) buckets(key) = static_cast<float>(t5.bucket(key - reach));
    print_rows("t5", bidirectional ? "bidirectional" : "causal", buckets);
  }

  const Matrix weights = learned("t5_encoder");
  posenc::T5Bias<float> encoder({.heads = weights.cols(), .buckets = weights.rows()});
  std::copy_n(weights.data(), weights.size(), encoder.weights().data());
  print_rows("t5", "biases", biases(encoder, reach));
}

}  // namespace

int main() try {
  check_output_at_exit();
  print_tables();
  print_rope();
  print_scalings();
  print_biases();
  pictures::print_grid_sinusoidal();
  pictures::print_axial_rope();
  pictures::print_mrope();
  pictures::print_resize_grid();
  pictures::print_grid_bias();
  pictures::print_relative_keys();
  pictures::print_transformer_xl();
  pictures::print_deberta();
  pictures::print_sam();
  pictures::print_fire();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
