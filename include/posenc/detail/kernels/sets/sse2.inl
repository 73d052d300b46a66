// The primitives of SSE2, which every x86-64 CPU has.
namespace simd {

inline constexpr const char* name = "sse2";
inline constexpr Index registers = 16;
using Floats = __m128;
using Doubles = __m128d;

POSENC_INLINE Floats less(Floats a, Floats b) { return _mm_cmplt_ps(a, b); }
POSENC_INLINE Doubles less(Doubles a, Doubles b) { return _mm_cmplt_pd(a, b); }
POSENC_INLINE Floats equal(Floats a, Floats b) { return _mm_cmpeq_ps(a, b); }
POSENC_INLINE Doubles equal(Doubles a, Doubles b) { return _mm_cmpeq_pd(a, b); }
POSENC_INLINE Floats zeroed(Floats mask, Floats x) { return _mm_andnot_ps(mask, x); }
POSENC_INLINE Doubles zeroed(Doubles mask, Doubles x) { return _mm_andnot_pd(mask, x); }
POSENC_INLINE Floats blend(Floats mask, Floats a, Floats b) { return _mm_or_ps(_mm_and_ps(mask, a), zeroed(mask, b)); }
POSENC_INLINE Doubles blend(Doubles mask, Doubles a, Doubles b) {
  return _mm_or_pd(_mm_and_pd(mask, a), zeroed(mask, b));
}

POSENC_INLINE Floats to_exponent(Floats x) { return _mm_castsi128_ps(_mm_slli_epi32(_mm_castps_si128(x), 23)); }
POSENC_INLINE Doubles to_exponent(Doubles x) { return _mm_castsi128_pd(_mm_slli_epi64(_mm_castpd_si128(x), 52)); }
POSENC_INLINE Floats load_quads(const float* from, Index /*stride*/) { return _mm_loadu_ps(from); }

POSENC_INLINE Doubles widen(const float* from) { return _mm_set_pd(from[1], from[0]); }
POSENC_INLINE Floats widen(const Eigen::bfloat16* from) {
  const __m128i bits = _mm_loadl_epi64(reinterpret_cast<const __m128i*>(from));
  return _mm_castsi128_ps(_mm_unpacklo_epi16(_mm_setzero_si128(), bits));
}
void narrow(auto...) = delete;
void widen_pairs(auto...) = delete;
void narrow_pairs(auto...) = delete;
void narrow_both(auto...) = delete;
POSENC_INLINE auto as_unzipped(auto x) { return x; }

void fraction(auto...) = delete;
void multiply_add_pairs(auto...) = delete;

#define POSENC_X86_BITS 128
#define POSENC_X86(intrinsic) _mm_##intrinsic
#include "x86.inl"

// By way of integers, which hold neither NaN nor what is very negative. Those stay as they are.
POSENC_INLINE Floats nearest_whole(Floats x) {
  return blend(opaque(less(broadcast(-0x1p30F), x)), _mm_cvtepi32_ps(_mm_cvtps_epi32(x)), x);
}
POSENC_INLINE Doubles nearest_whole(Doubles x) {
  return blend(opaque(less(broadcast(-0x1p30), x)), _mm_cvtepi32_pd(_mm_cvtpd_epi32(x)), x);
}

}  // namespace simd

#include "../kernels.inl"
