// Runs the library's attention on an oracle::Problem.
#pragma once

#include <array>
#include <posenc/posenc.hpp>

#include "support/buffer.hpp"
#include "support/oracle.hpp"

namespace posenc::test {

struct Route {
  /// Calls reference_attention in place of attention.
  bool reference = false;
  Memory memory = {};
  Threads threads = {};
  /// Receives the attention weights.
  View<float, 4> weights = {};
  /// Asks for no log-sum-exp, which allows some shortcuts.
  bool only_output = false;
};

/// A problem's tensors in guarded memory, and the options that go with them.
template <class Q, class Kv = Q>
struct Staged {
  Buffer<Q> q, out;
  Buffer<Kv> k, v;
  Buffer<bool> mask;
  Buffer<float> bias;
  Buffer<double> log_sum_exp;
  Buffer<std::int32_t> key_ranges;
  Buffer<float> sink_logits;
  AttentionOptions options;

  Staged(const oracle::Problem& problem, const Route& route)
      : q(problem.q, route.memory),
        out(Shape{problem.q.extent(0), problem.q.extent(1), problem.q.extent(2), problem.v.extent(3)}, route.memory),
        k(problem.k, route.memory),
        v(problem.v, route.memory),
        mask(problem.mask, route.memory),
        bias(problem.bias, route.memory),
        log_sum_exp(Shape{problem.q.extent(0), 1, problem.q.extent(1), problem.q.extent(2)}, route.memory),
        key_ranges(problem.key_ranges, route.memory),
        sink_logits(problem.sink_logits, route.memory),
        options{.causal = problem.causal,
                .window = problem.window,
                .scale = problem.scale,
                .softcap = problem.softcap,
                .query_offset = problem.query_offset,
                .keys_encoded = problem.keys_encoded,
                .log_sum_exp = log_sum_exp.rows(),
                .threads = route.threads,
                .attention_weights = route.weights,
                .chunk = problem.chunk,
                .sink_logits = sink_logits.vector()} {
    if (route.only_output) options.log_sum_exp = {};
    if (!problem.key_ranges.empty()) options.key_ranges = key_ranges.rows();
    if (problem.query_positions) options.query_positions = positions_of(*problem.query_positions);
    if (problem.key_positions) options.key_positions = positions_of(*problem.key_positions);
    if (!problem.mask.empty()) options.mask = mask.view();
    if (!problem.bias.empty()) options.bias = bias.view();
  }

  oracle::Answer answer() const {
    const Grid result = out.grid(), sums = log_sum_exp.grid();
    const Shape rows = {result.extent(0), result.extent(1), result.extent(2), 1};
    return {result, Grid(rows, {sums.cells().begin(), sums.cells().end()})};
  }
};

/// Of the output and the log-sum-exp: within the solution's tolerance, or bit for bit.
testing::AssertionResult agrees(const oracle::Answer& actual, const oracle::Solution& solution);
testing::AssertionResult identical(const oracle::Answer& actual, const oracle::Answer& expected);

/// Q is the element of q and the output, and Kv that of k and v. Checks the guards, and that the
/// inputs stay as they were. The kernels are slow to compile, so attend.cpp lists the instances.
template <class Scalar, class Q = Scalar, class Kv = Q>
oracle::Answer attend(const AnyEncoding<Scalar>& encoding, const oracle::Problem& problem, const Route& route = {});

/// The outputs of two calls at once, each from a thread of a pool of two, and each given that same pool.
/// Checks that they gave it jobs.
std::array<Grid, 2> attend_inside_a_full_pool(const AnyEncoding<float>& encoding, const oracle::Problem& problem);

/// Compares the output and the log-sum-exp with what the oracle makes of the same rounded inputs.
template <class Scalar, class Q = Scalar, class Kv = Q>
testing::AssertionResult matches_oracle(const AnyEncoding<Scalar>& encoding, const oracle::Formula& formula,
                                        oracle::Problem problem, const Route& route = {});

}  // namespace posenc::test
