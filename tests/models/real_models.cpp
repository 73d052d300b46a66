// The examples' decoder on real checkpoints. `tests/run --models` downloads them and sets the variables.
#include <cstdlib>

#include "answers.hpp"

namespace posenc::test {
namespace {

void expect_real_answers(const char* variable, const char* answers) {
  const char* const folder = std::getenv(variable);
  ASSERT_NE(folder, nullptr) << variable << " must name the model's folder";
  DecoderAnswers(decoders_folder / answers).expect_from(examples::load_model(folder), 2);
}

TEST(RealModel, SmolLm2AgreesWithTransformers) { expect_real_answers("POSENC_SMOLLM2", "real_smollm2.safetensors"); }
TEST(RealModel, Gpt2AgreesWithTransformers) { expect_real_answers("POSENC_GPT2", "real_gpt2.safetensors"); }

}  // namespace
}  // namespace posenc::test
