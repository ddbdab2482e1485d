// Atomic additions of floats would round differently on every run, and those of integers do not.
//
// So a bin's sum is exact, in two limbs of `limb_bits`, each in a long with room for all carries. The largest of all
// terms fills them to the top. A term that would reach below them, or is not finite, is a stray. Strays take slower
// additions to an integer of 96 bits, in units of 2^-63 of the leading bit of their bin's largest.
typedef struct { uint low, middle, high, exponent; } Strays;
typedef struct { ulong low; uint high; } Wide;
typedef struct { uint least, greatest; } Exponents;  // of terms that are not zero. One that is not finite makes `least` 0

#if IS_SINGLE
#define BITS_OF(x) (ulong)as_uint(x)
#else
#define BITS_OF(x) as_ulong(x)
#endif
#define FRACTION_BITS (IS_SINGLE ? 23 : 52)
// Where strays have this exponent, `low` counts those that are +inf, `middle` those that are -inf, and both count NaNs.
#define NOT_FINITE (IS_SINGLE ? 255 : 2047)
#define BIAS (NOT_FINITE / 2)

INLINE uint stored_exponent(const T x) { return BITS_OF(x) >> FRACTION_BITS & NOT_FINITE; }
INLINE uint exponent_of(const T x) { return GREATER(stored_exponent(x), 1); }
INLINE bool has_sign(const T x) { return BITS_OF(x) >> (8 * sizeof(T) - 1); }

// The size of x, in units of 2^(exponent_of(x) - BIAS - 63).
INLINE ulong digits_of(const T x) { return BITS_OF(x) << (64 - FRACTION_BITS) >> 1 | (ulong)(stored_exponent(x) > 0) << 63; }

INLINE bool is_stray(const T x, const uint bottom) {
  return digits_of(x) && (exponent_of(x) < bottom || exponent_of(x) == NOT_FINITE);
}

// The limbs count units of 2^(bottom - BIAS - 52).
// With a SIGN, the low limb of each term but -0.0 borrows enough to be positive. Its sum then shows that there was one.
INLINE ulong limb_of(const T x, const bool is_high, const uint bottom, const int bits) {
  const ulong digits = digits_of(x) >> 11;
  const int shift = exponent_of(x) - bottom;
  const ulong low = digits << shift & ((1UL << bits) - 1), size = is_high ? digits >> (bits - shift) : low;
  const bool borrows = SIGN && (has_sign(x) ? digits : !low);
  return (has_sign(x) ? -size : size) + (!borrows ? 0 : is_high ? ~0UL : 1UL << bits);
}

INLINE T total_of_limbs(long low, long high, const uint bottom, const int bits) {
  if (SIGN) {  // pay back, since either limb may be at the very end of its range
    const ulong carry = ((ulong)low >> bits) + (high < 0);
    low -= carry << bits, high += carry;
  }
  const bool is_negative = high + (low >> bits) < 0;
  if (is_negative) low = -low, high = -high;
  const T units = ldexp((T)(high + (low >> bits)), bits) + (T)(low & ((1L << bits) - 1));
  return ldexp(is_negative ? -units : units, (int)bottom - BIAS - 52);
}

INLINE Wide plus(const Wide a, const Wide b) { return (Wide){a.low + b.low, a.high + b.high + (a.low + b.low < a.low)}; }
INLINE Wide negated(const Wide a) { return (Wide){-a.low, ~a.high + (a.low == 0)}; }

INLINE Wide as_wide(const T x, const uint largest) {
  const uint own = exponent_of(x), shift = largest - own;
  if (largest == NOT_FINITE) return (Wide){own == NOT_FINITE ? !(x < 0) | (ulong)!(x > 0) << 32 : 0, 0};
  const Wide size = {shift < 64 ? digits_of(x) >> shift : 0, 0};
  return has_sign(x) ? negated(size) : size;
}

// Whoever wraps a word carries into the next.
INLINE void add_wide(global Strays *strays, Wide term) {
  const uint low = term.low;
  if (low && atomic_add(&strays->low, low) > ~low) term = plus(term, (Wide){1UL << 32, 0});
  const uint middle = term.low >> 32;
  if (middle && atomic_add(&strays->middle, middle) > ~middle) term.high++;
  if (term.high) atomic_add(&strays->high, term.high);
}

INLINE T with_strays(const T total, const Strays strays) {
  if (strays.exponent == NOT_FINITE) return !strays.middle ? INFINITY : !strays.low ? -INFINITY : NAN;
  const Wide sum = {upsample(strays.middle, strays.low), strays.high}, size = (int)sum.high < 0 ? negated(sum) : sum;
  const T units = ldexp((T)size.high, 64) + (T)size.low;
  return total + ldexp((int)sum.high < 0 ? -units : units, (int)strays.exponent - BIAS - 63);
}

INLINE Exponents widened(const Exponents a, const Exponents b) {
  return (Exponents){LESSER(a.least, b.least), GREATER(a.greatest, b.greatest)};
}

