// Misuse of the calls on the device. No refusal writes anything.
#include "cuda/device.hpp"

namespace posenc::test {
namespace {

template <class Encoding, class Tensor, class At>
concept DeviceTakes = requires(Encoding encoding, Tensor k, At at) { cuda::encode_keys(encoding, k, at, nullptr); };

template <class Encoding, class Tensor, class At>
concept HostTakes = requires(Encoding encoding, Tensor k, At at) { posenc::encode_keys(encoding, k, at); };

template <class Places, class Ids>
concept HoldsIds = requires(Ids ids) { Places::of(ids); };

template <class Encoding>
concept LendsItsRope = requires { std::declval<Encoding>().rope_view(); };

static_assert(DeviceTakes<cuda::Encoding, cuda::View<float, 4>, cuda::Positions>);
static_assert(!DeviceTakes<Rope<float>, cuda::View<float, 4>, cuda::Positions>);
static_assert(!DeviceTakes<cuda::Encoding, View<float, 4>, cuda::Positions>);
static_assert(!DeviceTakes<cuda::Encoding, cuda::View<float, 4>, Positions>);
static_assert(HostTakes<Rope<float>, View<float, 4>, Positions>);
static_assert(!HostTakes<cuda::Encoding, View<float, 4>, Positions>);
static_assert(!HostTakes<Rope<float>, cuda::View<float, 4>, Positions>);
static_assert(!HostTakes<Rope<float>, View<float, 4>, cuda::Positions>);
static_assert(HoldsIds<cuda::Positions, cuda::View<int, 1>> && !HoldsIds<cuda::Positions, View<int, 1>>);
static_assert(HoldsIds<Positions, View<int, 1>> && !HoldsIds<Positions, cuda::View<int, 1>>);
static_assert(!std::is_constructible_v<cuda::View<float, 4>, View<float, 4>>);
static_assert(!std::is_constructible_v<View<float, 4>, cuda::View<float, 4>>);
static_assert(LendsItsRope<cuda::Encoding&> && !LendsItsRope<cuda::Encoding>);

class CudaRefuses : public OnDevice {
 protected:
  void SetUp() override {
    OnDevice::SetUp();
    if (IsSkipped()) return;
    buffer_.emplace(given_);
    x = buffer_->view();
    rows = cuda::View<float, 3>(x.data(), {2, 3, 8});
  }

  void TearDown() override {
    if (buffer_) {
      EXPECT_TRUE(identical(buffer_->grid(), given_));
    }
    OnDevice::TearDown();
  }

  static cuda::Encoding made(const char* type, Index size = 8, Index heads = 4) {
    return cuda::Encoding(
        make_encoding({.type = type, .d_model = size, .heads = heads, .head_dim = size, .max_length = 5}));
  }
  static DevicePlaces ids(Index axes, Index batch, Index tokens) {
    return DevicePlaces({.ids = Grid({1, axes, batch, tokens}, 1)});
  }

  cuda::View<float, 4> x;  // [2, 4, 3, 8]
  cuda::View<float, 3> rows;

