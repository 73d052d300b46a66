// Faults in how fast the pairs turn and which way: theta, the scaling and the direction.
#pragma once

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "recipe_search.hpp"
#include "report.hpp"

namespace posenc::detail::diagnosis {

inline void explain_theta(double theta, const Expectation& expected, Report& report) {
  const double share = static_cast<double>(2 * expected.frequencies.size()) / static_cast<double>(expected.head_dim());
  const auto is = [&](double value) { return std::abs(theta / value - 1) < 1e-3; };
  const char* cause = "";
  if (is(1)) {
    cause = ", as if its exponent were always 0, which a division of integers gives";
  } else if (is(1 / expected.options.theta)) {
    cause = ", as if its exponent had the wrong sign";
  } else if (share < 1 && is(std::pow(expected.options.theta, share))) {
    cause = ", as if its exponent were divided by the width of the whole head";
  }
  report.add("theta",
             filled_in("the kernel has {}, expected {}{}", number(theta, 9), number(expected.options.theta, 9), cause));
}

/// Names the pairs that differ from `wanted`, and gives both values for the slowest of those that differ most.
inline std::string misfits_text(const Spectrum& spectrum, const Numbers& wanted) {
  const std::vector<std::size_t> misfits = spectrum.misfits(wanted);
  if (misfits.empty()) return {};
  const auto gap = [&](std::size_t pair) {
    const double found = spectrum.size(pair), size = std::abs(wanted[pair]);
    return (std::abs(found - size) - spectrum.slack(pair)) / (found + size);
  };
  std::size_t worst = misfits[0];
  for (const std::size_t pair : misfits) worst = gap(pair) > 0.99 * gap(worst) ? pair : worst;
  return filled_in("; of pairs {} to {}, which differ, pair {} turns by {} radians a position, expected {}",
                   misfits.front(), misfits.back(), worst, number(spectrum.size(worst)),
                   number(std::abs(wanted[worst])));
}

inline void explain_scaling(const std::string& found, double theta, const Recipes& recipes, const Spectrum& spectrum,
                            Report& report) {
  report.add("scaling", filled_in("the kernel has {}, expected {}{}", found, recipes.scaling_name(recipes.expected()),
                                  misfits_text(spectrum, recipes.frequencies({theta}))));
}

/// For frequencies that no recipe gives. The fastest pairs may still tell theta.
inline void explain_unknown_recipe(const Recipes& recipes, const Spectrum& spectrum, const Expectation& expected,
                                   Report& report) {
  double theta = expected.options.theta;
  const std::optional<Interval> leading = spectrum.leading_log_theta();
  if (!recipes.has_list() && leading && !leading->holds(std::log(theta)) && thetas.holds(roundest_theta(*leading))) {
    theta = roundest_theta(*leading);
    explain_theta(theta, expected, report);
  }
  explain_scaling("other frequencies", theta, recipes, spectrum, report);
}

/// Frequencies that are right for a kernel that turns `spectrum.pairs()` pairs, if the kernel has them. At another
/// width than the expected one, it may work them out for its own width or take them from the expected table.
inline std::optional<Numbers> faultless_frequencies(const Recipes& recipes, const Spectrum& spectrum,
                                                    const Expectation& expected, double unseen) {
  const auto fit = [&](const Numbers& frequencies) { return spectrum.misfits(frequencies, unseen).empty(); };
  if (const Numbers own = recipes.frequencies(recipes.expected()); fit(own)) return own;
  if (spectrum.pairs() == expected.frequencies.size()) return {};
  const Numbers plain = recipes.frequencies({expected.options.theta, Recipe::Kind::none});
  if (!recipes.has_theta() && fit(plain)) return plain;
  if (expected.frequencies.size() < 2 || !fit(expected.frequencies)) return {};
  Numbers table = expected.frequencies;
  while (table.size() < spectrum.pairs()) table.push_back(spectrum.size(table.size()));
  table.resize(spectrum.pairs());
  return table;
}

/// Returns the frequencies that the kernel means to have, whatever their signs. What is left over is rounding.
inline Numbers explain_frequencies(const std::vector<Motion>& motions, const Expectation& expected, Report& report) {
  const Spectrum spectrum(motions);
  const Recipes recipes(expected, motions.size());
  const double unseen = expected.tolerance / static_cast<double>(expected.last);
  if (const auto right = faultless_frequencies(recipes, spectrum, expected, unseen)) return *right;

  const std::optional<Recipe> recipe = RecipeSearch(recipes, spectrum).best();
  Numbers meant = recipe ? recipes.frequencies(*recipe) : Numbers(motions.size());
  for (std::size_t pair = 0; pair < meant.size(); ++pair) {  // a recipe's numbers are rounded, so it only bounds them
    const double size = spectrum.size(pair), stated = std::abs(meant[pair]);
    meant[pair] = recipe ? std::clamp(size, stated * (1 - float_slack), stated * (1 + float_slack)) : size;
  }
  if (!recipe) explain_unknown_recipe(recipes, spectrum, expected, report);
  if (recipe && recipe->theta != expected.options.theta) explain_theta(recipe->theta, expected, report);
  if (recipe && (recipe->kind != Recipe::Kind::expected || recipe->factor != 0)) {
    explain_scaling(recipes.scaling_name(*recipe), recipe->theta, recipes, spectrum, report);
  }
  return meant;
}

/// Returns the sign of each pair's frequency. A pair that is too slow or too noisy to tell follows the others.
inline Numbers explain_direction(const std::vector<Motion>& motions, const Expectation& expected, Report& report) {
  const auto wanted = [&](std::size_t pair) {
    return expected.frequencies[min_of(pair, expected.frequencies.size() - 1)];
  };
  std::vector<std::size_t> reversed;
  std::size_t compared = 0;
  for (std::size_t pair = 0; pair < motions.size(); ++pair) {
    const double reach = std::abs(motions[pair].frequency) * static_cast<double>(expected.last);
    if (!motions[pair].surely_turns() || wanted(pair) == 0 || reach <= expected.tolerance / 2) continue;
    ++compared;
    if (motions[pair].frequency * wanted(pair) < 0) reversed.push_back(pair);
  }
  const bool all = !reversed.empty() && reversed.size() == compared;
  if (!reversed.empty()) {
    const std::size_t pair = reversed[0];
    report.add(
        "direction",
        filled_in("the kernel turns {} the other way: pair {} by {} radians a position, expected {}",
                  all ? "the pairs" : "some pairs", pair, number(motions[pair].frequency), number(wanted(pair))));
  }
  Numbers signs;
  for (std::size_t pair = 0; pair < motions.size(); ++pair) {
    const bool backwards = motions[pair].surely_turns() ? motions[pair].frequency < 0 : (wanted(pair) < 0) != all;
    signs.push_back(backwards ? -1 : 1);
  }
  return signs;
}

}  // namespace posenc::detail::diagnosis
