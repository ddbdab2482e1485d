// Complex arithmetic on two-element vectors: x is the real part and y the imaginary one.

INLINE int nonzero_T(const T z) { return z.x != 0 || z.y != 0; }
INLINE int has_nan_T(const T z) { return z.x != z.x || z.y != z.y; }

// NumPy orders by the real part, then by the imaginary one.
INLINE int less_T(const T a, const T b) { return a.x == b.x ? a.y < b.y : a.x < b.x && a.y == a.y && b.y == b.y; }
INLINE int less_equal_T(const T a, const T b) { return less_T(a, b) || (a.x == b.x && a.y == b.y); }
INLINE T maximum_T(const T a, const T b) { return has_nan_T(a) || less_equal_T(b, a) ? a : b; }
INLINE T minimum_T(const T a, const T b) { return has_nan_T(a) || less_equal_T(a, b) ? a : b; }
INLINE T fmax_T(const T a, const T b) { return has_nan_T(b) || less_equal_T(b, a) ? a : b; }
INLINE T fmin_T(const T a, const T b) { return has_nan_T(b) || less_equal_T(a, b) ? a : b; }

INLINE T multiply_T(const T a, const T b) { return (T)(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x); }

// A CPU's library functions are slow calls. With fused multiply-adds, usual arguments can do without them.
#if defined(__FMA__)
#define FMA C(__builtin_fma)
#define MAGNITUDE C(__builtin_fabs)
#define ROOT C(__builtin_sqrt)
#define IS_MODERATE(x) (MAGNITUDE(x) < (BITS == 64 ? 700 : 80))  // for an exponential

// A term of a series by Horner's rule. Single precision leaves the last ones out.
#define TERM(factorial, x, rest) FMA(x, rest, 1 / C(factorial))
#if BITS == 64
#define FURTHER(terms) terms
#define HALF_PI_PARTS 0x1.921fb54442d18p0, 0x1.1a62633145c07p-54, -0x1.f1976b7ed8fbcp-110
#define LOG_TWO_PARTS 0x1.62e42fefa39efp-1, 0x1.abc9e3b39803fp-56
#define TWO_TO(k) __builtin_astype((long)((k) + 1023) << 52, R)
#else
#define FURTHER(terms) 0
#define HALF_PI_PARTS 0x1.921fb6p0f, -0x1.777a5cp-25f, -0x1.ee59dap-50f
#define LOG_TWO_PARTS 0x1.62e43p-1f, -0x1.05c61p-29f
#define TWO_TO(k) __builtin_astype(((k) + 127) << 23, R)
#endif

// The cosine and the sine, by their series for what is left after whole quarter turns.
INLINE T turn_T(const R angle) {
  if (!(MAGNITUDE(angle) < (BITS == 64 ? C(1e9) : C(1e4)))) return (T)(cos(angle), sin(angle));
  const R quarters = C(__builtin_rint)(angle * C(0.63661977236758134308)), parts[] = {HALF_PI_PARTS};
  const R r = FMA(-quarters, parts[2], FMA(-quarters, parts[1], FMA(-quarters, parts[0], angle))), q = -r * r;
  const R even = FURTHER(TERM(479001600.0, q, TERM(87178291200.0, q, 1 / 20922789888000.0)));
  const R odd = FURTHER(TERM(39916800.0, q, TERM(6227020800.0, q, TERM(1307674368000.0, q, 1 / 355687428096000.0))));
  const R cosine = TERM(1.0, q, TERM(2.0, q, TERM(24.0, q, TERM(720.0, q, TERM(40320.0, q, TERM(3628800.0, q, even))))));
  const R sine = FMA(r * q, TERM(6.0, q, TERM(120.0, q, TERM(5040.0, q, TERM(362880.0, q, odd)))), r);
  const R around[] = {cosine, -sine, -cosine, sine};  // a branch on the quarter would often be guessed wrong
  return (T)(around[(int)quarters & 3], angle == 0 ? angle : around[((int)quarters + 3) & 3]);
}

// For a moderate x, exp(x) is the first part times one more than the second.
INLINE T exp_parts_T(const R x) {
  const R doublings = C(__builtin_rint)(x * C(1.44269504088896340736)), parts[] = {LOG_TWO_PARTS};
  const R r = FMA(-doublings, parts[1], FMA(-doublings, parts[0], x)), q = r * r;
  const R far_even = FURTHER(TERM(3628800.0, q, 1 / 479001600.0));
  const R far_odd = FURTHER(TERM(362880.0, q, TERM(39916800.0, q, 1 / 6227020800.0)));
  const R even = TERM(2.0, q, TERM(24.0, q, TERM(720.0, q, TERM(40320.0, q, far_even))));
  const R odd = TERM(6.0, q, TERM(120.0, q, TERM(5040.0, q, far_odd)));
  return (T)(TWO_TO((int)doublings), FMA(q, FMA(r, odd, even), r));
}

