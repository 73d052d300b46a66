#include "support/grid.hpp"

#include <bit>
#include <cmath>
#include <cstring>
#include <iterator>
#include <utility>

namespace posenc::test {
namespace {

constexpr std::uint64_t exponent_bits = 0x7ff0'0000'0000'0000;
constexpr std::uint64_t sign_bit = 0x8000'0000'0000'0000;

// The volatile copies keep the optimiser from reasoning about the value.
double from_bits(std::uint64_t bits) {
  const volatile std::uint64_t opaque = bits;
  return std::bit_cast<double>(std::uint64_t{opaque});
}

std::uint64_t bits_of(double x) {
  const volatile auto opaque = std::bit_cast<std::uint64_t>(x);
  return opaque;
}

template <class Predicate>
testing::AssertionResult compare_cells(const Grid& actual, const Grid& expected, Predicate agree) {
  if (actual.shape() != expected.shape()) {
    return testing::AssertionFailure() << "the shape is " << testing::PrintToString(actual.shape()) << ", not "
                                       << testing::PrintToString(expected.shape());
  }
  Index wrong = 0;
  testing::Message first;
  for_each_index(actual.shape(), [&](Index a, Index b, Index c, Index d) {
    if (agree(a, b, c, d) || wrong++ > 0) return;
    first << testing::PrintToString(Shape{a, b, c, d}) << " is " << actual(a, b, c, d) << ", not "
          << expected(a, b, c, d);
  });
  if (wrong == 0) return testing::AssertionSuccess();
  return testing::AssertionFailure() << wrong << " cells of " << testing::PrintToString(actual.shape()) << " differ; "
                                     << first;
}

}  // namespace

double Random::real(double low, double high) {
  return low + (high - low) * static_cast<double>(engine_() >> 11) * 0x1p-53;
}

Index Random::whole(Index low, Index high) {
  return low + static_cast<Index>(engine_() % static_cast<std::uint64_t>(high - low + 1));
}

Index Random::pick(std::initializer_list<Index> choices) {
  return std::data(choices)[whole(0, std::ssize(choices) - 1)];
}

Grid::Grid(Shape shape, double value)
    : shape_(shape), cells_(static_cast<std::size_t>(shape[0] * shape[1] * shape[2] * shape[3]), value) {}

Grid::Grid(Shape shape, std::vector<double> cells) : shape_(shape), cells_(std::move(cells)) {
  EXPECT_EQ(std::ssize(cells_), shape[0] * shape[1] * shape[2] * shape[3]);
}

std::span<double> Grid::row(Index a, Index b, Index c) {
  return cells().subspan(offset(a, b, c, 0), static_cast<std::size_t>(shape_[3]));
}

std::span<const double> Grid::row(Index a, Index b, Index c) const {
  return cells().subspan(offset(a, b, c, 0), static_cast<std::size_t>(shape_[3]));
}

Grid Grid::slice(std::size_t axis, Index first, Index count) const {
  Shape shape = shape_;
  Shape from = {};
  shape[axis] = count;
  from[axis] = first;
  Grid part(shape);
  auto cell = part.cells_.begin();
  for_each_index({shape[0], shape[1], shape[2], 1}, [&](Index a, Index b, Index c, Index) {
    const std::size_t start = offset(from[0] + a, from[1] + b, from[2] + c, from[3]);
    for (Index d = 0; d < shape[3]; ++d) *cell++ = cells_[start + static_cast<std::size_t>(shape_[3] == 1 ? 0 : d)];
  });
  return part;
}

std::size_t Grid::offset(Index a, Index b, Index c, Index d) const {
  const auto [as, bs, cs, ds] = shape_;
  const Index matrix = (as == 1 ? 0 : a) * bs + (bs == 1 ? 0 : b);
  return static_cast<std::size_t>((matrix * cs + (cs == 1 ? 0 : c)) * ds + (ds == 1 ? 0 : d));
}

Grid row_of(std::vector<double> values) {
  const Shape shape = {1, 1, 1, std::ssize(values)};
  return {shape, std::move(values)};
}

Grid noise(Shape shape, Random& random) {
  constexpr Index most = (Index{1} << 24) - 1;
  Grid grid(shape);
  for (double& cell : grid.cells()) cell = static_cast<double>(random.whole(-most, most)) * 0x1p-23;
  return grid;
}

Grid noise(Shape shape, std::uint64_t seed) {
  Random random(seed);
  return noise(shape, random);
}

double not_a_number() { return from_bits(exponent_bits | (std::uint64_t{1} << 51)); }
double infinity() { return from_bits(exponent_bits); }
double minus_infinity() { return from_bits(exponent_bits | sign_bit); }
bool is_nan(double x) { return (bits_of(x) & ~sign_bit) > exponent_bits; }
bool is_finite(double x) { return (bits_of(x) & ~sign_bit) < exponent_bits; }

testing::AssertionResult near(const Grid& actual, const Grid& expected, const Grid& tolerance) {
  return compare_cells(actual, expected, [&](auto... index) {
    const double x = actual(index...);
    const double y = expected(index...);
    return is_finite(x) && is_finite(y) && (x == y || std::abs(x - y) <= tolerance(index...));
  });
}

testing::AssertionResult near(const Grid& actual, const Grid& expected, double tolerance) {
  return near(actual, expected, Grid({1, 1, 1, 1}, tolerance));
}

testing::AssertionResult identical(const Grid& actual, const Grid& expected) {
  if (actual.shape() == expected.shape() && !actual.empty() &&
      std::memcmp(actual.cells().data(), expected.cells().data(), actual.cells().size_bytes()) == 0) {
    return testing::AssertionSuccess();
  }
  return compare_cells(actual, expected,
                       [&](auto... index) { return bits_of(actual(index...)) == bits_of(expected(index...)); });
}

}  // namespace posenc::test
