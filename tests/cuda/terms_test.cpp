// Embeddings and biases on the device, against the oracle.
#include "cuda/device.hpp"

namespace posenc::test {
namespace {

template <class T>
using CudaTerms = OnDeviceWith<T>;
TYPED_TEST_SUITE(CudaTerms, DeviceElements);

/// The positions that the oracle sees: those of an encoding that adds `offset` to each.
oracle::Places shifted(oracle::Places places, Index offset) {
  places.first += offset;
  for (double& id : places.ids.cells()) id += static_cast<double>(offset);
  return places;
}

/// Embeds random tokens at positions in [least, most]. `error` is that of a term.
template <class T>
void expect_embedding(const cuda::Encoding& encoding, const oracle::Formula& formula, Index offset, Index least,
                      Index most, double error, Random& random, cudaStream_t stream) {
  const Index batch = random.whole(1, 3), tokens = random.pick({1, 2, 11});
  const Grid x = rounded_to<HostTwin<T>>(noise({batch, 1, tokens, encoding.limits().d_model}, random));
  const oracle::Places places = random_places(random, 1, batch, tokens, least, most);
  DeviceBuffer<T> buffer(x, random_memory(random));
  cuda::encode_embeddings(encoding, buffer.rows(), DevicePlaces(places, random.chance(0.5)), stream);
  const Grid expected = oracle::transformed(formula.embedding, x, shifted(places, offset));
  EXPECT_TRUE(near(buffer.grid(), expected, rounding_tolerance<T>(expected, error + 2 * epsilon<float>)));
}

TYPED_TEST(CudaTerms, SinusoidsMatchTheOracle) {
  for (std::uint64_t seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const Index offset = random.pick({0, 2});
    const cuda::Encoding encoding(
        Sinusoidal<float>({.d_model = random.pick({1, 7, 8, 40, 72, 300}), .offset = offset}));
    expect_embedding<TypeParam>(encoding, oracle::sinusoidal(), offset, -100, INT32_MAX - 2, 1e-6, random,
                                this->stream);
  }
}

TYPED_TEST(CudaTerms, ALearnedTableMatchesTheOracle) {
  for (std::uint64_t seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const Index offset = random.pick({0, 2}), d_model = random.pick({1, 7, 8, 40, 72, 300});
    Learnable<float> host({.d_model = d_model, .max_length = 12, .offset = offset});
    const Grid table = noise({1, 1, offset + 12, d_model}, random);
    load(host.weights(), table);
    expect_embedding<TypeParam>(cuda::Encoding(host), oracle::learnable(table), offset, 0, 11, 0, random, this->stream);
  }
}

/// Biases random scores at positions within `reach` of a far one. No bias may be larger than `largest`.
template <class T>
void expect_bias(const cuda::Encoding& encoding, const oracle::Formula& formula, Index reach, double largest,
                 Random& random, cudaStream_t stream) {
  const Shape shape = {random.whole(1, 3), encoding.limits().heads, random.pick({1, 6}),
                       random.pick({1, 5, 8, 40, 72})};
  const Grid scores = rounded_to<HostTwin<T>>(noise(shape, random));
  const Index centre = random.pick({0, INT32_MAX - reach});
  const oracle::Places queries = random_places(random, 1, shape[0], shape[2], centre - reach, centre + reach);
  const oracle::Places keys = random_places(random, 1, shape[0], shape[3], centre - reach, centre + reach);
  DeviceBuffer<T> buffer(scores, random_memory(random));
  cuda::add_bias(encoding, buffer.view(), DevicePlaces(queries, random.chance(0.5)),
                 DevicePlaces(keys, random.chance(0.5)), stream);
  const Grid expected = oracle::biased(formula.bias, scores, queries, keys);
  EXPECT_TRUE(near(buffer.grid(), expected, rounding_tolerance<T>(expected, 2 * (largest + 2) * epsilon<float>)));
}

TYPED_TEST(CudaTerms, AlibiMatchesTheOracle) {
  const std::vector<double> slopes = {1. / 4, 1. / 16, 1. / 64, 1. / 256, 1. / 2, 1. / 8};
  const cuda::Encoding alibi(Alibi<float>({.heads = 6}));
  for (std::uint64_t seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    expect_bias<TypeParam>(alibi, oracle::alibi(slopes), 100, 100, random, this->stream);
  }
}

TYPED_TEST(CudaTerms, T5MatchesTheOracle) {
  for (std::uint64_t seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const T5BiasOptions options = {random.whole(1, 5), random.pick({8, 32}), random.pick({20, 128}),
                                   random.chance(0.5)};
    T5Bias<float> host(options);
    const Grid table = noise({1, 1, options.buckets, options.heads}, random);
    load(host.weights(), table);
    const oracle::Formula formula = oracle::t5(table, options.max_distance, options.bidirectional);
    expect_bias<TypeParam>(cuda::Encoding(host), formula, random.pick({40, 150}), 2, random, this->stream);
  }
}

TYPED_TEST(CudaTerms, APositionOutsideALearnedTableMakesItsTokenNan) {
  const cuda::Encoding table(Learnable<float>({.d_model = 8, .max_length = 4, .offset = 2}));
  DeviceBuffer<TypeParam> x(noise({1, 1, 7, 8}, 1));
  const DevicePlaces ids({.ids = row_of({0, -1, 3, 4, 0x1p32, -0x1p63, 0x1p61})});
  cuda::encode_embeddings(table, x.rows(), ids, this->stream);
  EXPECT_EQ(nan_pattern(x.grid()), ".N.NNNN");
}

using CudaTermsInFloat = OnDevice;

TEST_F(CudaTermsInFloat, WhispersSinusoidsHaveTheirHalvesAndTheirEndpoint) {
  const cuda::Encoding whisper(
      Sinusoidal<float>({.d_model = 5, .theta = 100, .layout = PairLayout::half_split, .endpoint = true}));
  DeviceBuffer<float> x(Grid({1, 1, 1, 5}));
  cuda::encode_embeddings(whisper, x.rows(), cuda::Positions::from(3), stream);
  EXPECT_TRUE(near(x.grid(), row_of({std::sin(3.0), std::sin(0.03), std::cos(3.0), std::cos(0.03), 0}), 1e-6));
}

TEST_F(CudaTermsInFloat, TheFarthestIdsOverflowNothing) {
  const DevicePlaces ends({.ids = row_of({-0x1p63, 0x1p63 - 1024})});
  DeviceBuffer<float> scores(Grid({1, 1, 2, 2})), x(Grid({1, 1, 2, 4}));
  const cuda::Encoding t5(T5Bias<float>({.heads = 1})), waves(Sinusoidal<float>({.d_model = 4, .offset = 4096}));
  cuda::add_bias(t5, scores.view(), ends, ends, stream);
  cuda::encode_embeddings(waves, x.rows(), ends, stream);
  EXPECT_TRUE(near(scores.grid(), Grid({1, 1, 2, 2}), 0.2));  // ten deviations of a seeded weight
  EXPECT_TRUE(near(x.grid(), Grid({1, 1, 2, 4}), 1));
}

TEST_F(CudaTermsInFloat, AnEncodingWritesNothingAtAStageThatItLacks) {
  const Grid given = noise({1, 1, 3, 4}, 2);
  for (const std::string type : {"none", "sinusoidal", "learnable", "rope", "alibi", "t5"}) {
    const cuda::Encoding encoding(make_encoding({.type = type, .d_model = 4, .heads = 1, .max_length = 3}));
    DeviceBuffer<float> x(given), q(given), k(given), both(given), scores(given);
    cuda::encode_embeddings(encoding, x.rows(), {}, stream);
    cuda::encode_queries(encoding, q.view(), {}, stream);
    cuda::encode_keys(encoding, k.view(), {}, stream);
    cuda::encode_queries_and_keys(encoding, both.view().slice(1, 0, 0), both.view(), {}, stream);
    cuda::add_bias(encoding, scores.view(), {}, {}, stream);
    const auto changed = [&](DeviceBuffer<float>& buffer) { return !identical(buffer.grid(), given) ? '1' : '0'; };
    const std::string seen = {changed(x), changed(q), changed(k), changed(both), changed(scores)};
    const bool embeds = type == "sinusoidal" || type == "learnable";
    EXPECT_EQ(seen, type == "none" ? "00000" : embeds ? "10000" : type == "rope" ? "01110" : "00001") << type;
  }
}

}  // namespace
}  // namespace posenc::test
