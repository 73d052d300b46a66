// Pack: one SIMD register of floats or doubles. Kernels are written over it, and it over a set's primitives, `simd`.

template <class Scalar>
struct Pack {
  decltype(simd::broadcast(Scalar{})) lanes;
  static constexpr Index size = sizeof(lanes) / sizeof(Scalar);

  /// Whether one step loads a pack from elements T, or rounds it to them.
  template <class T>
  static constexpr bool loads = std::is_same_v<T, Scalar> || (std::is_same_v<Scalar, float> == SixteenBit<T> &&
                                                              requires(const T* from) { simd::widen(from); });
  template <class T>
  static constexpr bool narrows = std::is_same_v<Scalar, float> &&  // clang would take doubles for floats, bit for bit
                                  requires(Pack pack, T* to) { simd::narrow(pack.lanes, to); };

  POSENC_INLINE static Pack all(Scalar value) { return {simd::broadcast(value)}; }

  /// At any alignment.
  template <class T>
  POSENC_INLINE static Pack load(const T* from) {
    if constexpr (std::is_same_v<T, Scalar>) {
      return {simd::load(from)};
    } else if constexpr (loads<T>) {
      return {simd::widen(from)};
    } else {
      std::array<Scalar, size> values;
      for (Index i = 0; i < size; ++i) values[to_size(i)] = convert<Scalar>(from[i]);
      return load(values.data());
    }
  }

  POSENC_INLINE void store(Scalar* to) const { simd::store(lanes, to); }
  POSENC_INLINE Pack operator+(Pack b) const { return {simd::add(lanes, b.lanes)}; }
  POSENC_INLINE Pack operator-(Pack b) const { return {simd::subtract(lanes, b.lanes)}; }
  POSENC_INLINE Pack operator*(Pack b) const { return {simd::multiply(lanes, b.lanes)}; }
  POSENC_INLINE Pack operator/(Pack b) const { return {simd::divide(lanes, b.lanes)}; }
  POSENC_INLINE Scalar sum() const { return simd::sum(lanes); }
  POSENC_INLINE Scalar maximum() const { return simd::maximum(lanes); }

  /// The same values. -Ofast does not rearrange arithmetic across this.
  POSENC_INLINE Pack opaque() const { return {simd::opaque(lanes)}; }
};

/// a x b + c. Single numbers round as packs do: left to the compiler, one loop might be fused and another not.
template <class P>
POSENC_INLINE P multiply_add(P a, P b, P c) {
  if constexpr (std::is_floating_point_v<P>) {
    return simd::fused ? std::fma(a, b, c) : a * b + c;
  } else {
    return {simd::multiply_add(a.lanes, b.lanes, c.lanes)};
  }
}

template <class P>
POSENC_INLINE P multiply_subtract(P a, P b, P c) {
  return {simd::multiply_subtract(a.lanes, b.lanes, c.lanes)};
}

/// With a NaN, either operand.
template <class P>
POSENC_INLINE P larger(P a, P b) {
  return {simd::larger(a.lanes, b.lanes)};
}

template <class P>
POSENC_INLINE P magnitude(P x) {
  return larger(x, P::all(0) - x);
}

/// For x below 2^30.
template <class P>
POSENC_INLINE P nearest_whole(P x) {
  return {simd::nearest_whole(x.lanes)};
}

/// Returns nearest_whole(x), and leaves the rest in x.
template <class P>
POSENC_INLINE P take_whole(P& x) {
  if constexpr (requires { simd::fraction(x.lanes); }) {
    const P all = x.opaque();  // or its product is fused with the difference, which is then not whole
    x = {simd::fraction(all.lanes)};
    return all - x;
  } else {
    const P whole = nearest_whole(x);
    x = x - whole;
    return whole;
  }
}

