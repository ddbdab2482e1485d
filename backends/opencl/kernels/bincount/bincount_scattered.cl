// Totals in more bins than local memory holds. T is their type, and the kernel runs once for each `step`.
typedef struct { long first_bin; int bins, numbers, weights, count, totals, step; } Sizes;
enum { CLEAR, MEASURE, ADD, FINISH };

#define IS_OURS(number) ((number) >= s.first_bin && (number) - s.first_bin < s.bins)

#if GROUP_SIZE == 1 && !IS_SINGLE
KERNEL void bincount(global const I *numbers, global const T *weights, global T *totals, const Sizes s) {
  numbers += s.numbers, weights += s.weights, totals += s.totals;
  for (int b = 0; b < s.bins; b++) totals[b] = 0;
  for (int i = 0; i < s.count; i++)
    if (IS_OURS(numbers[i])) totals[numbers[i] - s.first_bin] += IS_WEIGHTED ? weights[i] : 1;
}
#else

// Atomic additions of floats would round differently on every run, and those of integers do not. So a bin's sum is an
// integer of 96 bits, in units of 2^-63 of the leading bit of its largest term, whose exponent MEASURE finds.
typedef struct { uint low, middle, high, exponent; } Bin;
typedef struct { ulong low; uint high; } Wide;

INLINE Wide plus(const Wide a, const Wide b) { return (Wide){a.low + b.low, a.high + b.high + (a.low + b.low < a.low)}; }
INLINE Wide negated(const Wide a) { return (Wide){-a.low, ~a.high + (a.low == 0)}; }

// Whoever wraps a word carries into the next.
INLINE void add_to(global Bin *bin, Wide term) {
  const uint low = term.low;
  if (low && atomic_add(&bin->low, low) > ~low) term = plus(term, (Wide){1UL << 32, 0});
  const uint middle = term.low >> 32;
  if (middle && atomic_add(&bin->middle, middle) > ~middle) term.high++;
  if (IS_FLOAT && term.high) atomic_add(&bin->high, term.high);
}

#if IS_FLOAT
#if IS_SINGLE
#define BITS_OF(x) (ulong)as_uint(x)
#else
#define BITS_OF(x) as_ulong(x)
#endif
#define FRACTION_BITS (IS_SINGLE ? 23 : 52)
// In a bin with this exponent, `low` counts the terms that are +inf, `middle` those that are -inf, and both count NaNs.
#define NOT_FINITE (IS_SINGLE ? 255 : 2047)
INLINE uint exponent_of(const T x) { return BITS_OF(x) >> FRACTION_BITS & NOT_FINITE; }

INLINE Wide as_term(const T x, global const Bin *bin) {
  const uint own = exponent_of(x), shift = GREATER(bin->exponent, 1) - GREATER(own, 1);
  if (bin->exponent == NOT_FINITE) return (Wide){own == NOT_FINITE ? !(x < 0) | (ulong)!(x > 0) << 32 : 0, 0};
  const ulong digits = BITS_OF(x) << (64 - FRACTION_BITS) >> 1 | (ulong)(own > 0) << 63;
  const Wide size = {shift < 64 ? digits >> shift : 0, 0};
  return x < 0 ? negated(size) : size;
}

INLINE T total_of(const Bin bin) {
  if (bin.exponent == NOT_FINITE) return !bin.middle ? INFINITY : !bin.low ? -INFINITY : NAN;
  const Wide sum = {upsample(bin.middle, bin.low), bin.high}, size = (int)sum.high < 0 ? negated(sum) : sum;
  const T units = ldexp((T)size.high, 64) + (T)size.low;
  return ldexp((int)sum.high < 0 ? -units : units, (int)GREATER(bin.exponent, 1) - NOT_FINITE / 2 - 63);
}
#else
INLINE uint exponent_of(const T x) { return 0; }
INLINE Wide as_term(const T x, global const Bin *bin) { return (Wide){x, 0}; }
INLINE T total_of(const Bin bin) { return upsample(bin.middle, bin.low); }
#endif

KERNEL void bincount(global const I *numbers, global const T *weights, global T *totals, global Bin *bins, const Sizes s) {
  const int first = get_group_id(0) * (GROUP_SIZE * EACH) + get_local_id(0);
  const int stop = LESSER(first + GROUP_SIZE * EACH, s.step == CLEAR || s.step == FINISH ? s.bins : s.count);
  numbers += s.numbers, weights += s.weights, totals += s.totals;
  if (s.step == CLEAR || s.step == FINISH) {
    for (int b = first; b < stop; b += GROUP_SIZE) {
      if (s.step == CLEAR) bins[b] = (Bin){0, 0, 0, 0};
      else totals[b] = total_of(bins[b]);
    }
    return;
  }
  // Terms in a row for one bin are joined first, or a bin that has most of them would keep everyone waiting.
  Wide sum = {0, 0};
  uint exponent = 0;
  for (int i = first; i < stop; i += GROUP_SIZE) {
    const I number = numbers[i];
    if (!IS_OURS(number)) continue;
    global Bin *bin = bins + (number - s.first_bin);
    const T weight = IS_WEIGHTED ? weights[i] : 1;
    if (s.step == MEASURE) exponent = GREATER(exponent, exponent_of(weight));
    else sum = plus(sum, as_term(weight, bin));
    if (i + GROUP_SIZE < stop && numbers[i + GROUP_SIZE] == number) continue;
    if (s.step == MEASURE) atomic_max(&bin->exponent, exponent);
    else add_to(bin, sum);
    sum = (Wide){0, 0}, exponent = 0;
  }
}
#endif
