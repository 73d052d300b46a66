// Finds the theta and the scaling behind a kernel's frequencies.
//
// Several recipes may give the same frequencies: Ntk is only another theta. People write round numbers, so the recipe
// that is shortest to state wins. Each change costs two digits, another kind of scaling three, and a number its own.
#pragma once

#include <cmath>
#include <optional>

#include "recipe.hpp"
#include "spectrum.hpp"

namespace posenc::detail::diagnosis {

inline constexpr int most_digits = 8;

inline double rounded_to(int digits, double value) {
  const double unit = std::pow(10.0, std::floor(std::log10(value)) + 1 - digits);
  return std::round(value / unit) * unit;
}

/// An exponent that is always 0 amounts to a theta of 1, and one with the wrong sign to the inverse of theta.
inline constexpr Interval thetas{1e-15, 1e15}, factors{1, 1e6};

/// The roundest theta whose logarithm lies in the interval.
inline double roundest_theta(const Interval& logarithm) {
  const double middle = std::exp(std::clamp((logarithm.low + logarithm.high) / 2, -100.0, 100.0));
  for (int digits = 1; digits < most_digits; ++digits) {
    if (logarithm.holds(std::log(rounded_to(digits, middle)))) return rounded_to(digits, middle);
  }
  return middle;
}

class RecipeSearch {
 public:
  RecipeSearch(const Recipes& recipes, const Spectrum& spectrum) : recipes_(recipes), spectrum_(spectrum) {
    const double theta = recipes.expected().theta;
    consider({theta, Kind::none}, change);
    vary_scaling(theta, 0);
    if (!recipes.has_theta()) return;
    vary({theta, Kind::expected}, &Recipe::theta, thetas, change);
    vary({theta, Kind::none}, &Recipe::theta, thetas, 2 * change);
    const std::optional<Interval> leading = spectrum.leading_log_theta();
    for (int digits = 1; leading && digits <= most_digits; ++digits) {
      const double middle = std::exp(std::clamp((leading->low + leading->high) / 2, -100.0, 100.0));
      const double other = rounded_to(digits, middle);
      if (thetas.holds(other) && leading->holds(std::log(other))) vary_scaling(other, change + digits);
    }
  }

  const std::optional<Recipe>& best() const { return best_; }

 private:
  using Kind = Recipe::Kind;
  static constexpr int change = 2;

  void consider(const Recipe& recipe, int cost) {
    if (cost >= least_cost_ || !spectrum_.misfits(recipes_.frequencies(recipe)).empty()) return;
    best_ = recipe;
    least_cost_ = cost;
  }

  void vary_scaling(double theta, int cost) {
    if (recipes_.has_factor()) vary({theta, Kind::expected, 2}, &Recipe::factor, factors, cost + change);
    vary({theta, Kind::interpolation, 2}, &Recipe::factor, {1 / factors.high, factors.high}, cost + change + 1);
    vary({theta, Kind::ntk, 2}, &Recipe::factor, factors, cost + change + 1);
  }

  /// Solves for one number of the recipe, and tries it with ever more digits.
  void vary(Recipe recipe, double Recipe::*unknown, Interval range, int cost) {
    if (cost + 1 >= least_cost_) return;
    const double solution = solve(recipe, unknown, range);
    for (int digits = 1; digits <= most_digits; ++digits) {
      recipe.*unknown = rounded_to(digits, solution);
      if (range.holds(recipe.*unknown)) consider(recipe, cost + digits);
    }
  }

  /// By bisection on one pair: no frequency rises with theta or with a factor.
  double solve(Recipe recipe, double Recipe::*unknown, Interval range) const {
    const std::size_t pair = most_telling_pair(recipe, unknown);
    while (range.high > range.low * (1 + 1e-9)) {
      recipe.*unknown = std::sqrt(range.low * range.high);
      (recipes_.frequencies(recipe)[pair] > spectrum_.size(pair) ? range.low : range.high) = recipe.*unknown;
    }
    return range.low;
  }

  std::size_t most_telling_pair(Recipe recipe, double Recipe::*unknown) const {
    const Numbers before = recipes_.frequencies(recipe);
    recipe.*unknown *= 2;
    const Numbers after = recipes_.frequencies(recipe);
    const auto response = [&](std::size_t pair) {
      return before[pair] > 0 ? (1 - after[pair] / before[pair]) * spectrum_.size(pair) / spectrum_.slack(pair) : 0;
    };
    std::size_t best = 0;
    for (std::size_t pair = 1; pair < before.size(); ++pair) {
      if (response(pair) > response(best)) best = pair;
    }
    return best;
  }

  const Recipes& recipes_;
  const Spectrum& spectrum_;
  std::optional<Recipe> best_;
  int least_cost_ = 100;
};

}  // namespace posenc::detail::diagnosis
