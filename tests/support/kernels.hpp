// The kernels are most of a test's compile time. A file that sees this header leaves them to kernels.cpp, which must
// be built for the same instruction set.
#pragma once

#include <posenc/attention/backward.hpp>
#include <posenc/attention/fused.hpp>
#include <posenc/encodings/rotation.hpp>

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are keywords
#define POSENC_KERNELS(instance, Scalar)                                                                          \
  instance void attend(const Check&, const Hooks<Scalar>&, const Operand<Scalar>&, const KeyValues<Scalar>&,      \
                       const Operand<Scalar>&, const AttentionOptions&);                                          \
  instance void attend_backward(const Check&, const Backward<Scalar>&, const BackwardTensors<Scalar>&,            \
                                const AttentionOptions&);                                                         \
  instance void FusedAttention<Scalar>::run();                                                                    \
  instance void Rotation<Scalar, PairLayout::half_split>::run(const AngleTable<Scalar>&, const View<Scalar, 3>&,  \
                                                              const Tokens&);                                     \
  instance void Rotation<Scalar, PairLayout::interleaved>::run(const AngleTable<Scalar>&, const View<Scalar, 3>&, \
                                                               const Tokens&)
// NOLINTEND(bugprone-macro-parentheses)

namespace posenc::detail {

POSENC_KERNELS(extern template, float);
POSENC_KERNELS(extern template, double);

}  // namespace posenc::detail
