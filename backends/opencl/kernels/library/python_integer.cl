// Python's integer operations for `vectorize`, on 64 bits.

// Whether T holds Python's value of the power.
INLINE bool power_fits_T(const T base, const long exponent) {
  U size = 1, square = abs(base), lost = 0, lost_from_square = 0;
  const bool is_whole = exponent >= 0 || square == 1;
  for (ulong rest = abs(exponent); rest > 0; rest >>= 1) {
    if (rest & 1) lost |= lost_from_square | mul_hi(size, square), size *= square;
    lost_from_square |= mul_hi(square, square), square *= square;
  }
  const bool is_negative = IS_SIGNED && base < 0 && (exponent & 1);
  return is_whole && lost == 0 && !(IS_SIGNED && size - is_negative > (U)LONG_MAX && size != 0);
}

// `//` and `%` of a signed and an unsigned number, each given as its size and sign.
INLINE T mixed_floor_divide_T(const U a, const bool a_is_negative, const U b, const bool b_is_negative) {
  if (b == 0) return 0;
  return a_is_negative == b_is_negative ? a / b : -(a / b + (a % b != 0));
}

INLINE T mixed_remainder_T(const U a, const bool a_is_negative, const U b, const bool b_is_negative) {
  if (b == 0 || a % b == 0) return 0;
  const U size = a_is_negative == b_is_negative ? a % b : b - a % b;
  return b_is_negative ? -size : size;
}

INLINE T round_to_T(const T value, const long digits) {
  if (digits >= 0) return value;
  if (digits < -19) return 0;
  const U size = abs(value), unit = power_T(10, -digits), below = size / unit, rest = size % unit;
  const U rounded = (below + (rest > unit - rest || (rest == unit - rest && (below & 1)))) * unit;
  return IS_SIGNED && value < 0 ? -rounded : rounded;
}
