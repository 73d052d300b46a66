// The calls on the device take nothing from the host's heap. This file replaces operator new, so it is a program of its
// own, and runs on the host alone, where CUDA's runtime adds nothing to the count.
#include "cuda/device.hpp"
#include "support/counted_heap.inl"

namespace posenc::test {
namespace {

using CudaAllocation = OnDevice;

TEST_F(CudaAllocation, NoCallAllocates) {
  DeviceBuffer<__half> x(Grid({1, 1, 8, 8})), k(Grid({1, 1, 8, 8}));
  const auto ids = uploaded(std::vector<std::int64_t>(8));
  for (const char* const type : {"sinusoidal", "learnable", "rope", "alibi", "t5"}) {
    const std::size_t before_set_up = requested_bytes;
    const cuda::Encoding encoding(make_encoding({.type = type, .d_model = 8, .heads = 1, .max_length = 16}));
    const std::size_t before = requested_bytes;
    for (const auto& at :
         {cuda::Positions::from(8), cuda::Positions::of(cuda::View<std::int64_t, 1>(ids.get(), {8}))}) {
      cuda::encode_embeddings(encoding, x.rows(), at, stream);
      cuda::encode_queries(encoding, x.view(), at, stream);
      cuda::encode_queries_and_keys(encoding, x.view(), k.view(), at, stream);
      cuda::add_bias(encoding, x.view(), at, at, stream);
    }
    EXPECT_EQ(requested_bytes, before) << type;
    EXPECT_GT(before, before_set_up);
  }
}

}  // namespace
}  // namespace posenc::test
