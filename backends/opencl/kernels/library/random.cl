// Random values as pure functions of a key and a position. `ops/functions/random.py` has the same steps in NumPy.
// The first operand chooses the part of this file: a position for integers, and a parameter for reals.

#ifndef PHILOX
#define PHILOX
typedef struct { ulong first, second; } Bits;

// Philox-4x32-10 (Salmon, Moraes, Dror and Shaw, 2011), in scalars so that a CPU vectorises across positions.
INLINE Bits philox(const ulong key, const ulong position, const ulong attempt) {
  uint k0 = key, k1 = key >> 32, c0 = position, c1 = position >> 32, c2 = attempt, c3 = attempt >> 32;
  UNROLL for (int round = 0; round < 10; round++) {
    const ulong p0 = (ulong)c0 * 0xD2511F53u, p1 = (ulong)c2 * 0xCD9E8D57u;
    c0 = (uint)(p1 >> 32) ^ c1 ^ k0, c1 = p1, c2 = (uint)(p0 >> 32) ^ c3 ^ k1, c3 = p0;
    k0 += 0x9E3779B9u, k1 += 0xBB67AE85u;
  }
  Bits bits;
  bits.first = (ulong)c1 << 32 | c0, bits.second = (ulong)c3 << 32 | c2;
  return bits;
}

// Neither 0 nor 1 comes up. A float takes more bits than it holds, since those near 0 make a distribution's tail.
#define open_float(bits) ((float)LESSER((int)((bits) >> 33) | 1, 0x7FFFFF80) * 0x1p-31f)
#define odd_53_bits(bits) ((long)((bits) >> 11) | 1)
#endif

#if IS_SIGNED

// As mul_hi, but no call, which would stop a CPU from vectorising.
INLINE ulong high_word(const ulong a, const ulong b) {
  const ulong a0 = (uint)a, a1 = a >> 32, b0 = (uint)b, b1 = b >> 32, middle = a1 * b0 + (a0 * b0 >> 32);
  return a1 * b1 + (middle >> 32) + ((a0 * b1 + (uint)middle) >> 32);
}

// The whole part of count times a fraction of 128 bits. The chances of two results differ by 2**-128 at most.
INLINE ulong integer_up_to(const ulong largest, const Bits bits) {
  const ulong count = largest + 1, low = bits.first * count;
  const ulong carry = low + high_word(bits.second, count) < low;
  return count == 0 ? bits.first : high_word(bits.first, count) + carry;
}

#else

INLINE T open_unit_T(const ulong bits) { return sizeof(T) == 4 ? open_float(bits) : (T)odd_53_bits(bits) * 0x1p-53f; }

// Marsaglia and Tsang's method, for a shape of at least one.
INLINE T standard_gamma_T(const T shape, const ulong key, const ulong position) {
  if (!isfinite(shape)) return shape;
  const T d = shape - (T)1 / 3, c = 1 / (3 * sqrt(d));
  for (ulong attempt = 0;; attempt += 2) {
    const Bits bits = philox(key, position, attempt);
    const T x = sqrt(-2 * log(open_unit_T(bits.first))) * cospi(2 * open_unit_T(bits.second)), step = c * x;
    const T u = open_unit_T(philox(key, position, attempt + 1).first), growth = step * (3 + step * (3 + step));
    if (step <= -1) continue;
    if (u < 1 - C(0.0331) * (x * x) * (x * x) || log(u) < x * x / 2 + d * (3 * log1p(step) - growth))
      return d * ((1 + step) * (1 + step) * (1 + step));
  }
}

#if BITS == 64
// The log of a Poisson probability. Stirling's series avoids subtracting terms far larger than the result.
INLINE T log_poisson(const T k, const T mean) {
  if (k < 32) return k * log(mean) - mean - lgamma(k + 1);
  const T excess = k - mean, r = 1 / (k * k);
  return excess - k * log1p(excess / mean) - log(2 * M_PI * k) / 2 - (1.0 / 12 - r * (1.0 / 360 - r / 1260)) / k;
}

// The count at which probabilities add up to u. Each is the one before times (a / k - b).
INLINE T search(T u, T probability, const T a, const T b, const T last) {
  T k = 0;
  while (u > probability && probability > 0 && k < last) {
    u -= probability;
    k += 1;
    probability *= a / k - b;
  }
  return k;
}

// Hormann's transformed rejection with a squeeze (PTRS), where a search would take long.
INLINE long poisson(const T mean, const ulong key, const ulong position) {
  if (!(mean >= 10)) return search(open_unit_T(philox(key, position, 0).first), exp(-mean), mean, 0, INFINITY);
  const T b = 0.931 + 2.53 * sqrt(mean), a = -0.059 + 0.02483 * b;
  const T alpha = 1.1239 + 1.1328 / (b - 3.4), squeeze = 0.9277 - 3.6224 / (b - 2);
  for (ulong attempt = 0;; attempt++) {
    const Bits bits = philox(key, position, attempt);
    const T u = open_unit_T(bits.first) - 0.5, v = open_unit_T(bits.second), edge = 0.5 - fabs(u);
    const T k = floor((2 * a / edge + b) * u + mean + 0.43);
    if (edge >= 0.07 && v <= squeeze) return k;
    if (k >= 0 && log(v * alpha / (a / (edge * edge) + b)) <= log_poisson(k, mean)) return k;
  }
}

// The same (BTRS), for p of at most one half. A binomial probability is a product of two Poisson ones, rescaled.
INLINE long rare_successes(const T p, const T n, const ulong key, const ulong position) {
  const T q = 1 - p, mean = n * p;
  if (!(mean >= 10)) return search(open_unit_T(philox(key, position, 0).first), exp(n * log1p(-p)), (n + 1) * (p / q), p / q, n);
  const T spread = sqrt(mean * q), b = 1.15 + 2.53 * spread, a = -0.0873 + 0.0248 * b + 0.01 * p;
  const T alpha = (2.83 + 5.1 / b) * spread, squeeze = 0.92 - 4.2 / b, mode = floor((n + 1) * p);
  for (ulong attempt = 0;; attempt++) {
    const Bits bits = philox(key, position, attempt);
    const T u = open_unit_T(bits.first) - 0.5, v = open_unit_T(bits.second), edge = 0.5 - fabs(u);
    const T k = floor((2 * a / edge + b) * u + mean + 0.5);
    if (k < 0 || k > n) continue;
    if (edge >= 0.07 && v <= squeeze) return k;
    const T at_k = log_poisson(k, mean) + log_poisson(n - k, n * q);
    const T at_mode = log_poisson(mode, mean) + log_poisson(n - mode, n * q);
    if (log(v * alpha / (a / (edge * edge) + b)) <= at_k - at_mode) return k;
  }
}

INLINE long binomial(const T p, const long n, const ulong key, const ulong position) {
  const long rare = rare_successes(p > 0.5 ? 1 - p : p, n, key, position);
  return p > 0.5 ? n - rare : rare;
}
#endif

#endif
