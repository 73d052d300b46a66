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

// A call takes the addresses of those for its keys and values.
#define POSENC_PRODUCTS(instance, Scalar, T)                         \
  instance void dot<Scalar, T>(const Strip<Scalar>&, const Factor&); \
  instance void multiply<Scalar, T>(const Strip<Scalar>&, const Factor&)
// NOLINTEND(bugprone-macro-parentheses)

namespace posenc::detail {

POSENC_KERNELS(extern template, float);
POSENC_KERNELS(extern template, double);
POSENC_PRODUCTS(extern template, float, float);
POSENC_PRODUCTS(extern template, float, Eigen::half);
POSENC_PRODUCTS(extern template, double, double);

}  // namespace posenc::detail
