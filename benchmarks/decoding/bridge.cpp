// The examples' decoder behind a C interface, so that main.py can time it in turn with transformers.
// A call that fails prints why, and returns null or false.
#include <chrono>
#include <span>

#include "benchmarks/support/report_errors.hpp"
#include "examples/support/decoder/greedy.hpp"
#include "examples/support/decoder/load_model.hpp"

using posenc::Index;

extern "C" {

examples::Model* open_model(const char* folder) {
  return or_report([&] { return new examples::Model(examples::load_model(folder)); });
}

void close_model(const examples::Model* model) { delete model; }

/// Fills text[prompt..length) with greedy tokens. seconds[0] is the time to the first, and seconds[1] that of the rest.
bool generate(const examples::Model* model, int threads, Index* text, Index prompt, Index length, double* seconds) {
  return or_report([&] {
    using Clock = std::chrono::steady_clock;
    Eigen::ThreadPool pool(threads);
    const auto start = Clock::now();
    examples::Decoder decoder(*model, pool, {.capacity = length - 1});
    text[prompt] = examples::next_token(decoder, std::span(text, text + prompt));
    const auto prompt_read = Clock::now();
    for (Index at = prompt + 1; at < length; ++at) text[at] = examples::next_token(decoder, text[at - 1]);
    seconds[0] = std::chrono::duration<double>(prompt_read - start).count();
    seconds[1] = std::chrono::duration<double>(Clock::now() - prompt_read).count();
    return true;
  });
}

}  // extern "C"
