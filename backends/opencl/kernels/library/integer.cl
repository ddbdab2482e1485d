// Integer operations where C is undefined or differs from NumPy.

INLINE T floor_divide_T(const T a, const T b) {
  if (b == 0) return 0;
  if (IS_SIGNED && b == (T)-1) return -(U)a;
  return a / b - (IS_SIGNED && a % b != 0 && (a < 0) != (b < 0));
}

INLINE T fmod_T(const T a, const T b) { return b == 0 || (IS_SIGNED && b == (T)-1) ? 0 : a % b; }

INLINE T remainder_T(const T a, const T b) {
  const T rest = fmod_T(a, b);
  return IS_SIGNED && rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

INLINE T reciprocal_T(const T a) { return a == 1 || (IS_SIGNED && a == (T)-1) ? a : 0; }

INLINE T power_T(const T base, T exponent) {
  U result = 1;
  for (U square = base; exponent > 0; exponent >>= 1, square *= square)
    if (exponent & 1) result *= square;
  return result;
}

INLINE T left_shift_T(const T a, const T count) { return (U)count < BITS ? (U)a << count : 0; }

INLINE T right_shift_T(const T a, const T count) { return (U)count < BITS ? a >> count : -(IS_SIGNED && a < 0); }

INLINE T gcd_T(const T first, const T second) {
  U a = abs(first), b = abs(second);
  while (b != 0) {
    const U rest = a % b;
    a = b;
    b = rest;
  }
  return a;
}

INLINE T lcm_T(const T a, const T b) { return a == 0 || b == 0 ? 0 : (U)abs(a) / (U)abs(gcd_T(a, b)) * (U)abs(b); }
