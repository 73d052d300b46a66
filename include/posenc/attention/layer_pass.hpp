// LayerPass: one call of a MultiHeadAttention, with its checks and the activations between the projections.
#pragma once

#include <algorithm>
#include <array>
#include <initializer_list>

#include "../core/memory.hpp"
#include "../core/operand.hpp"
#include "../core/sizes.hpp"
#include "linear.hpp"
#include "options.hpp"

namespace posenc::detail {

/// A layer's sizes and parameters.
template <class Scalar>
struct LayerViews {
  Index d_model, heads, kv_heads, head_dim;
  Projection<const Scalar> query, key, value, output;
};

inline namespace POSENC_ISA {

template <class Scalar>
class LayerPass {
 public:
  /// Dense, with a row for each token of each batch row.
  using Matrix = View<Scalar, 2>;

  /// What attention reads and writes.
  struct Heads {
    View<Scalar, 4> q, k, v, mixed;
  };

  /// Refers to its arguments. In self-attention, `memory` is the same object as `x`.
  LayerPass(const Check& check, const LayerViews<Scalar>& layer, const Operand<Scalar>& x,
            const Operand<Scalar>& memory, const AttentionOptions& options)
      : check_(check), layer_(layer), x_(x), memory_(memory), options_(options) {
    check(x.width() == layer.d_model, "x must have the layer's d_model of {}, got shape {}", layer.d_model,
          shape_of(x));
    check(memory.width() == layer.d_model && memory.extents[1] == batch(),
          "memory must have x's batch of {} and the layer's d_model of {}, got shape {}", batch(), layer.d_model,
          shape_of(memory));
  }

  /// attend(Heads) fills `mixed`.
  template <class Attend>
  void forward(const Operand<Scalar>& out, const Attend& attend) {
    check_(out.extents == x_.extents, "out must have x's shape {}, got {}", shape_of(x_), shape_of(out));
    check_outputs({{"out", out},
                   {"log_sum_exp", Region(options_.log_sum_exp)},
                   {"attention_weights", Region(options_.attention_weights)}});
    const Matrix x = gather(x_);
    const Heads heads = project_heads(x, gather_memory(x));
    attend(heads);
    project(layer_.output, heads.mixed.data(), x.extent(0), x.data(), options_.threads);
    scatter(x, out);
  }

 protected:
  static std::array<Index, 3> shape_of(const Region& x) { return {x.extents[1], x.extents[2], x.extents[3]}; }

  Index batch() const { return x_.extents[1]; }

  void check_outputs(std::initializer_list<NamedRegion> outputs) const {
    check_written(check_, outputs,
                  {{"x", x_}, {"memory", memory_}, {"mask", Region(options_.mask)}, {"bias", Region(options_.bias)}});
    for (const Projection<const Scalar>* own : {&layer_.query, &layer_.key, &layer_.value, &layer_.output}) {
      for (const auto& [name, output] : outputs) {
        check_apart(check_, name, output, "the weights", Region(own->weight));
        check_apart(check_, name, output, "the weights", Region(own->bias));
      }
    }
  }

  Matrix take(Index tokens, Index width) {
    const Index rows = batch() * tokens, size = capped_product(rows, width);
    check_(size <= max_elements, "sizes must not overflow, got {} tokens of width {}", rows, width);
    return {scratch_.take<Scalar>(size), {rows, width}};
  }

  Heads take_heads() {
    const auto some = [&](const Region& from, Index heads) {
      const Index tokens = from.extents[2];
      Scalar* const data = take(tokens, heads * layer_.head_dim).data();
      return View<Scalar, 4>(data, {batch(), tokens, heads, layer_.head_dim}).transpose(1, 2);
    };
    return {some(x_, layer_.heads), some(memory_, layer_.kv_heads), some(memory_, layer_.kv_heads),
            some(x_, layer_.heads)};
  }

  Matrix gather(const Operand<Scalar>& from) {
    const Index tokens = from.extents[2];
    const Matrix rows = take(tokens, from.width());
    for (Index row = 0; row < rows.extent(0); ++row) from.load(0, row / tokens, row % tokens, &rows(row, 0));
    return rows;
  }

  /// In self-attention it is x, which is gathered already.
  Matrix gather_memory(const Matrix& x) { return &memory_ == &x_ ? x : gather(memory_); }

  static void scatter(const Matrix& rows, const Operand<Scalar>& to) {
    const Index tokens = to.extents[2];
    for (Index row = 0; row < rows.extent(0); ++row) to.store(0, row / tokens, row % tokens, &rows(row, 0));
  }

  Heads project_heads(const Matrix& x, const Matrix& memory) {
    const Heads heads = take_heads();
    project(layer_.query, x.data(), x.extent(0), heads.q.data(), options_.threads);
    project(layer_.key, memory.data(), memory.extent(0), heads.k.data(), options_.threads);
    project(layer_.value, memory.data(), memory.extent(0), heads.v.data(), options_.threads);
    return heads;
  }

  Check check_;
  LayerViews<Scalar> layer_;
  const Operand<Scalar>&x_, &memory_;
  const AttentionOptions& options_;
  Scratch scratch_;
};

}  // namespace POSENC_ISA
}  // namespace posenc::detail