INLINE Exponents exponents_of(PARAMETERS, const int start, const int length) {
  Exponents found = {NOT_FINITE, 0};
  for (int first = get_local_id(0); first < length; first += GROUP_SIZE * EACH) {
    T terms[EACH];
    UNROLL for (int e = 0; e < EACH; e++) terms[e] = WEIGHT(start + LESSER(first + e * GROUP_SIZE, length - 1));
    UNROLL for (int e = 0; e < EACH; e++) {
      const uint own = exponent_of(terms[e]) == NOT_FINITE ? 0 : exponent_of(terms[e]);
      if (digits_of(terms[e])) found = widened(found, (Exponents){own, own});
    }
  }
  return found;
}

// Two neighbouring work-items take a term, each for one limb, so that both additions travel to memory as one request.
// Of strays, only the largest exponent is noted.
INLINE void add_terms(global const I *numbers, PARAMETERS, const int start, const int length, global ulong *limbs,
                      global Strays *strays, const uint bottom, const Sizes s) {
  Run run = {0, 0};
  int noted_bin = 0;
  uint noted = 0;
  for (int first = get_local_id(0); first < 2 * length; first += GROUP_SIZE * EACH) {
    I given[EACH];
    T terms[EACH];
    UNROLL for (int e = 0; e < EACH; e++) {
      const int i = LESSER((first + e * GROUP_SIZE) >> 1, length - 1);
      given[e] = numbers[i], terms[e] = WEIGHT(start + i);
    }
    UNROLL for (int e = 0; e < EACH; e++) {
      const int item = first + e * GROUP_SIZE, is_high = item & 1, bin = bin_of(given[e], s);
      if (item >= 2 * length || bin == s.bins) continue;
      if (!is_stray(terms[e], bottom)) {
        run = extended(limbs, run, 2 * bin + is_high, limb_of(terms[e], is_high, bottom, s.limb_bits));
      } else if (is_high && (bin != noted_bin || exponent_of(terms[e]) > noted)) {
        noted_bin = bin, noted = exponent_of(terms[e]);
        atomic_max(&strays[bin].exponent, noted);
      }
    }
  }
  flush(limbs, run);
}

INLINE void add_strays(global const I *numbers, PARAMETERS, const int start, const int length, global Strays *strays,
                       const uint bottom, const Sizes s) {
  Wide sum = {0, 0};
  int last_bin = 0;
  for (int i = get_local_id(0); i < length; i += GROUP_SIZE) {
    const T term = WEIGHT(start + i);
    const int bin = bin_of(numbers[i], s);
    if (bin == s.bins || !is_stray(term, bottom)) continue;
    const Wide own = as_wide(term, strays[bin].exponent);
    if (bin != last_bin) add_wide(strays + last_bin, sum);
    sum = bin == last_bin ? plus(sum, own) : own, last_bin = bin;
  }
  add_wide(strays + last_bin, sum);
}

// Every step has the same work-groups. PREPARE finds the exponents of each chunk, and ADD puts those of all behind them.
KERNEL void bincount(global const I *numbers, global ulong *limbs, global Strays *strays, global Exponents *chunks,
                     PARAMETERS, const Sizes s) {
  local uint least, greatest;
  const int id = get_local_id(0), groups = get_num_groups(0), length = CHUNK_LENGTH, start = LESSER(CHUNK_START, s.count);
  numbers += s.numbers + start;
  if (id == 0) least = NOT_FINITE, greatest = 0;
  Exponents own = {NOT_FINITE, 0};
  if (s.step == PREPARE) own = exponents_of(ARGUMENTS, start, length);
  else if (s.step == ADD) for (int k = id; k < groups; k += GROUP_SIZE) own = widened(own, chunks[k]);
  else if (id == 0) own = chunks[groups];
  LOCAL_BARRIER;
  if (own.least < NOT_FINITE) atomic_min(&least, own.least), atomic_max(&greatest, own.greatest);
  LOCAL_BARRIER;
  const uint bottom = GREATER((int)greatest - (2 * s.limb_bits - 53), 1);  // the least exponent that the limbs hold

  if (s.step == PREPARE) {
    if (id == 0) chunks[get_group_id(0)] = (Exponents){least, greatest};
    EACH_BIN(b) ((global uint4 *)strays)[b] = 0, ((global ulong2 *)limbs)[b] = 0;
  } else if (s.step == ADD) {
    if (get_global_id(0) == 0) chunks[groups] = (Exponents){least, greatest};
    add_terms(numbers, ARGUMENTS, start, length, limbs, strays, bottom, s);
  } else if (s.step == ADD_STRAYS) {
    if (chunks[get_group_id(0)].least < bottom) add_strays(numbers, ARGUMENTS, start, length, strays, bottom, s);
  } else {
    EACH_BIN(b) {
      const long2 sum = ((global const long2 *)limbs)[b];
      const T total = SIGN && !sum.x ? EMPTY_SUM : total_of_limbs(sum.x, sum.y, bottom, s.limb_bits);
      TOTALS[b] = least < bottom && strays[b].exponent ? with_strays(total, strays[b]) : total;
    }
  }
}
