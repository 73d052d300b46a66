// The encodings, and the config reader that makes them, as 0.1.0 declared them. This file has passed when it compiles.
#include <concepts>
#include <filesystem>
#include <optional>
#include <posenc/hf.hpp>
#include <posenc/posenc.hpp>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace posenc::released {
namespace {

constexpr Stages all_four = Stages::embedding | Stages::query | Stages::key | Stages::score;

/// The concept asks for the forward and the backward member of each stage.
template <template <class> class Encoding, class S, Stages Acts>
concept Acting =
    DifferentiableEncoding<Encoding<S>> && std::copyable<Encoding<S>> &&
    std::same_as<typename Encoding<S>::Scalar, S> && (Encoding<S>::stages == Acts) && requires(const Encoding<S> e) {
      { e.limits() } -> std::same_as<Limits>;
    };

template <class E, class Options>
concept ShowsOptions = requires(const E e, const Options options) {
  E(options);
  { e.options() } -> std::same_as<const Options&>;
};

template <class E, class S = typename E::Scalar>
concept Weighted = requires(E e, const E constant) {
  { e.weights() } -> std::same_as<View<S, 2>>;
  { constant.weights() } -> std::same_as<View<const S, 2>>;
};

template <class S>
constexpr bool encodings_are_as_released() {
  static_assert(Acting<NoPE, S, Stages::none> && std::default_initializable<NoPE<S>>);

  static_assert(Acting<Sinusoidal, S, Stages::embedding> && ShowsOptions<Sinusoidal<S>, SinusoidalOptions>);
  static_assert(requires { Sinusoidal<S>({.d_model = 2}); });

  static_assert(Acting<Learnable, S, Stages::embedding> && ShowsOptions<Learnable<S>, LearnableOptions>);
  static_assert(Weighted<Learnable<S>> && requires { Learnable<S>({.d_model = 2}); });

  static_assert(Acting<Rope, S, Stages::query | Stages::key> && ShowsOptions<Rope<S>, RopeOptions>);
  static_assert(requires(const Rope<S> rope, Rope<S> temporary, Index length) {
    Rope<S>({.head_dim = 2, .scaling = Yarn{.factor = 2}});
    { rope.frequencies() } -> std::same_as<const std::vector<double>&>;
    { std::move(temporary).frequencies() } -> std::same_as<std::vector<double>>;
    { rope.attention_factor() } -> std::same_as<double>;
    { rope.at_length(length) } -> std::same_as<Rope<S>>;
  });

  static_assert(Acting<QueryScale, S, Stages::query> && ShowsOptions<QueryScale<S>, QueryScaleOptions>);
  static_assert(requires(const QueryScale<S> scale, double position) {
    QueryScale<S>({.interval = 2});
    { scale.scale_at({position}) } -> std::same_as<double>;
  });

  static_assert(Acting<Alibi, S, Stages::score> && std::constructible_from<Alibi<S>, const AlibiOptions&>);
  static_assert(requires(const Alibi<S> alibi, Alibi<S> temporary) {
    Alibi<S>({.heads = 2});
    { alibi.slopes() } -> std::same_as<const std::vector<double>&>;
    { std::move(temporary).slopes() } -> std::same_as<std::vector<double>>;
    { alibi.bias(0, 0.5) } -> std::same_as<S>;
  });

  static_assert(Acting<T5Bias, S, Stages::score> && ShowsOptions<T5Bias<S>, T5BiasOptions> && Weighted<T5Bias<S>>);
  static_assert(requires(const T5Bias<S> t5, Index distance) {
    T5Bias<S>({.heads = 2});
    { t5.bucket(distance) } -> std::same_as<Index>;
    { t5.bias(0, 1.0) } -> std::same_as<S>;
  });

  static_assert(Acting<AnyEncoding, S, all_four> && Weighted<AnyEncoding<S>>);
  static_assert(std::is_convertible_v<Rope<S>, AnyEncoding<S>> && std::is_nothrow_move_constructible_v<AnyEncoding<S>>);
  static_assert(requires(AnyEncoding<S> any, const AnyEncoding<S> constant, Rope<S> rope, Index length) {
    { AnyEncoding(rope) } -> std::same_as<AnyEncoding<S>>;
    { any.template get_if<Rope<S>>() } -> std::same_as<Rope<S>*>;
    { constant.template get_if<Rope<S>>() } -> std::same_as<const Rope<S>*>;
    { constant.at_length(length) } -> std::same_as<AnyEncoding<S>>;
    { constant.bias(0, 0.5) } -> std::same_as<S>;
    { posenc::make_encoding<S>({.type = "none"}) } -> std::same_as<AnyEncoding<S>>;
  });

  static_assert(Acting<Chain, S, all_four> && Weighted<Chain<S>>);
  static_assert(requires(const Chain<S> chain, Rope<S> rope, Alibi<S> alibi, Index length) {
    { Chain(rope, alibi) } -> std::same_as<Chain<S>>;
    { chain.first() } -> std::same_as<const AnyEncoding<S>&>;
    { chain.second() } -> std::same_as<const AnyEncoding<S>&>;
    { chain.at_length(length) } -> std::same_as<Chain<S>>;
    { chain.bias(0, 0.5) } -> std::same_as<S>;
  });
  return true;
}
static_assert(encodings_are_as_released<float>() && encodings_are_as_released<double>());

template <class... Encodings>
concept AllFloat = (std::same_as<typename Encodings::Scalar, float> && ...);
static_assert(AllFloat<NoPE<>, Sinusoidal<>, Learnable<>, Rope<>, QueryScale<>, Alibi<>, T5Bias<>, AnyEncoding<>,
                       Chain<>, decltype(posenc::make_encoding(EncodingConfig()))>);

static_assert(PairLayout::half_split == PairLayout{0} && PairLayout::interleaved == PairLayout{1});

template <class Scaling>
concept Held = std::is_convertible_v<Scaling, RopeScaling> && requires(const RopeScaling scaling) {
  { scaling.get_if<Scaling>() } -> std::same_as<const Scaling*>;
};
static_assert(std::semiregular<RopeScaling> && Held<PositionInterpolation> && Held<Ntk> && Held<DynamicNtk> &&
              Held<Yarn> && Held<Llama3> && Held<LongRope> && Held<Frequencies>);

static_assert(requires(View<const float, 2> weight, View<float, 2> out, View<float, 1> bias) {
  posenc::reorder_pairs(weight, out, {.head_dim = 2});
  posenc::reorder_pairs(bias, {.head_dim = 2});
});

static_assert(hf::Stack::encoder == hf::Stack{0} && hf::Stack::decoder == hf::Stack{1});
static_assert(std::copyable<hf::Config> && std::same_as<decltype(hf::Layer<double>::encoding), AnyEncoding<double>>);
static_assert(requires(std::filesystem::path path, std::string_view text, const hf::ConfigOptions options) {
  { hf::Config::load(path) } -> std::same_as<hf::Config>;
  { hf::Config::load("config.json", {.treat_as = "llama"}) } -> std::same_as<hf::Config>;
  { hf::Config::parse(text) } -> std::same_as<hf::Config>;
  { hf::Config::parse("{}", options) } -> std::same_as<hf::Config>;
});
static_assert(requires(const hf::Config config, hf::Config temporary, Index i, std::optional<hf::Stack> stack) {
  { config.model_type() } -> std::same_as<const std::string&>;
  { std::move(temporary).model_type() } -> std::same_as<std::string>;
  { config.stacks() } -> std::same_as<std::vector<hf::Stack>>;
  { config.layers() } -> std::same_as<Index>;
  { config.layers(stack) } -> std::same_as<Index>;
  { config.has_attention(i) } -> std::same_as<bool>;
  { config.has_attention(i, stack) } -> std::same_as<bool>;
  { config.layer(i) } -> std::same_as<hf::Layer<float>>;
  { config.layer<double>(i, stack) } -> std::same_as<hf::Layer<double>>;
});

}  // namespace
}  // namespace posenc::released
