// GridSinusoidal against its formula. tests/reference/grids_test.cpp compares it with models.
#include <gtest/gtest.h>

#include <cmath>
#include <posenc/encodings/grid_sinusoidal.hpp>
#include <posenc/posenc.hpp>
#include <utility>
#include <vector>

#include "support/buffer.hpp"
#include "support/expect_error.hpp"

namespace posenc::test {
namespace grid_sinusoids {

static_assert(DifferentiableEncoding<GridSinusoidal<>>);

/// The options must name their widths.
oracle::Transform formula_of(const GridSinusoidalOptions& options) {
  return [options](std::span<double> x, const oracle::Point& point) {
    for (std::size_t block = 0; block < options.axes.size(); ++block) {
      const auto pairs = static_cast<std::size_t>(options.widths[block] / 2);
      const bool interleaved = options.layout == PairLayout::interleaved;
      for (std::size_t i = 0; i < pairs; ++i) {
        const double angle = point[static_cast<std::size_t>(options.axes[block])] /
                             std::pow(options.theta, static_cast<double>(i) / static_cast<double>(pairs));
        x[interleaved ? 2 * i : i] += std::sin(angle);
        x[interleaved ? 2 * i + 1 : pairs + i] += std::cos(angle);
      }
      x = x.subspan(2 * pairs);
    }
  };
}

/// Whole and real positions of either sign, which differ by axis and batch row.
template <class Scalar>
void expect_formula(const GridSinusoidalOptions& options, double farthest) {
  Random random(1);
  oracle::Places places{.ids = Grid({1, std::ssize(options.axes), 2, 9})};
  for (double& id : places.ids.cells()) {
    id = random.real(-farthest, farthest);
    if (random.chance(0.5)) id = std::round(id);
  }
  const Grid x = noise({2, 1, 9, options.d_model}, 2);
  // The sine and the sum round in Scalar. On each side, a frequency and its product with the position round in double.
  const double tolerance = 6 * epsilon<Scalar> + 4 * farthest * epsilon<double>;
  EXPECT_TRUE(near(embedded(GridSinusoidal<Scalar>(options), x, positions_of(places)),
                   oracle::transformed(formula_of(options), x, places), tolerance));
}

TEST(GridSinusoidal, GivesTheRowTheFirstHalfAndTheColumnTheSecond) {
  const Grid table = embedded(GridSinusoidal<float>({.d_model = 8}), Grid({1, 1, 6, 8}), Positions::grid({2, 3}));
  EXPECT_TRUE(near(table.slice(2, 5, 1),
                   row_of({0.841471, 0.540302, 0.010000, 0.999950, 0.909297, -0.416147, 0.019999, 0.999800}),
                   six_decimals));
}

TEST(GridSinusoidal, FollowsItsFormulaInBlocksOfAnyWidthAndOrder) {
  for (const PairLayout layout : {PairLayout::interleaved, PairLayout::half_split}) {
    expect_formula<float>({.d_model = 44, .layout = layout, .axes = {1, 0}, .widths = {22, 22}}, 40);
    expect_formula<double>({.d_model = 570, .theta = 50, .layout = layout, .axes = {2, 0, 1}, .widths = {2, 530, 38}},
                           40);
  }
}

TEST(GridSinusoidal, StaysAccurateInFloatFarFromTheOrigin) {
  expect_formula<float>({.d_model = 64, .widths = {32, 32}}, 1 << 26);
}

TEST(GridSinusoidal, GivesAPatchTheSameBitsWhicheverOthersAreKept) {
  const GridSinusoidal<float> sines({.d_model = 36});
  const Grid all = embedded(sines, Grid({1, 1, 3 * 40, 36}), Positions::grid({3, 40}));
  const Grid kept = embedded(sines, Grid({1, 1, 2, 36}), Positions::of({{{2, 0}}, {{35, 1}}}));
  EXPECT_TRUE(identical(kept.slice(2, 0, 1), all.slice(2, 2 * 40 + 35, 1)));
  EXPECT_TRUE(identical(kept.slice(2, 1, 1), all.slice(2, 1, 1)));
}

TEST(GridSinusoidal, RefusesWidthsAndAxesThatDoNotFit) {
  using Sines = GridSinusoidal<float>;
  POSENC_EXPECT_ERROR(Sines({.d_model = 0}), "GridSinusoidal", "d_model", "got 0");
  POSENC_EXPECT_ERROR(Sines({.d_model = 6}), "GridSinusoidal", "multiple of 4 for 2 axes", "got 6");
  POSENC_EXPECT_ERROR(Sines({.d_model = 8, .axes = {0, 1, 2}}), "multiple of 6 for 3 axes", "got 8");
  POSENC_EXPECT_ERROR(Sines({.d_model = 8, .theta = 0}), "GridSinusoidal", "theta", "got 0");
  POSENC_EXPECT_ERROR(Sines({.d_model = 8, .layout = static_cast<PairLayout>(2)}), "GridSinusoidal", "layout");
  POSENC_EXPECT_ERROR(Sines({.d_model = 8, .axes = {0}}), "number of axes", "between 2 and 16", "got 1");
  POSENC_EXPECT_ERROR(Sines({.d_model = 8, .axes = {1, 1}}), "each of 0 to 1 once", "got [1, 1]");
  POSENC_EXPECT_ERROR(Sines({.d_model = 8, .axes = {0, 2}}), "each of 0 to 1 once", "got [0, 2]");
  POSENC_EXPECT_ERROR(Sines({.d_model = 8, .widths = {8}}), "one width for each of 2 axes", "got 1");
  POSENC_EXPECT_ERROR(Sines({.d_model = 8, .widths = {0, 8}}), "each of widths", "between 2 and 8", "got 0");
  POSENC_EXPECT_ERROR(Sines({.d_model = 8, .widths = {3, 5}}), "even", "got 3");
  POSENC_EXPECT_ERROR(Sines({.d_model = 8, .widths = {2, 4}}), "add up to d_model (8)", "got 6");
}

TEST(GridSinusoidal, RefusesOtherPositionsAndWidthsBeforeItWrites) {
  const GridSinusoidal<float> sines({.d_model = 8});
  const Grid before = noise({1, 1, 6, 8}, 3);
  Buffer<float> x(before);
  POSENC_EXPECT_ERROR(encode_embeddings(sines, x.rows()), "encode_embeddings", "Positions::grid");
  POSENC_EXPECT_ERROR(encode_embeddings(sines, x.rows(), Positions::grid({1, 2, 3})), "2 axes", "got 3");
  POSENC_EXPECT_ERROR(encode_embeddings(sines, x.rows().slice(2, 0, 4), Positions::grid({2, 3})), "d_model of 8",
                      "got 4");
  EXPECT_TRUE(identical(x.grid(), before));
}

TEST(GridSinusoidal, IsAnErrorOnceMovedFromAndWorksOnceAssigned) {
  GridSinusoidal<float> sines({.d_model = 8, .axes = {1, 0}});
  const Grid x = noise({1, 1, 6, 8}, 4), expected = embedded(sines, x, Positions::grid({2, 3}));
  const GridSinusoidal<float> taker = std::move(sines);
  // NOLINTNEXTLINE(bugprone-use-after-move): that is the test
  POSENC_EXPECT_ERROR(embedded(sines, x, Positions::grid({2, 3})), "GridSinusoidal", "moved from");
  sines = taker;
  EXPECT_TRUE(identical(embedded(sines, x, Positions::grid({2, 3})), expected));
}

}  // namespace grid_sinusoids
}  // namespace posenc::test
