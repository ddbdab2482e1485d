// The bin of x, among `count` whose left edges are k * step + low, or `count` if it is in none.
// Rounding can put the estimate one off, which the edges themselves settle.
INLINE int even_bin_T(const T x, const T low, const T high, const T step, const T scale, const int count) {
  const int is_inside = (x >= low) & (x <= high), estimate = (int)((is_inside ? x - low : 0) * scale);
  const int k = LESSER(estimate, count - 1);
  const int bin = k - (x < k * step + low) + ((x >= (k + 1) * step + low) & (k < count - 1));
  return is_inside ? bin : count;
}
