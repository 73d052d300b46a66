// A causal decoder with no positional encoding can still know where each token is. No weight here is trained.
#include <array>
#include <cmath>
#include <cstdio>

#include "../support/output.h"
#include "constructions.hpp"

namespace {

using nope::Index;
using nope::Matrix;
using nope::start, nope::the, nope::cat, nope::ate, nope::mouse, nope::vocabulary_size;

constexpr std::array<const char*, vocabulary_size> spellings = {"<start>", "the", "cat", "ate", "mouse"};
constexpr std::array sentence = {start, the, cat, ate, the, mouse, the, cat};

void show_absolute(const Matrix& x) {
  std::printf(
      "Absolute position. A head with equal keys spreads token t's attention evenly over the t tokens that it sees.\n"
      "Only <start> has a value, so the head puts out 1/t, and a ReLU layer turns that into t.\n\n");
  std::printf("%-10s%12s%18s\n", "token", "the head", "the ReLU layer");
  for (Index token = 0; const nope::Word word : sentence) {
    std::printf("%-10s%12.4f%18.4f\n", spellings[word], x(token, nope::reciprocal), x(token, nope::position));
    ++token;
  }
}

void show_relative(const Matrix& weights) {
  std::printf(
      "\nRelative position. The next head has the query (1, -t, word) and the key (i, 1, word), so its score is\n"
      "content - (t - i), where content is %g for the same word and else 0. Here is the last token's attention.\n"
      "The log of its own weight over a key's, less their difference in content, gives back the distance.\n\n",
      nope::same_word_score);
  std::printf("%-10s%12s%10s%12s\n", "key", "weight", "content", "distance");
  const Index last = weights.rows() - 1;
  for (Index key = 0; const nope::Word word : sentence) {
    const double weight = weights(last, key++), content = word == sentence.back() ? nope::same_word_score : 0;
    const double distance = std::log(weights(last, last) / weight) - (nope::same_word_score - content);
    std::printf("%-10s%12.6f%10g%12.4f\n", spellings[word], weight, content, distance);
  }
}

}  // namespace

int main() {
  check_output_at_exit();
  Matrix x = nope::first_layer(sentence, std::ssize(sentence));
  show_absolute(x);
  show_relative(nope::attend(nope::relative_head(), x));
  std::printf(
      "\nThat is ALiBi with a slope of 1, made from the causal mask alone. It shows what a NoPE decoder can express,\n"
      "not what training finds.\n");
}
