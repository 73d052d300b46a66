// The measurements behind main.py, which holds the settings.
//
//   train     trains one model. Prints `loss STEP LOSS` as it goes, then `accuracy LENGTH ACCURACY` for each length.
//   analyse   reads the attention that `train` saved. Prints `distance VALUE` for each row of the reply, and
//             `divergence LAYER VALUE` for each other model.
#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <map>
#include <string>
#include <vector>

#include <CLI/CLI.hpp>
#include <posenc/posenc.hpp>

#include "benchmarks/support/training/trainer.hpp"
#include "exact_match.hpp"
#include "examples/support/output.h"
#include "probe.hpp"
#include "sampler.hpp"

namespace length_study {
namespace {

const std::map<std::string, bool Format::*> parts = {{"input", &Format::input},
                                                     {"computation", &Format::computation},
                                                     {"output", &Format::output},
                                                     {"update", &Format::update},
                                                     {"remaining", &Format::remaining}};

struct Run {
  std::string task, encoding, attention_file;
  std::vector<std::string> scratchpad;
  std::uint32_t data_seed = 0;
  Index batch = 0, trained_length = 0, tested_length = 0, test_examples = 0, probe_examples = 16;
  double curriculum = 0;
  training::ModelOptions model{.vocabulary = vocabulary};
  training::TrainerOptions trainer;

  Format scratchpad_format() const {
    Format chosen;
    for (const std::string& part : scratchpad) chosen.*parts.at(part) = true;
    return chosen;
  }

  /// The longest example of a step. It grows evenly from 1 during the curriculum's share of the steps.
  Index longest_at(Index step) const {
    const double done = static_cast<double>(step) / static_cast<double>(trainer.steps);
    if (done >= curriculum) return trained_length;
    return 1 + static_cast<Index>(done / curriculum * static_cast<double>(trained_length - 1));
  }

  // Streams 0 and 1 seed the weights.
  Sampler training_sampler() const { return {task, scratchpad_format(), Random(data_seed, 2)}; }

  /// The same for every encoding and seed.
  std::vector<Example> test_set(Index length, Index count) const {
    Sampler sampler(task, scratchpad_format(), Random(static_cast<std::uint32_t>(length), 3));
    std::vector<Example> examples(static_cast<std::size_t>(count));
    for (Example& example : examples) example = sampler.example(length);
    return examples;
  }
};

void print_now(const char* name, Index index, double value) {
  std::printf("%s %td %.6g\n", name, index, value);
  flush_output_or_exit();
}

training::Model trained_model(const Run& run) {
  const Index positions = positions_needed(run.test_set(std::max(run.trained_length, run.tested_length), 1).front());
  training::Model model(run.model, training::initial_encoding(run.encoding, run.model, positions));
  training::Trainer trainer(model, run.trainer);
  Sampler sampler = run.training_sampler();
  training::Batch batch;
  while (!trainer.finished()) {
    sampler.fill(batch, run.batch, run.longest_at(trainer.steps_done()));
    const double loss = trainer.step(batch);
    if (trainer.steps_done() % 50 == 0) print_now("loss", trainer.steps_done(), loss);
  }
  return model;
}

void train(const Run& run) {
  const training::Model model = trained_model(run);
  for (Index length = 1; length <= run.tested_length; ++length) {
    print_now("accuracy", length, exact_match(model, run.test_set(length, run.test_examples)));
  }
  if (run.attention_file.empty()) return;
  Probe(model, run.test_set(run.trained_length, run.probe_examples)).save(run.attention_file);
}

void analyse(const std::string& file, const std::vector<std::string>& others) {
  const Probe probe(file);
  for (Index layer = 0; layer < probe.layers(); ++layer) {
    for (const double distance : posenc::attended_distances(probe.reply_weights(layer))) {
      std::printf("distance %.6f\n", distance);
    }
  }
  for (const std::string& other_file : others) {
    const Probe other(other_file);
    for (Index layer = 0; layer < probe.layers(); ++layer) {
      print_now("divergence", layer, posenc::layer_divergence(probe.weights(layer), other.weights(layer)));
    }
  }
}

void add_flags(CLI::App& command, Run& run) {
  command.add_option("--task", run.task)->required();
  command.add_option("--encoding", run.encoding)->required();
  command.add_option("--scratchpad", run.scratchpad, "the parts of a step")->check(CLI::IsMember(parts));
  command.add_option("--attention", run.attention_file, "a file for `analyse`");
  command.add_option("--data-seed", run.data_seed);
  command.add_option("--weights-seed", run.model.seed);
  command.add_option("--curriculum", run.curriculum)->check(CLI::Range(0.0, 1.0));
  command.add_option("--embedding-deviation", run.model.embedding_deviation)->check(CLI::PositiveNumber);
  command.add_option("--rate", run.trainer.rate)->check(CLI::PositiveNumber);
  command.add_option("--score-table-rate", run.trainer.score_table_rate)->check(CLI::PositiveNumber);
  const std::map<std::string, Index*> counts = {{"--layers", &run.model.layers},
                                                {"--d-model", &run.model.d_model},
                                                {"--heads", &run.model.heads},
                                                {"--d-ff", &run.model.d_ff},
                                                {"--steps", &run.trainer.steps},
                                                {"--batch", &run.batch},
                                                {"--trained-length", &run.trained_length},
                                                {"--tested-length", &run.tested_length},
                                                {"--test-examples", &run.test_examples}};
  for (const auto& [flag, count] : counts) command.add_option(flag, *count)->required()->check(CLI::PositiveNumber);
}

}  // namespace
}  // namespace length_study

int main(int argc, char** argv) try {
  check_output_at_exit();
  CLI::App app("One run of the length-generalisation study");
  app.require_subcommand(1);

  length_study::Run run;
  length_study::add_flags(*app.add_subcommand("train")->callback([&] { length_study::train(run); }), run);

  std::string file;
  std::vector<std::string> others;
  CLI::App& analyse = *app.add_subcommand("analyse")->callback([&] { length_study::analyse(file, others); });
  analyse.add_option("file", file, "a model's attention")->required();
  analyse.add_option("others", others, "that of the models to compare it with");

  CLI11_PARSE(app, argc, argv);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
