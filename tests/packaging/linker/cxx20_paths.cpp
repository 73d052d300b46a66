// Succeeds if posenc::compiled gives C++20, Eigen, its definition and the library. It is quick to compile.
#include <posenc/posenc.h>
#include <posenc/core/index.hpp>

#include <cstdlib>

int main() {
#if defined(POSENC_SEPARATE_COMPILATION) && __has_include(<Eigen/Core>)
  return posenc_cache_clear(nullptr) == posenc_invalid_argument ? EXIT_SUCCESS : EXIT_FAILURE;
#else
  return EXIT_FAILURE;
#endif
}
