// The examples' models on real checkpoints. `tests/run --models` downloads them and sets the variables.
#include <cstdlib>

#include "answers.hpp"
#include "vit_answers.hpp"

namespace posenc::test {
namespace {

void expect_real_answers(const char* variable, const char* answers) {
  const char* const folder = std::getenv(variable);
  ASSERT_NE(folder, nullptr) << variable << " must name the model's folder";
  DecoderAnswers(decoders_folder / answers).expect_from(examples::load_model(folder), 2);
}

TEST(RealModel, SmolLm2AgreesWithTransformers) { expect_real_answers("POSENC_SMOLLM2", "real_smollm2.safetensors"); }
TEST(RealModel, Gpt2AgreesWithTransformers) { expect_real_answers("POSENC_GPT2", "real_gpt2.safetensors"); }

TEST(RealModel, VitAgreesWithTransformers) {
  const char* const folder = std::getenv("POSENC_VIT");
  ASSERT_NE(folder, nullptr) << "POSENC_VIT must name the model's folder";
  const examples::Vit vit = examples::load_vit(folder);
  const std::vector<VitAnswer> answers = read_vit_answers(vits_folder / "real_vit.json");
  ASSERT_EQ(answers.size(), 3);
  for (const VitAnswer& answer : answers) answer.expect_from(vit, drawn_rings({.width = 500, .height = 333}), 2);
}

}  // namespace
}  // namespace posenc::test