// Choices, lane by lane. The masks are opaque, or clang's -Ofast inverts a comparison, which changes it for NaN.
template <class P>
POSENC_INLINE P if_less(P a, P b, P yes, P no) {
  return {simd::blend(simd::opaque(simd::less(a.lanes, b.lanes)), yes.lanes, no.lanes)};
}

template <class P>
POSENC_INLINE P if_equal(P a, P b, P yes, P no) {
  return {simd::blend(simd::opaque(simd::equal(a.lanes, b.lanes)), yes.lanes, no.lanes)};
}

/// The coefficients of e^(rate x): rate^n / n!
template <class Scalar, std::size_t Terms>
constexpr std::array<Scalar, Terms> taylor_series(long double rate) {
  std::array<Scalar, Terms> coefficients{};
  long double term = 1;
  for (std::size_t n = 0; n < Terms; term *= rate / static_cast<long double>(++n)) {
    coefficients[n] = static_cast<Scalar>(term);
  }
  return coefficients;
}

/// Of 2^f for |f| <= 1/2. Even without its leading 1 it is right to the last digit.
template <class Scalar>
inline constexpr auto exp2_series = taylor_series < Scalar,
                      sizeof(Scalar) == 4 ? 8 : 14 > (std::numbers::ln2_v<long double>);

/// A shorter polynomial for float: minimax, with a relative error of 9e-8.
inline constexpr std::array<float, 6> exp2_minimax = {
    1.0F, 0.6931469772F, 0.2402224243F, 5.550733821e-2F, 9.671496146e-3F, 1.326476852e-3F};

/// Each x <= 0 becomes e^x, to within two units of rounding and one of x. NaN stays NaN, and results under
/// 2^least_power become 0. Several packs go in step, as each alone is one long chain of latencies.
template <class Scalar, std::size_t Count>
POSENC_INLINE void exponentials(Pack<Scalar> (&x)[Count]) {
  using P = Pack<Scalar>;
  constexpr auto polynomial = std::get<sizeof(Scalar) / 8>(std::pair(exp2_minimax, exp2_series<double>));
  P f[Count], n[Count];  // e^x = 2^n x 2^f, with n whole
  POSENC_UNROLL
  for (std::size_t i = 0; i < Count; ++i) {
    f[i] = x[i] * P::all(std::numbers::log2e_v<Scalar>);
    n[i] = take_whole(f[i]);
    x[i] = P::all(polynomial.back());
  }
  POSENC_UNROLL
  for (std::size_t term = polynomial.size() - 1; term > 0; --term) {
    POSENC_UNROLL
    for (std::size_t i = 0; i < Count; ++i) x[i] = multiply_add(x[i], f[i], P::all(polynomial[term - 1]));
  }
  POSENC_UNROLL
  for (std::size_t i = 0; i < Count; ++i) {
    x[i] = {simd::scaled_or_zero(x[i].lanes, n[i].lanes, P::all(least_power<Scalar>).lanes)};
  }
}

/// tanh|x| = -m / (2 + m) with m = e^(-2|x|) - 1, which is never formed by subtracting 1, so small x keep their digits.
template <class Scalar>
POSENC_INLINE Pack<Scalar> hyperbolic_tangent(Pack<Scalar> x) {
  using P = Pack<Scalar>;
  constexpr auto series = exp2_series<Scalar>;
  const P one = P::all(1), exponent = magnitude(x) * P::all(-2 * std::numbers::log2e_v<Scalar>);
  const P n = nearest_whole(exponent), f = exponent - n, power{simd::times_power_of_two(one.lanes, n.lanes)};
  P m = P::all(series.back());
  POSENC_UNROLL
  for (std::size_t term = series.size() - 1; term > 1; --term) m = multiply_add(m, f, P::all(series[term - 1]));
  m = if_less(n, P::all(-60), P::all(-1), multiply_add(m * f, power, (power - one).opaque())).opaque();
  return if_less(x, P::all(0), m, P::all(0) - m) / (m + P::all(2));
}
