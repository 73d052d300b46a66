// Trains an encoding of your own. A KERPLE learns another's r1 and r2 from attention's output alone.
#include <cstdio>
#include <cstdlib>

#include "../support/output.h"
#include "kerple.hpp"

namespace {

using Kerple = example::Kerple<float>;
using Heads = Eigen::Tensor<float, 4, Eigen::RowMajor>;  // [batch, heads, tokens, head_dim]
using Weights = Eigen::Tensor<float, 2, Eigen::RowMajor>;

constexpr posenc::Index heads = 2, tokens = 48, head_dim = 8;

Heads random_heads() {
  Heads x(1, heads, tokens, head_dim);
  Eigen::Map<Eigen::VectorXf>(x.data(), x.size()).setRandom();
  return x;
}

/// The gradient, by the weights, of half the squared distance between attention's output and `target`.
Weights gradient(const Kerple& kerple, const Heads& q, const Heads& k, const Heads& v, const Heads& target) {
  Heads out(target.dimensions());
  Eigen::Tensor<double, 3, Eigen::RowMajor> log_sum_exp(1, heads, tokens);
  const posenc::AttentionOptions options{.causal = true, .log_sum_exp = log_sum_exp};
  posenc::attention(kerple, q, k, v, out, options);

  const Heads d_out = out - target;
  Weights d_weights(heads, 2);
  d_weights.setZero();  // it is added to, as layers may share an encoding
  posenc::attention_backward(kerple, q, k, v, out, d_out, {.weights = d_weights}, options);
  return d_weights;
}

void show(const Kerple& kerple) {
  for (posenc::Index head = 0; head < heads; ++head) std::printf("%12.3f%8.3f", kerple.r1(head), kerple.r2(head));
  std::printf("\n");
}

}  // namespace

int main() {
  check_output_at_exit();
  Kerple teacher(heads), student(heads);
  Eigen::Map<Eigen::Array4f> wanted(teacher.weights().data()), learned(student.weights().data());
  wanted = Eigen::Array4f(2, 0.5, 0.75, 3).log();

  const Heads q = random_heads(), k = random_heads(), v = random_heads();
  Heads target(v.dimensions());
  posenc::attention(teacher, q, k, v, target, {.causal = true});

  std::printf("Gradient descent on r1 and r2 in the bias -r1 ln(1 + r2 distance):\n\n");
  std::printf("%-8s%12s%8s%12s%8s\n", "step", "head 0: r1", "r2", "head 1: r1", "r2");
  constexpr float rate = 0.03F, momentum = 0.9F;
  Eigen::Array4f velocity = Eigen::Array4f::Zero();
  for (int step = 0; step <= 250; ++step) {
    if (step % 50 == 0) {
      std::printf("%-8d", step);
      show(student);
    }
    velocity = momentum * velocity - rate * Eigen::Array4f::Map(gradient(student, q, k, v, target).data());
    learned += velocity;
  }
  std::printf("%-8s", "teacher");
  show(teacher);

  const bool recovered = ((learned - wanted).abs() < 0.01F).all();
  std::printf("\nThe student is %s 1%% of the teacher.\n", recovered ? "within" : "NOT within");
  return recovered ? EXIT_SUCCESS : EXIT_FAILURE;
}
