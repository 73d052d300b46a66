// GridBias, RelativeKeys and the templates of examples/relative_encodings, against transformers' attention modules.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>
#include <limits>
#include <posenc/posenc.hpp>
#include <set>
#include <string>
#include <vector>

#include "examples/relative_encodings/deberta.hpp"
#include "examples/relative_encodings/fire.hpp"
#include "examples/relative_encodings/sam.hpp"
#include "examples/relative_encodings/transformer_xl.hpp"
#include "examples/support/layer_tolerances.hpp"
#include "support/expect_error.hpp"

namespace posenc::test::relative {
namespace {

using examples::FloatTensor, examples::max_difference;
using examples::internal::max_magnitude, examples::internal::max_norm;

constexpr Index heads = 2, head_dim = 8;
constexpr double float_epsilon = std::numeric_limits<float>::epsilon();
constexpr float poison = std::numeric_limits<float>::quiet_NaN();
constexpr std::array names = {"swin", "swin_shifted", "beit", "wav2vec2_bert", "conformer", "deberta", "sam", "fire"};
const std::filesystem::path folder = POSENC_SOURCE_DIR "/tests/reference/relative";

template <int Rank>
FloatTensor<Rank> filled_like(const View<const float, Rank>& shape, float value) {
  std::array<Index, std::size_t{Rank}> extents{};
  for (int axis = 0; axis < Rank; ++axis) extents[static_cast<std::size_t>(axis)] = shape.extent(axis);
  FloatTensor<Rank> tensor(extents);
  std::fill_n(tensor.data(), tensor.size(), value);
  return tensor;
}

/// One stored file, with the encoding and the options that the manual gives for its model.
struct Module {
  explicit Module(const std::string& name) : file(folder / (name + ".safetensors")) {
    if (name.starts_with("swin")) {
      learn(GridBias<>({.heads = heads, .rows = size("rows"), .columns = size("columns")}), {"table"});
    } else if (name == "wav2vec2_bert") {
      learn(RelativeKeys<>({.head_dim = head_dim, .left = size("left"), .right = size("right")}), {"table"});
    } else if (name == "conformer") {
      learn(example::TransformerXl<>({.heads = heads, .head_dim = head_dim, .max_length = tokens()}),
            {"table", "pos_bias_u", "pos_bias_v"});
    } else if (name == "deberta") {
      learn(
          example::Deberta<>(
              {.heads = heads, .head_dim = head_dim, .buckets = size("buckets"), .max_distance = size("max_distance")}),
          {"position_keys", "position_queries"});
    } else if (name == "sam") {
      learn(example::SamBias<>({.head_dim = head_dim, .rows = size("rows"), .columns = size("columns")}),
            {"rel_pos_h", "rel_pos_w"});
    } else if (name == "beit") {
      set_up_beit();
    } else {
      set_up_fire();
    }
    if (name.starts_with("swin") || name == "sam")
      options.key_positions = Positions::grid({size("rows"), size("columns")});
    if (file.contains("bias")) options.bias = bias = read("bias");
  }

  Module(const Module&) = delete;

  double number(const std::string& key) const { return std::stod(file.metadata(key)); }
  Index size(const std::string& key) const { return std::stol(file.metadata(key)); }
  Index tokens() const { return k.dimension(2); }
  FloatTensor<4> read(const std::string& name) const { return file.read<float, 4>(name); }

  /// The learned tensors whose names follow `prefix`, one after another in the shape of weights().
  FloatTensor<2> joined(const std::string& prefix) const {
    FloatTensor<2> all = filled_like<2>(encoding.weights(), poison);
    std::vector<float> values;
    for (const std::string& name : learned) {
      const FloatTensor<2> part = file.read<float, 2>(prefix + name);
      values.insert(values.end(), part.data(), part.data() + part.size());
    }
    EXPECT_EQ(std::ssize(values), all.size());
    std::copy_n(values.data(), std::min(std::ssize(values), all.size()), all.data());
    return all;
  }

  void learn(const auto& chosen, const std::vector<std::string>& tensors) {
    encoding = chosen;
    learned = tensors;
    const FloatTensor<2> table = joined("");
    std::copy_n(table.data(), table.size(), encoding.weights().data());
  }

