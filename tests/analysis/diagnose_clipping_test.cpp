// diagnose_rope must find a kernel that is right for small values and saturates on large ones.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <string>
#include <vector>

#include "analysis/diagnosed_models.hpp"

namespace posenc::test::diagnose {

using Change = std::function<float(float)>;

Change clip_at(float limit) {
  return [limit](float x) { return std::clamp(x, -limit, limit); };
}

Change stored_as(Format format) {
  return [format](float x) { return static_cast<float>(round_to(format, x)); };
}

const Change unchanged = [](float x) { return x; };

/// The diagnosis of a kernel that changes each value on its way in and on its way out.
Diagnosis between_changes(const Model& model, const Change& in, const Change& out, double tolerance = 1e-3) {
  const auto kernel = [&, right = PlantedKernel(model.kernel)](float* head, Index position) {
    std::transform(head, head + 64, head, in);
    right(head, position);
    std::transform(head, head + 64, head, out);
  };
  return diagnose_rope(Rope<float>(model.rope), kernel, {.max_length = 1024, .tolerance = tolerance});
}

TEST(Diagnose, FindsClippingAtAnyLevel) {
  for (const Model* model : {&plain, &yarn, &partial}) {
    for (const int limit : {3, 5, 8, 127, 448, 10'000, 32'767}) {
      SCOPED_TRACE(limit);
      const Change clip = clip_at(static_cast<float>(limit));
      expect_faults(between_changes(*model, unchanged, clip), {"range"}, {std::to_string(limit) + ", expected"});
      expect_faults(between_changes(*model, clip, unchanged), {"range"});
    }
  }
}

TEST(Diagnose, FindsOtherWaysToSaturate) {
  const auto fixed_point = [](float x) { return std::round(x * 4096); };
  for (const Change& change : std::vector<Change>{
           [](float x) { return std::min(x, 100.0F); },
           [](float x) { return std::max(x, -100.0F); },
           [](float x) { return 1000 * std::tanh(x / 1000); },
           [](float x) { return std::abs(x) > 240 ? std::numeric_limits<float>::infinity() : x; },
           [&](float x) { return std::clamp(fixed_point(x), -32768.0F, 32767.0F) / 4096; },
           [&](float x) { return std::remainder(fixed_point(x), 65536.0F) / 4096; },
       }) {
    expect_faults(between_changes(plain, unchanged, change), {"range"});
  }
  const auto one_channel = [right = PlantedKernel({})](float* head, Index position) {
    right(head, position);
    head[37] = clip_at(50)(head[37]);
  };
  expect_faults(diagnose_rope(Rope<float>(plain.rope), one_channel), {"range"}, {"channel 37"});
}

TEST(Diagnose, ClippingHidesNoOtherFault) {
  const Model wrong{plain.rope, {.interleaved = true, .theta = 70000}};
  expect_faults(between_changes(wrong, unchanged, clip_at(4)), {"range", "layout", "theta"}, {"has 70000,"});
}

TEST(Diagnose, TheLimitsOfSixteenBitFloatsAreNoFault) {
  const Model stretched{{.head_dim = 64, .scaling = Yarn{.factor = 4, .original_length = 8192, .attention_factor = 3}},
                        {.stretch = Stretch::yarn, .factor = 4, .gain = 3}};
  const Change half = stored_as(Format::half), bfloat = stored_as(Format::bfloat);
  for (const Model* model : {&plain, &yarn, &partial, &stretched}) {
    expect_faults(between_changes(*model, half, half, 2e-3), {});
    expect_faults(between_changes(*model, half, clip_at(65504), 2e-3), {});
    expect_faults(between_changes(*model, bfloat, bfloat, 2e-2), {});
  }
}

}  // namespace posenc::test::diagnose
