// diagnose_rope's checks, and its words for a kernel that matches.
#include "examine.hpp"

namespace posenc::detail::diagnosis {

template <class Scalar>
Diagnosis diagnose(const Rope<Scalar>& expected, Kernel kernel, const DiagnosisOptions& options) {
  const Check check("diagnose_rope");
  const Limits limits = expected.limits();
  check.between("max_length", options.max_length, 2, Index{1} << 32);  // beyond it, angles in double drift too
  check(is_finite(options.tolerance) && options.tolerance >= 1e-6 && options.tolerance <= 0.1,
        "tolerance must be between 1e-06 and 0.1, got {}", options.tolerance);
  check.between("head_dim", limits.head_dim, 2, 4096);  // the work grows with its square
  check(limits.max_length != 1, "the expected Rope must reach at least 2 positions, got 1; see at_length");

  const Index last = min_of(options.max_length, limits.max_length == 0 ? max_position : limits.max_length) - 1;
  std::string faults = examine(kernel, {expected.options(), expected.frequencies(), expected.attention_factor(),
                                        limits.max_length, last, options.tolerance});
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

POSENC_COMPILED_FUNCTION(diagnose);

}  // namespace posenc::detail::diagnosis
