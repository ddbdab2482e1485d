// Builtins that some drivers get wrong for some arguments. These serve both scalars and vectors.

#if BITS == 32
// Its float32 vector forms go wrong below 2^-7 when another lane is huge. There, two terms of the series are exact.
#define NEAR_ZERO(x, series, builtin) (fabs(x) < 0x1p-7f ? (series) : builtin(x))
#define sin32(x) NEAR_ZERO(x, copysign((x) - (x) * (x) * (x) * (1.0f / 6), x), sin)
#define cos32(x) NEAR_ZERO(x, 1 - (x) * (x) * 0.5f, cos)
#define tan32(x) NEAR_ZERO(x, (x) + (x) * (x) * (x) * (1.0f / 3), tan)

#ifdef FLUSHES_SUBNORMALS  // then the builtin may skip them, so this one counts in bits
#ifdef __clang__
#define OVERLOADED __attribute__((overloadable))
#else
#define OVERLOADED
#endif
INLINE OVERLOADED float nextafter32(const float x, const float goal) {
  if (isnan(x) || isnan(goal)) return NAN;
  const int bits = as_int(x), goal_bits = as_int(goal);
  const int from = bits < 0 ? INT_MIN - bits : bits, to = goal_bits < 0 ? INT_MIN - goal_bits : goal_bits;
  if (from == to) return goal;
  return as_float(from == 0 ? (goal_bits & INT_MIN) | 1 : bits + ((from < to) == (from > 0) ? 1 : -1));
}
#ifdef __clang__  // only kernels for CPUs call it with vectors
#define BY_HALVES(V) \
  INLINE OVERLOADED V nextafter32(const V x, const V goal) { \
    return (V)(nextafter32(x.lo, goal.lo), nextafter32(x.hi, goal.hi)); \
  }
BY_HALVES(float2) BY_HALVES(float4) BY_HALVES(float8) BY_HALVES(float16)
#endif
#else
#define nextafter32 nextafter
#endif
#else
// Its float64 exponentials overflow a little early. Near there, one step back only divides them by e.
#ifdef POCL_DEVICE_ADDRESS_BITS
#define NEAR_OVERFLOW(x, is_near, step, builtin) (builtin((is_near) ? (x) - (step) : (x)) * ((is_near) ? M_E : 1.0))
#else
#define NEAR_OVERFLOW(x, is_near, step, builtin) builtin(x)
#endif
#define exp64(x) NEAR_OVERFLOW(x, (x) > 709.0, 1.0, exp)
#define sinh64(x) NEAR_OVERFLOW(x, (x) * (x) > 709.0 * 709.0, (x) < 0.0 ? -1.0 : 1.0, sinh)
#define cosh64(x) NEAR_OVERFLOW(x, (x) * (x) > 709.0 * 709.0, (x) < 0.0 ? -1.0 : 1.0, cosh)
#endif
