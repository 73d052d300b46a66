// Queries and keys on the device, against the oracle.
#include "cuda/device.hpp"

namespace posenc::test {
namespace {

template <class T>
using CudaRope = OnDeviceWith<T>;
TYPED_TEST_SUITE(CudaRope, DeviceElements);

/// cos and sin are within 1e-6, the two values that they multiply are below 2, and float rounds their products.
double turning_error(double gain) { return 4 * gain * (1e-6 + epsilon<float>); }

template <class T>
testing::AssertionResult is_turned(const Grid& actual, const Grid& given, const oracle::Rotation& rotation,
                                   const oracle::Places& places) {
  const Grid expected = oracle::transformed(oracle::rope(rotation).query, rounded_to<HostTwin<T>>(given), places);
  return near(actual, expected, rounding_tolerance<T>(expected, turning_error(rotation.gain)));
}

TYPED_TEST(CudaRope, MatchesTheOracleInAnyLayoutAndMemory) {
  using T = TypeParam;
  for (std::uint64_t seed = 0; seed < 150; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const Index pairs = random.pick({1, 3, 4, 8, 8, 16, 24, 64}), offset = random.pick({0, 0, 0, 8, 4, 1});
    const Index head_dim = offset + 2 * pairs + random.pick({0, 0, 8, 5}), axes = std::min(random.whole(1, 3), pairs);
    oracle::Rotation rotation = {oracle::frequencies(2 * pairs), random.chance(0.5), offset, random.real(0.5, 1.5)};
    for (Index pair = 0; pair < pairs; ++pair)
      rotation.pair_axes.push_back(pair < axes ? pair : random.whole(0, axes - 1));
    const cuda::Encoding rope(rope_of<float>(head_dim, rotation));

    const Index batch = random.whole(1, 3), tokens = random.pick({1, 2, 7, 19});
    const Grid q = noise({batch, random.pick({1, 3, 4, 9}), tokens, head_dim}, random);
    const Grid k = noise({batch, random.pick({1, 2, 5, 8}), tokens, head_dim}, random);
    const oracle::Places places = random_places(random, axes, batch, tokens, INT32_MIN, INT32_MAX);
    const DevicePlaces positions(places, random.chance(0.5));

    DeviceBuffer<T> q_alone(q, random_memory(random)), k_alone(k, random_memory(random));
    cuda::encode_queries(rope, q_alone.view(), positions, this->stream);
    cuda::encode_keys(rope, k_alone.view(), positions, this->stream);
    ASSERT_TRUE(is_turned<T>(q_alone.grid(), q, rotation, places));
    ASSERT_TRUE(is_turned<T>(k_alone.grid(), k, rotation, places));

    DeviceBuffer<T> q_with_k(q, random_memory(random)), k_with_q(k, random_memory(random));
    cuda::encode_queries_and_keys(rope, q_with_k.view(), k_with_q.view(), positions, this->stream);
    ASSERT_TRUE(identical(q_with_k.grid(), q_alone.grid()));
    ASSERT_TRUE(identical(k_with_q.grid(), k_alone.grid()));
  }
}

TYPED_TEST(CudaRope, TurnsTheSlicesOfAFusedProjectionAndLeavesItsValues) {
  using T = TypeParam;
  const Grid qkv = noise({2, 6 + 2 + 2, 40, 64}, 1);
  DeviceBuffer<T> buffer(qkv, {.tokens_before_heads = true});
  const cuda::View<T, 4> all = cuda::View<T, 4>(buffer.view().data(), {2, 40, 10, 64}).transpose(1, 2);
  const cuda::Encoding rope(Rope<float>({.head_dim = 64}));
  cuda::encode_queries_and_keys(rope, all.slice(1, 0, 6), all.slice(1, 6, 2), {}, this->stream);

  const Grid result = buffer.grid();
  EXPECT_TRUE(is_turned<T>(result.slice(1, 0, 8), qkv.slice(1, 0, 8), {oracle::frequencies(64)}, {}));
  EXPECT_TRUE(identical(result.slice(1, 8, 2), rounded_to<HostTwin<T>>(qkv.slice(1, 8, 2))));
}

using CudaRopeInFloat = OnDevice;

// tests/encodings checks the frequencies themselves.
TEST_F(CudaRopeInFloat, TakesEveryScaling) {
  const std::vector<double> ones(16, 1), threes(16, 3);
  const std::vector<RopeScaling> scalings = {
      PositionInterpolation{4}, Ntk{4}, DynamicNtk{4, 64}, Yarn{4, 64}, Llama3{8, 64}, LongRope{4, 64, ones, threes},
      Frequencies{threes, 2}};
  for (const RopeScaling& scaling : scalings) {
    const Rope<float> host = Rope<float>({.head_dim = 32, .scaling = scaling}).at_length(256);
    const Grid k = noise({1, 2, 6, 32}, 2);
    DeviceBuffer<float> buffer(k);
    const cuda::Encoding rope{AnyEncoding<float>(host)};
    cuda::encode_keys(rope, buffer.view(), cuda::Positions::from(250), stream);
    const oracle::Rotation rotation = {.frequencies = host.frequencies(), .gain = host.attention_factor()};
    EXPECT_TRUE(is_turned<float>(buffer.grid(), k, rotation, {.first = 250}));
  }
}

TEST_F(CudaRopeInFloat, HasCosAndSinWithinAMillionthUpToTwoToThe31) {
  constexpr Index pairs = 64, tokens = 2000;
  Random random(3);
  Grid ids({1, 1, 1, tokens}), unit({1, 1, tokens, 2 * pairs}), expected = unit;
  for (Index token = 0; token < tokens; ++token) {
    const Index position = token < 32 ? Index{1} << token : random.whole(0, Index{1} << (token % 2 == 0 ? 31 : 12));
    ids(0, 0, 0, token) = static_cast<double>(position);
    for (Index pair = 0; pair < pairs; ++pair) {
      const long double angle = position * std::pow(1e4L, -static_cast<long double>(pair) / pairs);
      unit(0, 0, token, pair) = 1;
      expected(0, 0, token, pair) = static_cast<double>(std::cos(angle));
      expected(0, 0, token, pairs + pair) = static_cast<double>(std::sin(angle));
    }
  }
  DeviceBuffer<float> buffer(unit);
  const cuda::Encoding rope(Rope<float>({.head_dim = 2 * pairs}));
  cuda::encode_keys(rope, buffer.view(), DevicePlaces({.ids = ids}), stream);
  EXPECT_TRUE(near(buffer.grid(), expected, 1e-6));
}

TEST_F(CudaRopeInFloat, KeepsDistancesExactAtTheLastPosition) {
  DeviceBuffer<float> buffer(Grid({1, 1, 2, 2}, {1, 0, 1, 0}));
  const cuda::Encoding rope(Rope<float>({.head_dim = 2}));
  cuda::encode_keys(rope, buffer.view(), cuda::Positions::from((Index{1} << 53) - 1), stream);
  const Grid k = buffer.grid();
  EXPECT_NEAR(k(0, 0, 0, 0) * k(0, 0, 1, 1) - k(0, 0, 0, 1) * k(0, 0, 1, 0), std::sin(1.0), 1e-6);
}

TEST_F(CudaRopeInFloat, GivesNanPastTheLengthOfItsFrequencies) {
  const cuda::Encoding rope(Rope<float>({.head_dim = 8, .scaling = DynamicNtk{2, 16}}).at_length(40));
  DeviceBuffer<float> k(noise({1, 1, 5, 8}, 4));
  cuda::encode_keys(rope, k.view(), DevicePlaces({.ids = row_of({39, 40, -7, 0x1p62, 0})}), stream);
  EXPECT_EQ(nan_pattern(k.grid()), ".N.N.");
}

TEST_F(CudaRopeInFloat, ReachesRowsMoreThanTwoToThe31ElementsApart) {
  constexpr Index far = (Index{1} << 31) + 16;
  const auto memory = device_memory<__half>(far + 16);
  std::vector<Eigen::half> row(16, Eigen::half(1));
  const cuda::Encoding rope(Rope<float>({.head_dim = 16}));
  for (int axis = 0; axis < 3; ++axis) {
    for (const Index at : {Index{0}, far}) copy_bytes(memory.get() + at, row.data(), 32, cudaMemcpyHostToDevice);
    const auto k = cuda::View<__half, 4>(memory.get(), {2, 1, 1, 16}, {far, 0, 0, 1}).transpose(0, axis);
    cuda::encode_keys(rope, k, cuda::Positions::from(axis == 2 ? 0 : 1), stream);
    Eigen::half first;
    copy_bytes(&first, memory.get() + far, sizeof(first), cudaMemcpyDeviceToHost);
    EXPECT_NEAR(static_cast<float>(first), std::cos(1.0) - std::sin(1.0), epsilon<Eigen::half>);
  }
}

}  // namespace
}  // namespace posenc::test
