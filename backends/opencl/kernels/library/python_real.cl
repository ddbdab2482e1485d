// Python's operations for `vectorize` that give a float.

// The power of a whole number. Unlike `pow`, it is exact wherever T can hold the result.
INLINE T integer_power_T(const T base, const long exponent) {
  T result = 1, square = base;
  for (ulong rest = abs(exponent); rest > 0; rest >>= 1, square *= square)
    if (rest & 1) result *= square;
  return exponent < 0 ? 1 / result : result;
}

// `unit` is 10 to the power of |digits|. There are no library calls, which a CPU compiler would not vectorise.
INLINE T round_to_T(const T x, const long digits, const T unit) {
  const T size = x < 0 ? -x : x, scaled = digits < 0 ? size / unit : size * unit;
  const bool has_such_digits = scaled < (BITS == 32 ? 0x1p24f : 0x1p53f);
#if BITS == 32
  const int below = has_such_digits ? scaled : 0;
#else
  const long below = has_such_digits ? scaled : 0;
#endif
  // Scaling may have made a tie, as in 0.15 * 10. Its rounding error then decides.
  const T rest = scaled - below, error = digits < 0 ? FUSED(-scaled, unit, size) : FUSED(size, unit, -scaled);
  const T whole = below + ((rest > C(0.5)) | ((rest == C(0.5)) & ((error > 0) | ((error == 0) & below))));
  const T rounded = digits < 0 ? whole * unit : whole / unit;
  return !has_such_digits ? x : whole == 0 ? x * 0 : x < 0 ? -rounded : rounded;
}
