// The primitives of any other processor, by Eigen's packets: NEON on Arm, and else whatever Eigen has, or one lane.
#if defined(__GNUC__)
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wignored-attributes"  // raised by any packet type as a template argument
#endif
namespace simd {

namespace eigen = Eigen::internal;
template <class Scalar>
using Packet = typename eigen::packet_traits<Scalar>::type;

#if defined(EIGEN_VECTORIZE_NEON)
inline constexpr const char* name = "neon";
POSENC_INLINE auto widen(const Eigen::bfloat16* from) {
  return eigen::Bf16ToF32(eigen::ploadu<Packet<Eigen::bfloat16>>(from));
}
#else
inline constexpr const char* name = "scalar";
void widen(auto...) = delete;
#endif

#if defined(EIGEN_VECTORIZE_NEON) && defined(__aarch64__)
inline constexpr Index registers = 32;
POSENC_INLINE float32x4_t widen(const Eigen::half* from) {
  return vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8(reinterpret_cast<const std::uint8_t*>(from))));
}
POSENC_INLINE void narrow(float32x4_t x, Eigen::half* to) {
  vst1_u8(reinterpret_cast<std::uint8_t*>(to), vreinterpret_u8_f16(vcvt_f16_f32(x)));
}
#else
inline constexpr Index registers = 16;
void narrow(auto...) = delete;
#endif

#if defined(__FP_FAST_FMAF) || defined(__ARM_FEATURE_FMA)
inline constexpr bool fused = true;
#else
inline constexpr bool fused = false;
#endif

POSENC_INLINE auto broadcast(auto x) { return eigen::pset1<Packet<decltype(x)>>(x); }
template <class Scalar>
POSENC_INLINE auto load(const Scalar* from) {
  return eigen::ploadu<Packet<Scalar>>(from);
}
POSENC_INLINE void store(auto x, auto* to) { eigen::pstoreu(to, x); }
POSENC_INLINE auto add(auto a, auto b) { return eigen::padd(a, b); }
POSENC_INLINE auto subtract(auto a, auto b) { return eigen::psub(a, b); }
POSENC_INLINE auto multiply(auto a, auto b) { return eigen::pmul(a, b); }
POSENC_INLINE auto divide(auto a, auto b) { return eigen::pdiv(a, b); }
POSENC_INLINE auto larger(auto a, auto b) { return eigen::pmax(a, b); }
POSENC_INLINE auto multiply_add(auto a, auto b, auto c) { return eigen::pmadd(a, b, c); }
POSENC_INLINE auto multiply_subtract(auto a, auto b, auto c) { return eigen::pmadd(a, b, eigen::pnegate(c)); }
POSENC_INLINE auto less(auto a, auto b) { return eigen::pcmp_lt(a, b); }
POSENC_INLINE auto equal(auto a, auto b) { return eigen::pcmp_eq(a, b); }
POSENC_INLINE auto blend(auto mask, auto a, auto b) { return eigen::pselect(mask, a, b); }
POSENC_INLINE auto nearest_whole(auto x) { return eigen::print(x); }
void fraction(auto...) = delete;
void multiply_add_pairs(auto...) = delete;
POSENC_INLINE auto sum(auto x) { return eigen::predux(x); }
POSENC_INLINE auto maximum(auto x) { return eigen::predux_max(x); }

POSENC_INLINE auto opaque(auto x) {
  EIGEN_OPTIMIZATION_BARRIER(x)
  return x;
}

// unzip parts the even lanes of a and b from the odd ones, and zip undoes that. as_unzipped puts lanes in its order.
template <class P, class Scalar = typename eigen::unpacket_traits<P>::type>
POSENC_INLINE void unzip(P& a, P& b) {
  Scalar lanes[2 * sizeof(P) / sizeof(Scalar)];
  store(a, lanes), store(b, lanes + sizeof(P) / sizeof(Scalar));
  a = eigen::pgather<Scalar, P>(lanes, 2), b = eigen::pgather<Scalar, P>(lanes + 1, 2);
}
template <class P, class Scalar = typename eigen::unpacket_traits<P>::type>
POSENC_INLINE void zip(P& a, P& b) {
  Scalar lanes[2 * sizeof(P) / sizeof(Scalar)];
  eigen::pscatter<Scalar, P>(lanes, a, 2), eigen::pscatter<Scalar, P>(lanes + 1, b, 2);
  a = load(lanes), b = load(lanes + sizeof(P) / sizeof(Scalar));
}
#if defined(EIGEN_VECTORIZE_NEON)
POSENC_INLINE void unzip(float32x4_t& a, float32x4_t& b) {
  const float32x4x2_t both = vuzpq_f32(a, b);
  a = both.val[0], b = both.val[1];
}
POSENC_INLINE void zip(float32x4_t& a, float32x4_t& b) {
  const float32x4x2_t both = vzipq_f32(a, b);
  a = both.val[0], b = both.val[1];
}
#endif
POSENC_INLINE auto as_unzipped(auto x) { return x; }

void widen_pairs(auto...) = delete;
void narrow_pairs(auto...) = delete;
void narrow_both(auto...) = delete;

template <class P>
POSENC_INLINE P times_power_of_two(P x, P n) {
  if constexpr (std::is_same_v<P, Packet<float>> && sizeof(P) > sizeof(float)) {
    const P bits = multiply_add(n, broadcast(0x1p23F), broadcast(127 * 0x1p23F));  // as an integer, those of 2^n
    return multiply(x,
                    eigen::preinterpret<P>(eigen::pcast<P, typename eigen::unpacket_traits<P>::integer_packet>(bits)));
  } else {
    return eigen::pldexp(x, larger(eigen::pset1<P>(-2000), n));
  }
}

POSENC_INLINE auto scaled_or_zero(auto x, auto n, auto least) {
  return blend(opaque(less(n, least)), eigen::pzero(x), times_power_of_two(x, n));
}

POSENC_INLINE void store_sums(auto a, auto b, auto c, auto d, auto* to) {
  to[0] = sum(a), to[1] = sum(b), to[2] = sum(c), to[3] = sum(d);
}

template <class Scalar>
inline constexpr Index transposed_columns = eigen::packet_traits<Scalar>::size;

template <class Scalar>
POSENC_INLINE void transpose(const Scalar* from, Index stride, Scalar* to, Index to_stride) {
  eigen::PacketBlock<Packet<Scalar>, transposed_columns<Scalar>> block;
  for (Index i = 0; i < transposed_columns<Scalar>; ++i) block.packet[i] = load(from + i * stride);
  eigen::ptranspose(block);
  for (Index i = 0; i < transposed_columns<Scalar>; ++i) store(block.packet[i], to + i * to_stride);
}

}  // namespace simd
#if defined(__GNUC__)
#pragma GCC diagnostic pop
#endif

#include "../kernels.inl"
