// Call: checks one call on the device by the rules of its twin on the CPU, and launches its kernel.
#pragma once

#include "../../cuda/encoding.cuh"
#include "../../cuda/positions.cuh"
#include "../base/sizes.hpp"
#include "../call/call_positions.hpp"
#include "add_term.cuh"
#include "turn_pairs.cuh"

namespace posenc::detail::gpu {

class Call {
 public:
  Call(const char* name, const cuda::Encoding& encoding, cudaStream_t stream)
      : check_(name), tables_(*encoding.tables_), stream_(stream) {}

  template <class T>
  void add_embeddings(const cuda::View<T, 3>& view, const cuda::Positions& positions) const {
    Region x = region_of(view);
    std::swap(x.extents[0], x.extents[1]);  // [batch, 1, tokens, d_model]
    std::swap(x.strides[0], x.strides[1]);
    if (!acts_at(Stages::embedding, {{"positions", positions, x.extents[0], x.extents[2]}})) return;
    check_size(check_, "x", "d_model", tables_.limits.d_model, x.width());
    if (x.empty()) return;
    check_memory({{"x", x}}, {{"positions", ids_of(positions)}});
    if (tables_.learned.weights != nullptr) {
      add_term(check_, Strided<T>(x), EmbeddingTerm<LearnedRows>{tables_.learned, positions.tokens_}, stream_);
    } else {
      add_term(check_, Strided<T>(x), EmbeddingTerm<Sinusoids>{tables_.sinusoids, positions.tokens_}, stream_);
    }
  }

  template <class T>
  void turn(std::string_view name, const cuda::View<T, 4>& view, const cuda::Positions& positions) const {
    const Region x = region_of(view);
    if (!acts_at(Stages::query, {{"positions", positions, x.extents[0], x.extents[2]}})) return;
    check_size(check_, name, "head_dim", tables_.limits.head_dim, x.width());
    if (x.empty()) return;
    check_memory({{name, x}}, {{"positions", ids_of(positions)}});
    turn_pairs(check_, Turning<T>{tables_.rope, positions.tokens_, Strided<T>(x), Strided<T>()}, stream_);
  }

  template <class T>
  void turn_both(const cuda::View<T, 4>& q_view, const cuda::View<T, 4>& k_view,
                 const cuda::Positions& positions) const {
    const Region q = region_of(q_view), k = region_of(k_view);
    check_(k.extents[0] == q.extents[0] && k.extents[2] == q.extents[2],
           "k must have the batch and tokens of q, {}, got shape {}", q.extents, k.extents);
    if (!acts_at(Stages::query, {{"positions", positions, q.extents[0], q.extents[2]}})) return;
    check_size(check_, "q", "head_dim", tables_.limits.head_dim, q.width());
    check_size(check_, "k", "head_dim", tables_.limits.head_dim, k.width());
    if (q.empty() && k.empty()) return;
    check_memory({{"q", q}, {"k", k}}, {{"positions", ids_of(positions)}});
    turn_pairs(check_, Turning<T>{tables_.rope, positions.tokens_, Strided<T>(q), Strided<T>(k)}, stream_);
  }

  template <class T>
  void add_bias(const cuda::View<T, 4>& view, const cuda::Positions& queries, const cuda::Positions& keys) const {
    const Region scores = region_of(view);
    const Extents& shape = scores.extents;
    if (!acts_at(Stages::score,
                 {{"query positions", queries, shape[0], shape[2]}, {"key positions", keys, shape[0], shape[3]}})) {
      return;
    }
    check_size(check_, "scores", "heads", tables_.limits.heads, shape[1]);
    if (scores.empty()) return;
    check_memory({{"scores", scores}}, {{"query positions", ids_of(queries)}, {"key positions", ids_of(keys)}});
    add_term(check_, Strided<T>(scores), BiasTerm{tables_.bias, queries.tokens_, keys.tokens_}, stream_);
  }

 private:
  /// Positions, and the tokens of a tensor that they are for.
  struct Placed {
    std::string_view name;
    const cuda::Positions& positions;
    Index batch, tokens;
  };

  template <class T, int Rank>
  static Region region_of(const cuda::View<T, Rank>& view) {
    static_assert(!std::is_const_v<T>, "this tensor is written, so it must not be const");
    static_assert(Element<std::remove_const_t<T>>, "tensors on the device hold float, __half or __nv_bfloat16");
    return Region(view.layout());
  }

  /// Empty for a start.
  static Region ids_of(const cuda::Positions& positions) {
    const TokenPositions& tokens = positions.tokens_;
    const Shape<3> strides(tokens.axis_stride, tokens.batch_stride, 1);
    if (tokens.id_size == 4)
      return Region(View(static_cast<const std::int32_t*>(tokens.ids), Shape<3>(positions.shape_), strides));
    if (tokens.id_size == 8)
      return Region(View(static_cast<const std::int64_t*>(tokens.ids), Shape<3>(positions.shape_), strides));
    return Region(View<const std::int32_t, 3>());
  }

  /// Positions must fit their tensor whatever the encoding, and the encoding's limits if it has this stage.
  bool acts_at(Stages stage, std::initializer_list<Placed> all) const {
    const bool acts = has(tables_.stages, stage);
    for (const auto& [name, positions, batch, tokens] : all) {
      if (positions.tokens_.id_size != 0) {
        check_id_shape(check_, name, positions.shape_, batch, tokens);
        if (acts) check_axes(check_, name, positions.shape_[0], tokens, tables_.limits);
      } else {
        const Positions start = Positions::from(positions.tokens_.first);
        const CallPositions counted(check_, name, start, batch, tokens);
        if (acts) counted.check_limits(check_, tables_.limits);
      }
    }
    return acts;
  }

  void check_memory(std::initializer_list<NamedRegion> outputs, std::initializer_list<NamedRegion> inputs) const {
    const int device = current_device(check_);
    check_(device == tables_.device, "the current device must be the encoding's, {}, got {}", tables_.device, device);
    check_written(check_, outputs, inputs);
    for (const NamedRegion& output : outputs) check_address(output);
    for (const NamedRegion& input : inputs) check_address(input);
  }

  void check_address(const NamedRegion& tensor) const {
    const auto& [name, region] = tensor;
    if (region.empty()) return;
    const Index excess = static_cast<Index>(reinterpret_cast<std::uintptr_t>(region.data)) % region.element_size;
    check_(excess == 0, "{} must be aligned to its elements of {} bytes, got {} over", name, region.element_size,
           excess);
    check_reach(check_, name, region.data, tables_.device, stream_);
  }

  Check check_;
  const Tables& tables_;
  cudaStream_t stream_;
};

}  // namespace posenc::detail::gpu
