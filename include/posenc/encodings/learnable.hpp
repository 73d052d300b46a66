// A learned table added to the embeddings, as in GPT-2, BERT and OPT: x[token] += weights[offset + position].
// It knows nothing past its last row, so a position outside it is an Error.
#pragma once

#include <cstdint>

#include "../core/encoding.hpp"
#include "../detail/base/ownership.hpp"
#include "../detail/base/seeded_table.hpp"
#include "../detail/kernels/tables.hpp"

namespace posenc {

struct LearnableOptions {
  Index d_model = 0;
  Index max_length = 0;
  Index offset = 0;  ///< the row of position 0: 2 in OPT, BART and RoBERTa
  std::uint64_t seed = 0;
};

template <detail::Arithmetic ScalarType = float>
class Learnable {
 public:
  using Scalar = ScalarType;
  static constexpr Stages stages = Stages::embedding;

  explicit Learnable(const LearnableOptions& options) : options_(options) {
    const detail::Check check("Learnable");
    check.width("d_model", options.d_model);
    check.between("max_length", options.max_length, 1, detail::max_position);
    check.between("offset", options.offset, 0, detail::max_position);
    const Index size = detail::capped_product(rows(), options.d_model);
    check(size <= detail::max_weights,
          "the table must not overflow {} weights, got offset + max_length {} x d_model {}", detail::max_weights,
          rows(), options.d_model);
    table_ = {detail::to_size(size), options.seed};
  }

  Learnable(const Learnable&) = default;
  Learnable(Learnable&&) noexcept = default;
  Learnable& operator=(Learnable&&) noexcept = default;
  Learnable& operator=(const Learnable& other) {
    table_ = other.table_;
    options_ = other.options_;
    intact_ = other.intact_;
    return *this;
  }

  const LearnableOptions& options() const { return options_; }

  /// [offset + max_length, d_model]: seeded normal with deviation 0.02, until a checkpoint is copied in.
  View<Scalar, 2> weights() { return {table_.values(), {rows(), options_.d_model}}; }
  View<const Scalar, 2> weights() const { return {table_.values(), {rows(), options_.d_model}}; }

  Limits limits() const {
    intact_.check("Learnable");
    return {.d_model = options_.d_model, .max_length = options_.max_length, .whole_positions = true};
  }

  void encode_embeddings(View<Scalar, 3> x, const Tokens& tokens) const {
    const View<const Scalar, 2> table = weights();
    const auto add = detail::kernels<detail::RowKernels<Scalar>>().add;
    for (Index token = 0; x.extent(0) > 0 && token < x.extent(1); ++token) {
      add({&table(row_of(tokens, token), 0), x.extent(0), options_.d_model, 0}, &x(0, token, 0), x.stride(0));
    }
  }

  void encode_embeddings_backward(View<Scalar, 3> d_x, const Tokens& tokens, View<Scalar, 2> d_weights) const {
    const auto add = detail::kernels<detail::RowKernels<Scalar>>().add;
    for (Index token = 0; d_weights.extent(0) > 0 && d_x.extent(0) > 0 && token < d_x.extent(1); ++token) {
      add({&d_x(0, token, 0), d_x.extent(0), options_.d_model, d_x.stride(0)}, &d_weights(row_of(tokens, token), 0), 0);
    }
  }

 private:
  Index row_of(const Tokens& tokens, Index token) const {
    return options_.offset + static_cast<Index>(tokens.position(token));
  }
  Index rows() const {
    intact_.check("Learnable");
    return options_.offset + options_.max_length;
  }

  LearnableOptions options_;
  detail::SeededTable<Scalar> table_;
  detail::Intact intact_;
};

}  // namespace posenc