  /// The class token stands so far below the patches that its offsets have rows of their own.
  void set_up_beit() {
    const Index rows = size("rows"), columns = size("columns");
    const Index offsets = (2 * rows - 1) * (2 * columns - 1), margin = rows * (2 * columns - 1);
    const FloatTensor<2> table = file.read<float, 2>("table");
    GridBias<> grid({.heads = heads, .rows = 2 * rows, .columns = columns});
    for (Index head = 0; head < heads; ++head) {
      const float from_class = table(offsets, head) - table(offsets + 2, head) + table(offsets / 2, head);
      for (Index row = 0; row < offsets; ++row) grid.weights()(margin + row, head) = table(row, head);
      for (Index row = 0; row < margin; ++row) {
        grid.weights()(row, head) = table(offsets + 1, head);
        grid.weights()(margin + offsets + row, head) = from_class;
      }
    }
    encoding = grid;
    std::vector<Index> down = {2 * rows - 1}, across = {0};
    for (Index patch = 0; patch < rows * columns; ++patch) {
      down.push_back(patch / columns);
      across.push_back(patch % columns);
    }
    options.key_positions = Positions::of(std::vector<std::vector<std::vector<Index>>>{{down}, {across}});
  }

  void set_up_fire() {
    example::FireOptions fire{.max_length = tokens(), .c = number("c"), .threshold = number("threshold")};
    std::array<FloatTensor<2>, 3> weights;
    std::array<FloatTensor<1>, 3> biases;
    for (std::size_t i = 0; i < weights.size(); ++i) {
      weights[i] = file.read<float, 2>(std::to_string(2 * i) + ".weight");
      biases[i] = file.read<float, 1>(std::to_string(2 * i) + ".bias");
      fire.layers.push_back({weights[i], biases[i]});
    }
    encoding = example::Fire<>(fire);
  }

  /// As a share of a result's largest element. The stored side is exact but for its last rounding. The tables are drawn
  /// as q and k are, so |q| |k| stands for a score's size: it has up to four such products, at a scale of about a
  /// third. The roundings of a sum grow as the root of its length, and scores off by e move the softmax's weights by e
  /// in all.
  double relative_tolerance() const {
    return (max_norm(q) * max_norm(k) * std::sqrt(double{head_dim}) + std::sqrt(static_cast<double>(tokens()))) *
           float_epsilon;
  }
  double out_tolerance() const { return relative_tolerance() * max_magnitude(v); }

  FloatTensor<4> attend() const {
    FloatTensor<4> result = filled_like<4>(out, poison);
    attention(encoding, q, k, v, result, options);
    return result;
  }

  examples::Safetensors file;
  FloatTensor<4> q = read("q"), k = read("k"), v = read("v"), out = read("out"), bias;
  AnyEncoding<float> encoding = NoPE<>();
  std::vector<std::string> learned;
  AttentionOptions options{.causal = size("causal") != 0, .scale = number("scale")};
};

class RelativeModule : public testing::TestWithParam<const char*> {
 protected:
  template <int Rank>
  void expect_gradient(const FloatTensor<Rank>& actual, const FloatTensor<Rank>& expected, const char* name) const {
    EXPECT_LE(max_difference(actual, expected), m.relative_tolerance() * max_magnitude(expected)) << name;
  }

  /// Of those that `gradients` asks for.
  void run_backward(const AttentionGradients<float>& gradients) {
    Eigen::Tensor<double, 3, Eigen::RowMajor> log_sum_exp(m.q.dimension(0), heads, m.tokens());
    m.options.log_sum_exp = log_sum_exp;
    attention_backward(m.encoding, m.q, m.k, m.v, m.attend(), m.read("d_out"), gradients, m.options);
    m.options.log_sum_exp = {};
  }

