// All kernels, for the instruction set whose primitives, `simd`, have just been defined.
// clang-format off
#include "pack.inl"
#include "gather.inl"
#include "rows.inl"
#include "products.inl"
#include "softmax.inl"
#include "columns.inl"
#include "angles.inl"
#include "pairs.inl"
#include "rotation.inl"
// clang-format on

constexpr void fill_table(InstructionSet& table) { table.name = simd::name; }

template <class Table>
constexpr Table table_of() {
  Table table{};
  fill_table(table);
  return table;
}
