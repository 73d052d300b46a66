// Carries the tests' buffers and positions through posenc.h, and owns its handles.
#pragma once

#include <gtest/gtest.h>
#include <posenc/posenc.h>

#include <array>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <type_traits>
#include <vector>

#include "support/buffer.hpp"

// The fields that a test leaves out are meant to be 0.
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"

namespace posenc::test {

using Encoding = std::unique_ptr<PosencEncoding, decltype(&posenc_encoding_destroy)>;
using Cache = std::unique_ptr<PosencCache, decltype(&posenc_cache_destroy)>;

inline testing::AssertionResult succeeds(PosencStatus status) {
  if (status == posenc_ok) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "status " << status << ", " << posenc_last_error();
}

inline testing::AssertionResult refuses(PosencStatus status, std::initializer_list<const char*> fragments,
                                        PosencStatus expected = posenc_invalid_argument) {
  if (status != expected) return testing::AssertionFailure() << "the status is " << status;
  const std::string message = posenc_last_error();
  for (const char* fragment : fragments) {
    if (message.find(fragment) == std::string::npos) {
      return testing::AssertionFailure() << '"' << message << "\" lacks \"" << fragment << '"';
    }
  }
  return testing::AssertionSuccess();
}

template <class Options>
Options sized(Options options = {}) {
  options.struct_size = sizeof options;
  return options;
}

template <class T>
constexpr std::int64_t type_of() {
  if (std::is_same_v<T, float>) return posenc_float32;
  if (std::is_same_v<T, double>) return posenc_float64;
  if (std::is_same_v<T, Eigen::half>) return posenc_float16;
  if (std::is_same_v<T, Eigen::bfloat16>) return posenc_bfloat16;
  if (std::is_same_v<T, std::int32_t>) return posenc_int32;
  return std::is_same_v<T, bool> ? posenc_bool : posenc_int64;
}

/// A PosencTensor with room for its extents and strides. It converts to the pointer that calls take.
struct Described : PosencTensor {
  std::array<std::int64_t, 4> own_extents = {}, own_strides = {};

  template <class T, int Rank>
  explicit Described(const View<T, Rank>& view) : PosencTensor{} {
    for (int axis = 0; axis < Rank; ++axis) {
      own_extents[static_cast<std::size_t>(axis)] = view.extent(axis);
      own_strides[static_cast<std::size_t>(axis)] = view.stride(axis);
    }
    static_cast<PosencTensor&>(*this) = {const_cast<std::remove_const_t<T>*>(view.data()),
                                         type_of<std::remove_const_t<T>>(), Rank, own_extents.data(),
                                         own_strides.data()};
  }
  template <class T>
  explicit Described(Buffer<T>& buffer) : Described(buffer.view()) {}
  template <class T>
  explicit Described(const std::vector<T>& list) : Described(View<const T, 1>(list.data(), {list.size()})) {}
  Described(const Described&) = delete;

  operator const PosencTensor*() const { return this; }
};

/// The oracle's places as PosencPositions.
class Placed {
 public:
  explicit Placed(const oracle::Places& places)
      : grid_(places.ids),
        ids_(View<double, 3>(grid_.cells().data(), {grid_.extent(1), grid_.extent(2), grid_.extent(3)})),
        positions_{static_cast<double>(places.first), grid_.empty() ? nullptr : &ids_} {}

  operator const PosencPositions*() const { return &positions_; }

 private:
  Grid grid_;
  Described ids_;
  PosencPositions positions_;
};

template <class Options>
PosencStatus create(const Options& options, PosencEncoding** encoding) {
  if constexpr (std::is_same_v<Options, PosencNopeOptions>) return posenc_nope_create(&options, encoding);
  if constexpr (std::is_same_v<Options, PosencSinusoidalOptions>) return posenc_sinusoidal_create(&options, encoding);
  if constexpr (std::is_same_v<Options, PosencLearnableOptions>) return posenc_learnable_create(&options, encoding);
  if constexpr (std::is_same_v<Options, PosencRopeOptions>) return posenc_rope_create(&options, encoding);
  if constexpr (std::is_same_v<Options, PosencAlibiOptions>) return posenc_alibi_create(&options, encoding);
  if constexpr (std::is_same_v<Options, PosencT5BiasOptions>) return posenc_t5_bias_create(&options, encoding);
  if constexpr (std::is_same_v<Options, PosencQueryScaleOptions>) return posenc_query_scale_create(&options, encoding);
  if constexpr (std::is_same_v<Options, PosencGridSinusoidalOptions>) {
    return posenc_grid_sinusoidal_create(&options, encoding);
  }
  if constexpr (std::is_same_v<Options, PosencGridBiasOptions>) return posenc_grid_bias_create(&options, encoding);
  if constexpr (std::is_same_v<Options, PosencRelativeKeysOptions>) {
    return posenc_relative_keys_create(&options, encoding);
  }
}

template <class Options>
Encoding encoding_of(const Options& options) {
  PosencEncoding* encoding = nullptr;
  EXPECT_TRUE(succeeds(create(options, &encoding)));
  return {encoding, posenc_encoding_destroy};
}

inline Encoding plain_rope(Index head_dim, std::int64_t scalar = 0) {
  return encoding_of(sized<PosencRopeOptions>({.scalar = scalar, .head_dim = head_dim}));
}

/// For options that must be refused, which leaves the handle as it was.
template <class Options>
PosencStatus status_of(const Options& options) {
  const Encoding earlier = plain_rope(2);
  PosencEncoding* handle = earlier.get();
  const PosencStatus status = create(options, &handle);
  EXPECT_EQ(handle, earlier.get());
  return status;
}

inline Encoding chain_of(const Encoding& first, const Encoding& second) {
  PosencEncoding* chain = nullptr;
  EXPECT_TRUE(succeeds(posenc_chain_create(first.get(), second.get(), &chain)));
  return {chain, posenc_encoding_destroy};
}

template <class Scalar>
View<Scalar, 2> weights_in(const Encoding& encoding) {
  PosencTensor weights{};
  EXPECT_TRUE(succeeds(posenc_encoding_weights(encoding.get(), &weights)));
  EXPECT_EQ(weights.type, type_of<Scalar>());
  EXPECT_EQ(weights.rank, 2);
  EXPECT_EQ(weights.strides, nullptr);
  return {static_cast<Scalar*>(weights.data), {weights.extents[0], weights.extents[1]}};
}

inline std::int64_t stages_in(const Encoding& encoding) {
  std::int64_t stages = -1;
  EXPECT_TRUE(succeeds(posenc_encoding_stages(encoding.get(), &stages)));
  return stages;
}

inline Cache cache_of(const PosencCacheOptions& options) {
  PosencCache* cache = nullptr;
  EXPECT_TRUE(succeeds(posenc_cache_create(&options, &cache)));
  return {cache, posenc_cache_destroy};
}

inline std::int64_t size_of(const Cache& cache) {
  std::int64_t size = -1;
  EXPECT_TRUE(succeeds(posenc_cache_size(cache.get(), &size)));
  return size;
}

/// Calls visit(a value of each element type).
template <class Visit>
void for_each_element(const Visit& visit) {
  visit(float{});
  visit(double{});
  visit(Eigen::half{});
  visit(Eigen::bfloat16{});
}

}  // namespace posenc::test
