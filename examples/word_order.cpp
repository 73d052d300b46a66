// Why order matters: attention alone sees a bag of words, and cannot tell who ate whom.
#include <posenc/posenc.hpp>

#include <array>
#include <cstdio>

#include "support/output.h"

namespace {

enum Word { the, cat, ate, mouse, vocabulary_size };

constexpr posenc::Index tokens = 5;
constexpr posenc::Index verb = 2;
constexpr posenc::Index d_model = 64;
constexpr posenc::Index heads = 4;

using Sentence = std::array<Word, tokens>;
using Activations = Eigen::Matrix<float, Eigen::Dynamic, d_model, Eigen::RowMajor>;

// What one attention layer makes of the verb.
Eigen::RowVectorXf read_verb(const Sentence& sentence, const posenc::AnyEncoding<float>& encoding, bool causal) {
  static const Activations word_vectors = 4 * Activations::Random(vocabulary_size, d_model);
  static const posenc::MultiHeadAttention<float> layer({.d_model = d_model, .heads = heads});

  Activations x = word_vectors(sentence, Eigen::seqN(0, d_model));
  Activations out(tokens, d_model);
  const auto view = [](Activations& rows) { return posenc::View<float, 3>(rows.data(), {1, tokens, d_model}); };
  posenc::encode_embeddings(encoding, view(x));
  layer.forward(encoding, view(x), view(out), {.causal = causal});
  return out.row(verb);
}

float percent_difference(const posenc::AnyEncoding<float>& encoding, bool causal) {
  const Eigen::RowVectorXf first = read_verb({the, cat, ate, the, mouse}, encoding, causal);
  const Eigen::RowVectorXf second = read_verb({the, mouse, ate, the, cat}, encoding, causal);
  return 100 * (first - second).norm() / first.norm();
}

}  // namespace

int main() {
  check_output_at_exit();
  std::printf("How much \"ate\" differs between \"the cat ate the mouse\" and \"the mouse ate the cat\":\n\n");
  std::printf("%-12s%10s%14s\n", "encoding", "no mask", "causal mask");
  for (const char* type : {"none", "sinusoidal", "learnable", "rope", "alibi", "t5"}) {
    const auto encoding =
        posenc::make_encoding({.type = type, .d_model = d_model, .heads = heads, .max_length = tokens});
    std::printf("%-12s%9.2f%%%13.2f%%\n", type, percent_difference(encoding, false),
                percent_difference(encoding, true));
  }
  std::printf(
      "\nWith no encoding and no mask the two sentences are the same to the layer. Any encoding tells them apart.\n"
      "So does a causal mask alone, as \"ate\" then sees only the words before it: that is why NoPE decoders work.\n");
}
