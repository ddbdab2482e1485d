// Python's operations for `vectorize` that give a float.

// The power of a whole number. Unlike `pow`, it is exact wherever T can hold the result.
INLINE T integer_power_T(const T base, const long exponent) {
  T result = 1, square = base;
  for (ulong rest = abs(exponent); rest > 0; rest >>= 1, square *= square)
    if (rest & 1) result *= square;
  return exponent < 0 ? 1 / result : result;
}

INLINE T round_to_T(const T x, const long digits) {
  const T unit = integer_power_T(10, abs(digits)), scaled = digits < 0 ? x / unit : x * unit;
  if (!(fabs(scaled) < (BITS == 32 ? 0x1p24f : 0x1p53f))) return x;  // it has no such digits
  T whole = rint(scaled);
  if (fabs(scaled - whole) == C(0.5)) {
    // Scaling may have made the tie, as in 0.15 * 10. Its rounding error tells.
    const T error = digits < 0 ? fma(-scaled, unit, x) : fma(x, unit, -scaled);
    if (error != 0) whole = scaled + copysign(C(0.5), error);
  }
  return whole == 0 ? whole : digits < 0 ? whole * unit : whole / unit;
}
