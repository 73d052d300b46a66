// Pack: one SIMD register of floats or doubles. This is the only header that touches Eigen::internal or intrinsics.
#pragma once

#include <Eigen/Core>
#include <array>
#include <cmath>
#include <complex>
#include <concepts>
#include <cstdint>
#include <numbers>
#include <type_traits>

#include "convert.hpp"
#include "index.hpp"
#include "isa.hpp"

#if defined(EIGEN_VECTORIZE_AVX)
#include <immintrin.h>
#endif

#if defined(__GNUC__)
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wignored-attributes"  // raised by any packet type as a template argument
#endif
POSENC_BEGIN_INTRINSICS

namespace posenc::detail {
inline namespace POSENC_ISA {

namespace eigen = Eigen::internal;

#if defined(EIGEN_VECTORIZE_AVX512) || defined(__aarch64__)
inline constexpr int vector_registers = 32;
#else
inline constexpr int vector_registers = 16;
#endif

// Packets of 16-bit floats. Eigen 3.4 converts half one element at a time under g++, even where F16C is on.
#if defined(EIGEN_VECTORIZE_AVX512)
POSENC_INLINE __m512 widen(const Eigen::half* from) {
  return _mm512_maskz_cvtph_ps(0xffff, _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from)));
}
POSENC_INLINE void narrow(__m512 packet, Eigen::half* to) {
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(to), _mm512_maskz_cvtps_ph(0xffff, packet, _MM_FROUND_TO_NEAREST_INT));
}
#elif defined(EIGEN_VECTORIZE_AVX) && defined(POSENC_HAS_F16C)
POSENC_INLINE __m256 widen(const Eigen::half* from) {
  return _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
}
POSENC_INLINE void narrow(__m256 packet, Eigen::half* to) {
  _mm_storeu_si128(reinterpret_cast<__m128i*>(to), _mm256_cvtps_ph(packet, _MM_FROUND_TO_NEAREST_INT));
}
#elif defined(EIGEN_VECTORIZE_NEON) && defined(__aarch64__)
POSENC_INLINE float32x4_t widen(const Eigen::half* from) {
  return vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8(reinterpret_cast<const std::uint8_t*>(from))));
}
POSENC_INLINE void narrow(float32x4_t packet, Eigen::half* to) {
  vst1_u8(reinterpret_cast<std::uint8_t*>(to), vreinterpret_u8_f16(vcvt_f16_f32(packet)));
}
#endif

#if defined(EIGEN_VECTORIZE_AVX) || defined(EIGEN_VECTORIZE_NEON)
POSENC_INLINE eigen::packet_traits<float>::type widen(const Eigen::bfloat16* from) {
  return eigen::Bf16ToF32(eigen::ploadu<eigen::packet_traits<Eigen::bfloat16>::type>(from));
}
POSENC_INLINE void narrow(eigen::packet_traits<float>::type packet, Eigen::bfloat16* to) {
  eigen::pstoreu(to, eigen::F32ToBf16(packet));
}
#endif

void widen() = delete;  // so that the names exist where no overload above does
void narrow() = delete;

template <class Scalar>
struct Pack {
  using Packet = typename eigen::packet_traits<Scalar>::type;
  static constexpr Index size = eigen::packet_traits<Scalar>::size;
  using Lanes = std::array<Scalar, size>;

  /// Weights that are smaller powers of two than this add nothing to a sum, and their subnormal products are slow.
  static constexpr Scalar least_power = std::is_same_v<Scalar, float> ? -64 : -256;

  Packet packet;

  POSENC_INLINE static Pack all(Scalar value) { return {eigen::pset1<Packet>(value)}; }

  /// From any element type, at any alignment.
  template <class T>
  POSENC_INLINE static Pack load(const T* from) {
    if constexpr (std::is_same_v<T, Scalar>) {
      return {eigen::ploadu<Packet>(from)};
    } else if constexpr (std::is_same_v<Scalar, float> && requires { widen(from); }) {
      return {widen(from)};
    } else {
      Lanes lanes;
      for (Index i = 0; i < size; ++i) lanes[to_size(i)] = convert<Scalar>(from[i]);
      return load(lanes.data());
    }
  }

