// Succeeds if RoPE turns the pair (1, 0) by one radian at position 1.
#include <posenc/posenc.hpp>

#include <array>
#include <cmath>
#include <cstdlib>

static_assert(POSENC_VERSION_MAJOR > 0 || POSENC_VERSION_MINOR >= 2, "posenc.hpp states its version, since 0.2.0");

int main() {
  std::array<float, 2> key = {1, 0};
  const posenc::Rope<float> rope({.head_dim = 2});
  posenc::encode_keys(rope, posenc::View<float, 4>(key.data(), {1, 1, 1, 2}), posenc::Positions::from(1));
  return std::hypot(key[0] - std::cos(1.0F), key[1] - std::sin(1.0F)) < 1e-6F ? EXIT_SUCCESS : EXIT_FAILURE;
}
