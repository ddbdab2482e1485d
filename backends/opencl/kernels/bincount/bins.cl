// What the kernels share. They give the totals, of type T, in `bins` from `first_bin` on, of `all_bins`.
// A work-group takes a chunk of the `count` numbers and their weights.
typedef struct {
  long all_bins, first_bin;
  int bins, numbers, weights, totals, count, chunk_length, step, limb_bits;
} Sizes;

// With a SIGN, weights count times that, and a sum is -0.0 until it has any other term.
#define EMPTY_SUM (SIGN ? -(T)0 : 0)
#define WEIGHT(i) (SIGN < 0 ? -weights[i] : weights[i])

// A number's bin among ours, or else `s.bins`.
INLINE int bin_of(const I number, const Sizes s) {
  const ulong bin = (number < 0 ? number + s.all_bins : number) - s.first_bin;
  return bin < s.bins ? bin : s.bins;
}