INLINE R real_exp_T(const R x) {
  if (!IS_MODERATE(x)) return exp(x);
  const T parts = exp_parts_T(x);
  return FMA(parts.x, parts.y, parts.x);
}

// The hyperbolic cosine and sine.
INLINE T hyperbolic_T(const R x) {
  if (!IS_MODERATE(x)) return (T)(cosh(x), sinh(x));
  const T parts = exp_parts_T(MAGNITUDE(x));
  const R whole = FMA(parts.x, parts.y, parts.x), less_one = FMA(parts.x, parts.y, parts.x - 1);
  return (T)(whole + 1 / whole, C(__builtin_copysign)(less_one + less_one / whole, x)) / 2;
}

// Away from overflow, a square root that is corrected by its exact residual rounds as well as hypot does.
INLINE R absolute_T(const T z) {
  const R a = MAGNITUDE(z.x), b = MAGNITUDE(z.y), x = GREATER(a, b), y = LESSER(a, b);
  if (!(a + b > TWO_TO(BITS == 64 ? -400 : -30) && a + b < TWO_TO(BITS == 64 ? 400 : 60))) return hypot(z.x, z.y);
  const R root = ROOT(FMA(x, x, y * y)), square = root * root, xx = x * x;
  const R excess = FMA(-y, y, square - xx) + FMA(root, root, -square) - FMA(x, x, -xx);
  return root - excess / (2 * root);
}

#undef FMA
#undef IS_MODERATE
#undef TERM
#undef FURTHER
#undef HALF_PI_PARTS
#undef LOG_TWO_PARTS
#undef TWO_TO
#else
#define MAGNITUDE fabs
#define ROOT sqrt
INLINE T turn_T(const R angle) { return (T)(cos(angle), sin(angle)); }
INLINE R real_exp_T(const R x) { return exp(x); }
INLINE T hyperbolic_T(const R x) { return (T)(cosh(x), sinh(x)); }
INLINE R absolute_T(const T z) { return hypot(z.x, z.y); }
#endif

// Smith's method: no square of b's parts, which could overflow.
INLINE T divide_T(const T a, const T b) {
  if (b.x == 0 && b.y == 0) return a / (R)0;
  if (MAGNITUDE(b.x) >= MAGNITUDE(b.y)) {
    const R ratio = b.y / b.x, scale = 1 / (b.x + b.y * ratio);
    return (T)(a.x + a.y * ratio, a.y - a.x * ratio) * scale;
  }
  const R ratio = b.x / b.y, scale = 1 / (b.y + b.x * ratio);
  return (T)(a.x * ratio + a.y, a.y * ratio - a.x) * scale;
}

INLINE T reciprocal_T(const T z) {
  if (fabs(z.y) <= fabs(z.x)) return (T)(1, -z.y / z.x) / (z.x + z.y * (z.y / z.x));
  return (T)(z.x / z.y, -1) / (z.x * (z.x / z.y) + z.y);
}

INLINE T sign_T(const T z) {
  const R size = absolute_T(z);
  if (size == 0) return (T)(0, 0);
  if (isinf(z.x)) return isinf(z.y) ? (T)(NAN, NAN) : (T)(copysign((R)1, z.x), 0);
  if (isinf(z.y)) return (T)(0, copysign((R)1, z.y));
  return isinf(size) ? z / 2 / hypot(z.x / 2, z.y / 2) : z / size;
}

INLINE T sqrt_T(const T z) {
  if (MAGNITUDE(z.y) == INFINITY) return (T)(INFINITY, z.y);
  if (z.x == 0 && z.y == 0) return (T)(0, z.y);
  const bool is_large = (MAGNITUDE(z.x) > 1) | (MAGNITUDE(z.y) > 1);
  const T w = z * (is_large ? C(0.25) : C(0x1p54));  // against overflow and underflow
  const R larger = ROOT((MAGNITUDE(w.x) + absolute_T(w)) / 2) * (is_large ? 2 : C(0x1p-27)), smaller = MAGNITUDE(z.y) / larger / 2;
  return (T)(z.x < 0 ? smaller : larger, copysign(z.x < 0 ? larger : smaller, z.y));
}

