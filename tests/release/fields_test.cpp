// The public aggregates of 0.1.0: each field's name, type, default and place. More fields may follow the last.
#include "fields.hpp"

#include <gtest/gtest.h>

#include <cstdint>
#include <optional>
#include <posenc/hf.hpp>
#include <posenc/posenc.hpp>
#include <string>
#include <vector>

namespace posenc::released {
namespace {

using Numbers = std::vector<double>;
using MaybeIndex = std::optional<Index>;
using MaybeDouble = std::optional<double>;
constexpr std::nullopt_t unset = std::nullopt;

// clang-format off
TEST(ReleasedFields, SinusoidalOptions) {
  using S = SinusoidalOptions;
  expect_fields(S{}, 1,
                field<Index>(&S::d_model, 0),
                field<double>(&S::theta, 1e4),
                field<PairLayout>(&S::layout, PairLayout::interleaved),
                field<bool>(&S::endpoint, false),
                field<Index>(&S::offset, 0));
}

TEST(ReleasedFields, LearnableOptions) {
  using S = LearnableOptions;
  expect_fields(S{}, 1U,
                field<Index>(&S::d_model, 0),
                field<Index>(&S::max_length, 0),
                field<Index>(&S::offset, 0),
                field<std::uint64_t>(&S::seed, 0U));
}

TEST(ReleasedFields, RopeOptions) {
  using S = RopeOptions;
  expect_fields(S{}, std::vector<Index>{1},
                field<Index>(&S::head_dim, 0),
                field<double>(&S::theta, 1e4),
                field<PairLayout>(&S::layout, PairLayout::half_split),
                field<RopeScaling>(&S::scaling, NotGiven()),
                field<MaybeIndex>(&S::rotary_dim, unset),
                field<Index>(&S::rotary_offset, 0),
                field<std::vector<Index>>(&S::pair_axes, std::vector<Index>()));
}

TEST(ReleasedFields, PositionInterpolation) {
  using S = PositionInterpolation;
  expect_fields(S{}, 1.0,
                field<double>(&S::factor, 0.0));
}

TEST(ReleasedFields, Ntk) {
  using S = Ntk;
  expect_fields(S{}, 1.0,
                field<double>(&S::factor, 0.0));
}

TEST(ReleasedFields, DynamicNtk) {
  using S = DynamicNtk;
  expect_fields(S{}, 1,
                field<double>(&S::factor, 0.0),
                field<Index>(&S::original_length, 0));
}

TEST(ReleasedFields, Yarn) {
  using S = Yarn;
  expect_fields(S{}, false,
                field<double>(&S::factor, 0.0),
                field<Index>(&S::original_length, 0),
                field<double>(&S::beta_fast, 32.0),
                field<double>(&S::beta_slow, 1.0),
                field<MaybeDouble>(&S::attention_factor, unset),
                field<bool>(&S::truncate, true));
}

TEST(ReleasedFields, Llama3) {
  using S = Llama3;
  expect_fields(S{}, 1.0,
                field<double>(&S::factor, 0.0),
                field<Index>(&S::original_length, 0),
                field<double>(&S::low_freq_factor, 1.0),
                field<double>(&S::high_freq_factor, 4.0));
}

TEST(ReleasedFields, LongRope) {
  using S = LongRope;
  expect_fields(S{}, 1.0,
                field<double>(&S::factor, 0.0),
                field<Index>(&S::original_length, 0),
                field<Numbers>(&S::short_factors, Numbers()),
                field<Numbers>(&S::long_factors, Numbers()),
                field<MaybeDouble>(&S::attention_factor, unset));
}

TEST(ReleasedFields, Frequencies) {
  using S = Frequencies;
  expect_fields(S{}, 2.0,
                field<Numbers>(&S::values, Numbers()),
                field<double>(&S::attention_factor, 1.0));
}

TEST(ReleasedFields, AlibiOptions) {
  using S = AlibiOptions;
  expect_fields(S{}, Numbers{1},
                field<Index>(&S::heads, 0),
                field<double>(&S::max_bias, 8.0),
                field<Numbers>(&S::slopes, Numbers()));
}

TEST(ReleasedFields, T5BiasOptions) {
  using S = T5BiasOptions;
  expect_fields(S{}, 1U,
                field<Index>(&S::heads, 0),
                field<Index>(&S::buckets, 32),
                field<Index>(&S::max_distance, 128),
                field<bool>(&S::bidirectional, true),
                field<std::uint64_t>(&S::seed, 0U));
}

TEST(ReleasedFields, QueryScaleOptions) {
  using S = QueryScaleOptions;
  expect_fields(S{}, 1,
                field<double>(&S::beta, 0.1),
                field<Index>(&S::interval, 0),
                field<Index>(&S::offset, 0));
}

TEST(ReleasedFields, EncodingConfig) {
  using S = EncodingConfig;
  expect_fields(S{}, false,
                field<std::string>(&S::type, ""),
                field<Index>(&S::d_model, 0),
                field<Index>(&S::heads, 0),
                field<MaybeIndex>(&S::head_dim, unset),
                field<Index>(&S::max_length, 0),
                field<double>(&S::theta, 1e4),
                field<PairLayout>(&S::layout, PairLayout::half_split),
                field<RopeScaling>(&S::scaling, NotGiven()),
                field<bool>(&S::bidirectional, true));
}

TEST(ReleasedFields, ReorderOptions) {
  using S = ReorderOptions;
  expect_fields(S{}, 1,
                field<Index>(&S::head_dim, 0),
                field<std::optional<PairLayout>>(&S::from, unset),
                field<std::optional<PairLayout>>(&S::to, unset),
                field<MaybeIndex>(&S::rotary_dim, unset),
                field<Index>(&S::rotary_offset, 0));
}

TEST(ReleasedFields, Limits) {
  using S = Limits;
  expect_fields(S{}, true,
                field<Index>(&S::d_model, 0),
                field<Index>(&S::heads, 0),
                field<Index>(&S::head_dim, 0),
                field<Index>(&S::max_length, 0),
                field<Index>(&S::axes, 1),
                field<bool>(&S::whole_positions, false),
                field<bool>(&S::relative, false),
                field<std::uint64_t>(&S::fingerprint, 0U),
                field<bool>(&S::extensible, false));
}

TEST(ReleasedFields, AttentionOptions) {
  using S = AttentionOptions;
  float weight = 0;
  expect_fields(S{}, View<float, 4>(&weight, {1, 1, 1, 1}),
                field<bool>(&S::causal, false),
                field<MaybeIndex>(&S::window, unset),
                field<MaybeDouble>(&S::scale, unset),
                field<MaybeDouble>(&S::softcap, unset),
                field<MaybeIndex>(&S::query_offset, unset),
                field<std::optional<Positions>>(&S::query_positions, unset),
                field<std::optional<Positions>>(&S::key_positions, unset),
                field<bool>(&S::keys_encoded, false),
                field<View<const bool, 4>>(&S::mask, NotGiven()),
                field<View<const float, 4>>(&S::bias, NotGiven()),
                field<View<double, 3>>(&S::log_sum_exp, NotGiven()),
                field<Threads>(&S::threads, Unseen()),
                field<View<float, 4>>(&S::attention_weights, NotGiven()));
}

TEST(ReleasedFields, KvCacheOptions) {
  using S = KvCacheOptions;
  expect_fields(S{}, 1,
                field<Index>(&S::batch, 1),
                field<Index>(&S::kv_heads, 0),
                field<Index>(&S::head_dim, 0),
                field<Index>(&S::capacity, 0),
                field<MaybeIndex>(&S::value_dim, unset),
                field<MaybeIndex>(&S::sinks, unset));
}

TEST(ReleasedFields, MultiHeadOptions) {
  using S = MultiHeadOptions;
  expect_fields(S{}, 1U,
                field<Index>(&S::d_model, 0),
                field<Index>(&S::heads, 0),
                field<MaybeIndex>(&S::kv_heads, unset),
                field<MaybeIndex>(&S::head_dim, unset),
                field<bool>(&S::biases, false),
                field<std::uint64_t>(&S::seed, 0U));
}

TEST(ReleasedFields, AttentionGradients) {
  using S = AttentionGradients<double>;
  double weight = 0;
  expect_fields(S{}, View<double, 2>(&weight, {1, 1}),
                field<View<double, 4>>(&S::q, NotGiven()),
                field<View<double, 4>>(&S::k, NotGiven()),
                field<View<double, 4>>(&S::v, NotGiven()),
                field<View<double, 2>>(&S::weights, NotGiven()));
}

TEST(ReleasedFields, MultiHeadGradients) {
  using S = MultiHeadGradients<double>;
  double weight = 0;
  expect_fields(S{}, View<double, 2>(&weight, {1, 1}),
                field<View<double, 3>>(&S::x, NotGiven()),
                field<View<double, 3>>(&S::memory, NotGiven()),
                field<Projection<double>>(&S::query, NotGiven()),
                field<Projection<double>>(&S::key, NotGiven()),
                field<Projection<double>>(&S::value, NotGiven()),
                field<Projection<double>>(&S::output, NotGiven()),
                field<View<double, 2>>(&S::weights, NotGiven()));
}

TEST(ReleasedFields, DiagnosisOptions) {
  using S = DiagnosisOptions;
  expect_fields(S{}, 1.0,
                field<Index>(&S::max_length, 131072),
                field<double>(&S::tolerance, 1e-3));
}

TEST(ReleasedFields, Diagnosis) {
  using S = Diagnosis;
  expect_fields(S{}, "other",
                field<bool>(&S::matches, false),
                field<std::string>(&S::explanation, ""));
}

TEST(ReleasedFields, ConfigOptions) {
  using S = hf::ConfigOptions;
  expect_fields(S{}, "other",
                field<std::string>(&S::treat_as, ""));
}

TEST(ReleasedFields, Layer) {
  using S = hf::Layer<>;
  expect_fields(S{NoPE<>()}, 1,
                field<AnyEncoding<float>>(&S::encoding, Unseen()),
                field<double>(&S::scale, 1.0),
                field<Index>(&S::heads, 0),
                field<Index>(&S::kv_heads, 0),
                field<Index>(&S::head_dim, 0),
                field<MaybeIndex>(&S::window, unset),
                field<MaybeDouble>(&S::softcap, unset),
                field<MaybeIndex>(&S::chunk, unset),
                field<bool>(&S::unrotate_output, false),
                field<MaybeIndex>(&S::trained_length, unset));
}
// clang-format on

}  // namespace
}  // namespace posenc::released
