// A RoPE that gives each channel an axis, where Rope gives each pair one. HunYuan-VL's decoder has it.
//
//   head_dim 8, sections {4, 4}      frequency   a b c d a b c d        channel i pairs with j = i + head_dim / 2:
//                                    axis        0 0 0 0 1 1 1 1
//                                                                       y[i] = x[i] cos(angle[i]) - x[j] sin(angle[i])
//   angle[c] = position on c's axis x c's frequency                     y[j] = x[j] cos(angle[j]) + x[i] sin(angle[j])
//
// The two angles of a pair differ, so this is no rotation: lengths change, and scores depend on where two tokens stand
// and not only on their offset. A pair even loses a dimension where its angles are a quarter turn apart. Hence it is
// not `relative` and has no decode_keys. Where all axes agree, as for text, it is Rope.
#pragma once

#include <posenc/posenc.hpp>

#include <cmath>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace example {

struct ChannelRopeOptions {
  posenc::Index head_dim = 0;
  std::vector<posenc::Index> sections = {};  ///< the channels of each axis, in order; twice HunYuan-VL's mrope_section
  double theta = 1e4;
};

template <class T = float>
class ChannelRope {
 public:
  using Scalar = T;
  static constexpr posenc::Stages stages = posenc::Stages::query | posenc::Stages::key;

  explicit ChannelRope(const ChannelRopeOptions& options) {
    const posenc::Rope<Scalar> plain({.head_dim = options.head_dim, .theta = options.theta});
    frequencies_ = plain.frequencies();
    limits_ = {.head_dim = options.head_dim, .axes = 0, .fingerprint = plain.limits().fingerprint};
    const std::string rule = "ChannelRope: sections must be positive and add up to head_dim (" +
                             std::to_string(options.head_dim) + "), got ";
    for (const posenc::Index channels : options.sections) {
      if (channels < 1 || channels > options.head_dim - std::ssize(axes_)) {
        throw posenc::Error(rule + std::to_string(channels) + " after " + std::to_string(axes_.size()) + " channels");
      }
      axes_.insert(axes_.end(), static_cast<std::size_t>(channels), limits_.axes++);
      limits_.fingerprint = (limits_.fingerprint ^ static_cast<std::uint64_t>(channels)) * 0x100000001b3;
    }
    if (std::ssize(axes_) != options.head_dim) throw posenc::Error(rule + std::to_string(axes_.size()));
  }

  posenc::Limits limits() const { return limits_; }

  void encode_queries(posenc::View<Scalar, 3> q, const posenc::Tokens& tokens) const { mix(q, tokens, Pass::forward); }
  void encode_keys(posenc::View<Scalar, 3> k, const posenc::Tokens& tokens) const { mix(k, tokens, Pass::forward); }

  void encode_queries_backward(posenc::View<Scalar, 3> d_q, const posenc::Tokens& tokens) const {
    mix(d_q, tokens, Pass::backward);
  }

  void encode_keys_backward(posenc::View<Scalar, 3> d_k, const posenc::Tokens& tokens) const {
    mix(d_k, tokens, Pass::backward);
  }

 private:
  enum class Pass { forward, backward };

  /// x is [heads, tokens, head_dim], any part of the whole. The backward pass uses each pair's matrix transposed.
  void mix(posenc::View<Scalar, 3> x, const posenc::Tokens& tokens, Pass pass) const {
    for (posenc::Index token = 0; token < x.extent(1); ++token) {
      for (std::size_t i = 0, j = frequencies_.size(); i < frequencies_.size(); ++i, ++j) {
        const double first = tokens.position(token, axes_[i]) * frequencies_[i];
        const double second = tokens.position(token, axes_[j]) * frequencies_[i];
        const double i_to_i = std::cos(first), j_to_j = std::cos(second);
        double j_to_i = -std::sin(first), i_to_j = std::sin(second);
        if (pass == Pass::backward) std::swap(j_to_i, i_to_j);
        for (posenc::Index head = 0; head < x.extent(0); ++head) {
          const double x_i = x(head, token, i), x_j = x(head, token, j);
          x(head, token, i) = static_cast<Scalar>(x_i * i_to_i + x_j * j_to_i);
          x(head, token, j) = static_cast<Scalar>(x_j * j_to_j + x_i * i_to_j);
        }
      }
    }
  }

  std::vector<double> frequencies_;  // of each pair
  std::vector<posenc::Index> axes_;  // of each channel
  posenc::Limits limits_;
};

static_assert(posenc::DifferentiableEncoding<ChannelRope<>>);

}  // namespace example