 private:
  Grid given_ = noise({2, 4, 3, 8}, 1);
  std::optional<DeviceBuffer<float>> buffer_;
};

TEST_F(CudaRefuses, SizesThatAreNotTheEncodings) {
  const cuda::View<float, 4> q = x.slice(1, 0, 2), k = x.slice(1, 2, 2);
  POSENC_EXPECT_ERROR(cuda::encode_embeddings(made("sinusoidal", 6), rows, {}, stream), "cuda::encode_embeddings",
                      "d_model of 6", "got 8");
  POSENC_EXPECT_ERROR(cuda::encode_queries(made("rope", 6), x, {}, stream), "cuda::encode_queries", "q must",
                      "head_dim of 6");
  POSENC_EXPECT_ERROR(cuda::encode_keys(made("rope", 16), x, {}, stream), "cuda::encode_keys", "k must",
                      "head_dim of 16");
  POSENC_EXPECT_ERROR(cuda::encode_queries_and_keys(made("rope"), q.slice(3, 0, 6), k, {}, stream), "q must", "got 6");
  POSENC_EXPECT_ERROR(cuda::encode_queries_and_keys(made("rope"), q, k.slice(3, 0, 6), {}, stream), "k must", "got 6");
  POSENC_EXPECT_ERROR(cuda::add_bias(made("t5", 8, 3), x, {}, {}, stream), "cuda::add_bias", "heads of 3", "got 4");
}

TEST_F(CudaRefuses, QueriesAndKeysOfOtherTokens) {
  for (const int axis : {0, 2}) {
    const cuda::View<float, 4> q = x.slice(1, 0, 2), k = x.slice(1, 2, 2).slice(axis, 0, 1);
    POSENC_EXPECT_ERROR(cuda::encode_queries_and_keys(made("none"), q, k, {}, stream), "batch and tokens of q",
                        "[2, 2, 3, 8]");
  }
}

TEST_F(CudaRefuses, IdsThatDoNotFit) {
  POSENC_EXPECT_ERROR(cuda::encode_keys(made("none"), x, ids(1, 1, 4), stream), "each of 3 tokens", "got 4");
  POSENC_EXPECT_ERROR(cuda::encode_keys(made("rope"), x, ids(1, 3, 3), stream), "batch of 1 or 2", "got 3");
  POSENC_EXPECT_ERROR(cuda::encode_keys(made("rope"), x, ids(2, 1, 3), stream), "axes", "got 2");
  POSENC_EXPECT_ERROR(cuda::encode_embeddings(made("learnable"), rows, ids(1, 3, 3), stream), "batch of 1 or 2");
  POSENC_EXPECT_ERROR(cuda::add_bias(made("alibi"), x, ids(1, 1, 8), {}, stream), "query positions", "3 tokens");
  POSENC_EXPECT_ERROR(cuda::add_bias(made("alibi"), x, {}, ids(1, 1, 3), stream), "key positions", "8 tokens");
  const cuda::Encoding three_axes(Rope<float>({.head_dim = 8, .pair_axes = {0, 1, 2, 2}}));
  POSENC_EXPECT_ERROR(cuda::encode_keys(three_axes, x, ids(2, 1, 3), stream), "3 axes", "got 2");
  const auto forgotten = cuda::Positions::of(cuda::View<int, 1>());
  POSENC_EXPECT_ERROR(cuda::encode_keys(made("rope"), x, forgotten, stream), "each of 3 tokens", "got 0");
}

TEST_F(CudaRefuses, AStartThatLeavesTheEncodingsRange) {
  using At = cuda::Positions;
  POSENC_EXPECT_ERROR(cuda::encode_embeddings(made("learnable"), rows, At::from(3), stream), "max_length 5", "got 5");
  POSENC_EXPECT_ERROR(cuda::encode_embeddings(made("learnable"), rows, At::from(-1), stream), "at least 0", "got -1");
  const cuda::Encoding dynamic(Rope<float>({.head_dim = 8, .scaling = DynamicNtk{2, 16}}));
  POSENC_EXPECT_ERROR(cuda::encode_keys(dynamic, x, At::from(14), stream), "at_length", "got 16");
  POSENC_EXPECT_ERROR(cuda::encode_keys(made("rope"), x, At::from(Index{1} << 53), stream), "2^53");
  POSENC_EXPECT_ERROR(At::from(UINT64_MAX), "cuda::Positions::from", "2^53");
}

TEST_F(CudaRefuses, TensorsThatOverlap) {
  POSENC_EXPECT_ERROR(cuda::encode_queries_and_keys(made("rope"), x, x.slice(1, 3, 1), {}, stream),
                      "k must not overlap q");
  const cuda::View<float, 4> broadcast(x.data(), {2, 4, 3, 8}, {0, 24, 8, 1});
  POSENC_EXPECT_ERROR(cuda::add_bias(made("alibi"), broadcast, {}, {}, stream), "scores must not overlap itself");
  const auto inside = cuda::Positions::of(cuda::View<int, 1>(reinterpret_cast<int*>(x.data()), {3}));
  POSENC_EXPECT_ERROR(cuda::encode_embeddings(made("sinusoidal"), rows, inside, stream),
                      "x must not overlap positions");
}

TEST_F(CudaRefuses, TheHostsMemory) {
  std::vector<float> keys(8);
  std::vector<int> places(3);
  cudaPointerAttributes heap = {};
  POSENC_EXPECT_CUDA(cudaPointerGetAttributes(&heap, keys.data()));
  if (heap.devicePointer != nullptr) GTEST_SKIP() << "this GPU can reach the host's heap";
  const cuda::View<float, 4> on_host(keys.data(), {1, 1, 1, 8});
  POSENC_EXPECT_ERROR(cuda::encode_keys(made("rope"), on_host, {}, stream), "k must", "got the host's");
  const auto host_ids = cuda::Positions::of(cuda::View<int, 1>(places.data(), {3}));
  POSENC_EXPECT_ERROR(cuda::encode_keys(made("rope"), x, host_ids, stream), "positions must", "got the host's");
}

TEST_F(CudaRefuses, APointerIntoTheMiddleOfAnElement) {
  const cuda::View<float, 4> askew(reinterpret_cast<float*>(reinterpret_cast<char*>(x.data()) + 2), {1, 1, 1, 8});
  POSENC_EXPECT_ERROR(cuda::encode_keys(made("rope"), askew, {}, stream), "aligned", "4 bytes", "got 2");
}

TEST_F(CudaRefuses, ViewsThatAHostsViewWouldRefuse) {
  using Matrix = cuda::View<float, 2>;
  POSENC_EXPECT_ERROR(Matrix(nullptr, {1, 1}), "null");
  POSENC_EXPECT_ERROR(Matrix(x.data(), {2, 2}, {1, 2}), "contiguous");
  POSENC_EXPECT_ERROR(x.slice(1, 3, 2), "inside the extent 4");
}

TEST_F(CudaRefuses, ATensorTooLargeForOneLaunch) {
  const cuda::View<float, 4> vast(x.data(), {1, 1, Index{1} << 40, 8});
  POSENC_EXPECT_ERROR(cuda::encode_keys(made("rope"), vast, {}, stream), "one launch");
}

TEST_F(CudaRefuses, AnEncodingThatItCannotRun) {
  const AnyEncoding<float> chain = Chain<float>(Rope<float>({.head_dim = 8}), QueryScale<float>({.interval = 8}));
  POSENC_EXPECT_ERROR(cuda::Encoding(chain), "cuda::Encoding", "must be a Rope", "Chain");
}

TEST_F(CudaRefuses, NoEmptyTensor) {
  for (const int axis : {0, 2}) {
    cuda::encode_embeddings(made("learnable"), rows.slice(axis / 2, 0, 0), {}, stream);
    cuda::encode_keys(made("rope"), x.slice(axis, 0, 0), {}, stream);
    cuda::encode_queries_and_keys(made("rope"), x.slice(axis, 0, 0), x.slice(axis, 0, 0), {}, stream);
    cuda::add_bias(made("t5"), x.slice(axis, 0, 0), {}, {}, stream);
  }
}

#if defined(POSENC_CUDA_ON_HOST)
TEST_F(CudaRefuses, AnEncodingOrATensorOfAnotherDevice) {
  const cuda::Encoding rope = made("rope");
  on_host::device = 1;
  POSENC_EXPECT_ERROR(cuda::encode_keys(rope, x, {}, stream), "current device must be the encoding's, 0", "got 1");
  POSENC_EXPECT_ERROR(cuda::encode_keys(made("rope"), x, {}, stream), "device 1 can reach", "got that of device 0");
  on_host::device = 0;
}

TEST_F(CudaRefuses, ToGoOnAfterAnyErrorOfCudasAndKeepsNoMemory) {
  DeviceBuffer<float> scores(Grid({1, 4, 1, 1}));
  const std::size_t held = on_host::allocations.size();
  int failures = 0;
  for (;; ++failures) {
    on_host::calls_until_failure = failures;
    try {
      cuda::add_bias(made("t5"), scores.view(), {}, {}, stream);
      break;
    } catch (const Error& error) {
      EXPECT_NE(std::string(error.what()).find("got cudaError"), std::string::npos) << error.what();
    }
    EXPECT_EQ(on_host::allocations.size(), held);
    POSENC_EXPECT_CUDA(cudaGetLastError());
  }
  EXPECT_EQ(std::exchange(on_host::calls_until_failure, -1), 0) << "an error was passed over";
  EXPECT_GT(failures, 0);
}
#else
TEST(CudaWithoutAGpu, AnEncodingIsAnError) {
  if (why_no_device().empty()) GTEST_SKIP() << "CUDA finds a GPU";
  POSENC_EXPECT_ERROR(cuda::Encoding(NoPE<float>()), "cuda::Encoding", "must have a device", "got cudaError");
}
#endif

}  // namespace
}  // namespace posenc::test
