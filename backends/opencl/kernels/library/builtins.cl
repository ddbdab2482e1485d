// Builtins that PoCL gets wrong for some arguments. These are macros so that they serve both scalars and vectors.

#if BITS == 32
// Its float32 vector forms go wrong below 2^-7 when another lane is huge. There, two terms of the series are exact.
#define NEAR_ZERO(x, series, builtin) (fabs(x) < 0x1p-7f ? (series) : builtin(x))
#define sin32(x) NEAR_ZERO(x, copysign((x) - (x) * (x) * (x) * (1.0f / 6), x), sin)
#define cos32(x) NEAR_ZERO(x, 1 - (x) * (x) * 0.5f, cos)
#define tan32(x) NEAR_ZERO(x, (x) + (x) * (x) * (x) * (1.0f / 3), tan)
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
