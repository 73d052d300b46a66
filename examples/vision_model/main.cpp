// Names what an image shows with a ViT, at the size that it was trained on and at others. It reads a binary PPM from
// standard input; main.py decodes any other format:
//
//   examples/run vision_model --image photo.jpg --size 224 --size 512x384
//
// The model is in vit.hpp.
#include <CLI/CLI.hpp>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <iostream>
#include <numeric>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "examples/support/output.h"
#include "load_vit.hpp"

namespace {

using examples::ImageSize;
using posenc::Index;

/// The model's own size, and one with the image's proportions and about twice the patches.
std::vector<ImageSize> default_sizes(const examples::Vit& vit, const examples::Image& image) {
  const auto patches = static_cast<double>(2 * vit.trained_side() * vit.trained_side());
  const auto side = [&](int along, int across) {
    const double ratio = static_cast<double>(image.dimension(along)) / static_cast<double>(image.dimension(across));
    return vit.patch_size * std::lround(std::clamp(std::sqrt(patches * ratio), 1.0, patches));
  };
  return {{vit.image_size, vit.image_size}, {.width = side(1, 0), .height = side(0, 1)}};
}

void print_heading(const examples::Vit& vit, ImageSize size) {
  const Index columns = size.width / vit.patch_size, rows = size.height / vit.patch_size, side = vit.trained_side();
  std::printf("%tdx%td pixels, %tdx%td patches: ", size.width, size.height, columns, rows);
  if (columns == side && rows == side) {
    std::printf("the table as it was trained\n");
  } else {
    std::printf("the table resized from %tdx%td\n", side, side);
  }
}

void print_labels(const examples::Vit& vit, const examples::Row& logits, Index top) {
  std::vector<Index> order(vit.labels.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](Index a, Index b) { return logits(a) > logits(b); });
  order.resize(static_cast<std::size_t>(std::min(top, logits.size())));
  const examples::Row odds = (logits.array() - logits.maxCoeff()).exp();
  std::printf("  probability     logit  label\n");
  for (const Index id : order) {
    std::printf("  %10.1f%%  %8.4f  %s\n", 100 * odds(id) / odds.sum(), logits(id),
                vit.labels[static_cast<std::size_t>(id)].c_str());
  }
}

}  // namespace

int main(int argc, char** argv) try {
  check_output_at_exit();
  std::string folder;
  std::vector<Index> sides;
  Index top = 5;
  int threads = std::max(static_cast<int>(std::thread::hardware_concurrency()), 1);

  CLI::App app("Prints the likeliest labels of the binary PPM image on standard input.");
  app.add_option("--model", folder, "A folder with a ViT's configs and safetensors weights")->required();
  app.add_option("--size", sides, "A width and a height in pixels; may be repeated")->check(CLI::Range(1, 8192));
  app.add_option("--top", top, "How many labels to print")->check(CLI::Range(1, 1 << 24));
  app.add_option("--threads", threads, "One for each core by default")->check(CLI::Range(1, 1024));
  CLI11_PARSE(app, argc, argv);
  if (sides.size() % 2 != 0) throw std::invalid_argument("each --size needs a width and a height");

  const examples::Image image = examples::read_ppm(std::cin);
  const examples::Vit vit = examples::load_vit(folder);
  std::vector<ImageSize> sizes;
  for (std::size_t i = 0; i < sides.size(); i += 2) sizes.push_back({.width = sides[i], .height = sides[i + 1]});
  if (sizes.empty()) sizes = default_sizes(vit, image);
  for (const ImageSize size : sizes) vit.check_size(size);

  Eigen::ThreadPool pool(threads);
  for (const ImageSize size : sizes) {
    const examples::Row logits = vit.logits(vit.preprocessor(image, size), pool);
    print_heading(vit, size);
    print_labels(vit, logits, top);
    flush_output_or_exit();
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return EXIT_FAILURE;
}
