// What main.py reads. A line is one row of numbers: the picture, the label, then the values, with tabs between them.
#pragma once

#include <iostream>
#include <string_view>

#include <posenc/posenc.hpp>

namespace pictures {

using posenc::Index;
using Matrix = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

inline void print_rows(std::string_view picture, std::string_view label, const Matrix& rows) {
  for (Index row = 0; row < rows.rows(); ++row) {
    std::cout << picture << '\t' << label;
    for (const float value : rows.row(row)) std::cout << '\t' << value;
    std::cout << '\n';
  }
}

/// Prints a value for each patch, given in reading order, as the rows of their grid.
inline void print_patches(std::string_view picture, std::string_view label, const Matrix& values, Index columns) {
  print_rows(picture, label, Matrix::Map(values.data(), values.size() / columns, columns));
}

/// As [1, 1, rows, columns].
inline posenc::View<float, 4> one_head(Matrix& x) { return {x.data(), {1, 1, x.rows(), x.cols()}}; }

}  // namespace pictures
