// What the calls add to a tensor. A term is asked for one row, [batch, head, token], and that row for each column.
#pragma once

#include "../../cuda/pieces.cuh"
#include "token_positions.cuh"

namespace posenc::detail::gpu {

/// The embedding of a position, as a Sinusoidal has it.
struct Sinusoids {
  const std::uint64_t* turns = nullptr;  // for each channel
  const float* is_cosine = nullptr;
  std::int64_t offset = 0;

  __host__ __device__ float operator()(std::int64_t position, Index channel) const {
    const Phasor angle = phasor_at(turns[channel], wrapped_sum(position, offset));
    return is_cosine[channel] != 0 ? angle.cos : angle.sin;
  }
};

/// The embedding of a position, as a Learnable has it.
struct LearnedRows {
  const float* weights = nullptr;  // from the row of position 0
  Index rows = 0, width = 0;

  __host__ __device__ float operator()(std::int64_t position, Index channel) const {
    return position >= 0 && position < rows ? weights[position * width + channel] : NAN;
  }
};

template <class Embedding>
struct EmbeddingTerm {
  Embedding embedding;
  TokenPositions positions;

  struct Row {
    const Embedding& embedding;
    std::int64_t position;

    __host__ __device__ float operator()(Index channel) const { return embedding(position, channel); }
  };

  __host__ __device__ Row row(Index batch, Index /*head*/, Index token) const {
    return {embedding, positions(batch, token)};
  }
};

struct BiasTerm {
  cuda::BiasView bias;
  TokenPositions queries, keys;

  struct Row {
    const BiasTerm& term;
    Index batch;
    int head;
    std::int64_t query;

    __host__ __device__ float operator()(Index key) const {
      return term.bias.bias(head, wrapped_difference(term.keys(batch, key), query));
    }
  };

  __host__ __device__ Row row(Index batch, Index head, Index query) const {
    return {*this, batch, static_cast<int>(head), queries(batch, query)};
  }
};

}  // namespace posenc::detail::gpu