  Module m{GetParam()};
};

INSTANTIATE_TEST_SUITE_P(Transformers, RelativeModule, testing::ValuesIn(names),
                         [](const auto& instance) { return std::string(instance.param); });

TEST_P(RelativeModule, AttentionMatches) { EXPECT_LE(max_difference(m.attend(), m.out), m.out_tolerance()); }

TEST_P(RelativeModule, ReferenceAttentionMatches) {
  FloatTensor<4> out = filled_like<4>(m.out, poison);
  reference_attention(m.encoding, m.q, m.k, m.v, out, m.options);
  EXPECT_LE(max_difference(out, m.out), m.out_tolerance());
}

TEST_P(RelativeModule, OneQueryAtATimeMatches) {
  FloatTensor<4> out = filled_like<4>(m.out, poison);
  for (Index query = 0; query < m.tokens(); ++query) {
    AttentionOptions options = m.options;
    options.query_offset = query;
    if (m.bias.size() > 0) options.bias = m.options.bias.slice(2, query, 1);
    attention(m.encoding, View(m.q).slice(2, query, 1), m.k, m.v, View(out).slice(2, query, 1), options);
  }
  EXPECT_LE(max_difference(out, m.out), m.out_tolerance());
}

TEST_P(RelativeModule, GradientsMatchAutograd) {
  FloatTensor<4> d_q = filled_like<4>(m.q, poison), d_k = d_q, d_v = d_q;
  FloatTensor<2> d_weights = filled_like<2>(m.encoding.weights(), 0);
  const bool learns = !m.learned.empty();
  run_backward({.q = d_q, .k = d_k, .v = d_v, .weights = learns ? View(d_weights) : View<float, 2>()});
  expect_gradient(d_q, m.read("d_q"), "q");
  expect_gradient(d_k, m.read("d_k"), "k");
  expect_gradient(d_v, m.read("d_v"), "v");
  if (learns) expect_gradient(d_weights, m.joined("d_"), "weights");
}

TEST_P(RelativeModule, EachGradientCanBeAskedForAlone) {
  FloatTensor<4> d_q = filled_like<4>(m.q, poison), d_k = d_q;
  run_backward({.q = d_q});
  run_backward({.k = d_k});
  expect_gradient(d_q, m.read("d_q"), "q");
  expect_gradient(d_k, m.read("d_k"), "k");
  if (m.learned.empty()) return;
  FloatTensor<2> d_weights = filled_like<2>(m.encoding.weights(), 0);
  run_backward({.weights = d_weights});
  expect_gradient(d_weights, m.joined("d_"), "weights");
}

TEST_P(RelativeModule, NoEncodingMissesByFar) {
  m.encoding = NoPE<>();
  m.options.key_positions.reset();
  EXPECT_GT(max_difference(m.attend(), m.out), 1000 * m.out_tolerance());
}

// Tokens keep their positions, so in a tile these are neither in order nor near one another.
TEST(RelativeModules, MatchWithTheirTokensShuffled) {
  for (const char* name : {"wav2vec2_bert", "conformer", "deberta", "fire"}) {
    Module m(name);
    const Index tokens = m.tokens();
    const auto position = [tokens](Index token) { return token * 37 % tokens; };
    for (FloatTensor<4>* x : {&m.q, &m.k, &m.v, &m.out}) {
      const FloatTensor<4> ordered = *x;
      for (Index row = 0; row < heads * tokens; ++row) {
        std::copy_n(&ordered(0, row / tokens, position(row % tokens), 0), head_dim, x->data() + row * head_dim);
      }
    }
    std::vector<Index> ids;
    Eigen::Tensor<bool, 4, Eigen::RowMajor> visible(1, 1, tokens, tokens);
    for (Index query = 0; query < tokens; ++query) {
      ids.push_back(position(query));
      for (Index key = 0; key < tokens; ++key)
        visible(0, 0, query, key) = !m.options.causal || position(key) <= ids.back();
    }
    m.options = {.scale = m.options.scale, .key_positions = Positions::of(ids), .mask = visible};
    EXPECT_LE(max_difference(m.attend(), m.out), m.out_tolerance()) << name;
  }
}

TEST(RelativeFiles, AreAllCheckedAndTakeUnderHalfAMegabyte) {
  std::set<std::string> found;
  std::uintmax_t bytes = 0;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    found.insert(entry.path().stem().string());
    bytes += entry.file_size();
  }
  EXPECT_EQ(found, std::set<std::string>(names.begin(), names.end()));
  EXPECT_LT(bytes, 500'000U);
}

TEST(TransformerXl, ItsTableIsAProjectionOfSinusoidsAtFallingPositions) {
  const Module m("conformer");
  const FloatTensor<2> linear_pos = m.file.read<float, 2>("linear_pos"), table = m.file.read<float, 2>("table");
  const Index rows = 2 * m.tokens() - 1, width = heads * head_dim;
  std::vector<Index> falling;
  for (Index row = 0; row < rows; ++row) falling.push_back(m.tokens() - 1 - row);
  FloatTensor<3> waves(1, rows, width);
  waves.setZero();
  encode_embeddings(Sinusoidal<>({.d_model = width}), waves, Positions::of(falling));

  FloatTensor<2> projected = filled_like<2>(table, 0);
  for (Index i = 0; i < projected.size(); ++i) {
    for (Index c = 0; c < width; ++c) projected.data()[i] += waves(0, i / width, c) * linear_pos(i % width, c);
  }
  const double angle_error = static_cast<double>(m.tokens()) * float_epsilon;  // transformers' angles are in float
  EXPECT_LE(max_difference(projected, table), angle_error * std::sqrt(double{width}) * max_magnitude(linear_pos));
}

TEST(Deberta, HasTheBucketsOfTheReleasedModelsByDefault) {
  const FloatTensor<1> buckets = Module("deberta").file.read<float, 1>("released_buckets");
  const example::Deberta<> deberta({.heads = 1, .head_dim = 1});
  for (Index i = 0; i < buckets.size(); ++i) {
    const Index distance = buckets.size() / 2 - i;
    EXPECT_EQ(deberta.row(distance), std::clamp<Index>(static_cast<Index>(buckets(i)) + 256, 0, 511)) << distance;
  }
}

TEST(RelativeTemplates, RefuseBadSizes) {
  using example::TransformerXl, example::Deberta, example::SamBias, example::Fire;
  POSENC_EXPECT_ERROR(TransformerXl<>({.head_dim = 8, .max_length = 4}), "TransformerXl", "heads", "got 0");
  POSENC_EXPECT_ERROR(TransformerXl<>({.heads = 1, .head_dim = -8, .max_length = 4}), "head_dim", "got -8");
  POSENC_EXPECT_ERROR(TransformerXl<>({.heads = 1, .head_dim = 8, .max_length = 1 << 30}), "max_length");
  POSENC_EXPECT_ERROR(Deberta<>({.head_dim = 8}), "Deberta", "heads", "got 0");
  POSENC_EXPECT_ERROR(Deberta<>({.heads = 1}), "head_dim", "got 0");
  POSENC_EXPECT_ERROR(Deberta<>({.heads = 1, .head_dim = 8, .buckets = -1}), "buckets", "got -1");
  POSENC_EXPECT_ERROR(Deberta<>({.heads = 1, .head_dim = 8, .buckets = 7}), "even", "got 7");
  POSENC_EXPECT_ERROR(Deberta<>({.heads = 1, .head_dim = 8, .max_distance = 129}), "max_distance", "130", "got 129");
  POSENC_EXPECT_ERROR(SamBias<>({.rows = 2, .columns = 2}), "SamBias", "head_dim", "got 0");
  POSENC_EXPECT_ERROR(SamBias<>({.head_dim = 8, .columns = 2}), "rows", "got 0");
  POSENC_EXPECT_ERROR(SamBias<>({.head_dim = 8, .rows = 2}), "columns", "got 0");

  const float ones[] = {1, 1};
  const example::FireLayer widen{{ones, {2, 1}}, {ones, {2}}}, short_bias{{ones, {2, 1}}, {ones, {1}}};
  POSENC_EXPECT_ERROR(Fire<>({.layers = {widen}}), "Fire", "max_length", "got 0");
  POSENC_EXPECT_ERROR(Fire<>({.layers = {widen}, .max_length = 4, .c = 0}), "c must", "got 0");
  POSENC_EXPECT_ERROR(Fire<>({.layers = {widen}, .max_length = 4, .threshold = poison}), "threshold", "nan");
  POSENC_EXPECT_ERROR(Fire<>({.max_length = 4}), "layers", "got 0");
  POSENC_EXPECT_ERROR(Fire<>({.layers = {widen, widen}, .max_length = 4}), "2 inputs", "got 1");
  POSENC_EXPECT_ERROR(Fire<>({.layers = {short_bias}, .max_length = 4}), "a bias for each", "got 2 and 1");
}

TEST(RelativeTemplates, RefusePositionsThatHaveNoRow) {
  for (const char* name : {"conformer", "fire"}) {
    Module m(name);
    m.options.key_positions = Positions::from(1);
    POSENC_EXPECT_ERROR(m.attend(), "positions", std::to_string(m.tokens()).c_str());
    m.options.key_positions = Positions::from(-1);
    POSENC_EXPECT_ERROR(m.attend(), "positions", "got -1");
  }
  for (const char* name : {"conformer", "deberta", "fire"}) {
    Module m(name);
    m.options.key_positions = Positions::of(std::vector<double>(static_cast<std::size_t>(m.tokens()), 0.5));
    POSENC_EXPECT_ERROR(m.attend(), "whole", "got 0.5");
    m.options.key_positions = Positions::grid({5, m.tokens() / 5});
    POSENC_EXPECT_ERROR(m.attend(), "axes", "got 2");
  }
  Module sam("sam");
  sam.options.key_positions = Positions::grid({sam.size("columns"), sam.size("rows")});
  POSENC_EXPECT_ERROR(sam.attend(), "extent 7 on axis 0", "got 7");
  sam.options.key_positions.reset();
  POSENC_EXPECT_ERROR(sam.attend(), "2 axes", "got 1");
}

TEST(RelativeTemplates, RefuseOtherWidthsAndHeads) {
  const auto attend_to_part = [](const char* name, int axis) {
    Module m(name);
    const auto part = [axis](FloatTensor<4>& x) { return View(x).slice(axis, 0, 1); };
    attention(m.encoding, part(m.q), part(m.k), part(m.v), part(m.out), m.options);
  };
  for (const char* name : {"conformer", "deberta", "sam"})
    POSENC_EXPECT_ERROR(attend_to_part(name, 3), "head_dim", "8");
  for (const char* name : {"conformer", "deberta", "fire"}) POSENC_EXPECT_ERROR(attend_to_part(name, 1), "heads", "2");
}

}  // namespace
}  // namespace posenc::test::relative