INLINE T exp_T(const T z) {
  if (z.y == 0) return (T)(z.x > 709 ? exp(z.x - 1) * C(2.71828182845904523536) : real_exp_T(z.x), z.y);  // see builtins.cl
  if (MAGNITUDE(z.x) == INFINITY && !isfinite(z.y)) return z.x < 0 ? (T)(0, 0) : (T)(z.x, NAN);
  const T turn = turn_T(z.y);
  return z.x > 80 ? turn * exp(z.x / 2) * exp(z.x / 2) : turn * real_exp_T(z.x);
}

INLINE T exp2_T(const T z) {
  if (z.y == 0) return (T)(exp2(z.x), z.y);
  if (isinf(z.x)) return exp_T(z * C(0.69314718055994530942));
  const T turn = turn_T(z.y * C(0.69314718055994530942));
  return z.x > 120 ? turn * exp2(z.x / 2) * exp2(z.x / 2) : turn * exp2(z.x);
}

INLINE T expm1_T(const T z) {
  if (isinf(z.x)) return exp_T(z) - (T)(1, 0);
  const T turn = turn_T(z.y);
  const R half_sine = turn_T(z.y / 2).y;
  return (T)(expm1(z.x) * turn.x - 2 * half_sine * half_sine, z.y == 0 ? z.y : real_exp_T(z.x) * turn.y);
}

INLINE T log_T(const T z) {
  const R a = MAGNITUDE(z.x), b = MAGNITUDE(z.y), large = GREATER(a, b), small = LESSER(a, b), size = absolute_T(z);
  R real;
  if (size > C(0.7) && size < C(1.7)) real = log1p((large - 1) * (large + 1) + small * small) / 2;
  else if (size == INFINITY) real = log(hypot(z.x / 2, z.y / 2)) + C(0.69314718055994530942);
  else if (size < C(0x1p-120)) real = log(hypot(z.x * C(0x1p54), z.y * C(0x1p54))) - C(37.429947750237046709);  // subnormals
  else real = log(size);
  return (T)(real, atan2(z.y, z.x));
}

INLINE T log2_T(const T z) { return log_T(z) * C(1.44269504088896340736); }
INLINE T log10_T(const T z) { return log_T(z) * C(0.43429448190325182765); }

INLINE T log1p_T(const T z) {
  const T whole = log_T((T)(z.x + 1, z.y));
  return absolute_T(z) < C(0.5) ? (T)(log1p(z.x * (2 + z.x) + z.y * z.y) / 2, whole.y) : whole;
}

INLINE T power_T(const T base, const T exponent) {
  if (!nonzero_T(exponent)) return (T)(1, 0);
  if (!nonzero_T(base)) return exponent.x > 0 ? (T)(0, 0) : (T)(NAN, NAN);
  if (exponent.y != 0 || fabs(exponent.x) >= 100 || exponent.x != floor(exponent.x))
    return exp_T(multiply_T(exponent, log_T(base)));
  int count = fabs(exponent.x);
  T square = base;
  for (; count % 2 == 0; count /= 2) square = multiply_T(square, square);
  T result = square;
  while (count /= 2) {
    square = multiply_T(square, square);
    if (count % 2) result = multiply_T(result, square);
  }
  return exponent.x < 0 ? divide_T((T)(1, 0), result) : result;
}

INLINE T times_i_T(const T z) { return (T)(-z.y, z.x); }
INLINE T over_i_T(const T z) { return (T)(z.y, -z.x); }

// cosh(x) * factors for a large x, where cosh(x) alone might overflow.
INLINE T times_large_cosh_T(const R x, const T factors) { return factors * exp(fabs(x) / 2) / 2 * exp(fabs(x) / 2); }

// An exact zero stays one beside an infinity or a NaN.
INLINE T sinh_T(const T z) {
  if (MAGNITUDE(z.x) == INFINITY && !isfinite(z.y)) return (T)(INFINITY, NAN);
  const T turn = turn_T(z.y);
  if (MAGNITUDE(z.x) > 80 && z.y != 0) return times_large_cosh_T(z.x, (T)(copysign((R)1, z.x) * turn.x, turn.y));
  const T h = hyperbolic_T(z.x);
  return (T)(z.x == 0 && !isfinite(z.y) ? z.x : h.y * turn.x, z.y == 0 ? z.y : h.x * turn.y);
}

