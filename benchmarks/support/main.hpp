// The main of a Google Benchmark program. Unlike BENCHMARK_MAIN, it fails if a report cannot be written.
#pragma once

#include <benchmark/benchmark.h>

#include <cstdio>
#include <cstdlib>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "examples/support/output.h"

namespace bench {

/// Google Benchmark shows the file of --benchmark_out to its reporter alone, and never checks it.
template <class Reporter>
struct CheckedReporter : Reporter {
  using Reporter::Reporter;

  void Finalize() override {
    Reporter::Finalize();
    if (this->GetOutputStream().flush()) return;
    std::fputs("cannot write the file of --benchmark_out\n", stderr);
    std::exit(EXIT_FAILURE);
  }
};

/// As Google Benchmark reads it: the last argument that starts with `prefix`, or else the environment's `variable`.
inline std::string flag_value(std::span<char*> arguments, std::string_view prefix, const char* variable) {
  const char* value = std::getenv(variable);
  for (const char* argument : arguments) {
    if (std::string_view(argument).starts_with(prefix)) value = argument + prefix.size();
  }
  return value == nullptr ? "" : value;
}

/// Null if no file is asked for.
inline std::unique_ptr<benchmark::BenchmarkReporter> file_reporter(std::span<char*> arguments) {
  using Console = benchmark::ConsoleReporter;
  if (flag_value(arguments, "--benchmark_out=", "BENCHMARK_OUT").empty()) return nullptr;
  const std::string style = flag_value(arguments, "--benchmark_out_format=", "BENCHMARK_OUT_FORMAT");
  if (style == "console") return std::make_unique<CheckedReporter<Console>>(Console::OO_None);
  BENCHMARK_DISABLE_DEPRECATED_WARNING
  if (style == "csv") return std::make_unique<CheckedReporter<benchmark::CSVReporter>>();
  BENCHMARK_RESTORE_DEPRECATED_WARNING
  return std::make_unique<CheckedReporter<benchmark::JSONReporter>>();
}

inline int run_benchmarks(int argc, char** argv) {
  check_output_at_exit();
  const auto to_file = file_reporter({argv, argv + argc});
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return EXIT_FAILURE;
  benchmark::RunSpecifiedBenchmarks(nullptr, to_file.get());
  benchmark::Shutdown();
  return EXIT_SUCCESS;
}

}  // namespace bench
