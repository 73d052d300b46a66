// RopeView and BiasView in a kernel that is not the library's, and on the host.
#include "cuda/device.hpp"

namespace posenc::test {
namespace {

using CudaPieces = OnDevice;

static_assert(std::is_trivially_copyable_v<cuda::RopeView> && sizeof(cuda::RopeView) <= 64);
static_assert(std::is_trivially_copyable_v<cuda::BiasView> && sizeof(cuda::BiasView) <= 64);
static_assert(std::is_trivially_copyable_v<cuda::View<float, 4>>);

/// Axis a stands at 1000 (a + 1).
__host__ __device__ void turn_by_pieces(const cuda::RopeView& rope, int pair, float* head) {
  rope.cos_sin(pair, 1000 * (rope.axis(pair) + 1))
      .turn(head[rope.first_channel(pair)], head[rope.second_channel(pair)]);
}

__global__ void turn_one_head(cuda::RopeView rope, cuda::View<float, 4> k) {
  turn_by_pieces(rope, static_cast<int>(threadIdx.x), &k(0, 0, 0, 0));
}

/// The query stands at 200.
__global__ void bias_one_query(cuda::BiasView bias, cuda::View<float, 4> scores) {
  scores(0, blockIdx.x, 0, threadIdx.x) += bias.bias(static_cast<int>(blockIdx.x), Index{threadIdx.x} - 200);
}

cudaLaunchConfig_t launch_of(unsigned blocks, unsigned threads) {
  cudaLaunchConfig_t config = {};
  config.gridDim = dim3(blocks), config.blockDim = dim3(threads);
  return config;
}

TEST_F(CudaPieces, ARopeViewGivesTheBitsOfTheCallOnBothSides) {
  for (const bool interleaved : {false, true}) {
    const oracle::Rotation rotation = {oracle::frequencies(16), interleaved, 8, 1.25, {0, 1, 2, 2, 1, 0, 0, 1}};
    const cuda::Encoding rope(rope_of<float>(32, rotation));
    const cuda::RopeView view = rope.rope_view();
    const Grid k = noise({1, 1, 1, 32}, 1);
    DeviceBuffer<float> by_call(k), by_kernel(k);
    Buffer<float> by_host(k);

    cuda::encode_keys(rope, by_call.view(), DevicePlaces({.ids = Grid({1, 3, 1, 1}, {1000, 2000, 3000})}), stream);
    const cudaLaunchConfig_t launch = launch_of(1, 8);
    POSENC_EXPECT_CUDA(cudaLaunchKernelEx(&launch, turn_one_head, view, by_kernel.view()));
    for (int pair = 0; pair < view.pairs(); ++pair) turn_by_pieces(view, pair, by_host.view().data());

    EXPECT_TRUE(identical(by_kernel.grid(), by_call.grid()));
    EXPECT_TRUE(identical(by_host.grid(), by_call.grid()));
    for (int channel = 0; channel < 32; ++channel) EXPECT_EQ(view.rotates(channel), channel / 8 % 3 != 0) << channel;
  }
}

TEST_F(CudaPieces, ABiasViewGivesWhatTheCallAddsOnBothSides) {
  for (const char* const type : {"alibi", "t5", "rope"}) {
    const cuda::Encoding encoding(make_encoding({.type = type, .heads = 12, .head_dim = 2}));
    const cuda::BiasView view = encoding.bias_view();
    Grid by_host = noise({1, 12, 1, 400}, 2);
    DeviceBuffer<float> by_call(by_host), by_kernel(by_host);

    cuda::add_bias(encoding, by_call.view(), cuda::Positions::from(200), {}, stream);
    const cudaLaunchConfig_t launch = launch_of(12, 400);
    POSENC_EXPECT_CUDA(cudaLaunchKernelEx(&launch, bias_one_query, view, by_kernel.view()));
    for_each_index(by_host.shape(), [&](Index, Index head, Index, Index key) {
      by_host(0, head, 0, key) += view.bias(static_cast<int>(head), key - 200);
    });

    EXPECT_TRUE(identical(by_kernel.grid(), by_call.grid())) << type;
    EXPECT_TRUE(near(by_call.grid(), by_host, rounding_tolerance<float>(by_host, 0))) << type;
  }
}

TEST_F(CudaPieces, AnEncodingThatIsNoRopeTurnsNoChannel) {
  const cuda::Encoding none{NoPE<float>()};
  EXPECT_EQ(none.rope_view().pairs(), 0);
  EXPECT_FALSE(none.rope_view().rotates(0));
}

TEST_F(CudaPieces, OutliveTheHostsEncodingAndAllCopiesButOne) {
  std::optional<cuda::Encoding> first(Alibi<float>({.slopes = {0.5}}));
  const cuda::BiasView view = first->bias_view();
  const cuda::Encoding second = *first;
  first.reset();
  EXPECT_EQ(view.bias(0, -6), -3);
}

}  // namespace
}  // namespace posenc::test
