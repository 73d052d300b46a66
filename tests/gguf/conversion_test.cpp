// SmolLM2-135M-Instruct, before and after llama.cpp's converter.
#include <gtest/gtest.h>

#include <algorithm>
#include <posenc/hf.hpp>

#include "recorded.hpp"

namespace posenc::test {
namespace {

std::vector<double> next_numbers(std::istream& file, Index count) {
  std::vector<double> numbers(static_cast<std::size_t>(count));
  for (double& number : numbers) file >> number;
  return numbers;
}

struct RecordedHead {
  std::vector<double> q, k;
};

/// With the identity for values, the output of attention is its weights.
double largest_miss(const hf::Layer<double>& layer, const RecordedHead& head, const std::vector<double>& positions,
                    const std::vector<double>& expected) {
  const Index tokens = std::ssize(positions);
  std::vector<double> identity(expected.size()), weights(expected.size());
  for (std::size_t i = 0; i < identity.size(); i += positions.size() + 1) identity[i] = 1;
  AttentionOptions options = layer.attention_options();
  options.query_positions = options.key_positions = Positions::of(positions);
  attention(layer.encoding, View<const double, 4>(head.q.data(), {1, 1, tokens, layer.head_dim}),
            View<const double, 4>(head.k.data(), {1, 1, tokens, layer.head_dim}),
            View<const double, 4>(identity.data(), {1, 1, tokens, tokens}),
            View<double, 4>(weights.data(), {1, 1, tokens, tokens}), options);
  double miss = 0;
  for (std::size_t i = 0; i < weights.size(); ++i) miss = std::max(miss, std::abs(weights[i] - expected[i]));
  return miss;
}

TEST(GgufConversion, EachFileGivesTheWeightsOfTransformersFromItsOwnQAndK) {
  const auto before = hf::Config::load(gguf_folder / "conversion");
  const auto after = gguf::Config::load(gguf_folder / "conversion/keys.gguf");
  EXPECT_EQ(after.layers(), before.layers());
  EXPECT_TRUE(after.notes().empty());
  std::ifstream file(gguf_folder / "conversion/heads.txt");
  Index tokens = 0, heads = 0;
  file >> tokens;
  const std::vector<double> positions = next_numbers(file, tokens);
  const double tolerance = positions.back() * 0x1p-23;  // transformers rounds its angles to floats
  for (Index index = 0; file >> index; ++heads) {
    const hf::Layer<double> from_json = before.layer<double>(index), from_gguf = after.layer<double>(index);
    EXPECT_EQ(from_gguf.heads, from_json.heads);
    EXPECT_EQ(from_gguf.kv_heads, from_json.kv_heads);
    EXPECT_EQ(from_gguf.trained_length, from_json.trained_length);
    const std::vector<double> expected = next_numbers(file, tokens * tokens);
    const Index size = tokens * from_json.head_dim;
    const RecordedHead original = {next_numbers(file, size), next_numbers(file, size)};
    const RecordedHead reordered = {next_numbers(file, size), next_numbers(file, size)};
    EXPECT_LE(largest_miss(from_json, original, positions, expected), tolerance);
    EXPECT_LE(largest_miss(from_gguf, reordered, positions, expected), tolerance);
    EXPECT_GT(largest_miss(from_json, reordered, positions, expected), 100 * tolerance);
  }
  EXPECT_EQ(heads, 3);
}

}  // namespace
}  // namespace posenc::test
