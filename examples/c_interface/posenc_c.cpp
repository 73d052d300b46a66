// The one file of an engine that sees posenc. It checks only what C adds, pointers and codes; posenc checks the rest.
#include "posenc_c.h"

#include <posenc/posenc.hpp>

#include <algorithm>
#include <array>
#include <cstdio>
#include <exception>
#include <new>
#include <optional>
#include <string>
#include <type_traits>

#ifndef __cpp_exceptions
#error "Compile this file with exceptions, or posenc aborts on bad input. The rest of the engine needs none."
#endif

static_assert(sizeof(posenc::Index) == sizeof(int64_t), "sizes would be cut short on a 32-bit target");

struct PosencRope {
  posenc::Rope<float> encoding;
};

namespace {

// Of a fixed size, so that reporting a lack of memory needs none.
thread_local std::array<char, 512> last_error = {};

PosencStatus fail(PosencStatus status, const char* call, const char* reason) noexcept {
  std::snprintf(last_error.data(), last_error.size(), "%s: %s", call, reason);
  return status;
}

/// Runs the body of a call, and turns whatever it throws into a status.
PosencStatus guarded(const char* call, const auto& body) noexcept {
  try {
    body();
    return posenc_ok;
  } catch (const posenc::Error& error) {
    return fail(posenc_invalid_argument, call, error.what());
  } catch (const std::bad_alloc&) {
    return fail(posenc_out_of_memory, call, "out of memory");
  } catch (const std::exception& error) {
    return fail(posenc_internal_error, call, error.what());
  } catch (...) {
    return fail(posenc_internal_error, call, "an unknown exception");
  }
}

template <class T>
T& required(const char* name, T* pointer) {
  if (pointer == nullptr) throw posenc::Error(std::string(name) + " must not be null");
  return *pointer;
}

/// A View does not know its name, so this adds it to the View's errors.
template <class T, int Rank, class... Shapes>
posenc::View<T, Rank> named_view(const char* name, T* data, const Shapes&... shapes) try {
  return {data, shapes...};
} catch (const posenc::Error& error) {
  throw posenc::Error(std::string(name) + ": " + error.what());
}

template <class Tensor>
auto view_of(const char* name, const Tensor& tensor) {
  using T = std::remove_pointer_t<decltype(tensor.data)>;
  std::array<posenc::Index, 4> extents{}, strides{};
  std::copy_n(tensor.extents, 4, extents.begin());
  std::copy_n(tensor.strides, 4, strides.begin());
  const bool dense = strides == std::array<posenc::Index, 4>{};
  return dense ? named_view<T, 4>(name, tensor.data, extents) : named_view<T, 4>(name, tensor.data, extents, strides);
}

posenc::PairLayout layout_of(const PosencRopeOptions& options) {
  if (options.layout == posenc_half_split) return posenc::PairLayout::half_split;
  if (options.layout == posenc_interleaved) return posenc::PairLayout::interleaved;
  throw posenc::Error("layout must be posenc_half_split or posenc_interleaved, got " + std::to_string(options.layout));
}

posenc::RopeScaling scaling_of(const PosencRopeOptions& options) {
  switch (options.scaling) {
    case posenc_unscaled:
      if (options.factor == 0 || options.factor == 1) return {};
      throw posenc::Error("a factor needs a scaling, got posenc_unscaled with " + std::to_string(options.factor));
    case posenc_position_interpolation:
      return posenc::PositionInterpolation{.factor = options.factor};
    case posenc_yarn:
      return posenc::Yarn{.factor = options.factor, .original_length = options.original_length};
    case posenc_llama3:
      return posenc::Llama3{.factor = options.factor, .original_length = options.original_length};
    default:
      throw posenc::Error("scaling must be one that posenc_c.h names, got " + std::to_string(options.scaling));
  }
}

std::optional<posenc::Index> unless_zero(int64_t value) {
  return value == 0 ? std::nullopt : std::optional<posenc::Index>(value);
}

}  // namespace

const char* posenc_last_error() { return last_error.data(); }

PosencStatus posenc_rope_create(const PosencRopeOptions* options, PosencRope** rope) {
  return guarded(__func__, [&] {
    required("rope", rope) = nullptr;
    const PosencRopeOptions& given = required("options", options);
    *rope = new PosencRope{posenc::Rope<float>({.head_dim = given.head_dim,
                                                .theta = given.theta,
                                                .layout = layout_of(given),
                                                .scaling = scaling_of(given),
                                                .rotary_dim = unless_zero(given.rotary_dim)})};
  });
}

void posenc_rope_destroy(PosencRope* rope) { delete rope; }

PosencStatus posenc_rope_apply(const PosencRope* rope, PosencTensor x, const int64_t* positions) {
  return guarded(__func__, [&] {
    const posenc::View<float, 4> heads = view_of("x", x);
    const auto ids = named_view<const int64_t, 2>("positions", positions, std::array{heads.extent(0), heads.extent(2)});
    // Rope does the same to queries and keys.
    posenc::encode_keys(required("rope", rope).encoding, heads, posenc::Positions::of(ids));
  });
}

PosencStatus posenc_attention(const PosencRope* rope, PosencConstTensor q, PosencConstTensor k, PosencConstTensor v,
                              PosencTensor out, PosencAttentionOptions options) {
  return guarded(__func__, [&] {
    posenc::attention(
        required("rope", rope).encoding, view_of("q", q), view_of("k", k), view_of("v", v), view_of("out", out),
        {.causal = options.causal, .window = unless_zero(options.window), .keys_encoded = options.keys_encoded});
  });
}
