// diagnose_rope must name the faults that were planted, with their values, and no others.
#include <gtest/gtest.h>

#include <cstdint>
#include <functional>
#include <limits>
#include <posenc/analysis/diagnose_rope.hpp>
#include <random>
#include <string>
#include <vector>

#include "analysis/diagnosed_models.hpp"
#include "support/expect_error.hpp"

namespace posenc::test {
namespace diagnose {

using AnyKernel = std::function<void(float*, Index)>;

struct Fault {
  std::string name;
  void (*plant)(Planted&);
  Words values = {};
};

void drop_or_add_stretch(Planted& k) {
  k.stretch = k.stretch == Stretch::none ? Stretch::linear : Stretch::none;
  k.factor = 2;
}

void change_factor(Planted& k) {
  if (k.stretch == Stretch::none) k.stretch = Stretch::llama3;
  k.factor = 16;
}

const std::vector<Fault> faults = {
    {"layout", [](Planted& k) { k.interleaved = !k.interleaved; }, {"interleaved", "half_split"}},
    {"rotary_dim", [](Planted& k) { k.width = k.width == 64 ? 32 : 64; }, {"32 channels", "64 channels"}},
    {"theta", [](Planted& k) { k.theta = 70000; }, {"has 70000,"}},
    {"scaling", drop_or_add_stretch, {"none", "with factor"}},
    {"scaling", change_factor},
    {"attention factor", [](Planted& k) { k.gain = 1.25; }, {"by 1.25,"}},
    {"direction", [](Planted& k) { k.sign = -1; }},
    {"offset", [](Planted& k) { k.shift = 1; }, {"for position 1,"}},
    {"precision", [](Planted& k) { k.positions = Format::bfloat; }, {"from position 25"}},
    {"precision", [](Planted& k) { k.table = k.angles = Format::single; }},
};

void check_one_and_two_faults(const Model& model) {
  expect_faults(model.with(model.kernel), {}, {"0 to 131071"});
  for (auto first = faults.begin(); first != faults.end(); ++first) {
    for (auto second = first; second != faults.end(); ++second) {
      if (second != first && second->name == first->name) continue;
      // Ntk is another theta, so a kernel with both numbers wrong cannot show which is which.
      if (&model == &ntk && first->name == "theta" && second->plant == change_factor) continue;
      SCOPED_TRACE(first->name + " and " + second->name);
      Planted planted = model.kernel;
      first->plant(planted);
      if (second != first) second->plant(planted);
      Words values = first->values;
      values.insert(values.end(), second->values.begin(), second->values.end());
      const Index length = planted.angles == Format::single ? 1 << 20 : 1 << 15;  // slowed pairs drift late in float
      expect_faults(model.with(planted, {.max_length = length}), {first->name, second->name}, values);
    }
  }
}

TEST(DiagnoseFaultPairs, Plain) { check_one_and_two_faults(plain); }
TEST(DiagnoseFaultPairs, Partial) { check_one_and_two_faults(partial); }
TEST(DiagnoseFaultPairs, Interleaved) { check_one_and_two_faults(interleaved); }
TEST(DiagnoseFaultPairs, Yarn) { check_one_and_two_faults(yarn); }
TEST(DiagnoseFaultPairs, Llama3) { check_one_and_two_faults(llama3); }
TEST(DiagnoseFaultPairs, PositionInterpolation) { check_one_and_two_faults(linear); }
TEST(DiagnoseFaultPairs, Ntk) { check_one_and_two_faults(ntk); }

TEST(Diagnose, TellsThetaFromAScaling) {
  expect_faults(plain.with({.theta = 10001}), {"theta"}, {"has 10001, expected 10000"});
  expect_faults(plain.with({.theta = 12345.678}), {"theta"}, {"has 1234"});
  expect_faults(plain.with(ntk.kernel), {"scaling"}, {"Ntk with factor 4, expected none"});
  expect_faults(plain.with({.stretch = Stretch::yarn, .factor = 4}), {"scaling"}, {"pair 31"});
  expect_faults(partial.with({.width = 32, .theta = 100}), {"theta"}, {"has 100,", "whole head"});
  expect_faults(linear.with({.stretch = Stretch::linear, .factor = 0.25}), {"scaling"}, {"factor 0.25"});
  Planted planted = llama3.kernel;
  planted.factor = 32;
  expect_faults(llama3.with(planted), {"scaling"}, {"Llama3 with factor 32, expected Llama3 with factor 8"});
  planted = llama3.kernel;
  planted.original_length = 8190;
  expect_faults(llama3.with(planted), {"scaling"});
  planted.theta = 501000;
  expect_faults(llama3.with(planted), {"theta", "scaling"}, {"has 501000,"});
}

TEST(Diagnose, FindsOffsetsOfAnySize) {
  for (const int shift : {-1, 2, -700, 4096, 100'000, -1'000'003}) {
    const Words value = {"for position " + std::to_string(shift) + ","};
    expect_faults(plain.with({.shift = 1.0 * shift}), {"offset"}, value);
    expect_faults(plain.with({.shift = 1.0 * shift, .angles = Format::single}), {"offset", "precision"}, value);
  }
  expect_faults(plain.with({.shift = -1234, .positions = Format::bfloat}), {"offset", "precision"});
  expect_faults(plain.with({.shift = 0.5}), {"offset"}, {"for position 0.5,"});
}

TEST(Diagnose, SaysFromWhereAnglesDrift) {
  // 257 and 2049 are the first whole numbers that bfloat16 and half lack, and half overflows from 65520.
  expect_faults(plain.with({.positions = Format::bfloat}), {"precision"}, {"from position 257,"});
  expect_faults(plain.with({.positions = Format::half}), {"precision", "range"}, {"from position 2049,", "65520"});
  expect_faults(plain.with({.angles = Format::single}), {"precision"});
  expect_faults(plain.with({.angles = Format::single}, {.max_length = 4096}), {});
}

TEST(Diagnose, SeesThroughSixteenBitAngles) {
  for (const Model* model : {&plain, &yarn, &llama3}) {
    for (const Format format : {Format::half, Format::bfloat}) {
      for (const int rounded : {1, 2, 3}) {
        Planted planted = model->kernel;
        if (rounded != 1) planted.table = format;
        if (rounded != 2) planted.positions = planted.angles = format;
        const auto expect = [&](const Fault& fault) {
          Planted both = planted;
          fault.plant(both);
          expect_faults(model->with(both, {.max_length = 32768}), {"precision", fault.name}, fault.values);
        };
        expect({"precision", [](Planted&) {}});
        for (const std::size_t fault : {2U, 3U, 6U, 7U}) expect(faults[fault]);
      }
    }
  }
}

TEST(Diagnose, AllowsRoundedOutputsWithinTheTolerance) {
  for (const Model* model : {&plain, &yarn}) {
    Planted planted = model->kernel;
    planted.storage = Format::half;
    expect_faults(model->with(planted, {.tolerance = 2e-3}), {});
    planted.storage = Format::bfloat;
    expect_faults(model->with(planted, {.tolerance = 2e-2}), {});
    expect_faults(model->with(planted), {"precision"}, {"outputs are rounded"});
    planted.theta = 20000;
    planted.shift = 3;
    expect_faults(model->with(planted, {.tolerance = 2e-2}), {"theta", "offset"}, {"has 20000,", "for position 3,"});
  }
}

TEST(Diagnose, FindsTheTurnedChannels) {
  expect_faults(partial.with({.start = 32, .width = 32}), {"rotary_dim"}, {"(32 to 63)", "(0 to 31)"});
  Planted own_table{.width = 32};
  for (int pair = 0; pair < 16; ++pair) own_table.list.push_back(plain.kernel.frequency(pair));
  expect_faults(plain.with(own_table), {"rotary_dim"});
  Planted halves_apart;
  for (int pair = 0; pair < 32; ++pair) halves_apart.list.push_back(pair < 16 ? partial.kernel.frequency(pair) : 0);
  expect_faults(partial.with(halves_apart), {"layout"}, {"0 with 32", "0 with 16"});
  const auto two_blocks = [block = PlantedKernel({.width = 32})](float* head, Index position) {
    block(head, position);
    block(head + 32, position);
  };
  expect_faults(diagnose_rope(Rope<float>(plain.rope), two_blocks), {"layout"}, {"0 with 16"});
}

TEST(Diagnose, TakesUnusualExpectations) {
  const Model narrow{{.head_dim = 2}, {.head_dim = 2, .width = 2, .interleaved = true}};
  expect_faults(narrow.with(narrow.kernel), {});
  expect_faults(narrow.with({.width = 2, .sign = -1, .shift = 5}), {"direction", "offset"}, {"for position 5,"});
  expect_faults(narrow.with({.width = 2, .stretch = Stretch::linear, .factor = 3}), {"scaling"}, {"factor 3"});

  const std::vector<double> list = {0, -0.5, 4, 1e-9};
  const Model listed{{.head_dim = 8, .scaling = Frequencies{list}}, {.width = 8, .list = list}};
  expect_faults(listed.with(listed.kernel), {});
  expect_faults(listed.with({.width = 8, .sign = -1, .list = list}), {"direction"});
  expect_faults(listed.with({.width = 8, .list = {0, 0.5, 4, 1e-9}}), {"direction"}, {"some pairs", "pair 1"});
  expect_faults(listed.with({.width = 8, .interleaved = true, .list = list}), {"layout"});
  expect_faults(listed.with({.width = 8, .list = {0.1, -0.5, 4, 1e-9}}), {"scaling"}, {"0.1 radians"});

  const Rope<double> axes({.head_dim = 8, .pair_axes = {0, 1, 2, 2}});
  expect_faults(diagnose_rope(axes, PlantedKernel({.width = 8})), {}, {"pair_axes"});
}

TEST(Diagnose, StaysWithinTheLength) {
  Index least = 0, most = 0;
  const auto watched = [&, kernel = PlantedKernel({})](float* head, Index position) {
    least = std::min(least, position);
    most = std::max(most, position);
    kernel(head, position);
  };
  for (const Index length : {2, 3, 65, 100}) {
    expect_faults(diagnose_rope(Rope<float>(plain.rope), watched, {.max_length = length}), {});
    EXPECT_EQ(most, length - 1);
    expect_faults(plain.with({.theta = 5e5, .shift = 1}, {.max_length = length}), {"theta", "offset"});
  }
  const Rope<float> dynamic({.head_dim = 64, .scaling = DynamicNtk{.factor = 2, .original_length = 2048}});
  expect_faults(diagnose_rope(dynamic, watched), {});
  EXPECT_EQ(most, 2047);
  expect_faults(diagnose_rope(dynamic.at_length(4096), watched), {"scaling"}, {"none, expected DynamicNtk"});
  EXPECT_EQ(least, 0);
}

TEST(Diagnose, SaysThatLongerContextsAreUnchecked) {
  const LongRope long_rope{32, 2048, std::vector(32, 1.0), std::vector(32, 4.0), 1.0};
  for (const RopeScaling& scaling : {RopeScaling(DynamicNtk{2, 2048}), RopeScaling(long_rope)}) {
    const Rope<float> rope({.head_dim = 64, .scaling = scaling});
    expect_faults(diagnose_rope(rope, PlantedKernel({})), {}, {"longer than 2048", "unchecked", "at_length(n)"});
    expect_faults(diagnose_rope(rope.at_length(4096), PlantedKernel({})), {"scaling"});
  }
  EXPECT_EQ(plain.with({}).explanation.find("unchecked"), std::string::npos);
}

TEST(Diagnose, ExplainsSlipsInTheExponent) {
  for (const Model* model : {&plain, &linear, &llama3}) {
    Planted planted = model->kernel;
    planted.theta = 1;
    expect_faults(model->with(planted), {"theta"}, {"has 1,", "always 0"});
    planted.theta = 1 / model->kernel.theta;
    expect_faults(model->with(planted), {"theta"}, {"wrong sign"});
    planted.table = planted.angles = Format::single;
    expect_faults(model->with(planted), {"theta", "precision"}, {"wrong sign"});
  }
  Planted ramp_alone = yarn.kernel;
  for (int pair = 0; pair < 32; ++pair) {
    ramp_alone.list.push_back(yarn.kernel.frequency(pair) * std::pow(yarn.kernel.theta, pair / 32.0));
  }
  expect_faults(yarn.with(ramp_alone), {"theta"}, {"has 1,"});
  expect_faults(linear.with({.theta = 1}), {"theta", "scaling"}, {"has 1,", "has none,"});
  expect_faults(plain.with({.theta = 1e-4, .sign = -1}), {"theta", "direction"}, {"has 0.0001,"});
}

TEST(Diagnose, FindsTheEndOfATable) {
  for (const Model* model : {&plain, &llama3}) {
    const Rope<float> rope(model->rope);
    const PlantedKernel right(model->kernel);
    for (const Index rows : {8, 32, 64, 65, 128, 2048, 3000, 32768}) {
      const Words value = {"from position " + std::to_string(rows) + ","};
      expect_faults(diagnose_rope(rope, [&](float* x, Index at) { right(x, at % rows); }), {"range"}, value);
      expect_faults(diagnose_rope(rope, [&](float* x, Index at) { right(x, std::min(at, rows - 1)); }), {"range"},
                    value);
    }
  }
}

TEST(Diagnose, TellsTheEndOfATableFromDrift) {
  for (const double theta : {1e4, 100.0}) {  // at 100, even the slowest pair is lost in 16 bits
    const Rope<float> rope({.head_dim = 128, .theta = theta});
    const PlantedKernel in_float({.width = 128, .theta = theta, .table = Format::single, .angles = Format::single});
    const std::string alone = diagnose_rope(rope, in_float).explanation;
    const std::string drift = alone.substr(0, alone.find(';'));
    for (const Index rows : {24000, 32768, 100'000}) {
      const Words values = {drift, "course from position " + std::to_string(rows) + ","};
      const auto expect = [&](const AnyKernel& kernel) {
        expect_faults(diagnose_rope(rope, kernel), {"precision", "range"}, values);
      };
      expect([&](float* x, Index at) { in_float(x, at % rows); });
      expect([&](float* x, Index at) { in_float(x, std::min(at, rows - 1)); });
      if (rows == 32768) expect([&](float* x, Index at) { in_float(x, static_cast<std::int16_t>(at)); });
    }
  }
  const Rope<float> rope(plain.rope);
  const PlantedKernel right({}), in_half({.positions = Format::half});
  expect_faults(diagnose_rope(rope, [&](float* x, Index at) { in_half(x, at % 4096); }), {"precision", "range"},
                {"drift from position 2049,", "course from position 4096,"});
  const auto slows_gently = [&](float* x, Index at) {
    if (at <= 1000) return right(x, at);
    PlantedKernel({.shift = -0.05 * static_cast<double>(at - 1000)})(x, at);
  };
  expect_faults(diagnose_rope(rope, slows_gently), {"range"}, {"from position 1001,"});
}

TEST(Diagnose, ExplainsKernelsThatAreNoRotation) {
  const PlantedKernel right({.width = 8});
  const auto expect = [](const char* fault, const char* value, const AnyKernel& kernel) {
    expect_faults(diagnose_rope(Rope<float>({.head_dim = 8}), kernel), {fault}, {value});
  };
  const auto then = [&](void (*change)(float*)) -> AnyKernel {
    return [&right, change](float* head, Index position) {
      right(head, position);
      change(head);
    };
  };
  expect("no rotation", "turns no channel", [](float*, Index) {});
  expect("no rotation", "becomes zero", then([](float* x) { std::fill_n(x, 8, 0.0F); }));
  expect("no rotation", "5 is not finite", then([](float* x) { x[5] = std::numeric_limits<float>::quiet_NaN(); }));
  expect("no rotation", "adds 0.5 to channel 2", then([](float* x) { x[2] += 0.5F; }));
  expect("no rotation", "not linear", then([](float* x) { x[1] = std::clamp(x[1], -1.0F, 1.0F); }));
  expect("no rotation", "reflected", then([](float* x) { x[4] = -x[4]; }));
  expect("no rotation", "sends channel", then([](float* x) { std::rotate(x, x + 1, x + 8); }));
  expect("phase", "3.14159", then([](float* x) { std::transform(x, x + 8, x, std::negate()); }));
  expect("memory", "head[8]", then([](float* x) { x[8] = 0; }));
  expect("memory", "head[-1]", then([](float* x) { x[-1] = 0; }));
  expect("memory", "head[8]", PlantedKernel({.width = 16}));

  std::minstd_rand random;
  expect("state", "later", [&](float* x, Index) { x[0] = static_cast<float>(random() % 1000); });
  Index calls = 0, longest = 0;
  expect("state", "later", [&](float* x, Index) { right(x, calls++); });
  expect("state", "later", [&](float* x, Index position) {
    longest = std::max(longest, position);
    PlantedKernel({.width = 8, .theta = longest < 4096 ? 1e4 : 3e4})(x, position);
  });
}

TEST(Diagnose, RefusesBadOptions) {
  POSENC_EXPECT_ERROR(plain.with({}, {.max_length = 1}), "diagnose_rope", "max_length", "got 1");
  POSENC_EXPECT_ERROR(plain.with({}, {.tolerance = 0}), "diagnose_rope", "tolerance", "got 0");
  POSENC_EXPECT_ERROR(plain.with({}, {.tolerance = std::numeric_limits<double>::quiet_NaN()}), "tolerance", "nan");
  POSENC_EXPECT_ERROR(diagnose_rope(Rope<float>({.head_dim = 8192}), PlantedKernel({})), "head_dim", "got 8192");
}

}  // namespace diagnose
}  // namespace posenc::test
