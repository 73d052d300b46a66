// A Vision Transformer that classifies images of any size (Dosovitskiy et al. 2020, arXiv 2010.11929).
//
// Its tokens are a class token and then the image's patches, row by row. Position enters once, from a learned table
// with a row for each token, so another grid of patches needs another table: see encoding_for.
#pragma once

#include <algorithm>
#include <stdexcept>
#include <string>
#include <vector>

#include <posenc/encodings/resize_grid.hpp>
#include <posenc/posenc.hpp>

#include "examples/support/transformer/block.hpp"
#include "preprocessor.hpp"

namespace examples {

struct Vit {
  /// Time grows with the square of their number, and at this many ViT-Base takes minutes.
  static constexpr Index max_patches = 128 * 128;

  posenc::Learnable<float> encoding;  ///< for trained_side() x trained_side() patches
  Index image_size = 0;               ///< the side of the images that it was trained on, in pixels
  Index patch_size = 0;
  Index heads = 0;
  Index head_dim = 0;
  Preprocessor preprocessor = {};
  std::vector<std::string> labels = {};

  Linear patch_embedding = {};  ///< of a patch's [colour, y, x]
  Row class_token = {};
  std::vector<Block> blocks = {};
  Norm final_norm = {};
  Linear classifier = {};

  Index trained_side() const { return image_size / patch_size; }

  void check_size(ImageSize size) const {
    const Index rows = size.height / patch_size, columns = size.width / patch_size;
    if (rows >= 1 && columns >= 1 && rows <= max_patches / columns) return;
    throw std::invalid_argument("a size must hold from 1 to " + std::to_string(max_patches) + " whole patches of " +
                                std::to_string(patch_size) + "x" + std::to_string(patch_size) + " pixels, got " +
                                std::to_string(size.width) + "x" + std::to_string(size.height));
  }

  /// The class token keeps its row, and the patches' rows are resized as a grid. For the trained grid that is a copy.
  posenc::Learnable<float> encoding_for(Index rows, Index columns, const posenc::ResizeOptions& options = {}) const {
    const Index width = class_token.size(), side = trained_side();
    posenc::Learnable<float> resized({.d_model = width, .max_length = 1 + rows * columns});
    const float* const from = encoding.weights().data();
    float* const to = resized.weights().data();
    std::copy_n(from, width, to);
    posenc::resize_grid(posenc::View<const float, 3>(from + width, {side, side, width}),
                        posenc::View<float, 3>(to + width, {rows, columns, width}), options);
    return resized;
  }

  /// One for each label. As in transformers, pixels beyond the last whole patch are left out.
  Row logits(const Pixels& pixels, Eigen::ThreadPool& pool, const posenc::ResizeOptions& options = {}) const {
    check_size({.width = pixels.dimension(1), .height = pixels.dimension(0)});
    const Index rows = pixels.dimension(0) / patch_size, columns = pixels.dimension(1) / patch_size;
    const posenc::Learnable<float> resized = encoding_for(rows, columns, options);

    Matrix x(1 + rows * columns, class_token.size());
    x << class_token, patch_embedding(patches_of(pixels, rows, columns), pool);
    posenc::encode_embeddings(resized, posenc::View<float, 3>(x.data(), {1, x.rows(), x.cols()}));
    for (const Block& block : blocks) {
      Matrix qkv = block.qkv(block.attention_norm(x), pool), out(x.rows(), heads * head_dim);
      const posenc::View<float, 4> all = heads_of(qkv, head_dim);
      posenc::attention(resized, all.slice(1, 0, heads), all.slice(1, heads, heads), all.slice(1, 2 * heads, heads),
                        heads_of(out, head_dim), {.threads = pool});
      x += block.attention_output(out, pool);
      x += block.mlp(x, pool);
    }
    const Matrix scores = classifier(final_norm(x.topRows(1)), pool);
    if (!scores.allFinite()) throw std::runtime_error("the logits are not finite: the weights may be damaged");
    return scores;
  }

 private:
  /// A row for each patch, so that the model's convolution is one matrix product.
  Matrix patches_of(const Pixels& pixels, Index rows, Index columns) const {
    const Index area = patch_size * patch_size;
    Matrix patches(rows * columns, 3 * area);
    for (Index y = 0; y < rows * patch_size; ++y) {
      for (Index x = 0; x < columns * patch_size; ++x) {
        const Index patch = y / patch_size * columns + x / patch_size;
        const Index inside = y % patch_size * patch_size + x % patch_size;
        for (Index colour = 0; colour < 3; ++colour) patches(patch, colour * area + inside) = pixels(y, x, colour);
      }
    }
    return patches;
  }
};

}  // namespace examples
