// The handle of a cache, how it is made from its C options, and its contents in a C struct.
#pragma once

#include <Eigen/Core>
#include <cstddef>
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

template <class T>
KvCacheContents<T> contents_of(const PosencCacheContents* contents) {
  const PosencCacheContents given = read_options(&required("contents", contents), "contents");
  // A shorter struct has no room for what copy_to sets, and without `evicted` the tokens would come back elsewhere.
  check_reaches("contents", given.struct_size, offsetof(PosencCacheContents, fingerprint));
  return {typed_view<T, 4>("keys", given.keys),
          typed_view<T, 4>("values", given.values),
          optional_view<double, 3>("positions", given.positions),
          optional_view<T, 4>("raw_sinks", given.raw_sinks),
          given.evicted,
          given.fingerprint};
}

}  // namespace posenc::detail::c
