// Puts a layer into words, by asking its AnyEncoding what it holds.
#pragma once

#include <posenc/hf/layer.hpp>
#include <posenc/posenc.hpp>

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <numbers>
#include <optional>
#include <sstream>
#include <string>
#include <vector>

namespace examples {

using posenc::Index;

template <class... Parts>
std::string words(const Parts&... parts) {
  std::ostringstream out;
  (out << ... << parts);
  return out.str();
}

/// In positions; infinite for a pair that stands still.
inline double wavelength(double frequency) { return 2 * std::numbers::pi / std::abs(frequency); }

class Description {
 public:
  explicit Description(const posenc::hf::Layer<float>& layer) : trained_length_(layer.trained_length) {
    if (layer.encoding.get_if<posenc::NoPE<float>>() || layer.encoding.get_if<posenc::QueryScale<float>>()) {
      say("position", "is not encoded (NoPE): only a causal mask or other layers tell order");
    }
    describe(layer.encoding);
    if (layer.unrotate_output) say("output", "is turned back by the query's position");
    describe_mask(layer);
    say("heads", layer.heads, " for queries and ", layer.kv_heads, " for keys, of ", layer.head_dim, " channels");
    if (layer.value_dim != layer.head_dim) say("values", "have ", layer.value_dim, " channels");
    if (layer.keys_from) say("keys", "and values are those of layer ", *layer.keys_from);
    const double ratio = layer.scale * std::sqrt(static_cast<double>(layer.head_dim));
    say("scale", "q . k is multiplied by ", layer.scale, ", which is ", ratio, " / sqrt(", layer.head_dim, ")");
    if (layer.softcap) say("softcap", "scores are squeezed by tanh to within ", *layer.softcap, " of zero");
    if (layer.sink_logits) say("sinks", "each head has a learned logit that joins the softmax, with no value");
    for (const std::string& what : layer.unhandled) say("unhandled", "the layer ", what);
  }

  const std::string& text() const { return text_; }

  /// In radians per position, one for each pair of channels; none unless the encoding is rotary or sinusoidal.
  const std::vector<double>& frequencies() const { return frequencies_; }

 private:
  template <class... Parts>
  void say(const char* topic, const Parts&... parts) {
    text_ += words("  ", std::left, std::setw(13), topic, parts..., '\n');
  }

  void describe_mask(const posenc::hf::Layer<float>& layer) {
    say("mask", layer.causal ? "causal: a query sees no later key" : "a query sees earlier and later keys");
    if (layer.bidirectional_images) say("images", "a token of an image also sees the rest of that image");
    if (layer.window) say("window", "a query sees keys less than ", *layer.window, " tokens away");
    if (layer.chunk) say("chunk", "a query sees only keys in its own block of ", *layer.chunk, " tokens");
    if (!layer.window && !layer.chunk) say("window", "none");
  }

  void describe(const posenc::AnyEncoding<float>& encoding) {
    if (const auto* chain = encoding.get_if<posenc::Chain<float>>()) {
      describe(chain->first());
      describe(chain->second());
    }
    if (const auto* rope = encoding.get_if<posenc::Rope<float>>()) describe_rope(*rope);
    if (const auto* waves = encoding.get_if<posenc::Sinusoidal<float>>()) describe_sinusoids(waves->options());
    if (const auto* table = encoding.get_if<posenc::Learnable<float>>()) {
      say("position", "a learned table is added to the embeddings, once, before the first layer");
      say("table", table->options().max_length, " positions of ", table->options().d_model,
          " channels, with position 0 in row ", table->options().offset, "; a longer input is an error");
    }
    if (const auto* alibi = encoding.get_if<posenc::Alibi<float>>()) {
      const auto [least, most] = std::minmax_element(alibi->slopes().begin(), alibi->slopes().end());
      say("position", "ALiBi: each score falls by its head's slope times the distance");
      say("slopes", "from ", *most, " down to ", *least);
    }
    if (const auto* t5 = encoding.get_if<posenc::T5Bias<float>>()) {
      say("position", "each score gains a learned bias for its head and its bucket of distances");
      say("buckets", t5->options().buckets,
          t5->options().bidirectional ? ", half for each direction" : ", looking back", "; distances of ",
          t5->options().max_distance, " and more look alike");
    }
    if (const auto* grid = encoding.get_if<posenc::GridSinusoidal<float>>()) {
      say("position", "fixed sinusoids of a patch's place in the grid are added to the embeddings, once");
      say("layout", grid->options().d_model, " channels, in a block for each of ", grid->options().axes.size(),
          " axes");
    }
    if (const auto* bias = encoding.get_if<posenc::GridBias<float>>()) {
      say("position", "each score gains a learned bias for its head and its offset in rows and columns");
      say("grid", bias->options().rows, " x ", bias->options().columns, " patches");
    }
    if (const auto* keys = encoding.get_if<posenc::RelativeKeys<float>>()) {
      say("position", "each key gains a learned vector for its distance from the query");
      say("distances", "beyond ", keys->options().left, " before and ", keys->options().right, " after look alike");
    }
    if (const auto* scale = encoding.get_if<posenc::QueryScale<float>>()) {
      const auto [beta, interval, offset] = scale->options();
      say("queries", "are multiplied by 1 + ", beta, " ln(1 + floor((position + ", offset, ") / ", interval,
          ")), so by ", scale->scale_at(static_cast<double>(interval - offset)), " at position ", interval - offset);
    }
  }

