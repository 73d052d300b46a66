// Randomised positions (Ruoss et al. 2023, arXiv 2305.16843): a short sequence takes a sorted sample of a long range,
// so training meets the positions and distances of longer inputs. It is no new encoding, and works with any of them.
//
// Draw once for each batch, in evaluation too. Give the same Positions to encode_embeddings, and to every layer's
// attention as key_positions. A KvCache counts its own positions, so decode from your own tensors with keys_encoded.
#pragma once

#include <posenc/posenc.hpp>

#include <algorithm>
#include <iterator>
#include <numeric>
#include <random>
#include <string>
#include <vector>

namespace example {

/// For Positions::of: `tokens` ascending ids from [0, max_length), with every such set equally likely.
inline std::vector<posenc::Index> random_positions(posenc::Index tokens, posenc::Index max_length,
                                                   std::mt19937_64& generator) {
  if (tokens < 0 || tokens > max_length) {
    throw posenc::Error("random_positions: tokens must be between 0 and max_length " + std::to_string(max_length) +
                        ", got " + std::to_string(tokens));
  }
  std::vector<posenc::Index> all(static_cast<std::size_t>(max_length)), chosen;
  std::iota(all.begin(), all.end(), 0);
  std::sample(all.begin(), all.end(), std::back_inserter(chosen), tokens, generator);  // it keeps their order
  return chosen;
}

}  // namespace example