INLINE T cosh_T(const T z) {
  if (MAGNITUDE(z.x) == INFINITY && !isfinite(z.y)) return (T)(INFINITY, NAN);
  const T turn = turn_T(z.y);
  if (MAGNITUDE(z.x) > 80 && z.y != 0) return times_large_cosh_T(z.x, (T)(turn.x, copysign((R)1, z.x) * turn.y));
  const T h = hyperbolic_T(z.x);
  const int is_real = (z.y == 0 && !isfinite(h.y)) || (z.x == 0 && !isfinite(z.y));
  return (T)(h.x * turn.x, is_real ? copysign((R)1, z.x) * copysign((R)0, z.y) : h.y * turn.y);
}

// Kahan's form, which stays accurate beside the poles.
INLINE T tanh_T(const T z) {
  if (MAGNITUDE(z.x) == INFINITY && !isfinite(z.y)) return (T)(copysign((R)1, z.x), 0);
  if (MAGNITUDE(z.x) > 22) return (T)(copysign((R)1, z.x) + 0 * z.y, 4 * sin(z.y) * cos(z.y) * exp(-2 * fabs(z.x)));
  if (z.y == 0) return (T)(tanh(z.x), z.y);
  if (z.x == 0) return (T)(z.x, tan(z.y));
  const R t = tan(z.y), s = hyperbolic_T(z.x).y, secant2 = 1 + t * t;
  return (T)(secant2 * ROOT(1 + s * s) * s, t) / (1 + secant2 * s * s);
}

INLINE T sin_T(const T z) { return over_i_T(sinh_T(times_i_T(z))); }
INLINE T cos_T(const T z) { return cosh_T(times_i_T(z)); }
INLINE T tan_T(const T z) { return over_i_T(tanh_T(times_i_T(z))); }

// Far from the origin the inverse functions are log(2z), where the square roots below would overflow.
INLINE int is_far_T(const T z) { return fmax(fabs(z.x), fabs(z.y)) > C(1e9); }
INLINE T log_twice_T(const T z) { return log_T(z) + (T)(C(0.69314718055994530942), -C(0.0)); }

// Kahan's forms from sqrt(1 - z) and sqrt(1 + z), which put each branch cut on the side of its zero's sign.
INLINE T arccos_T(const T z) {
  if (is_far_T(z)) return (T)(fabs(log_twice_T(z).y), copysign(log_twice_T(z).x, -z.y));
  if (z.x == 0 && z.y != z.y) return (T)(C(1.57079632679489661923), z.y);
  const T a = sqrt_T((T)(1 - z.x, -z.y)), b = sqrt_T((T)(1 + z.x, z.y));
  return (T)(2 * atan2(a.x, b.x), asinh(b.x * a.y - b.y * a.x));
}

INLINE T arccosh_T(const T z) {
  const T w = arccos_T(z);
  return (T)(fabs(w.y), copysign(w.x, z.y));
}

INLINE T arcsinh_T(const T z) {
  if (is_far_T(z)) return copysign(log_twice_T(fabs(z)), z);
  if (z.x != z.x && z.y == 0) return z;
  const T a = sqrt_T((T)(1 - fabs(z.y), -fabs(z.x))), b = sqrt_T((T)(1 + fabs(z.y), fabs(z.x)));
  return copysign((T)(asinh(a.x * b.y - a.y * b.x), atan2(fabs(z.y), a.x * b.x - a.y * b.y)), z);
}

INLINE T arctanh_T(const T z) {
  const R x = fabs(z.x), y = fabs(z.y);
  if (isinf(x) || isinf(y)) return copysign((T)(0, y != y ? y : C(1.57079632679489661923)), z);
  const R half_size = hypot(x / 2, y / 2);
  if (is_far_T(z)) return copysign((T)(x / 4 / half_size / half_size, C(1.57079632679489661923) + 0 * half_size), z);
  const R gap = hypot(1 - x, y);
  const R real = x == 0 ? 0 : gap < C(1e-9) ? (log(hypot(1 + x, y)) - log(gap)) / 2 : log1p(4 * x / gap / gap) / 4;
  return copysign((T)(real, atan2(2 * y, (1 - x) * (1 + x) - y * y) / 2), z);
}

INLINE T arcsin_T(const T z) { return over_i_T(arcsinh_T(times_i_T(z))); }
INLINE T arctan_T(const T z) { return over_i_T(arctanh_T(times_i_T(z))); }

#undef MAGNITUDE
#undef ROOT