  void describe_rope(const posenc::Rope<float>& rope) {
    const posenc::RopeOptions& options = rope.options();
    const Index pairs = std::ssize(rope.frequencies()), first = options.rotary_offset;
    say("position", "RoPE turns queries and keys, with theta ", std::setprecision(9), options.theta);
    say("channels", first, " to ", first + 2 * pairs - 1, " of the head's ", options.head_dim, " make ", pairs,
        " pairs");
    if (options.layout == posenc::PairLayout::half_split) {
      say("layout", "half-split: channel ", first, " pairs with ", first + pairs, ", and so on");
    } else {
      say("layout", "interleaved: channel ", first, " pairs with ", first + 1, ", and so on");
    }
    if (!options.pair_axes.empty()) {
      std::string axes;
      for (const Index axis : options.pair_axes) axes += words(axis);
      say("axes", "each pair follows one of ", rope.limits().axes, " axes of position: ", axes);
    }
    const std::string scaling = scaling_in_words(options.scaling);
    say("scaling", scaling.empty() ? "none" : scaling);
    if (rope.attention_factor() != 1) say("gain", "the turned channels of q and k grow by ", rope.attention_factor());
    describe_frequencies(rope.frequencies(), !scaling.empty());
  }

  static std::string scaling_in_words(const posenc::RopeScaling& scaling) {
    if (const auto* s = scaling.get_if<posenc::PositionInterpolation>()) {
      return words("linear: every pair is slowed by ", s->factor);
    }
    if (const auto* s = scaling.get_if<posenc::Ntk>()) {
      return words("NTK: a larger theta keeps the fastest pair and slows the slowest by ", s->factor);
    }
    if (const auto* s = scaling.get_if<posenc::DynamicNtk>()) {
      return words("dynamic NTK by ", s->factor, ": theta grows beyond ", s->original_length, " tokens (see --length)");
    }
    if (const auto* s = scaling.get_if<posenc::Yarn>()) {
      return "YaRN: " + blend_in_words(s->factor, s->original_length, s->beta_slow, s->beta_fast);
    }
    if (const auto* s = scaling.get_if<posenc::Llama3>()) {
      return "Llama 3: " + blend_in_words(s->factor, s->original_length, s->low_freq_factor, s->high_freq_factor);
    }
    if (const auto* s = scaling.get_if<posenc::LongRope>()) {
      return words("LongRoPE: a factor for each pair, from another list beyond ", s->original_length,
                   " tokens (see --length)");
    }
    return scaling.get_if<posenc::Frequencies>() ? "the model has its own list of frequencies" : "";
  }

  static std::string blend_in_words(double factor, Index length, double few, double many) {
    return words("pairs whose turns in ", length, " tokens are under ", few, " are slowed by ", factor, "; over ", many,
                 ", kept", few < many ? "; between, blended" : "");
  }

  void describe_sinusoids(const posenc::SinusoidalOptions& options) {
    say("position", "fixed sinusoids are added to the embeddings, once, before the first layer");
    say("layout", options.d_model, " channels: ",
        options.layout == posenc::PairLayout::half_split ? "all sines, then all cosines" : "sine, cosine, sine...");
    if (options.offset != 0) say("offset", "the first token has position ", options.offset);
    const Index pairs = options.endpoint ? options.d_model / 2 : (options.d_model + 1) / 2;
    const double steps = options.endpoint ? static_cast<double>(pairs - 1) : static_cast<double>(options.d_model) / 2;
    std::vector<double> frequencies;
    for (Index i = 0; i < pairs; ++i) frequencies.push_back(std::pow(options.theta, -static_cast<double>(i) / steps));
    describe_frequencies(frequencies);
  }

  void describe_frequencies(const std::vector<double>& frequencies, bool scaled = false) {
    frequencies_ = frequencies;
    std::vector<double> lengths;
    for (const double frequency : frequencies) {
      if (frequency != 0) lengths.push_back(wavelength(frequency));
    }
    const Index moving = std::ssize(lengths), still = std::ssize(frequencies) - moving;
    if (still > 0) say("still", still, " of the pairs have frequency 0 and never turn");
    if (moving == 0) return;
    if (*std::min_element(frequencies.begin(), frequencies.end()) < 0) say("direction", "opposite to the usual one");
    std::sort(lengths.begin(), lengths.end());
    say("wavelengths", std::fixed, std::setprecision(1), "from ", lengths.front(), " to ", lengths.back(), " tokens",
        scaled ? ", after scaling" : "");
    if (!trained_length_) return;
    const auto longer = std::upper_bound(lengths.begin(), lengths.end(), static_cast<double>(*trained_length_));
    say("", lengths.end() - longer, " of ", moving, " pairs make less than one turn in the trained length of ",
        *trained_length_);
  }

  std::optional<Index> trained_length_;
  std::string text_;
  std::vector<double> frequencies_;
};

}  // namespace examples
