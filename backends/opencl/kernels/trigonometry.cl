// PoCL's float32 vector forms go wrong below 2^-7 when another lane is huge. There, two terms of the series are exact.
// These are macros so that they serve both scalars and vectors.
#define NEAR_ZERO(x, series, builtin) (fabs(x) < 0x1p-7f ? (series) : builtin(x))
#define sin32(x) NEAR_ZERO(x, copysign((x) - (x) * (x) * (x) * (1.0f / 6), x), sin)
#define cos32(x) NEAR_ZERO(x, 1 - (x) * (x) * 0.5f, cos)
#define tan32(x) NEAR_ZERO(x, (x) + (x) * (x) * (x) * (1.0f / 3), tan)
