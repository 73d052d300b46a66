// Succeeds if posenc::compiled gives the kernels: attention to a single key returns its value.
#include <posenc/posenc.hpp>

#include <array>
#include <cstdlib>

int main() {
  std::array<float, 2> token = {1, 2}, out = {};
  const posenc::View<float, 4> x(token.data(), {1, 1, 1, 2});
  posenc::attention(posenc::Rope<float>({.head_dim = 2}), x, x, x, posenc::View<float, 4>(out.data(), {1, 1, 1, 2}));
  return out == token ? EXIT_SUCCESS : EXIT_FAILURE;
}
