// The primitives of AVX-512, with its parts F, DQ, VL and BW.
namespace simd {

inline constexpr const char* name = "avx512";
inline constexpr Index registers = 32;
using Floats = __m512;
using Doubles = __m512d;

POSENC_INLINE __mmask16 less(Floats a, Floats b) { return _mm512_cmp_ps_mask(a, b, _CMP_LT_OQ); }
POSENC_INLINE __mmask8 less(Doubles a, Doubles b) { return _mm512_cmp_pd_mask(a, b, _CMP_LT_OQ); }
#if defined(__clang__)  // whose -Ofast would make it "greater or equal", which is false for NaN
POSENC_INLINE __mmask16 not_less(Floats a, Floats b) {
  __mmask16 mask;
  __asm__("vcmpnltps {%2, %1, %0|%0, %1, %2}" : "=k"(mask) : "v"(a), "v"(b));
  return mask;
}
POSENC_INLINE __mmask8 not_less(Doubles a, Doubles b) {
  __mmask8 mask;
  __asm__("vcmpnltpd {%2, %1, %0|%0, %1, %2}" : "=k"(mask) : "v"(a), "v"(b));
  return mask;
}
#else
POSENC_INLINE __mmask16 not_less(Floats a, Floats b) { return _mm512_cmp_ps_mask(a, b, _CMP_NLT_UQ); }
POSENC_INLINE __mmask8 not_less(Doubles a, Doubles b) { return _mm512_cmp_pd_mask(a, b, _CMP_NLT_UQ); }
#endif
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

/// Of the lanes of a and b side by side, a gets those named by `lanes`, and b those `step` further on.
POSENC_INLINE void pick(Floats& a, Floats& b, __m512i lanes, int step) {
  const Floats first = _mm512_permutex2var_ps(a, lanes, b);
  b = _mm512_permutex2var_ps(a, _mm512_add_epi32(lanes, _mm512_set1_epi32(step)), b), a = first;
}
POSENC_INLINE void pick(Doubles& a, Doubles& b, __m512i lanes, int step) {
  const Doubles first = _mm512_permutex2var_pd(a, lanes, b);
  b = _mm512_permutex2var_pd(a, _mm512_add_epi64(lanes, _mm512_set1_epi64(step)), b), a = first;
}
POSENC_INLINE void unzip(Floats& a, Floats& b) {
  pick(a, b, _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30), 1);
}
POSENC_INLINE void zip(Floats& a, Floats& b) {
  pick(a, b, _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23), 8);
}
POSENC_INLINE void unzip(Doubles& a, Doubles& b) { pick(a, b, _mm512_setr_epi64(0, 2, 4, 6, 8, 10, 12, 14), 1); }
POSENC_INLINE void zip(Doubles& a, Doubles& b) { pick(a, b, _mm512_setr_epi64(0, 8, 1, 9, 2, 10, 3, 11), 4); }
POSENC_INLINE auto as_unzipped(auto x) { return x; }

/// The high halves of 32 floats, rounded by their low halves to nearest, with ties to even. A NaN's low half must be 0,
/// as it is in all that arithmetic makes of bfloat16.
POSENC_INLINE __m512i rounded(__m512i high, __m512i low) {
  const __m512i one = _mm512_set1_epi16(1), low_or_odd = _mm512_ternarylogic_epi32(low, high, one, 0xf8);
  return _mm512_mask_add_epi16(high, _mm512_cmpgt_epu16_mask(low_or_odd, _mm512_set1_epi16(-0x8000)), high, one);
}
POSENC_INLINE void narrow_both(Floats a, Eigen::bfloat16* to_a, Floats b, Eigen::bfloat16* to_b) {
  const __m512i low_first = _mm512_setr4_epi32(0x05040100, 0x0d0c0908, 0x07060302, 0x0f0e0b0a);
  Doubles x = _mm512_castsi512_pd(_mm512_shuffle_epi8(_mm512_castps_si512(a), low_first));
  Doubles y = _mm512_castsi512_pd(_mm512_shuffle_epi8(_mm512_castps_si512(b), low_first));
  unzip(x, y);
  const __m512i both = rounded(_mm512_castpd_si512(y), _mm512_castpd_si512(x));
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(to_a), _mm512_castsi512_si256(both));
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(to_b), _mm512_extracti64x4_epi64(both, 1));
}
POSENC_INLINE void widen_pairs(const Eigen::bfloat16* from, Floats& even, Floats& odd) {
  const __m512i pairs = _mm512_loadu_si512(from);
  even = _mm512_castsi512_ps(_mm512_slli_epi32(pairs, 16));
  odd = _mm512_castsi512_ps(_mm512_and_si512(pairs, _mm512_set1_epi32(-0x10000)));
}
POSENC_INLINE void narrow_pairs(Floats even, Floats odd, Eigen::bfloat16* to) {
  const __m512i x = _mm512_castps_si512(even), y = _mm512_castps_si512(odd);
  const __m512i high = _mm512_mask_blend_epi16(0xaaaaaaaa, _mm512_srli_epi32(x, 16), y);
  const __m512i low = _mm512_mask_blend_epi16(0xaaaaaaaa, x, _mm512_slli_epi32(y, 16));
  _mm512_storeu_si512(to, rounded(high, low));
}
/// For any NaN, which stays one.
POSENC_INLINE void narrow(Floats x, Eigen::bfloat16* to) {
  const __m512i bits = _mm512_castps_si512(x), size = _mm512_and_si512(bits, _mm512_set1_epi32(0x7fffffff));
  const __mmask16 nan = _mm512_cmpgt_epi32_mask(size, _mm512_set1_epi32(0x7f800000));
  const __m512i odd = _mm512_and_si512(_mm512_srli_epi32(bits, 16), _mm512_set1_epi32(1));
  const __m512i rounded = _mm512_add_epi32(_mm512_add_epi32(bits, _mm512_set1_epi32(0x7fff)), odd);
  const __m512i kept = _mm512_mask_or_epi32(rounded, nan, bits, _mm512_set1_epi32(0x400000));
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(to), _mm512_cvtepi32_epi16(_mm512_srli_epi32(kept, 16)));
}

#if defined(POSENC_DISPATCH)
/// c + the two products of each lane's bfloat16, which are exact. Its intrinsic would need a set of its own.
POSENC_INLINE Floats multiply_add_pairs(Floats a, Floats b, Floats c) {
  __asm__("vdpbf16ps {%2, %1, %0|%0, %1, %2}" : "+v"(c) : "v"(a), "v"(b));
  return c;
}
#else
void multiply_add_pairs(auto...) = delete;
#endif

#define POSENC_X86_BITS 512
#define POSENC_X86(intrinsic) _mm512_##intrinsic
#include "x86.inl"

}  // namespace simd

#include "../kernels.inl"
