// posenc.h when memory runs out. This file replaces operator new, so it is a program of its own.
#include <functional>
#include <thread>

#include "c/handles.hpp"
#include "support/counted_heap.inl"

namespace posenc::test {
namespace {

/// Lets memory run out at each of the call's requests in turn, until it gives `last`. Each try gets a new thread, as a
/// thread keeps scratch memory.
void starve(const std::function<PosencStatus()>& call, const std::function<bool()>& unchanged,
            PosencStatus last = posenc_ok) {
  long requests = 0;
  for (PosencStatus status = posenc_out_of_memory; status == posenc_out_of_memory; ++requests) {
    std::thread([&] {
      requests_until_failure = requests;
      status = call();
      requests_until_failure = -1;
      if (status == last) return;
      EXPECT_TRUE(refuses(status, {"posenc_", ": out of memory"}, posenc_out_of_memory));
      EXPECT_TRUE(unchanged()) << "at request " << requests;
    }).join();
  }
  EXPECT_GT(requests, 1) << "the call never ran out of memory";
}

TEST(COutOfMemory, GivesNoHandle) {
  PosencEncoding* made = nullptr;
  const auto make = [&](const std::function<PosencStatus()>& call) {
    made = nullptr;
    starve(call, [&] { return made == nullptr; });
    return Encoding(made, posenc_encoding_destroy);
  };
  const auto options = sized<PosencRopeOptions>({.head_dim = 4});
  const Encoding rope = make([&] { return posenc_rope_create(&options, &made); });
  make([&] { return posenc_chain_create(rope.get(), rope.get(), &made); });
  make([&] { return posenc_encoding_at_length(rope.get(), 8, &made); });

  PosencCache* cache = nullptr;
  const auto shape = sized<PosencCacheOptions>({.kv_heads = 1, .head_dim = 4, .capacity = 2});
  starve([&] { return posenc_cache_create(&shape, &cache); }, [&] { return cache == nullptr; });
  posenc_cache_destroy(cache);
}

TEST(COutOfMemory, WritesNothing) {
  const Encoding rope = plain_rope(4);
  const Cache cache = cache_of(sized<PosencCacheOptions>({.kv_heads = 2, .head_dim = 4, .capacity = 3}));
  const Grid before = rounded_to<Eigen::half>(noise({1, 2, 3, 4}, 1));
  Buffer<Eigen::half> x(before);
  const Described in(x);
  const Placed positions({.ids = row_of({5, 1, 2})});
  const auto into_output = [&](const std::function<PosencStatus(const PosencTensor*)>& call) {
    Buffer<Eigen::half> y(before);
    starve([&] { return call(Described(y)); }, [&] { return static_cast<bool>(identical(y.grid(), before)); });
  };
  into_output([&](const PosencTensor* k) { return posenc_encode_keys(rope.get(), k, positions, nullptr); });
  into_output([&](const PosencTensor* out) { return posenc_attention(rope.get(), in, in, in, out, nullptr); });
  starve([&] { return posenc_cache_append(cache.get(), rope.get(), in, in); }, [&] { return size_of(cache) == 0; });
  into_output(
      [&](const PosencTensor* out) { return posenc_cache_attention(rope.get(), in, cache.get(), out, nullptr); });
}

TEST(COutOfMemory, LosesNoTokenWhenACacheFirstStoresPositions) {
  const Encoding rope = plain_rope(4);
  const auto options = sized<PosencCacheOptions>({.kv_heads = 1, .head_dim = 4, .capacity = 2});
  const Cache placed = cache_of(options), thinned = cache_of(options);
  Buffer<float> x(noise({1, 1, 2, 4}, 1));
  const Described in(x);
  const PosencPositions positions{5, nullptr};
  starve([&] { return posenc_cache_append_at(placed.get(), rope.get(), in, in, &positions); },
         [&] { return size_of(placed) == 0; });
  ASSERT_TRUE(succeeds(posenc_cache_append(thinned.get(), rope.get(), in, in)));
  const std::int64_t last = 1;
  starve([&] { return posenc_cache_keep(thinned.get(), &last, 1); }, [&] { return size_of(thinned) == 2; });
}

TEST(COutOfMemory, EvenWhileItWordsARefusal) {
  PosencEncoding* made = nullptr;
  starve([&] { return posenc_rope_create(nullptr, &made); }, [&] { return made == nullptr; }, posenc_invalid_argument);
}

}  // namespace
}  // namespace posenc::test
