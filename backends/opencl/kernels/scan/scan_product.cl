// A stretch of factors may overflow or underflow where the running product does not, as after a zero.
// So its product keeps a power of two apart. In memory, that follows the digits as a second T.
typedef struct { T digits; int power; } Part;

#define MOST_POWER (1 << 20)  // a running product has left T's range long before
#define MAGNITUDE(x) GREATER(x, -(x))  // a CPU's fabs is a call
#if IS_COMPLEX
#define REAL(z) (z).x
#define SIZE(z) GREATER(MAGNITUDE((z).x), MAGNITUDE((z).y))
#define IS_FINITE(z) (MAGNITUDE((z).x) < INFINITY && MAGNITUDE((z).y) < INFINITY)
#else
#define REAL(x) (x)
#define SIZE(x) MAGNITUDE(x)
#define IS_FINITE(x) (MAGNITUDE(x) < INFINITY)
#endif

INLINE Part scaled(const T digits, const int power) {
  Part part;
  part.digits = digits, part.power = power;
  return part;
}

INLINE Part part_of(const T value, global const T *place, const bool has_power) {
  return scaled(value, has_power ? (int)REAL(place[1]) : 0);
}

INLINE T value_of(const Part part) { return part.power ? ldexp(part.digits, part.power) : part.digits; }

INLINE void store_part(const Part part, global T *place, const bool has_power) {
  place[0] = has_power ? part.digits : value_of(part);
  if (has_power) place[1] = (T)(part.power);
}

static Part join_near_one(const Part a, const Part b) {
  const int i = ilogb(SIZE(a.digits)), j = ilogb(SIZE(b.digits));
  return scaled(combine(ldexp(a.digits, -i), ldexp(b.digits, -j)), clamp(a.power + b.power + i + j, -MOST_POWER, MOST_POWER));
}

INLINE Part join(const Part a, const Part b) {
  const T digits = combine(a.digits, b.digits);
  if (SIZE(digits) >= SMALLEST && IS_FINITE(digits)) return scaled(digits, a.power + b.power);
  if (SIZE(a.digits) == 0 || SIZE(b.digits) == 0 || !IS_FINITE(a.digits) || !IS_FINITE(b.digits)) return scaled(digits, 0);
  return join_near_one(a, b);
}

INLINE T extend(const T before, const Part part) {
  return part.power ? value_of(join(scaled(before, 0), part)) : combine(before, part.digits);
}

#define are_equal(a, b) ((a).digits == (b).digits && (a).power == (b).power)
