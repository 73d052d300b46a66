// Tables: what a cuda::Encoding copies to the device. It is taken from the host's encoding, so that frequencies, slopes
// and buckets have one source.
#pragma once

#include "../../encodings/alibi.hpp"
#include "../../encodings/any_encoding.hpp"
#include "../../encodings/learnable.hpp"
#include "../../encodings/nope.hpp"
#include "../../encodings/rope.hpp"
#include "../../encodings/sinusoidal.hpp"
#include "../../encodings/t5_bias.hpp"
#include "terms.cuh"

namespace posenc::detail::gpu {

template <class... Encodings>
struct OneOf {
  template <class E>
  static constexpr bool has = (std::same_as<E, Encodings> || ...);

  /// False if `any` holds none of them.
  template <class Visitor>
  static bool visit_held(const AnyEncoding<float>& any, const Visitor& visitor) {
    return ((any.get_if<Encodings>() != nullptr && (visitor(*any.get_if<Encodings>()), true)) || ...);
  }
};

using Supported = OneOf<Rope<float>, Sinusoidal<float>, Learnable<float>, Alibi<float>, T5Bias<float>, NoPE<float>>;

class Tables {
 public:
  template <class E>
  explicit Tables(const E& encoding) : limits(encoding.limits()), stages(stages_of(encoding)) {
    take(encoding);
  }

  static constexpr Check check{"cuda::Encoding"};

  Limits limits;
  Stages stages;
  int device = current_device(check);
  cuda::RopeView rope;
  cuda::BiasView bias;
  Sinusoids sinusoids;
  LearnedRows learned;

 private:
  template <std::same_as<AnyEncoding<float>> Any>  // a template, so that no other encoding converts to it
  void take(const Any& any) {
    check(Supported::visit_held(any, [this](const auto& held) { take(held); }),
          "the encoding must be a Rope, Sinusoidal, Learnable, Alibi, T5Bias or NoPE, got another, such as a Chain");
  }

  void take(const NoPE<float>& /*encoding*/) {}

  void take(const Rope<float>& encoding) {
    const Rotation<float> rotation = PlainRotation<Rope<float>>::of(encoding);
    const AngleTable<float>& angles = *rotation.angles;
    std::vector<std::uint8_t> axes(to_size(rotation.pairs));
    for (std::size_t pair = 0; pair < axes.size(); ++pair) axes[pair] = static_cast<std::uint8_t>(angles.axis[pair]);
    rope.axes_ = axes_.hold(check, std::move(axes));
    rope.turns_ = turns_.hold(check, angles.turns);
    if (limits.max_length != 0) rope.last_position_ = limits.max_length - 1;
    rope.gain_ = angles.gain;
    rope.pairs_ = static_cast<int>(rotation.pairs);
    rope.offset_ = static_cast<int>(rotation.offset);
    rope.interleaved_ = rotation.interleaved;
  }

  void take(const Sinusoidal<float>& encoding) {
    floats_ = DeviceArray<float>(check, encoding.is_cosine_);
    sinusoids = {turns_.hold(check, encoding.angles_.turns).on_device, floats_.data(), encoding.options().offset};
  }

  void take(const Learnable<float>& encoding) {
    const LearnableOptions& options = encoding.options();
    const float* const first = encoding.weights().data() + options.offset * options.d_model;
    floats_ = DeviceArray<float>(check, std::span(first, to_size(options.max_length * options.d_model)));
    learned = {floats_.data(), options.max_length, options.d_model};
  }

  void take(const Alibi<float>& encoding) {
    std::vector<float> slopes;
    for (const double slope : encoding.slopes()) slopes.push_back(static_cast<float>(slope));
    bias.weights_ = weights_.hold(check, std::move(slopes));
    bias.heads_ = static_cast<int>(limits.heads);
  }

  void take(const T5Bias<float>& encoding) {
    const T5BiasOptions& options = encoding.options();
    std::vector<std::int32_t> buckets;
    for (Index distance = -options.max_distance; distance <= options.max_distance; ++distance) {
      buckets.push_back(static_cast<std::int32_t>(encoding.bucket(distance)));
    }
    const float* const weights = encoding.weights().data();
    bias.weights_ = weights_.hold(check, std::vector<float>(weights, weights + options.buckets * options.heads));
    bias.buckets_ = buckets_.hold(check, std::move(buckets));
    bias.heads_ = static_cast<int>(options.heads);
    bias.reach_ = static_cast<int>(options.max_distance);
  }

  TableMemory<std::uint64_t> turns_;
  TableMemory<std::uint8_t> axes_;
  TableMemory<float> weights_;
  TableMemory<std::int32_t> buckets_;
  DeviceArray<float> floats_;  // an embedding's, which the host never reads
};

}  // namespace posenc::detail::gpu
