// The examples' decoder on tiny seeded checkpoints, and on damaged copies of them.
#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "answers.hpp"
#include "damage.hpp"

namespace posenc::test {
namespace {

using examples::Decoder;
using examples::load_model;

class TinyDecoder : public testing::TestWithParam<std::string> {
 protected:
  const examples::Model model_ = load_model(decoders_folder / GetParam());
  const DecoderAnswers answers_{decoders_folder / GetParam() / "answers.safetensors"};
  const Index length_ = std::ssize(answers_.text);
  Eigen::ThreadPool pool_{1};
};

TEST_P(TinyDecoder, AgreesWithTransformers) {
  for (const int threads : {1, 3}) answers_.expect_from(model_, threads);
}

TEST_P(TinyDecoder, DisagreesWithAWrongEncoding) {
  const float wrong_model_error = std::max(1e-2F, 10 * answers_.logit_tolerance(model_));
  const AnyEncoding<float> none = NoPE(), other_theta = Rope<float>({.head_dim = model_.head_dim, .theta = 101});
  for (const AnyEncoding<float>& wrong : {none, other_theta}) {
    EXPECT_GT(answers_.error(Decoder(model_, pool_, {.capacity = length_, .encoding = wrong}), length_),
              wrong_model_error);
  }
}

TEST_P(TinyDecoder, DisagreesWithLogitsThatAreSlightlyTooLarge) {
  examples::Model stretched = model_;
  if (stretched.embeddings.size() == 0) stretched.embeddings = model_.head.weight;
  stretched.head.weight *= 1.0001F;
  EXPECT_GT(answers_.error(Decoder(stretched, pool_, {.capacity = length_}), length_),
            answers_.logit_tolerance(model_));
}

TEST_P(TinyDecoder, RefusesBadTokensAndThenGoesOn) {
  Decoder decoder(model_, pool_, {.capacity = length_});
  EXPECT_TRUE(raises([&] { decoder.feed({}); }, "at least one token"));
  EXPECT_TRUE(raises([&] { decoder.feed(std::vector<Index>{3, 67}); }, "vocabulary, from 0 to 66, got 67"));
  EXPECT_TRUE(raises([&] { decoder.feed(std::vector<Index>{-1}); }, "vocabulary, from 0 to 66, got -1"));
  EXPECT_TRUE(raises([&] { decoder.feed(std::vector<Index>(answers_.text.size() + 1)); }, "full cache"));
  EXPECT_LE(answers_.error(decoder, length_), answers_.logit_tolerance(model_));
}

INSTANTIATE_TEST_SUITE_P(, TinyDecoder, testing::Values("llama", "llama_varied", "gpt2", "gpt2_varied"),
                         [](const auto& test) { return test.param; });

// In deeper layers the kept keys remember evicted tokens, so only one layer can be compared with a fresh text.
TEST(StreamingDecoder, SeesTheSinksBesideTheLatestTokens) {
  examples::Model model = load_model(decoders_folder / "llama");
  model.blocks.resize(1);
  Eigen::ThreadPool pool(1);
  const DecoderAnswers answers(decoders_folder / "llama/answers.safetensors");
  std::vector<Index> text = answers.text;
  Decoder stream(model, pool, {.capacity = 10, .sinks = 2});
  examples::Matrix last;
  for (const Index& token : text) last = stream.feed({&token, 1});
  EXPECT_TRUE(raises([&] { stream.feed(std::vector<Index>(9)); }, "at most 8"));

  text.erase(text.begin() + 2, text.end() - 8);
  const examples::Matrix fresh = Decoder(model, pool, {.capacity = 10}).feed(text);
  EXPECT_LE((last - fresh).cwiseAbs().maxCoeff<Eigen::PropagateNaN>(), answers.logit_tolerance(model));
}

class DamagedCheckpoint : public CheckpointCopy {
 protected:
  void SetUp() override { start_from(decoders_folder / "llama"); }

  void expect_original_answers() const {
    DecoderAnswers(original_ / "answers.safetensors").expect_from(load_model(folder_), 1);
  }

