// Says what each layer of a model does with position, or where two models differ.
//
//   examples/run inspect Qwen/Qwen3-8B
//   examples/run inspect path/to/config.json path/to/model.gguf
#include <CLI/CLI.hpp>

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <stdexcept>
#include <string>

#include "../support/output.h"
#include "report.hpp"

namespace {

constexpr int they_differ = 2;  // the exit status

void write_csv(const examples::InspectedModel& model, const std::string& path) {
  std::error_code absent;
  if (std::filesystem::equivalent(path, model.file, absent) || examples::is_gguf(path)) {
    throw std::runtime_error("--csv would overwrite the config, " + path);
  }
  std::ofstream csv(path);
  csv << examples::as_csv(model);
  csv.close();
  if (!csv) throw std::runtime_error("cannot write " + path);
}

template <class... Subject>
void print(bool json, const Subject&... subject) {
  // A file's name need not be UTF-8.
  const std::string text =
      json ? as_json(subject...).dump(2, ' ', false, examples::Facts::error_handler_t::replace) + '\n'
           : in_words(subject...);
  std::fputs(text.c_str(), stdout);
}

}  // namespace

int main(int argc, char** argv) try {
  check_output_at_exit();
  std::string path = POSENC_SOURCE_DIR "/examples/inspect/config.json", other_path, csv_path;
  posenc::hf::ConfigOptions options;
  posenc::Index length = 0;
  bool json = false;

  CLI::App app("Says what each layer of a model does with position, or where two models differ.");
  app.add_option("path", path,
                 "A config.json, a GGUF file, a folder with either, or OWNER/NAME on the Hugging Face hub; a made-up "
                 "sample by default");
  auto* const other =
      app.add_option("other", other_path, "A second model to compare it with; the status is 2 if they differ");
  app.add_option("--treat-as", options.treat_as, "Read a config.json as this model type, such as llama");
  app.add_option("--tower", options.tower, "Read this part of a multimodal config.json: vision or audio");
  app.add_option("--length", length, "The context length, for scalings that depend on it")
      ->check(CLI::Range(posenc::Index{1}, posenc::Index{1} << 40));
  app.add_option("--csv", csv_path, "Write the frequency of each pair of each layer to this file")->excludes(other);
  app.add_flag("--json", json, "Print JSON in place of words");
  CLI11_PARSE(app, argc, argv);

  const auto check_options_apply = [&](bool has_json_config) {
    if (has_json_config || (options.treat_as.empty() && options.tower.empty())) return;
    throw std::runtime_error("--treat-as and --tower need a config.json, got only GGUF");
  };
  const examples::InspectedModel model = examples::inspect_model(path, options, length);
  if (other->empty()) {
    check_options_apply(model.format == "hf");
    if (!csv_path.empty()) write_csv(model, csv_path);
    print(json, model);
    return EXIT_SUCCESS;
  }
  const examples::InspectedModel second = examples::inspect_model(other_path, options, length);
  check_options_apply(model.format == "hf" || second.format == "hf");
  const examples::Comparison comparison(model, second);
  print(json, model, second, comparison);
  return comparison.same() ? EXIT_SUCCESS : they_differ;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return EXIT_FAILURE;
}
