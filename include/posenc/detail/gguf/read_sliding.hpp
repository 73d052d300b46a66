// Which layers see only nearby keys, and how near.
#pragma once

#include <vector>

#include "../config/plan.hpp"
#include "keys.hpp"
#include "traits.hpp"

namespace posenc::detail::gguf_reader {

class SlidingLayers {
 public:
  SlidingLayers(Keys& keys, const Sliding& traits, Index blocks) : mask_(traits.mask), slides_(to_size(blocks)) {
    read_size(keys, traits);
    if (size_ != 0) read_pattern(keys, traits);
    keys.confirm(size_key, {static_cast<double>(size_)});
    keys.confirm(pattern_key, {slides_.begin(), slides_.end()});
  }

  bool has(Index layer) const { return slides_[to_size(layer)] != 0; }

  void restrict_keys_of(LayerPlan& layer) const {
    if (mask_ == Mask::chunk) {
      layer.chunk = size_;
    } else {
      layer.window = mask_ == Mask::window ? size_ : size_ / 2 + 1;
    }
    // Without the causal mask, llama.cpp's window or chunk still hides only earlier keys.
    if (!layer.causal && mask_ != Mask::two_sided_window) {
      layer.unhandled.emplace_back("sees every later key in llama.cpp, as attention.causal is false");
    }
  }

 private:
  static constexpr std::string_view size_key = "attention.sliding_window",
                                    pattern_key = "attention.sliding_window_pattern";

  void read_size(Keys& keys, const Sliding& traits) {
    if (traits.pattern == Pattern::none) return;
    if (mask_ != Mask::chunk) {
      size_ = keys.whole(size_key, traits.window == 0 ? 0 : 1, max_context, traits.window);
      return;
    }
    size_ = traits.window.value_or(0);
    const Value* stated = keys.peek(size_key);
    keys.require(stated == nullptr || stated->numbers != std::vector<double>{0}, size_key,
                 "not be 0, with which llama.cpp leaves the last layer alone without RoPE");
  }

  void read_pattern(Keys& keys, const Sliding& traits) {
    const Index blocks = std::ssize(slides_);
    const Value* stated = traits.pattern == Pattern::all ? nullptr : keys.peek(pattern_key);
    if (traits.pattern == Pattern::listed || (stated != nullptr && stated->is_list)) {
      slides_ = keys.wholes(pattern_key, blocks, 1);
      return;
    }
    const Index period = stated == nullptr ? traits.period : keys.whole(pattern_key, 0, max_layers);
    const Index global = traits.pattern == Pattern::global_first ? 0 : period - 1;
    for (Index i = 0; i < blocks; ++i) slides_[to_size(i)] = Index{period == 0 || i % period != global};
  }

  Mask mask_;
  Index size_ = 0;
  std::vector<Index> slides_;
};

}  // namespace posenc::detail::gguf_reader
