// What transformers answered for one model, and how far the examples' decoder is from it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "examples/support/decoder/greedy.hpp"
#include "examples/support/decoder/load_model.hpp"
#include "rounding.hpp"

namespace posenc::test {

inline const std::filesystem::path decoders_folder = POSENC_SOURCE_DIR "/tests/reference/decoders";

struct DecoderAnswers {
  std::vector<Index> prompt, greedy;
  std::vector<Index> text;     // the prompt and all greedy tokens but the last
  std::vector<Index> columns;  // the tokens whose logits are stored
  examples::Matrix logits;     // [text, columns]

  explicit DecoderAnswers(const std::filesystem::path& path) {
    const examples::Safetensors file(path);
    const auto ids = [&](const std::string& name) {
      const auto tensor = file.read<std::int64_t, 1>(name);
      return std::vector<Index>(tensor.data(), tensor.data() + tensor.size());
    };
    text = prompt = ids("prompt");
    greedy = ids("greedy");
    text.insert(text.end(), greedy.begin(), greedy.end() - 1);
    columns = ids("columns");
    const auto stored = file.read<float, 2>("logits");
    logits = examples::Matrix::Map(stored.data(), stored.dimension(0), stored.dimension(1));
  }

  /// For a deep model, rounding_share allows far more than the 2e-3 by which make_decoders.py has each greedy token
  /// lead. Half of that lead is then the limit, as a larger error could change the text.
  float logit_tolerance(const examples::Model& model) const {
    constexpr float least_lead = 2e-3F;
    const float share = rounding_share(model.blocks, model.head_dim, std::ssize(text), {&model.head});
    return std::min(share * logits.cwiseAbs().maxCoeff(), least_lead / 2);
  }

  /// The largest error of any logit when the text goes in `block` tokens at a time. NaN if any is NaN.
  float error(examples::Decoder decoder, Index block) const {
    examples::Matrix found(logits.rows(), logits.cols());
    for (Index first = 0; first < found.rows(); first += block) {
      const Index count = std::min(block, found.rows() - first);
      const examples::Matrix all =
          decoder.feed({text.data() + first, static_cast<std::size_t>(count)}, examples::Logits::all);
      for (Index column = 0; const Index token : columns) found.col(column++).segment(first, count) = all.col(token);
    }
    return (found - logits).cwiseAbs().maxCoeff<Eigen::PropagateNaN>();
  }

  /// Checks the logits of prefill, of blocks and of decoding, and the greedy tokens.
  void expect_from(const examples::Model& model, int threads) const {
    Eigen::ThreadPool pool(threads);
    const auto decoder = [&] { return examples::Decoder(model, pool, {.capacity = std::ssize(text)}); };
    for (const Index block : {std::ssize(text), Index{7}, Index{1}}) {
      const float largest = error(decoder(), block);
      EXPECT_LE(largest, logit_tolerance(model)) << "in blocks of " << block << ", on " << threads << " threads";
      testing::Test::RecordProperty("error_in_blocks_of_" + std::to_string(block), testing::PrintToString(largest));
    }
    testing::Test::RecordProperty("tolerance", testing::PrintToString(logit_tolerance(model)));
    examples::Decoder writer = decoder();
    std::vector<Index> written = {examples::next_token(writer, prompt)};
    while (written.size() < greedy.size()) written.push_back(examples::next_token(writer, written.back()));
    EXPECT_EQ(written, greedy);
  }
};

}  // namespace posenc::test
