// Says what each layer of a Hugging Face model does with position:  examples/run inspect path/to/config.json
#include <posenc/hf.hpp>

#include <CLI/CLI.hpp>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iomanip>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "../support/output.h"
#include "describe.hpp"

namespace {

using examples::words;
using posenc::Index;
using posenc::hf::Stack;

struct Report {
  std::string text;
  std::optional<std::string> csv = {};
};

/// Layers that do the same.
struct Group {
  std::string text;
  std::vector<double> frequencies;
  std::vector<Index> layers = {};
};

/// "0-4, 6, 8-9"
std::string as_ranges(const std::vector<Index>& layers) {
  std::string text;
  for (std::size_t first = 0, last = 0; first < layers.size(); first = ++last) {
    while (last + 1 < layers.size() && layers[last + 1] == layers[last] + 1) ++last;
    text += words(first == 0 ? "" : ", ", layers[first], last == first ? "" : words('-', layers[last]));
  }
  return text;
}

Group inspect_layer(const posenc::hf::Config& config, Stack stack, Index index, Index length) try {
  if (!config.has_attention(index, stack)) return {"  no self-attention, so no encoding\n", {}};
  posenc::hf::Layer<float> layer = config.layer<float>(index, stack);
  if (length > 0) layer.encoding = layer.encoding.at_length(length);
  const examples::Description description(layer);
  return {description.text(), description.frequencies()};
} catch (const posenc::Error& error) {  // a sound config may still have a layer that no Layer expresses
  return {words("  ", error.what(), '\n'), {}};
}

void inspect_stack(const posenc::hf::Config& config, Stack stack, Index length, Report& report) {
  const char* const name = stack == Stack::encoder ? "encoder" : "decoder";
  std::vector<Group> groups;
  for (Index index = 0; index < config.layers(stack); ++index) {
    const Group layer = inspect_layer(config, stack, index, length);
    auto group = std::find_if(groups.begin(), groups.end(), [&](const Group& other) {
      return other.text == layer.text && other.frequencies == layer.frequencies;
    });
    if (group == groups.end()) group = groups.insert(group, layer);
    group->layers.push_back(index);
    if (!report.csv) continue;
    for (Index pair = 0; const double frequency : layer.frequencies) {
      *report.csv += words(std::setprecision(17), name, ',', index, ',', pair++, ',', frequency, ',',
                           examples::wavelength(frequency), '\n');
    }
  }
  for (const Group& group : groups) {
    report.text +=
        words('\n', name, group.layers.size() == 1 ? " layer " : " layers ", as_ranges(group.layers), '\n', group.text);
  }
}

}  // namespace

int main(int argc, char** argv) try {
  check_output_at_exit();
  std::string path = POSENC_SOURCE_DIR "/examples/inspect/config.json", treat_as, csv_path;
  Index length = 0;

  CLI::App app("Says what each layer of a Hugging Face model does with position.");
  app.add_option("path", path, "A config.json or a model's folder; a made-up sample by default");
  app.add_option("--treat-as", treat_as, "Read it as this model type, such as llama");
  app.add_option("--length", length, "The context length, for scalings that depend on it")
      ->check(CLI::Range(Index{1}, Index{1} << 40));
  app.add_option("--csv", csv_path, "Write the frequency of each pair of each layer to this file");
  CLI11_PARSE(app, argc, argv);

  const auto config = posenc::hf::Config::load(path, {.treat_as = treat_as});
  Report report{words("model type ", config.model_type(), '\n')};
  if (!csv_path.empty()) report.csv = "stack,layer,pair,radians_per_token,wavelength_in_tokens\n";
  for (const Stack stack : config.stacks()) inspect_stack(config, stack, length, report);

  if (report.csv) {
    std::error_code absent;
    if (std::filesystem::equivalent(csv_path, path, absent) ||
        std::filesystem::equivalent(csv_path, path + "/config.json", absent)) {
      throw std::runtime_error("--csv would overwrite the config, " + csv_path);
    }
    std::ofstream csv(csv_path);
    csv << *report.csv;
    csv.close();
    if (!csv) throw std::runtime_error("cannot write " + csv_path);
  }
  std::fputs(report.text.c_str(), stdout);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return EXIT_FAILURE;
}
