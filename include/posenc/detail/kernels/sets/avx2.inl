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
void multiply_add_pairs(auto...) = delete;

/// The high halves of 16 floats, rounded by their low halves to nearest, with ties to even. A NaN's low half must be 0,
/// as it is in all that arithmetic makes of bfloat16.
POSENC_INLINE __m256i rounded(__m256i high, __m256i low) {
  const __m256i even = _mm256_andnot_si256(high, _mm256_set1_epi16(1));
  return _mm256_add_epi16(high, _mm256_srli_epi16(_mm256_subs_epu16(low, even), 15));
}
POSENC_INLINE void narrow_both(Floats a, Eigen::bfloat16* to_a, Floats b, Eigen::bfloat16* to_b) {
  const __m256i low_first = _mm256_broadcastsi128_si256(_mm_setr_epi32(0x05040100, 0x0d0c0908, 0x07060302, 0x0f0e0b0a));
  const __m256i x = _mm256_shuffle_epi8(_mm256_castps_si256(a), low_first);
  const __m256i y = _mm256_shuffle_epi8(_mm256_castps_si256(b), low_first);
  const __m256i both = rounded(_mm256_unpackhi_epi64(x, y), _mm256_unpacklo_epi64(x, y));
  _mm256_storeu2_m128i(reinterpret_cast<__m128i*>(to_b), reinterpret_cast<__m128i*>(to_a),
                       _mm256_permute4x64_epi64(both, 0xd8));
}
POSENC_INLINE void widen_pairs(const Eigen::bfloat16* from, Floats& even, Floats& odd) {
  const __m256i pairs = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from));
  even = _mm256_castsi256_ps(_mm256_slli_epi32(pairs, 16));
  odd = _mm256_castsi256_ps(_mm256_and_si256(pairs, _mm256_set1_epi32(-0x10000)));
}
POSENC_INLINE void narrow_pairs(Floats even, Floats odd, Eigen::bfloat16* to) {
  const __m256i x = _mm256_castps_si256(even), y = _mm256_castps_si256(odd);
  const __m256i high = _mm256_blend_epi16(_mm256_srli_epi32(x, 16), y, 0xaa);
  const __m256i low = _mm256_blend_epi16(x, _mm256_slli_epi32(y, 16), 0xaa);
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(to), rounded(high, low));
}
/// For any NaN, which stays one.
POSENC_INLINE void narrow(Floats x, Eigen::bfloat16* to) {
  const __m256i bits = _mm256_castps_si256(x), size = _mm256_and_si256(bits, _mm256_set1_epi32(0x7fffffff));
  const __m256i nan = _mm256_cmpgt_epi32(size, _mm256_set1_epi32(0x7f800000));
  const __m256i quiet = _mm256_or_si256(bits, _mm256_and_si256(nan, _mm256_set1_epi32(0x400000)));
  x = _mm256_castsi256_ps(_mm256_andnot_si256(_mm256_srli_epi32(nan, 16), quiet));
  narrow_both(x, to, x, to);
}

POSENC_INLINE Doubles as_unzipped(Doubles x) { return _mm256_permute4x64_pd(x, 0xd8); }
POSENC_INLINE Floats as_unzipped(Floats x) { return _mm256_castpd_ps(as_unzipped(_mm256_castps_pd(x))); }

#define POSENC_X86_BITS 256
#define POSENC_X86(intrinsic) _mm256_##intrinsic
#include "x86.inl"

}  // namespace simd

#include "../kernels.inl"
