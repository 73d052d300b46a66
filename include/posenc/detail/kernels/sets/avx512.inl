// The primitives of AVX-512, with its parts F, DQ, VL and BW.
namespace simd {

inline constexpr const char* name = "avx512";
inline constexpr Index registers = 32;
using Floats = __m512;
using Doubles = __m512d;

POSENC_INLINE __mmask16 less(Floats a, Floats b) { return _mm512_cmp_ps_mask(a, b, _CMP_LT_OQ); }
POSENC_INLINE __mmask8 less(Doubles a, Doubles b) { return _mm512_cmp_pd_mask(a, b, _CMP_LT_OQ); }
POSENC_INLINE __mmask16 equal(Floats a, Floats b) { return _mm512_cmp_ps_mask(a, b, _CMP_EQ_OQ); }
POSENC_INLINE __mmask8 equal(Doubles a, Doubles b) { return _mm512_cmp_pd_mask(a, b, _CMP_EQ_OQ); }
POSENC_INLINE Floats blend(__mmask16 mask, Floats a, Floats b) { return _mm512_mask_blend_ps(mask, b, a); }
POSENC_INLINE Doubles blend(__mmask8 mask, Doubles a, Doubles b) { return _mm512_mask_blend_pd(mask, b, a); }

POSENC_INLINE Floats nearest_whole(Floats x) { return _mm512_roundscale_ps(x, _MM_FROUND_NO_EXC); }
POSENC_INLINE Doubles nearest_whole(Doubles x) { return _mm512_roundscale_pd(x, _MM_FROUND_NO_EXC); }
POSENC_INLINE Floats fraction(Floats x) { return _mm512_reduce_ps(x, _MM_FROUND_NO_EXC); }
POSENC_INLINE Doubles fraction(Doubles x) { return _mm512_reduce_pd(x, _MM_FROUND_NO_EXC); }
POSENC_INLINE Floats times_power_of_two(Floats x, Floats n) { return _mm512_scalef_ps(x, n); }
POSENC_INLINE Doubles times_power_of_two(Doubles x, Doubles n) { return _mm512_scalef_pd(x, n); }
POSENC_INLINE Floats load_quads(const float* from, Index stride) {
  const __m256 high = _mm256_loadu2_m128(from + 3 * stride, from + 2 * stride);
  return _mm512_insertf32x8(_mm512_castps256_ps512(_mm256_loadu2_m128(from + stride, from)), high, 1);
}

POSENC_INLINE __m256i load_16_bit(const void* from) { return _mm256_loadu_si256(static_cast<const __m256i*>(from)); }
POSENC_INLINE Doubles widen(const float* from) { return _mm512_cvtps_pd(_mm256_loadu_ps(from)); }
POSENC_INLINE Floats widen(const Eigen::half* from) { return _mm512_cvtph_ps(load_16_bit(from)); }
POSENC_INLINE Floats widen(const Eigen::bfloat16* from) {
  return _mm512_castsi512_ps(_mm512_slli_epi32(_mm512_cvtepu16_epi32(load_16_bit(from)), 16));
}
POSENC_INLINE void narrow(Floats x, Eigen::half* to) {
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(to), _mm512_maskz_cvtps_ph(0xffff, x, _MM_FROUND_TO_NEAREST_INT));
}

#define POSENC_X86_BITS 512
#define POSENC_X86(intrinsic) _mm512_##intrinsic
#include "x86.inl"

}  // namespace simd

#include "../kernels.inl"
