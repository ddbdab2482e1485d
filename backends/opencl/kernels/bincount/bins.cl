// What the kernels share. They give the totals, of type T, in `bins` from `first_bin` on, of `all_bins`.
// A work-group takes a chunk of the `count` numbers. Their weights are the results of a formula, whose array of
// results holds the totals.
typedef struct {
  long all_bins, first_bin;
  int bins, numbers, count, chunk_length, step, limb_bits;
} Sizes;

// With a SIGN, weights count times that, and a sum is -0.0 until it has any other term.
#define EMPTY_SUM (SIGN ? -(T)0 : 0)
#define WEIGHT(i) weight_at(ARGUMENTS, i)
#define TOTALS ((global T *)out0 + v.out0)

INLINE T weight_at(PARAMETERS, const int i) {
  const T weight = IS_WEIGHTED ? compute(ARGUMENTS, &i).out0 : 1;
  return SIGN < 0 ? -weight : weight;
}

// A number's bin among ours, or else `s.bins`.
INLINE int bin_of(const I number, const Sizes s) {
  const ulong bin = (number < 0 ? number + s.all_bins : number) - s.first_bin;
  return bin < s.bins ? bin : s.bins;
}
