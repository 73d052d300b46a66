// A short seeded run of what tests/fuzz/run does at length.
#include <gtest/gtest.h>

#include <array>
#include <random>

#include "draft.hpp"
#include "recorded.hpp"
#include "use_file.hpp"

namespace posenc::test {
namespace {

/// Most bytes are those of names, so most changes aim at the value after a type's code.
void damage(std::string& bytes, std::mt19937& random) {
  constexpr std::array<std::uint32_t, 10> edges = {0, 1, 2, 3, 7, 4096, 0x7f800000, 0x7fc00000, 0x7f7fffff, 0xffffffff};
  std::size_t at = random() % bytes.size();
  const auto kind = random() % 8;
  if (kind == 0) return bytes.resize(at + 1);
  if (kind == 1) {
    bytes[at] = static_cast<char>(random());
    return;
  }
  if (kind > 2) at = std::min(bytes.find(little_endian(kind % 2 == 0 ? 4 : 6, 4), at), bytes.size()) + 4;
  if (at < bytes.size()) bytes.replace(at, 4, little_endian(edges[random() % edges.size()], 4));
}

TEST(GgufMutation, ADamagedFileIsRefusedOrWorks) {
  std::mt19937 random(16);
  int read = 0, refused = 0;
  for (const SeenModel& model : seen_models()) {
    const std::string intact = bytes_in(gguf_model(model.name));
    for (int round = 0; round < 16; ++round) {
      std::string bytes = intact;
      for (int change = 0; change <= round % 2; ++change) damage(bytes, random);
      ASSERT_NO_THROW(++(use_gguf(bytes, random()) ? read : refused)) << model.name << ", round " << round;
    }
  }
  EXPECT_GT(read, 500);
  EXPECT_GT(refused, 500);
}

}  // namespace
}  // namespace posenc::test
