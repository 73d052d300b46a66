// The primitives of AVX2, with FMA and F16C.
namespace simd {

inline constexpr const char* name = "avx2";
inline constexpr Index registers = 16;
using Floats = __m256;
using Doubles = __m256d;

POSENC_INLINE Floats less(Floats a, Floats b) { return _mm256_cmp_ps(a, b, _CMP_LT_OQ); }
POSENC_INLINE Doubles less(Doubles a, Doubles b) { return _mm256_cmp_pd(a, b, _CMP_LT_OQ); }
POSENC_INLINE Floats equal(Floats a, Floats b) { return _mm256_cmp_ps(a, b, _CMP_EQ_OQ); }
POSENC_INLINE Doubles equal(Doubles a, Doubles b) { return _mm256_cmp_pd(a, b, _CMP_EQ_OQ); }
POSENC_INLINE Floats zeroed(Floats mask, Floats x) { return _mm256_andnot_ps(mask, x); }
POSENC_INLINE Doubles zeroed(Doubles mask, Doubles x) { return _mm256_andnot_pd(mask, x); }
POSENC_INLINE Floats blend(Floats mask, Floats a, Floats b) { return _mm256_blendv_ps(b, a, mask); }
POSENC_INLINE Doubles blend(Doubles mask, Doubles a, Doubles b) { return _mm256_blendv_pd(b, a, mask); }

POSENC_INLINE Floats nearest_whole(Floats x) { return _mm256_round_ps(x, _MM_FROUND_NO_EXC); }
POSENC_INLINE Doubles nearest_whole(Doubles x) { return _mm256_round_pd(x, _MM_FROUND_NO_EXC); }
POSENC_INLINE Floats to_exponent(Floats x) {
  return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_castps_si256(x), 23));
}
POSENC_INLINE Doubles to_exponent(Doubles x) {
  return _mm256_castsi256_pd(_mm256_slli_epi64(_mm256_castpd_si256(x), 52));
}
POSENC_INLINE Floats load_quads(const float* from, Index stride) { return _mm256_loadu2_m128(from + stride, from); }

POSENC_INLINE __m128i load_16_bit(const void* from) { return _mm_loadu_si128(static_cast<const __m128i*>(from)); }
POSENC_INLINE Doubles widen(const float* from) { return _mm256_cvtps_pd(_mm_loadu_ps(from)); }
POSENC_INLINE Floats widen(const Eigen::half* from) { return _mm256_cvtph_ps(load_16_bit(from)); }
POSENC_INLINE Floats widen(const Eigen::bfloat16* from) {
  return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(load_16_bit(from)), 16));
}
POSENC_INLINE void narrow(Floats x, Eigen::half* to) {
  _mm_storeu_si128(reinterpret_cast<__m128i*>(to), _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}

void fraction(auto...) = delete;

#define POSENC_X86_BITS 256
#define POSENC_X86(intrinsic) _mm256_##intrinsic
#include "x86.inl"

}  // namespace simd

#include "../kernels.inl"
