// An encoding of your own that knows its limits. xPos gives the same scores all through its context, and none beyond.
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <limits>

#include "../support/output.h"
#include "xpos.hpp"

namespace {

using Xpos = example::Xpos<float>;

constexpr posenc::Index head_dim = 64;

/// Of a query and a key of length 1 that are equal until they are encoded.
float score(const Xpos& xpos, posenc::Index query, posenc::Index key) {
  Eigen::VectorXf q = Eigen::VectorXf::Ones(head_dim).normalized(), k = q;
  const auto view = [](Eigen::VectorXf& x) { return posenc::View<float, 4>(x.data(), {1, 1, 1, head_dim}); };
  posenc::encode_queries(xpos, view(q), posenc::Positions::from(query));
  posenc::encode_keys(xpos, view(k), posenc::Positions::from(key));
  return q.dot(k);
}

bool is_refused(const auto& call) {
  try {
    call();
    return false;
  } catch (const posenc::Error& error) {
    std::printf("  %s\n", error.what());
    return true;
  }
}

}  // namespace

int main() {
  check_output_at_exit();
  const Xpos xpos({.head_dim = head_dim, .max_length = 56'000});
  constexpr float tolerance = head_dim * std::numeric_limits<float>::epsilon();

  std::printf("Scores in float. Without centring, a key at 50,000 would be multiplied by 1e53, and overflow.\n\n");
  std::printf("%8s%14s%14s%14s\n", "distance", "key at 0", "at 25,000", "at 50,000");
  bool passed = true;
  for (const posenc::Index distance : {0, 8, 64, 512, 4096}) {
    std::printf("%8td", distance);
    for (const posenc::Index key : {0, 25'000, 50'000}) {
      const float here = score(xpos, key + distance, key);
      std::printf("%14.5f", here);
      passed &= std::abs(here - score(xpos, distance, 0)) <= tolerance;
    }
    std::printf("\n");
  }

  std::printf("\nWhat could overflow is refused:\n");
  passed &= is_refused([&] { score(xpos, 56'000, 0); });
  passed &= is_refused([] { Xpos({.head_dim = head_dim, .max_length = 100'000}); });
  return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
