// The tables of kernels, and the plain data that kernels take. The rest of the library knows them by this header alone.
//
// A kernel is a leaf loop over packs, the SIMD registers of one instruction set. kernels<Table>() gives those of the
// set in use. Each table is compiled only where it is asked for, so a file that rotates keys does not pay for
// attention.
#pragma once

#include "../../core/tokens.hpp"
#include "../../core/view.hpp"
#include "../../version.hpp"
#include "../base/convert.hpp"
#include "../base/region.hpp"
#include "angle_table.hpp"
#include "attention_tables.hpp"

namespace posenc::detail {

/// The version is part of the symbol, so a program cannot be linked or loaded with another version's compiled library.
template <class Table, int Version = (POSENC_VERSION_MAJOR * 100 + POSENC_VERSION_MINOR) * 100 + POSENC_VERSION_PATCH>
const Table& kernels();

struct InstructionSet {
  const char* name;
};

/// Between Scalars and rows of a user's elements, whose stride counts bytes. `load` also fetches a few rows further on.
template <class Scalar>
struct Conversion {
  void (*load)(const std::byte* from, Index stride, const Matrix<Scalar>& to);
  void (*store)(const Matrix<const Scalar>& from, std::byte* to, Index stride);
};

template <class Scalar, Element T>
struct ConversionKernels : Conversion<Scalar> {};

template <class Scalar>
struct RowKernels {
  void (*add)(const Matrix<const Scalar>& from, Scalar* to, Index to_stride);
  void (*scale)(const Matrix<Scalar>& rows, Scalar factor);
  void (*scale_each)(const Matrix<Scalar>& rows, const Scalar* factors);
  /// For each row, its largest |element|, or -1 where an element or their sum is not finite.
  void (*magnitudes)(const Matrix<const Scalar>& rows, Scalar* to);
  /// totals = beta x totals + alpha x partial, and partial = 0. Returns the sum of the totals.
  double (*flush)(Scalar* partial, Index count, double* totals, double beta, double alpha);
  void (*round_totals)(const double* totals, Index count, Scalar* to);
  /// to[r][i] += table[of_rows[r] + of_columns[i]]. It may read up to a pack beyond those on either side.
  void (*add_gathered)(const Scalar* table, const Index* of_rows, const Index* of_columns, const Matrix<Scalar>& to);
};

/// As `magnitudes`, of one row.
template <class Scalar>
Scalar magnitude_of(const Scalar* values, Index count) {
  Scalar magnitude = 0;
  kernels<RowKernels<Scalar>>().magnitudes({values, 1, count, 0}, &magnitude);
  return magnitude;
}

/// Turns x, [1, heads, tokens, head_dim], in place.
template <class Scalar>
using Rotate = void (*)(const Rotation<Scalar>&, const Region& x, const Tokens&);

/// For an x of elements T. It is null where this instruction set has no quick way from T to Scalar and back.
template <class Scalar, Element T = Scalar>
struct RotationKernel {
  Rotate<Scalar> rotate;
};

template <class Scalar>
struct SinusoidKernel {
  void (*add)(const AngleTable<Scalar>&, const Scalar* is_cosine, Index shift, const View<Scalar, 3>& x, const Tokens&,
              Index axis);
};

}  // namespace posenc::detail

#if defined(POSENC_NEEDS_DEFINITIONS)
#include "dispatch.inl"
#endif

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types
#define POSENC_COMPILED_TABLE(...) POSENC_COMPILED(const __VA_ARGS__& kernels<__VA_ARGS__>())
#define POSENC_COMPILED_ELEMENT(Scalar, T)             \
  POSENC_COMPILED_TABLE(ConversionKernels<Scalar, T>); \
  POSENC_COMPILED_TABLE(ProductKernels<Scalar, T>)
#define POSENC_COMPILED_TABLES(Scalar)              \
  POSENC_COMPILED_ELEMENT(Scalar, float);           \
  POSENC_COMPILED_ELEMENT(Scalar, double);          \
  POSENC_COMPILED_ELEMENT(Scalar, Eigen::half);     \
  POSENC_COMPILED_ELEMENT(Scalar, Eigen::bfloat16); \
  POSENC_COMPILED_TABLE(RowKernels<Scalar>);        \
  POSENC_COMPILED_TABLE(RotationKernel<Scalar>);    \
  POSENC_COMPILED_TABLE(SinusoidKernel<Scalar>);    \
  POSENC_COMPILED_TABLE(TileKernels<Scalar>);       \
  POSENC_COMPILED_TABLE(ColumnKernels<Scalar>);     \
  POSENC_COMPILED_TABLE(GradientKernels<Scalar>)
// NOLINTEND(bugprone-macro-parentheses)

namespace posenc::detail {
POSENC_COMPILED_TABLE(InstructionSet);
POSENC_COMPILED_TABLES(float);
POSENC_COMPILED_TABLES(double);
POSENC_COMPILED_TABLE(RotationKernel<float, Eigen::half>);
POSENC_COMPILED_TABLE(RotationKernel<float, Eigen::bfloat16>);
}  // namespace posenc::detail
