// One run for main.py: trains a byte-level model, and measures its loss by position on held-out text. With
// --tuning-steps it then extends the model under each RoPE scaling. Each line of output is one of
//
//   step LENGTH LOSS                          after each step of training
//   window                                    after each held-out sequence
//   losses SCALING TUNING_STEPS LOSS...       the mean at each position, in nats
#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include <CLI/CLI.hpp>
#include <posenc/posenc.hpp>

#include "benchmarks/support/training/trainer.hpp"
#include "examples/support/output.h"
#include "text.hpp"

namespace {

using posenc::Index;
using training::Model;

struct Flags {
  std::string text;
  std::string encoding;
  training::ModelOptions model = {.vocabulary = Text::vocabulary};
  Index step_tokens = 0;
  Index length = 0;
  Index growing_steps = 0;
  training::TrainerOptions trainer;
  Index tuning_length = 0;
  training::TrainerOptions tuning;
  Index tested_length = 0;
  Index windows = 0;
  Index stride = 0;
};

// Streams 0 and 1 of a seed are the model's. So every encoding and scaling sees the same batches.
constexpr std::uint32_t training_stream = 2, tuning_stream = 3;

// Sequences double four times during the first `growing_steps`. Among 256 keys from the first step, NoPE and a learned
// table do not find the previous byte in a short training.
Index length_at(Index step, Index growing_steps, Index length) {
  constexpr Index doublings = 4;
  if (step >= growing_steps) return length;
  return std::max<Index>(length >> (doublings - doublings * step / growing_steps), 1);
}

void train(Model& model, const training::TrainerOptions& options, const Text& text, Index step_tokens, Index length,
           Index growing_steps, std::uint32_t stream) {
  training::Random random(model.options().seed, stream);
  for (training::Trainer trainer(model, options); !trainer.finished();) {
    const Index now = length_at(trainer.steps_done(), growing_steps, length);
    std::printf("step %td %.4f\n", length, trainer.step(text.training_batch(step_tokens / now, now, random)));
    flush_output_or_exit();
  }
}

// The windows start a stride apart, all the way round the held-out part. So each stride of positions scores each of its
// bytes once, and no position gains from easier text.
void measure(const Model& model, const Text& text, const Flags& flags, const char* scaling, Index tuning_steps) {
  training::Pass pass;
  Eigen::VectorXd sums = Eigen::VectorXd::Zero(flags.tested_length);
  for (Index window = 0; window < flags.windows; ++window) {
    const auto losses = pass.forward(model, text.held_out_window(window * flags.stride, flags.tested_length));
    sums += Eigen::Map<const Eigen::VectorXf>(losses.data(), flags.tested_length).cast<double>();
    std::printf("window\n");
    flush_output_or_exit();
  }
  if (!sums.allFinite()) throw std::runtime_error("the held-out loss is not finite");
  std::printf("losses %s %td", scaling, tuning_steps);
  for (const double sum : sums) std::printf(" %.6f", sum / static_cast<double>(flags.windows));
  std::printf("\n");
}

void extend(const Model& trained, const Text& text, const Flags& flags) {
  const auto* const rope = trained.encoding().get_if<posenc::Rope<float>>();
  if (rope == nullptr) throw std::invalid_argument("--tuning-steps needs the encoding rope, got " + flags.encoding);
  const double factor = static_cast<double>(flags.tuning_length) / static_cast<double>(flags.length);
  const std::vector<std::pair<const char*, posenc::RopeScaling>> scalings = {
      {"none", {}},
      {"pi", posenc::PositionInterpolation{.factor = factor}},
      {"ntk", posenc::Ntk{.factor = factor}},
      {"yarn", posenc::Yarn{.factor = factor, .original_length = flags.length}}};
  for (const auto& [name, scaling] : scalings) {
    posenc::RopeOptions options = rope->options();
    options.scaling = scaling;
    Model model = trained;
    model.set_encoding(posenc::Rope<float>(options));
    if (name != scalings.front().first) measure(model, text, flags, name, 0);  // unscaled, it is `trained` itself
    train(model, flags.tuning, text, flags.step_tokens, flags.tuning_length, 0, tuning_stream);
    measure(model, text, flags, name, flags.tuning.steps);
  }
}

void run(const Flags& flags) {
  const Text text(flags.text, flags.windows * flags.stride);
  // A learnable table gets a row for every tested position, though training reaches only the first of them.
  Model model(flags.model, training::initial_encoding(flags.encoding, flags.model, flags.tested_length));
  train(model, flags.trainer, text, flags.step_tokens, flags.length, flags.growing_steps, training_stream);
  measure(model, text, flags, "none", 0);
  if (flags.tuning.steps > 0) extend(model, text, flags);
}

}  // namespace

int main(int argc, char** argv) try {
  check_output_at_exit();
  Flags flags;
  CLI::App app("Trains one byte-level model, and prints its held-out loss by position");
  const auto add_positive = [&](const char* name, auto& value, const char* meaning = "") {
    return app.add_option(name, value, meaning)->check(CLI::Range(1e-9, 1e9))->required();
  };
  app.add_option("--text", flags.text)->check(CLI::ExistingFile)->required();
  app.add_option("--encoding", flags.encoding)->required();
  app.add_option("--seed", flags.model.seed);
  add_positive("--layers", flags.model.layers);
  add_positive("--d-model", flags.model.d_model);
  add_positive("--heads", flags.model.heads);
  add_positive("--d-ff", flags.model.d_ff);
  add_positive("--step-tokens", flags.step_tokens, "in a batch, whatever its length");
  add_positive("--length", flags.length, "to train at");
  add_positive("--steps", flags.trainer.steps);
  app.add_option("--growing-steps", flags.growing_steps, "the first, on shorter sequences")
      ->check(CLI::Range(0, 1 << 30));
  add_positive("--rate", flags.trainer.rate);
  add_positive("--tested-length", flags.tested_length);
  add_positive("--windows", flags.windows, "held-out sequences");
  add_positive("--stride", flags.stride, "bytes between their starts");
  add_positive("--tuning-steps", flags.tuning.steps, "extend the model, and fine-tune it this long")
      ->required(false)
      ->needs(add_positive("--tuning-length", flags.tuning_length)->required(false))
      ->needs(add_positive("--tuning-rate", flags.tuning.rate)->required(false));
  CLI11_PARSE(app, argc, argv);
  run(flags);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
