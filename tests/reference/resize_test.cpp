// resize_grid against PyTorch's interpolate; README.md beside this file describes the stored cases.
#include <algorithm>
#include <string>
#include <vector>

#include <gtest/gtest.h>
#include <posenc/encodings/resize_grid.hpp>

#include "examples/support/safetensors.hpp"
#include "support/buffer.hpp"
#include "support/expect_error.hpp"

namespace posenc::test {
namespace {

/// [1, rows, columns, width] as [rows, columns, width].
template <class T>
View<T, 3> grid_cells(Buffer<T>& buffer) {
  const View<T, 4> all = buffer.view();
  return {all.data(), {all.extent(1), all.extent(2), all.extent(3)}, {all.stride(1), all.stride(2), 1}};
}

template <class From = double, class To = double>
Grid resized_grid(const Grid& table, const Shape& shape, const ResizeOptions& options, Memory from = {},
                  Memory to = {}) {
  Buffer<From> source(table, from);
  Buffer<To> out(shape, to);
  resize_grid(grid_cells(source), grid_cells(out), options);
  return out.grid();
}

struct ResizeCase {
  std::string name;
  ResizeOptions options;
  Grid table, expected;

  /// Values are at most 1, and the weights of an axis add up to less than 2 in size. In each of the two evaluations, a
  /// place along an axis of n cells is off by 2 n epsilon, which moves a value by up to 8 times that, and a sum of n
  /// terms adds 4 n epsilon. The stored values have 48 bits.
  template <class T>
  double tolerance() const {
    const auto cells = static_cast<double>(table.extent(1) + table.extent(2) + 4);
    return 2 * 20 * cells * epsilon<double> + 0x1p-47 + 2 * storage_error<double, T>;
  }
};

std::vector<ResizeCase> resize_cases() {
  const examples::Safetensors file(POSENC_SOURCE_DIR "/tests/reference/resize/cases.safetensors");
  std::vector<ResizeCase> cases;
  for (const std::string& name : file.names()) {
    if (name.ends_with("/table")) continue;
    const auto has = [&](const char* word) { return name.find(word) != std::string::npos; };
    const auto table = file.read<float, 3>(name.substr(0, name.find('/')) + "/table");
    const auto parts = file.read<float, 4>(name);
    Grid expected({1, parts.dimension(1), parts.dimension(2), parts.dimension(3)});
    for_each_index(expected.shape(), [&](Index, Index row, Index column, Index i) {
      expected(0, row, column, i) = double{parts(0, row, column, i)} + double{parts(1, row, column, i)};
    });
    const Shape shape = {1, table.dimension(0), table.dimension(1), table.dimension(2)};
    cases.push_back({name,
                     {.method = has("bicubic") ? Interpolation::bicubic : Interpolation::bilinear,
                      .align_corners = has("align_corners"),
                      .antialias = has("antialias")},
                     Grid(shape, std::vector<double>(table.data(), table.data() + table.size())),
                     expected});
  }
  EXPECT_EQ(cases.size(), 11 * 8);
  return cases;
}

template <class From, class To>
void expect_resized_as_pytorch(Memory from, Memory to) {
  for (const ResizeCase& stored : resize_cases()) {
    const Grid found = resized_grid<From, To>(stored.table, stored.expected.shape(), stored.options, from, to);
    EXPECT_TRUE(near(found, stored.expected, stored.tolerance<To>())) << stored.name;
  }
}

TEST(ResizeGrid, EqualsPyTorch) { expect_resized_as_pytorch<double, double>({}, {}); }

TEST(ResizeGrid, TakesAnyStridesAndElements) {
  constexpr Memory backwards = {.tokens_backwards = true, .row_padding = 1};
  expect_resized_as_pytorch<float, float>(awkward, backwards);
  expect_resized_as_pytorch<Eigen::half, double>(backwards, awkward);
  expect_resized_as_pytorch<Eigen::bfloat16, Eigen::half>({}, awkward);
  expect_resized_as_pytorch<double, Eigen::bfloat16>(backwards, {});
}

TEST(ResizeGrid, TakesEigensTensorsAndIsBicubicByDefault) {
  const examples::Safetensors file(POSENC_SOURCE_DIR "/tests/reference/resize/cases.safetensors");
  const auto expected = file.read<float, 4>("4x3 to 7x8/bicubic");
  Eigen::Tensor<float, 3, Eigen::RowMajor> out(7, 8, 2);
  resize_grid(file.read<float, 3>("4x3 to 7x8/table"), out);
  for (Index i = 0; i < out.size(); ++i) EXPECT_NEAR(out.data()[i], expected.data()[i], epsilon<float>);
}

TEST(ResizeGrid, CopiesATableOfTheSameShapeAndSpreadsNoNaN) {
  Grid table = noise({1, 3, 5, 19}, 1);
  table(0, 1, 2, 3) = not_a_number();
  for (const ResizeCase& stored : resize_cases()) {
    Grid found = resized_grid(table, table.shape(), stored.options);
    ASSERT_TRUE(is_nan(found(0, 1, 2, 3)));
    found(0, 1, 2, 3) = table(0, 1, 2, 3);
    EXPECT_TRUE(identical(found, table)) << stored.name;
  }
}

TEST(ResizeGrid, ReadsATableThatRepeatsOneCell) {
  const std::vector<float> cell = {0.5F, -1};
  Buffer<float> out({1, 2, 1, 2});
  resize_grid(View<const float, 3>(cell.data(), {40, 30, 2}, {0, 0, 1}), grid_cells(out), {.antialias = true});
  EXPECT_TRUE(near(out.grid(), Grid({1, 2, 1, 2}, {0.5, -1, 0.5, -1}), epsilon<float>));
}

TEST(ResizeGrid, DoesNothingForAnEmptyResult) {
  std::vector<float> cells(12, 1);
  const auto shaped = [&](Index rows, Index columns, Index width) {
    return View<float, 3>(cells.data(), {rows, columns, width});
  };
  resize_grid(shaped(2, 3, 2), shaped(0, 4, 2));
  resize_grid(shaped(0, 3, 2), shaped(4, 0, 2));
  resize_grid(shaped(2, 3, 0), shaped(Index{1} << 40, 4, 0));
  resize_grid(View<float, 3>(), View<float, 3>());
  EXPECT_EQ(cells, std::vector<float>(12, 1));
}

TEST(ResizeGrid, RefusesBeforeItWrites) {
  std::vector<float> cells(48, 1);
  std::fill_n(cells.begin(), 12, 2);
  const std::vector<float> before = cells;
  const View<float, 3> table(cells.data(), {2, 3, 2}), out(cells.data() + 12, {3, 4, 2});
  POSENC_EXPECT_ERROR(resize_grid(table, View<float, 3>(out.data(), {2, 4, 3})), "resize_grid", "width of 2",
                      "[2, 4, 3]");
  POSENC_EXPECT_ERROR(resize_grid(table, View<float, 3>()), "width of 2", "[0, 0, 0]");
  POSENC_EXPECT_ERROR(resize_grid(table.slice(0, 0, 0), out), "a row and a column", "[3, 4, 2]", "[0, 3, 2]");
  POSENC_EXPECT_ERROR(resize_grid(table.slice(1, 0, 0), out), "a row and a column", "[2, 0, 2]");
  POSENC_EXPECT_ERROR(resize_grid(table, table), "out must not overlap table");
  POSENC_EXPECT_ERROR(resize_grid(table, View<float, 3>(cells.data() + 11, {3, 4, 2})), "out must not overlap table");
  POSENC_EXPECT_ERROR(resize_grid(table, View<float, 3>(out.data(), {3, 4, 2}, {0, 2, 1})), "overlap itself");
  POSENC_EXPECT_ERROR(resize_grid(table, out, {.method = static_cast<Interpolation>(7)}), "bicubic or bilinear, got 7");
  EXPECT_EQ(cells, before);
}

}  // namespace
}  // namespace posenc::test
