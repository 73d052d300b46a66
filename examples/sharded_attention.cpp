// Causal attention over a sequence that no single process holds. Each MPI rank has the queries, keys and values of its
// own run of tokens. The ranks' queries visit every rank in turn, and merge_attention joins the partial results, so
// keys and values never move. Set the number of ranks with POSENC_RANKS=3 examples/run sharded_attention.
#include <posenc/posenc.hpp>

#include <mpi.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <limits>
#include <random>
#include <vector>

#include "support/output.h"

namespace {

using posenc::Index;
using Tensor = Eigen::Tensor<float, 4, Eigen::RowMajor>;
using Sums = Eigen::Tensor<double, 3, Eigen::RowMajor>;
using Encoding = posenc::AnyEncoding<float>;

constexpr Index heads = 4, kv_heads = 2, head_dim = 32, tokens = 701;

/// A rank's run of tokens.
struct Shard {
  Index first, count;
};

/// Stands for a model's projection: any rank can make any token's row, and gets the same one.
Tensor rows_of(unsigned tensor, Index head_count, Shard shard) {
  Tensor rows(1, head_count, shard.count, head_dim);
  for (Index token = 0; token < shard.count; ++token) {
    std::mt19937 random(3 * static_cast<unsigned>(shard.first + token) + tensor);
    std::uniform_real_distribution<float> uniform(-1, 1);
    for (Index i = 0; i < head_count * head_dim; ++i) rows(0, i / head_dim, token, i % head_dim) = uniform(random);
  }
  return rows;
}

/// The result for this rank's queries.
Tensor attend_across_ranks(const Encoding& encoding, const std::vector<Shard>& shards, int rank) {
  const Shard own = shards[static_cast<std::size_t>(rank)];
  const Tensor q = rows_of(0, heads, own), k = rows_of(1, kv_heads, own), v = rows_of(2, kv_heads, own);
  Tensor out(1, heads, own.count, head_dim);
  Sums out_sums(1, heads, own.count);

  for (int owner = 0; owner < std::ssize(shards); ++owner) {
    const Shard asking = shards[static_cast<std::size_t>(owner)];
    Tensor visitors = owner == rank ? q : Tensor(1, heads, asking.count, head_dim), part(visitors.dimensions());
    Sums part_sums(1, heads, asking.count);
    const auto values = static_cast<int>(part.size()), sums = static_cast<int>(part_sums.size());
    MPI_Bcast(visitors.data(), values, MPI_FLOAT, owner, MPI_COMM_WORLD);

    // The offset places the queries among this rank's keys, for the mask. Their positions follow from the keys'.
    posenc::attention(encoding, visitors, k, v, owner == rank ? out : part,
                      {.causal = true,
                       .query_offset = asking.first - own.first,
                       .key_positions = posenc::Positions::from(own.first),
                       .log_sum_exp = owner == rank ? out_sums : part_sums});

    if (owner != rank) {
      MPI_Send(part.data(), values, MPI_FLOAT, owner, 0, MPI_COMM_WORLD);
      MPI_Send(part_sums.data(), sums, MPI_DOUBLE, owner, 0, MPI_COMM_WORLD);
      continue;
    }
    for (int other = 0; other < std::ssize(shards); ++other) {
      if (other == rank) continue;
      MPI_Recv(part.data(), values, MPI_FLOAT, other, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      MPI_Recv(part_sums.data(), sums, MPI_DOUBLE, other, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      posenc::merge_attention(out, out_sums, part, part_sums);
    }
  }
  return out;
}

/// Only this check builds the whole sequence. It gives infinity for a NaN, which a maximum might drop.
double difference_from_one_process(const Encoding& encoding, const Tensor& out, Shard own) {
  const Shard all{0, tokens};
  Tensor whole(1, heads, tokens, head_dim);
  posenc::attention(encoding, rows_of(0, heads, all), rows_of(1, kv_heads, all), rows_of(2, kv_heads, all), whole,
                    {.causal = true});
  double largest = 0;
  for (Index i = 0; i < out.size(); ++i) {
    const Index head = i / (own.count * head_dim), token = i / head_dim % own.count;
    const double difference = std::abs(out.data()[i] - whole(0, head, own.first + token, i % head_dim));
    largest = std::isnan(difference) ? std::numeric_limits<double>::infinity() : std::max(largest, difference);
  }
  return largest;
}

/// Each larger than the one before. The rank `idle`, if there is one, gets no tokens.
std::vector<Shard> uneven_shards(int ranks, int idle) {
  const auto weight = [&](int rank) { return rank == idle ? 0 : rank + 1; };
  Index total = 0, so_far = 0, first = 0;
  for (int rank = 0; rank < ranks; ++rank) total += weight(rank);
  std::vector<Shard> shards;
  for (int rank = 0; rank < ranks; ++rank) {
    so_far += weight(rank);
    shards.push_back({first, tokens * so_far / total - first});
    first += shards.back().count;
  }
  return shards;
}

}  // namespace

int main(int argc, char** argv) {
  check_output_at_exit();
  MPI_Init(&argc, &argv);
  int rank = 0, ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);

  const posenc::Yarn yarn{.factor = 4, .original_length = 256};
  const std::vector<std::pair<const char*, Encoding>> encodings = {
      {"RoPE with YaRN", posenc::Rope<float>({.head_dim = head_dim, .scaling = yarn})},
      {"ALiBi", posenc::Alibi<float>({.heads = heads})},
      {"T5", posenc::T5Bias<float>({.heads = heads, .bidirectional = false})}};
  const double tolerance = head_dim * std::numeric_limits<float>::epsilon();  // a rounding for each term of a score

  bool equal = true;
  for (int idle = -1; idle < (ranks > 1 ? ranks : 0); ++idle) {
    const std::vector<Shard> shards = uneven_shards(ranks, idle);
    if (rank == 0) {
      std::printf("tokens on each rank:");
      for (const Shard shard : shards) std::printf(" %td", shard.count);
      std::printf("\n");
    }
    for (const auto& [name, encoding] : encodings) {
      const Tensor out = attend_across_ranks(encoding, shards, rank);
      double difference = difference_from_one_process(encoding, out, shards[static_cast<std::size_t>(rank)]);
      MPI_Allreduce(MPI_IN_PLACE, &difference, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
      if (rank == 0) std::printf("  %-15s differs from one process by %.1e\n", name, difference);
      equal = equal && difference <= tolerance;
    }
  }
  if (rank == 0) std::printf("%s within %.1e.\n", equal ? "All are" : "NOT all are", tolerance);
  MPI_Finalize();
  return equal ? EXIT_SUCCESS : EXIT_FAILURE;
}
