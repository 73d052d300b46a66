// The primitives that all x86 sets spell alike. A quad is 16 bytes of a register: most shuffles stay within one.

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names
#define POSENC_X86_BINARY(function, intrinsic)                                                   \
  POSENC_INLINE Floats function(Floats a, Floats b) { return POSENC_X86(intrinsic##_ps)(a, b); } \
  POSENC_INLINE Doubles function(Doubles a, Doubles b) { return POSENC_X86(intrinsic##_pd)(a, b); }
// NOLINTEND(bugprone-macro-parentheses)
POSENC_X86_BINARY(add, add)
POSENC_X86_BINARY(subtract, sub)
POSENC_X86_BINARY(multiply, mul)
POSENC_X86_BINARY(divide, div)
POSENC_X86_BINARY(larger, max)
POSENC_X86_BINARY(zip_low, unpacklo)
POSENC_X86_BINARY(zip_high, unpackhi)

POSENC_INLINE Floats broadcast(float x) { return POSENC_X86(set1_ps)(x); }
POSENC_INLINE Doubles broadcast(double x) { return POSENC_X86(set1_pd)(x); }
POSENC_INLINE Floats load(const float* from) { return POSENC_X86(loadu_ps)(from); }
POSENC_INLINE Doubles load(const double* from) { return POSENC_X86(loadu_pd)(from); }
POSENC_INLINE void store(Floats x, float* to) { POSENC_X86(storeu_ps)(to, x); }
POSENC_INLINE void store(Doubles x, double* to) { POSENC_X86(storeu_pd)(to, x); }
POSENC_INLINE Floats swap_neighbours(Floats x) { return POSENC_X86(shuffle_ps)(x, x, 0xb1); }
POSENC_INLINE Doubles swap_neighbours(Doubles x) {
  return POSENC_X86(shuffle_pd)(x, x, 0x55 >> (8 - POSENC_X86_BITS / 64));
}

// SSE2 fuses too where the file's flags allow it. Else the compiler would, in one loop but not in another.
#if POSENC_X86_BITS > 128 || defined(__FMA__)
inline constexpr bool fused = true;
POSENC_INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return POSENC_X86(fmadd_ps)(a, b, c); }
POSENC_INLINE Doubles multiply_add(Doubles a, Doubles b, Doubles c) { return POSENC_X86(fmadd_pd)(a, b, c); }
POSENC_INLINE Floats multiply_subtract(Floats a, Floats b, Floats c) { return POSENC_X86(fmsub_ps)(a, b, c); }
POSENC_INLINE Doubles multiply_subtract(Doubles a, Doubles b, Doubles c) { return POSENC_X86(fmsub_pd)(a, b, c); }
#else
inline constexpr bool fused = false;
POSENC_INLINE auto multiply_add(auto a, auto b, auto c) { return add(multiply(a, b), c); }
POSENC_INLINE auto multiply_subtract(auto a, auto b, auto c) { return subtract(multiply(a, b), c); }
#endif

#if POSENC_X86_BITS < 512
// After the sum, the lowest bits hold n + the exponent's bias.
POSENC_INLINE Floats times_power_of_two(Floats x, Floats n) {
  return multiply(x, to_exponent(add(n, broadcast(0x1p23F + 127))));
}
POSENC_INLINE Doubles times_power_of_two(Doubles x, Doubles n) {
  return multiply(x, to_exponent(add(n, broadcast(0x1p52 + 1023))));
}
#endif

// unzip parts the even lanes of a and b from the odd ones, and zip undoes that. as_unzipped puts lanes in its order.
#if POSENC_X86_BITS < 512
POSENC_INLINE void unzip(Floats& a, Floats& b) {
  const Floats even = POSENC_X86(shuffle_ps)(a, b, 0x88), odd = POSENC_X86(shuffle_ps)(a, b, 0xdd);
  a = even, b = odd;
}
POSENC_INLINE void zip(auto& a, auto& b) {
  const auto low = zip_low(a, b), high = zip_high(a, b);
  a = low, b = high;
}
POSENC_INLINE void unzip(Doubles& a, Doubles& b) { zip(a, b); }
#endif

POSENC_INLINE auto opaque(auto x) {
#if defined(__GNUC__)
  if constexpr (sizeof(x) < 16) {
    __asm__("" : "+k"(x));
  } else {
    __asm__("" : "+v"(x));
  }
#endif
  return x;
}

/// x 2^n, or 0 where n < least. NaN stays NaN.
#if POSENC_X86_BITS < 512
POSENC_INLINE auto scaled_or_zero(auto x, auto n, auto least) {
  return zeroed(opaque(less(n, least)), times_power_of_two(x, n));
}
#else
POSENC_INLINE Floats scaled_or_zero(Floats x, Floats n, Floats least) {
  return _mm512_maskz_scalef_ps(not_less(n, least), x, n);
}
POSENC_INLINE Doubles scaled_or_zero(Doubles x, Doubles n, Doubles least) {
  return _mm512_maskz_scalef_pd(not_less(n, least), x, n);
}
#endif

POSENC_INLINE Floats as_floats(Floats x) { return x; }
POSENC_INLINE Floats as_floats(Doubles x) { return POSENC_X86(castpd_ps)(x); }
POSENC_INLINE Floats typed_as(Floats /*like*/, Floats x) { return x; }
POSENC_INLINE Doubles typed_as(Doubles /*like*/, Floats x) { return POSENC_X86(castps_pd)(x); }

POSENC_INLINE auto join(bool sums, auto a, auto b) { return sums ? add(a, b) : larger(a, b); }

/// Every quad becomes the sum of all quads, or their maximum.
template <class Register>
POSENC_INLINE Register join_quads([[maybe_unused]] bool sums, Register x) {
#if POSENC_X86_BITS == 512
  x = join(sums, x, typed_as(x, _mm512_shuffle_f32x4(as_floats(x), as_floats(x), 0x4e)));
  x = join(sums, x, typed_as(x, _mm512_shuffle_f32x4(as_floats(x), as_floats(x), 0xb1)));
#elif POSENC_X86_BITS == 256
  x = join(sums, x, typed_as(x, _mm256_permute2f128_ps(as_floats(x), as_floats(x), 1)));
#endif
  return x;
}

POSENC_INLINE float join_lanes(bool sums, Floats x) {
  x = join_quads(sums, x);
  x = join(sums, x, POSENC_X86(shuffle_ps)(x, x, 0x4e));
  return POSENC_X86(cvtss_f32)(join(sums, x, swap_neighbours(x)));
}
POSENC_INLINE double join_lanes(bool sums, Doubles x) {
  x = join_quads(sums, x);
  return POSENC_X86(cvtsd_f64)(join(sums, x, swap_neighbours(x)));
}
POSENC_INLINE auto sum(auto x) { return join_lanes(true, x); }
POSENC_INLINE auto maximum(auto x) { return join_lanes(false, x); }

POSENC_INLINE auto zip_add(auto a, auto b) { return add(zip_low(a, b), zip_high(a, b)); }
POSENC_INLINE void store_quad(auto x, void* to) { std::memcpy(to, &x, 16); }
POSENC_INLINE void store_sums(Floats a, Floats b, Floats c, Floats d, float* to) {
  store_quad(join_quads(true, zip_add(zip_add(a, c), zip_add(b, d))), to);
}
POSENC_INLINE void store_sums(Doubles a, Doubles b, Doubles c, Doubles d, double* to) {
  store_quad(join_quads(true, zip_add(a, b)), to);
  store_quad(join_quads(true, zip_add(c, d)), to + 2);
}

template <class Scalar>
inline constexpr Index transposed_columns = 16 / sizeof(Scalar);

// The loads put each row in the quad where it belongs, so what is left is a small transposition in every quad.
POSENC_INLINE void transpose(const float* from, Index stride, float* to, Index to_stride) {
  const Floats a = load_quads(from, 4 * stride), b = load_quads(from + stride, 4 * stride);
  const Floats c = load_quads(from + 2 * stride, 4 * stride), d = load_quads(from + 3 * stride, 4 * stride);
  store(zip_low(zip_low(a, c), zip_low(b, d)), to);
  store(zip_high(zip_low(a, c), zip_low(b, d)), to + to_stride);
  store(zip_low(zip_high(a, c), zip_high(b, d)), to + 2 * to_stride);
  store(zip_high(zip_high(a, c), zip_high(b, d)), to + 3 * to_stride);
}
POSENC_INLINE void transpose(const double* from, Index stride, double* to, Index to_stride) {
  const Doubles a = POSENC_X86(castps_pd)(load_quads(reinterpret_cast<const float*>(from), 4 * stride));
  const Doubles b = POSENC_X86(castps_pd)(load_quads(reinterpret_cast<const float*>(from + stride), 4 * stride));
  store(zip_low(a, b), to);
  store(zip_high(a, b), to + to_stride);
}

#undef POSENC_X86
#undef POSENC_X86_BITS
