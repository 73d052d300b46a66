// Continues a text with a Llama or GPT-2 model, in token ids, one a line. main.py puts a tokenizer around it:
//
//   examples/run language_model --model openai-community/gpt2 --prompt "The night ferry" --tokens 40
//
// The model itself is in examples/support/decoder/; start at decoder.hpp.
#include <CLI/CLI.hpp>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <string>
#include <thread>
#include <vector>

#include "examples/support/decoder/greedy.hpp"
#include "examples/support/decoder/load_model.hpp"
#include "examples/support/output.h"

namespace {

using posenc::Index;
using Clock = std::chrono::steady_clock;

void report(const char* phase, Index tokens, std::chrono::duration<double> time) {
  std::fprintf(stderr, "%s: %td tokens in %.2f s, %.1f tokens/s\n", phase, tokens, time.count(),
               static_cast<double>(tokens) / time.count());
}

void write_tokens(const examples::Model& model, Eigen::ThreadPool& pool, const std::vector<Index>& prompt, Index most) {
  examples::Decoder decoder(model, pool, {.capacity = std::ssize(prompt) + most - 1});
  const auto start = Clock::now();
  Index token = examples::next_token(decoder, prompt), steps = 0;
  const auto prompt_read = Clock::now();
  while (std::count(model.end_tokens.begin(), model.end_tokens.end(), token) == 0) {
    std::printf("%td\n", token);
    flush_output_or_exit();
    if (steps + 1 == most) break;
    token = examples::next_token(decoder, token);
    ++steps;
  }
  report("prompt", std::ssize(prompt), prompt_read - start);
  if (steps > 0) report("decoding", steps, Clock::now() - prompt_read);
}

}  // namespace

int main(int argc, char** argv) try {
  check_output_at_exit();
  std::string folder;
  std::vector<Index> prompt;
  Index tokens = 64;
  int threads = std::max(static_cast<int>(std::thread::hardware_concurrency()), 1);

  CLI::App app("Prints the greedy continuation of a prompt, as token ids.");
  app.add_option("--model", folder, "A folder with config.json and safetensors weights")->required();
  app.add_option("--ids", prompt, "The prompt's token ids")->required();
  app.add_option("--tokens", tokens, "Stop after this many, or at the end of the text")->check(CLI::Range(1, 1 << 16));
  app.add_option("--threads", threads, "One for each core by default")->check(CLI::Range(1, 1024));
  CLI11_PARSE(app, argc, argv);

  const examples::Model model = examples::load_model(folder);
  if (model.trained_length && std::ssize(prompt) + tokens - 1 > *model.trained_length) {
    std::fprintf(stderr, "note: the text may outgrow the %td tokens that the model was trained on\n",
                 *model.trained_length);
  }
  Eigen::ThreadPool pool(threads);
  write_tokens(model, pool, prompt, tokens);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return EXIT_FAILURE;
}