  template <class T>
  POSENC_INLINE void store(T* to) const {
    if constexpr (std::is_same_v<T, Scalar>) {
      eigen::pstoreu(to, packet);
    } else if constexpr (std::is_same_v<Scalar, float> && requires { narrow(packet, to); }) {
      narrow(packet, to);
    } else {
      Lanes lanes;
      store(lanes.data());
      for (Index i = 0; i < size; ++i) to[i] = convert<T>(lanes[to_size(i)]);
    }
  }

  POSENC_INLINE friend Pack operator+(Pack a, Pack b) { return {eigen::padd(a.packet, b.packet)}; }
  POSENC_INLINE friend Pack operator-(Pack a, Pack b) { return {eigen::psub(a.packet, b.packet)}; }
  POSENC_INLINE friend Pack operator*(Pack a, Pack b) { return {eigen::pmul(a.packet, b.packet)}; }
  POSENC_INLINE friend Pack operator-(Pack a) {
#if defined(__GNUC__) && (defined(EIGEN_VECTORIZE_SSE2) || defined(EIGEN_VECTORIZE_NEON))
    return {-a.packet};  // unlike Eigen's 0 - a, this folds into a multiply-add
#else
    return {eigen::pnegate(a.packet)};
#endif
  }

  /// a * b + c
  POSENC_INLINE friend Pack multiply_add(Pack a, Pack b, Pack c) {
    return {eigen::pmadd(a.packet, b.packet, c.packet)};
  }

  /// With a NaN, either operand.
  POSENC_INLINE friend Pack larger(Pack a, Pack b) { return {eigen::pmax(a.packet, b.packet)}; }
  POSENC_INLINE Pack abs() const { return {eigen::pabs(packet)}; }
  POSENC_INLINE Pack nearest_whole() const { return {eigen::print(packet)}; }

  // Comparisons give masks.
  POSENC_INLINE friend Pack is_less(Pack a, Pack b) { return {eigen::pcmp_lt(a.packet, b.packet)}; }
  POSENC_INLINE friend Pack is_equal(Pack a, Pack b) { return {eigen::pcmp_eq(a.packet, b.packet)}; }
  POSENC_INLINE friend Pack select(Pack mask, Pack yes, Pack no) {
    return {eigen::pselect(mask.packet, yes.packet, no.packet)};
  }

  POSENC_INLINE Pack zero_where(Pack mask) const {
    // Without the barrier clang's -Ofast inverts the comparison, and NaN becomes 0.
    return {eigen::pandnot(packet, mask.as_it_is().packet)};
  }

  /// The same values. -Ofast does not rearrange arithmetic across this.
  POSENC_INLINE Pack as_it_is() const {
    Packet copy = packet;
    EIGEN_OPTIMIZATION_BARRIER(copy)
    return {copy};
  }

  POSENC_INLINE Scalar sum() const { return eigen::predux(packet); }

  /// Writes the sums of two packs side by side, which on AVX takes half the steps of summing each.
  POSENC_INLINE static void store_sums(Pack a, Pack b, Scalar* to) {
#if defined(EIGEN_VECTORIZE_AVX) && !defined(EIGEN_VECTORIZE_AVX512)
    if constexpr (std::is_same_v<Scalar, float>) {
      const __m256 pairs =
          _mm256_add_ps(_mm256_unpacklo_ps(a.packet, b.packet), _mm256_unpackhi_ps(a.packet, b.packet));
      const __m128 halves = _mm_add_ps(_mm256_castps256_ps128(pairs), _mm256_extractf128_ps(pairs, 1));
      return _mm_storel_pi(reinterpret_cast<__m64*>(to), _mm_add_ps(halves, _mm_movehl_ps(halves, halves)));
    }
#endif
    to[0] = a.sum();
    to[1] = b.sum();
  }

  POSENC_INLINE Scalar largest() const { return eigen::predux_max(packet); }

  /// Lanes 1 0 3 2 5 4..., for packs of at least two.
  POSENC_INLINE Pack swap_neighbours() const {
    using Complex = typename eigen::packet_traits<std::complex<Scalar>>::type;
    return {eigen::pcplxflip(Complex(packet)).v};
  }

  POSENC_INLINE Pack tanh() const {
    if constexpr (std::is_same_v<Scalar, float> && eigen::packet_traits<Scalar>::HasTanh) {
      return {eigen::ptanh(packet)};
    } else {
      return map([](Scalar x) { return std::tanh(x); });
    }
  }

