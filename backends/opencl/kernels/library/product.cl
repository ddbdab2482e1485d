// Products whose partial results cannot overflow or underflow. A pair is a T that stands for x * 2^(64 y).

#if BITS == 64
#define SMALLEST DBL_MIN
#else
#define SMALLEST FLT_MIN
#endif

// A CPU's fabs is a call.
INLINE R magnitude_T(const R x) { return GREATER(x, -x); }
INLINE int is_ordinary_T(const R size) { return size >= SMALLEST && size < INFINITY; }
INLINE int can_be_scaled_T(const R size) { return size > 0 && size < INFINITY; }
INLINE R size_T(const T z) { return z.x != z.x ? z.x : GREATER(magnitude_T(z.x), magnitude_T(z.y)); }

// How many factors of 2^64 to take out for a size within 2^32 of one.
INLINE int steps_T(const R size) { return (ilogb(size) + 32) >> 6; }

static T near_one_T(const T pair) {
  const int steps = steps_T(magnitude_T(pair.x));
  return (T)(ldexp(pair.x, -64 * steps), pair.y + steps);
}

INLINE T pair_product_T(T a, T b) {
  if (!is_ordinary_T(magnitude_T(a.x * b.x)) && can_be_scaled_T(magnitude_T(a.x)) && can_be_scaled_T(magnitude_T(b.x)))
    a = near_one_T(a), b = near_one_T(b);
  return (T)(a.x * b.x, a.y + b.y);
}

// Where the factors are real, a CPU takes several pairs at once, if there is no branch.
#if defined(__FMA__)
// The same number, with digits of which no product of two leaves the range.
INLINE T in_range_T(const T pair) {
#if BITS == 64
  const R edge = 0x1p500, factor = 0x1p640, steps = 10;
#else
  const R edge = 0x1p60f, factor = 0x1p96f, steps = 1.5f;
#endif
  const R size = C(__builtin_fabs)(pair.x);
  const bool is_large = size > edge, is_small = size < 1 / edge;
  return (T)(pair.x * (is_large ? 1 / factor : is_small ? factor : 1), pair.y + (is_large ? steps : is_small ? -steps : 0));
}

INLINE T real_product_T(T a, T b) {
  a = in_range_T(a), b = in_range_T(b);
  return (T)(a.x * b.x, a.y + b.y);
}
#else
INLINE T real_product_T(const T a, const T b) { return pair_product_T(a, b); }
#endif

INLINE R pair_value_T(const T pair) { return pair.y == 0 ? pair.x : ldexp(pair.x, (int)(64 * clamp(pair.y, (R)-64, (R)64))); }

// A complex product is found up to a power of two, and that from the product of the squared sizes.
static T moderate_T(const T z) { return ldexp(z, -64 * steps_T(size_T(z))); }

INLINE T product_digits_T(const T a, const T b) {
  const T product = multiply_T(a, b);
  if (is_ordinary_T(size_T(product)) || !can_be_scaled_T(size_T(a)) || !can_be_scaled_T(size_T(b))) return product;
  return multiply_T(moderate_T(a), moderate_T(b));
}

INLINE T squared_size_T(const T z) {
  const R square = z.x * z.x + z.y * z.y;
  if (is_ordinary_T(square) || !can_be_scaled_T(size_T(z))) return (T)(square, 0);
  const T w = moderate_T(z);
  return (T)(w.x * w.x + w.y * w.y, 2 * steps_T(size_T(z)));
}

INLINE T with_size_T(const T digits, const T squared_size) {
  if (!can_be_scaled_T(size_T(digits))) return digits;
  const T own = squared_size_T(digits);
  const R power = rint((log2(squared_size.x) - log2(own.x)) / 2) + 32 * (squared_size.y - own.y);
  return ldexp(digits, (int)clamp(power, (R)-4096, (R)4096));
}

#undef SMALLEST
