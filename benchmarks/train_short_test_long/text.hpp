// Text: a file's bytes, split into a part to train on and a held-out end.
#pragma once

#include <fstream>
#include <iterator>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "benchmarks/support/training/batch.hpp"
#include "benchmarks/support/training/random.hpp"

class Text {
 public:
  using Index = training::Index;

  static constexpr Index vocabulary = 256;

  Text(const std::string& path, Index held_out) {
    std::ifstream file(path, std::ios::binary);
    for (std::istreambuf_iterator<char> byte(file), end; byte != end; ++byte) {
      trained_.push_back(static_cast<unsigned char>(*byte));
    }
    require(held_out, "to hold out");
    held_out_.assign(trained_.end() - held_out, trained_.end());
    trained_.erase(trained_.end() - held_out, trained_.end());
  }

  /// Sequences from random places, each with `length` bytes to predict.
  training::Batch training_batch(Index sequences, Index length, training::Random& random) const {
    require(length + 1, "to train on");
    training::Batch batch;
    for (Index i = 0; i < sequences; ++i) {
      const auto first = trained_.begin() + random.between(0, std::ssize(trained_) - length - 1);
      batch.add(std::span(first, first + length + 1));
    }
    return batch;
  }

  /// One sequence from byte `first` of the held-out part, which starts again where it ends.
  training::Batch held_out_window(Index first, Index length) const {
    std::vector<training::Token> window;
    for (Index i = first; i <= first + length; ++i) window.push_back(held_out_.begin()[i % std::ssize(held_out_)]);
    training::Batch batch;
    batch.add(window);
    return batch;
  }

 private:
  void require(Index bytes, const std::string& purpose) const {
    if (std::ssize(trained_) >= bytes) return;
    throw std::invalid_argument("the text must have " + std::to_string(bytes) + " bytes " + purpose + ", got " +
                                std::to_string(trained_.size()));
  }

  std::vector<training::Token> trained_, held_out_;
};