  /// Each x <= 0 becomes e^x, to within two units of rounding and one of x. NaN stays NaN, and results under
  /// 2^least_power become 0. Several packs go in step, as each alone is one long chain of latencies.
  template <std::size_t Count>
  POSENC_INLINE static void exp(std::array<Pack, Count>& x) {
    const auto each = [](const auto& step) {
      POSENC_UNROLL
      for (std::size_t i = 0; i < Count; ++i) step(i);
    };
    if constexpr (std::is_same_v<Scalar, float> && size > 1) {
      // 2^n x 2^f with n whole and |f| <= 1/2. The polynomial is minimax for 2^f, with a relative error of 9e-8.
      // As an integer, (n + 127) x 2^23 is the bit pattern of 2^n.
      using Integers = typename eigen::unpacket_traits<Packet>::integer_packet;
      std::array<Pack, Count> f, n;
      each([&](std::size_t i) { f[i] = x[i] * all(std::numbers::log2e_v<float>); });
      each([&](std::size_t i) { n[i] = f[i].nearest_whole(); });
      each([&](std::size_t i) { f[i] = f[i] - n[i]; });
      each([&](std::size_t i) { x[i] = all(1.326476852e-3F); });
      POSENC_UNROLL
      for (const float c : {9.671496146e-3F, 5.550733821e-2F, 0.2402224243F, 0.6931469772F, 1.0F}) {
        each([&](std::size_t i) { x[i] = multiply_add(x[i], f[i], all(c)); });
      }
      each([&](std::size_t i) {
        const Pack bits = multiply_add(n[i], all(0x1p23F), all(127 * 0x1p23F));
        const Pack power{eigen::preinterpret<Packet>(eigen::pcast<Packet, Integers>(bits.packet))};
        x[i] = (x[i] * power).zero_where(is_less(n[i], all(least_power)));
      });
    } else {
      each([&](std::size_t i) {
        x[i] = x[i].plain_exp().zero_where(is_less(x[i], all(least_power * std::numbers::ln2_v<Scalar>)));
      });
    }
  }

  /// Transposes a square of size x size elements.
  POSENC_INLINE static void transpose(const Scalar* from, Index from_stride, Scalar* to, Index to_stride) {
    eigen::PacketBlock<Packet, size> block;
    POSENC_UNROLL
    for (Index i = 0; i < size; ++i) block.packet[i] = load(from + i * from_stride).packet;
    eigen::ptranspose(block);
    POSENC_UNROLL
    for (Index i = 0; i < size; ++i) Pack{block.packet[i]}.store(to + i * to_stride);
  }

 private:
  Pack plain_exp() const {
    if constexpr (eigen::packet_traits<Scalar>::HasExp) {
      return {eigen::pexp(packet)};
    } else {
      return map([](Scalar x) { return std::exp(x); });
    }
  }

  template <class Function>
  Pack map(Function function) const {
    Lanes lanes;
    store(lanes.data());
    for (Scalar& lane : lanes) lane = function(lane);
    return load(lanes.data());
  }
};

/// As a pack does it. Left to the compiler, a * b + c might be fused in one loop and not in another.
template <std::floating_point Scalar>
POSENC_INLINE Scalar multiply_add(Scalar a, Scalar b, Scalar c) {
#if defined(POSENC_HAS_FMA) || defined(__ARM_FEATURE_FMA)
  return std::fma(a, b, c);
#else
  return a * b + c;
#endif
}

inline constexpr Index cache_line = 64;

/// Asks for the line at `bytes` past `base`, into the second-level cache. It never faults, so the address may be any.
POSENC_INLINE void prefetch([[maybe_unused]] const void* base, [[maybe_unused]] Index bytes) {
#if defined(__GNUC__)
  // NOLINTNEXTLINE(performance-no-int-to-ptr): pointer arithmetic may not leave its array
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<std::intptr_t>(base) + bytes), 0, 2);
#endif
}

POSENC_INLINE void prefetch_bytes(const void* base, Index first, Index count) {
  for (Index byte = 0; byte < count; byte += cache_line) prefetch(base, first + byte);
}

}  // namespace POSENC_ISA
}  // namespace posenc::detail

POSENC_END_INTRINSICS
#if defined(__GNUC__)
#pragma GCC diagnostic pop
#endif
