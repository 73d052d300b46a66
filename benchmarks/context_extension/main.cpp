// One pass of a RoPE model over a text, for main.py. Reads token ids from stdin. For each position it prints the
// position and the loss, in nats, of predicting the token after it.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <exception>
#include <iostream>
#include <iterator>
#include <map>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include <CLI/CLI.hpp>
#include <posenc/posenc.hpp>

#include "examples/support/decoder/decoder.hpp"
#include "examples/support/decoder/load_model.hpp"
#include "examples/support/output.h"

namespace {

using posenc::Index;

struct Flags {
  std::string model;
  std::string scaling = "none";
  double factor = 1;
  Index trained_length = 0;
  std::optional<Index> capacity;
  std::optional<Index> sinks;
  Index chunk = 512;
  Index first = 0;
  int threads = 1;
};

std::map<std::string, posenc::RopeScaling> scalings(double factor, Index trained_length) {
  return {{"none", {}},
          {"pi", posenc::PositionInterpolation{.factor = factor}},
          {"ntk", posenc::Ntk{.factor = factor}},
          {"dynamic", posenc::DynamicNtk{.factor = factor, .original_length = trained_length}},
          {"yarn", posenc::Yarn{.factor = factor, .original_length = trained_length}}};
}

posenc::Rope<float> scaled_rope(const examples::Model& model, const posenc::RopeScaling& scaling) {
  const auto* own = model.encoding.get_if<posenc::Rope<float>>();
  if (own == nullptr) throw std::invalid_argument("the model must use RoPE, got another encoding");
  posenc::RopeOptions options = own->options();
  options.scaling = {};
  if (!std::ranges::equal(posenc::Rope<float>(options).frequencies(), own->frequencies())) {
    throw std::invalid_argument("the model's RoPE must be unscaled, got one that config.json already scales");
  }
  options.scaling = scaling;
  return posenc::Rope<float>(options);
}

float cross_entropy(const Eigen::Ref<const examples::Row>& logits, Index target) {
  const float largest = logits.maxCoeff();
  // Weights below e^-60 add nothing, and would be slow where they are subnormal.
  const float loss = std::log((logits.array() - largest).max(-60.0F).exp().sum()) + largest - logits(target);
  if (!std::isfinite(loss)) throw std::runtime_error("the loss is not finite: the weights may be damaged");
  return loss;
}

std::vector<Index> read_tokens(Index vocabulary) {
  std::vector<Index> tokens(std::istream_iterator<Index>(std::cin), {});
  const auto known = [&](Index token) { return token >= 0 && token < vocabulary; };
  if (!std::cin.eof() || tokens.size() < 2 || !std::ranges::all_of(tokens, known)) {
    throw std::invalid_argument("stdin must hold two or more token ids from 0 to " + std::to_string(vocabulary - 1));
  }
  return tokens;
}

void print_losses(const Flags& flags) {
  const examples::Model model = examples::load_model(flags.model);
  const std::vector<Index> tokens = read_tokens(model.vocabulary());
  const Index length = std::ssize(tokens) - 1, capacity = flags.capacity.value_or(length);
  const posenc::Rope<float> rope = scaled_rope(model, scalings(flags.factor, flags.trained_length).at(flags.scaling));
  Eigen::ThreadPool pool(flags.threads);
  examples::Decoder decoder(model, pool,
                            {.capacity = capacity, .sinks = flags.sinks, .encoding = rope.at_length(capacity)});

  for (Index start = 0; start < length; start += flags.chunk) {
    const Index end = std::min(start + flags.chunk, length);
    const std::span chunk(tokens.begin() + start, tokens.begin() + end);
    const auto logits = decoder.feed(chunk, end > flags.first ? examples::Logits::all : examples::Logits::last);
    for (Index position = start; position < end; ++position) {
      const Index next = tokens[static_cast<std::size_t>(position + 1)];
      if (position < flags.first) {
        std::printf("%td\n", position);
      } else {
        std::printf("%td %.6f\n", position, static_cast<double>(cross_entropy(logits.row(position - start), next)));
      }
    }
    flush_output_or_exit();
  }
}

}  // namespace

int main(int argc, char** argv) try {
  check_output_at_exit();
  Flags flags;
  CLI::App app("Prints a RoPE model's loss at each position of the token ids on stdin");
  app.add_option("--model", flags.model, "its folder")->required();
  app.add_option("--scaling", flags.scaling)->check(CLI::IsMember(scalings(1, 1)));
  app.add_option("--factor", flags.factor, "the new length over the trained one");
  app.add_option("--trained-length", flags.trained_length, "for dynamic and yarn");
  app.add_option("--capacity", flags.capacity, "of the cache; the whole text by default");
  app.add_option("--sinks", flags.sinks, "stream, and keep this many first tokens");
  app.add_option("--chunk", flags.chunk, "tokens fed at once")->check(CLI::Range(1, 1 << 16));
  app.add_option("--first", flags.first, "earlier positions are printed without a loss");
  app.add_option("--threads", flags.threads)->check(CLI::Range(1, 1024));
  CLI11_PARSE(app, argc, argv);
  print_losses(flags);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
