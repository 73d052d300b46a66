// The encodings for images and audio, and resize_grid, through posenc.h.
#include <cmath>
#include <posenc/encodings/resize_grid.hpp>
#include <vector>

#include "c/handles.hpp"

namespace posenc::test {
namespace {

/// Two rows of three patches, in reading order.
oracle::Places six_patches() { return {.ids = Grid({1, 2, 1, 6}, {0, 0, 0, 1, 1, 1, 0, 1, 2, 0, 1, 2})}; }

template <class Scalar>
testing::AssertionResult attends_by_tiles_as(const Encoding& encoding, const oracle::Formula& formula,
                                             const oracle::Places& places) {
  oracle::Problem p = oracle::problem({2, 2, 6, 4}, 1, 6);
  p.key_positions = places;
  Buffer<Scalar> q(p.q), k(p.k), v(p.v), out(p.q);
  const Placed positions(places);
  const auto options = sized<PosencAttentionOptions>({.key_positions = positions});
  EXPECT_TRUE(
      succeeds(posenc_attention(encoding.get(), Described(q), Described(k), Described(v), Described(out), &options)));
  const oracle::Solution solution = oracle::attention(formula, p, epsilon<Scalar>);
  return near(out.grid(), solution.exact.out, solution.tolerance.out);
}

/// What the encoding adds to one token at these coordinates.
Grid waves_at(PosencGridSinusoidalOptions options, const std::vector<double>& point) {
  options.scalar = posenc_float64;
  Buffer<double> x(Grid({1, 1, 1, options.d_model}, std::vector<double>(static_cast<std::size_t>(options.d_model))));
  EXPECT_TRUE(succeeds(posenc_encode_embeddings(encoding_of(sized(options)).get(), Described(x.rows()),
                                                Placed({.ids = Grid({1, std::ssize(point), 1, 1}, point)}), nullptr)));
  return x.grid();
}

TEST(CGrids, GridSinusoidalTakesItsDefaultsOrYourOwn) {
  using std::cos, std::sin;
  constexpr double tolerance = 8 * epsilon<double>;  // the angles are under 8
  EXPECT_TRUE(near(waves_at({.d_model = 8}, {2, 3}),
                   row_of({sin(2), cos(2), sin(0.02), cos(0.02), sin(3), cos(3), sin(0.03), cos(0.03)}), tolerance));

  const std::vector<std::int32_t> axes = {2, 0, 1};
  const std::vector<std::int64_t> widths = {2, 4, 2};
  const Grid own = waves_at(
      {.d_model = 8, .theta = 100, .layout = posenc_half_split, .axes = Described(axes), .widths = Described(widths)},
      {2, 3, 5});
  EXPECT_TRUE(near(own, row_of({sin(5), cos(5), sin(2), sin(0.2), cos(2), cos(0.2), sin(3), cos(3)}), tolerance));
}

TEST(CGrids, GridBiasAddsTheTableThatIsCopiedIn) {
  const auto check = []<class Scalar>(Scalar) {
    const Encoding swin =
        encoding_of(sized<PosencGridBiasOptions>({.scalar = type_of<Scalar>(), .heads = 2, .rows = 2, .columns = 3}));
    EXPECT_EQ(stages_in(swin), posenc_tile_stage);
    const Grid table = rounded_to<Scalar>(noise({1, 1, 15, 2}, 1)), scores = rounded_to<Scalar>(noise({1, 2, 6, 6}, 2));
    ASSERT_EQ(grid_of(weights_in<Scalar>(swin)).shape(), table.shape());
    load(weights_in<Scalar>(swin), table);
    const oracle::Formula formula = oracle::grid_bias(table, 2, 3);
    const oracle::Places places = six_patches();
    EXPECT_TRUE(attends_by_tiles_as<Scalar>(swin, formula, places));

    Buffer<Scalar> biased(scores, awkward);
    EXPECT_TRUE(succeeds(posenc_add_bias(swin.get(), Described(biased), Placed(places), Placed(places))));
    EXPECT_TRUE(
        identical(biased.grid(), rounded_to<Scalar>(oracle::biased(formula.tile_bias, scores, places, places))));
  };
  check(float{});
  check(double{});
}

TEST(CGrids, RelativeKeysUseTheTableThatIsCopiedIn) {
  const auto check = []<class Scalar>(Scalar, Index left, Index right) {
    const Encoding shaw = encoding_of(
        sized<PosencRelativeKeysOptions>({.scalar = type_of<Scalar>(), .head_dim = 4, .left = left, .right = right}));
    EXPECT_EQ(stages_in(shaw), posenc_tile_stage);
    const Grid table = rounded_to<Scalar>(noise({1, 1, left + right + 1, 4}, 1));
    ASSERT_EQ(grid_of(weights_in<Scalar>(shaw)).shape(), table.shape());
    load(weights_in<Scalar>(shaw), table);
    EXPECT_TRUE(attends_by_tiles_as<Scalar>(shaw, oracle::relative_keys(table, left), {.first = 7}));
  };
  check(float{}, 3, 1);
  check(double{}, 2, 0);
}

TEST(CGrids, SeedsChooseTheFirstWeights) {
  const auto check = [](auto options) {
    const auto seeded = [&](std::uint64_t seed) {
      options.seed = seed;
      return grid_of(weights_in<float>(encoding_of(sized(options))));
    };
    EXPECT_TRUE(identical(seeded(1), seeded(1)));
    EXPECT_FALSE(identical(seeded(1), seeded(2)));
  };
  check(PosencGridBiasOptions{.heads = 2, .rows = 2, .columns = 3});
  check(PosencRelativeKeysOptions{.head_dim = 4, .left = 1});
}

TEST(CGrids, BadOptionsAreRefused) {
  using Waves = PosencGridSinusoidalOptions;
  const std::vector<std::int32_t> twice = {1, 1}, too_wide = {4, 6};
  const std::vector<float> real = {4, 4};
  EXPECT_TRUE(refuses(status_of(sized<Waves>({.d_model = 6})), {"posenc_grid_sinusoidal_create: ", "of 4", "got 6"}));
  EXPECT_TRUE(refuses(status_of(sized<Waves>({.d_model = 8, .layout = 3})), {"layout", "got 3"}));
  EXPECT_TRUE(refuses(status_of(sized<Waves>({.d_model = 8, .axes = Described(twice)})), {"axes must hold each"}));
  EXPECT_TRUE(refuses(status_of(sized<Waves>({.d_model = 8, .widths = Described(too_wide)})), {"widths", "got 10"}));
  EXPECT_TRUE(refuses(status_of(sized<Waves>({.d_model = 8, .widths = Described(real)})), {"the type of widths"}));
  EXPECT_TRUE(refuses(status_of(sized<PosencGridBiasOptions>({.heads = 2, .rows = 2})),
                      {"posenc_grid_bias_create: columns", "got 0"}));
  EXPECT_TRUE(refuses(status_of(sized<PosencRelativeKeysOptions>({.head_dim = 4, .left = -1})),
                      {"posenc_relative_keys_create: left", "got -1"}));
}

TEST(CGrids, AddBiasRefusesWhatItCannotAddAndWritesNothing) {
  const Grid before = noise({1, 2, 6, 6}, 1);
  Buffer<double> scores(before);
  const auto add = [&](const Encoding& encoding, const oracle::Places& places) {
    return posenc_add_bias(encoding.get(), Described(scores), Placed(places), Placed(places));
  };
  const Encoding shaw = encoding_of(sized<PosencRelativeKeysOptions>({.head_dim = 4, .left = 2}));
  const Encoding alibi = encoding_of(sized<PosencAlibiOptions>({.heads = 2}));
  EXPECT_TRUE(refuses(add(shaw, {}), {"posenc_add_bias: there is no q or k here", "use attention"}));
  EXPECT_TRUE(refuses(add(chain_of(alibi, shaw), {}), {"posenc_add_bias: there is no q or k here"}));

  const Encoding upright = encoding_of(sized<PosencGridBiasOptions>({.heads = 2, .rows = 3, .columns = 2}));
  EXPECT_TRUE(refuses(add(upright, {}), {"2 axes"}));
  EXPECT_TRUE(refuses(add(upright, six_patches()), {"axis 1", "got 2"}));
  EXPECT_TRUE(identical(scores.grid(), before));
}

TEST(CGrids, ResizeGridGivesWhatCppDoesForEachOptionAndType) {
  const auto check = []<class From, class To>(From, To, const PosencResizeOptions* given,
                                              const ResizeOptions& options) {
    Buffer<From> table(rounded_to<From>(noise({5, 1, 3, 2}, 1)), awkward);
    Buffer<To> out(Shape{2, 1, 7, 2}), expected(Shape{2, 1, 7, 2});
    resize_grid(table.rows(), expected.rows(), options);
    EXPECT_TRUE(succeeds(posenc_resize_grid(Described(table.rows()), Described(out.rows()), given)));
    EXPECT_TRUE(identical(out.grid(), expected.grid()));
  };
  for_each_element([&](auto element) {
    check(element, float{}, nullptr, {});
    check(float{}, element, nullptr, {});
  });
  const auto with = [&](PosencResizeOptions given, const ResizeOptions& options) {
    given = sized(given);
    check(float{}, float{}, &given, options);
  };
  with({.method = posenc_bicubic}, {.method = Interpolation::bicubic});
  with({.method = posenc_bilinear}, {.method = Interpolation::bilinear});
  with({.align_corners = 1}, {.align_corners = true});
  with({.antialias = 1}, {.antialias = true});
}

TEST(CGrids, ResizeGridRefusesMistakesAndWritesNothing) {
  const Grid before = noise({2, 1, 3, 4}, 1);
  Buffer<double> x(noise({3, 1, 2, 4}, 2)), y(before);
  const Described table(x.rows()), out(y.rows());
  const auto with = [&](PosencResizeOptions options) {
    options = sized(options);
    return posenc_resize_grid(table, out, &options);
  };
  EXPECT_TRUE(refuses(with({.method = 3}), {"posenc_resize_grid: method must be posenc_bicubic", "got 3"}));
  EXPECT_TRUE(refuses(with({.align_corners = 2}), {"align_corners must be 0 or 1"}));
  EXPECT_TRUE(refuses(with({.antialias = -1}), {"antialias must be 0 or 1"}));
  EXPECT_TRUE(refuses(posenc_resize_grid(nullptr, out, nullptr), {"table must not be null"}));
  EXPECT_TRUE(refuses(posenc_resize_grid(table, nullptr, nullptr), {"out must not be null"}));
  EXPECT_TRUE(refuses(posenc_resize_grid(Described(x), out, nullptr), {"table must have rank 3, got 4"}));
  EXPECT_TRUE(refuses(posenc_resize_grid(Described(x.rows().slice(2, 0, 3)), out, nullptr), {"width of 3"}));
  EXPECT_TRUE(refuses(posenc_resize_grid(out, out, nullptr), {"posenc_resize_grid: out must not overlap table"}));
  EXPECT_TRUE(identical(y.grid(), before));
}

}  // namespace
}  // namespace posenc::test
