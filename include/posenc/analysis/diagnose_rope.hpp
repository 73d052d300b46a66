// Tells how another engine's RoPE kernel differs from the Rope that a model needs.
//
//   const Diagnosis diagnosis = diagnose_rope(rope, [&](float* head, Index position) { my_rope(head, position); });
//
// The kernel is a black box. Its pairs, frequencies, gains and phases are recovered from its outputs alone.
#pragma once

#include <concepts>
#include <string>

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
template <class Scalar>
Diagnosis diagnose(const Rope<Scalar>& expected, Callback<void(float*, Index)> kernel, const DiagnosisOptions& options);
}  // namespace detail::diagnosis

/// `kernel` turns one head of head_dim floats in place. It is called some thousands of times, on this thread, with
/// positions in any order. What it throws passes through.
template <class Scalar, std::invocable<float*, Index> Kernel>
[[nodiscard]] Diagnosis diagnose_rope(const Rope<Scalar>& expected, Kernel&& kernel,
                                      const DiagnosisOptions& options = {}) {
  return detail::diagnosis::diagnose(
      expected, [&](float* head, Index position) { kernel(head, position); }, options);
}

}  // namespace posenc

#if defined(POSENC_NEEDS_DEFINITIONS)
#include "../detail/diagnosis/diagnose.inl"
#endif
