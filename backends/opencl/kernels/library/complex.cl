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

// A CPU's library hypot is slow. Away from overflow, a square root corrected by its exact residual rounds as well.
INLINE R absolute_T(const T z) {
#if defined(__FMA__) && BITS == 64
  const R a = __builtin_fabs(z.x), b = __builtin_fabs(z.y), x = GREATER(a, b), y = LESSER(a, b);
  if (a + b > 0x1p-400 && a + b < 0x1p400) {
    const R root = __builtin_sqrt(__builtin_fma(x, x, y * y)), square = root * root, xx = x * x;
    const R excess = __builtin_fma(-y, y, square - xx) + __builtin_fma(root, root, -square) - __builtin_fma(x, x, -xx);
    return root - excess / (2 * root);
  }
#endif
  return hypot(z.x, z.y);
}

// Smith's method: no square of b's parts, which could overflow.
INLINE T divide_T(const T a, const T b) {
  if (b.x == 0 && b.y == 0) return a / (R)0;
  if (fabs(b.x) >= fabs(b.y)) {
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
  const R size = hypot(z.x, z.y);
  if (size == 0) return (T)(0, 0);
  if (isinf(z.x)) return isinf(z.y) ? (T)(NAN, NAN) : (T)(copysign((R)1, z.x), 0);
  if (isinf(z.y)) return (T)(0, copysign((R)1, z.y));
  return isinf(size) ? z / 2 / hypot(z.x / 2, z.y / 2) : z / size;
}

INLINE T sqrt_T(const T z) {
  if (isinf(z.y)) return (T)(INFINITY, z.y);
  if (z.x == 0 && z.y == 0) return (T)(0, z.y);
  const R scale = fmax(fabs(z.x), fabs(z.y)) > 1 ? C(0.25) : C(65536.0);  // against overflow and underflow
  const T w = z * scale;
  const R larger = sqrt((fabs(w.x) + hypot(w.x, w.y)) / 2) / sqrt(scale), smaller = fabs(z.y) / larger / 2;
  return z.x < 0 ? (T)(smaller, copysign(larger, z.y)) : (T)(larger, copysign(smaller, z.y));
}

INLINE T exp_T(const T z) {
  if (z.y == 0) return (T)(z.x > 709 ? exp(z.x - 1) * C(2.71828182845904523536) : exp(z.x), z.y);  // see builtins.cl
  if (isinf(z.x) && !isfinite(z.y)) return z.x < 0 ? (T)(0, 0) : (T)(z.x, NAN);
  const T turn = (T)(cos(z.y), sin(z.y));
  return z.x > 80 ? turn * exp(z.x / 2) * exp(z.x / 2) : turn * exp(z.x);
}

INLINE T exp2_T(const T z) {
  if (z.y == 0) return (T)(exp2(z.x), z.y);
  if (isinf(z.x)) return exp_T(z * C(0.69314718055994530942));
  return exp_T((T)(0, z.y * C(0.69314718055994530942))) * exp2(z.x);
}

INLINE T expm1_T(const T z) {
  if (isinf(z.x)) return exp_T(z) - (T)(1, 0);
  const R half_sine = sin(z.y / 2);
  return (T)(expm1(z.x) * cos(z.y) - 2 * half_sine * half_sine, z.y == 0 ? z.y : exp(z.x) * sin(z.y));
}

INLINE T log_T(const T z) {
  const R large = fmax(fabs(z.x), fabs(z.y)), small = fmin(fabs(z.x), fabs(z.y)), size = hypot(z.x, z.y);
  R real = log(size);
  if (size > C(0.7) && size < C(1.7)) real = log1p((large - 1) * (large + 1) + small * small) / 2;
  if (isinf(size)) real = log(hypot(z.x / 2, z.y / 2)) + C(0.69314718055994530942);
  return (T)(real, atan2(z.y, z.x));
}

INLINE T log2_T(const T z) { return log_T(z) * C(1.44269504088896340736); }
INLINE T log10_T(const T z) { return log_T(z) * C(0.43429448190325182765); }

INLINE T log1p_T(const T z) {
  const T whole = log_T((T)(z.x + 1, z.y));
  return hypot(z.x, z.y) < C(0.5) ? (T)(log1p(z.x * (2 + z.x) + z.y * z.y) / 2, whole.y) : whole;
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
  if (isinf(z.x) && !isfinite(z.y)) return (T)(INFINITY, NAN);
  if (fabs(z.x) > 80 && z.y != 0) return times_large_cosh_T(z.x, (T)(copysign((R)1, z.x) * cos(z.y), sin(z.y)));
  return (T)(z.x == 0 && !isfinite(z.y) ? z.x : sinh(z.x) * cos(z.y), z.y == 0 ? z.y : cosh(z.x) * sin(z.y));
}

INLINE T cosh_T(const T z) {
  if (isinf(z.x) && !isfinite(z.y)) return (T)(INFINITY, NAN);
  if (fabs(z.x) > 80 && z.y != 0) return times_large_cosh_T(z.x, (T)(cos(z.y), copysign((R)1, z.x) * sin(z.y)));
  const int is_real = (z.y == 0 && !isfinite(sinh(z.x))) || (z.x == 0 && !isfinite(z.y));
  return (T)(cosh(z.x) * cos(z.y), is_real ? copysign((R)1, z.x) * copysign((R)0, z.y) : sinh(z.x) * sin(z.y));
}

// Kahan's form, which stays accurate beside the poles.
INLINE T tanh_T(const T z) {
  if (isinf(z.x) && !isfinite(z.y)) return (T)(copysign((R)1, z.x), 0);
  if (fabs(z.x) > 22) return (T)(copysign((R)1, z.x) + 0 * z.y, 4 * sin(z.y) * cos(z.y) * exp(-2 * fabs(z.x)));
  if (z.y == 0) return (T)(tanh(z.x), z.y);
  if (z.x == 0) return (T)(z.x, tan(z.y));
  const R t = tan(z.y), s = sinh(z.x), secant2 = 1 + t * t;
  return (T)(secant2 * sqrt(1 + s * s) * s, t) / (1 + secant2 * s * s);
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
