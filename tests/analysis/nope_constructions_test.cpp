// The hand-set layers of examples/nope_constructions recover absolute and relative position, whatever the words are.
#include <gtest/gtest.h>

#include <cmath>
#include <cstdint>
#include <vector>

#include "examples/nope_constructions/constructions.hpp"
#include "support/buffer.hpp"

namespace posenc::test {
namespace nope_constructions {

std::vector<nope::Word> random_sentence(Index length, std::uint64_t seed) {
  Random random(seed);
  std::vector<nope::Word> words = {nope::start};
  while (std::ssize(words) < length) words.push_back(static_cast<nope::Word>(random.whole(nope::the, nope::mouse)));
  return words;
}

TEST(NopeConstructions, RecoverAbsolutePosition) {
  constexpr Index length = 150;
  const nope::Matrix x = nope::first_layer(random_sentence(length, 1), length);
  for (Index token = 0; token < length; ++token) {
    const auto t = static_cast<double>(token + 1);
    EXPECT_NEAR(x(token, nope::reciprocal), 1 / t, epsilon<double>);
    EXPECT_NEAR(x(token, nope::position), t, t * t * epsilon<double>);  // t terms that add up to t
  }
}

TEST(NopeConstructions, CountNoFurtherThanTheReluLayerIsWide) {
  const nope::Matrix x = nope::first_layer(random_sentence(8, 2), 4);
  EXPECT_NEAR(x(3, nope::position), 4, 16 * epsilon<double>);
  EXPECT_NEAR(x(7, nope::position), 5.5, 64 * epsilon<double>);  // 1 + 2 (7/8) + 4 (3/8) + 6 (5/24)
}

TEST(NopeConstructions, RecoverRelativePosition) {
  constexpr Index length = 40;
  const std::vector<nope::Word> words = random_sentence(length, 3);
  nope::Matrix x = nope::first_layer(words, length);
  const nope::Matrix weights = nope::attend(nope::relative_head(), x);

  const auto word = [&](Index token) { return words[static_cast<std::size_t>(token)]; };
  for (Index query = 0; query < length; ++query) {
    for (Index key = 0; key <= query; ++key) {
      const double content_lost = word(key) == word(query) ? 0 : nope::same_word_score;
      EXPECT_NEAR(std::log(weights(query, query) / weights(query, key)) - content_lost,
                  static_cast<double>(query - key), 2 * epsilon<float>);  // two weights, each rounded to float
    }
    EXPECT_TRUE(weights.row(query).tail(length - 1 - query).isZero(0));
  }
}

}  // namespace nope_constructions
}  // namespace posenc::test
