// Tells how another engine's RoPE kernel differs from the Rope that a model needs.
//
//   const Diagnosis diagnosis = diagnose_rope(rope, [&](float* head, Index position) { my_rope(head, position); });
//
// The kernel is a black box. Its pairs, frequencies, gains and phases are recovered from its outputs alone.
#pragma once

#include <algorithm>
#include <concepts>
#include <string>
#include <utility>

#include "../detail/diagnosis/examine.hpp"
#include "../encodings/rope.hpp"

namespace posenc {

struct DiagnosisOptions {
  /// The kernel is given only positions from 0 to below this, and below the expected Rope's own max_length.
  Index max_length = 131072;
  /// The error that is allowed: in radians for an angle, and relatively for a value. Use 2e-3 for a kernel that stores
  /// half, and 2e-2 for bfloat16.
  double tolerance = 1e-3;
};

struct Diagnosis {
  bool matches = false;
  /// A line for each fault, which starts with its name: layout, rotary_dim, theta, scaling, attention factor,
  /// direction, offset or precision; or else phase, range, no rotation, state or memory. The first eight appear nowhere
  /// else.
  std::string explanation = {};
};

namespace detail::diagnosis {

inline Diagnosis diagnose(Kernel kernel, const RopeOptions& rope, const Numbers& frequencies, double attention_factor,
                          const Limits& limits, const DiagnosisOptions& options) {
  const Check check("diagnose_rope");
  check.between("max_length", options.max_length, 2, Index{1} << 32);  // beyond it, angles in double drift too
  check(is_finite(options.tolerance) && options.tolerance >= 1e-6 && options.tolerance <= 0.1,
        "tolerance must be between 1e-06 and 0.1, got {}", options.tolerance);
  check.between("head_dim", rope.head_dim, 2, 4096);  // the work grows with its square
  check(limits.max_length != 1, "the expected Rope must reach at least 2 positions, got 1; see at_length");

  const Index last = min_of(options.max_length, limits.max_length == 0 ? max_position : limits.max_length) - 1;
  std::string faults =
      examine(std::move(kernel), {rope, frequencies, attention_factor, limits.max_length, last, options.tolerance});
  if (!faults.empty()) return {false, std::move(faults)};
  std::string text =
      filled_in("the kernel matches within {} at the positions probed, from 0 to {}", number(options.tolerance), last);
  if (limits.axes > 1) text += "; one position served every axis, so pair_axes is unchecked";
  if (limits.extensible) {
    text += filled_in("; contexts longer than {} are unchecked: pass the Rope's at_length(n) to check one of n tokens",
                      limits.max_length);
  }
  return {true, std::move(text)};
}

}  // namespace detail::diagnosis

/// `kernel` turns one head of head_dim floats in place. It is called some thousands of times, on this thread, with
/// positions in any order. What it throws passes through.
template <class Scalar, std::invocable<float*, Index> Kernel>
[[nodiscard]] Diagnosis diagnose_rope(const Rope<Scalar>& expected, Kernel&& kernel,
                                      const DiagnosisOptions& options = {}) {
  return detail::diagnosis::diagnose([&kernel](float* head, Index position) { kernel(head, position); },
                                     expected.options(), expected.frequencies(), expected.attention_factor(),
                                     expected.limits(), options);
}

}  // namespace posenc
