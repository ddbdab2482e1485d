// float16 values are held as floats. This rounds to the nearest one, from any wider type in one step.
#define TO_HALF(x) ({ ushort bits; vstore_half_rte(x, 0, (private half *)&bits); vload_half(0, (private half *)&bits); })

INLINE ushort half_to_bits(const float x) {
  ushort bits;
  vstore_half_rte(x, 0, (private half *)&bits);
  return bits;
}

INLINE float half_from_bits(ushort bits) { return vload_half(0, (private half *)&bits); }

INLINE float nextafter_half(const float x, const float goal) {
  if (x != x || goal != goal) return NAN;
  if (x == goal) return x;
  if (x == 0) return copysign(0x1p-24f, goal);
  return half_from_bits(half_to_bits(x) + ((x < goal) == (x > 0) ? 1 : -1));
}

// Unlike the wider types, NumPy's float16 measures upwards, not away from zero.
INLINE float spacing_half(const float x) { return isinf(x) ? NAN : nextafter_half(x, INFINITY) - x; }
