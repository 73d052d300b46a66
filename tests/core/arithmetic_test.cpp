// The kernels' own exp, tanh and rounding to 16 bits, each seen through a call whose result is little else.
#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <cstdint>
#include <posenc/posenc.hpp>
#include <vector>

#include "support/buffer.hpp"
#include "support/dense.hpp"

namespace posenc::test {
namespace {

/// A query for each x, from `least` to `most` in equal ratios, and the keys 1 and 0. Its scores are then x and 0.
template <class Scalar>
struct Sweep {
  static constexpr Index count = 5000;
  Dense<Scalar> q{{1, 1, count, 1}}, k{{1, 1, 2, 1}}, out{q.shape};
  Dense<double> log_sum_exp{{1, 1, 1, count}};

  Sweep(double least, double most) {
    k.cells[0] = 1;
    for (Index i = 0; i < count; ++i) {
      q(0, 0, i, 0) = static_cast<Scalar>(least * std::pow(most / least, static_cast<double>(i) / (count - 1)));
    }
  }
};

/// With the values 1 and 0 the result is e^x / (e^x + 1). Beside the exponential's two units of rounding and one of x,
/// the sum and the quotient take one.
template <class Scalar>
void expect_exponentials(double least) {
  Sweep<Scalar> s(least, -1e-6);
  attention(NoPE<Scalar>(), s.q.view(), s.k.view(), s.k.view(), s.out.view(), {.query_offset = 0});
  for (Index i = 0; i < s.count; ++i) {
    const long double x = s.q(0, 0, i, 0), expected = 1 / (1 + std::exp(-x));
    ASSERT_LE(std::abs(s.out(0, 0, i, 0) / expected - 1), (3 - x) * epsilon<Scalar>) << "at " << x;
  }
}

TEST(Arithmetic, ExponentialsAreRightToTheirLastDigits) {
  expect_exponentials<float>(-44);    // 2^-64
  expect_exponentials<double>(-177);  // 2^-256
}

/// With one key, the log-sum-exp is the score. The exponent, the series, 2 + m and the quotient take a unit each.
template <class Scalar>
void expect_hyperbolic_tangents(double sign) {
  Sweep<Scalar> s(sign * 1e-30, sign * 1e30), middle(sign * 0.05, sign * 30);
  for (Sweep<Scalar>* sweep : {&s, &middle}) {
    const auto key = sweep->k.view().slice(2, 0, 1);
    attention(NoPE<Scalar>(), sweep->q.view(), key, key, sweep->out.view(),
              {.softcap = 1, .query_offset = 0, .log_sum_exp = sweep->log_sum_exp.rows()});
    for (Index i = 0; i < s.count; ++i) {
      const long double x = sweep->q(0, 0, i, 0);
      ASSERT_LE(std::abs(sweep->log_sum_exp(0, 0, 0, i) / std::tanh(x) - 1), 4 * epsilon<Scalar>) << "at " << x;
    }
  }
}

TEST(Arithmetic, TheSoftcapKeepsItsDigitsAtAnySize) {
  for (const double sign : {1, -1}) {
    expect_hyperbolic_tangents<float>(sign);
    expect_hyperbolic_tangents<double>(sign);
  }
}

/// Every 16-bit value, the tie above it, and the floats beside that tie, against Eigen's rounding of one number.
template <class T>
void expect_rounding_as_eigens() {
  const auto widened = [](std::uint32_t bits) {
    return static_cast<float>(Eigen::numext::bit_cast<T>(static_cast<std::uint16_t>(bits)));
  };
  std::vector<float> values = {std::bit_cast<float>(0x7f800001U), std::bit_cast<float>(0xffffffffU), 65520,
                               0x1.ffp127F};
  for (std::uint32_t bits = 0; bits <= 0xffff; ++bits) {
    const auto tie = static_cast<float>((double{widened(bits)} + widened(bits + 1)) / 2);
    values.insert(values.end(), {widened(bits), tie, std::nextafter(tie, 0.0F), std::nextafter(tie, 2 * tie)});
  }
  constexpr Index width = 67;  // whole packs, and a tail
  const Index rows = static_cast<Index>(values.size()) / width + 1;
  values.resize(static_cast<std::size_t>(rows * width));
  Learnable<float> table({.d_model = width, .max_length = rows});
  std::copy(values.begin(), values.end(), table.weights().data());
  Dense<T> x({1, 1, rows, width}, T(-0.0F));  // which, added to any number, leaves it as it is
  encode_embeddings(table, x.rows());
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (std::isnan(values[i])) {
      ASSERT_TRUE(std::isnan(static_cast<float>(x.cells[i])));
    } else {
      ASSERT_EQ(Eigen::numext::bit_cast<std::uint16_t>(x.cells[i]),
                Eigen::numext::bit_cast<std::uint16_t>(T(values[i])))
          << values[i];
    }
  }
}

TEST(Arithmetic, SixteenBitsRoundToNearestWithTiesToEven) {
  expect_rounding_as_eigens<Eigen::half>();
  expect_rounding_as_eigens<Eigen::bfloat16>();
}

}  // namespace
}  // namespace posenc::test