  testing::AssertionResult is_refused(const std::string& words) const {
    return raises([&] { load_model(folder_); }, words);
  }
};

TEST_F(DamagedCheckpoint, WeightsThatAreTruncatedForeignOrMissing) {
  std::filesystem::resize_file(weights_, std::filesystem::file_size(weights_) - 1);
  EXPECT_TRUE(is_refused("truncated"));
  std::ofstream(weights_) << "version https://git-lfs.github.com/spec/v1\n";
  EXPECT_TRUE(is_refused("not a safetensors file"));
  std::filesystem::remove(weights_);
  EXPECT_TRUE(is_refused("model.safetensors: cannot open"));
  std::filesystem::copy(decoders_folder / "gpt2/model.safetensors", weights_);
  EXPECT_TRUE(is_refused("no tensor 'model.embed_tokens.weight'"));
}

TEST_F(DamagedCheckpoint, AConfigThatDoesNotFitTheWeights) {
  set("num_key_value_heads", 4);
  EXPECT_TRUE(is_refused("k_proj.weight' has the shape [16,32], but config.json needs [32,32]"));
  set("num_hidden_layers", 3);
  EXPECT_TRUE(is_refused("no tensor 'model.layers.2."));
  set("num_hidden_layers", 1);
  EXPECT_TRUE(is_refused("more layers than config.json's 1"));
  set("tie_word_embeddings", false);
  EXPECT_TRUE(is_refused("no tensor 'lm_head.weight'"));
}

// These two follow PreTrainedModel.tie_weights of transformers.
TEST_F(DamagedCheckpoint, AHeadOfItsOwnIsUsedThoughTheConfigTiesIt) {
  for (const char* name : {"llama_varied", "gpt2_varied"}) {
    start_from(decoders_folder / name);
    set("tie_word_embeddings", true);
    expect_original_answers();
  }
}

TEST_F(DamagedCheckpoint, ATiedHeadStandsInForMissingEmbeddings) {
  std::ifstream file(original_ / "model.safetensors", std::ios::binary);
  std::string bytes(std::istreambuf_iterator<char>(file), {});
  const std::string embeddings = R"("model.embed_tokens.weight")";
  std::string head = R"("lm_head.weight")";
  head.resize(embeddings.size(), ' ');
  std::ofstream(weights_, std::ios::binary) << bytes.replace(bytes.find(embeddings), head.size(), head);
  expect_original_answers();
  set("tie_word_embeddings", false);
  EXPECT_TRUE(is_refused("no tensor 'model.embed_tokens.weight'"));
}

TEST_F(DamagedCheckpoint, EndTokensThatAreNoIds) {
  const std::string deep = std::string(100'000, '[') + std::string(100'000, ']');
  for (const std::string& ids : {std::string("\"2\""), std::string("[[2]]"), std::string(R"({"id": 2})"), deep}) {
    std::ofstream(folder_ / "generation_config.json") << R"({"eos_token_id": )" << ids << "}";
    EXPECT_TRUE(is_refused(ids == deep ? "not a JSON object" : "must be a token id or a list of them"));
  }
}

TEST_F(DamagedCheckpoint, AConfigThatTheDecoderCannotRun) {
  set("model_type", "qwen2");
  EXPECT_TRUE(is_refused("llama and gpt2, got qwen2"));
  set("hidden_act", "relu");
  EXPECT_TRUE(is_refused("hidden_act must be silu, got relu"));
  set("is_causal", false);
  EXPECT_TRUE(is_refused("is_causal must be true"));
  set("vocab_size", 0);
  EXPECT_TRUE(is_refused("vocab_size must be from 1 to"));
  set("rms_norm_eps", "small");
  EXPECT_TRUE(is_refused("rms_norm_eps must be a number"));
}

TEST_F(DamagedCheckpoint, WeightsThatGiveNoNumbers) {
  set("rms_norm_eps", -100);
  const examples::Model model = load_model(folder_);
  Eigen::ThreadPool pool(1);
  Decoder decoder(model, pool, {.capacity = 1});
  EXPECT_TRUE(raises([&] { examples::next_token(decoder, 1); }, "not finite"));
}

}  // namespace
}  // namespace posenc::test
