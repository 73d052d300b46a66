// The calls in a CUDA graph, and from another thread.
#include <functional>
#include <thread>

#include "cuda/device.hpp"

namespace posenc::test {

void encode_keys_in_a_per_thread_file(const cuda::Encoding& rope, const cuda::View<float, 4>& k, cudaStream_t stream);

namespace {

using CudaStreams = OnDevice;

/// A capture fails if anything allocates or synchronises, and holds only what went to its stream.
class Graph {
 public:
  Graph(cudaStream_t stream, const std::function<void()>& calls) : stream_(stream) {
    POSENC_EXPECT_CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    EXPECT_NO_THROW(calls());
    POSENC_EXPECT_CUDA(cudaStreamEndCapture(stream, &graph_));
    POSENC_EXPECT_CUDA(cudaGraphInstantiateWithFlags(&ready_, graph_, 0));
  }
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph() { cudaGraphExecDestroy(ready_), cudaGraphDestroy(graph_); }

  void replay() const { POSENC_EXPECT_CUDA(cudaGraphLaunch(ready_, stream_)); }

  std::size_t nodes() const {
    std::size_t count = 0;
    POSENC_EXPECT_CUDA(cudaGraphGetNodes(graph_, nullptr, &count));
    return count;
  }

 private:
  cudaStream_t stream_;
  cudaGraph_t graph_ = nullptr;
  cudaGraphExec_t ready_ = nullptr;
};

TEST_F(CudaStreams, EachCallIsOneNodeOfAGraphAndReadsItsIdsWhenItRuns) {
  const Grid given = noise({1, 1, 2, 8}, 1);
  const auto ids = uploaded<std::int32_t>({0, 0});
  const auto positions = cuda::Positions::of(cuda::View<std::int32_t, 1>(ids.get(), {2}));
  for (const std::string type : {"sinusoidal", "learnable", "rope", "alibi", "t5"}) {
    SCOPED_TRACE(type);
    const cuda::Encoding encoding(make_encoding({.type = type, .d_model = 8, .heads = 1, .max_length = 100}));
    const auto encode = [&](DeviceBuffer<float>& x, DeviceBuffer<float>& k, const cuda::Positions& at) {
      cuda::encode_embeddings(encoding, x.rows(), at, stream);
      cuda::encode_queries_and_keys(encoding, x.view(), k.view(), at, stream);
      cuda::add_bias(encoding, x.view(), at, {}, stream);
    };
    DeviceBuffer<float> x(given), k(given), direct_x(given), direct_k(given);
    const Graph graph(stream, [&] { encode(x, k, positions); });
    EXPECT_EQ(graph.nodes(), 1U);
    EXPECT_TRUE(identical(x.grid(), given));

    for (const std::int32_t start : {5, 70}) {
      const std::int32_t step[] = {start, start + 1};
      copy_bytes(ids.get(), step, sizeof(step), cudaMemcpyHostToDevice);
      graph.replay();
      encode(direct_x, direct_k, cuda::Positions::from(start));
      EXPECT_TRUE(identical(x.grid(), direct_x.grid()));
      EXPECT_TRUE(identical(k.grid(), direct_k.grid()));
    }
  }
}

TEST_F(CudaStreams, AThreadThatHasNeverUsedCudaMayCall) {
  const cuda::Encoding rope(Rope<float>({.head_dim = 2}));
  DeviceBuffer<float> k(row_of({1, 0}));
  std::thread([&] { EXPECT_NO_THROW(cuda::encode_keys(rope, k.view(), cuda::Positions::from(1), stream)); }).join();
  EXPECT_TRUE(near(k.grid(), row_of({std::cos(1.0), std::sin(1.0)}), 1e-6));
}

#if defined(POSENC_CUDA_ON_HOST)
TEST_F(CudaStreams, StreamZeroIsTheDefaultStreamOfTheFileThatCalls) {
  const cuda::Encoding rope(Rope<float>({.head_dim = 2}));
  DeviceBuffer<float> k(row_of({1, 0}));
  const auto here = [&] { cuda::encode_keys(rope, k.view(), {}, nullptr); };
  const auto there = [&] { encode_keys_in_a_per_thread_file(rope, k.view(), nullptr); };
  EXPECT_EQ(Graph(cudaStreamLegacy, here).nodes(), 1U);
  EXPECT_EQ(Graph(cudaStreamPerThread, there).nodes(), 1U);
}
#else
TEST_F(CudaStreams, MemoryThatAGraphAllocatesIsTheDevices) {
  const cuda::Encoding waves(Sinusoidal<float>({.d_model = 2}));
  DeviceBuffer<float> result(row_of({7, 7}));
  const Graph graph(stream, [&] {
    float* x = nullptr;
    POSENC_EXPECT_CUDA(cudaMallocAsync(&x, 8, stream));
    POSENC_EXPECT_CUDA(cudaMemsetAsync(x, 0, 8, stream));
    cuda::encode_embeddings(waves, cuda::View<float, 3>(x, {1, 1, 2}), {}, stream);
    POSENC_EXPECT_CUDA(cudaMemcpyAsync(result.view().data(), x, 8, cudaMemcpyDeviceToDevice, stream));
    POSENC_EXPECT_CUDA(cudaFreeAsync(x, stream));
  });
  graph.replay();
  EXPECT_TRUE(identical(result.grid(), row_of({0, 1})));
}

TEST_F(CudaStreams, ALaunchThatCudaRefusesIsAnError) {
  const cuda::Encoding rope(Rope<float>({.head_dim = 2}));
  DeviceBuffer<float> k(row_of({1, 0}));
  cudaStream_t blocking = nullptr;  // while it is captured, the legacy stream may not be used
  cudaGraph_t graph = nullptr;
  POSENC_EXPECT_CUDA(cudaStreamCreate(&blocking));
  POSENC_EXPECT_CUDA(cudaStreamBeginCapture(blocking, cudaStreamCaptureModeGlobal));
  POSENC_EXPECT_ERROR(cuda::encode_keys(rope, k.view(), {}, cudaStreamLegacy), "cuda::encode_keys", "launch",
                      "cudaErrorStreamCaptureImplicit");
  EXPECT_EQ(cudaStreamEndCapture(blocking, &graph), cudaErrorStreamCaptureInvalidated);
  cudaGetLastError();
  POSENC_EXPECT_CUDA(cudaStreamDestroy(blocking));
}
#endif

}  // namespace
}  // namespace posenc::test
