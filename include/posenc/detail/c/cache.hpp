// The handle of a cache, and how it is made from its C options.
#pragma once

#include <Eigen/Core>
#include <variant>

#include "../../attention/kv_cache.hpp"
#include "../../posenc.h"
#include "options.hpp"
#include "tensors.hpp"

namespace posenc::detail::c {
using AnyCache = std::variant<KvCache<float>, KvCache<double>, KvCache<Eigen::half>, KvCache<Eigen::bfloat16>>;
}

struct PosencCache {
  posenc::detail::c::AnyCache held;
};

namespace posenc::detail::c {

inline AnyCache cache_of(const PosencCacheOptions& given) {
  KvCacheOptions options{.kv_heads = given.kv_heads, .head_dim = given.head_dim, .capacity = given.capacity};
  take(options.batch, given.batch);
  take(options.value_dim, given.value_dim);
  take(options.sinks, given.sinks);
  if (given.type == 0 || given.type == posenc_float32) return KvCache<float>(options);
  if (given.type == posenc_float64) return KvCache<double>(options);
  if (given.type == posenc_float16) return KvCache<Eigen::half>(options);
  if (given.type == posenc_bfloat16) return KvCache<Eigen::bfloat16>(options);
  refuse_type("the cache", given.type, floating_types);
}

}  // namespace posenc::detail::c
