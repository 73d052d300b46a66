// Plants faults in a RoPE kernel, and has each one explained:  examples/run diagnose_rope path/to/config.json
#include <posenc/hf.hpp>
#include <posenc/posenc.hpp>

#include <CLI/CLI.hpp>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <string>
#include <vector>

#include "../support/output.h"

namespace {

using posenc::Index;

/// Stands for your engine's kernel. diagnose_rope only ever calls it.
struct Kernel {
  std::vector<double> frequencies;
  Index first_channel = 0;
  bool interleaved = false;
  double gain = 1;
  double (*angle)(Index position, double frequency) = [](Index p, double f) { return static_cast<double>(p) * f; };

  void operator()(float* head, Index position) const {
    float* first = head + first_channel;
    for (const double frequency : frequencies) {
      float* const second = first + (interleaved ? 1 : std::ssize(frequencies));
      const auto cos = static_cast<float>(gain * std::cos(angle(position, frequency)));
      const auto sin = static_cast<float>(gain * std::sin(angle(position, frequency)));
      const float x = *first, y = *second;
      *first = x * cos - y * sin;
      *second = x * sin + y * cos;
      first += interleaved ? 2 : 1;
    }
  }
};

/// A model may chain its Rope with another encoding.
const posenc::Rope<float>* rope_in(const posenc::AnyEncoding<float>& encoding) {
  const auto* chain = encoding.get_if<posenc::Chain<float>>();
  if (chain == nullptr) return encoding.get_if<posenc::Rope<float>>();
  const auto* rope = rope_in(chain->first());
  return rope != nullptr ? rope : rope_in(chain->second());
}

std::vector<double> plain_frequencies(double theta, std::size_t pairs) {
  return posenc::Rope<float>({.head_dim = 2 * static_cast<Index>(pairs), .theta = theta}).frequencies();
}

void show_faults(const posenc::Rope<float>& expected) {
  const posenc::RopeOptions& options = expected.options();
  const Kernel right{expected.frequencies(), options.rotary_offset, options.layout == posenc::PairLayout::interleaved,
                     expected.attention_factor()};
  const auto show = [&](const char* title, const auto& plant) {
    Kernel kernel = right;
    plant(kernel);
    std::printf("# %s\n%s\n\n", title, posenc::diagnose_rope(expected, kernel).explanation.c_str());
  };

  show("A right kernel", [](Kernel&) {});
  show("It pairs the wrong channels", [](Kernel& k) { k.interleaved = !k.interleaved; });
  show("It ignores the config's rope_scaling", [&](Kernel& k) {
    k.frequencies = plain_frequencies(options.theta, k.frequencies.size());
    k.gain = 1;
  });
  show("It turns half as many channels, with constants of its own",
       [](Kernel& k) { k.frequencies = plain_frequencies(25000, (k.frequencies.size() + 1) / 2); });
  show("It stretches q and k", [](Kernel& k) { k.gain *= 1.1; });
  show("It counts from 1, and turns backwards",
       [](Kernel& k) { k.angle = [](Index p, double f) { return -static_cast<double>(p + 1) * f; }; });
  show("It multiplies in float", [](Kernel& k) {
    k.angle = [](Index p, double f) -> double { return static_cast<float>(p) * static_cast<float>(f); };
  });
  show("It holds positions in bfloat16", [](Kernel& k) {
    k.angle = [](Index p, double f) { return static_cast<float>(Eigen::bfloat16(static_cast<float>(p))) * f; };
  });
  show("Its table has 2048 rows",
       [](Kernel& k) { k.angle = [](Index p, double f) { return static_cast<double>(p % 2048) * f; }; });
  show("It does nothing", [](Kernel& k) { k.frequencies.clear(); });
}

}  // namespace

int main(int argc, char** argv) try {
  check_output_at_exit();
  std::string path = POSENC_SOURCE_DIR "/examples/diagnose_rope/config.json";
  Index index = 0;

  CLI::App app("Plants faults in a RoPE kernel for a Hugging Face model, and shows what diagnose_rope says of each.");
  app.add_option("path", path, "A config.json or a model's folder; one shaped like Llama 3.1 by default");
  app.add_option("--layer", index, "The layer whose encoding is expected")->capture_default_str();
  CLI11_PARSE(app, argc, argv);

  const posenc::hf::Layer<float> layer = posenc::hf::Config::load(path).layer<float>(index);
  const posenc::Rope<float>* const expected = rope_in(layer.encoding);
  if (expected == nullptr) throw std::runtime_error("layer " + std::to_string(index) + " of " + path + " has no RoPE");
  show_faults(*expected);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return EXIT_FAILURE;
}
