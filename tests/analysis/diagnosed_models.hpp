// Models, each with a planted kernel that is right for it, and what a diagnosis must say.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <posenc/analysis/diagnose_rope.hpp>
#include <string>
#include <vector>

#include "analysis/planted_kernel.hpp"

namespace posenc::test::diagnose {

using Words = std::vector<std::string>;

/// The explanation must hold these names of faults and none of the others, and each of `values`.
inline void expect_faults(const Diagnosis& diagnosis, const Words& faults, const Words& values = {}) {
  SCOPED_TRACE(diagnosis.explanation);
  EXPECT_EQ(diagnosis.matches, faults.empty());
  const auto holds = [&](const std::string& text) { return diagnosis.explanation.find(text) != std::string::npos; };
  for (const char* name : {"layout", "rotary_dim", "theta", "scaling", "attention factor", "direction", "offset",
                           "precision", "phase", "range", "no rotation", "state", "memory"}) {
    EXPECT_EQ(holds(name), std::count(faults.begin(), faults.end(), name) > 0) << name;
  }
  for (const std::string& value : values) EXPECT_TRUE(holds(value)) << value;
}

struct Model {
  RopeOptions rope;
  Planted kernel;

  Diagnosis with(const Planted& planted, const DiagnosisOptions& options = {}) const {
    return diagnose_rope(Rope<float>(rope), PlantedKernel(planted), options);
  }
};

inline const Model plain{{.head_dim = 64}, {}};
inline const Model partial{{.head_dim = 64, .rotary_dim = 32}, {.width = 32}};
inline const Model interleaved{{.head_dim = 64, .layout = PairLayout::interleaved}, {.interleaved = true}};
inline const Model yarn{{.head_dim = 64, .theta = 1e6, .scaling = Yarn{.factor = 4, .original_length = 8192}},
                        {.theta = 1e6, .stretch = Stretch::yarn, .factor = 4, .gain = 1.1386294}};
inline const Model llama3{{.head_dim = 64, .theta = 5e5, .scaling = Llama3{.factor = 8, .original_length = 8192}},
                          {.theta = 5e5, .stretch = Stretch::llama3, .factor = 8}};
inline const Model linear{{.head_dim = 64, .scaling = PositionInterpolation{4}},
                          {.stretch = Stretch::linear, .factor = 4}};
inline const Model ntk{{.head_dim = 64, .scaling = Ntk{4}}, {.stretch = Stretch::ntk, .factor = 4}};

}  // namespace posenc::test::diagnose
