// The functions of posenc.h but for those of configs, for the one file that defines POSENC_IMPLEMENTATION. Each reads
// and checks all of its arguments, and only then makes the C++ call, which in turn checks before it writes.
#pragma once

#include <cstdint>
#include <variant>
#include <vector>

#include "../../core/calls.hpp"
#include "../../core/instruction_set.hpp"
#include "../../posenc.h"
#include "../../version.hpp"
#include "attention.hpp"
#include "cache.hpp"
#include "calls.hpp"
#include "encodings.hpp"
#include "options.hpp"
#include "pool.hpp"
#include "status.hpp"
#include "tensors.hpp"

namespace posenc::detail::c {

template <class Options>
PosencStatus create(const char* function, const Options* options, PosencEncoding** encoding) {
  return guarded(function, [&] {
    PosencEncoding*& handle = required("encoding", encoding);
    handle = new PosencEncoding{encoding_of(read_options(options))};
  });
}

/// Calls encode(the encoding, the View, Positions, Threads).
template <int Rank, class Encode>
void encode_in_place(const PosencEncoding* encoding, const AnyView<Rank>& x, const PosencPositions* positions,
                     const PosencThreads* threads, const Encode& encode) {
  const Positions places = positions_of("positions", positions);
  const Pool pool(threads);
  std::visit([&](const auto& held, const auto& view) { encode(held, view, places, pool.threads()); },
             required("encoding", encoding).held, x);
}

/// Calls attend(the encoding, q, out, AttentionOptions).
template <class Attend>
void with_attention(const PosencEncoding* encoding, const PosencTensor* q, const PosencTensor* out,
                    const PosencAttentionOptions* options, const Attend& attend) {
  const AnyView<4> queries = any_view<4>("q", q), result = any_view<4>("out", out);
  const PosencAttentionOptions given = read_options(options);
  const Pool pool(given.threads);
  const AttentionOptions known = attention_options_of(given, pool);
  std::visit([&](const auto& held) { attend(held, queries, result, known); }, required("encoding", encoding).held);
}

inline void append_to(PosencCache* cache, const PosencEncoding* encoding, const PosencTensor* k, const PosencTensor* v,
                      const Positions* positions) {
  const AnyView<4> keys = any_view<4>("k", k), values = any_view<4>("v", v);
  std::visit([&](auto& store, const auto& held) { append(store, held, keys, values, positions); },
             required("cache", cache).held, required("encoding", encoding).held);
}

static_assert(static_cast<int>(Stages::embedding) == posenc_embedding_stage &&
              static_cast<int>(Stages::query) == posenc_query_stage &&
              static_cast<int>(Stages::key) == posenc_key_stage &&
              static_cast<int>(Stages::score) == posenc_score_stage &&
              static_cast<int>(Stages::tile) == posenc_tile_stage);

// With C linkage these are the functions that posenc.h declares, whichever namespace they stand in.
// NOLINTBEGIN(misc-definitions-in-headers)
extern "C" {

const char* posenc_last_error() { return last_error.data(); }

#define POSENC_C_QUOTE(text) #text
#define POSENC_C_NUMBER(macro) POSENC_C_QUOTE(macro)
const char* posenc_version() {
  return POSENC_C_NUMBER(POSENC_VERSION_MAJOR) "." POSENC_C_NUMBER(POSENC_VERSION_MINOR) "." POSENC_C_NUMBER(
      POSENC_VERSION_PATCH);
}
#undef POSENC_C_NUMBER
#undef POSENC_C_QUOTE

const char* posenc_instruction_set() {
  const char* name = nullptr;
  guarded(__func__, [&] { name = posenc::instruction_set().data(); });
  return name;
}

PosencStatus posenc_nope_create(const PosencNopeOptions* options, PosencEncoding** encoding) {
  return create(__func__, options, encoding);
}

PosencStatus posenc_sinusoidal_create(const PosencSinusoidalOptions* options, PosencEncoding** encoding) {
  return create(__func__, options, encoding);
}

PosencStatus posenc_learnable_create(const PosencLearnableOptions* options, PosencEncoding** encoding) {
  return create(__func__, options, encoding);
}

PosencStatus posenc_rope_create(const PosencRopeOptions* options, PosencEncoding** encoding) {
  return create(__func__, options, encoding);
}

PosencStatus posenc_alibi_create(const PosencAlibiOptions* options, PosencEncoding** encoding) {
  return create(__func__, options, encoding);
}

PosencStatus posenc_t5_bias_create(const PosencT5BiasOptions* options, PosencEncoding** encoding) {
  return create(__func__, options, encoding);
}

PosencStatus posenc_query_scale_create(const PosencQueryScaleOptions* options, PosencEncoding** encoding) {
  return create(__func__, options, encoding);
}

PosencStatus posenc_grid_sinusoidal_create(const PosencGridSinusoidalOptions* options, PosencEncoding** encoding) {
  return create(__func__, options, encoding);
}

PosencStatus posenc_grid_bias_create(const PosencGridBiasOptions* options, PosencEncoding** encoding) {
  return create(__func__, options, encoding);
}

PosencStatus posenc_relative_keys_create(const PosencRelativeKeysOptions* options, PosencEncoding** encoding) {
  return create(__func__, options, encoding);
}

PosencStatus posenc_chain_create(const PosencEncoding* first, const PosencEncoding* second, PosencEncoding** encoding) {
  return guarded(__func__, [&] {
    PosencEncoding*& handle = required("encoding", encoding);
    handle = new PosencEncoding{chain_of(required("first", first).held, required("second", second).held)};
  });
}

PosencStatus posenc_encoding_at_length(const PosencEncoding* encoding, std::int64_t length, PosencEncoding** result) {
  return guarded(__func__, [&] {
    PosencEncoding*& handle = required("result", result);
    const auto at_length = [length](const auto& held) { return EitherEncoding(held.at_length(length)); };
    handle = new PosencEncoding{std::visit(at_length, required("encoding", encoding).held)};
  });
}

void posenc_encoding_destroy(PosencEncoding* encoding) { delete encoding; }

PosencStatus posenc_encoding_stages(const PosencEncoding* encoding, std::int64_t* stages) {
  return guarded(__func__, [&] {
    const auto bits = [](const auto& held) { return static_cast<std::int64_t>(stages_of(held)); };
    required("stages", stages) = std::visit(bits, required("encoding", encoding).held);
  });
}

PosencStatus posenc_encoding_weights(PosencEncoding* encoding, PosencTensor* weights) {
  return guarded(__func__, [&] { required("weights", weights) = weights_of(required("encoding", encoding)); });
}

PosencStatus posenc_resize_grid(const PosencTensor* table, const PosencTensor* out,
                                const PosencResizeOptions* options) {
  return guarded(__func__, [&] {
    const AnyView<3> from = any_view<3>("table", table), to = any_view<3>("out", out);
    resize_table(from, to, resize_options_of(read_options(options)));
  });
}

PosencStatus posenc_encode_embeddings(const PosencEncoding* encoding, const PosencTensor* x,
                                      const PosencPositions* positions, const PosencThreads* threads) {
  return guarded(__func__, [&] {
    encode_in_place<3>(encoding, any_view<3>("x", x), positions, threads,
                       [](const auto&... arguments) { posenc::encode_embeddings(arguments...); });
  });
}

PosencStatus posenc_encode_queries(const PosencEncoding* encoding, const PosencTensor* q,
                                   const PosencPositions* positions, const PosencThreads* threads) {
  return guarded(__func__, [&] {
    encode_in_place<4>(encoding, any_view<4>("q", q), positions, threads,
                       [](const auto&... arguments) { posenc::encode_queries(arguments...); });
  });
}

PosencStatus posenc_encode_keys(const PosencEncoding* encoding, const PosencTensor* k, const PosencPositions* positions,
                                const PosencThreads* threads) {
  return guarded(__func__, [&] {
    encode_in_place<4>(encoding, any_view<4>("k", k), positions, threads,
                       [](const auto&... arguments) { posenc::encode_keys(arguments...); });
  });
}

PosencStatus posenc_shift_keys(const PosencEncoding* encoding, const PosencTensor* k, const PosencPositions* from,
                               const PosencPositions* to, const PosencThreads* threads) {
  return guarded(__func__, [&] {
    const Positions before = positions_of("from", &required("from", from));
    const Positions after = positions_of("to", &required("to", to));
    const Pool pool(threads);
    std::visit(
        [&](const auto& held, const auto& view) { posenc::shift_keys(held, view, before, after, pool.threads()); },
        required("encoding", encoding).held, any_view<4>("k", k));
  });
}

PosencStatus posenc_add_bias(const PosencEncoding* encoding, const PosencTensor* scores,
                             const PosencPositions* query_positions, const PosencPositions* key_positions) {
  return guarded(__func__, [&] {
    const Positions queries = positions_of("query_positions", &required("query_positions", query_positions));
    const Positions keys = positions_of("key_positions", &required("key_positions", key_positions));
    std::visit([&](const auto& held, const auto& view) { posenc::add_bias(held, view, queries, keys); },
               required("encoding", encoding).held, any_view<4>("scores", scores));
  });
}

PosencStatus posenc_attention(const PosencEncoding* encoding, const PosencTensor* q, const PosencTensor* k,
                              const PosencTensor* v, const PosencTensor* out, const PosencAttentionOptions* options) {
  return guarded(__func__, [&] {
    const AnyView<4> keys = any_view<4>("k", k), values = any_view<4>("v", v);
    with_attention(encoding, q, out, options, [&](const auto& held, const auto& queries, const auto&... rest) {
      attend_tensors(held, queries, keys, values, rest...);
    });
  });
}

PosencStatus posenc_paged_attention(const PosencEncoding* encoding, const PosencTensor* q, const PosencPagedKv* paged,
                                    const PosencTensor* out, const PosencAttentionOptions* options) {
  return guarded(__func__, [&] {
    const AnyPagedKv pages = paged_kv_of(paged);
    with_attention(encoding, q, out, options, [&](const auto& held, const auto& queries, const auto&... rest) {
      attend_pages(held, queries, pages, rest...);
    });
  });
}

PosencStatus posenc_cache_create(const PosencCacheOptions* options, PosencCache** cache) {
  return guarded(__func__, [&] {
    PosencCache*& handle = required("cache", cache);
    handle = new PosencCache{cache_of(read_options(options))};
  });
}

void posenc_cache_destroy(PosencCache* cache) { delete cache; }

PosencStatus posenc_cache_append(PosencCache* cache, const PosencEncoding* encoding, const PosencTensor* k,
                                 const PosencTensor* v) {
  return guarded(__func__, [&] { append_to(cache, encoding, k, v, nullptr); });
}

PosencStatus posenc_cache_append_at(PosencCache* cache, const PosencEncoding* encoding, const PosencTensor* k,
                                    const PosencTensor* v, const PosencPositions* positions) {
  return guarded(__func__, [&] {
    const Positions places = positions_of("positions", &required("positions", positions));
    append_to(cache, encoding, k, v, &places);
  });
}

PosencStatus posenc_cache_keep(PosencCache* cache, const std::int64_t* indices, std::int64_t count) {
  return guarded(__func__, [&] {
    AnyCache& store = required("cache", cache).held;
    check.between("count", count, 0, std::visit([](const auto& held) { return held.size(); }, store));
    if (count > 0) required("indices", indices);
    const std::vector<Index> kept(indices, indices + count);  // Index need not be the same type as int64_t
    std::visit([&](auto& held) { held.keep(kept); }, store);
  });
}

PosencStatus posenc_cache_truncate(PosencCache* cache, std::int64_t count) {
  return guarded(__func__,
                 [&] { std::visit([&](auto& held) { held.truncate(count); }, required("cache", cache).held); });
}

PosencStatus posenc_cache_clear(PosencCache* cache) {
  return guarded(__func__, [&] { std::visit([](auto& held) { held.clear(); }, required("cache", cache).held); });
}

PosencStatus posenc_cache_size(const PosencCache* cache, std::int64_t* size) {
  return guarded(__func__, [&] {
    required("size", size) = std::visit([](const auto& held) { return held.size(); }, required("cache", cache).held);
  });
}

PosencStatus posenc_cache_axes(const PosencCache* cache, std::int64_t* axes) {
  return guarded(__func__, [&] {
    required("axes", axes) = std::visit([](const auto& held) { return held.axes(); }, required("cache", cache).held);
  });
}

PosencStatus posenc_cache_next_position(const PosencCache* cache, std::int64_t row, double* position) {
  return guarded(__func__, [&] {
    double& result = required("position", position);
    result = std::visit([row](const auto& held) { return held.next_position(row); }, required("cache", cache).held);
  });
}

PosencStatus posenc_cache_attention(const PosencEncoding* encoding, const PosencTensor* q, const PosencCache* cache,
                                    const PosencTensor* out, const PosencAttentionOptions* options) {
  return guarded(__func__, [&] {
    const AnyCache& any = required("cache", cache).held;
    with_attention(encoding, q, out, options, [&](const auto& held, const auto& queries, const auto&... rest) {
      std::visit([&](const auto& store) { attend_cache(held, queries, store, rest...); }, any);
    });
  });
}

PosencStatus posenc_cache_copy_to(const PosencCache* cache, PosencCacheContents* contents) {
  return guarded(__func__, [&] {
    const auto copy = [&]<class T>(const KvCache<T>& held) {
      KvCacheContents<T> known = contents_of<T>(contents);
      held.copy_to(known);
      contents->evicted = known.evicted, contents->fingerprint = known.fingerprint;
    };
    std::visit(copy, required("cache", cache).held);
  });
}

PosencStatus posenc_cache_copy_from(PosencCache* cache, const PosencEncoding* encoding,
                                    const PosencCacheContents* contents) {
  return guarded(__func__, [&] {
    const auto copy = [&]<class T>(KvCache<T>& store, const auto& held) {
      store.copy_from(held, contents_of<T>(contents));
    };
    std::visit(copy, required("cache", cache).held, required("encoding", encoding).held);
  });
}

}  // extern "C"
// NOLINTEND(misc-definitions-in-headers)

}  // namespace posenc::detail::c
