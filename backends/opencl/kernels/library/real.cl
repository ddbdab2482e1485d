// Floating-point operations that OpenCL lacks, or defines otherwise than NumPy.

#if defined(__FMA__)  // a CPU's instruction, which the library's function would hide from the compiler
#define FUSED C(__builtin_fma)
#else
#define FUSED fma
#endif

INLINE T sign_T(const T x) { return x != x ? x : (x > 0) - (x < 0); }

// A CPU's library fmod is slow. A fused residual that lies in range is exact, so it proves the quotient right.
INLINE T fmod_T(const T a, const T b) {
#if defined(__FMA__)
  const T x = a < 0 ? -a : a, y = b < 0 ? -b : b, rest = FUSED(-C(__builtin_trunc)(x / y), y, x);
  if (rest >= 0 && rest < y) return C(__builtin_copysign)(rest, a);
#endif
  return fmod(a, b);
}

INLINE T remainder_T(const T a, const T b) {
  const T rest = fmod_T(a, b);
  if (rest == 0) return copysign((T)0, b);
  return (rest < 0) != (b < 0) ? rest + b : rest;
}

// The whole number q for which q * b + remainder(a, b) is a.
INLINE T floor_divide_T(const T a, const T b) {
  if (b == 0) return a / b;
  const T rest = fmod_T(a, b);
  const T quotient = (a - rest) / b - (rest != 0 && (rest < 0) != (b < 0));
  if (quotient == 0) return copysign((T)0, a / b);
  const T below = floor(quotient);
  return below + (quotient - below > C(0.5));
}

// For a whole n from 2 to 31. Each product's rounding error is carried along, so the result rounds about once.
INLINE T whole_power_T(const T x, const T n) {
#if BITS == 32 && defined(FLUSHES_SUBNORMALS)
  const bool shrinks = fabs(x) < 1;  // then it is scaled up, or the errors of a tiny power would be flushed
#else
  const bool shrinks = false;
#endif
  const T back = shrinks ? C(0x1p-64) : 1;
  T power = x * (shrinks ? C(0x1p64) : 1), error = 0;
  UNROLL for (int bit = 3; bit >= 0; bit--) {  // a loop whose length is not known would keep a CPU from using vectors
    if (n < 2 << bit) continue;
    const T factor = power * back, square = power * factor, product = square * x;
    error = FUSED(error + error, factor, FUSED(power, factor, -square));
    const bool is_odd = (int)n >> bit & 1;
    error = is_odd ? FUSED(error, x, FUSED(square, x, -product)) : error;
    power = is_odd ? product : square;
  }
  return ((error != 0) & (error - error == 0) ? power + error : power) * back;
}

INLINE T logaddexp_T(const T a, const T b) {
  if (a == b) return a + C(0.69314718055994530942);
  return (a > b ? a : b) + log1p(exp(-fabs(a - b)));
}

INLINE T logaddexp2_T(const T a, const T b) {
  if (a == b) return a + 1;
  return (a > b ? a : b) + log1p(exp2(-fabs(a - b))) * C(1.44269504088896340736);
}

INLINE T radians_T(const T x) { return x * C(0.01745329251994329577); }

INLINE T degrees_T(const T x) { return x * C(57.29577951308232087680); }

#if BITS == 32 && defined(FLUSHES_SUBNORMALS)  // a subtraction would flush the smallest gaps
INLINE T spacing_T(const T x) {
  if (!isfinite(x)) return NAN;
  const int size = as_int(x) & INT_MAX, exponent = size >> 23, sign = size ? as_int(x) & INT_MIN : 0;
  const int gap = exponent > 23 ? (exponent - 23) << 23 : 1 << max(exponent - 1, 0);
  return as_float(sign | (size == as_int(FLT_MAX) ? as_int(INFINITY) : gap));
}
#else
INLINE T spacing_T(const T x) { return isinf(x) ? NAN : nextafter(x, x < 0 ? -(T)INFINITY : (T)INFINITY) - x; }
#endif

INLINE T fraction_T(const T x) { return copysign(isinf(x) ? 0 : x - trunc(x), x); }

INLINE T mantissa_T(const T x) {
  int exponent;
  return x == 0 || !isfinite(x) ? x : frexp(x, &exponent);
}

INLINE int exponent_T(const T x) { return x == 0 || !isfinite(x) ? 0 : ilogb(x) + 1; }
