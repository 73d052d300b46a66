// Succeeds if a config is read. It builds no layer, as that would compile every encoding.
#include <posenc/hf.hpp>

#include <cstdlib>

int main() {
  const auto config = posenc::hf::Config::parse(R"({"model_type": "llama", "num_hidden_layers": 3})");
  return config.layers() == 3 ? EXIT_SUCCESS : EXIT_FAILURE;
}
