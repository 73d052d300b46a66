// Succeeds if the build gives C++20 and finds posenc, Eigen and nlohmann/json. It is quick to compile.
#include <posenc/core/view.hpp>

#include <cstdlib>
#include <nlohmann/json_fwd.hpp>

int main() {
  const float cells[] = {1, 2};
  return posenc::View<const float, 1>(cells, {2})(1) == 2 ? EXIT_SUCCESS : EXIT_FAILURE;
}
