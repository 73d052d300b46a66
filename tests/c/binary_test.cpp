// What a binary that was built against another version of posenc.h relies on.
// The numbers here are released. When one of these checks fails, mend the header and leave the number as it is.
#include <cstddef>
#include <cstring>
#include <posenc/core/instruction_set.hpp>
#include <string>
#include <vector>

#include "c/handles.hpp"

namespace posenc::test {
namespace {

/// Whether the values are first, first + step, first + 2 step...
constexpr bool count_from(std::size_t first, std::size_t step, std::initializer_list<std::size_t> values) {
  for (const std::size_t value : values) {
    if (value != first) return false;
    first += step;
  }
  return true;
}

static_assert(count_from(0, 1,
                         {posenc_ok, posenc_invalid_argument, posenc_out_of_memory, posenc_unsupported,
                          posenc_internal_error}));
static_assert(count_from(1, 1,
                         {posenc_float32, posenc_float64, posenc_float16, posenc_bfloat16, posenc_int32, posenc_int64,
                          posenc_bool}));
static_assert(count_from(1, 1, {posenc_half_split, posenc_interleaved}));
static_assert(count_from(1, 1,
                         {posenc_position_interpolation, posenc_ntk, posenc_dynamic_ntk, posenc_yarn, posenc_llama3,
                          posenc_long_rope, posenc_frequencies}));
static_assert(count_from(1, 1, {posenc_bicubic, posenc_bilinear}));
static_assert(count_from(1, 1, {posenc_encoder, posenc_decoder}));
static_assert(posenc_embedding_stage == 1 && posenc_query_stage == 2 && posenc_key_stage == 4 &&
              posenc_score_stage == 8 && posenc_tile_stage == 16);
static_assert(sizeof(PosencStatus) == 4 && sizeof(PosencTensor) == 40 && sizeof(PosencPositions) == 16);

/// Whether these are the first fields of their struct, in this order.
template <class Struct, class... Fields>
bool starts_with(Fields Struct::*... fields) {
  const Struct value{};
  const auto offset = [&](const void* field) {
    return static_cast<std::size_t>(static_cast<const char*>(field) - reinterpret_cast<const char*>(&value));
  };
  // NOLINTNEXTLINE(bugprone-sizeof-expression): the size of a pointer is meant
  return ((sizeof(Fields) == 8) && ...) && count_from(0, 8, {offset(&(value.*fields))...});
}

TEST(CBinary, FieldsKeepTheirPlaces) {
  using T = PosencTensor;
  EXPECT_TRUE(starts_with(&T::data, &T::type, &T::rank, &T::extents, &T::strides));
  EXPECT_TRUE(starts_with(&PosencPositions::first, &PosencPositions::ids));
  using P = PosencThreads;
  EXPECT_TRUE(starts_with(&P::struct_size, &P::count, &P::schedule, &P::pool));
  EXPECT_TRUE(starts_with(&PosencNopeOptions::struct_size, &PosencNopeOptions::scalar));
  using S = PosencSinusoidalOptions;
  EXPECT_TRUE(starts_with(&S::struct_size, &S::scalar, &S::d_model, &S::theta, &S::layout, &S::endpoint, &S::offset));
  using L = PosencLearnableOptions;
  EXPECT_TRUE(starts_with(&L::struct_size, &L::scalar, &L::d_model, &L::max_length, &L::offset, &L::seed));
  using R = PosencRopeOptions;
  EXPECT_TRUE(starts_with(&R::struct_size, &R::scalar, &R::head_dim, &R::theta, &R::layout, &R::rotary_dim,
                          &R::rotary_offset, &R::pair_axes, &R::scaling, &R::factor, &R::original_length,
                          &R::attention_factor, &R::beta_fast, &R::beta_slow, &R::no_truncate, &R::low_freq_factor,
                          &R::high_freq_factor, &R::short_factors, &R::long_factors, &R::frequencies));
  using A = PosencAlibiOptions;
  EXPECT_TRUE(starts_with(&A::struct_size, &A::scalar, &A::heads, &A::max_bias, &A::slopes));
  using B = PosencT5BiasOptions;
  EXPECT_TRUE(
      starts_with(&B::struct_size, &B::scalar, &B::heads, &B::buckets, &B::max_distance, &B::unidirectional, &B::seed));
  using Q = PosencQueryScaleOptions;
  EXPECT_TRUE(starts_with(&Q::struct_size, &Q::scalar, &Q::beta, &Q::interval, &Q::offset));
  using W = PosencGridSinusoidalOptions;
  EXPECT_TRUE(starts_with(&W::struct_size, &W::scalar, &W::d_model, &W::theta, &W::layout, &W::axes, &W::widths));
  using G = PosencGridBiasOptions;
  EXPECT_TRUE(starts_with(&G::struct_size, &G::scalar, &G::heads, &G::rows, &G::columns, &G::seed));
  using E = PosencRelativeKeysOptions;
  EXPECT_TRUE(starts_with(&E::struct_size, &E::scalar, &E::head_dim, &E::left, &E::right, &E::seed));
  using Z = PosencResizeOptions;
  EXPECT_TRUE(starts_with(&Z::struct_size, &Z::method, &Z::align_corners, &Z::antialias));
  using O = PosencAttentionOptions;
  EXPECT_TRUE(starts_with(&O::struct_size, &O::causal, &O::window, &O::scale, &O::softcap, &O::query_offset,
                          &O::query_positions, &O::key_positions, &O::keys_encoded, &O::mask, &O::bias, &O::log_sum_exp,
                          &O::threads, &O::attention_weights, &O::chunk, &O::key_ranges, &O::sequence_starts,
                          &O::sink_logits));
  using K = PosencPagedKv;
  EXPECT_TRUE(starts_with(&K::struct_size, &K::keys, &K::values, &K::pages, &K::lengths));
  using C = PosencCacheOptions;
  EXPECT_TRUE(starts_with(&C::struct_size, &C::type, &C::batch, &C::kv_heads, &C::head_dim, &C::capacity, &C::value_dim,
                          &C::sinks));
  using H = PosencCacheContents;
  EXPECT_TRUE(
      starts_with(&H::struct_size, &H::keys, &H::values, &H::positions, &H::raw_sinks, &H::evicted, &H::fingerprint));
  using F = PosencHfConfigOptions;
  EXPECT_TRUE(starts_with(&F::struct_size, &F::treat_as, &F::tower));
  using Y = PosencLayer;
  EXPECT_TRUE(starts_with(&Y::struct_size, &Y::scalar, &Y::encoding, &Y::unhandled, &Y::scale, &Y::heads, &Y::kv_heads,
                          &Y::head_dim, &Y::value_dim, &Y::causal, &Y::window, &Y::chunk, &Y::softcap, &Y::sink_logits,
                          &Y::keys_from, &Y::trained_length, &Y::unrotate_output, &Y::bidirectional_images));
}

/// Attends with options of `size` bytes, whose first fields are a struct_size and then `causal`.
PosencStatus attend_causally(std::vector<std::int64_t> fields, std::size_t size) {
  fields[0] = static_cast<std::int64_t>(size), fields[1] = 1;
  oracle::Problem p = oracle::problem({1, 1, 3, 4}, 1, 3);
  p.causal = true;
  Buffer<float> q(p.q), k(p.k), v(p.v), out(p.q);
  const PosencStatus status =
      posenc_attention(plain_rope(4).get(), Described(q), Described(k), Described(v), Described(out),
                       reinterpret_cast<const PosencAttentionOptions*>(fields.data()));
  const oracle::Solution solution = oracle::attention(oracle::rope({oracle::frequencies(4)}), p, epsilon<float>);
  EXPECT_TRUE(status == posenc_ok ? near(out.grid(), solution.exact.out, solution.tolerance.out)
                                  : identical(out.grid(), p.q));
  return status;
}

constexpr std::size_t known_fields = sizeof(PosencAttentionOptions) / 8;

TEST(CBinary, AnEarlierStructGetsTheDefaultsOfWhatItLacks) {
  for (std::size_t count = 2; count <= known_fields; ++count) {
    std::vector<std::int64_t> fields(count);
    EXPECT_TRUE(succeeds(attend_causally(fields, 8 * count))) << " where the memory ends with the struct";
    fields.resize(known_fields, -1);
    EXPECT_TRUE(succeeds(attend_causally(fields, 8 * count))) << " where other data follow it";
  }
}

TEST(CBinary, ALaterStructIsRefusedOnlyIfItSetsALaterField) {
  const std::vector<std::int64_t> defaults(known_fields + 2);
  EXPECT_TRUE(succeeds(attend_causally(defaults, 8 * defaults.size())));
  for (const std::size_t field : {known_fields, known_fields + 1}) {
    for (const std::int64_t value : {std::int64_t{1}, INT64_MIN}) {
      std::vector<std::int64_t> fields = defaults;
      fields[field] = value;
      EXPECT_TRUE(refuses(attend_causally(fields, 8 * fields.size()),
                          {posenc_version(), ("at byte " + std::to_string(8 * field)).c_str()}, posenc_unsupported));
    }
  }
}

TEST(CBinary, EveryStructOfOptionsIsReadByItsSize) {
  const auto later = []<class Options>(Options options, const auto& call) {
    struct {
      Options known;
      double added;
    } grown{options, 0.5};
    grown.known.struct_size = sizeof grown;
    EXPECT_TRUE(refuses(call(grown.known), {"a later field"}, posenc_unsupported));
  };
  PosencEncoding* encoding = nullptr;
  PosencCache* cache = nullptr;
  const auto make = [&](const auto& options) { return create(options, &encoding); };
  later(PosencNopeOptions{}, make);
  later(PosencSinusoidalOptions{}, make);
  later(PosencLearnableOptions{}, make);
  later(PosencRopeOptions{}, make);
  later(PosencAlibiOptions{}, make);
  later(PosencT5BiasOptions{}, make);
  later(PosencQueryScaleOptions{}, make);
  later(PosencGridSinusoidalOptions{}, make);
  later(PosencGridBiasOptions{}, make);
  later(PosencRelativeKeysOptions{}, make);
  Buffer<float> table(Shape{1, 1, 1, 1}), out(Shape{1, 1, 1, 1});
  later(PosencResizeOptions{}, [&](const PosencResizeOptions& options) {
    return posenc_resize_grid(Described(table.rows()), Described(out.rows()), &options);
  });
  later(PosencCacheOptions{}, [&](const PosencCacheOptions& options) { return posenc_cache_create(&options, &cache); });
  later(PosencPagedKv{},
        [](const PosencPagedKv& paged) { return posenc_paged_attention(nullptr, nullptr, &paged, nullptr, nullptr); });
  const Cache empty = cache_of(sized<PosencCacheOptions>({.kv_heads = 1, .head_dim = 1, .capacity = 1}));
  later(PosencCacheContents{},
        [&](PosencCacheContents& contents) { return posenc_cache_copy_to(empty.get(), &contents); });
}

TEST(CBinary, ASizeThatNoStructHasIsRefused) {
  for (const std::size_t size : {std::size_t{0}, sizeof(void*), std::size_t{20}, std::size_t{1} << 40}) {
    EXPECT_TRUE(refuses(attend_causally({0, 0, 0}, size), {"struct_size", ("got " + std::to_string(size)).c_str()}));
  }
}

TEST(CBinary, TellsItsVersionAndInstructionSet) {
  EXPECT_EQ(posenc_version(), std::to_string(POSENC_VERSION_MAJOR) + "." + std::to_string(POSENC_VERSION_MINOR) + "." +
                                  std::to_string(POSENC_VERSION_PATCH));
  EXPECT_EQ(posenc_instruction_set(), instruction_set());
}

TEST(CBinary, AWrongMaxIsaIsAMessageAndNoException) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // a fresh process, which has chosen no set yet
  const auto ask = [] {
    setenv("POSENC_MAX_ISA", "AVX2", 1);
    const bool refused = posenc_instruction_set() == nullptr;
    std::fputs(posenc_last_error(), stderr);
    std::exit(refused ? 0 : 1);
  };
  EXPECT_EXIT(ask(), testing::ExitedWithCode(0), "posenc_instruction_set: POSENC_MAX_ISA must be .*AVX2");
}

}  // namespace
}  // namespace posenc::test
