// Recipe: a theta and a scaling that a kernel may have used in place of the expected ones.
#pragma once

#include <cmath>
#include <string>

#include "../../encodings/rope_scaling.hpp"
#include "probe.hpp"

namespace posenc::detail::diagnosis {

struct Recipe {
  enum class Kind { expected, none, interpolation, ntk };

  double theta = 0;
  Kind kind = Kind::expected;
  double factor = 0;  // 0 keeps that of the expected scaling
};

/// The expected scaling, fitted to the number of pairs that the kernel turns.
class Recipes {
 public:
  Recipes(const Expectation& expected, std::size_t pairs) : expected_(expected), pairs_(pairs) {
    const RopeScaling& scaling = expected.options.scaling;
    adopt(scaling.get_if<PositionInterpolation>(), "PositionInterpolation");
    adopt(scaling.get_if<Ntk>(), "Ntk");
    adopt(scaling.get_if<DynamicNtk>(), "DynamicNtk");
    adopt(scaling.get_if<Yarn>(), "Yarn");
    adopt(scaling.get_if<Llama3>(), "Llama3");
    if (const auto* given = scaling.get_if<LongRope>()) {
      LongRope resized = *given;
      resized.short_factors.resize(pairs, given->short_factors.back());
      resized.long_factors.resize(pairs, given->long_factors.back());
      scaling_ = resized;
      name_ = "LongRope";
    }
    if (const auto* given = scaling.get_if<Frequencies>()) {
      Frequencies resized = *given;
      resized.values.resize(pairs, given->values.back());
      scaling_ = resized;
      name_ = "a list of frequencies";
    }
  }

  Recipe expected() const { return {expected_.options.theta}; }

  /// Whether the expected frequencies follow from a factor, and not from a list or from theta alone.
  bool has_factor() const { return with_factor_ != nullptr; }
  bool has_theta() const { return scaling_.get_if<Frequencies>() == nullptr; }
  bool has_list() const { return !has_theta() || scaling_.get_if<LongRope>() != nullptr; }

  Numbers frequencies(const Recipe& recipe) const {
    RopeScaling scaling;
    if (recipe.kind == Recipe::Kind::ntk) scaling = Ntk{recipe.factor};
    if (recipe.kind == Recipe::Kind::expected) {
      scaling = recipe.factor == 0 ? scaling_ : with_factor_(scaling_, recipe.factor);
    }
    // Yarn places its ramp by the logarithm of theta. A theta near or under 1 is a slip in the exponent, which leaves
    // the ramp where it was.
    const bool ramp_stays = recipe.theta < 1.001 && scaling.get_if<Yarn>() != nullptr;
    const double theta = ramp_stays ? expected_.options.theta : recipe.theta;
    const Unscaled plain{Check("diagnose_rope"), theta, static_cast<Index>(pairs_), expected_.context};
    Numbers values = scaled_frequencies_of(plain, scaling).frequencies;
    for (std::size_t pair = 0; ramp_stays && pair < pairs_; ++pair) {
      values[pair] *= std::pow(theta / recipe.theta, static_cast<double>(pair) / static_cast<double>(pairs_));
    }
    if (recipe.kind != Recipe::Kind::interpolation) return values;
    for (double& value : values) value /= recipe.factor;  // by hand, as a kernel's factor may be under 1
    return values;
  }

  std::string scaling_name(const Recipe& recipe) const {
    if (recipe.kind == Recipe::Kind::none) return "none";
    if (recipe.kind == Recipe::Kind::expected && !has_factor()) return name_;
    const char* const other = recipe.kind == Recipe::Kind::ntk ? "Ntk" : "PositionInterpolation";
    return filled_in("{} with factor {}", recipe.kind == Recipe::Kind::expected ? name_ : other,
                     number(recipe.factor == 0 ? factor_ : recipe.factor, 9));
  }

 private:
  template <class Scaling>
  void adopt(const Scaling* given, const char* name) {
    if (given == nullptr) return;
    scaling_ = *given;
    name_ = name;
    factor_ = given->factor;
    with_factor_ = [](const RopeScaling& scaling, double factor) {
      Scaling changed = *scaling.get_if<Scaling>();
      changed.factor = factor;
      return RopeScaling(changed);
    };
  }

  const Expectation& expected_;
  std::size_t pairs_;
  RopeScaling scaling_;
  const char* name_ = "none";
  double factor_ = 0;
  RopeScaling (*with_factor_)(const RopeScaling&, double) = nullptr;
};

}  // namespace posenc::detail::diagnosis
